"""Measure how well each model's confidence tells its right answers from its wrong ones.

Each model is trained on very few clips, so that it makes enough errors. DATA holds handshapes/.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from digits import photos_by_split
from landmark_sets import digit_rows, hands_in, write_set
from runs import arguments
from small_corpora import signs_set

import signreel
from signreel.sets.answers import read_answers

HEADER = (
    "| Corpus | Model | Right | Wrong | Mean confidence if right | If wrong | AUROC |\n|---|---|--:|--:|--:|--:|--:|"
)
TRAINING_TAKES = 3  # of each sign; the next take is for dev, and the rest are for the test


def measure(corpus: str, model: str, task: str, prepared: Path, **options: object) -> None:
    """Train and evaluate one run, and print its row of the table."""
    run = prepared.with_name(f"{prepared.name} {model}")
    signreel.train(task, prepared, run, **options)
    signreel.evaluate(run, prepared)
    answers = read_answers(run, signreel.load(prepared, "test")).values()
    right = np.array([answer.confidence for answer in answers if not answer.errors])
    wrong = np.array([answer.confidence for answer in answers if answer.errors])
    auroc = (np.sign(right[:, None] - wrong).mean() + 1) / 2
    figures = f"{len(right)} | {len(wrong)} | {right.mean():.2f} | {wrong.mean():.2f} | {auroc:.2f}"
    print(f"| {corpus} | {model} | {figures} |", flush=True)


def on_digits(call: argparse.Namespace) -> None:
    """Train the model on landmarks on 24 numbers that one person spells."""
    people = {split: hands_in(photos) for split, photos in photos_by_split(call.data).items()}
    rows = digit_rows({**people, "train": people["train"][:1]}, {"train": 24, "dev": 36, "test": 200}, call.seed)
    prepared = write_set(call.work / "few digits", rows)
    options = {"preset": "landmarks", "epochs": 6}
    measure("Digits", "`landmarks`", "fingerspelling", prepared, language_model=False, **options)
    measure("Digits", "`landmarks`, language model", "fingerspelling", prepared, **options)


def on_signs(call: argparse.Namespace) -> None:
    """Train the two models of pixels on a few takes of each sign."""
    every_take = signs_set(call)
    takes: Counter[str] = Counter()
    rows = ["id,split"]
    for clip in sorted(signreel.load(every_take), key=lambda clip: clip.id):
        take = takes[clip.label]
        takes[clip.label] += 1
        split = "train" if take < TRAINING_TAKES else "dev" if take == TRAINING_TAKES else "test"
        rows.append(f"{clip.id},{split}")
    table = call.work / "few signs.csv"
    table.write_text("\n".join(rows))
    prepared = call.work / "few signs"
    signreel.curate(every_take, prepared, table=table)

    pixels = {"preset": "tiny", "backbone": "tiny"}
    measure("Signs", "`isolated`, `tiny`", "isolated", prepared, **pixels)
    spelling = {**pixels, "ratios": "none", "prior": False}
    measure("Signs", "`fingerspelling`, `tiny`", "fingerspelling", prepared, language_model=False, **spelling)
    measure("Signs", "`fingerspelling`, `tiny`, language model", "fingerspelling", prepared, **spelling)


if __name__ == "__main__":
    parts = {"digits": on_digits, "signs": on_signs}
    call = arguments(__doc__, list(parts))
    call.work.mkdir(parents=True, exist_ok=True)
    print(HEADER)
    for part in call.parts:
        parts[part](call)
