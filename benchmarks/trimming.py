"""Measure what `curate --trim` cuts, and draw the frames at each cut so that they can be checked by eye.

Usage: python benchmarks/trimming.py OUT SET..., where each SET has frames and landmarks.

A frame counts as raised if a wrist is in the picture and above the waist, and as rest if it is before the first such
frame or after the last. These labels come from the same landmarks that `--trim` goes by, so only the contact sheets in
OUT can show a raised hand that the landmarks missed. Each clip has two pictures there: the last frame that was cut off
its start, and the first that was cut off its end.
"""

import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2
import numpy as np

import signreel
from signreel.sets.loading import Clip
from signreel.vision.landmarks.body import are_raised
from signreel.vision.landmarks.points import WRISTS

PICTURE_SIDE = 110
CLIPS_IN_A_ROW = 8


def frame_counts(whole: Clip, is_kept: np.ndarray) -> Counter[str]:
    """Count a clip's raised frames and its rest, and how many of each were cut."""
    assert whole.landmarks
    body = whole.landmarks.body
    is_in_picture = body[:, WRISTS, 1] < whole.height
    is_raised = (are_raised(body, whole.landmarks.visibility) & is_in_picture).any(axis=1)
    counts = Counter(clips=1, frames=whole.num_frames, raised=is_raised.sum(), lost=(is_raised & ~is_kept).sum())
    if is_raised.any():
        first, last = np.flatnonzero(is_raised)[[0, -1]]
        is_rest = np.ones(whole.num_frames, bool)
        is_rest[first : last + 1] = False
        counts.update(rest=is_rest.sum(), cut=(is_rest & ~is_kept).sum())
    return counts


def pictures_at_cuts(whole: Clip, is_kept: np.ndarray) -> np.ndarray:
    """Return the two cut frames that are nearest to those kept, side by side. An end that is not cut is black."""
    first, last = np.flatnonzero(is_kept)[[0, -1]]
    pictures = []
    for frame in (first - 1, last + 1):
        if 0 <= frame < whole.num_frames:
            pictures.append(cv2.resize(whole.read_frames(frame), (PICTURE_SIDE,) * 2, interpolation=cv2.INTER_AREA))
        else:
            pictures.append(np.zeros((PICTURE_SIDE, PICTURE_SIDE, 3), np.uint8))
    return np.hstack(pictures)


def save_sheet(pairs: list[np.ndarray], path: Path) -> None:
    """Write the clips' pictures as one contact sheet."""
    padded = pairs + [np.zeros_like(pairs[0])] * (-len(pairs) % CLIPS_IN_A_ROW)
    rows = [np.hstack(padded[start : start + CLIPS_IN_A_ROW]) for start in range(0, len(padded), CLIPS_IN_A_ROW)]
    cv2.imwrite(str(path), cv2.cvtColor(np.vstack(rows), cv2.COLOR_RGB2BGR))


def cpu_seconds_of_curate(prepared: Path, out: Path, *, trim: bool) -> float:
    """Run `curate`, and return the processor time that it took."""
    started = time.process_time()
    signreel.curate(prepared, out, trim=trim)
    return time.process_time() - started


def measure(prepared: Path, sheets: Path, scratch: Path) -> None:
    """Trim one set, print a row of the table for it, and write its contact sheet."""
    copying_seconds = cpu_seconds_of_curate(prepared, scratch / "copy", trim=False)
    trimming_seconds = cpu_seconds_of_curate(prepared, scratch / "trimmed", trim=True)
    trimmed = signreel.load(scratch / "trimmed")
    total = Counter[str]()
    pairs = []
    for whole in signreel.load(prepared):
        is_kept = np.isin(whole.times, trimmed[whole.id].times)
        total.update(frame_counts(whole, is_kept))
        pairs.append(pictures_at_cuts(whole, is_kept))
    save_sheet(pairs, sheets / f"{prepared.name}.png")
    print(
        f"| {prepared.name} | {total['clips']} | {total['lost']} of {total['raised']:,} "
        f"| {total['rest'] / total['frames']:.0%} | {total['cut'] / max(total['rest'], 1):.0%} "
        f"| {trimming_seconds / copying_seconds:.1f}× |"
    )


def main() -> None:
    """Print a table with a row for each set."""
    sheets, *sets = map(Path, sys.argv[1:])
    sheets.mkdir(parents=True, exist_ok=True)
    print("| Set | Clips | Raised frames lost | Frames at rest | Rest that goes | Time, against a plain copy |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        signreel.curate(sets[0], Path(scratch, "warm-up"))  # the first call pays for the imports
    for prepared in sets:
        with tempfile.TemporaryDirectory() as scratch:
            measure(prepared, sheets, Path(scratch))


if __name__ == "__main__":
    main()
