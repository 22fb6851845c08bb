"""Move between the levels of the optical flow pyramid: shrink a frame for a level, and stretch flow to a finer level.

Blurring and resizing are both linear along each axis, so their combined weights, called taps, are measured once from
OpenCV's own functions. After that, only the pixels that a level keeps are computed. All arrays are float32, and
`stride` is a width that is padded to whole SIMD vectors.
"""

from functools import lru_cache

import cv2
import numpy as np

from signreel.vision.boxes import Size
from signreel.vision.flow.farneback import FIT_RADIUS
from signreel.vision.lanes import LANES, inlined, kernel, load, splat, store, zip_high, zip_low
from signreel.vision.taps import LaneTaps, Taps


@lru_cache(maxsize=64)
def shrinking_taps(size: Size, new_size: Size, sigma: float) -> tuple[Taps, LaneTaps]:
    """Return the taps, down and across, that blur an image by `sigma` pixels and shrink it to `new_size`."""
    blur_side = max(round(sigma * 5) | 1, 3)  # as OpenCV's Farneback chooses it

    def taps_along(length: int, new_length: int) -> Taps:
        def blur_and_shrink(rows: np.ndarray) -> np.ndarray:
            blurred = cv2.GaussianBlur(rows, (blur_side, 1), sigma)
            return cv2.resize(blurred, (new_length, len(rows)))

        return Taps.of(blur_and_shrink, length, reach=blur_side + 1)

    down = taps_along(size[1], new_size[1])
    across = taps_along(size[0], new_size[0])
    return down, LaneTaps.of(across)


@lru_cache(maxsize=64)
def stretching_taps(size: Size, new_size: Size) -> tuple[Taps, LaneTaps]:
    """Return the taps, down and across, that stretch flow to `new_size`.

    They also double the flow, since the next level's pixels are half the size.
    """

    def taps_along(length: int, new_length: int, gain: float) -> Taps:
        return Taps.of(lambda rows: gain * cv2.resize(rows, (new_length, len(rows))), length, reach=2)

    down = taps_along(size[1], new_size[1], gain=2)
    across = taps_along(size[0], new_size[0], gain=1)
    return down, LaneTaps.of(across)


@inlined
def _filter_down(rows: np.ndarray, down: Taps, y: int, result: np.ndarray, result_start: int) -> None:
    """Compute output row `y` from the (H, stride) `rows`, and write it at the flat index `result_start`."""
    stride = rows.shape[1]
    first_row = down.starts[y]
    for x in range(0, stride, LANES):
        total = splat(0)
        for tap in range(down.weights.shape[1]):
            # An unsigned index spares Numba its check for negative ones.
            weight = down.weights[np.uintp(y), np.uintp(tap)]
            total = total + load(rows, (first_row + tap) * stride + x) * splat(weight)
        store(result, result_start + x, total)


@inlined
def _filter_across(values: np.ndarray, row_start: int, across: LaneTaps, result: np.ndarray, result_start: int) -> None:
    """Filter the row that begins at `row_start` of the flat `values`, and write it at the flat `result_start`."""
    vector_count, reach, _ = across.weights.shape
    for vector in range(vector_count):
        total = splat(0)
        first_input = row_start + across.starts[vector]
        for tap in range(reach):
            value = splat(values[np.uintp(first_input + tap)])
            total = total + value * load(across.weights, (vector * reach + tap) * LANES)
        store(result, result_start + vector * LANES, total)


@kernel
def shrink(frame: np.ndarray, down: Taps, across: LaneTaps, bordered: np.ndarray) -> None:
    """Blur and shrink the (H, stride) `frame` into `bordered`, whose border is FIT_RADIUS rows and LANES columns."""
    row = np.zeros(frame.shape[1], np.float32)
    for y in range(len(down.starts)):
        _filter_down(frame, down, y, row, 0)
        _filter_across(row, 0, across, bordered, (y + FIT_RADIUS) * bordered.shape[1] + LANES)


@kernel
def repeat_edges(bordered: np.ndarray, width: int) -> None:
    """Fill the border of `bordered` with the outermost pixels of the image in it, which is `width` pixels wide."""
    row_length = bordered.shape[1]
    first_row = FIT_RADIUS
    last_row = len(bordered) - FIT_RADIUS - 1
    for y in range(first_row, last_row + 1):
        store(bordered, y * row_length, splat(bordered[y, LANES]))
        store(bordered, y * row_length + LANES + width, splat(bordered[y, LANES + width - 1]))
    for offset in range(FIT_RADIUS):
        for x in range(0, row_length, LANES):
            store(bordered, offset * row_length + x, load(bordered, first_row * row_length + x))
            store(bordered, (last_row + 1 + offset) * row_length + x, load(bordered, last_row * row_length + x))


@kernel
def stretch(coarse: np.ndarray, down: Taps, across: LaneTaps, flow: np.ndarray) -> None:
    """Stretch a level's (2, h, stride) `coarse` flow into the next level's `flow`, whose padding is set to zero."""
    _, coarse_height, coarse_stride = coarse.shape
    _, height, stride = flow.shape
    coarse_values = coarse.ravel()
    widened = np.empty((coarse_height, stride), np.float32)
    for component in range(2):
        for y in range(coarse_height):
            _filter_across(coarse_values, (component * coarse_height + y) * coarse_stride, across, widened, y * stride)
        for y in range(height):
            _filter_down(widened, down, y, flow, (component * height + y) * stride)


@kernel
def interleave(flow: np.ndarray, pairs: np.ndarray) -> None:
    """Copy the planar (2, H, stride) `flow` into `pairs`, which has OpenCV's layout of (H, W, 2)."""
    height, width, _ = pairs.shape
    stride = flow.shape[2]
    width_in_whole_vectors = width - width % LANES
    for y in range(height):
        for x in range(0, width_in_whole_vectors, LANES):
            dx = load(flow, y * stride + x)
            dy = load(flow, (height + y) * stride + x)
            store(pairs, 2 * (y * width + x), zip_low(dx, dy))
            store(pairs, 2 * (y * width + x) + LANES, zip_high(dx, dy))
        for x in range(width_in_whole_vectors, width):
            pairs[y, x, 0] = flow[0, y, x]
            pairs[y, x, 1] = flow[1, y, x]
