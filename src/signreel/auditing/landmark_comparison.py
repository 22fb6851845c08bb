"""Judge by their landmarks whether two clips may show the same footage.

The points of a coarse copy lie as far from its original's as those of another take do, so their distance says little.
What a signer does not repeat is each jerk of the hands, and the sway of the head.
"""

import numpy as np

from signreel.auditing.shortlist import Alignment
from signreel.auditing.signatures import at_positions, elapsed
from signreel.sets.loading import Clip
from signreel.vision.landmarks.points import HANDS

_LEAST_CORRELATION = 0.95  # the closest takes of one sign reach just under this, and so do many coarse copies

_STEP_SECONDS = 1 / 15
_LEAST_VALUES = 8  # fewer may correlate by chance
_UNSEEN_HANDS_CORRELATION = 0.5  # for hands that are too seldom found; the faces must then agree all but exactly
_MOST_CORRELATION = 0.999  # Fisher's z is infinite at 1


def may_be_same_footage(first: Clip, second: Clip, alignment: Alignment) -> bool:
    """Say whether two clips' accelerations of the hands correlate, and their places of the face if both have it."""
    our_seconds = elapsed(first.times)
    their_seconds = alignment.on_first_clock(elapsed(second.times))
    moments = np.arange(max(our_seconds[0], their_seconds[0]), min(our_seconds[-1], their_seconds[-1]), _STEP_SECONDS)
    our_hands, our_face = _paths(first, our_seconds, moments)
    their_hands, their_face = _paths(second, their_seconds, moments)
    if alignment.is_mirrored:
        their_hands = their_hands[:, ::-1] * [-1, 1]
        their_face = their_face * [-1, 1]

    of_hands = _correlation(np.diff(our_hands, 2, axis=0), np.diff(their_hands, 2, axis=0))
    if of_hands is None:
        of_hands = _UNSEEN_HANDS_CORRELATION
    has_face = np.isfinite(our_face + their_face).all(axis=1)
    of_face = _correlation(_centred(our_face[has_face]), _centred(their_face[has_face]))
    correlations = np.array([of_hands] if of_face is None else [of_hands, of_face])
    fisher_z = np.arctanh(correlations.clip(-_MOST_CORRELATION, _MOST_CORRELATION))
    return bool(np.tanh(fisher_z.mean()) >= _LEAST_CORRELATION)


def _paths(clip: Clip, seconds: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 2, 2) middles of both hands and the (N, 2) middle of the face, at these `moments`."""
    landmarks = clip["landmarks"]
    positions = np.interp(moments, seconds, np.arange(len(seconds)))
    hands = np.stack([landmarks[hand][..., :2].mean(axis=1) for hand in HANDS], axis=1)
    is_kept = np.isfinite(landmarks.face[..., 0]).any(axis=0)  # a set may keep only the face's contours
    face_points = landmarks.face[:, is_kept] if is_kept.any() else landmarks.face
    face = face_points[..., :2].mean(axis=1)
    return at_positions(hands, positions), at_positions(face, positions)


def _centred(points: np.ndarray) -> np.ndarray:
    return points - points.mean(axis=0) if len(points) else points


def _correlation(ours: np.ndarray, theirs: np.ndarray) -> float | None:
    """Return the cosine of two arrays where both are known, or None if that is in too few places."""
    is_known = np.isfinite(ours + theirs)
    if is_known.sum() < _LEAST_VALUES:
        return None
    ours = ours[is_known]
    theirs = theirs[is_known]
    return float(ours @ theirs / max(np.linalg.norm(ours) * np.linalg.norm(theirs), 1e-9))
