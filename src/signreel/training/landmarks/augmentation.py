"""Augment a batch of training clips' landmark points, to imitate other signers, camera angles and speeds.

Each function changes all the clips at once, and draws its random numbers on their device, so that a GPU is never
waited for. Only the clips' new lengths are drawn on the CPU, which needs them to size the tensors.
"""

import math

import torch

from signreel.training.batching import copy_to
from signreel.training.landmarks.features import BONES_PER_FINGER, FINGERS, bones_of, hands_from
from signreel.training.landmarks.points import FACE, OTHER_HAND, SIGNING_HAND, mirrored

_MOST_SPEED_CHANGE = 1.5  # a clip may become this many times faster or slower
_SPEED_POINTS = 5  # a random speed is chosen at this many moments in a clip, and interpolated between them
_LOST_HAND_CHANCE = 0.3
_LOST_FACE_CHANCE = 0.5  # the model must learn all that it can from the hands, since a face also tells who is signing
_MIRROR_CHANCE = 0.1
_DROPPED_FINGER_CHANCE = 0.05

# Standard deviations of the random changes. Offsets are in palm lengths, and changes of length are relative.
_FINGER_LENGTH_NOISE = 0.07
_BONE_LENGTH_NOISE = 0.05
_BONE_NOISE = 0.03
_POINT_NOISE = 0.025
_STRETCH_NOISE = 0.1  # along x and y
_DEPTH_STRETCH_NOISE = 0.2
_TURN_DEGREES = (14, 14, 11)  # around x, y and z
_BODY_SHEAR_NOISE = 0.07


def _chances(probability: float, points: torch.Tensor) -> torch.Tensor:
    """Return (B, 1, 1, 1) flags for the clips of `points`, each true with the given probability."""
    return torch.rand(len(points), 1, 1, 1, device=points.device) < probability


def retiming(lengths: torch.Tensor, least: torch.Tensor, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Draw an uneven speed for each clip, which leaves it at `least` so many frames.

    Return the (B, T) places of the new frames among the old, on `device`, and the new lengths. All lengths are (B,)
    and on the CPU.
    """
    slowing = _MOST_SPEED_CHANGE ** (2 * torch.rand(len(lengths)) - 1)
    new_lengths = torch.maximum((lengths * slowing).round().long(), least)
    old_counts, new_counts = copy_to(device, torch.stack([lengths, new_lengths]))[..., None]
    frames = torch.arange(int(new_lengths.max()), device=device)

    moments = frames * (_SPEED_POINTS - 1) / (new_counts - 1).clamp(min=1)
    nearness = (1 - (moments[..., None] - torch.arange(_SPEED_POINTS, device=device)).abs()).clamp(min=0)
    random_speeds = 0.5 + torch.rand(len(lengths), 1, _SPEED_POINTS, device=device)
    speeds = (nearness * random_speeds).sum(2) * (frames < new_counts)
    places = (speeds.cumsum(1) - speeds / 2) / speeds.sum(1, keepdim=True) * old_counts - 0.5
    return torch.minimum(places.clamp(min=0), old_counts - 1), new_lengths


def _lose_hands(points: torch.Tensor, lengths: torch.Tensor, longest_frames: torch.Tensor | int) -> None:
    """At random, set each hand of each clip to NaN for a while, in place, as if the detector had lost it."""
    frames = torch.arange(points.shape[1], device=points.device)
    for hand in (SIGNING_HAND, OTHER_HAND):
        start_shares, length_shares = torch.rand(2, len(points), device=points.device)
        starts = (start_shares * lengths).floor()
        stops = starts + 1 + (length_shares * longest_frames).floor()
        is_within = (frames >= starts[:, None]) & (frames < stops[:, None])
        points[:, :, hand].masked_fill_(is_within[..., None, None] & _chances(_LOST_HAND_CHANCE, points), torch.nan)


def varied_spelling(points: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    """Return the (B, T, P, 3) `points` of spelled words with some hands lost. `lengths` is on their device."""
    points = points.clone()
    _lose_hands(points, lengths, longest_frames=2)
    # Where the other hand rests is only a habit, which the model must not rely on.
    points[:, :, OTHER_HAND].masked_fill_(_chances(_LOST_HAND_CHANCE, points), torch.nan)
    return points


def varied_signing(points: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    """Return the (B, T, P, 3) `points` of signs on other bodies, with some parts lost. `lengths` is on their device."""
    # When both hands move alike, either may be picked as the signing hand.
    points = torch.where(_chances(_MIRROR_CHANCE, points), mirrored(points), points)
    _lose_hands(points, lengths, longest_frames=lengths / 4)
    points[:, :, FACE].masked_fill_(_chances(_LOST_FACE_CHANCE, points), torch.nan)
    shears = _BODY_SHEAR_NOISE * torch.randn(len(points), 2, 2, device=points.device)
    frames_and_points = points.shape[1:3]
    points[..., :2] += (points[..., :2].flatten(1, 2) @ shears).unflatten(1, frames_and_points)
    return points


def _random_turns(count: int, device: torch.device) -> torch.Tensor:
    """Return (count, 3, 3) rotations. Rodrigues' formula gives them, since `matrix_exp` waits for a GPU."""
    x, y, z = (torch.randn(count, device=device) * math.radians(degrees) for degrees in _TURN_DEGREES)
    zero = torch.zeros_like(x)
    skew = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], dim=-1).unflatten(-1, (3, 3))
    half_turns = torch.stack([x, y, z]).norm(dim=0)[:, None, None] / math.pi
    return torch.eye(3, device=device) + half_turns.sinc() * skew + (half_turns / 2).sinc() ** 2 / 2 * (skew @ skew)


def varied_shapes(shapes: torch.Tensor, tracks: torch.Tensor, track_count: int) -> torch.Tensor:
    """Return (N, 21, 3) hand `shapes` with their finger bones perturbed, then rotated and stretched at random.

    A track is one hand throughout one clip, and (N,) `tracks` says which each shape is from. All the shapes of a track
    get the same change, apart from a little noise on every point.
    """

    def noise(deviation: float, *shape: int) -> torch.Tensor:
        return deviation * torch.randn(track_count, *shape, device=shapes.device)

    scales = 1 + noise(_FINGER_LENGTH_NOISE, FINGERS, 1, 1) + noise(_BONE_LENGTH_NOISE, FINGERS, BONES_PER_FINGER, 1)
    offsets = noise(_BONE_NOISE, FINGERS, BONES_PER_FINGER, 3)
    rebuilt = hands_from(bones_of(shapes) * scales[tracks] + offsets[tracks])

    stretches = 1 + torch.cat([noise(_STRETCH_NOISE, 1, 2), noise(_DEPTH_STRETCH_NOISE, 1, 1)], dim=2)
    transforms = _random_turns(track_count, shapes.device) * stretches
    return rebuilt @ transforms[tracks] + _POINT_NOISE * torch.randn_like(rebuilt)


def with_fingers_dropped(shapes: torch.Tensor, tracks: torch.Tensor, track_count: int) -> torch.Tensor:
    """Return (N, 21, 3) `shapes` in which a few fingers lie on the wrist, each throughout its track."""
    is_kept = torch.rand(track_count, FINGERS, 1, 1, device=shapes.device) > _DROPPED_FINGER_CHANCE
    fingers = shapes[:, 1:].unflatten(1, (FINGERS, BONES_PER_FINGER)) * is_kept[tracks]
    return torch.cat([shapes[:, :1], fingers.flatten(1, 2)], dim=1)
