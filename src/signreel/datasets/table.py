"""A table of clips: CSV, TSV, JSON Lines or Parquet.

It needs a `path` column, and may have `id`, `label`, `split`, `signer`, `start` and `end`, the last two in
any usual spelling. Others go in `extra`.
"""

import io
import json
import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from signreel import storage
from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord, Corpus, as_extra, composed
from signreel.datasets.sheets import Sheet, column_name, read_text
from signreel.datasets.span_columns import SpanReader, check_unread_times
from signreel.errors import UsageError
from signreel.media.video import without_video_extension

TABLE_NAME = r".*\.(csv|tsv|txt|tab|jsonl|ndjson|parquet)"

Rows = Iterable[tuple[int, dict[str, Any]]]


def read_table(download: Download) -> Corpus:
    location = download.source
    if download.entry.is_folder:
        raise UsageError(f"{location} is a folder; give the table itself as SOURCE")
    if location.lower().endswith(".parquet"):
        columns = _columns_of(islice(_parquet_rows(location), 1))
        records = table_records(location, _parquet_rows(location), columns=columns)
    elif location.lower().endswith((".jsonl", ".ndjson")):
        text = read_text(location)
        columns = _columns_of(_json_rows(location, text))  # a line may leave out what it has no value for
        records = table_records(location, _json_rows(location, text), columns=columns)
    else:
        sheet = Sheet(location, ["path"])
        columns = sheet.columns
        records = table_records(location, sheet, sheet.delimiter, columns)
    clips = list(records)
    return Corpus(download.media_root or download.folder, clips, notes=check_unread_times(location, columns, clips))


def _columns_of(rows: Rows) -> list[str]:
    return list(dict.fromkeys(name for _, row in rows for name in row))


def _by_column(location: str, line: int, row: object) -> tuple[int, dict[str, Any]]:
    if not isinstance(row, Mapping):
        raise UsageError(f"{location}, line {line}: each line must be a JSON object")
    named = {column_name(name): value for name, value in row.items()}
    if len(named) < len(row):
        raise UsageError(f"{location}, line {line}: two columns have the same name")
    return line, named


def _json_rows(location: str, content: str) -> Rows:
    for line, text in enumerate(io.StringIO(content, newline=None), start=1):
        if text.strip():
            try:
                row = json.loads(text)
                json.dumps(row, ensure_ascii=False).encode()  # JSON can spell half a character, and Parquet cannot
            except (ValueError, RecursionError) as error:
                raise UsageError(f"{location}, line {line}: not valid JSON ({error})") from error
            yield _by_column(location, line, row)


def _parquet_rows(location: str) -> Rows:
    try:
        with storage.open_file(location) as file:
            rows = (row for batch in pq.ParquetFile(file).iter_batches() for row in batch.to_pylist())
            for line, row in enumerate(rows, start=1):
                yield _by_column(location, line, row)
    except pa.ArrowException as error:
        raise UsageError(f"{location} cannot be read as Parquet: {error}") from error


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def media_path(text: str) -> str:
    if text.startswith("file://"):
        return storage.locate(text)
    return posixpath.normpath(text.replace("\\", "/")) if storage.is_local(text) else storage.locate(text)


def _default_id(path: str, start: float | None, end: float | None) -> str:
    name = without_video_extension(path)
    return name if not start and end is None else f"{name}@{start or 0:.10g}-" + ("" if end is None else f"{end:.10g}")


def table_records(
    location: str, rows: Rows, delimiter: str = ",", columns: Collection[str] = ("start", "end")
) -> Iterator[ClipRecord]:
    """Records from rows that have a table's columns. A corpus's reader renames its own columns to these.

    Spans are looked for only among `columns`, so that a corpus's own `start_time` stays in `extra`.
    """
    spans = SpanReader(location, columns, delimiter)
    for line, row in rows:
        try:
            if not (path := _text(row.pop("path", None))):
                raise ValueError("the path is empty")
            path = media_path(path)
            start, end = spans.take(row, line)
        except (ValueError, UsageError) as error:
            raise UsageError(f"{location}, line {line}: {error}") from error
        yield ClipRecord(
            id=composed(_text(row.pop("id", None)) or _default_id(path, start, end)),
            split=_text(row.pop("split", None)) or "train",
            label=composed(_text(row.pop("label", None))),
            path=path,
            signer=composed(_text(row.pop("signer", None))) or None,
            extra=as_extra(row),
            start=start,
            end=end,
            line=line,
        )
    spans.check()
