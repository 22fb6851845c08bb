"""Find where a clip's signing begins and ends, so that the rest before and after it can be cut off.

A frame shows signing if a hand is above the waist, whether it moves or not. Losing a part of a sign is far worse than
keeping some rest, so frames that may show signing stay too. An array of (T, 2) has the left and the right arm.
"""

from collections.abc import Sequence

import numpy as np

from signreel.vision.boxes import Size
from signreel.vision.landmarks.body import are_raised, shoulder_width, waist
from signreel.vision.landmarks.points import HANDS, INDEX_KNUCKLES, WRISTS, Landmarks

# This much stays before the first raised hand and after the last, and at least one frame does. It is two frames at the
# usual rates. The hand is then still on its way up or down, so the sign itself is further off.
_MARGIN_SECONDS = 0.085
# Some signs are made below the waist. A wrist this many shoulder widths above where it rests is lifted, and if that
# lasts longer than a swing up or down does, it may be signing.
_LIFT_SHOULDERS = 0.25
_SWING_SECONDS = 0.4
_RESTING_QUANTILE = 0.1  # a wrist rests at this quantile of its heights, which leaves out a few stray points


def signing_frames(landmarks: Landmarks, times: Sequence[float], frame_size: Size) -> range:
    """Return the frames from the start of the signing to its end, with a margin. With no signing, return all."""
    seconds = np.asarray(times)
    is_raised = _has_raised_hand(landmarks, frame_size)
    if not is_raised.any():
        return range(len(seconds))
    first, last = np.flatnonzero(is_raised)[[0, -1]].tolist()

    is_unsure = _may_have_raised_hand(landmarks, frame_size)
    heights = _wrist_heights(landmarks, frame_size)
    before = np.arange(first, -1, -1)
    after = np.arange(last, len(seconds))
    first -= _frames_to_add(seconds[before], is_unsure[before], heights[before])
    last += _frames_to_add(seconds[after], is_unsure[after], heights[after])
    return range(first, last + 1)


def _has_raised_hand(landmarks: Landmarks, frame_size: Size) -> np.ndarray:
    """Return (T,) flags for the frames with a wrist, or the middle of a hand, above the waist.

    The body's wrists serve where a hand is too blurred to be found, and the hands serve where a wrist is hidden.
    """
    waists = _waists(landmarks)
    hand_heights = np.column_stack([landmarks[hand][:, :, 1].mean(axis=1) for hand in HANDS])
    is_found = np.column_stack([landmarks.found(hand) for hand in HANDS])
    is_high = is_found & ~(hand_heights >= waists[:, None])  # a hand without a body cannot be said to rest
    has_high_wrist = are_raised(landmarks.body, landmarks.visibility) & _are_in_picture(landmarks, frame_size)
    return (has_high_wrist | is_high).any(axis=1)


def _may_have_raised_hand(landmarks: Landmarks, frame_size: Size) -> np.ndarray:
    """Return (T,) flags for the frames with no body, or with a wrist that is only guessed to be above the waist."""
    is_high = landmarks.body[:, WRISTS, 1] < _waists(landmarks)[:, None]
    return ~landmarks.found("body") | (is_high & _are_in_picture(landmarks, frame_size)).any(axis=1)


def _waists(landmarks: Landmarks) -> np.ndarray:
    """Return the (T,) y of the waist, which is NaN where there is no body."""
    return np.array([waist(body) for body in landmarks.body])


def _are_in_picture(landmarks: Landmarks, frame_size: Size) -> np.ndarray:
    """Return (T, 2) flags for the hands whose wrist or knuckle is not below the picture.

    Down there the body network only guesses, and in a close-up it often puts a hanging hand above the waist.
    """
    _, height = frame_size
    return np.minimum(landmarks.body[:, WRISTS, 1], landmarks.body[:, INDEX_KNUCKLES, 1]) < height


def _wrist_heights(landmarks: Landmarks, frame_size: Size) -> np.ndarray:
    """Return how far each wrist is above the waist as (T, 2), in shoulder widths. It is NaN where there is no body.

    A wrist below the picture counts as being at the picture's edge.
    """
    _, height = frame_size
    shoulders = np.array([shoulder_width(body) for body in landmarks.body])
    wrists = np.minimum(landmarks.body[:, WRISTS, 1], height)
    return (_waists(landmarks)[:, None] - wrists) / shoulders[:, None]


def _frames_to_add(seconds: np.ndarray, is_unsure: np.ndarray, heights: np.ndarray) -> int:
    """Return how many frames beyond the outermost raised hand stay, at one end of a clip.

    The arrays start at that hand's frame, and run outwards to the clip's end.
    """
    outermost = len(seconds) - 1
    reach = 0
    while reach < outermost and is_unsure[reach + 1]:
        reach += 1
    reach = max(reach, _end_of_low_signing(seconds, heights))
    within_margin = np.count_nonzero(np.abs(seconds[reach + 1 :] - seconds[reach]) <= _MARGIN_SECONDS)
    return min(reach + max(int(within_margin), 1), outermost)


def _end_of_low_signing(seconds: np.ndarray, heights: np.ndarray) -> int:
    """Return the last of these frames that ends a long lift of a hand from where it rests in them, or else 0."""
    has_body = ~np.isnan(heights[:, 0])
    if not has_body.any():
        return 0
    resting_heights = np.quantile(heights[has_body], _RESTING_QUANTILE, axis=0)
    is_lifted = (heights > resting_heights + _LIFT_SHOULDERS).any(axis=1)
    end = 0
    lift_start = 0
    for frame, lifted in enumerate(is_lifted):
        if not lifted:
            lift_start = frame + 1
        elif abs(seconds[frame] - seconds[lift_start]) > _SWING_SECONDS:
            end = frame
    return end
