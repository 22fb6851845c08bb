"""Evaluate the `--where` option, an SQL condition that selects clips. DuckDB runs it, with no access to files.

A condition may use a set's small columns, which are those that are cheap to read for every clip, such as `label`. It
may also use the keys of `extra`, a JSON column that holds any other columns from the corpus's own table.
"""

import json
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyarrow as pa

from signreel.errors import UsageError
from signreel.sets.columns import Column, Row

_ROW_NUMBER = "__signreel_row"
# This matches texts such as 007, 0x1f or inf, which should stay texts although Arrow could parse them as numbers.
_NAME_LIKE = re.compile(r"0\d|0x|[a-zA-Z]")
# Turning off `enable_external_access` is not enough: DuckDB could still read its temporary directory, and any files
# that are named like its database.
_SANDBOX_SQL = """
    SET temp_directory = '';
    SET autoload_known_extensions = false;
    SET enable_external_access = false;
    SET disabled_filesystems = 'LocalFileSystem';
    SET lock_configuration = true;
"""


def named_in(where: str, columns: Sequence[Column]) -> list[Column]:
    """Return the small columns whose names are in the condition. The others need not be read."""
    words = set(re.findall(r"\w+", where.lower()))
    return [column for column in columns if column.kind.is_small and column.name.lower() in words]


def _as_numbers_or_texts(values: list[Any]) -> pa.Array:
    """Return the values that one key of `extra` has in all the clips, as an Arrow array.

    A corpus's table gives even its numbers as text. So the array holds numbers if every non-empty value parses as a
    number, and otherwise it holds texts.
    """
    texts = [value if isinstance(value, str | None) else json.dumps(value) for value in values]
    array = pa.array([text or None for text in texts], pa.string())
    filled = [text for text in texts if text]
    if filled and not any(map(_NAME_LIKE.match, filled)):
        for number_type in (pa.int64(), pa.float64()):
            with suppress(pa.ArrowInvalid):
                return array.cast(number_type)
    return array


def extra_fields(texts: Sequence[str | None]) -> dict[str, pa.Array]:
    """Return an array for each key in the clips' `extra`. Keys that differ only in case are one key to SQL."""
    extras: list[dict[str, Any]] = [json.loads(text) if text and text != "{}" else {} for text in texts]
    spellings = {key.lower(): key for extra in extras for key in extra if key}
    lowered = [{key.lower(): value for key, value in extra.items()} for extra in extras]
    return {spelled: _as_numbers_or_texts([extra.get(key) for extra in lowered]) for key, spelled in spellings.items()}


def _for_duckdb(arrow_type: pa.DataType) -> pa.DataType:
    """Return the type with float32 in place of float16, since DuckDB refuses a table that has float16."""
    if pa.types.is_list(arrow_type):
        return pa.list_(_for_duckdb(arrow_type.value_type))
    if pa.types.is_struct(arrow_type):
        return pa.struct({field.name: _for_duckdb(field.type) for field in arrow_type})
    return pa.float32() if arrow_type == pa.float16() else arrow_type


def type_of(column: Column) -> pa.DataType:
    """Return the type in which a condition sees a small column."""
    return _for_duckdb(column.kind.arrow)


def as_table(columns: Mapping[str, pa.Array], fields: Mapping[str, pa.Array]) -> pa.Table:
    """Return the table that a condition sees. A field of `extra` is a column too, unless the set has its name."""
    arrays = dict(columns)
    if fields:
        arrays["extra"] = pa.StructArray.from_arrays(list(fields.values()), list(fields))
    taken = {name.lower() for name in arrays}
    return pa.table(arrays | {key: values for key, values in fields.items() if key.lower() not in taken})


def evaluate(where: str, rows: Sequence[Row], columns: Sequence[Column]) -> list[bool | None]:
    """Say of each row whether it meets the condition. The answer is None if it depends on a value that is null."""
    arrays = {
        column.name: pa.array([row.get(column.name) for row in rows], type_of(column))
        for column in columns
        if column.kind.is_small and column.name != "extra"
    }
    table = as_table(arrays, extra_fields([row.get("extra") for row in rows]))
    return evaluate_table(where, table).to_pylist()


@contextmanager
def _sandbox(most_seconds: float | None) -> Iterator[Any]:
    """Open a database that reaches no file, and that interrupts its query once `most_seconds` have passed."""
    import duckdb

    with duckdb.connect() as database:
        database.execute(_SANDBOX_SQL)
        timer = threading.Timer(most_seconds or 0, database.interrupt)
        if most_seconds:
            timer.start()
        try:
            yield database
        finally:
            timer.cancel()


def evaluate_table(where: str, table: pa.Table, most_seconds: float | None = None) -> pa.ChunkedArray:
    """Answer as `evaluate` does, for a table from `as_table`. A condition that takes over `most_seconds` fails."""
    import duckdb

    # A window function may give the rows in another order, so each answer comes with its row's number.
    numbered = table.append_column(_ROW_NUMBER, pa.array(np.arange(len(table))))
    try:
        with _sandbox(most_seconds) as database:
            relation = database.from_arrow(numbered)
            result = relation.select(duckdb.ColumnExpression(_ROW_NUMBER), duckdb.SQLExpression(where))
            if [str(sql_type) for sql_type in result.types[1:]] != ["BOOLEAN"]:
                raise ValueError("it is not a condition")
            numbers, answers = result.limit(len(table) + 1).to_arrow_table().columns
        order = np.argsort(numbers.to_numpy())
        if not np.array_equal(numbers.to_numpy()[order], np.arange(len(table))):
            raise ValueError("it must be true or false of each clip")
    except duckdb.InterruptException:
        raise UsageError(f"--where takes more than {most_seconds} s; write a simpler condition") from None
    except (duckdb.Error, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(f"--where fails ({cause:.200}); the columns are {', '.join(table.column_names)}") from None
    return answers.take(order)
