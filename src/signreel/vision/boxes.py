"""Work with boxes, which are (x0, y0, x1, y1) in pixels, and with sizes, which are (width, height)."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

import numpy as np

Box = tuple[float, float, float, float]
Size = tuple[int, int]
_Group = TypeVar("_Group", bound=Hashable)


def as_box(values: Iterable[float]) -> Box:
    """Return any four numbers, such as a row of an array, as a box of Python floats."""
    x0, y0, x1, y1 = map(float, values)
    return x0, y0, x1, y1


def whole_frame(size: Size) -> Box:
    """Return the box that covers a frame of this size."""
    return 0.0, 0.0, float(size[0]), float(size[1])


def centre(box: Box) -> tuple[float, float]:
    """Return the x and y of the middle of a box."""
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def centres(boxes: np.ndarray) -> np.ndarray:
    """Return the (N, 2) middles of (N, 4) boxes."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def extent(box: Box) -> tuple[float, float]:
    """Return the width and height of a box."""
    return box[2] - box[0], box[3] - box[1]


def long_side(box: Box) -> float:
    """Return the greater of a box's width and height."""
    return max(extent(box))


def contains(box: Box, point: tuple[float, float]) -> bool:
    """Return whether an (x, y) point lies in a box or on its edge."""
    return box[0] <= point[0] <= box[2] and box[1] <= point[1] <= box[3]


def around(point: tuple[float, float], width: float, height: float) -> Box:
    """Return the box of this width and height whose middle is at `point`."""
    x, y = point[0], point[1]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def below_face(face: Box, *, drop: float, width: float, height: float) -> Box:
    """Return a box whose middle lies `drop` below the middle of a `face`, such as a box around the chest.

    `drop`, `width` and `height` are multiples of the long side of the face's box.
    """
    x, y = centre(face)
    side = long_side(face)
    return around((x, y + drop * side), width * side, height * side)


def grown(box: Box, factor: float) -> Box:
    """Return the box with the same middle whose sides are `factor` times as long."""
    width, height = extent(box)
    return around(centre(box), width * factor, height * factor)


def union(*boxes: Box) -> Box:
    """Return the smallest box that holds all of these."""
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


def mean_boxes(grouped: Iterable[tuple[_Group, Box]]) -> dict[_Group, Box]:
    """Return the mean box of each group, given (group, box) pairs. The order of the pairs has no effect on rounding."""
    boxes_by_group = defaultdict(list)
    for group, box in grouped:
        boxes_by_group[group].append(box)
    means = {}
    for group, boxes in boxes_by_group.items():
        means[group] = as_box(math.fsum(edges) / len(boxes) for edges in zip(*boxes, strict=True))
    return means


def on_pixels(box: Box) -> Box:
    """Return the nearest box whose corners are whole numbers. A square stays a square, and no side is under 1."""
    width, height = (max(round(side), 1) for side in extent(box))
    x, y = centre(box)
    x0 = round(x - width / 2)
    y0 = round(y - height / 2)
    return as_box([x0, y0, x0 + width, y0 + height])


def areas(boxes: np.ndarray) -> np.ndarray:
    """Return the area of each box in a (..., 4) array."""
    return (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1)


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the area in which two boxes intersect, for arrays of boxes that broadcast together."""
    top_lefts = np.maximum(first[..., :2], second[..., :2])
    bottom_rights = np.minimum(first[..., 2:], second[..., 2:])
    return (bottom_rights - top_lefts).clip(0).prod(axis=-1)


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (N, M) intersection over union of every pair of (N, 4) and (M, 4) boxes.

    Either argument may be a single (4,) box.
    """
    first = first.reshape(-1, 1, 4)
    second = second.reshape(1, -1, 4)
    intersections = shared_areas(first, second)
    unions = areas(first) + areas(second) - intersections
    return intersections / np.maximum(unions, 1e-9)


def size_of(image: np.ndarray) -> Size:
    """Return the width and height of an (H, W) or (H, W, C) image."""
    return image.shape[1], image.shape[0]


def scaled(size: Size, factor: float) -> Size:
    """Return `size` times `factor` in whole pixels, with no side under 1."""
    return max(round(size[0] * factor), 1), max(round(size[1] * factor), 1)


def within(size: Size, side: int) -> Size:
    """Return `size`, shrunk if need be so that its long side is at most `side`."""
    return scaled(size, min(side / max(size), 1))
