"""A table of clips: CSV, TSV, Excel, JSON, JSON Lines or Parquet.

It needs a `path` column, and may have `id`, `label`, `split`, `signer`, `start` and `end`, the last two in
any usual spelling. Others go in `extra`, and `x0`, `y0`, `x1` and `y1` there are a box around the signer.
"""

import io
import json
import math
import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from signreel import storage
from signreel.datasets.download import Download
from signreel.datasets.record import (
    CORNERS,
    ClipRecord,
    Corpus,
    as_extra,
    as_name,
    cell_text,
    composed,
    signer_box,
    span_id,
)
from signreel.datasets.sheets import NoHeader, Sheet, column_name, read_text
from signreel.datasets.span_columns import SPAN_COLUMNS, SpanReader, check_unread_times, with_unit
from signreel.errors import UsageError
from signreel.wording import counted, some

TABLE_NAME = r".*\.(csv|tsv|txt|tab|xlsx|xlsm|json|jsonl|ndjson|parquet)"

Rows = Iterable[tuple[int, dict[str, Any]]]

_COLUMNS = ("path", "id", "label", "split", "signer", *SPAN_COLUMNS, *CORNERS)
_LIKE_A_LABEL = re.compile("label|gloss|text|word|sentence|trans|class|sign$|key|name")
_LIKE_A_PATH = ("path", "file", "video")


def _chosen_columns(text: str | Mapping[str, str] | None) -> dict[str, str]:
    """`--columns`, as the table's heading for each of our names."""
    pairs = (
        text.items() if isinstance(text, Mapping) else (p.partition("=")[::2] for p in text.split(",")) if text else ()
    )
    chosen: dict[str, str] = {}
    for ours, theirs in ((column_name(ours), column_name(theirs)) for ours, theirs in pairs):
        if ours not in _COLUMNS or not theirs or chosen.setdefault(with_unit(ours, theirs), theirs) != theirs:
            form = f"NAME=HEADING pairs such as path=video,label=text, with each NAME once, of {', '.join(_COLUMNS)}"
            raise UsageError(f"--columns takes {form}; not {text!r}")
    return chosen


def likely_path(columns: Collection[str]) -> str | None:
    return next((name for word in _LIKE_A_PATH for name in columns if word in name), None)


def renamed(row: Mapping[str, Any], columns: Mapping[str, str]) -> dict[str, Any]:
    """`columns` gives the row's own name for each of ours. A column whose name is taken is kept as `table_<name>`."""
    theirs = columns.values()
    others = {f"table_{name}" if name in columns else name: cell for name, cell in row.items() if name not in theirs}
    return others | {ours: row.get(name) for ours, name in columns.items()}


def _open(location: str, needed: list[str]) -> tuple[list[str], Rows, str]:
    """The table's columns, rows and delimiter."""
    rows: Callable[[], Rows]
    if location.lower().endswith(".parquet"):
        rows, most = partial(_parquet_rows, location), 1
    elif location.lower().endswith((".json", ".jsonl", ".ndjson")):
        rows, most = partial(_json_rows, location, read_text(location)), None  # an object may leave out what it lacks
    else:
        sheet = Sheet(location, needed)
        return sheet.columns, sheet, sheet.delimiter
    columns = list(dict.fromkeys(name for _, row in islice(rows(), most) for name in row))
    if columns and not set(needed) <= set(columns):
        raise NoHeader(location, needed, columns)
    return columns, rows(), ","


def read_table(download: Download) -> Corpus:
    location, chosen = download.source, _chosen_columns(download.options.columns)
    if download.entry.is_folder:
        raise UsageError(f"{location} is a folder; give the table itself as SOURCE")
    try:
        columns, rows, delimiter = _open(location, list(dict.fromkeys({"path": "path", **chosen}.values())))
    except NoHeader as error:
        example = shlex.quote(f"path={likely_path(error.found) or 'HEADING'},label=HEADING")
        raise UsageError(f"{error}; say which is which, as in --columns {example}") from None
    strays = rows.strays if isinstance(rows, Sheet) else []
    if chosen:
        columns = list(renamed(dict.fromkeys(columns), chosen))
        rows = ((line, renamed(row, chosen)) for line, row in rows)
    clips = list(table_records(location, rows, delimiter, columns, chosen))
    notes = check_unread_times(location, columns, clips)
    if strays:
        notes.append(f"passed over {counted(len(strays), 'cell')} outside the table: {some(strays)}")
    if "label" not in columns and (others := [name for name in columns if _LIKE_A_LABEL.search(name)]):
        notes.append(f"the table has no label column; to use one of {some(others, 6)}, add --columns label=HEADING")
    return Corpus(download.root, clips, notes=notes)


def _by_column(location: str, line: int, row: object) -> tuple[int, dict[str, Any]]:
    if not isinstance(row, Mapping):
        raise UsageError(f"{location}, line {line}: each line must be a JSON object")
    named = {column_name(name): value for name, value in row.items()}
    if len(named) < len(row):
        raise UsageError(f"{location}, line {line}: two columns have the same name")
    return line, named


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Python would keep the last of two values that have one name."""
    values = dict(pairs)
    if len(values) < len(pairs):
        for name, value in pairs:
            if value != values[name]:
                raise ValueError(f"an object has two values for {name!r}")
    return values


_JSON_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def parse_json(text: str, where: str) -> Any:
    try:
        value = _JSON_DECODER.decode(text)
        json.dumps(value, ensure_ascii=False).encode()  # JSON can spell half a character, and Parquet cannot
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{where}: not valid JSON ({error})") from error
    return value


def _json_rows(location: str, content: str) -> Rows:
    """In a list, the objects are numbered as if each had a line."""
    if location.lower().endswith(".json") and not re.match(r"\s*\{.*\}\s*\n\s*\{", content):  # pandas names lines so
        objects = parse_json(content, location)
        if not isinstance(objects, list) or not all(isinstance(each, dict) for each in objects):
            raise UsageError(f"{location} must be a JSON list with an object for each clip")
        yield from (_by_column(location, number, row) for number, row in enumerate(objects, start=1))
        return
    for line, text in enumerate(io.StringIO(content, newline=None), start=1):
        if text.strip():
            yield _by_column(location, line, parse_json(text, f"{location}, line {line}"))


def json_rows(location: str) -> Rows:
    return _json_rows(location, read_text(location))


def _as_written(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Widen 32-bit floats by way of their digits, or a start of 0.2 would be 0.200000003 and miss that frame."""
    for at, field in enumerate(batch.schema):
        if pa.types.is_float32(field.type):
            batch = batch.set_column(at, field.name, batch.column(at).cast(pa.string()).cast(pa.float64()))
    return batch


def _parquet_rows(location: str) -> Rows:
    try:
        with storage.open_file(location) as file:
            rows = (row for batch in pq.ParquetFile(file).iter_batches() for row in _as_written(batch).to_pylist())
            for line, row in enumerate(rows, start=1):
                yield _by_column(location, line, row)
    except pa.ArrowException as error:
        raise UsageError(f"{location} cannot be read as Parquet: {error}") from error


def _is_empty(cell: object) -> bool:
    return cell is None or cell == "" or (isinstance(cell, float) and math.isnan(cell))


def media_path(text: str) -> str:
    if text.startswith("file://"):
        return storage.locate(text)
    return posixpath.normpath(text.replace("\\", "/")) if storage.is_local(text) else storage.locate(text)


def table_records(
    location: str,
    rows: Rows,
    delimiter: str = ",",
    columns: Collection[str] = ("start", "end", *CORNERS),
    chosen: Collection[str] = (),
) -> Iterator[ClipRecord]:
    """Records from rows that have a table's columns. A corpus's reader renames its own columns to these.

    Spans are looked for only among `columns`, so that a corpus's own `start_time` stays in `extra`.
    """
    spans, has_box = SpanReader(location, columns, delimiter, chosen), set(CORNERS) <= set(columns)
    # A million rows repeat few paths, labels and signers.
    path_of, name_of = cache(media_path), cache(as_name)
    for line, row in rows:
        try:
            if not (path := cell_text(row.pop("path", None), "path")):
                if all(map(_is_empty, row.values())):
                    continue
                raise ValueError("the path is empty")
            path = path_of(path)
            start, end = spans.take(row, line)
            box = signer_box(row) if has_box else None
            clip_id = cell_text(row.pop("id", None), "id") or span_id(path, start, end)
            split = name_of(cell_text(row.pop("split", None), "split"))
            label = name_of(cell_text(row.pop("label", None), "label"))
            signer = name_of(cell_text(row.pop("signer", None), "signer"))
        except (ValueError, UsageError) as error:
            raise UsageError(f"{location}, line {line}: {error}") from error
        yield ClipRecord(
            id=composed(clip_id),
            split=split or "train",
            label=label,
            path=path,
            signer=signer or None,
            extra=as_extra(row),
            start=start,
            end=end,
            line=line,
            box=box,
        )
    spans.check()


def records_in(tables: Iterable[str], rows_of: Callable[[str], Rows]) -> list[ClipRecord]:
    """Of a corpus that has several tables."""
    return [clip for table in tables for clip in table_records(table, rows_of(table))]
