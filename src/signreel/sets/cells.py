"""Convert one clip's value in one column between its stored form and a cell, which is an Arrow array of length 1.

The stored form is made of Python scalars, lists and dicts. Nested lists of numbers are the exception: they are
converted as whole NumPy arrays, since a Python object for each number in a clip's landmarks would cost more than the
clip's frames do.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa


def _innermost(arrow_type: pa.DataType) -> tuple[pa.DataType, int]:
    """Return the type of the innermost elements of a nested list type, and the depth of the nesting."""
    levels = 0
    while pa.types.is_list(arrow_type):
        arrow_type = arrow_type.value_type
        levels += 1
    return arrow_type, levels


def _is_array(arrow_type: pa.DataType) -> bool:
    """Say whether the type is an array, which in this module means numbers in two or more levels of lists."""
    member, levels = _innermost(arrow_type)
    return levels > 1 and pa.types.is_primitive(member)


def _holds_arrays(arrow_type: pa.DataType) -> bool:
    """Say whether the type is a struct with an array among its fields, at any depth."""
    if not pa.types.is_struct(arrow_type):
        return False
    return any(_is_array(field.type) or _holds_arrays(field.type) for field in arrow_type)


def float_arrays(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[str]:
    """Yield the Parquet column path of each float32 or float64 array among `fields`, including those inside structs."""
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from float_arrays(field.type, f"{prefix}{field.name}.")
        elif _is_array(field.type):
            member, levels = _innermost(field.type)
            if member in (pa.float32(), pa.float64()):
                yield ".".join([prefix + field.name, *("list.element" for _ in range(levels))])


def _even_offsets(list_count: int, length: int) -> pa.Array:
    """Return the Arrow offsets of `list_count` consecutive lists that each have `length` elements."""
    return pa.array(np.arange(list_count + 1, dtype=np.int32) * length)


def _array_cell(array: np.ndarray) -> pa.Array:
    """Wrap an array's numbers in one level of lists for each axis, from the last axis outwards."""
    cell = pa.array(array.ravel())
    for axis in reversed(range(array.ndim)):
        list_count = math.prod(array.shape[:axis])
        cell = pa.ListArray.from_arrays(_even_offsets(list_count, array.shape[axis]), cell)
    return cell


def to_cell(stored: Any, arrow_type: pa.DataType) -> pa.Array | pa.ChunkedArray:
    """Return a stored value as a cell of this type. If `stored` is already a cell, from a shard, return it as is."""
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
        list_count = len(values)
        # `.values` ignores any slicing. That is safe here, since a cell is a whole row group and not a slice of one.
        members = values.values
        length = len(members) // list_count if list_count else 0
        if list_count > 1 and not values.offsets.equals(_even_offsets(list_count, length)):
            return cell[0].as_py()
        shape.append(length)
        values = members
    return values.to_numpy(zero_copy_only=False).reshape(shape)


def from_cell(cell: pa.ChunkedArray) -> Any:
    """Return the stored form of the value in a cell."""
    if _holds_arrays(cell.type):
        return {field.name: from_cell(inner) for field, inner in zip(cell.type, cell.flatten(), strict=True)}
    return _array_in(cell) if _is_array(cell.type) else cell[0].as_py()
