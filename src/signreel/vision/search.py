"""Where to look for the people whom a search for faces in whole frames misses.

It misses a face that is small for the frame, as in an inset, and one that was hidden to make a corpus anonymous.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import cv2
import numpy as np

from signreel.vision.boxes import Box, around, as_box, centre, long_side, on_pixels, overlaps
from signreel.vision.landmarks.networks import BodyNetwork, Found, Region
from signreel.vision.landmarks.points import SHOULDERS
from signreel.vision.landmarks.tracking import head_above, shoulder_width
from signreel.vision.motion import Motion
from signreel.vision.tubes import Tube

# Lengths are shares of the frame's long side, unless they say otherwise.
TILE_SIDE = 0.4
_TILE_STEP = 0.3
_SMALLEST_FACE = 0.02  # that the detector finds in a tile; a hand is about as large
_MOVING_SPEED = _SMALLEST_FACE  # in a second
_SAMPLED_FRAMES = 24
_REACH_FACES = 2.2  # to either side of a face
_LARGE_FACE, _LARGE_REACH = 0.08, 0.25
_ABOVE_INSETS = 0.7  # of the frame's height
_LASTING_SHARE = 0.2  # of the frames; a signer's own widest swings are briefer
_STAYING_OVERLAP = 0.4

_BODY_SIDES = 2.0, 1.0, 0.5  # times the frame's height: a signer who fills it, one who stands far off, and an inset
_PLACES_APART = 0.2
_SETTLING_STEPS = 3
_SETTLED_OVERLAP = 0.6  # of the heads that two steps give
_LEAST_SHOULDER_VISIBILITY = 0.8


def has_moved(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether one of the (N, 4) faces `before` has left its place, and one of its size is in a new place `after`."""
    stays = overlaps(before, after) > _STAYING_OVERLAP
    gone = before[~stays.any(axis=1)]
    come = after[~stays.any(axis=0)]
    ratios = np.divide.outer(gone[:, 2] - gone[:, 0], come[:, 2] - come[:, 0])
    return bool(((ratios > 2 / 3) & (ratios < 3 / 2)).any())


def motion_apart_from(signers: Sequence[Tube], motion: Motion, *, looks_for_insets: bool = False) -> np.ndarray:
    """Return an (h, w) map of the share of the frames in which each place moves, out of the reach of `signers`.

    With `looks_for_insets`, the bottom and the sides of the frame are out of the reach of a large signer, since an
    inset there may cover a part of them.
    """
    frames = np.unique(np.linspace(0, len(motion.maps) - 1, _SAMPLED_FRAMES).round().astype(int))
    least = _MOVING_SPEED * max(motion.frame_size) / motion.frame_rate
    shares = np.array([motion.at(frame) > least for frame in frames], np.float32).mean(axis=0)
    for tube in signers:
        side = long_side(tube.mean_box)
        reach = (_REACH_FACES - 0.5) * side
        bottom = float(motion.frame_size[1])
        if looks_for_insets and side > _LARGE_FACE * max(motion.frame_size):
            reach = min(reach, _LARGE_REACH * max(motion.frame_size) - side / 2)
            bottom *= _ABOVE_INSETS
        left, top = tube.boxes[:, :2].min(axis=0) - reach
        right = tube.boxes[:, 2].max() + reach
        shares[motion.cells((left, top, right, bottom))] = 0
    if signers:
        shares[shares < _LASTING_SHARE] = 0
    return shares


def motion_below(face: Box, shares: np.ndarray, motion: Motion) -> float:
    """Return the mean of the map `shares` before the chest of that face."""
    x, y = centre(face)
    side = long_side(face)
    chest = shares[motion.cells(around((x, y + 1.5 * side), 3 * side, 3 * side))]
    return float(chest.mean()) if chest.size else 0.0


def _holds_a_hand(shares: np.ndarray, motion: Motion) -> bool:
    """Whether as much moves as a small hand would."""
    area = shares.sum() * np.prod(motion.cell_size)
    return bool(area > (_SMALLEST_FACE * max(motion.frame_size)) ** 2)


def moving_tiles(shares: np.ndarray, motion: Motion) -> list[Box]:
    """Return those squares of a grid over the frame in which something moves, by the map `shares`."""
    side = TILE_SIDE * max(motion.frame_size)
    middles = []
    for length in motion.frame_size:
        room = max(length - side, 0)
        count = math.ceil(round(room / (_TILE_STEP * max(motion.frame_size)), 3)) + 1
        middles.append((length - room) / 2 + np.linspace(0, room, count))
    tiles = (on_pixels(around(middle, side, side)) for middle in product(*middles))
    return [tile for tile in tiles if _holds_a_hand(shares[motion.cells(tile)], motion)]


def body_guesses(shares: np.ndarray, motion: Motion, places: int) -> Iterator[Region]:
    """Yield the regions that a body would fill if its hands were at one of the busiest `places` of the map `shares`."""
    shares = shares.copy()
    xs, ys = motion.cell_centres
    apart = _PLACES_APART * max(motion.frame_size)
    for _ in range(places):
        if not _holds_a_hand(shares, motion):
            return
        blurred = cv2.GaussianBlur(shares, (0, 0), 0.03 * max(shares.shape))
        row, column = np.unravel_index(blurred.argmax(), shares.shape)
        for times in _BODY_SIDES:
            side = times * motion.frame_size[1]
            yield Region(xs[column], ys[row] + side / 8, side)
        shares[:, np.abs(xs - xs[column]) < apart] = 0


def body_filling(box: Box) -> Region:
    """Return the region of a body whose upper half fills `box`."""
    height = box[3] - box[1]
    return Region(centre(box)[0], box[1] + 0.9 * height, 2 * height)


def settled_body(network: BodyNetwork, rgb: np.ndarray, region: Region) -> Found | None:
    """Return the upright body on which the network settles from a rough `region`, if it does."""
    last: Found | None = None
    for _ in range(_SETTLING_STEPS):
        body = network.body(rgb, last.region if last else region)
        if body is None:
            return None
        if last and overlaps(np.array(head_above(last.points)), np.array(head_above(body.points))) > _SETTLED_OVERLAP:
            return body if _is_upright(body) else None
        last = body
    return None


def _is_upright(body: Found) -> bool:
    """Whether both shoulders are plain to see, about level, and turned to the camera."""
    left, right = body.points[SHOULDERS, :]
    is_seen = min(left[3], right[3]) > _LEAST_SHOULDER_VISIBILITY
    return bool(is_seen and abs(left[0] - right[0]) > 0.8 * shoulder_width(body.points))


def is_known(head: Box, faces: np.ndarray) -> bool:
    """Whether `head`, as placed by a body's shoulders, is one of the (N, 4) `faces`."""
    return any(math.dist(centre(head), centre(as_box(face))) < long_side(head) for face in faces)
