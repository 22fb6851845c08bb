"""Measure what each recogniser learns from a small corpus of real hands, or of real signs.

DATA holds handshapes/. Run it again to go on after an interruption.
"""

import argparse
import string
from pathlib import Path

import numpy as np
from digits import photos_by_split
from landmark_sets import digit_rows, hands_in, write_set
from runs import arguments, timed_training

import signreel

HEADER = "| Corpus | Model | Accuracy | Minutes |\n|---|---|--:|--:|"
TRAINING_TAKES = 6  # of each sign; the next take is for dev, and the rest are for the test


def measure(corpus: str, model: str, task: str, prepared: Path, run: Path, **options: object) -> None:
    """Train and score one run, and print its row of the table."""
    minutes = timed_training(task, prepared, run, **options)
    (figures,) = signreel.evaluate(run, prepared).values()
    accuracy = figures["letter_accuracy" if task == "fingerspelling" else "accuracy"]
    before = f", and {figures['by_round'][0]:.1f} before the zoom" if figures.get("zooms") else ""
    print(f"| {corpus} | {model} | {accuracy:.1f}{before} | {minutes:.1f} |", flush=True)


def on_digits(call: argparse.Namespace) -> None:
    """Train the model on landmarks on numbers that all the training people spell, and then three pairs of them."""
    people = {split: hands_in(photos) for split, photos in photos_by_split(call.data).items()}
    pairs = np.random.default_rng(call.seed).choice(len(people["train"]), (3, 2), replace=False)
    corpora = {"Digits, all training people": (people["train"], 400)}
    for number, pair in enumerate(pairs, start=1):
        corpora[f"Digits, two people ({number})"] = [people["train"][index] for index in pair], 72
    for name, (trained_on, clips) in corpora.items():
        rows = digit_rows({**people, "train": trained_on}, {"train": clips, "dev": 36, "test": 200}, call.seed)
        prepared = write_set(call.work / f"{name} {call.seed}", rows)
        run = call.work / f"{name} {call.seed} run"
        measure(name, "`landmarks`", "fingerspelling", prepared, run, preset="landmarks")


def split_of_take(take: int) -> str:
    """Return the split of a sign's take, which is counted from 0."""
    if take < TRAINING_TAKES:
        return "train"
    return "dev" if take == TRAINING_TAKES else "test"


def signs_set(call: argparse.Namespace) -> Path:
    """Prepare the isolated signs, each labelled with one letter, and return their set's folder."""
    if not call.signs:
        raise SystemExit("give --signs a folder of isolated signs")
    rows = ["path,id,label,split"]
    for letter, folder in zip(string.ascii_lowercase, sorted(call.signs.iterdir()), strict=False):
        for take, path in enumerate(sorted(folder.iterdir())):
            rows.append(f"{path.resolve()},{letter}{take},{letter},{split_of_take(take)}")
    table = call.work / "signs.csv"
    table.write_text("\n".join(rows))
    prepared = call.work / "signs"
    signreel.prepare(table, prepared, keep="frames,motion,landmarks,crops", progress=True)
    return prepared


def on_signs(call: argparse.Namespace) -> None:
    """Train the model on landmarks on the isolated signs."""
    measure("Signs", "`landmarks`", "continuous", signs_set(call), call.work / "signs landmarks", preset="landmarks")


def on_pixels(call: argparse.Namespace) -> None:
    """Train `tiny` on the isolated signs, with and without pretraining and the zoom on the hand."""
    for name, options in {
        "`tiny`, from nothing, zooming by attention": {"backbone": "tiny", "hand_zoom": False},
        "`tiny`, from nothing, zooming on the hand": {"backbone": "tiny"},
        "`tiny`, pretrained, zooming on the hand": {},
    }.items():
        measure("Signs", name, "fingerspelling", signs_set(call), call.work / name, language_model=False, **options)


if __name__ == "__main__":
    parts = {"digits": on_digits, "signs": on_signs, "pixels": on_pixels}
    call = arguments(__doc__, list(parts))
    call.work.mkdir(parents=True, exist_ok=True)
    print(HEADER)
    for part in call.parts:
        parts[part](call)
