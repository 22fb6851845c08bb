"""Flow's work between refinements: a level's blurred and shrunk image, and a level's flow for the next.

Blurring and resizing are both linear along each axis, so OpenCV is asked once for their joint weights. Then only the
pixels that the level keeps are worked out.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from signreel.vision.farneback import FIT_RADIUS
from signreel.vision.jit import kernel
from signreel.vision.lanes import LANES, load, splat, store

_PROBES = 32  # impulses this far apart never reach the same output


class Taps(NamedTuple):
    """Output i is the sum over k of `weights[i, k]` times input `starts[i] + k`."""

    starts: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, apply: Callable[[np.ndarray], np.ndarray], length: int, reach: int) -> "Taps":
        """`apply` works along the rows of a float32 array, and uses at most `reach` neighbouring inputs."""
        responses = apply((np.arange(length) % _PROBES == np.arange(_PROBES)[:, None]).astype(np.float32))
        outputs, reach = np.arange(responses.shape[1]), min(reach, length)
        centres = np.floor((outputs + 0.5) * length / len(outputs) - 0.5).astype(np.int64)
        starts = np.clip(centres - reach // 2 + 1, 0, length - reach)
        weights = responses[(starts[:, None] + np.arange(reach)) % _PROBES, outputs[:, None]]
        return cls(starts.astype(np.uintp), np.ascontiguousarray(weights))


def shrinking(length: int, shrunk: int, blur_side: int, sigma: float) -> Taps:
    def apply(rows: np.ndarray) -> np.ndarray:
        return cv2.resize(cv2.GaussianBlur(rows, (blur_side, 1), sigma), (shrunk, len(rows)))

    return Taps.of(apply, length, blur_side + 1)


def stretching(length: int, stretched: int, factor: float) -> Taps:
    return Taps.of(lambda rows: factor * cv2.resize(rows, (stretched, len(rows))), length, 2)


@kernel
def shrink(frame: np.ndarray, down: Taps, across: Taps, bordered: np.ndarray) -> None:
    """`frame` (H, stride) into `bordered`, whose border of FIT_RADIUS rows and LANES columns repeats the edge."""
    stride, (height, reach_down), (width, reach_across) = frame.shape[1], down.weights.shape, across.weights.shape
    row = np.zeros(stride + LANES, np.float32)
    for y in range(height):
        for x in range(0, stride, LANES):
            total = splat(0)
            for tap in range(reach_down):
                total = total + load(frame, (np.intp(down.starts[y]) + tap) * stride + x) * splat(down.weights[y, tap])
            store(row, x, total)
        shrunk = bordered[y + FIT_RADIUS]
        for x in range(width):
            even = odd = np.float32(0)
            start, weights = across.starts[x], across.weights[x]
            for tap in range(0, reach_across, 2):
                even += row[start + np.uintp(tap)] * weights[np.uintp(tap)]
                odd += row[start + np.uintp(tap + 1)] * weights[np.uintp(tap + 1)]
            shrunk[np.uintp(x + LANES)] = even + odd
    repeat_edges(bordered, width)


@kernel
def repeat_edges(bordered: np.ndarray, width: int) -> None:
    height, span = bordered.shape[0] - 2 * FIT_RADIUS, bordered.shape[1]
    for y in range(FIT_RADIUS, FIT_RADIUS + height):
        bordered[y, :LANES] = bordered[y, LANES]
        bordered[y, LANES + width :] = bordered[y, LANES + width - 1]
    for y in range(FIT_RADIUS):
        for x in range(0, span, LANES):
            store(bordered, y * span + x, load(bordered, FIT_RADIUS * span + x))
            store(bordered, (FIT_RADIUS + height + y) * span + x, load(bordered, (FIT_RADIUS + height - 1) * span + x))


@kernel
def stretch(coarse: np.ndarray, down: Taps, across: Taps, flow: np.ndarray) -> None:
    """(2, h, stride) flow into the (2, H, stride) of the next level, with zeros in its padding."""
    _, height, stride = flow.shape
    rows = np.zeros((coarse.shape[1], stride), np.float32)
    for component in range(2):
        for y in range(coarse.shape[1]):
            source, target = coarse[component, y], rows[y]
            for x in range(len(across.starts)):
                start, at = across.starts[x], np.uintp(x)
                target[at] = source[start] * across.weights[at, 0] + source[start + np.uintp(1)] * across.weights[at, 1]
        for y in range(height):
            upper, first, second = (
                np.intp(down.starts[y]) * stride,
                splat(down.weights[y, 0]),
                splat(down.weights[y, 1]),
            )
            for x in range(0, stride, LANES):
                mixed = load(rows, upper + x) * first + load(rows, upper + stride + x) * second
                store(flow, (component * height + y) * stride + x, mixed)


@kernel
def interleave(flow: np.ndarray, pairs: np.ndarray) -> None:
    """(2, H, stride) into (H, 2W)."""
    for y in range(len(pairs)):
        across, down, row = flow[0, y], flow[1, y], pairs[y]
        for x in range(len(row) // 2):
            row[np.uintp(2 * x)], row[np.uintp(2 * x + 1)] = across[np.uintp(x)], down[np.uintp(x)]
