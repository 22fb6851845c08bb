"""Read a table of clips, which may be CSV, TSV, Excel, JSON, JSON Lines or Parquet.

The table needs a `path` column. It may have `id`, `label`, `split`, `signer`, `start` and `end`, the last two in any
usual spelling. These are called the standard columns. Other columns go in each clip's `extra`, where `x0`, `y0`, `x1`
and `y1` are a box around the signer. SOURCE, the input that the user gives a command, is here the table's file.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from signreel import storage
from signreel.datasets.cells import NumberedRows, cell_text, column_name, is_empty
from signreel.datasets.download import Download
from signreel.datasets.json_and_parquet import json_rows, parquet_rows
from signreel.datasets.record import CORNERS, ClipRecord, Corpus, as_extra, as_name, composed, signer_box, span_id
from signreel.datasets.sheets import NoHeader, Sheet, read_text
from signreel.datasets.span_columns import SPAN_COLUMNS, SpanReader, with_unit
from signreel.datasets.unread_spans import check_unread_spans
from signreel.errors import UsageError
from signreel.sets.fates import unescaped
from signreel.wording import counted, some

TABLE_NAME = r".*\.(csv|tsv|txt|tab|xlsx|xlsm|json|jsonl|ndjson|parquet)"  # a pattern for the file names of tables

_STANDARD_COLUMNS = ("path", "id", "label", "split", "signer", *SPAN_COLUMNS, *CORNERS)  # what `--columns` can name
_SEGMENTS_COLUMNS = {"id", "path", "start", "end", "person", *CORNERS}  # a table that has them all is `segment`'s
_LIKE_A_LABEL = re.compile("label|gloss|text|word|sentence|trans|class|sign$|key|name")
_LIKE_A_PATH = ("path", "file", "video")  # with the likeliest word first


class _OpenTable(NamedTuple):
    """An open table, of any format, has known columns and rows that are still to be read."""

    columns: list[str]
    rows: NumberedRows
    delimiter: str = ","
    stray_cells: Sequence[str] = ()  # a workbook's cells outside the table, which are added as the rows are read


def read_table(download: Download) -> Corpus:
    """List the clips of the table that is SOURCE, with notes on any columns that the user may have meant to be read."""
    location = download.source
    headings = _parse_columns_option(download.options.columns)
    if download.entry.is_folder:
        raise UsageError(f"{location} is a folder; give the table itself as SOURCE")
    all_headings = {"path": "path"} | headings
    needed = list(dict.fromkeys(all_headings.values()))
    try:
        columns, rows, delimiter, stray_cells = _open_table(location, needed)
    except NoHeader as error:
        example = shlex.quote(f"path={likely_path_column(error.found) or 'HEADING'},label=HEADING")
        raise UsageError(f"{error}; say which is which, as in --columns {example}") from None
    if headings:
        columns = list(renamed(dict.fromkeys(columns), headings))
        rows = ((line, renamed(row, headings)) for line, row in rows)
    if set(columns) >= _SEGMENTS_COLUMNS:
        rows = ((line, unescaped_row(row)) for line, row in rows)
    clips = list(table_records(location, rows, delimiter, columns, chosen=headings))

    notes = check_unread_spans(location, columns, clips)
    if stray_cells:
        notes.append(f"passed over {counted(len(stray_cells), 'cell')} outside the table: {some(stray_cells)}")
    like_labels = [column for column in columns if _LIKE_A_LABEL.search(column)]
    if like_labels and "label" not in columns:
        notes.append(
            f"the table has no label column; to use one of {some(like_labels, 6)}, add --columns label=HEADING"
        )
    return Corpus(download.root, clips, notes=notes)


def unescaped_row(row: dict[str, Any]) -> dict[str, Any]:
    """Return a row that signreel wrote, without the apostrophes that keep a spreadsheet from running its texts."""
    return {column: unescaped(cell) if isinstance(cell, str) else cell for column, cell in row.items()}


def _parse_columns_option(option: str | Mapping[str, str] | None) -> dict[str, str]:
    """Return the table's heading for each standard column that `--columns` names, as in `path=video,label=text`."""
    if not option:
        return {}
    pairs: list[tuple[str, str]] = []
    if isinstance(option, Mapping):
        pairs += option.items()
    else:
        for pair in option.split(","):
            name, _, heading = pair.partition("=")
            pairs.append((name, heading))

    form = f"NAME=HEADING pairs such as path=video,label=text, with each NAME once, of {', '.join(_STANDARD_COLUMNS)}"
    mistake = UsageError(f"--columns takes {form}; not {option!r}")
    headings: dict[str, str] = {}
    for given_name, given_heading in pairs:
        name = column_name(given_name)
        heading = column_name(given_heading)
        if name not in _STANDARD_COLUMNS or not heading:
            raise mistake
        earlier_heading = headings.setdefault(with_unit(name, heading), heading)
        if earlier_heading != heading:
            raise mistake
    return headings


def _open_table(location: str, needed: list[str]) -> _OpenTable:
    """Open a table in the format that its extension shows. Raise NoHeader if it lacks a `needed` column."""
    if location.lower().endswith(".parquet"):
        first_row = islice(parquet_rows(location), 1)
        return _OpenTable(_columns_of(first_row, location, needed), parquet_rows(location))
    if location.lower().endswith((".json", ".jsonl", ".ndjson")):
        content = read_text(location)
        all_rows = json_rows(location, content)  # an object may leave out the columns for which it has no value
        return _OpenTable(_columns_of(all_rows, location, needed), json_rows(location, content))
    sheet = Sheet(location, needed)
    return _OpenTable(sheet.columns, sheet, sheet.delimiter, sheet.stray_cells)


def _columns_of(rows: NumberedRows, location: str, needed: list[str]) -> list[str]:
    """Return every column that occurs in `rows`. Raise NoHeader if a `needed` one is missing, unless there are none."""
    columns = list(dict.fromkeys(column for _, row in rows for column in row))
    if columns and not set(needed) <= set(columns):
        raise NoHeader(location, needed, columns)
    return columns


def likely_path_column(columns: Collection[str]) -> str | None:
    """Return the column whose name most suggests that it holds the paths of videos, if any does."""
    return next((column for word in _LIKE_A_PATH for column in columns if word in column), None)


def renamed(row: Mapping[str, Any], headings: Mapping[str, str]) -> dict[str, Any]:
    """Return a row with some columns renamed. `headings` maps each standard name to the row's own name for that column.

    If another of the row's columns already has one of those standard names, it is kept as `table_<name>`.
    """
    cells = {}
    renamed_columns = headings.values()
    for column, cell in row.items():
        if column not in renamed_columns:
            cells[f"table_{column}" if column in headings else column] = cell
    for name, heading in headings.items():
        cells[name] = row.get(heading)
    return cells


def media_path(text: str) -> str:
    """Return a table's path in its normal form, which is a path with forward slashes or the URL of an object store."""
    if text.startswith("file://") or not storage.is_local(text):
        return storage.locate(text)
    return posixpath.normpath(text.replace("\\", "/"))


def table_records(
    location: str,
    rows: NumberedRows,
    delimiter: str = ",",
    columns: Collection[str] = ("start", "end", *CORNERS),
    chosen: Collection[str] = (),
) -> Iterator[ClipRecord]:
    """Yield a record for each row that is not empty. The standard columns are taken out of the rows as they are read.

    The reader of a published corpus first renames its own columns to the standard ones. Spans and boxes are looked for
    only among `columns`, so that such a corpus's own `start_time` stays in `extra`. The `chosen` columns are those
    that the user has named with `--columns`, and the `delimiter` hints at the table's decimal mark.
    """
    spans = SpanReader(location, columns, delimiter, chosen)
    has_boxes = set(CORNERS) <= set(columns)
    # These are cached, since even a million rows have few different paths, labels and signers.
    cached_media_path = cache(media_path)
    cached_as_name = cache(as_name)
    for line, row in rows:
        try:
            path = cell_text(row.pop("path", None), "path")
            if not path:
                if all(map(is_empty, row.values())):
                    continue
                raise ValueError("the path is empty")
            path = cached_media_path(path)
            start, end = spans.pop_span(row, line)
            box = signer_box(row) if has_boxes else None
            clip_id = cell_text(row.pop("id", None), "id") or span_id(path, start, end)
            split = cached_as_name(cell_text(row.pop("split", None), "split"))
            label = cached_as_name(cell_text(row.pop("label", None), "label"))
            signer = cached_as_name(cell_text(row.pop("signer", None), "signer"))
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
    spans.check_unambiguous()


def records_in(tables: Iterable[str], rows_of: Callable[[str], NumberedRows]) -> list[ClipRecord]:
    """Return the records of a corpus that has several tables. `rows_of` gives a table's rows with standard columns."""
    return [clip for table in tables for clip in table_records(table, rows_of(table))]
