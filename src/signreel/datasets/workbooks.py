"""An Excel workbook's cells, as the text that a table would hold."""

import io
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, time, timedelta
from itertools import chain, dropwhile, repeat, takewhile
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

from signreel import storage
from signreel.datasets.worksheet_xml import Merge, Survey, cell_name, closed_up, read_contents, with_files
from signreel.errors import UsageError
from signreel.wording import byte_size

MAX_WORKBOOK_BYTES = 500 * 10**6  # unpacked
OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".fods", ".numbers")

# The rectangle that calamine holds, at 32 bytes a cell, may be this much larger than the cells that are in it.
_SPARE_CELLS = 200_000
_MOST_SPARE_CELLS = 5 * 10**6
_CELLS_FOR_EACH_FILLED = 20

_OLE_SIGNATURE = bytes.fromhex("d0cf11e0")  # Office keeps an encrypted workbook in its old container
_XML_FAULTS = (expat.ExpatError, ElementTree.ParseError, LookupError, OverflowError, ValueError)
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


class TimeCell(str):
    """From a cell that Excel holds as a time, whatever was typed into it."""


class _Uncomputed(str):
    """Stands for a formula whose result is not in the file."""


class Row(NamedTuple):
    line: int
    cells: dict[int, str]  # by column, those that are not empty; a merged range's value is in its left column
    merges: list[Merge]  # the ranges with a value that cross this row


def is_workbook(location: str) -> bool:
    return location.lower().endswith((".xlsx", ".xlsm", *OTHER_WORKBOOKS))


def check_kind(location: str) -> None:
    """Refuse the kinds of workbook in which merged cells and uncomputed formulas would go unseen."""
    if location.lower().endswith(OTHER_WORKBOOKS):
        raise UsageError(f"{location} is a kind of workbook that is not read; save it as .xlsx, or as CSV in UTF-8")


def _text(cell: object) -> str:
    match cell:
        case str():
            return cell.strip()
        case bool():
            return str(cell).upper()
        case float():
            return f"{cell:.15g}"  # as many digits as Excel keeps
        case time():
            return _text(datetime.combine(datetime.min, cell) - datetime.min)
        case timedelta() if cell >= timedelta():
            minutes, milliseconds = divmod(round(cell.total_seconds() * 1000), 60_000)
            return TimeCell(f"{minutes // 60}:{minutes % 60:02}:{milliseconds / 1000:06.3f}".removesuffix(".000"))
    return str(getattr(cell, "value", cell)).strip()  # an error's value is what Excel shows, such as #N/A


class _Grid(NamedTuple):
    """The true number of each row and column of what calamine is given."""

    rows: Sequence[int]
    columns: Sequence[int]

    def spare_cells(self, survey: Survey) -> int:
        return len(self.rows) * len(self.columns) - _CELLS_FOR_EACH_FILLED * survey.num_cells


class Worksheet:
    def __init__(self, location: str, values: Any, survey: Survey, grid: _Grid, *, may_hold_zeros: bool) -> None:
        """`values` is calamine's sheet. It `may_hold_zeros` in place of its formulas' results, as XlsxWriter's do."""
        self.name: str = values.name
        self.strays: list[str] = []  # the cells that `table` has passed over
        self._location, self._values, self._survey, self._grid = location, values, survey, grid
        results = (cells.get(at, "0") for line, cells in self._stored() for at in survey.formulas.get(line, ()))
        has_only_zeros = may_hold_zeros and bool(survey.formulas) and all(result == "0" for result in results)
        self._no_result = ("", "0") if has_only_zeros else ("",)

    def _stored(self) -> Iterator[tuple[int, dict[int, str]]]:
        # calamine gives the empty rows at the top, but not the empty columns at the left.
        stored = self._values.iter_rows(preserve_errors=True) if self._values.height else ()
        columns = self._grid.columns[self._values.start[1] :] if self._values.height else ()
        for line, cells in zip(self._grid.rows, chain(stored, repeat(())), strict=False):
            yield line, {column: text for column, text in zip(columns, map(_text, cells), strict=False) if text}

    def rows(self) -> Iterator[Row]:
        """Yield the rows that have a cell of their own."""
        waiting = sorted(self._survey.merges, reverse=True)
        merged: dict[Merge, str] = {}
        for line, cells in self._stored():
            for column in self._survey.formulas.get(line, ()):
                if cells.get(column, "") in self._no_result:
                    cells[column] = _Uncomputed("=")
            if not cells:
                continue
            merged = {merge: text for merge, text in merged.items() if merge.bottom >= line}
            while waiting and waiting[-1].top <= line:
                merge = waiting.pop()
                if merge.top == line and merge.left in cells:
                    merged[merge] = cells[merge.left]
            cells.update((merge.left, text) for merge, text in merged.items())
            yield Row(line, cells, list(merged))

    def header(self, first: Row, key_columns: Collection[int]) -> Row:
        """Return the header that starts in the row `first`, as one row.

        It reaches as far down as its `key_columns` are merged, and a lower heading takes the place of a higher one.
        """
        bottom = max((merge.bottom for merge in first.merges if merge.left in key_columns), default=first.line)
        headings = {}
        for row in takewhile(lambda row: row.line <= bottom, self.rows()):
            if row.line >= first.line:
                headings.update(row.cells)
        self._check_computed(first.line, headings)
        return Row(bottom, dict(sorted(headings.items())), [])

    def table(self, first_line: int, columns: Collection[int]) -> Iterator[tuple[int, list[str]]]:
        """From `first_line` on, yield each row's line and its cells in `columns`, which are those with a heading."""
        named = dict.fromkeys(columns, "")
        first, last = min(columns), max(columns)
        for line, cells, merges in dropwhile(lambda row: row.line < first_line, self.rows()):
            if first < last and any(merge.left <= first and last <= merge.right for merge in merges):
                continue  # a caption across the whole table
            inside = named | {column: text for column, text in cells.items() if column in named}
            for merge in merges:
                if merge.left < merge.right:
                    inside.update((at, cells[merge.left]) for at in columns if merge.left <= at <= merge.right)
            from_above = {merge.left for merge in merges if merge.top < line}
            has_values = any(column in cells and column not in from_above for column in columns)
            for column in sorted(cells.keys() - named.keys()):
                if has_values and column - 1 in named:
                    cause = f"the cell {cell_name(line, column)} has no column name; give it one, or clear the cell"
                    raise UsageError(f"{self._location}, line {line}: {cause}")
                if column != first - 1:  # that is the index which pandas writes
                    self.strays.append(cell_name(line, column))
            if has_values:
                self._check_computed(line, inside)
                yield line, list(inside.values())

    def _check_computed(self, line: int, cells: Mapping[int, str]) -> None:
        for column, text in cells.items():
            if isinstance(text, _Uncomputed):
                raise UsageError(
                    f"{self._location}, line {line}: the formula in {cell_name(line, column)} has never been computed; "
                    "open the workbook in a spreadsheet program and save it"
                )


def _grid(location: str, name: str, survey: Survey) -> tuple[_Grid, bool]:
    """Return the rows and columns to read, and whether the empty ones must be taken out from between them."""
    whole = _Grid(range(1, max(survey.rows) + 1), range(1, max(survey.columns) + 1))
    is_closed_up = whole.spare_cells(survey) > _SPARE_CELLS and survey.names_every_cell
    grid = _Grid(sorted(survey.rows), sorted(survey.columns)) if is_closed_up else whole
    if grid.spare_cells(survey) > _MOST_SPARE_CELLS:
        corner = cell_name(grid.rows[-1], grid.columns[-1])
        raise UsageError(f"{location}: the sheet {name!r} has cells scattered as far as {corner}; clear the stray ones")
    return grid, is_closed_up


def _worksheets(location: str, content: bytes) -> list[Worksheet]:
    from python_calamine import CalamineWorkbook

    archive = zipfile.ZipFile(io.BytesIO(content))
    if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
        raise UsageError(f"{location} unpacks to over {byte_size(MAX_WORKBOOK_BYTES)}; save it as CSV")
    contents = read_contents(archive)
    surveyed: dict[str, tuple[Survey, _Grid]] = {}
    rewritten: dict[str, bytes] = {}
    for name, file in contents.sheets.items():
        survey = Survey(archive.open(file))
        if survey.num_cells:
            grid, is_closed_up = _grid(location, name, survey)
            surveyed[name] = survey, grid
            if is_closed_up:
                rewritten[file] = closed_up(archive.read(file), grid.rows, grid.columns)
    book = CalamineWorkbook.from_filelike(io.BytesIO(with_files(archive, rewritten) if rewritten else content))
    worksheets = []
    for name, (survey, grid) in surveyed.items():
        values = book.get_sheet_by_name(name, load_merged_cells=False)
        worksheets.append(Worksheet(location, values, survey, grid, may_hold_zeros=contents.asks_to_be_computed))
    return worksheets


def read_workbook(location: str) -> list[Worksheet]:
    """Return the sheets that are neither hidden nor empty."""
    from python_calamine import CalamineError

    check_kind(location)
    content = storage.read_bytes(location)
    if content.startswith(_OLE_SIGNATURE):
        raise UsageError(f"{location} is locked by a password, or is an .xls file renamed; save it as a plain .xlsx")
    try:
        return _worksheets(location, content)
    except UsageError:
        raise
    except (CalamineError, *_XML_FAULTS, *_ZIP_FAULTS) as error:
        raise UsageError(f"{location} is damaged or not a workbook ({error})") from error
