"""Default `prepare` on one core: against its floor, a plain script and an earlier release, and where its time goes.

Usage: python benchmarks/prepare.py CLIPS [SRC], where CLIPS is a folder of videos and SRC the `src` folder of another
version of signreel.

Start-up is left out by timing the whole command on the clips once and on three copies of them, and taking the
difference. Each ratio is the median of those of the rounds, since a shared machine's speed drifts.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from floors import decode_crop_encode, seconds_of
from plain_script import prepare_video
from sources import COPIES, SIZES, copied, count_frames, resized

import signreel
from signreel.wording import shares

ROUNDS = 3
LENGTHS = {"210×260": [75] * 12, "640×480": [75] * 12, "1080p": [50, 125, 250]}


def signreel_seconds(*arguments: object, src: str | None = None) -> float:
    call, env = [sys.executable, "-m", "signreel", *map(str, arguments)], {"PYTHONPATH": src} if src else {}
    return seconds_of(partial(subprocess.run, call, check=True, capture_output=True, env=os.environ | env))


def command_seconds(clips: Path, src: str | None = None) -> float:
    def whole(copies: int) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            source = copied(clips, copies, Path(scratch, "source"))
            return signreel_seconds("prepare", source, f"{scratch}/out", "--workers=1", "--quiet", src=src)

    return (whole(COPIES) - whole(1)) / (COPIES - 1)


def compare(name: str, clips: Path, out: Path, src: str | None) -> None:
    paths, frames = sorted(clips.iterdir()), count_frames(clips)
    spent = signreel.prepare(clips, out, workers=1).stage_seconds
    plain = seconds_of(partial(prepare_video, paths[0])) * frames / LENGTHS[name][0]
    if src:
        command_seconds(clips, src)  # which compiles its kernels
    ours, floor, other = np.transpose(
        [
            (
                command_seconds(clips),
                seconds_of(lambda: [decode_crop_encode(path) for path in paths * 2]) / 2,
                command_seconds(clips, src) if src else np.nan,
            )
            for _ in range(ROUNDS)
        ]
    )
    times = (f"{1000 * np.median(each) / frames:.1f}" for each in (ours, floor))
    ratios = (f"{np.median(each):.2f}" for each in (ours / floor, plain / ours, other / ours))
    print("|", " | ".join([name, *times, *ratios, shares(spent)]), "|", flush=True)


def main(clips: Path, src: str | None, scratch: Path) -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    cv2.setNumThreads(1)
    print("| Source | ms a frame | Floor, ms | Times the floor | Times as fast as the script | As SRC | Spent on |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for name, size in SIZES.items():
        compare(name, resized(clips, size, LENGTHS[name], scratch / name), scratch / f"{name} set", src)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), next(iter(sys.argv[2:]), None), Path(folder))
