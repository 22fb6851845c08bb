"""Augment a training clip's landmark points, to imitate other signers, camera angles and speeds."""

import math

import torch
from torch.nn import functional

from signreel.training.draws import chance, uniform
from signreel.training.landmarks.points import OTHER_HAND, SIGNING_HAND, at_places, mirrored

_FINGERS = 5
_BONES_PER_FINGER = 4
_MOST_SPEED_CHANGE = 1.5  # a clip may become this many times faster or slower
_SPEED_POINTS = 5  # a random speed is chosen at this many moments in a clip, and interpolated between them
_LOST_HAND_CHANCE = 0.3
_MIRROR_CHANCE = 0.1

# Standard deviations of the random changes. Offsets are in palm lengths, and changes of length are relative.
_FINGER_LENGTH_NOISE = 0.07
_BONE_LENGTH_NOISE = 0.05
_BONE_NOISE = 0.03
_POINT_NOISE = 0.025
_STRETCH_NOISE = (0.1, 0.1, 0.2)  # along x, y and z
_TURN_DEGREES = (14, 14, 11)  # around x, y and z
_BODY_SHEAR_NOISE = 0.07


def _retimed(points: torch.Tensor, least_frames: int) -> torch.Tensor:
    """Return a clip's `points` resampled at a random, uneven speed, to at least `least_frames` frames."""
    count = max(round(len(points) * _MOST_SPEED_CHANGE ** uniform(-1, 1)), least_frames)
    random_speeds = 0.5 + torch.rand(1, 1, _SPEED_POINTS)
    speeds = functional.interpolate(random_speeds, count, mode="linear", align_corners=True)[0, 0]
    places = (speeds.cumsum(0) - speeds / 2) / speeds.sum() * len(points) - 0.5
    return at_places(points, places.clamp(0, len(points) - 1).to(points.device))


def _lose_hands(points: torch.Tensor, longest_frames: float) -> None:
    """With some probability, set each hand of `points` to NaN for a while, in place, as if the detector had lost it."""
    for hand in (SIGNING_HAND, OTHER_HAND):
        if chance(_LOST_HAND_CHANCE):
            start = int(uniform(0, len(points)))
            length = 1 + int(uniform(0, longest_frames))
            points[start : start + length, hand] = torch.nan


def varied_spelling(points: torch.Tensor, least_frames: int) -> torch.Tensor:
    """Return the (T, 49, 3) `points` of a spelled word at another speed, and perhaps with a hand lost."""
    points = _retimed(points, least_frames)
    _lose_hands(points, longest_frames=2)
    if chance(_LOST_HAND_CHANCE):  # where the other hand rests is only a habit, which the model must not rely on
        points[:, OTHER_HAND] = torch.nan
    return points


def varied_signing(points: torch.Tensor, least_frames: int) -> torch.Tensor:
    """Return the (T, 49, 3) `points` of signs at another speed and on another body, and perhaps with a hand lost."""
    points = _retimed(points, least_frames)
    _lose_hands(points, longest_frames=len(points) / 4)
    if chance(_MIRROR_CHANCE):  # when both hands move alike, either may be picked as the signing hand
        points = mirrored(points)
    shear = torch.eye(2) + _BODY_SHEAR_NOISE * torch.randn(2, 2)
    points[..., :2] @= shear.to(points.device)
    return points


def _random_turns(clip_count: int, device: torch.device) -> torch.Tensor:
    """Return (clip_count, 2, 3, 3) rotations, one for each hand of each clip."""
    x, y, z = (torch.randn(clip_count, 2, device=device) * math.radians(degrees) for degrees in _TURN_DEGREES)
    zero = torch.zeros_like(x)
    skew_symmetric = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], dim=-1).unflatten(-1, (3, 3))
    return torch.linalg.matrix_exp(skew_symmetric)


def varied_shapes(shapes: torch.Tensor, clip_of_frame: torch.Tensor, clip_count: int) -> torch.Tensor:
    """Return (N, 2, 21, 3) hand `shapes` with their finger bones perturbed, then rotated and stretched at random.

    `clip_of_frame` says which of the clips each frame is from. Each hand gets the same change throughout a clip,
    apart from a little noise on every point.
    """

    def noise(deviation: float, *shape: int) -> torch.Tensor:
        return (deviation * torch.randn(clip_count, 2, *shape, device=shapes.device))[clip_of_frame]

    wrists = shapes[:, :, :1]
    joints = shapes[:, :, 1:].unflatten(2, (_FINGERS, _BONES_PER_FINGER))
    bones = joints.diff(dim=3, prepend=torch.zeros_like(joints[:, :, :, :1]))
    scales = 1 + noise(_FINGER_LENGTH_NOISE, _FINGERS, 1, 1) + noise(_BONE_LENGTH_NOISE, _FINGERS, _BONES_PER_FINGER, 1)
    bones = bones * scales + noise(_BONE_NOISE, _FINGERS, _BONES_PER_FINGER, 3)
    rebuilt = torch.cat([wrists, bones.cumsum(3).flatten(2, 3)], dim=2)

    stretch = 1 + noise(1, 1, 3) * shapes.new_tensor(_STRETCH_NOISE)
    transform = _random_turns(clip_count, shapes.device)[clip_of_frame] * stretch
    return rebuilt @ transform + _POINT_NOISE * torch.randn_like(rebuilt)
