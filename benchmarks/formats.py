"""Compare H.264 with JPEG: a set's size, the fidelity of its frames and priors, and the time to prepare it.

Usage: python benchmarks/formats.py CLIPS [QUALITY...], where CLIPS is a folder of videos.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np

import signreel
from signreel.pipeline.summary import Summary

DEFAULT_QUALITY = 95
ROUNDS = 3  # the default quality is timed so many times, and any other once
MOVING_LEVELS = 12  # a pixel moves if it has changed by more than this since the last frame


def psnr(out: str, lossless: Path) -> tuple[float, float]:
    """Return a set's PSNR against the lossless set, over all pixels and over those that move."""
    squared_errors = np.zeros(2)
    pixels = np.zeros(2)
    for clip, exact in zip(signreel.load(out), signreel.load(lossless), strict=True):
        truth = exact.frames.astype(np.float32)
        squared_error = ((clip.frames - truth) ** 2).mean(axis=-1, dtype=np.float64)
        change = np.abs(np.diff(truth, axis=0, prepend=truth[:1])).max(axis=-1)
        is_moving = change > MOVING_LEVELS
        squared_errors += [squared_error.sum(), squared_error[is_moving].sum()]
        pixels += [squared_error.size, is_moving.sum()]
    of_all, of_moving = 10 * np.log10(255**2 * pixels / squared_errors)
    return of_all, of_moving


def prior_difference(first_set: str, second_set: str) -> float:
    """Return how far two sets' priors differ, as a share of all the motion in the first."""
    difference = 0.0
    motion = 0.0
    for first, second in zip(signreel.load(first_set), signreel.load(second_set), strict=True):
        prior = first.prior
        difference += np.abs(prior - second.prior).sum()
        motion += prior.sum()
    return difference / motion


def prepare_both(clips: Path, quality: int, scratch: Path) -> dict[str, list[Summary]]:
    """Prepare the clips in each format by turns, and return each format's runs."""
    runs = {"jpeg": [], "h264": []}
    rounds = ROUNDS if quality == DEFAULT_QUALITY else 1
    for number in range(rounds):
        for image_format, summaries in runs.items():
            out = scratch / f"{image_format}-{quality}-{number}"
            summaries.append(signreel.prepare(clips, out, image_format=image_format, quality=quality, workers=1))
    return runs


def main(clips: Path, qualities: list[int], scratch: Path) -> None:
    """Print the table, with a row for each format at each quality."""
    lossless = scratch / "png"
    signreel.prepare(clips, lossless, image_format="png")
    print("| Format | Quality | kB a frame | PSNR | Moving | `prepare`, ms a frame |\n|---|--:|--:|--:|--:|--:|")
    for quality in qualities:
        runs = prepare_both(clips, quality, scratch)
        for image_format, summaries in runs.items():
            first = summaries[0]
            kilobytes = first.size_bytes / first.counts.frames / 1000
            milliseconds = 1000 * median(summary.seconds for summary in summaries) / first.counts.frames
            of_all, of_moving = psnr(first.out, lossless)
            figures = f"{kilobytes:.2f} | {of_all:.2f} | {of_moving:.2f} | {milliseconds:.1f}"
            print(f"| {image_format} | {quality} | {figures} |", flush=True)
    difference = prior_difference(runs["jpeg"][0].out, runs["h264"][0].out)
    print(f"The two formats' priors differ by {difference:.1%}.")


if __name__ == "__main__":
    chosen_qualities = [int(argument) for argument in sys.argv[2:]] or [DEFAULT_QUALITY]
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]).resolve(), chosen_qualities, Path(folder))
