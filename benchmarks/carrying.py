"""Compare the default landmarks with those of `--measure-every-frame`.

Usage: python benchmarks/carrying.py FOLDER..., where each FOLDER holds videos.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from landmarks import HANDS, hands_apart

import signreel

NEAR = 0.05  # of a hand's size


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


def main(folders: list[Path]) -> None:
    print("| Footage | Hands | Carried | Within 5% | Of the carried ones | Time of measuring every frame |")
    print("|---|--:|--:|--:|--:|--:|")
    for folder in folders:
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(folder, Path(scratch)), flush=True)


if __name__ == "__main__":
    main([Path(folder).resolve() for folder in sys.argv[1:]])
