"""Finds cuts: frames in which the signer's place changes far more than signing changes it."""

from itertools import pairwise

import numpy as np

from signreel.vision.boxes import Box, around, centre, long_side, whole_frame
from signreel.vision.motion import Motion

_CHANGE_LEVELS = 20
_LEAST_SHARE = 0.2
_SUDDEN = 2.5
_NEIGHBOURS = 5  # on each side; enough to see past repeated frames


def _changed_share(before: np.ndarray, after: np.ndarray) -> float:
    change = after.astype(np.int16) - before
    return float(np.mean(np.abs(change - change.mean()) > _CHANGE_LEVELS))  # less the mean, which a flash moves


def has_cut(motion: Motion, face: Box | None) -> bool:
    """Only the signer's place is watched, since an interpreter's programme has cuts of its own."""
    box = whole_frame(motion.frame_size)
    if face:
        (x, y), side = centre(face), long_side(face)
        box = around((x, y + side), 4 * side, 4.5 * side)
    scale = np.divide(motion.thumbnails[0].shape[::-1], motion.frame_size)
    x0, y0, x1, y1 = np.maximum(np.rint(box * np.tile(scale, 2)), 0).astype(int)
    places = (each[y0:y1, x0:x1] for each in motion.thumbnails)
    shares = np.array([_changed_share(*pair) for pair in pairwise(places) if pair[0].size])
    for at in np.flatnonzero(shares > _LEAST_SHARE):
        others = np.sort(np.r_[shares[max(at - _NEIGHBOURS, 0) : at], shares[at + 1 : at + 1 + _NEIGHBOURS]])
        if len(others) > 1 and shares[at] > _SUDDEN * others[-2]:  # the greatest may be another cut
            return True
    return False
