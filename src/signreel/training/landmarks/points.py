"""Turn a clip's landmarks into the (T, P, 3) points that the landmark model takes, at a fixed frame rate.

There are 21 points for the signing hand, 21 for the other hand and 7 for the upper body, in the original video's
pixels. A model that reads the face gets 30 more, of the lips, eyes and brows. The signing hand is the more active one.
If that is the left hand, the clip is mirrored, so that the model always sees a right-handed signer. A part that was not
found in a frame is NaN there.
"""

from dataclasses import dataclass

import numpy as np
import torch

from signreel.media.landmark_files.reader import NO_DEPTH
from signreel.sets.loading import Clip, Clips
from signreel.vision.landmarks.points import ELBOWS, HANDS, NOSE, SHOULDERS, WRISTS

FPS = 20
RESTING_SHOULDERS = 1.5  # a hand that is this many shoulder widths below the shoulders is at rest

_BODY_LANDMARKS = [NOSE, *SHOULDERS[::-1], *ELBOWS[::-1], *WRISTS[::-1]]
# The face's points are all among its contours, which is the least that a set keeps of a face.
_MID_LIP_LANDMARKS = [0, 13, 14, 17]
_PAIRED_FACE_LANDMARKS = [
    *(33, 263, 133, 362, 159, 386, 145, 374),  # the eyes' outer and inner corners, and their upper and lower lids
    *(70, 300, 105, 334, 107, 336),  # the brows
    *(61, 291, 39, 269, 181, 405),  # the outer lips
    *(78, 308, 81, 311, 178, 402),  # the inner lips
]
_FACE_LANDMARKS = [*_MID_LIP_LANDMARKS, *_PAIRED_FACE_LANDMARKS]

HAND_POINTS = 21
FACE_POINTS = len(_FACE_LANDMARKS)
SIGNING_HAND = slice(0, HAND_POINTS)
OTHER_HAND = slice(HAND_POINTS, 2 * HAND_POINTS)
BOTH_HANDS = slice(0, 2 * HAND_POINTS)
BODY = slice(BOTH_HANDS.stop, BOTH_HANDS.stop + len(_BODY_LANDMARKS))
FACE = slice(BODY.stop, None)
# These slices index the body's 7 points: the nose, then the shoulders, elbows and wrists, each right before left.
BODY_NOSE = slice(0, 1)
BODY_SHOULDERS = slice(1, 3)
BODY_WRISTS = slice(5, 7)
FACE_EYE_CORNERS = slice(4, 6)  # among the face's points, the outer corner of the right eye and then of the left


def flipped(points: torch.Tensor) -> torch.Tensor:
    """Return (..., 3) `points` with x negated."""
    return torch.cat([-points[..., :1], points[..., 1:]], dim=-1)


def _sides_swapped(part: torch.Tensor, unpaired_count: int) -> torch.Tensor:
    """Swap right and left in a (..., P, 3) `part`, whose first points lie on the midline and whose others are pairs."""
    pairs = part[..., unpaired_count:, :].unflatten(-2, (-1, 2))
    return torch.cat([part[..., :unpaired_count, :], pairs.flip(-2).flatten(-3, -2)], dim=-2)


def mirrored(points: torch.Tensor) -> torch.Tensor:
    """Return (..., P, 3) `points` as a mirror would show them, with left and right swapped."""
    parts = [points[..., OTHER_HAND, :], points[..., SIGNING_HAND, :], _sides_swapped(points[..., BODY, :], 1)]
    if points.shape[-2] > FACE.start:
        parts.append(_sides_swapped(points[..., FACE, :], len(_MID_LIP_LANDMARKS)))
    return flipped(torch.cat(parts, dim=-2))


def at_places(points: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """Interpolate the (B, T, P, 3) `points` of some clips at (B, N) `places`, which are fractional frame indices.

    Where a part is missing in either neighbouring frame, its value is copied from the nearer frame, even if it is NaN.
    """
    clips = torch.arange(len(points), device=points.device)[:, None]
    shares = places.frac().float()[..., None, None]
    between = torch.lerp(points[clips, places.floor().long()], points[clips, places.ceil().long()], shares)
    return torch.where(between.isnan(), points[clips, places.round().long()], between)


def _heights(hand: np.ndarray) -> np.ndarray:
    """Return the mean y in each frame of a (T, 21, 3) hand. A higher hand has a smaller y."""
    return hand[:, :, 1].mean(axis=1)


def _activity(hand: np.ndarray, other_hand: np.ndarray, body: np.ndarray) -> float:
    """Return a score for how much of the clip `hand` is seen, raised, and above `other_hand`."""
    heights = _heights(hand)
    shoulders = body[:, BODY_SHOULDERS, :2]
    shoulder_widths = np.hypot(*(shoulders[:, 0] - shoulders[:, 1]).T).clip(1e-6)
    below_shoulders = (heights - shoulders[..., 1].mean(axis=1)) / shoulder_widths
    raised = np.nan_to_num(RESTING_SHOULDERS - below_shoulders, nan=1).clip(0.1, 1.5)
    is_highest = heights <= np.fmin(heights, _heights(other_hand))
    frame_scores = raised * (1 + is_highest)
    return float(frame_scores[~np.isnan(heights)].sum())


def _even_places(times: np.ndarray) -> np.ndarray:
    """Return the fractional frame indices that resample a clip, whose frames are at `times`, to an even FPS."""
    elapsed = times - times[0]
    seconds = elapsed[-1] * len(times) / max(len(times) - 1, 1)  # this includes the last frame's duration
    count = max(round(seconds * FPS), 1)
    middles = (np.arange(count) + 0.5) * seconds / count - seconds / len(times) / 2
    return np.interp(middles, elapsed, range(len(times)))


def lacks_depth(clips: Clips) -> bool:
    """Say whether any of a set's clips came from a landmark file that has only x and y."""
    return any(NO_DEPTH in origin for origin in clips.manifest.counts.landmark_origins)


@dataclass(frozen=True)
class LandmarkSpec:
    """The ArraySpec that tells the training loader how to turn a clip into the model's `points` array."""

    has_face: bool
    has_depth: bool = True

    @property
    def frame_bytes(self) -> float:
        point_count = BODY.stop + FACE_POINTS if self.has_face else BODY.stop
        return point_count * 3 * np.float32().nbytes

    def arrays(self, clip: Clip) -> dict[str, np.ndarray]:
        assert clip.landmarks  # `check_has_landmarks` has already refused a set without landmarks
        left, right = (clip.landmarks[hand] for hand in HANDS)
        body = clip.landmarks.body[:, _BODY_LANDMARKS]
        parts = [right, left, body]
        if self.has_face:
            parts.append(clip.landmarks.face[:, _FACE_LANDMARKS])
        points = torch.from_numpy(np.concatenate(parts, axis=1))
        if not self.has_depth:
            points[..., 2] *= 0  # this leaves a missing point NaN
        if _activity(left, right, body) > _activity(right, left, body):
            points = mirrored(points)
        places = torch.from_numpy(_even_places(clip.times))
        return {"points": at_places(points[None], places[None])[0].numpy()}
