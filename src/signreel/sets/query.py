"""`--where`: an SQL condition on a set's small columns and on `extra`. DuckDB runs it, with no access to files."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from signreel.errors import UsageError
from signreel.sets.columns import Column, Row

_SMALL_CODECS = ("json", "box", "source", "scene")
_NUMBER = "__signreel_row"
# Without external access, DuckDB would still read its temporary directory and the files named like its database.
_SEAL = """
    SET temp_directory = '';
    SET autoload_known_extensions = false;
    SET enable_external_access = false;
    SET disabled_filesystems = 'LocalFileSystem';
    SET lock_configuration = true;
"""


def is_small(column: Column) -> bool:
    return column.dtype in _SMALL_CODECS if column.codec else len(column.shape) <= 1


def named_in(where: str, columns: Sequence[Column]) -> list[Column]:
    """The small columns that the condition may use. The others need not be read."""
    words = set(re.findall(r"\w+", where.lower()))
    return [column for column in columns if is_small(column) and column.name.lower() in words]


def _typed(values: list[Any]) -> pa.Array:
    """A table's cells are all text, so those of one column count as numbers if all are. `007` stays a name."""
    texts = [each if isinstance(each, str | None) else json.dumps(each) for each in values]
    array = pa.array([text or None for text in texts], pa.string())
    if not any(re.match(r"0\d|0x|[a-zA-Z]", text) for text in texts if text) and array.null_count < len(array):
        for kind in (pa.int64(), pa.float64()):
            with suppress(pa.ArrowInvalid):
                return array.cast(kind)
    return array


def _table(rows: Sequence[Row], columns: Sequence[Column]) -> pa.Table:
    """Each key of `extra` is a field of it, and a column too unless the set has one of that name."""
    extras = [json.loads(row.get("extra") or "{}") for row in rows]
    spellings = {key.lower(): key for extra in extras for key in extra if key}  # SQL knows no case
    lowered = [{key.lower(): value for key, value in extra.items()} for extra in extras]
    fields = {spelled: _typed([extra.get(key) for extra in lowered]) for key, spelled in spellings.items()}
    table = {c.name: pa.array([row.get(c.name) for row in rows], c.arrow) for c in columns if c.name != "extra"}
    if fields:
        table["extra"] = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    taken = {name.lower() for name in table}
    return pa.table(table | {key: values for key, values in fields.items() if key.lower() not in taken})


def evaluate(where: str, rows: Sequence[Row], columns: Sequence[Column]) -> list[bool | None]:
    """For each row, whether it meets the condition: None where that rests on a value that it lacks."""
    import duckdb

    table = _table(rows, list(filter(is_small, columns)))
    try:
        with duckdb.connect() as database:
            database.execute(_SEAL)
            # A window function may give the rows in another order.
            numbered = database.from_arrow(table.append_column(_NUMBER, pa.array(range(len(rows)), pa.int64())))
            result = numbered.select(duckdb.ColumnExpression(_NUMBER), duckdb.SQLExpression(where))
            if [str(kind) for kind in result.types[1:]] != ["BOOLEAN"]:
                raise ValueError("it is not a condition")
            answers = dict(result.fetchall())
            if len(answers) != len(rows):
                raise ValueError("it must be true or false of each clip")
    except (duckdb.Error, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(f"--where fails ({cause:.200}); the columns are {', '.join(table.column_names)}") from None
    return [answers[number] for number in range(len(rows))]
