"""Compare the default landmarks with those of `--measure-every-frame`.

Usage: python benchmarks/carrying.py SOURCE... A SOURCE that is a folder of videos gets a row of distances. One that is
a table of signs, with train and test clips, is used to train a classifier on either kind of landmarks.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from landmarks import HANDS, hands_apart

import signreel

NEAR = 0.05  # of a hand's size
SEEDS = range(101, 110)


def distances_from_measured(default, measured) -> np.ndarray:
    """Return the (T, 2) mean distances of one clip's hands from the measured ones, or NaN where either is missing."""
    return np.column_stack([hands_apart(default[hand], measured[hand]) for hand in HANDS])


def measure(folder: Path, scratch: Path) -> str:
    """Prepare the videos of a folder in both ways, and return their row of the table."""
    seconds = []
    for name, measures_all in (("default", False), ("measured", True)):
        summary = signreel.prepare(folder, scratch / name, keep="landmarks", measure_every_frame=measures_all)
        seconds.append(sum(summary.stage_seconds.values()))
    distances = []
    are_carried = []
    for default, measured in zip(signreel.load(scratch / "default"), signreel.load(scratch / "measured"), strict=True):
        is_found = np.column_stack([default.landmarks.found(hand) for hand in HANDS])
        distances += list(distances_from_measured(default.landmarks, measured.landmarks)[is_found])
        are_carried += list(default.hands_carried[is_found])
    is_near = np.array(distances) <= NEAR  # a carried hand that measuring does not find is not near
    shares = f"{np.mean(are_carried):.0%} | {is_near.mean():.1%} | {is_near[are_carried].mean():.1%}"
    return f"| {folder.name} | {len(distances):,} | {shares} | {seconds[1] / seconds[0]:.2f}× |"


def accuracies(table: Path, scratch: Path, *, measures_all: bool) -> list[float]:
    """Return the accuracy on a table's test clips for each seed. The training clips also choose the epoch."""
    prepared = scratch / "set"
    signreel.prepare(table, prepared, keep="landmarks", measure_every_frame=measures_all)
    signreel.curate(prepared, scratch / "dev", where="split = 'train'")
    scores = []
    for seed in SEEDS:
        signreel.train("isolated", prepared, scratch / str(seed), dev=scratch / "dev", seed=seed)
        (figures,) = signreel.evaluate(scratch / str(seed), prepared).values()
        scores.append(round(figures["accuracy"], 1))
    return scores


def main(sources: list[Path]) -> None:
    print("| Footage | Hands | Carried | Within 5% | Of the carried ones | Time of measuring every frame |")
    print("|---|--:|--:|--:|--:|--:|")
    for source in sources:
        with tempfile.TemporaryDirectory() as scratch:
            if source.is_dir():
                print(measure(source, Path(scratch)), flush=True)
                continue
            for name, measures_all in (("default", False), ("measured", True)):
                print(source.name, name, accuracies(source, Path(scratch, name), measures_all=measures_all), flush=True)


if __name__ == "__main__":
    main([Path(source).resolve() for source in sys.argv[1:]])
