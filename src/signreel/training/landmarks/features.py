"""From a clip's landmarks to what the model sees, which is the same for any size, place, handedness and frame rate."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from signreel.sets.loading import Clip
from signreel.vision.landmarks.points import ELBOWS, HANDS, NOSE, SHOULDERS, WRISTS

RATE = 20  # frames a second

_BODY = [NOSE, *SHOULDERS[::-1], *ELBOWS[::-1], *WRISTS[::-1]]  # right before left, as the hands are
_MIRRORED_BODY = [0, 2, 1, 4, 3, 6, 5]
_POINTS = 21
_PALM = [0, 0, 0, 0, 5], [5, 9, 13, 17, 17]
_PAIRS = torch.ones(_POINTS, _POINTS).triu(1).flatten().nonzero()[:, 0]
_RESTING_SHOULDERS = 1.5  # a hand that is this many shoulder widths below the shoulders is at rest
_NEAR_PALMS = 3  # a hand that is further from the spelling hand takes no part

HAND_FEATURES = 3 * _POINTS + len(_PAIRS)
PLACE_FEATURES = {True: 7, False: 35}  # by whether it is for letters


def _activity(hand: np.ndarray, tops: np.ndarray, body: np.ndarray) -> float:
    """How much of the clip the hand is seen, above the other, and up."""
    heights, shoulders = hand[:, :, 1].mean(axis=1), body[:, 1:3, :2]
    below = (heights - shoulders[..., 1].mean(axis=1)) / np.hypot(*(shoulders[:, 0] - shoulders[:, 1]).T).clip(1e-6)
    raised = np.nan_to_num(_RESTING_SHOULDERS - below, nan=1).clip(0.1, 1.5)
    return float((raised * (1 + (heights <= tops)))[~np.isnan(heights)].sum())


@dataclass(frozen=True)
class LandmarkSpec:
    """Gives (T, 49, 3) `points` at RATE: the signing hand as a right hand, the other, and the upper body."""

    frame_bytes = 49 * 3 * 4

    def arrays(self, clip: Clip) -> dict[str, np.ndarray]:
        assert clip.landmarks  # see `check_has_column`
        (left, right), body = (clip.landmarks[hand] for hand in HANDS), clip.landmarks.body[:, _BODY]
        tops = np.fmin(left[:, :, 1].mean(axis=1), right[:, :, 1].mean(axis=1))
        points = torch.from_numpy(np.concatenate([right, left, body], axis=1))
        points = mirrored(points) if _activity(left, tops, body) > _activity(right, tops, body) else points
        times = clip.times - clip.times[0]
        seconds = times[-1] * len(times) / max(len(times) - 1, 1)
        middles = (np.arange(count := max(round(seconds * RATE), 1)) + 0.5) * seconds / count - seconds / len(times) / 2
        return {"points": at_places(points, torch.from_numpy(np.interp(middles, times, range(len(times))))).numpy()}


def mirrored(points: torch.Tensor) -> torch.Tensor:
    first, second, body = points.split(_POINTS, dim=-2)
    return torch.cat([second, first, body[..., _MIRRORED_BODY, :]], dim=-2) * points.new_tensor([-1, 1, 1])


def at_places(points: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """Between its frames. Where a part is missing on one side, the nearer frame decides."""
    before, share = points[places.floor().long()], places.frac().float()[:, None, None]
    between = torch.lerp(before, points[places.ceil().long()], share)
    return torch.where(between.isnan(), points[places.round().long()], between)


def _palm_lengths(hands: torch.Tensor) -> torch.Tensor:
    return (hands[..., _PALM[0], :] - hands[..., _PALM[1], :]).norm(dim=-1).mean(-1).clamp(min=1e-6)


def _turns(shape: torch.Size, degrees: tuple[float, float, float], like: torch.Tensor) -> torch.Tensor:
    x, y, z = (torch.randn(*shape, device=like.device) * math.radians(each) for each in degrees)
    zero = torch.zeros_like(x)
    return torch.linalg.matrix_exp(torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], -1).unflatten(-1, (3, 3)))


def _other_hands(shapes: torch.Tensor, clips: torch.Tensor, count: int) -> torch.Tensor:
    """(N, 2, 21, 3) as another person and camera might give them. `clips` says which of `count` each frame is from."""

    def noise(scale: float, *shape: int) -> torch.Tensor:
        return (scale * torch.randn(count, 2, *shape, device=shapes.device))[clips]

    bones = shapes[:, :, 1:].unflatten(2, (5, 4)).diff(dim=3, prepend=torch.zeros_like(shapes[:, :, :5, None]))
    bones = bones * (1 + noise(0.07, 5, 1, 1) + noise(0.05, 5, 4, 1)) + noise(0.03, 5, 4, 3)
    shapes = torch.cat([shapes[:, :, :1], bones.cumsum(3).flatten(2, 3)], 2)
    stretch = 1 + noise(1, 1, 3) * shapes.new_tensor([0.1, 0.1, 0.2])
    placing = _turns(torch.Size([count, 2]), (14, 14, 11), shapes)[clips] * stretch
    return shapes @ placing + 0.025 * torch.randn_like(shapes)


def hand_shapes(points: torch.Tensor, clips: torch.Tensor, count: int, *, augments: bool) -> torch.Tensor:
    """(N, 2, HAND_FEATURES): each hand as a right one, from its wrist and in palms, and its points' distances."""
    hands = points[:, : 2 * _POINTS].unflatten(1, (2, _POINTS)) * points.new_tensor([[[1, 1, 1]], [[-1, 1, 1]]])
    shapes = (hands - hands[:, :, :1]) / _palm_lengths(hands)[..., None, None]
    shapes = _other_hands(shapes, clips, count) if augments else shapes
    distances = torch.cdist(shapes, shapes, compute_mode="donot_use_mm_for_euclid_dist").flatten(2)
    return torch.cat([shapes.flatten(2), distances.index_select(2, _PAIRS.to(points.device))], 2)


def _steps(places: torch.Tensor) -> torch.Tensor:
    return functional.pad(places[2:] - places[:-2], (0, 0, 1, 1))[: len(places)]


def placement(points: torch.Tensor, *, is_letters: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Of one clip: where its hands are and how they move, and (T, 2) whether each is seen and takes part.

    Letters need no body, and their other hand counts only where it comes near, as in a two-handed alphabet.
    """
    hands, body = points[:, : 2 * _POINTS].unflatten(1, (2, _POINTS)), points[:, 2 * _POINTS :, :2]
    palm, centres = _palm_lengths(hands).nanmedian(), hands[..., :2].mean(2)
    is_seen, apart = ~centres[..., 0].isnan(), (centres[:, 1] - centres[:, 0]) / palm
    is_near = apart.norm(dim=1) < _NEAR_PALMS
    moves = (_steps(centres.flatten(1)) / palm).tanh()
    if is_letters:
        takes_part = torch.stack([is_seen[:, 0], is_near], 1)
        comes_or_goes = is_seen[:, :1].float().diff(dim=0, prepend=is_seen.new_zeros(1, 1))
        parts = [moves[:, :2], apart / _NEAR_PALMS * is_near[:, None], takes_part, comes_or_goes]
        return torch.cat(parts, 1).nan_to_num(), takes_part
    unit = (body[:, 1] - body[:, 2]).norm(dim=1).nanmedian().clamp(min=1e-6)
    middle = body[:, 1:3].mean(1).nanmean(0)
    # A hand that was not found is where the body has its wrist.
    centres = torch.where(is_seen[..., None], centres, body[:, 5:7])
    placed = (torch.cat([body, centres, hands[:, :, 8, :2]], 1) - middle) / unit
    takes_part = is_seen & ~(placed[:, 7:9, 1] > _RESTING_SHOULDERS)
    to_face = (hands[:, :, 8, :2] - body[:, :1]).flatten(1) / unit
    on_body = (_steps(placed[:, 7]) * 4).tanh()
    parts = [placed.flatten(1), to_face, moves, on_body, takes_part, is_near[:, None]]
    return torch.cat(parts, 1).nan_to_num().clamp(-3, 3), takes_part
