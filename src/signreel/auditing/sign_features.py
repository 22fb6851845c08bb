"""Summarise the sign in one clip as a few steps, which can be compared with those of any other clip.

A step describes both hands at one moment of the signing: their shape, orientation, place and movement. The hand that
does more comes first, and each is described as a right hand, so that mirroring a clip changes nothing.
The numbers are weighted so that the plain Euclidean distance between two steps says how unlike they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from signreel.vision.landmarks.points import ARMS, HANDS, LEFT, SHOULDERS, WRISTS, Landmarks

VERSION = 2  # raise this whenever the same landmarks would give other bytes
STEPS = 8

_WRIST = 0
_THUMB_TIP = 4
_INDEX_KNUCKLE = 5
_PINKY_KNUCKLE = 17
_KNUCKLES = [5, 9, 13, 17]
_MIDDLE_JOINTS = [6, 10, 14, 18]
_TIPS = [4, 8, 12, 16, 20]
# Each finger is described by the direction of its first bone, and by that of the rest of it.
_BONES = np.array([(1, 2), (2, 4), (5, 6), (6, 8), (9, 10), (10, 12), (13, 14), (14, 16), (17, 18), (18, 20)])
# The gaps between these points tell handshapes apart, however the hand is turned.
_GAPS = np.array(
    [
        *combinations([_WRIST, *_TIPS], 2),
        *((_THUMB_TIP, joint) for joint in _KNUCKLES + _MIDDLE_JOINTS),
        *zip(_KNUCKLES, _TIPS[1:], strict=True),
    ]
)
_USUAL_GAP_PALMS = 0.8  # taken off each gap, so that a hand of unknown shape is all zeros

# These lengths are in shoulder widths. A drop is a distance below the shoulders.
_PALM_LENGTH = 0.27  # gives the scale where there is no body
_RAISED_DROP = 0.8  # a hand above this takes full part in the sign
_RESTING_DROP = 1.2  # and a hand below this takes none
_SIGNING_DEPTH = 0.6  # the hands are on their way up or down when they are this far below their highest
_LEAST_SIGNING_DEPTH = 0.2  # what is left of that for a sign that is made at the height of rest
_USUAL_PLACE = np.array([-0.4, 0.2])  # where a right hand signs, as the viewer sees it
_FURTHEST = 2.0  # a place beyond this is a fault of tracking
_BRISK_SPEED = 1.5  # per second; a frame at this speed counts half, since a held hand says more than a blurred one
_LEAST_VISIBILITY = 0.5  # from this probability, the body's wrist stands in for a hand that was missed

_SPEED_SECONDS = 0.2  # a speed is measured over this time, so that it does not depend on the frame rate
_HIGHEST_PERCENT = 10  # of the frames with a raised hand, this many may be above its "highest", as strays are
_LEAST_SEEN_SHARE = 1 / 3  # a hand that is placed in fewer of the signing frames is likely a stray, and counts less

# These weights are round numbers near which the matching of words between dictionaries hardly changes.
_BONE_WEIGHT = 0.5
_PALM_WEIGHT = 0.7
_GAP_WEIGHT = 0.6
_PLACE_WEIGHT = 1.5
_MOVEMENT_WEIGHT = 1.0
_PRESENCE_WEIGHT = 1.5
_SECOND_HAND_WEIGHT = 0.6
_LEVELS_PER_UNIT = 50  # each number is stored as one signed byte

_SHAPE_SIZE = 3 * len(_BONES) + 3 * 3 + len(_GAPS)  # the bones, the palm's three axes, and the gaps
_HAND_SIZE = _SHAPE_SIZE + 2 + 2 + 1  # and the place, the movement, and the presence
STEP_SIZE = 2 * _HAND_SIZE
_TINY = 1e-6


@dataclass(frozen=True)
class _Hand:
    """One hand through a clip, turned into a right hand."""

    points: np.ndarray  # (T, 21, 3), NaN where the hand was missed
    places: np.ndarray  # (T, 2) in shoulder widths from between the shoulders, NaN where that is not known

    @cached_property
    def is_found(self) -> np.ndarray:
        return np.isfinite(self.points).all(axis=(1, 2))

    @cached_property
    def drops(self) -> np.ndarray:
        """The (T,) distances below the shoulders, infinite where the place is not known."""
        return np.where(np.isnan(self.places).any(axis=1), np.inf, self.places[:, 1])


def sign_features(landmarks: Landmarks, times: np.ndarray) -> bytes | None:
    """Return the summary of the sign in a clip whose frames are at `times`, or None if it shows no hand."""
    hands = _hands_of(landmarks)
    if not any(hand.is_found.any() for hand in hands):
        return None
    frames = _signing_frames(hands)
    times = np.asarray(times, np.float64)
    # The signing may be low in the picture, as when the signer is seen from above.
    lowered = max(0.0, min(hand.drops[frames].min() for hand in hands) + _LEAST_SIGNING_DEPTH - _RAISED_DROP)
    presences = [_presence(hand, frames, lowered) for hand in hands]
    speeds = [_speeds(hand, times, frames) for hand in hands]
    efforts = [
        _effort(hand, frames, presence, speed) for hand, presence, speed in zip(hands, presences, speeds, strict=True)
    ]
    first = int(np.argmax(efforts))
    shares = _shares_of_steps(1 / (1 + (speeds[first] / _BRISK_SPEED) ** 2))
    steps = [_describe(hands[arm], frames, shares, presences[arm]) for arm in (first, 1 - first)]
    steps[1] *= _SECOND_HAND_WEIGHT
    levels = np.rint(np.hstack(steps) * _LEVELS_PER_UNIT)
    return levels.clip(-127, 127).astype(np.int8).tobytes()


def steps_of(features: Sequence[bytes]) -> np.ndarray:
    """Return the features of N clips as (N, STEPS, STEP_SIZE) float32."""
    levels = np.frombuffer(b"".join(features), np.int8).reshape(-1, STEPS, STEP_SIZE)
    return levels * np.float32(1 / _LEVELS_PER_UNIT)


def with_hands_exchanged(steps: np.ndarray) -> np.ndarray:
    """Return steps as they would be if the other hand had been taken for the one that does more."""
    first, second = np.split(steps, 2, axis=-1)
    return np.concatenate([second / _SECOND_HAND_WEIGHT, first * _SECOND_HAND_WEIGHT], axis=-1)


def _hands_of(landmarks: Landmarks) -> list[_Hand]:
    """Return the left hand and the right hand. With no body, each is taken to be around the usual place."""
    shoulders = landmarks.body[:, SHOULDERS, :2]
    shoulders = shoulders[np.isfinite(shoulders).all(axis=(1, 2))]
    width = np.median(_lengths(shoulders[:, 0] - shoulders[:, 1])) if len(shoulders) else 0.0
    hands = []
    for arm in ARMS:
        flip = np.array([-1 if arm == LEFT else 1, 1, 1], np.float32)
        points = landmarks[HANDS[arm]] * flip
        places = points[:, _KNUCKLES, :2].mean(axis=1)
        is_found = np.isfinite(points).all(axis=(1, 2))
        if width > 0:
            wrists = landmarks.body[:, WRISTS[arm], :2] * flip[:2]
            stands_in = ~is_found & (landmarks.visibility[:, WRISTS[arm]] >= _LEAST_VISIBILITY)
            places[stands_in] = wrists[stands_in]
            places = (places - shoulders.mean(axis=(0, 1)) * flip[:2]) / width
        elif is_found.any():
            width_by_palm = np.median(_palm_lengths(points[is_found])) / _PALM_LENGTH
            places = (places - np.median(places[is_found], axis=0)) / width_by_palm + _USUAL_PLACE
        hands.append(_Hand(points, places.clip(-_FURTHEST, _FURTHEST)))
    return hands


def _signing_frames(hands: list[_Hand]) -> np.ndarray:
    """Return the numbers of the frames from the first to the last in which a hand is seen near the highest it gets."""
    drops = np.min([np.where(hand.is_found, hand.drops, np.inf) for hand in hands], axis=0)
    raised = drops[drops < _RESTING_DROP]
    highest = np.percentile(raised, _HIGHEST_PERCENT) if len(raised) else drops.min()
    lowest = max(min(highest + _SIGNING_DEPTH, _RESTING_DROP), highest + _LEAST_SIGNING_DEPTH)
    signing = np.flatnonzero(drops <= lowest)
    return np.arange(signing[0], signing[-1] + 1)


def _presence(hand: _Hand, frames: np.ndarray, lowered: float) -> np.ndarray:
    """Return how fully a hand takes part in each of the frames, from 0 to 1. Frames that miss it follow the others."""
    drops = hand.drops[frames] - lowered
    is_known = np.isfinite(drops)
    if not is_known.any():
        return np.zeros(len(frames))
    presence = np.interp(drops[is_known], [_RAISED_DROP, _RESTING_DROP], [1, 0])
    return np.interp(frames, frames[is_known], presence) * min(1.0, is_known.mean() / _LEAST_SEEN_SHARE)


def _speeds(hand: _Hand, times: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return a hand's speed in each of the frames in shoulder widths a second."""
    is_found = hand.is_found
    if not is_found.any():
        return np.zeros(len(frames))
    before = times[frames] - _SPEED_SECONDS / 2
    after = before + _SPEED_SECONDS
    moves = [
        np.interp(after, times[is_found], axis) - np.interp(before, times[is_found], axis)
        for axis in hand.places[is_found].T
    ]
    return np.hypot(*moves) / _SPEED_SECONDS


def _effort(hand: _Hand, frames: np.ndarray, presence: np.ndarray, speeds: np.ndarray) -> float:
    """Return how much a hand does: more if it is seen, high and moving."""
    heights = (_FURTHEST - hand.drops[frames]).clip(0)
    return float((hand.is_found[frames] * (presence + _TINY) * (heights + speeds / _BRISK_SPEED + _TINY)).sum())


def _shares_of_steps(weights: np.ndarray) -> np.ndarray:
    """Cut frames of these weights into STEPS runs of equal weight, and return each frame's (STEPS, T) share of each."""
    edges = np.concatenate([[0], weights.cumsum()]) * (STEPS / weights.sum())
    return np.diff((edges - np.arange(STEPS)[:, None]).clip(0, 1), axis=1)


def _describe(hand: _Hand, frames: np.ndarray, shares: np.ndarray, presence: np.ndarray) -> np.ndarray:
    """Return the (STEPS, _HAND_SIZE) description of one hand."""
    if not presence.any():
        return np.zeros((STEPS, _HAND_SIZE))
    known = frames[hand.is_found[frames]]
    if len(known):
        shapes = shares @ _shapes(hand.points[known])[_nearest(known, frames)]
    else:
        known = frames[np.isfinite(hand.drops[frames])]
        shapes = np.zeros((STEPS, _SHAPE_SIZE))
    places = shares @ hand.places[known][_nearest(known, frames)]
    parts = [
        shapes,
        (places - _USUAL_PLACE) * _PLACE_WEIGHT,
        (places - places.mean(axis=0)) * _MOVEMENT_WEIGHT,
        np.full((STEPS, 1), _PRESENCE_WEIGHT),
    ]
    return np.hstack(parts) * (shares @ presence)[:, None]


def _nearest(known: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return, for each of the frames, the position of the nearest among the `known` frames."""
    return np.rint(np.interp(frames, known, np.arange(len(known)))).astype(int)


def _shapes(points: np.ndarray) -> np.ndarray:
    """Describe the shape and orientation of (T, 21, 3) right hands, one to a row."""
    bones = _directions(points[:, _BONES[:, 1]] - points[:, _BONES[:, 0]])
    along = _directions(points[:, _KNUCKLES].mean(axis=1) - points[:, _WRIST])
    across = _directions(points[:, _INDEX_KNUCKLE] - points[:, _PINKY_KNUCKLE])
    palm = np.hstack([along, across, np.cross(along, across)])
    gaps = _lengths(points[:, _GAPS[:, 1]] - points[:, _GAPS[:, 0]]) / _palm_lengths(points)[:, None]
    gaps = gaps - _USUAL_GAP_PALMS
    return np.hstack([bones.reshape(len(points), -1) * _BONE_WEIGHT, palm * _PALM_WEIGHT, gaps * _GAP_WEIGHT])


def _palm_lengths(points: np.ndarray) -> np.ndarray:
    """Return the mean distance from the wrist to the knuckles of each of (T, 21, 3) hands."""
    return _lengths(points[:, _KNUCKLES] - points[:, [_WRIST]]).mean(axis=1) + _TINY


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def _directions(vectors: np.ndarray) -> np.ndarray:
    return vectors / (_lengths(vectors)[..., None] + _TINY)
