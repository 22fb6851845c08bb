"""Convert one clip's value of one column between its stored form and an Arrow cell, which is an array of length 1.

Nested lists of numbers pass as whole NumPy arrays, since a Python object for each number of a clip's landmarks would
cost more than its frames do.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa


def _innermost(arrow_type: pa.DataType) -> tuple[pa.DataType, int]:
    """Return the type that some nested lists hold, and the number of their levels."""
    levels = 0
    while pa.types.is_list(arrow_type):
        arrow_type = arrow_type.value_type
        levels += 1
    return arrow_type, levels


def _is_array(arrow_type: pa.DataType) -> bool:
    """Say whether the type is lists of lists of numbers."""
    member, levels = _innermost(arrow_type)
    return levels > 1 and pa.types.is_primitive(member)


def _holds_arrays(arrow_type: pa.DataType) -> bool:
    """Say whether the type is a struct with an array among its fields, at any depth."""
    if not pa.types.is_struct(arrow_type):
        return False
    return any(_is_array(field.type) or _holds_arrays(field.type) for field in arrow_type)


def float_arrays(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[str]:
    """Yield Parquet's name for each array of float32 or float64 among `fields`, or in their structs."""
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from float_arrays(field.type, f"{prefix}{field.name}.")
        elif _is_array(field.type):
            member, levels = _innermost(field.type)
            if member in (pa.float32(), pa.float64()):
                yield ".".join([prefix + field.name, *("list.element" for _ in range(levels))])


def _even_offsets(lists: int, length: int) -> pa.Array:
    """Return the offsets of this many lists that all have the same length."""
    return pa.array(np.arange(lists + 1, dtype=np.int32) * length)


def _array_cell(array: np.ndarray) -> pa.Array:
    """Wrap an array's numbers in one level of lists for each axis, from the last axis outwards."""
    cell = pa.array(array.ravel())
    for axis in reversed(range(array.ndim)):
        lists = math.prod(array.shape[:axis])
        cell = pa.ListArray.from_arrays(_even_offsets(lists, array.shape[axis]), cell)
    return cell


def to_cell(stored: Any, arrow_type: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """Return a stored value as a cell of this type. A cell that was read from a shard stays as it is."""
    if isinstance(stored, pa.ChunkedArray):
        return stored
    if isinstance(stored, np.ndarray):
        return _array_cell(stored)
    if isinstance(stored, dict) and _holds_arrays(arrow_type):
        cells = [to_cell(stored[field.name], field.type) for field in arrow_type]
        return pa.StructArray.from_arrays(cells, fields=list(arrow_type))
    return pa.array([stored], arrow_type)


def _array_in(cell: pa.ChunkedArray) -> Any:
    """Return nested lists of numbers as an array, or as Python lists if their lengths differ."""
    values = cell.chunk(0)
    shape = []
    while pa.types.is_list(values.type):
        lists = len(values)
        members = values.values  # a cell is all of its row group, so these belong to no other clip
        length = len(members) // lists if lists else 0
        if lists > 1 and not values.offsets.equals(_even_offsets(lists, length)):
            return cell[0].as_py()
        shape.append(length)
        values = members
    return values.to_numpy(zero_copy_only=False).reshape(shape)


def from_cell(cell: pa.ChunkedArray) -> Any:
    """Return the stored form of the value in a cell."""
    if _holds_arrays(cell.type):
        return {field.name: from_cell(inner) for field, inner in zip(cell.type, cell.flatten(), strict=True)}
    return _array_in(cell) if _is_array(cell.type) else cell[0].as_py()
