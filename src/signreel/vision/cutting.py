"""Cut a view, which is the region of the picture that is stored, out of a frame, and resize it.

This code is kept out of `views.py` because importing it loads Numba.
"""

import math
from functools import lru_cache

import numpy as np

from signreel.vision.lanes import LANES, kernel, load, splat, store
from signreel.vision.taps import Taps
from signreel.vision.views import View, resize


@lru_cache(maxsize=16)
def _area_taps(length: int, new_length: int) -> Taps:
    """Return the filter weights that shrink an axis, so that each output is the mean of the inputs that it covers."""
    edges = np.arange(new_length + 1) * length / new_length
    reach = min(math.ceil(length / new_length) + 1, length)
    starts = np.minimum(edges[:-1].astype(np.int64), length - reach)
    inputs = starts[:, None] + np.arange(reach)
    covered = np.minimum(inputs + 1, edges[1:, None]) - np.maximum(inputs, edges[:-1, None])
    weights = covered.clip(0) * new_length / length
    return Taps(starts, weights.astype(np.float32))


@kernel
def _shrink(image: np.ndarray, down: Taps, across: Taps, result: np.ndarray) -> None:
    """Shrink an RGB `image`, given as (H, 3W) uint8, into the (h, 3w) uint8 `result`.

    The result equals that of OpenCV's INTER_AREA. This is several times quicker because it first averages whole rows
    together, which vectorises well, whereas OpenCV first shrinks each row.
    """
    wide_row = np.zeros(image.shape[1] + LANES, np.float32)
    narrow_row = np.empty(result.shape[1] + LANES, np.float32)
    for y in range(len(result)):
        wide_row[:] = 0
        for tap in range(down.weights.shape[1]):
            image_row = image[down.starts[y] + tap]  # moving this into the `if` makes the kernel a sixth slower
            weight = down.weights[y, tap]
            if weight:
                for index in range(len(image_row)):
                    wide_row[index] += weight * np.float32(image_row[index])
        for x in range(len(across.starts)):
            # The vector's first three values are this pixel's channels. Later pixels overwrite the rest.
            total = splat(0)
            start = 3 * across.starts[x]
            for tap in range(across.weights.shape[1]):
                total = total + load(wide_row, start + 3 * tap) * splat(across.weights[x, tap])
            store(narrow_row, 3 * x, total)
        result_row = result[y]
        for index in range(len(result_row)):
            result_row[index] = np.int32(np.rint(narrow_row[index]))


def _padded_to_box(content: np.ndarray, view: View) -> np.ndarray:
    """Return an image of the view's whole box, with the `content` pixels in their place and black around them."""
    if view.content == view.box:
        return content
    x0, y0, x1, y1 = map(int, view.content)
    left, top, right, bottom = map(int, view.box)
    image = np.zeros((bottom - top, right - left, 3), np.uint8)
    image[y0 - top : y1 - top, x0 - left : x1 - left] = content
    return image


def view_of(content: np.ndarray, view: View) -> np.ndarray:
    """Return the view's (h, w, 3) uint8 picture, given the pixels of a frame that lie in `view.content`."""
    image = _padded_to_box(content, view)
    height, width = image.shape[:2]
    new_width, new_height = view.size
    is_shrunk = new_width < width and new_height < height
    is_halved = (2 * new_width, 2 * new_height) == (width, height)  # OpenCV has a quick path for this
    if is_halved or not is_shrunk:
        return resize(image, view.size)
    rows = np.ascontiguousarray(image).reshape(height, 3 * width)
    new_rows = np.empty((new_height, 3 * new_width), np.uint8)
    _shrink(rows, _area_taps(height, new_height), _area_taps(width, new_width), new_rows)
    return new_rows.reshape(new_height, new_width, 3)


def load_kernel() -> None:
    """Load the kernel from Numba's cache, which a worker can do before its first clip comes."""
    box = (0, 0, 3, 3)
    view_of(np.zeros((3, 3, 3), np.uint8), View(box, box, (1, 1)))


def crop(frame: np.ndarray, view: View) -> np.ndarray:
    """Return the view's (h, w, 3) uint8 picture, given the whole (H, W, 3) uint8 frame."""
    x0, y0, x1, y1 = map(int, view.content)
    return view_of(frame[y0:y1, x0:x1], view)
