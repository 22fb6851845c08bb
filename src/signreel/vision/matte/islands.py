"""Take out of a mask what is not the signer's: other people, and islands that lie apart from the body.

Each mask covers the box of a `MatteRegion`, and `index` counts from the first of the frames that the region covers. A
piece is a connected component of a mask, and a cell is a pixel of the region at 256×256. Sizes "in faces" are relative
to the signer's face box: a length to its long side, and an area to that side squared.
"""

from collections.abc import Sequence
from itertools import compress

import cv2
import numpy as np

from signreel.vision.boxes import Box, as_box, centre, extent, size_of
from signreel.vision.matte.masks import encloses, outlines_of, square
from signreel.vision.matte.network import SIDE
from signreel.vision.matte.region import HAND_FACES, WRIST_FACES, MatteRegion

# These two lists sketch a body. At each drop, in face heights below the centre of the face, the outline is the matching
# half width, in face widths, from the body's vertical axis.
_OUTLINE_DROPS = [-1.3, -1, 0.4, 1.2]
_OUTLINE_HALF_WIDTHS = [1e-3, 0.8, 0.8, 1.5]
_BYSTANDER_REACH = 1.4  # a bystander is assumed to extend to this many times the half width

_LEAST_BODY_AREA = 0.2  # in faces
_TRUNK_DROPS = 0.5, 2, 3.5  # the head, chest and belly lie this many face heights below the top of the face
_LOOSE_HAND_GAP = 1.3  # a detached hand may be this many face widths from the trunk
_LEGS_HALF_WIDTH = 1.2  # in face widths, from the body's axis


def _distance_from_axis(face: np.ndarray) -> np.ndarray:
    """Return each of the (256, 256) cells' distance from the axis of the body under `face`.

    The unit is the body's half width at the cell's height, so the body's outline is at about 1.
    """
    x, y = centre(as_box(face))
    width, height = extent(as_box(face))
    cell_centres = np.arange(SIDE) + 0.5
    across = np.abs(cell_centres - x) / width
    drops = (cell_centres - y) / height
    half_widths = np.interp(drops, _OUTLINE_DROPS, _OUTLINE_HALF_WIDTHS)
    return across / half_widths[:, None]


def without_bystanders(mask: np.ndarray, region: MatteRegion, index: int, is_body: np.ndarray) -> np.ndarray:
    """Return a (256, 256) `mask` without other people, and without islands.

    The signer's own body (`is_body`) is kept even where it overlaps someone else. So is whatever moves, since that may
    be a hand.
    """
    if region.faces is not None and region.bystander_faces:
        from_bystanders = np.min([_distance_from_axis(faces[index]) for faces in region.bystander_faces], axis=0)
        from_signer = _distance_from_axis(region.faces[index])
        is_bystander = (from_bystanders < _BYSTANDER_REACH) & (from_bystanders < from_signer)
        is_still = cv2.resize(region.moving[index], (SIDE, SIDE)) == 0
        mask = mask * ~(is_bystander & is_still & ~is_body)
    # The network may leave out a wrist, and the hand beyond it must not be mistaken for an island.
    with_wrists = cv2.dilate(mask, square(round(WRIST_FACES * region.face_cells)))
    return mask * without_islands(with_wrists, region, index)


def without_islands(mask: np.ndarray, region: MatteRegion, index: int) -> np.ndarray:
    """Return a `mask` of any size without the pieces that are not the signer's.

    If no piece can be identified as the signer's trunk, only the small pieces are dropped.
    """
    pieces = outlines_of(mask)
    if len(pieces) < 2:
        return mask
    face_area = region.face_side**2 * mask.size / np.prod(region.size)
    areas = np.array([cv2.contourArea(piece) for piece in pieces]) / face_area
    is_large = areas > _LEAST_BODY_AREA
    is_kept = is_large
    if region.faces is not None:
        face = as_box(region.faces[index] * np.tile(size_of(mask), 2) / SIDE)
        is_trunk = np.array(
            [large and _is_on_trunk(piece, face) for piece, large in zip(pieces, is_large, strict=True)]
        )
        if is_trunk.any():
            middles = _middles(pieces)
            # A hand can be apart from the body, since its arm may be out of the picture, or have the wall's colour.
            is_hand = (areas > HAND_FACES[0]) & (areas < HAND_FACES[1])
            is_hand &= _are_moving(middles / size_of(mask), region.lately_moving(index))
            trunks = list(compress(pieces, is_trunk))
            is_hand[is_hand] = [_is_near(middle, trunks, face) for middle in middles[is_hand]]
            is_kept = is_trunk | is_hand | (is_large & _are_below(middles, face))
    islands = list(compress(pieces, ~is_kept))
    return cv2.drawContours(mask.copy(), islands, -1, (0,), cv2.FILLED)


def _is_on_trunk(piece: np.ndarray, face: Box) -> bool:
    """Return whether the outline of a `piece` encloses the head, the chest or the belly that go with `face`."""
    x, _ = centre(face)
    _, height = extent(face)
    return any(encloses(piece, (x, face[1] + drop * height)) for drop in _TRUNK_DROPS)


def _middles(pieces: Sequence[np.ndarray]) -> np.ndarray:
    """Return the (N, 2) x and y of the middle of each outline's bounding box."""
    rectangles = np.array([cv2.boundingRect(piece) for piece in pieces])
    return rectangles[:, :2] + rectangles[:, 2:] / 2


def _are_moving(places: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """Return which of the (N, 2) `places`, with x and y from 0 to 1, are set in the square mask `moving`."""
    columns, rows = (places * len(moving)).astype(int).T
    return moving[rows, columns] > 0


def _is_near(point: np.ndarray, trunks: list[np.ndarray], face: Box) -> bool:
    """Return whether a hand at `point` is near enough to the outline of one of the `trunks` to belong to it."""
    gap = min(-cv2.pointPolygonTest(trunk, point.tolist(), measureDist=True) for trunk in trunks)
    face_width, _ = extent(face)
    return gap < _LOOSE_HAND_GAP * face_width


def _are_below(points: np.ndarray, face: Box) -> np.ndarray:
    """Return which of the (N, 2) `points` lie straight below `face`, like legs that a table cuts off from the trunk."""
    x, _ = centre(face)
    face_width, _ = extent(face)
    return (np.abs(points[:, 0] - x) < _LEGS_HALF_WIDTH * face_width) & (points[:, 1] > face[1])
