"""Compare `signreel prepare --keep landmarks` with MediaPipe Holistic, in speed on one core and in what they find.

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
# These are mean distances between two hands' points, as shares of the hand's size.
SAME_HAND = 0.5
BOTH_ON_ONE = 0.25
TITLES = [
    "Footage",
    "Holistic ms",
    "Our ms",
    "Ratio",
    "Its hands",
    "Its hands apart",
    "Hand",
    "Body",
    "Face",
    "Recovered",
    "Only ours",
    "kB",
]


def install(env: Path) -> None:
    """Make an environment that has Holistic, unless it is there."""
    if not (env / "bin/python").exists():
        subprocess.run([sys.executable, "-m", "venv", env], check=True)
        for wanted in (["--no-deps", "mediapipe==0.10.21"], REQUIREMENTS):
            subprocess.run([env / "bin/pip", "install", "--quiet", *wanted], check=True)


def apart(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Return the (T, points) distances in pixels between two versions of one part."""
    return np.linalg.norm(ours[..., :2] - theirs[..., :2], axis=-1)


def hands_apart(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Return the (T,) mean distances between two hands' points, as shares of the second hand's size."""
    return apart(ours, theirs).mean(axis=1) / np.ptp(theirs[..., :2], axis=1).max(axis=1)


def has_hand(landmarks, hand: np.ndarray) -> np.ndarray:
    """Return the (T,) flags of the frames in which either hand of `landmarks` is this `hand`."""
    return np.any([hands_apart(landmarks[part], hand) < SAME_HAND for part in HANDS], axis=0)


def compare(ours, theirs: dict[str, np.ndarray], counts: Counter, distances: dict[str, list]) -> None:
    """Add to `counts` and `distances` how one clip's landmarks agree with Holistic's."""
    shoulders = apart(theirs["body"][:, 11], theirs["body"][:, 12])
    distances["body"] += list(apart(ours.body, theirs["body"]) / shoulders[:, None])
    distances["face"] += list(apart(ours.face, theirs["face"]) / np.ptp(theirs["face"][..., 0], axis=1)[:, None])
    on_one = hands_apart(*(theirs[hand] for hand in HANDS)) < BOTH_ON_ONE
    counts["on one"] += on_one.sum()
    for hand in HANDS:
        gaps = hands_apart(ours[hand], theirs[hand])
        is_theirs = ~np.isnan(theirs[hand][:, 0, 0])
        distances["hand"] += list(gaps)
        counts["theirs"] += is_theirs.sum()
        counts["found"] += (gaps < SAME_HAND).sum()
        counts["theirs apart"] += (is_theirs & ~on_one).sum()
        counts["found apart"] += ((gaps < SAME_HAND) & ~on_one).sum()
        counts["only ours"] += (ours.found(hand) & ~is_theirs).sum()
    for still in theirs["stills"].swapaxes(0, 1):
        missed = ~np.isnan(still[:, 0, 0]) & ~has_hand(theirs, still)
        counts["missed"] += missed.sum()
        counts["recovered"] += (missed & has_hand(ours, still)).sum()


def our_seconds(videos: list[Path], scratch: Path) -> float:
    """Prepare the videos into `scratch`/set, and return the seconds that this takes beyond starting up."""
    rows = "".join(f"{number},{path}\n" for number, path in enumerate(videos))
    (scratch / "all.csv").write_text(f"id,path\n{rows}")
    (scratch / "one.csv").write_text(f"path,end\n{videos[0]},0.01\n")
    options = "--keep", "landmarks", "--workers", 1, "--quiet"
    signreel_seconds("prepare", scratch / "one.csv", scratch / "warm-up", *options)
    start_up = signreel_seconds("prepare", scratch / "one.csv", scratch / "one-frame", *options)
    return signreel_seconds("prepare", scratch / "all.csv", scratch / "set", *options) - start_up


def measure(env: Path, folder: Path, scratch: Path) -> str:
    """Run both on the videos of a folder, and return their row of the table."""
    videos = sorted(folder.iterdir())
    holistic = [env / "bin/python", Path(__file__).with_name("holistic.py"), scratch, *videos]
    subprocess.run(holistic, check=True, capture_output=True)
    seconds = our_seconds(videos, scratch)
    clips = signreel.load(scratch / "set")
    counts = Counter()
    distances = defaultdict(list)
    for clip in clips:
        with np.load(scratch / f"{clip.id}.npz") as saved:
            theirs = {name: saved[name][..., :2] * (clip.width, clip.height) for name in saved if name != "seconds"}
            counts["seconds"] += float(saved["seconds"])
        compare(clip.landmarks, theirs, counts, distances)
    frames = clips.manifest.counts.frames
    their_ms = 1000 * counts["seconds"] / frames
    our_ms = 1000 * seconds / frames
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
    print(f"| {' | '.join(TITLES)} |")
    print("|---|" + "".join("--:|" for _ in TITLES[1:]))
    for folder in folders:
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(env, folder, Path(scratch)), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), [Path(folder).resolve() for folder in sys.argv[2:]])
