"""Cut a clip of one letter or sign down to the piece that shows it, so that it can be spliced with others.

Such a clip often starts and ends with the hand at rest. All pieces are measured alike, whoever made them: a letter's
from its signing wrist in palm lengths, and a sign's from between the shoulders in shoulder widths.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch.nn import functional

from signreel.training.landmarks.features import FINGERTIPS, TOP_QUANTILE, palm_lengths, shoulder_frames
from signreel.training.landmarks.points import FPS, SIGNING_HAND

_RAISED_PALMS = 2  # a spelling hand is raised while it is at most this far below its top, which leaves room for a Z
_RISING_PALMS_PER_SECOND = 1.5  # a hand that goes up or down faster at a clip's ends is leaving rest or returning to it
_MOVING_PALMS = 0.7  # a letter has a movement if its fingertips range this far
_SETTLING_SHARE = 0.1  # in this share of the raised frames at each end, the fingers may be forming or leaving a letter
_RESTING_PALMS = 1  # a signing hand is at rest while it is this close to its height at the start or the end of a clip


@dataclass(frozen=True)
class Piece:
    """A piece is the part of a clip that shows its one token. The signing hand is seen in every frame of it."""

    number: int  # the token's class
    points: torch.Tensor  # (T, P, 3)
    is_held: bool  # if so, any few of its frames show the token, as with most letters; if not, it needs them all


def _with_signing_hand(points: torch.Tensor) -> torch.Tensor:
    """Return the frames of (T, P, 3) `points` in which the signing hand is seen."""
    return points[points[:, SIGNING_HAND].isfinite().flatten(1).all(1)]


def _measured_from(points: torch.Tensor, origin: torch.Tensor, unit: torch.Tensor) -> torch.Tensor:
    """Return `points` from an `origin` of x and y, in `unit`s. Each part's z has an origin of its own, which stays."""
    return (points - functional.pad(origin, (0, 1))) / unit


def _from_wrist(points: torch.Tensor) -> torch.Tensor:
    """Return (T, P, 3) `points` in palm lengths, from where the signing wrist usually is."""
    hand = points[:, SIGNING_HAND]
    return _measured_from(points, hand[:, 0, :2].median(0).values, palm_lengths(hand).median())


def _heights(points: torch.Tensor) -> torch.Tensor:
    """Return the signing hand's y in each frame, in palm lengths. A higher hand has a smaller y."""
    hand = points[:, SIGNING_HAND]
    return hand[..., 1].mean(1) / palm_lengths(hand).median()


def _raised_span(points: torch.Tensor) -> slice:
    """Return the frames of a letter's clip after the hand has risen, and before it drops."""
    heights = _heights(points)
    raised = (heights <= heights.quantile(TOP_QUANTILE) + _RAISED_PALMS).nonzero()
    first, last = int(raised[0]), int(raised[-1])
    downward_speeds = (FPS * heights.diff()).tolist()
    while first < last and downward_speeds[first] < -_RISING_PALMS_PER_SECOND:
        first += 1
    while first < last and downward_speeds[last - 1] > _RISING_PALMS_PER_SECOND:
        last -= 1
    return slice(first, last + 1)


def _without_ends(points: torch.Tensor, share: float) -> torch.Tensor:
    """Return `points` without this `share` of their frames at each end."""
    count = int(share * len(points))
    return points[count : len(points) - count]


def _fingertip_range(points: torch.Tensor) -> float:
    """Return how far apart the places of the fingertip that moves most are, once the hand has settled."""
    tips = _without_ends(points, _SETTLING_SHARE)[:, SIGNING_HAND][:, FINGERTIPS, :2]
    return float((tips.quantile(0.95, dim=0) - tips.quantile(0.05, dim=0)).norm(dim=1).max())


def letter_pieces(clips: Iterable[tuple[int, torch.Tensor]]) -> list[Piece]:
    """Return the pieces of `clips`, each of which is a letter's class and the points that show it.

    Which letters have a movement, as J and Z do in ASL, is found from the clips, since alphabets differ.
    """
    takes_by_token = defaultdict(list)
    for number, points in clips:
        seen = _with_signing_hand(points)
        if len(seen):
            takes_by_token[number].append(_from_wrist(seen[_raised_span(seen)]))
    pieces = []
    for number, takes in takes_by_token.items():
        ranges = torch.tensor([_fingertip_range(take) for take in takes])
        is_held = bool(ranges.quantile(0.5) < _MOVING_PALMS)
        for take in takes:
            points = _from_wrist(_without_ends(take, 0.25)) if is_held else take
            pieces.append(Piece(number, points, is_held))
    return pieces


def _signing_span(points: torch.Tensor) -> slice:
    """Return the frames of a sign's clip in which the hand is clear of its rest, or all if it never rests."""
    heights = _heights(points)
    rest = torch.minimum(heights[0], heights[-1])
    signing = (heights < rest - _RESTING_PALMS).nonzero()
    return slice(int(signing[0]), int(signing[-1]) + 1) if len(signing) else slice(None)


def sign_pieces(clips: Iterable[tuple[int, torch.Tensor]]) -> list[Piece]:
    """Return the pieces of `clips`, each of which is a gloss's class and the points that show it."""
    pieces = []
    for number, points in clips:
        seen = _with_signing_hand(points)
        if not len(seen):
            continue
        origin, width = shoulder_frames(seen[None])
        if width.isfinite():  # without a body, nothing says where the sign is beside the others
            pieces.append(Piece(number, _measured_from(seen[_signing_span(seen)], origin[0], width[0]), is_held=False))
    return pieces
