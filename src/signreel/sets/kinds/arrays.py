"""Define the kinds of column that hold numbers or texts, as scalars or as lists nested once per dimension."""

import math
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from signreel.sets.kinds.base import Feature, Features, Kind, Shape
from signreel.settings import Settings

NUMBER_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 float16 float32 float64".split()


def fits(actual: tuple[int, ...], declared: Shape) -> bool:
    """Say whether an array's shape is the declared one, in which None allows any length."""
    if len(actual) != len(declared):
        return False
    return all(wanted in (None, length) for wanted, length in zip(declared, actual, strict=True))


class _ArrayKind(Kind):
    """The base of NumberKind and TextKind, with the Arrow layout and the validation that they share."""

    is_declarable = True

    @property
    def arrow(self) -> pa.DataType:
        nested = pa.type_for_alias(self.dtype)
        for _ in self.shape:
            nested = pa.list_(nested)
        return nested

    @property
    def is_small(self) -> bool:
        return len(self.shape) <= 1

    def _checked_array(self, value: Any, numpy_kinds: str) -> np.ndarray:
        """Return `value` as an array. It must have the declared shape, and a `dtype.kind` among `numpy_kinds`."""
        given = np.asarray(value)
        if given.shape == (0,) and self.shape[:1] == (None,):  # an empty list has lost its inner dimensions
            given = given.reshape([length or 0 for length in self.shape])
        if not fits(given.shape, self.shape):
            raise ValueError(f"has the shape {given.shape}, and was declared with {self.shape}")
        if given.size and given.dtype.kind not in numpy_kinds:
            raise ValueError(f"is {value!r:.40}, and was declared as {self.dtype}")
        return given


class NumberKind(_ArrayKind):
    """This kind holds a number or an array, of one of the NUMBER_TYPES."""

    max_axes = 8

    def features(self, settings: Settings) -> Features:
        return Feature(self.dtype, self.shape)

    @property
    def croissant_type(self) -> str | None:
        if len(self.shape) > 1:
            return None
        return {"b": "Boolean", "f": "Float"}.get(np.dtype(self.dtype).kind, "Integer")

    def encode(self, value: Any) -> Any:
        """Convert the value to the declared type, and refuse it if that changes it by more than rounding."""
        given = self._checked_array(value, "biuf")
        with np.errstate(invalid="ignore", over="ignore"):
            array = given.astype(self.dtype, order="C")
        is_changed = np.isinf(array) != np.isinf(given) if array.dtype.kind == "f" else array != given
        if is_changed.any():
            raise ValueError(f"has values that {self.dtype} cannot hold")
        return array if self.shape else array.item()

    def decode(self, stored: Any) -> Any:
        if not self.shape:
            return stored
        array = np.array(stored, self.dtype)
        # An empty list has lost its inner dimensions, so they are taken from the declared shape.
        lengths = zip_longest(self.shape, array.shape, fillvalue=0)
        return array.reshape([declared or actual for declared, actual in lengths])

    def item(self, stored: Any) -> Any:
        return np.asarray(self.decode(stored), self.dtype)

    def export(self, stored: Any) -> Any:
        return math.nan if stored is None else self.decode(stored)


class TextKind(_ArrayKind):
    """This kind holds a text or a list of texts."""

    def features(self, settings: Settings) -> Features:
        return Feature("string", is_sequence=bool(self.shape))

    @property
    def croissant_type(self) -> str | None:
        return "Text"

    def encode(self, value: Any) -> Any:
        return self._checked_array(value, "U").tolist()

    def export(self, stored: Any) -> Any:
        return "" if stored is None else stored


def array_kind(dtype: str, shape: Shape = ()) -> Kind:
    """Return the kind for numbers or texts of this dtype."""
    return TextKind(dtype, shape) if dtype == "string" else NumberKind(dtype, shape)
