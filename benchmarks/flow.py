"""Compare the speed and the results of signreel.optical_flow with OpenCV's Farneback, on one thread.

Usage: python benchmarks/flow.py CLIPS, where CLIPS is a folder of videos. To time the AVX2 kernels on a CPU that has
AVX-512, set NUMBA_CPU_NAME=haswell and NUMBA_CPU_FEATURES=+avx2,+fma.
"""

import sys
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from floors import seconds_of

import signreel
from signreel.media.video import VideoReader

SIZES = ((320, 240), (210, 260), (640, 360))
CLIPS = 5
ROUNDS = 3


def opencv_flow(grey: np.ndarray) -> np.ndarray:
    """Return OpenCV's flow for (T, H, W) frames, with the settings that ours equals."""
    return np.stack([cv2.calcOpticalFlowFarneback(a, b, None, 0.5, 3, 15, 3, 5, 1.2, 0) for a, b in pairwise(grey)])


def best_times(grey: np.ndarray) -> np.ndarray:
    """Return our least seconds and OpenCV's. The two are timed by turns, since a machine's speed drifts."""
    flows = signreel.optical_flow, opencv_flow
    return np.min([[seconds_of(partial(flow, grey)) for flow in flows] for _ in range(ROUNDS)], axis=0)


def main(clips: Path) -> None:
    cv2.setNumThreads(1)
    signreel.optical_flow(np.zeros((2, 32, 32), np.uint8))  # compiles, or loads the cache
    print("| Size | OpenCV, ms | signreel, ms | Ratio | Mean end-point error, px |\n|---|--:|--:|--:|--:|")
    for size in SIZES:
        ours = theirs = 0.0
        errors = []
        for path in sorted(clips.iterdir())[:CLIPS]:
            grey = np.stack([frame.grey(size) for frame in VideoReader(str(path)).read()])
            our_seconds, their_seconds = best_times(grey)
            ours += our_seconds
            theirs += their_seconds
            errors.extend(np.linalg.norm(signreel.optical_flow(grey) - opencv_flow(grey), axis=-1).mean(axis=(1, 2)))
        times = f"{1000 * theirs / len(errors):.1f} | {1000 * ours / len(errors):.1f}"
        print(f"| {size[0]}×{size[1]} | {times} | {theirs / ours:.1f}× | {np.mean(errors):.0e} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
