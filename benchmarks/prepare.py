"""Time the default `prepare` on one core against its floor, a plain script and another release, and say where it goes.

Usage: python benchmarks/prepare.py CLIPS [SRC], where CLIPS is a folder of videos and SRC the `src` folder of another
version of signreel.

Start-up is left out by timing the whole command on the clips once and on three copies of them, and taking the
difference. Each time is the least of three rounds, since a shared machine's speed drifts.
"""

import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
from floors import decode_crop_encode, seconds_of
from plain_script import prepare_video
from sources import COPIES, SIZES, copied, count_frames, resized

import signreel
from signreel.wording import shares

ROUNDS = 3
LENGTHS = {"210×260": [75] * 8, "640×480": [75] * 8, "1080p": [50, 150, 250]}  # in frames, for each size's clips


def signreel_seconds(*arguments: object, src: str | None = None) -> float:
    """Return how long a whole signreel command takes, in this version or in the one at `src`."""
    command = [sys.executable, "-m", "signreel", *map(str, arguments)]
    environment = dict(os.environ)
    if src:
        environment["PYTHONPATH"] = src
    return seconds_of(lambda: subprocess.run(command, check=True, capture_output=True, env=environment))


def prepare_seconds(clips: Path, copies: int, src: str | None = None) -> float:
    """Return how long `signreel prepare` takes on so many copies of the clips."""
    with tempfile.TemporaryDirectory() as scratch:
        source = copied(clips, copies, Path(scratch, "source"))
        return signreel_seconds("prepare", source, f"{scratch}/out", "--workers=1", "--quiet", src=src)


def compare(size_name: str, clips: Path, out: Path, src: str | None) -> None:
    """Print the table's row for clips of one size."""
    paths = sorted(clips.iterdir())
    frames = count_frames(clips)
    stage_seconds = signreel.prepare(clips, out, workers=1).stage_seconds
    versions = [None, src] if src else [None]

    floor_times = []
    script_times = []
    command_times = defaultdict(list)
    for _ in range(ROUNDS):
        floor_times.append(seconds_of(lambda: list(map(decode_crop_encode, paths))))
        script_times.append(seconds_of(lambda: prepare_video(paths[0])))
        for version in versions:
            for copies in (COPIES, 1):
                command_times[version, copies].append(prepare_seconds(clips, copies, version))

    def without_start_up(version: str | None) -> float:
        return (min(command_times[version, COPIES]) - min(command_times[version, 1])) / (COPIES - 1)

    ours = without_start_up(None)
    other = without_start_up(src) if src else float("nan")
    floor = min(floor_times)
    script = min(script_times) * frames / LENGTHS[size_name][0]  # it is slow, so it was timed on the first clip alone
    times = f"{1000 * ours / frames:.1f} | {1000 * floor / frames:.1f}"
    ratios = f"{ours / floor:.2f} | {script / ours:.2f} | {other / ours:.2f}"
    print(f"| {size_name} | {times} | {ratios} | {shares(stage_seconds)} |", flush=True)


def main(clips: Path, src: str | None, scratch: Path) -> None:
    """Print the table, with a row for each size of video."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    cv2.setNumThreads(1)
    print("| Source | ms a frame | Floor, ms | Times the floor | Times as fast as the script | As SRC | Spent on |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for name, size in SIZES.items():
        videos = resized(clips, size, LENGTHS[name], scratch / name)
        compare(name, videos, scratch / f"{name} set", src)


if __name__ == "__main__":
    other_src = sys.argv[2] if len(sys.argv) > 2 else None
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), other_src, Path(folder))
