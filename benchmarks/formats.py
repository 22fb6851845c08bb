"""H.264 against JPEG: a set's size, the fidelity of its frames and priors, and the time to prepare it.

Usage: python benchmarks/formats.py CLIPS [QUALITY...], where CLIPS is a folder of videos.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

import signreel

ROUNDS = 3
MOVING_LEVELS = 12  # a pixel moves if it changes by more since the last frame


def psnr(out: Path, lossless: Path) -> np.ndarray:
    """Of all pixels, and of those that move."""
    errors, counts = np.zeros(2), np.zeros(2)
    for clip, exact in zip(signreel.load(out), signreel.load(lossless), strict=True):
        truth = exact.frames.astype(np.float32)
        error = ((clip.frames - truth) ** 2).mean(axis=-1, dtype=np.float64)
        moves = np.abs(np.diff(truth, axis=0, prepend=truth[:1])).max(axis=-1) > MOVING_LEVELS
        errors, counts = (
            errors + np.array([error.sum(), error[moves].sum()]),
            counts + np.array([error.size, moves.sum()]),
        )
    return 10 * np.log10(255**2 * counts / errors)


def prior_difference(first: Path, second: Path) -> float:
    pairs = [(a.prior, b.prior) for a, b in zip(signreel.load(first), signreel.load(second), strict=True)]
    return sum(np.abs(a - b).sum() for a, b in pairs) / sum(a.sum() for a, _ in pairs)


def main(clips: Path, qualities: list[int], scratch: Path) -> None:
    signreel.prepare(clips, lossless := scratch / "png", image_format="png")
    print("| Format | Quality | kB a frame | PSNR | Moving | `prepare`, ms a frame |\n|---|--:|--:|--:|--:|--:|")
    for quality in qualities:
        runs = {"jpeg": [], "h264": []}
        for number in range(ROUNDS if quality == 95 else 1):
            for name, its in runs.items():
                out = scratch / f"{name}-{quality}-{number}"
                its.append(signreel.prepare(clips, out, image_format=name, quality=quality, workers=1))
        for name, its in runs.items():
            frames, (whole, moving) = its[0].counts.frames, psnr(Path(its[0].out), lossless)
            size, time = its[0].size_bytes / frames / 1000, 1000 * median(each.seconds for each in its) / frames
            print(f"| {name} | {quality} | {size:.2f} | {whole:.2f} | {moving:.2f} | {time:.1f} |", flush=True)
    print(f"The two formats' priors differ by {prior_difference(*(Path(its[0].out) for its in runs.values())):.1%}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), list(map(int, sys.argv[2:])) or [95], Path(folder))
