"""Cuts a view from a frame."""

from functools import lru_cache

import numpy as np

from signreel.vision.lanes import LANES, kernel, load, splat, store
from signreel.vision.taps import Taps
from signreel.vision.views import View, resize


@lru_cache(maxsize=16)
def _area_taps(length: int, shrunk: int) -> Taps:
    """Each output is the mean over its stretch of the input."""
    edges, reach = np.arange(shrunk + 1) * length / shrunk, min(-(-length // shrunk) + 1, length)
    starts = np.minimum(edges[:-1].astype(np.int64), length - reach)
    inputs = starts[:, None] + np.arange(reach)
    covered = np.minimum(inputs + 1, edges[1:, None]) - np.maximum(inputs, edges[:-1, None])
    return Taps(starts, (covered.clip(0) * shrunk / length).astype(np.float32))


@kernel
def _shrink(image: np.ndarray, down: Taps, across: Taps, result: np.ndarray) -> None:
    """(H, 3W) to (h, 3w), as OpenCV's INTER_AREA does several times slower, since it goes along rows first."""
    wide, narrow = np.zeros(image.shape[1] + LANES, np.float32), np.empty(result.shape[1] + LANES, np.float32)
    for y in range(len(result)):
        wide[:] = 0
        for tap in range(down.weights.shape[1]):
            row, weight = image[down.starts[y] + tap], down.weights[y, tap]
            for at in range(len(row) if weight else 0):
                wide[at] += weight * np.float32(row[at])
        for x in range(len(across.starts)):
            total, first = splat(0), 3 * across.starts[x]  # three of the lanes are this pixel's channels
            for tap in range(across.weights.shape[1]):
                total = total + load(wide, first + 3 * tap) * splat(across.weights[x, tap])
            store(narrow, 3 * x, total)
        row = result[y]
        for at in range(len(row)):
            row[at] = np.int32(np.rint(narrow[at]))


def view_of(region: np.ndarray, view: View) -> np.ndarray:
    """The view's (h, w, 3) uint8, from the part of a frame that lies in its `content`."""
    x0, y0, x1, y1 = map(int, view.content)
    if view.content != view.box:
        left, top, right, bottom = map(int, view.box)
        padded = np.zeros((bottom - top, right - left, 3), np.uint8)
        padded[y0 - top : y1 - top, x0 - left : x1 - left] = region
        region = padded
    (height, width, _), (new_width, new_height) = region.shape, view.size
    is_halved = (2 * new_width, 2 * new_height) == (width, height)  # for which OpenCV has a quick path
    if is_halved or new_width >= width or new_height >= height:
        return resize(region, view.size)
    result = np.empty((new_height, new_width, 3), np.uint8)
    down, across = _area_taps(height, new_height), _area_taps(width, new_width)
    _shrink(np.ascontiguousarray(region).reshape(height, -1), down, across, result.reshape(new_height, -1))
    return result


def crop(image: np.ndarray, view: View) -> np.ndarray:
    """From a whole (H, W, 3) uint8 frame."""
    x0, y0, x1, y1 = map(int, view.content)
    return view_of(image[y0:y1, x0:x1], view)
