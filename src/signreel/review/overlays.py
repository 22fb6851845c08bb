"""Give what the page draws over a clip's picture: its skeleton and its boxes, in fractions of that picture."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from signreel.sets.loading import Clip
from signreel.vision.boxes import Box, around, as_box, centre, extent, long_side, whole_frame
from signreel.vision.landmarks.points import HIPS, LIMBS, SHOULDERS, Landmarks
from signreel.vision.tubes import Tube, bystander_tubes, faces_in, signer_tubes

_LEAST_VISIBILITY = 0.5
_DIGITS = 4
_SKELETON_MARGIN = 1.15  # a picture of a skeleton alone is this much larger than the skeleton
_STRAY_SHARE = 0.001  # this share of a skeleton's points may lie beyond each side of its picture

# The body's points before the shoulders are on the face, which has its own part.
_LIMBS = LIMBS | {"body": [limb for limb in LIMBS["body"] if min(limb) >= min(SHOULDERS)]}
# Only the points that a limb joins are sent, which for the face is about a quarter.
_POINTS = {part: sorted({point for limb in limbs for point in limb}) for part, limbs in _LIMBS.items()}
SHOWN_LIMBS = {part: np.searchsorted(_POINTS[part], limbs).tolist() for part, limbs in _LIMBS.items()}


def _shown_points(landmarks: Landmarks, part: str, frames: Sequence[int] | slice) -> np.ndarray:
    """Return the (T, points, 2) places of a part's points in these frames. They are NaN where they are not seen."""
    points = landmarks[part][frames][:, _POINTS[part], :2].astype(np.float64)
    if part == "body":
        points[~(landmarks.visibility[frames][:, _POINTS[part]] > _LEAST_VISIBILITY)] = np.nan
    return points


def shown_region(clip: Clip, *, has_pictures: bool) -> Box:
    """Return the box of the original that a clip's picture shows. With no pictures, it is fitted to the skeleton."""
    landmarks = None if has_pictures else clip.landmarks
    if landmarks:
        parts = {part: _shown_points(landmarks, part, slice(None)) for part in _POINTS}
        parts["body"] = parts["body"][:, np.less(_POINTS["body"], min(HIPS))]
        points = np.concatenate([points.reshape(-1, 2) for points in parts.values()])
        points = points[np.isfinite(points).all(axis=1)]
        if len(points):
            box = as_box(np.quantile(points, [_STRAY_SHARE, 1 - _STRAY_SHARE], axis=0).ravel())
            side = max(long_side(box), 1) * _SKELETON_MARGIN
            return around(centre(box), side, side)
    return clip.view_box or whole_frame((clip.width, clip.height))


def as_fractions(places: np.ndarray, region: Box) -> list[list[float] | None]:
    """Turn each frame's points or box corners into a flat list of fractions of `region`, or None if all are NaN."""
    points = (places.reshape(len(places), -1, 2) - region[:2]) / extent(region)
    rows = points.reshape(len(places), -1).round(_DIGITS)
    return [None if np.isnan(row).all() else row.tolist() for row in rows]


def skeleton(clip: Clip, frames: Sequence[int], region: Box) -> dict[str, Any] | None:
    """Return the points of each part in each of the frames, or None if the clip has no landmarks."""
    landmarks = clip.landmarks
    if landmarks is None:
        return None
    return {part: as_fractions(_shown_points(landmarks, part, frames), region) for part in _POINTS}


def boxes(clip: Clip, frames: Sequence[int], region: Box) -> list[dict[str, Any]]:
    """Return the boxes of the faces and of the crops in each of the frames."""
    numbers = np.array(frames)
    tracks = []
    tubes: list[Tube] = clip.tubes or []
    if tubes:
        tracks.append(("signer", faces_in(signer_tubes(tubes), numbers)))
    elif clip.face_box:
        tracks.append(("signer", np.tile(clip.face_box, (len(numbers), 1))))
    for tube in bystander_tubes(tubes):
        tracks.append(("other", _where(np.isin(numbers, tube.span), tube.boxes_at(numbers))))
    for part, crops in (clip.crops or {}).items():
        tracks.append((part, _where(crops.found[numbers], crops.boxes[numbers])))
    return [{"kind": kind, "frames": as_fractions(corners, region)} for kind, corners in tracks]


def _where(is_present: np.ndarray, corners: np.ndarray) -> np.ndarray:
    return np.where(is_present[:, None], corners.astype(np.float64), np.nan)
