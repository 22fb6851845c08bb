"""Read a NumPy `.npy` array of (frames, points, coordinates), which cannot say in what order its points are."""

import math
from tokenize import TokenError
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from signreel.media.frames import check_length
from signreel.media.landmark_files.base import (
    IRIS_POINTS,
    PLACES,
    LandmarkFile,
    check_ends_at,
    no_points,
    read_frames,
    unreadable,
)
from signreel.vision.landmarks.points import PARTS


class Order(NamedTuple):
    """An order says which parts an array has one after another, and which shapes one frame of it may have."""

    parts: tuple[str, ...]
    shapes: tuple[tuple[int, int], ...]


ORDERS = {
    "asl-citizen": Order(("body", "right_hand", "left_hand", "face"), ((543, 2),)),
    "sem-lex": Order(("face", "body", "left_hand", "right_hand"), ((553, 3),)),
    "kaggle": Order(("face", "left_hand", "body", "right_hand"), ((543, 2), (543, 3))),
    "holistic": Order(("body", "face", "left_hand", "right_hand"), ((543, 2), (543, 3), (553, 2), (553, 3))),
}


def unknown_order() -> str:
    """Return the message for arrays whose order nobody has stated, which lists the choices."""
    choices = "; ".join(f"{name} ({', '.join(order.parts)})" for name, order in ORDERS.items())
    return f"an .npy array does not say in what order its points are; choose with --landmark-format: {choices}"


class ArrayFile(LandmarkFile):
    """An array has its points as fractions of the frame, and zeros or NaN for a part that was not found."""

    def __init__(self, file: IO[bytes], order_name: str | None) -> None:
        if order_name is None:
            raise unreadable(unknown_order())
        self._file = file
        self._order = ORDERS[order_name]
        self.description = f"an .npy array in the order {order_name}"
        shape, self._is_fortran, self._dtype = _read_header(file)
        self._data_offset = file.tell()
        if shape[1:] not in self._order.shapes:
            wanted = " or ".join(f"(frames, {points}, {axes})" for points, axes in self._order.shapes)
            raise unreadable(f"its shape is {shape}, and the order {order_name} has {wanted}")
        self.frame_count, *self._frame_shape = shape
        data_end = self._data_offset + math.prod(shape) * self._dtype.itemsize
        check_ends_at(file, data_end, self.frame_count)
        self.has_depth = shape[-1] == 3

    def read(self, frames: range) -> np.ndarray:
        array = self._read_frames(frames)
        _, point_count, axes = array.shape
        points = no_points(len(frames))
        first = 0
        for part in self._order.parts:
            given = array[:, first : first + PARTS[part]]
            is_found = (given != 0).any(axis=(1, 2))
            points[is_found, PLACES[part], :axes] = given[is_found]
            has_irises = part == "face" and point_count > sum(PARTS.values())
            first += PARTS[part] + IRIS_POINTS if has_irises else PARTS[part]
        return points

    def _read_frames(self, frames: range) -> np.ndarray:
        if self._is_fortran:  # a frame's values lie all over such a file
            check_length(self.frame_count)
            self._file.seek(0)
            return npy.read_array(self._file, allow_pickle=False)[frames.start : frames.stop]
        return read_frames(self._file, self._data_offset, frames, self._frame_shape, self._dtype)


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return an array's shape, whether it is in Fortran's order, and its type, which must be floats."""
    try:
        if npy.read_magic(file) != (1, 0):  # later versions are for records with very many fields
            raise ValueError
        shape, is_fortran, dtype = npy.read_array_header_1_0(file)
    except (ValueError, SyntaxError, TokenError, TypeError) as error:
        raise unreadable("it is cut short, damaged or not an .npy array of numbers") from error
    if dtype.hasobject:
        raise unreadable("it holds pickled Python objects, which are never loaded; save it as an array of floats")
    if dtype.kind != "f":
        raise unreadable(f"it holds {dtype.name}, and not floats")
    return shape, is_fortran, dtype
