"""Default `prepare` on one core: against its floor, a plain script and an earlier release, and where its time goes.

Usage: python benchmarks/prepare.py CLIPS [SRC], where CLIPS is a folder of videos and SRC the `src` folder of another
version of signreel.

Start-up is left out by timing the whole command on the clips once and on three copies of them, and taking the
difference. Each time is the least of three rounds, since a shared machine's speed drifts.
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
LENGTHS = {"210×260": [75] * 8, "640×480": [75] * 8, "1080p": [50, 150, 250]}


def signreel_seconds(*arguments: object, src: str | None = None) -> float:
    call, env = [sys.executable, "-m", "signreel", *map(str, arguments)], {"PYTHONPATH": src} if src else {}
    return seconds_of(partial(subprocess.run, call, check=True, capture_output=True, env=os.environ | env))


def command_seconds(clips: Path, copies: int, src: str | None = None) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        source = copied(clips, copies, Path(scratch, "source"))
        return signreel_seconds("prepare", source, f"{scratch}/out", "--workers=1", "--quiet", src=src)


def compare(name: str, clips: Path, out: Path, src: str | None) -> None:
    paths, frames = sorted(clips.iterdir()), count_frames(clips)
    spent = signreel.prepare(clips, out, workers=1).stage_seconds
    ways = [
        lambda: seconds_of(lambda: list(map(decode_crop_encode, paths))),
        lambda: seconds_of(partial(prepare_video, paths[0])) * frames / LENGTHS[name][0],
        *(
            partial(command_seconds, clips, copies, each)
            for each in dict.fromkeys([None, src])
            for copies in (COPIES, 1)
        ),
    ]
    floor, plain, *commands = np.min([[way() for way in ways] for _ in range(ROUNDS)], axis=0)
    ours, *other = -np.diff(commands)[::2] / (COPIES - 1)
    times = (f"{1000 * each / frames:.1f}" for each in (ours, floor))
    ratios = (f"{each:.2f}" for each in (ours / floor, plain / ours, other[0] / ours if other else np.nan))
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
