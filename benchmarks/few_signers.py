"""Measure what the model on landmarks learns from two people, by testing it on others. Each figure is for three seeds.

DATA holds handshapes/. For the part `words`, --signs has a folder for each of three dictionaries, with a video named
after each word. Run it again to go on after an interruption.
"""

import argparse
from collections import Counter
from pathlib import Path
from statistics import mean

import numpy as np
from acted_spelling import spelling_rows
from digits import photos_by_split
from landmark_sets import Person, digit_rows, hands_in, single_digit_rows, write_set
from runs import arguments, timed_training

import signreel

HEADER = "| Training clips | Test clips | Each seed | Mean | Minutes |\n|---|---|---|--:|--:|"
SEEDS = 3
WORDS_EACH = 10  # a training person spells this many words, beside each letter alone


def trained(task: str, prepared: Path, seed: int, **options: object) -> tuple[dict, float]:
    """Train a run on a set, and return its figures on the test clips, and its minutes."""
    run = prepared.with_name(f"{prepared.name} run {seed}")
    minutes = timed_training(task, prepared, run, preset="landmarks", seed=seed, progress=False, **options)
    (figures,) = signreel.evaluate(run, prepared).values()
    return figures, minutes


def print_row(training: str, test: str, score: str, results: list[tuple[dict, float]]) -> None:
    scores = [figures[score] for figures, _ in results]
    minutes = mean(minutes for _, minutes in results)
    each = ", ".join(f"{figure:.1f}" for figure in scores)
    print(f"| {training} | {test} | {each} | {mean(scores):.1f} | {minutes:.1f} |", flush=True)


def some_of(people: list[Person], count: int, rng: np.random.Generator) -> list[Person]:
    """Return `count` people in all of whose photos a hand was found."""
    complete = [person for person in people if np.isfinite(list(person.values())).all()]
    return [complete[index] for index in rng.choice(len(complete), count, replace=False)]


def on_digits(call: argparse.Namespace, people: dict[str, list[Person]]) -> None:
    """Train on single digits alone, and read numbers."""
    results = []
    for seed in range(call.seed, call.seed + SEEDS):
        rng = np.random.default_rng(seed)
        rows = single_digit_rows(some_of(people["train"], 2, rng), "train", seed)
        rows += single_digit_rows(some_of(people["dev"], 2, rng), "dev", seed)
        rows += digit_rows(people, {"test": 200}, seed)
        results.append(trained("fingerspelling", write_set(call.work / f"single digits {seed}", rows), seed))
    print_row("20 single digits", "200 numbers", "letter_accuracy", results)


def on_letters(call: argparse.Namespace, people: dict[str, list[Person]]) -> None:
    """Train on an imitation of fingerspelling, with single letters and a few words."""
    results = []
    for seed in range(call.seed, call.seed + SEEDS):
        rng = np.random.default_rng(seed)
        rows = []
        for split, count in {"train": 2, "dev": 1, "test": 8}.items():
            rows += spelling_rows(split, some_of(people[split], count, rng), WORDS_EACH, rng)
        results.append(trained("fingerspelling", write_set(call.work / f"letters {seed}", rows), seed))
    print_row("44 single letters and 20 words", "176 letters and 80 words", "letter_accuracy", results)


def shared_words_set(call: argparse.Namespace) -> Path:
    """Prepare the words that several dictionaries have. A word's first clip is for train, and its others for test."""
    videos = sorted(call.signs.glob("*/*"))
    dictionaries_with = Counter(video.stem for video in videos)
    rows = ["path\tlabel\tsplit"]
    seen = set()
    for video in videos:
        if dictionaries_with[video.stem] > 1:
            label = video.stem.replace(" ", "-")
            rows.append(f"{video.resolve()}\t{label}\t{'test' if label in seen else 'train'}")
            seen.add(label)
    table = call.work / "words.tsv"
    table.write_text("\n".join(rows))
    prepared = call.work / "words"
    signreel.prepare(table, prepared, keep="landmarks", progress=True)
    return prepared


def on_words(call: argparse.Namespace) -> None:
    """Train on one clip of each word, and name the word in another dictionary's clip."""
    if not call.signs:
        raise SystemExit("give --signs a folder of dictionaries")
    prepared = shared_words_set(call)
    dev = call.work / "words for dev"  # no clip can be spared, so the training clips choose the epoch
    signreel.curate(prepared, dev, where="split = 'train'")
    results = [trained("continuous", prepared, seed, dev=dev) for seed in range(call.seed, call.seed + SEEDS)]
    counts = {split: len(signreel.load(prepared, split)) for split in ("train", "test")}
    print_row(f"{counts['train']} words", f"{counts['test']} clips of other dictionaries", "accuracy", results)


if __name__ == "__main__":
    call = arguments(__doc__, ["digits", "letters", "words"])
    call.work.mkdir(parents=True, exist_ok=True)
    people = {split: hands_in(photos) for split, photos in photos_by_split(call.data).items()}
    print(HEADER)
    if "digits" in call.parts:
        on_digits(call, people)
    if "letters" in call.parts:
        on_letters(call, people)
    if "words" in call.parts:
        on_words(call)
