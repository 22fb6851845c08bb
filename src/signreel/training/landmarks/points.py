"""Turn a clip's landmarks into the (T, 49, 3) points that the landmark model takes, at a fixed frame rate.

There are 21 points for the signing hand, 21 for the other hand and 7 for the upper body, in the original video's
pixels. The signing hand is the more active one. If that is the left hand, the clip is mirrored, so that the model
always sees a right-handed signer. A part that was not found in a frame is NaN there.
"""

from dataclasses import dataclass

import numpy as np
import torch

from signreel.sets.loading import Clip
from signreel.vision.landmarks.points import ELBOWS, HANDS, NOSE, SHOULDERS, WRISTS

HAND_POINTS = 21
SIGNING_HAND = slice(0, HAND_POINTS)
OTHER_HAND = slice(HAND_POINTS, 2 * HAND_POINTS)
BOTH_HANDS = slice(0, 2 * HAND_POINTS)
BODY = slice(2 * HAND_POINTS, None)
# These slices index the body's 7 points: the nose, then the shoulders, elbows and wrists, each right before left.
BODY_NOSE = slice(0, 1)
BODY_SHOULDERS = slice(1, 3)
BODY_WRISTS = slice(5, 7)

RESTING_SHOULDERS = 1.5  # a hand that is this many shoulder widths below the shoulders is at rest

_FPS = 20
_BODY_LANDMARKS = [NOSE, *SHOULDERS[::-1], *ELBOWS[::-1], *WRISTS[::-1]]
_MIRRORED_BODY = [0, 2, 1, 4, 3, 6, 5]


def mirrored(points: torch.Tensor) -> torch.Tensor:
    """Return (T, 49, 3) `points` as a mirror would show them, with left and right swapped."""
    body = points[:, BODY][:, _MIRRORED_BODY]
    swapped = torch.cat([points[:, OTHER_HAND], points[:, SIGNING_HAND], body], dim=1)
    return swapped * points.new_tensor([-1, 1, 1])


def at_places(points: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """Interpolate (T, 49, 3) `points` at `places`, which are fractional frame indices.

    Where a part is missing in either neighbouring frame, its value is copied from the nearer frame, even if it is NaN.
    """
    shares = places.frac().float()[:, None, None]
    between = torch.lerp(points[places.floor().long()], points[places.ceil().long()], shares)
    return torch.where(between.isnan(), points[places.round().long()], between)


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
    """Return the fractional frame indices that resample a clip, whose frames are at `times`, to an even _FPS."""
    elapsed = times - times[0]
    seconds = elapsed[-1] * len(times) / max(len(times) - 1, 1)  # this includes the last frame's duration
    count = max(round(seconds * _FPS), 1)
    middles = (np.arange(count) + 0.5) * seconds / count - seconds / len(times) / 2
    return np.interp(middles, elapsed, range(len(times)))


@dataclass(frozen=True)
class LandmarkSpec:
    """The ArraySpec that tells the training loader how to turn a clip into the model's `points` array."""

    frame_bytes = (2 * HAND_POINTS + len(_BODY_LANDMARKS)) * 3 * np.float32().nbytes

    def arrays(self, clip: Clip) -> dict[str, np.ndarray]:
        assert clip.landmarks  # `check_has_column` has already refused a set without landmarks
        left, right = (clip.landmarks[hand] for hand in HANDS)
        body = clip.landmarks.body[:, _BODY_LANDMARKS]
        points = torch.from_numpy(np.concatenate([right, left, body], axis=1))
        if _activity(left, right, body) > _activity(right, left, body):
            points = mirrored(points)
        places = torch.from_numpy(_even_places(clip.times))
        return {"points": at_places(points, places).numpy()}
