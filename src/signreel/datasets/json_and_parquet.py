"""Read the rows of a table that is a JSON list of objects, JSON Lines or Parquet.

A JSON list and a Parquet file have no lines, so their rows are numbered from 1 as if each had a line of its own.
"""

import io
import json
import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from signreel import storage
from signreel.datasets.cells import NumberedRows, column_name
from signreel.errors import UsageError

_OBJECTS_ON_TWO_LINES = re.compile(r"\s*\{.*\}\s*\n\s*\{")


def _object_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return a JSON object as a dict. Raise ValueError if a name has two values, since one would be lost."""
    values = dict(pairs)
    if len(values) < len(pairs):
        for name, value in pairs:
            if value != values[name]:
                raise ValueError(f"an object has two values for {name!r}")
    return values


_JSON_DECODER = json.JSONDecoder(object_pairs_hook=_object_without_repeats)


def parse_json(text: str, where: str) -> Any:
    """Parse a user's JSON `text`. If it is not valid, raise a UsageError whose message starts with `where`."""
    try:
        value = _JSON_DECODER.decode(text)
        # JSON can hold a lone surrogate, which cannot be stored as UTF-8. Encoding such text raises a ValueError.
        json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{where}: not valid JSON ({error})") from error
    return value


def json_rows(location: str, content: str) -> NumberedRows:
    """Yield the rows in `content`, which is the text of the JSON or JSON Lines file at `location`."""
    # People often have pandas write JSON Lines to a file that is named .json.
    is_one_list = location.lower().endswith(".json") and not _OBJECTS_ON_TWO_LINES.match(content)
    if is_one_list:
        objects = parse_json(content, location)
        if not isinstance(objects, list) or not all(isinstance(row, dict) for row in objects):
            raise UsageError(f"{location} must be a JSON list with an object for each clip")
        for line, row in enumerate(objects, start=1):
            yield line, _by_column_name(row, location, line)
    else:
        for line, text in enumerate(io.StringIO(content, newline=None), start=1):
            if text.strip():
                row = parse_json(text, f"{location}, line {line}")
                yield line, _by_column_name(row, location, line)


def parquet_rows(location: str) -> NumberedRows:
    """Yield the rows of a Parquet file, which is read a batch at a time."""
    try:
        with storage.open_file(location) as file:
            batches = map(_with_wide_floats, pq.ParquetFile(file).iter_batches())
            rows = (row for batch in batches for row in batch.to_pylist())
            for line, row in enumerate(rows, start=1):
                yield line, _by_column_name(row, location, line)
    except pa.ArrowException as error:
        raise UsageError(f"{location} cannot be read as Parquet: {error}") from error


def _with_wide_floats(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Convert 32-bit floats to 64 bits by way of their decimal text.

    A direct cast would turn a start of 0.2 into 0.200000003, and the clip would miss its frame at 0.2 s.
    """
    for index, field in enumerate(batch.schema):
        if pa.types.is_float32(field.type):
            digits = batch.column(index).cast(pa.string())
            batch = batch.set_column(index, field.name, digits.cast(pa.float64()))
    return batch


def _by_column_name(row: object, location: str, line: int) -> dict[str, Any]:
    """Return a row's cells by column name. Raise UsageError if the row is not an object, or if two names clash."""
    if not isinstance(row, Mapping):
        raise UsageError(f"{location}, line {line}: each line must be a JSON object")
    cells = {column_name(heading): cell for heading, cell in row.items()}
    if len(cells) < len(row):
        raise UsageError(f"{location}, line {line}: two columns have the same name")
    return cells
