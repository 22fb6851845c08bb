"""Time the default `prepare` on one core against its floor, and say where the time goes.

Usage: python benchmarks/prepare.py CLIPS, where CLIPS is a folder of videos.

Start-up is left out by timing the whole command on the clips once and on three copies of them, and taking the
difference. Each time is the least of three rounds, since a shared machine's speed drifts.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
from floors import decode_crop_encode, seconds_of
from sources import COPIES, SIZES, copied, count_frames, resized

import signreel
from signreel.wording import shares

ROUNDS = 3
LENGTHS = {"210×260": [75] * 8, "640×480": [75] * 8, "1080p": [50, 150, 250]}  # in frames, for each size's clips


def signreel_seconds(*arguments: object) -> float:
    """Return how long a whole signreel command takes."""
    command = [sys.executable, "-m", "signreel", *map(str, arguments)]
    return seconds_of(lambda: subprocess.run(command, check=True, capture_output=True))


def prepare_seconds(clips: Path, copies: int) -> float:
    """Return how long `signreel prepare` takes on so many copies of the clips."""
    with tempfile.TemporaryDirectory() as scratch:
        source = copied(clips, copies, Path(scratch, "source"))
        return signreel_seconds("prepare", source, f"{scratch}/out", "--workers=1", "--quiet")


def compare(size_name: str, clips: Path, out: Path) -> None:
    """Print the table's row for clips of one size."""
    paths = sorted(clips.iterdir())
    frames = count_frames(clips)
    stage_seconds = signreel.prepare(clips, out, workers=1).stage_seconds

    floor_times = []
    times_once = []
    times_copied = []
    for _ in range(ROUNDS):
        floor_times.append(seconds_of(lambda: list(map(decode_crop_encode, paths))))
        times_copied.append(prepare_seconds(clips, COPIES))
        times_once.append(prepare_seconds(clips, 1))

    ours = (min(times_copied) - min(times_once)) / (COPIES - 1)
    floor = min(floor_times)
    times = f"{1000 * ours / frames:.1f} | {1000 * floor / frames:.1f}"
    print(f"| {size_name} | {times} | {ours / floor:.2f} | {shares(stage_seconds)} |", flush=True)


def main(clips: Path, scratch: Path) -> None:
    """Print the table, with a row for each size of video."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    cv2.setNumThreads(1)
    print("| Source | ms a frame | Floor, ms | Times the floor | Spent on |")
    print("|---|--:|--:|--:|---|")
    for name, size in SIZES.items():
        videos = resized(clips, size, LENGTHS[name], scratch / name)
        compare(name, videos, scratch / f"{name} set")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), Path(folder))
