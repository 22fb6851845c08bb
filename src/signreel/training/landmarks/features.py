"""Turn a clip's landmark points into features that do not depend on the signer's size or position in the picture.

Shape features describe each hand's pose. Place features describe where the hands are and how they move. The signing
hand always comes first, and is a right hand (see `points`). A hand "takes part" in a frame if the model should use its
shape there.
"""

import torch
from torch.nn import functional

from signreel.training.landmarks.points import (
    BODY,
    BODY_NOSE,
    BODY_SHOULDERS,
    BODY_WRISTS,
    BOTH_HANDS,
    HAND_POINTS,
    RESTING_SHOULDERS,
)

# A palm's length is the mean of five lines: from the wrist to each finger's knuckle, and across the knuckles.
_PALM_STARTS = [0, 0, 0, 0, 5]
_PALM_ENDS = [5, 9, 13, 17, 17]
_INDEX_TIP = 8
# These indices pick each pair of a hand's points once from the flattened matrix of their distances.
_POINT_PAIRS = torch.ones(HAND_POINTS, HAND_POINTS).triu(1).flatten().nonzero()[:, 0]
_NEAR_PALMS = 3  # the other hand is near the signing hand if it is within this many palm lengths
_LEAST_LENGTH = 1e-6  # in pixels
_FURTHEST_SHOULDERS = 3  # a sign's place features are clamped to this many shoulder widths

SHAPE_FEATURES = 3 * HAND_POINTS + len(_POINT_PAIRS)
LETTER_PLACE_FEATURES = 7
SIGN_PLACE_FEATURES = 35


def _hands_of(points: torch.Tensor) -> torch.Tensor:
    """Return the (T, 2, 21, 3) hands among (T, 49, 3) `points`."""
    return points[:, BOTH_HANDS].unflatten(1, (2, HAND_POINTS))


def _palm_lengths(hands: torch.Tensor) -> torch.Tensor:
    """Return the (T, 2) lengths of the palms of (T, 2, 21, 3) `hands`."""
    lines = hands[..., _PALM_STARTS, :] - hands[..., _PALM_ENDS, :]
    return lines.norm(dim=-1).mean(-1).clamp(min=_LEAST_LENGTH)


def hand_shapes(points: torch.Tensor) -> torch.Tensor:
    """Return the (T, 2, 21, 3) hands of `points`, each as a right hand, measured from its wrist in palm lengths."""
    mirror_second = points.new_tensor([[[1, 1, 1]], [[-1, 1, 1]]])
    hands = _hands_of(points) * mirror_second
    wrists = hands[:, :, :1]
    return (hands - wrists) / _palm_lengths(hands)[..., None, None]


def shape_features(shapes: torch.Tensor) -> torch.Tensor:
    """Return (T, 2, SHAPE_FEATURES): the points of (T, 2, 21, 3) `shapes`, and the distance between each pair."""
    distances = torch.cdist(shapes, shapes, compute_mode="donot_use_mm_for_euclid_dist").flatten(2)
    pair_distances = distances.index_select(2, _POINT_PAIRS.to(shapes.device))
    return torch.cat([shapes.flatten(2), pair_distances], dim=2)


def _movements(places: torch.Tensor) -> torch.Tensor:
    """Return, for each frame of (T, N) `places`, the next frame minus the previous one. The two end frames get 0."""
    return functional.pad(places[2:] - places[:-2], (0, 0, 1, 1))[: len(places)]


class _HandPaths:
    """The trajectories of one clip's two hands, which both `letter_places` and `sign_places` build on."""

    def __init__(self, points: torch.Tensor) -> None:
        hands = _hands_of(points)
        palm_length = _palm_lengths(hands).nanmedian()
        self.centres = hands[..., :2].mean(2)  # (T, 2, 2), in pixels
        self.index_tips = hands[:, :, _INDEX_TIP, :2]  # (T, 2, 2), in pixels
        self.is_seen = ~self.centres[..., 0].isnan()  # (T, 2)
        self.between = (self.centres[:, 1] - self.centres[:, 0]) / palm_length  # (T, 2), signing to other hand
        self.are_near = self.between.norm(dim=1) < _NEAR_PALMS  # (T,)
        self.movements = (_movements(self.centres.flatten(1)) / palm_length).tanh()  # (T, 4)


def letter_places(points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a spelled clip's (T, LETTER_PLACE_FEATURES) place features, and a (T, 2) mask of which hands take part.

    The body is ignored. The other hand takes part only when it is near the signing hand, as in a two-handed alphabet.
    """
    paths = _HandPaths(points)
    takes_part = torch.stack([paths.is_seen[:, 0], paths.are_near], dim=1)
    other_hand_place = paths.between / _NEAR_PALMS * paths.are_near[:, None]
    comes_or_goes = paths.is_seen[:, :1].float().diff(dim=0, prepend=paths.is_seen.new_zeros(1, 1))
    features = torch.cat([paths.movements[:, :2], other_hand_place, takes_part, comes_or_goes], dim=1)
    return features.nan_to_num(), takes_part


def sign_places(points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a signed clip's (T, SIGN_PLACE_FEATURES) place features, and a (T, 2) mask of which hands take part.

    Places are measured from between the shoulders, in shoulder widths. A hand takes part if it is seen and raised.
    """
    paths = _HandPaths(points)
    body = points[:, BODY, :2]
    shoulders = body[:, BODY_SHOULDERS]
    shoulder_width = (shoulders[:, 0] - shoulders[:, 1]).norm(dim=1).nanmedian().clamp(min=_LEAST_LENGTH)
    origin = shoulders.mean(1).nanmean(0)

    def on_body(places: torch.Tensor) -> torch.Tensor:
        return (places - origin) / shoulder_width

    # Where a hand was not found, the wrist among the body's points stands in for it.
    hand_places = on_body(torch.where(paths.is_seen[..., None], paths.centres, body[:, BODY_WRISTS]))
    is_resting = hand_places[..., 1] > RESTING_SHOULDERS
    takes_part = paths.is_seen & ~is_resting
    tips_from_nose = (paths.index_tips - body[:, BODY_NOSE]) / shoulder_width
    signing_hand_movement = (_movements(hand_places[:, 0]) * 4).tanh()
    parts = [
        on_body(body).flatten(1),
        hand_places.flatten(1),
        on_body(paths.index_tips).flatten(1),
        tips_from_nose.flatten(1),
        paths.movements,
        signing_hand_movement,
        takes_part,
        paths.are_near[:, None],
    ]
    features = torch.cat(parts, dim=1).nan_to_num()
    return features.clamp(-_FURTHEST_SHOULDERS, _FURTHEST_SHOULDERS), takes_part
