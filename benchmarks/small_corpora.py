"""What each recogniser learns from a small corpus of real hands, or of real signs.

DATA holds handshapes/. Run it again to go on after an interruption.
"""

import argparse
from pathlib import Path

import numpy as np
from digits import photos_by_split
from landmark_sets import digit_rows, hands_in, write_set
from runs import arguments, timed_training

import signreel

HEADER = "| Corpus | Model | Accuracy | Minutes |\n|---|---|--:|--:|"


def show(corpus: str, model: str, task: str, prepared: Path, run: Path, **options: object) -> None:
    minutes = timed_training(task, prepared, run, **options)
    (figures,) = signreel.evaluate(run, prepared).values()
    accuracy = figures["letter_accuracy" if task == "fingerspelling" else "accuracy"]
    before = f", and {figures['by_round'][0]:.1f} before the zoom" if figures.get("zooms") else ""
    print(f"| {corpus} | {model} | {accuracy:.1f}{before} | {minutes:.1f} |", flush=True)


def on_digits(call: argparse.Namespace) -> None:
    people = {split: hands_in(its) for split, its in photos_by_split(call.data).items()}
    pairs = np.random.default_rng(call.seed).choice(len(people["train"]), (3, 2), replace=False)
    corpora = {"Digits, all training people": (people["train"], 400)}
    corpora |= {
        f"Digits, two people ({n})": ([people["train"][at] for at in pair], 72) for n, pair in enumerate(pairs, 1)
    }
    for name, (trained_on, clips) in corpora.items():
        rows = digit_rows({**people, "train": trained_on}, {"train": clips, "dev": 36, "test": 200}, call.seed)
        prepared = write_set(call.work / f"{name} {call.seed}", rows)
        show(name, "`landmarks`", "fingerspelling", prepared, call.work / f"{name} {call.seed} run", preset="landmarks")


def signs_set(call: argparse.Namespace) -> Path:
    """Of each sign's takes in order, six train, one is for dev and the rest test. Its label is one letter."""
    if not call.signs:
        raise SystemExit("give --signs a folder of isolated signs")
    rows = ["path,id,label,split"]
    for letter, folder in zip("abcdefghijklmnopqrstuvwxyz", sorted(call.signs.iterdir()), strict=False):
        for take, path in enumerate(sorted(folder.iterdir())):
            rows.append(
                f"{path.resolve()},{letter}{take},{letter},{'train' if take < 6 else 'dev' if take < 7 else 'test'}"
            )
    (table := call.work / "signs.csv").write_text("\n".join(rows))
    signreel.prepare(table, prepared := call.work / "signs", keep="frames,motion,landmarks,crops", progress=True)
    return prepared


def on_signs(call: argparse.Namespace) -> None:
    show("Signs", "`landmarks`", "continuous", signs_set(call), call.work / "signs landmarks", preset="landmarks")


def on_pixels(call: argparse.Namespace) -> None:
    for name, options in {
        "`tiny`, from nothing, zooming by attention": {"backbone": "tiny", "hand_zoom": False},
        "`tiny`, from nothing, zooming on the hand": {"backbone": "tiny"},
        "`tiny`, pretrained, zooming on the hand": {},
    }.items():
        show("Signs", name, "fingerspelling", signs_set(call), call.work / name, language_model=False, **options)


if __name__ == "__main__":
    parts = {"digits": on_digits, "signs": on_signs, "pixels": on_pixels}
    call = arguments(__doc__, list(parts))
    call.work.mkdir(parents=True, exist_ok=True)
    print(HEADER)
    for part in call.parts:
        parts[part](call)
