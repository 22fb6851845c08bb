"""Say where to look for the people who are missed when the face detector is run on whole frames.

The detector misses a face that is small for the frame, as in a picture-in-picture inset. It also misses a face that was
hidden to make a corpus anonymous. Such people can still be found by their moving hands. So most of these functions take
`busy_shares`, the (h, w) map from `motion_apart_from`. It has the share of the frames in which each place moves, and is
zero within the reach of the signers who are already known.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import cv2
import numpy as np

from signreel.vision.boxes import Box, around, as_box, below_face, centre, extent, long_side, on_pixels, overlaps
from signreel.vision.landmarks.body import head_above, shoulder_width
from signreel.vision.landmarks.networks import BodyNetwork, Found
from signreel.vision.landmarks.points import SHOULDERS, VISIBILITY
from signreel.vision.landmarks.regions import Region
from signreel.vision.motion import Motion, spread_frames
from signreel.vision.tubes import Tube

# These lengths are shares of the frame's long side.
TILE_SIDE = 0.4  # a tile is a square part of the frame, in which the detector is run to find small faces
FINE_TILE_SIDE = 0.2  # in a tile of this size, it finds someone who stands far back in a small inset
_SMALLEST_FACE = 0.02  # the smallest that the detector finds in a tile; that person's hand is about as large
_LEAST_SHIFT_PER_SECOND = _SMALLEST_FACE  # a place counts as moving if it is faster than this
_LARGE_FACE = 0.08  # a signer whose face is larger than this is called a large signer
_REACH_OF_LARGE_SIGNER = 0.25  # when insets are looked for, such a signer's reach is limited to this on either side
_PLACES_APART = 0.2  # two bodies are looked for at least this far apart
_BUSY_PLACE_SIGMA = 0.03

_FACE_ABOVE_HANDS = 0.1  # a tile that is to show a small face must reach this far above its owner's hands
_FACE_BESIDE_HANDS = 0.04  # and this far to either side of them

_LEAST_SHARE_OF_A_RIVAL = 0.1  # a second signer has at least this share of a clip's motion
_TILE_STEP = 0.75  # the greatest distance between two neighbouring tiles, as a share of their side
_REACH_FACES = 2.2  # a signer's hands move this many face sides to the left and right of the centre of their face
_ABOVE_INSETS = 0.7  # below this share of the frame's height from the top, an inset may cover a large signer
_SAMPLED_FRAMES = 24
_LASTING_SHARE = 0.2  # motion in a smaller share of the frames may be a known signer's widest swings
_STAYING_OVERLAP = 0.4  # a face that has this IoU with one in another frame has stayed in its place

# The side of the square in which a body is looked for is one of these multiples of the frame's height. They suit a
# signer who fills the frame, a signer who is far off, and a signer in an inset.
_BODY_REGION_SIDES = 2.0, 1.0, 0.5
_SETTLING_STEPS = 3
_SETTLED_OVERLAP = 0.6  # the network has settled once two steps in a row give heads with this IoU
_LEAST_SHOULDER_VISIBILITY = 0.8
_LEAST_SHOULDERS_ACROSS = 0.8  # the horizontal distance between the shoulders, as a share of their width


def has_moved(before: np.ndarray, after: np.ndarray) -> bool:
    """Return whether a face has moved between two frames, given the (N, 4) face boxes of each.

    A face has moved if a box in `before` has no match in `after`, and a new box of about its size has appeared.
    """
    stays = overlaps(before, after) > _STAYING_OVERLAP
    gone = before[~stays.any(axis=1)]
    new = after[~stays.any(axis=0)]
    width_ratios = np.divide.outer(gone[:, 2] - gone[:, 0], new[:, 2] - new[:, 0])
    return bool(((width_ratios > 2 / 3) & (width_ratios < 3 / 2)).any())


def motion_apart_from(
    signers: Sequence[Tube], motion: Motion, *, looks_for_insets: bool = False, keeps_brief: bool = False
) -> np.ndarray:
    """Return an (h, w) map of the share of the frames in which each place moves, out of the reach of `signers`.

    With `looks_for_insets`, the bottom and the sides of the frame count as out of a large signer's reach, since an
    inset there may overlap that signer. Brief motion is taken for the signers' own too, unless `keeps_brief` is set.
    """
    frame_side = max(motion.frame_size)
    least_speed = _LEAST_SHIFT_PER_SECOND * frame_side / motion.frame_rate
    moving = [motion.at(frame) > least_speed for frame in spread_frames(len(motion.maps), _SAMPLED_FRAMES)]
    busy_shares = np.array(moving, np.float32).mean(axis=0)
    for tube in signers:
        reach = (_REACH_FACES - 0.5) * tube.side  # from the edge of the face's box
        bottom = float(motion.frame_size[1])
        if looks_for_insets and tube.side > _LARGE_FACE * frame_side:
            reach = min(reach, _REACH_OF_LARGE_SIGNER * frame_side - tube.side / 2)
            bottom *= _ABOVE_INSETS
        left, top = tube.boxes[:, :2].min(axis=0) - reach
        right = tube.boxes[:, 2].max() + reach
        busy_shares[motion.cells((left, top, right, bottom))] = 0
    if signers and not keeps_brief:
        busy_shares[busy_shares < _LASTING_SHARE] = 0
    return busy_shares


def motion_below(face: Box, busy_shares: np.ndarray, motion: Motion) -> float:
    """Return the mean of `busy_shares` in front of the chest that goes with a `face`."""
    on_chest = busy_shares[motion.cells(below_face(face, drop=1.5, width=3, height=3))]
    return float(on_chest.mean()) if on_chest.size else 0.0


def _has_enough_motion(busy_shares: np.ndarray, motion: Motion) -> bool:
    """Return whether `busy_shares`, or the part of it that is given, has at least a small hand's area of motion."""
    moving_area = busy_shares.sum() * motion.cell_area
    return bool(moving_area > (_SMALLEST_FACE * max(motion.frame_size)) ** 2)


def moving_tiles(busy_shares: np.ndarray, motion: Motion, side_share: float) -> list[Box]:
    """Cover the frame with a grid of overlapping square tiles, and return the tiles in which something moves.

    A tile's side is `side_share` of the frame's long side.
    """
    tile_side = side_share * max(motion.frame_size)
    most_step = _TILE_STEP * tile_side

    def middles_along(length: int) -> np.ndarray:
        slack = max(length - tile_side, 0)
        steps = math.ceil(round(slack / most_step, 3))  # without rounding, a float's error could add a step
        return (length - slack) / 2 + np.linspace(0, slack, steps + 1)

    width, height = motion.frame_size
    middles = product(middles_along(width), middles_along(height))
    tiles = [on_pixels(around(middle, tile_side, tile_side)) for middle in middles]
    return [tile for tile in tiles if _has_enough_motion(busy_shares[motion.cells(tile)], motion)]


def covering_tiles(tiles: list[Box], busy_shares: np.ndarray, motion: Motion) -> list[Box]:
    """Return as few of the overlapping `tiles` as will show a small face above each place that moves."""
    width, _ = motion.frame_size
    above = _FACE_ABOVE_HANDS * max(motion.frame_size)
    beside = _FACE_BESIDE_HANDS * max(motion.frame_size)

    def covered(tile: Box) -> tuple[slice, slice]:
        """Return the cells whose faces the tile would show. No face lies beyond the frame's edge."""
        left, top, right, bottom = tile
        left += beside if left > 1 else 0
        top += above if top > 1 else 0
        right -= beside if right < width - 1 else 0
        return motion.cells((left, top, right, bottom))

    remaining = busy_shares.copy()
    chosen = []
    for _ in tiles:
        best = max(tiles, key=lambda tile: remaining[covered(tile)].sum())
        if not _has_enough_motion(remaining[covered(best)], motion):
            break
        chosen.append(best)
        remaining[covered(best)] = 0
    return chosen


def may_hide_a_signer(busy_shares: np.ndarray, motion: Motion) -> bool:
    """Return whether `busy_shares` has more of the clip's motion than an elbow or a flickering lamp would."""
    return bool(busy_shares.sum() >= _LEAST_SHARE_OF_A_RIVAL * motion_apart_from([], motion).sum())


def body_guesses(busy_shares: np.ndarray, motion: Motion, places: int) -> Iterator[Region]:
    """Yield regions that a body would fill, in three sizes, if its hands were at one of the busiest places.

    `places` is the greatest number of places to try.
    """
    remaining = busy_shares.copy()
    xs, ys = motion.cell_centres
    for _ in range(places):
        if not _has_enough_motion(remaining, motion):
            return
        blurred = cv2.GaussianBlur(remaining, (0, 0), _BUSY_PLACE_SIGMA * max(remaining.shape))
        row, column = np.unravel_index(blurred.argmax(), remaining.shape)
        for frame_heights in _BODY_REGION_SIDES:
            side = frame_heights * motion.frame_size[1]
            hips_y = ys[row] + side / 8  # a body's region is centred on its hips, which are below the hands
            yield Region(xs[column], hips_y, side)
        is_same_place = np.abs(xs - xs[column]) < _PLACES_APART * max(motion.frame_size)
        remaining[:, is_same_place] = 0


def body_filling(box: Box) -> Region:
    """Return the region of a body whose upper half fills `box`, so that its hips are near the bottom of the box."""
    x, _ = centre(box)
    _, height = extent(box)
    return Region(x, box[1] + 0.9 * height, 2 * height)


def settled_body(network: BodyNetwork, rgb: np.ndarray, region: Region) -> Found | None:
    """Return the upright body on which the network settles from a rough `region`, or None if it settles on none.

    Each run of the network gives the region for the next, until two in a row put the head in the same place.
    """
    last_head = None
    for _ in range(_SETTLING_STEPS):
        body = network.body(rgb, region)
        if body is None:
            return None
        head = np.array(head_above(body.points))
        if last_head is not None and overlaps(last_head, head).item() > _SETTLED_OVERLAP:
            return body if _is_upright(body.points) else None
        last_head = head
        region = body.region
    return None


def _is_upright(body: np.ndarray) -> bool:
    """Return whether both shoulders are plain to see, about level, and turned to the camera."""
    left, right = body[SHOULDERS, :]
    are_seen = min(left[VISIBILITY], right[VISIBILITY]) > _LEAST_SHOULDER_VISIBILITY
    return bool(are_seen and abs(left[0] - right[0]) > _LEAST_SHOULDERS_ACROSS * shoulder_width(body))


def is_known(head: Box, faces: np.ndarray) -> bool:
    """Return whether a `head`, whose box was estimated from a body's shoulders, is one of the (N, 4) `faces`."""
    return any(math.dist(centre(head), centre(as_box(face))) < long_side(head) for face in faces)
