"""Boxes, as (x0, y0, x1, y1) in pixels, and sizes, as (width, height)."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

import numpy as np

Box = tuple[float, float, float, float]
Size = tuple[int, int]
_Group = TypeVar("_Group", bound=Hashable)


def as_box(values: Iterable[float]) -> Box:
    x0, y0, x1, y1 = map(float, values)
    return x0, y0, x1, y1


def whole_frame(size: Size) -> Box:
    return 0.0, 0.0, float(size[0]), float(size[1])


def centre(box: Box) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def extent(box: Box) -> tuple[float, float]:
    return box[2] - box[0], box[3] - box[1]


def long_side(box: Box) -> float:
    return max(extent(box))


def contains(box: Box, point: tuple[float, float]) -> bool:
    return box[0] <= point[0] <= box[2] and box[1] <= point[1] <= box[3]


def around(point: tuple[float, float], width: float, height: float) -> Box:
    return point[0] - width / 2, point[1] - height / 2, point[0] + width / 2, point[1] + height / 2


def grown(box: Box, factor: float) -> Box:
    width, height = extent(box)
    return around(centre(box), width * factor, height * factor)


def union(*boxes: Box) -> Box:
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return min(x0), min(y0), max(x1), max(y1)


def mean_boxes(grouped: Iterable[tuple[_Group, Box]]) -> dict[_Group, Box]:
    """Each group's mean, with the same bits in whatever order the boxes come."""
    groups = defaultdict(list)
    for group, box in grouped:
        groups[group].append(box)
    return {
        group: as_box(math.fsum(side) / len(its) for side in zip(*its, strict=True)) for group, its in groups.items()
    }


def on_pixels(box: Box) -> Box:
    """The nearest box with whole corners. A square stays a square."""
    width, height = (max(round(side), 1) for side in extent(box))
    x0, y0 = round(centre(box)[0] - width / 2), round(centre(box)[1] - height / 2)
    return as_box([x0, y0, x0 + width, y0 + height])


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of every pair: (N, 4) and (M, 4) to (N, M)."""
    a, b = first.reshape(-1, 1, 4), second.reshape(1, -1, 4)
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    return shared / np.maximum(areas - shared, 1e-9)


def scaled(size: Size, factor: float) -> Size:
    return max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)


def within(size: Size, side: int) -> Size:
    """`size`, shrunk if need be so that its long side is at most `side`."""
    return scaled(size, min(side / max(size), 1))
