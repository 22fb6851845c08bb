"""`signreel prepare --keep landmarks` beside MediaPipe Holistic: speed on one core, and how well they agree.

Usage: python benchmarks/landmarks.py ENV FOLDER..., where each FOLDER holds videos. Holistic is installed into ENV.

Start-up is left out of both. Ours is the whole command on the clips, less the same on the first frame of one.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from prepare import signreel_seconds

import signreel

HANDS = ("left_hand", "right_hand")
REQUIREMENTS = "numpy<2 protobuf<5 absl-py attrs flatbuffers matplotlib opencv-python-headless<4.12".split()
# The mean distance between two hands' points, as a share of the hand's size.
SAME_HAND, BOTH_ON_ONE = 0.5, 0.25


def install(env: Path) -> None:
    if not (env / "bin/python").exists():
        subprocess.run([sys.executable, "-m", "venv", env], check=True)
        for wanted in (["--no-deps", "mediapipe==0.10.21"], REQUIREMENTS):
            subprocess.run([env / "bin/pip", "install", "--quiet", *wanted], check=True)


def apart(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """(T, points), in pixels."""
    return np.linalg.norm(ours[..., :2] - theirs[..., :2], axis=-1)


def hands_apart(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return apart(ours, theirs).mean(axis=1) / np.ptp(theirs[..., :2], axis=1).max(axis=1)


def compare(ours, theirs: dict[str, np.ndarray], counts: Counter, distances: dict[str, list]) -> None:
    shoulders = apart(theirs["body"][:, 11], theirs["body"][:, 12])
    distances["body"] += list(apart(ours.body, theirs["body"]) / shoulders[:, None])
    distances["face"] += list(apart(ours.face, theirs["face"]) / np.ptp(theirs["face"][..., 0], axis=1)[:, None])
    on_one = hands_apart(*(theirs[hand] for hand in HANDS)) < BOTH_ON_ONE
    counts["on one"] += on_one.sum()
    for hand in HANDS:
        gaps, is_theirs = hands_apart(ours[hand], theirs[hand]), ~np.isnan(theirs[hand][:, 0, 0])
        distances["hand"] += list(gaps)
        counts["theirs"] += is_theirs.sum()
        counts["found"] += (gaps < SAME_HAND).sum()
        counts["theirs apart"] += (is_theirs & ~on_one).sum()
        counts["found apart"] += ((gaps < SAME_HAND) & ~on_one).sum()
        counts["only ours"] += (ours.found(hand) & ~is_theirs).sum()
    for still in theirs["stills"].swapaxes(0, 1):
        by_them, by_us = (
            np.any([hands_apart(each[h], still) < SAME_HAND for h in HANDS], 0) for each in (theirs, ours)
        )
        missed = ~np.isnan(still[:, 0, 0]) & ~by_them
        counts["missed"] += missed.sum()
        counts["recovered"] += (missed & by_us).sum()


def measure(env: Path, folder: Path, scratch: Path) -> str:
    videos = sorted(folder.iterdir())
    subprocess.run(
        [env / "bin/python", Path(__file__).with_name("holistic.py"), scratch, *videos], check=True, capture_output=True
    )
    (scratch / "all.csv").write_text("id,path\n" + "".join(f"{number},{path}\n" for number, path in enumerate(videos)))
    (scratch / "one.csv").write_text(f"path,end\n{videos[0]},0.01\n")
    options = "--keep", "landmarks", "--workers", 1, "--quiet"
    _, start_up, whole = (
        signreel_seconds("prepare", scratch / f"{name}.csv", scratch / f"set{n}", *options)
        for n, name in enumerate(("one", "one", "all"))
    )
    clips, counts, distances = signreel.load(scratch / "set2"), Counter(), defaultdict(list)
    for clip in clips:
        with np.load(scratch / f"{clip.id}.npz") as saved:
            theirs = {name: saved[name][..., :2] * (clip.width, clip.height) for name in saved if name != "seconds"}
            counts["seconds"] += float(saved["seconds"])
        compare(clip.landmarks, theirs, counts, distances)
    frames = clips.manifest.counts.frames
    their_ms, our_ms = (1000 * seconds / frames for seconds in (counts["seconds"], whole - start_up))
    cells = [
        f"{folder.name}, {frames:,} frames",
        f"{their_ms:.1f} | {our_ms:.1f} | {their_ms / our_ms:.1f}×",
        f"{counts['found'] / counts['theirs']:.1%} | {counts['found apart'] / counts['theirs apart']:.1%}",
        *(f"{np.nanmedian(distances[part]):.1%}" for part in ("hand", "body", "face")),
        f"{counts['recovered']} of {counts['missed']} | {counts['only ours']}",
        f"{clips.manifest.size_bytes / frames / 1000:.1f}",
    ]
    return f"| {' | '.join(cells)} |"


def main(env: Path, folders: list[Path]) -> None:
    install(env)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    titles = (
        "Footage, Holistic ms, Our ms, Ratio, Its hands, Its hands apart, Hand, Body, Face, Recovered, Only ours, kB"
    )
    print(f"| {titles.replace(', ', ' | ')} |\n|---|" + "--:|" * titles.count(","))
    for folder in folders:
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(env, folder, Path(scratch)), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), [Path(each).resolve() for each in sys.argv[2:]])
