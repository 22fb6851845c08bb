"""Flow's work between refinements: a level's blurred and shrunk image, and a level's flow for the next.

Blurring and resizing are both linear along each axis, so OpenCV is asked once for their joint weights. Then only the
pixels that the level keeps are worked out.
"""

from functools import lru_cache

import cv2
import numpy as np

from signreel.vision.boxes import Size
from signreel.vision.flow.farneback import FIT_RADIUS
from signreel.vision.lanes import LANES, inlined, kernel, load, splat, store, zip_high, zip_low
from signreel.vision.taps import LaneTaps, Taps


@lru_cache(maxsize=64)
def shrinking(size: Size, shrunk: Size, sigma: float) -> tuple[Taps, LaneTaps]:
    """Down, and across."""
    blur_side = max(round(sigma * 5) | 1, 3)

    def along(length: int, kept: int) -> Taps:
        def apply(rows: np.ndarray) -> np.ndarray:
            return cv2.resize(cv2.GaussianBlur(rows, (blur_side, 1), sigma), (kept, len(rows)))

        return Taps.of(apply, length, blur_side + 1)

    return along(size[1], shrunk[1]), LaneTaps.of(along(size[0], shrunk[0]))


@lru_cache(maxsize=64)
def stretching(size: Size, stretched: Size) -> tuple[Taps, LaneTaps]:
    """Down, and across. Together they also double the flow, as the next level's pixels are half the size."""

    def along(length: int, kept: int, factor: float) -> Taps:
        return Taps.of(lambda rows: factor * cv2.resize(rows, (kept, len(rows))), length, 2)

    return along(size[1], stretched[1], 2), LaneTaps.of(along(size[0], stretched[0], 1))


@inlined
def _mix_rows(rows: np.ndarray, down: Taps, y: int, result: np.ndarray, start: int) -> None:
    stride, first = rows.shape[1], down.starts[y]
    for x in range(0, stride, LANES):
        total = splat(0)
        for tap in range(down.weights.shape[1]):
            total = total + load(rows, (first + tap) * stride + x) * splat(down.weights[np.uintp(y), np.uintp(tap)])
        store(result, start + x, total)


@inlined
def _mix_along(row: np.ndarray, row_start: int, across: LaneTaps, result: np.ndarray, start: int) -> None:
    vectors, reach, _ = across.weights.shape
    for vector in range(vectors):
        total, first = splat(0), row_start + across.starts[vector]
        for tap in range(reach):
            total = total + splat(row[np.uintp(first + tap)]) * load(across.weights, (vector * reach + tap) * LANES)
        store(result, start + vector * LANES, total)


@kernel
def shrink(frame: np.ndarray, down: Taps, across: LaneTaps, bordered: np.ndarray) -> None:
    """`frame` (H, stride) into `bordered`, within its border of FIT_RADIUS rows and LANES columns."""
    row = np.zeros(frame.shape[1], np.float32)
    for y in range(len(down.starts)):
        _mix_rows(frame, down, y, row, 0)
        _mix_along(row, 0, across, bordered, (y + FIT_RADIUS) * bordered.shape[1] + LANES)


@kernel
def repeat_edges(bordered: np.ndarray, width: int) -> None:
    height, span = bordered.shape[0] - 2 * FIT_RADIUS, bordered.shape[1]
    for y in range(FIT_RADIUS, FIT_RADIUS + height):
        store(bordered, y * span, splat(bordered[y, LANES]))
        store(bordered, y * span + LANES + width, splat(bordered[y, LANES + width - 1]))
    for y in range(FIT_RADIUS):
        for x in range(0, span, LANES):
            store(bordered, y * span + x, load(bordered, FIT_RADIUS * span + x))
            store(bordered, (FIT_RADIUS + height + y) * span + x, load(bordered, (FIT_RADIUS + height - 1) * span + x))


@kernel
def stretch(coarse: np.ndarray, down: Taps, across: LaneTaps, flow: np.ndarray) -> None:
    """(2, h, stride) flow into the (2, H, stride) of the next level, with zeros in its padding."""
    _, height, stride = flow.shape
    rows, flat = np.empty((coarse.shape[1], stride), np.float32), coarse.ravel()
    for component in range(2):
        for y in range(len(rows)):
            _mix_along(flat, (component * len(rows) + y) * coarse.shape[2], across, rows, y * stride)
        for y in range(height):
            _mix_rows(rows, down, y, flow, (component * height + y) * stride)


@kernel
def interleave(flow: np.ndarray, pairs: np.ndarray) -> None:
    """(2, H, stride) into (H, W, 2)."""
    (height, width, _), stride = pairs.shape, flow.shape[2]
    for y in range(height):
        for x in range(0, width - LANES + 1, LANES):
            across, down = load(flow, y * stride + x), load(flow, (height + y) * stride + x)
            store(pairs, 2 * (y * width + x), zip_low(across, down))
            store(pairs, 2 * (y * width + x) + LANES, zip_high(across, down))
        for x in range(width - width % LANES, width):
            pairs[y, x, 0], pairs[y, x, 1] = flow[0, y, x], flow[1, y, x]
