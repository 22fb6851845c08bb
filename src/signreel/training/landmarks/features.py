"""Turn landmark points into features that do not depend on the signer's size or position in the picture.

Shape features describe each hand's pose. Place features describe where the hands are and how they move. The signing
hand always comes first, and is a right hand (see `points`). A hand "takes part" in a frame if the model should use its
shape there.

A batch's points are (B, T, P, 3), and NaN past the end of each clip, so that padding looks like nobody being found.
Points are picked by slices, since a list of indices would have to be copied to a GPU at every step.
"""

import torch
from torch.nn import functional

from signreel.training.landmarks.points import (
    BODY,
    BODY_NOSE,
    BODY_SHOULDERS,
    BODY_WRISTS,
    BOTH_HANDS,
    FACE,
    FACE_EYE_CORNERS,
    FACE_POINTS,
    HAND_POINTS,
    RESTING_SHOULDERS,
    flipped,
)

FINGERS = 5
BONES_PER_FINGER = 4
KNUCKLES = slice(5, None, BONES_PER_FINGER)  # among a hand's points, without the thumb's
FINGERTIPS = slice(4, None, BONES_PER_FINGER)

TOP_QUANTILE = 0.1  # a hand's top is the height that it passes in this share of a clip, which a stray frame cannot set
_INDEX_TIP = 8
_NEAR_PALMS = 3  # the other hand is near the signing hand if it is within this many palm lengths
_LEAST_LENGTH = 1e-6  # in pixels
_FURTHEST_SHOULDERS = 3  # a sign's place features are clamped to this many shoulder widths
_LOWEST_PALMS = 4  # a hand that is further below its top than this is no more at rest

SHAPE_FEATURES = 3 * HAND_POINTS + HAND_POINTS * (HAND_POINTS - 1) // 2
LETTER_PLACE_FEATURES = 7
SIGN_PLACE_FEATURES = 35
FACE_FEATURES = 2 * FACE_POINTS


def _hands_of(points: torch.Tensor) -> torch.Tensor:
    """Return the (..., 2, 21, 3) hands among (..., P, 3) `points`."""
    return points[..., BOTH_HANDS, :].unflatten(-2, (2, HAND_POINTS))


def palm_lengths(hands: torch.Tensor) -> torch.Tensor:
    """Return the palm's length for each of (..., 21, 3) `hands`.

    It is the mean of five lines: from the wrist to each finger's knuckle, and across the knuckles.
    """
    knuckles = hands[..., KNUCKLES, :]
    across = knuckles[..., :1, :] - knuckles[..., -1:, :]
    lines = torch.cat([knuckles - hands[..., :1, :], across], dim=-2)
    return lines.norm(dim=-1).mean(-1).clamp(min=_LEAST_LENGTH)


def bones_of(hands: torch.Tensor) -> torch.Tensor:
    """Return the (..., 5, 4, 3) bones of (..., 21, 3) `hands`, as vectors leading from the wrist to each fingertip."""
    joints = (hands[..., 1:, :] - hands[..., :1, :]).unflatten(-2, (FINGERS, BONES_PER_FINGER))
    return joints.diff(dim=-2, prepend=torch.zeros_like(joints[..., :1, :]))


def hands_from(bones: torch.Tensor) -> torch.Tensor:
    """Return the (..., 21, 3) hands that have these (..., 5, 4, 3) `bones`, with their wrists at the origin."""
    return functional.pad(bones.cumsum(-2).flatten(-3, -2), (0, 0, 1, 0))


def hand_shapes(points: torch.Tensor) -> torch.Tensor:
    """Return the (..., 2, 21, 3) hands of `points`, each as a right hand, measured from its wrist in palm lengths."""
    signing, other = _hands_of(points).unbind(-3)
    hands = torch.stack([signing, flipped(other)], dim=-3)
    return (hands - hands[..., :1, :]) / palm_lengths(hands)[..., None, None]


def shape_features(shapes: torch.Tensor) -> torch.Tensor:
    """Return (N, SHAPE_FEATURES): the points of (N, 21, 3) `shapes`, and the distance between each pair of them."""
    # One product of matrices gives every pair's difference, several times as fast as `cdist` gives their distances.
    first, second = torch.triu_indices(HAND_POINTS, HAND_POINTS, offset=1, device=shapes.device)
    identity = torch.eye(HAND_POINTS, device=shapes.device)
    differences = shapes.permute(2, 0, 1).contiguous() @ (identity[:, first] - identity[:, second])
    return torch.cat([shapes.flatten(1), differences.square().sum(0).sqrt()], dim=1)


def face_features(points: torch.Tensor) -> torch.Tensor:
    """Return (..., FACE_FEATURES): the face's x and y, turned and scaled so that the eyes' corners are 1 apart."""
    face = points[..., FACE, :2]
    right_corner, left_corner = face[..., FACE_EYE_CORNERS, :].split(1, dim=-2)
    across = left_corner - right_corner
    across_x, across_y = (across / across.square().sum(-1, keepdim=True).clamp(min=_LEAST_LENGTH)).unbind(-1)
    x, y = (face - (right_corner + left_corner) / 2).unbind(-1)
    return torch.cat([x * across_x + y * across_y, y * across_x - x * across_y], dim=-1)


def _movements(places: torch.Tensor) -> torch.Tensor:
    """Return, for each frame of (B, T, N) `places`, the next frame minus the previous one. End frames get NaN."""
    padded = functional.pad(places, (0, 0, 1, 1), value=torch.nan)
    return padded[:, 2:] - padded[:, :-2]


def _clip_medians(lengths: torch.Tensor) -> torch.Tensor:
    """Return the (B, 1, 1) median of each clip's (B, T, ...) `lengths`, leaving out those that are NaN."""
    return lengths.flatten(1).nanmedian(dim=1).values[:, None, None]


class _HandPaths:
    """The trajectories of each clip's two hands, which both `letter_places` and `sign_places` build on."""

    def __init__(self, points: torch.Tensor) -> None:
        hands = _hands_of(points)
        self.palm_length = _clip_medians(palm_lengths(hands))  # (B, 1, 1), in pixels
        self.centres = hands.mean(3)[..., :2]  # (B, T, 2, 2), in pixels
        self.index_tips = hands[..., _INDEX_TIP, :2]  # (B, T, 2, 2), in pixels
        self.is_seen = ~self.centres[..., 0].isnan()  # (B, T, 2)
        signing, other = self.centres.unbind(2)
        self.between = (other - signing) / self.palm_length  # (B, T, 2)
        self.are_near = self.between.norm(dim=2, keepdim=True) < _NEAR_PALMS  # (B, T, 1)
        self.movements = (_movements(self.centres.flatten(2)) / self.palm_length).tanh()  # (B, T, 4)


def letter_places(points: torch.Tensor, *, has_height: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Return spelled clips' (B, T, LETTER_PLACE_FEATURES) place features, and a (B, T, 2) mask of hands that take part.

    The body is ignored. The other hand takes part only when it is near the signing hand, as in a two-handed alphabet.
    With `has_height` there is one more feature: how far the signing hand is below its top, as it is when it rests.
    """
    paths = _HandPaths(points)
    is_seen = paths.is_seen[..., :1]
    takes_part = torch.cat([is_seen, paths.are_near], dim=2)
    other_hand_place = paths.between / _NEAR_PALMS * paths.are_near
    comes_or_goes = functional.pad(is_seen.float(), (0, 0, 1, 0)).diff(dim=1)
    parts = [paths.movements[..., :2], other_hand_place, takes_part, comes_or_goes]
    if has_height:
        heights = paths.centres[:, :, 0, 1:] / paths.palm_length
        below_top = heights - heights.nanquantile(TOP_QUANTILE, dim=1, keepdim=True)
        parts.append(below_top.clamp(0, _LOWEST_PALMS) / 2)
    return torch.cat(parts, dim=2).nan_to_num(), takes_part


def shoulder_frames(points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return each clip's (B, 1, 1, 2) point between the shoulders, and their (B, 1, 1, 1) width."""
    right, left = points[:, :, BODY, :2][:, :, BODY_SHOULDERS].unbind(2)
    origin = ((right + left) / 2).nanmean(1)
    width = _clip_medians((right - left).norm(dim=2)).clamp(min=_LEAST_LENGTH)
    return origin[:, None, None], width[..., None]


def sign_places(points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return signed clips' (B, T, SIGN_PLACE_FEATURES) place features, and a (B, T, 2) mask of hands that take part.

    Places are measured from between the shoulders, in shoulder widths. A hand takes part if it is seen and raised.
    """
    paths = _HandPaths(points)
    body = points[:, :, BODY, :2]
    origin, shoulder_width = shoulder_frames(points)

    def on_body(places: torch.Tensor) -> torch.Tensor:
        return (places - origin) / shoulder_width

    # Where a hand was not found, the wrist among the body's points stands in for it.
    hand_places = on_body(torch.where(paths.is_seen[..., None], paths.centres, body[:, :, BODY_WRISTS]))
    is_resting = hand_places[..., 1] > RESTING_SHOULDERS
    takes_part = paths.is_seen & ~is_resting
    tips_from_nose = (paths.index_tips - body[:, :, BODY_NOSE]) / shoulder_width
    signing_hand_movement = (_movements(hand_places[:, :, 0]) * 4).tanh()
    parts = [
        on_body(body).flatten(2),
        hand_places.flatten(2),
        on_body(paths.index_tips).flatten(2),
        tips_from_nose.flatten(2),
        paths.movements,
        signing_hand_movement,
        takes_part,
        paths.are_near,
    ]
    features = torch.cat(parts, dim=2).nan_to_num()
    return features.clamp(-_FURTHEST_SHOULDERS, _FURTHEST_SHOULDERS), takes_part
