"""Read the cells of an Excel workbook as the text that a CSV table would hold.

The library calamine reads the values. `worksheet_xml.py` supplies the rest: which cells are merged, and
which formulas have never been computed. A row's number is called its line, as in a text file.
"""

import io
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime, time, timedelta
from itertools import chain, repeat
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

from signreel import storage
from signreel.datasets.cells import TimeCell
from signreel.datasets.delimited import NumberedCells
from signreel.datasets.worksheet_xml import MergedRange, Survey, cell_name, read_contents, with_files, without_gaps
from signreel.errors import UsageError
from signreel.wording import byte_size

_MOST_UNPACKED_BYTES = 500 * 10**6
_READ_EXTENSIONS = (".xlsx", ".xlsm")
_REFUSED_EXTENSIONS = (".xls", ".xlsb", ".ods", ".fods", ".numbers")

# calamine allocates a sheet as a full rectangle, at 32 bytes a cell. The rectangle is allowed a number of cells for
# each filled cell, and any beyond that are called spare. Above the first limit on spare cells, the empty rows and
# columns are removed before calamine reads the sheet. If the second limit is exceeded even then, the sheet is refused.
_CELLS_ALLOWED_PER_FILLED_CELL = 20
_MOST_SPARE_CELLS_WITH_GAPS = 200_000
_MOST_SPARE_CELLS = 5 * 10**6

_OLE_SIGNATURE = bytes.fromhex("d0cf11e0")  # Office keeps an encrypted workbook in this old container
_XML_FAULTS = (expat.ExpatError, ElementTree.ParseError, LookupError, OverflowError, ValueError)
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


def is_workbook(location: str) -> bool:
    """Say whether a file is named as a workbook of any kind, including the kinds that are not read."""
    return location.lower().endswith(_READ_EXTENSIONS + _REFUSED_EXTENSIONS)


def refuse_other_workbooks(location: str) -> None:
    """Raise UsageError for the kinds of workbook in which merged cells and uncomputed formulas would go unseen."""
    if location.lower().endswith(_REFUSED_EXTENSIONS):
        raise UsageError(f"{location} is a kind of workbook that is not read; save it as .xlsx, or as CSV in UTF-8")


class _UncomputedCell(str):
    """This text stands for a formula whose result is not in the file."""


class WorksheetRow(NamedTuple):
    """A worksheet's row holds its cells as text."""

    line: int
    cells: dict[int, str]  # by column, the cells that are not empty; a merged range's value is in its left column
    merged_ranges: list[MergedRange]  # the ranges that cross this row and have a value


class _Grid(NamedTuple):
    """A grid gives, for each row and column of the rectangle that calamine reads, its number in the original sheet."""

    rows: Sequence[int]
    columns: Sequence[int]
    omits_gaps: bool  # whether the empty rows and columns must be taken out of the XML to give that rectangle

    def spare_cells(self, survey: Survey) -> int:
        """Count the rectangle's cells beyond the allowance for the sheet's filled cells."""
        return len(self.rows) * len(self.columns) - _CELLS_ALLOWED_PER_FILLED_CELL * survey.num_cells


class Worksheet:
    """A worksheet gives the rows of one sheet of a workbook, and the table that starts at any of them."""

    def __init__(self, location: str, values: Any, survey: Survey, grid: _Grid, *, may_hold_zeros: bool) -> None:
        """Wrap calamine's sheet of `values`.

        `may_hold_zeros` says that the file may store 0 in place of each formula's result, as XlsxWriter's files do.
        """
        self.name: str = values.name
        self.stray_cells: list[str] = []  # the names of the cells that `table` has passed over
        self._location = location
        self._values = values
        self._survey = survey
        self._grid = grid
        zeros_are_placeholders = may_hold_zeros and survey.formulas and self._formulas_are_all_zero()
        self._uncomputed_results = ("", "0") if zeros_are_placeholders else ("",)

    def rows(self) -> Iterator[WorksheetRow]:
        """Yield the rows that have a cell of their own, each with the values of the merged ranges that cross it."""
        upcoming_ranges = sorted(self._survey.merged_ranges, reverse=True)  # the topmost is last
        open_ranges: dict[MergedRange, str] = {}  # the ranges that cross the current row, with their values
        for line, cells in self._stored_rows():
            for column in self._survey.formulas.get(line, ()):
                if cells.get(column, "") in self._uncomputed_results:
                    cells[column] = _UncomputedCell("=")
            if not cells:
                continue
            open_ranges = {merged: text for merged, text in open_ranges.items() if merged.bottom >= line}
            while upcoming_ranges and upcoming_ranges[-1].top <= line:
                merged = upcoming_ranges.pop()
                if merged.top == line and merged.left in cells:
                    open_ranges[merged] = cells[merged.left]
            for merged, text in open_ranges.items():
                cells[merged.left] = text
            yield WorksheetRow(line, cells, list(open_ranges))

    def header(self, first_row: WorksheetRow, key_columns: Collection[int]) -> WorksheetRow:
        """Return the header that starts in `first_row`, flattened into one row that has the header's last line number.

        The header reaches as far down as the cells in its `key_columns` are merged. Within a column, a lower heading
        replaces a higher one.
        """
        bottoms = [merged.bottom for merged in first_row.merged_ranges if merged.left in key_columns]
        last_line = max(bottoms, default=first_row.line)
        headings = {}
        for row in self.rows():
            if row.line > last_line:
                break
            if row.line >= first_row.line:
                headings.update(row.cells)
        self._check_computed(first_row.line, headings)
        return WorksheetRow(last_line, dict(sorted(headings.items())), merged_ranges=[])

    def table(self, first_line: int, columns: Collection[int]) -> NumberedCells:
        """From `first_line` on, yield each row's line and its cells in `columns`, the columns that have a heading."""
        for row in self.rows():
            if row.line < first_line or _is_caption(row, columns):
                continue
            merged_from_above = {merged.left for merged in row.merged_ranges if merged.top < row.line}
            has_own_values = any(column in row.cells and column not in merged_from_above for column in columns)
            self._note_stray_cells(row, columns, is_table_row=has_own_values)
            if has_own_values:
                cells = _cells_in(row, columns)
                self._check_computed(row.line, cells)
                yield row.line, list(cells.values())

    def _note_stray_cells(self, row: WorksheetRow, columns: Collection[int], *, is_table_row: bool) -> None:
        """Add a row's cells outside `columns` to `stray_cells`.

        Raise UsageError for a cell just to the right of a table row's cells, since its heading may be missing.
        """
        for column in sorted(row.cells.keys() - columns):
            name = cell_name(row.line, column)
            if is_table_row and column - 1 in columns:
                cause = f"the cell {name} has no column name; give it one, or clear the cell"
                raise UsageError(f"{self._location}, line {row.line}: {cause}")
            is_pandas_index = column == min(columns) - 1
            if not is_pandas_index:
                self.stray_cells.append(name)

    def _check_computed(self, line: int, cells: Mapping[int, str]) -> None:
        """Raise UsageError if any of a row's cells is a formula whose result is not in the file."""
        for column, text in cells.items():
            if isinstance(text, _UncomputedCell):
                raise UsageError(
                    f"{self._location}, line {line}: the formula in {cell_name(line, column)} has never been computed; "
                    "open the workbook in a spreadsheet program and save it"
                )

    def _formulas_are_all_zero(self) -> bool:
        """Say whether every formula has 0 or nothing as its stored result."""
        for line, cells in self._stored_rows():
            if any(cells.get(column, "0") != "0" for column in self._survey.formulas.get(line, ())):
                return False
        return True

    def _stored_rows(self) -> Iterator[tuple[int, dict[int, str]]]:
        """Yield the line of each row of the grid, and by column the text of the values that the file stores for it."""
        stored_rows = ()
        columns: Sequence[int] = ()
        if self._values.height:
            # calamine gives the empty rows at the top, but not the empty columns at the left.
            stored_rows = self._values.iter_rows(preserve_errors=True)
            _, first_column = self._values.start
            columns = self._grid.columns[first_column:]
        # calamine also leaves out the rows at the bottom that hold nothing but uncomputed formulas.
        for line, values in zip(self._grid.rows, chain(stored_rows, repeat(())), strict=False):
            texts = zip(columns, map(_as_text, values), strict=False)
            yield line, {column: text for column, text in texts if text}


def _is_caption(row: WorksheetRow, columns: Collection[int]) -> bool:
    """Say whether a row is merged across all the `columns` of a table that has more than one."""
    if len(columns) < 2:
        return False
    return any(merged.left <= min(columns) and max(columns) <= merged.right for merged in row.merged_ranges)


def _cells_in(row: WorksheetRow, columns: Collection[int]) -> dict[int, str]:
    """Return the text of a row in each of the `columns`. Every cell of a merged range has that range's value."""
    cells = {column: row.cells.get(column, "") for column in columns}
    for merged in row.merged_ranges:
        if merged.left < merged.right:
            covered = (column for column in columns if merged.left <= column <= merged.right)
            cells.update(dict.fromkeys(covered, row.cells[merged.left]))
    return cells


def _as_text(value: object) -> str:
    """Return one of calamine's values as the text that Excel would save for it."""
    match value:
        case str():
            return value.strip()
        case bool():
            return str(value).upper()
        case float():
            return f"{value:.15g}"  # Excel keeps 15 digits
        case time():
            return _time_cell(datetime.combine(datetime.min, value) - datetime.min)
        case timedelta() if value >= timedelta():
            return _time_cell(value)
    return str(getattr(value, "value", value)).strip()  # an error's `value` is what Excel shows, such as #N/A


def _time_cell(duration: timedelta) -> TimeCell:
    """Return a duration as `h:mm:ss`, followed by its milliseconds if it has any."""
    minutes, milliseconds = divmod(round(duration.total_seconds() * 1000), 60_000)
    hours, minutes = divmod(minutes, 60)
    return TimeCell(f"{hours}:{minutes:02}:{milliseconds / 1000:06.3f}".removesuffix(".000"))


def read_workbook(location: str) -> list[Worksheet]:
    """Return the sheets of a workbook that are neither hidden nor empty. Raise UsageError if it cannot be read."""
    from python_calamine import CalamineError

    refuse_other_workbooks(location)
    content = storage.read_bytes(location)
    if content.startswith(_OLE_SIGNATURE):
        raise UsageError(f"{location} is locked by a password, or is an .xls file renamed; save it as a plain .xlsx")
    try:
        return _worksheets(location, content)
    except UsageError:
        raise
    except (CalamineError, *_XML_FAULTS, *_ZIP_FAULTS) as error:
        raise UsageError(f"{location} is damaged or not a workbook ({error})") from error


def _worksheets(location: str, content: bytes) -> list[Worksheet]:
    """Survey the visible sheets in a workbook's `content`, and have calamine read those that are not empty."""
    from python_calamine import CalamineWorkbook

    archive = zipfile.ZipFile(io.BytesIO(content))
    if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED_BYTES:
        raise UsageError(f"{location} unpacks to over {byte_size(_MOST_UNPACKED_BYTES)}; save it as CSV")
    contents = read_contents(archive)
    surveyed_sheets = []
    rewritten_files = {}
    for name, file in contents.sheet_files.items():
        survey = Survey(archive.open(file))
        if not survey.num_cells:
            continue
        grid = _grid(location, name, survey)
        surveyed_sheets.append((name, survey, grid))
        if grid.omits_gaps:
            rewritten_files[file] = without_gaps(archive.read(file), grid.rows, grid.columns)
    if rewritten_files:
        content = with_files(archive, rewritten_files)

    workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    worksheets = []
    for name, survey, grid in surveyed_sheets:
        values = workbook.get_sheet_by_name(name, load_merged_cells=False)
        worksheets.append(Worksheet(location, values, survey, grid, may_hold_zeros=contents.asks_to_be_computed))
    return worksheets


def _grid(location: str, sheet_name: str, survey: Survey) -> _Grid:
    """Choose the rows and columns that calamine is to read. Raise UsageError if they would take too much memory."""
    all_rows = range(1, max(survey.filled_rows) + 1)
    all_columns = range(1, max(survey.filled_columns) + 1)
    grid = _Grid(all_rows, all_columns, omits_gaps=False)
    if grid.spare_cells(survey) > _MOST_SPARE_CELLS_WITH_GAPS and survey.names_every_cell:
        grid = _Grid(sorted(survey.filled_rows), sorted(survey.filled_columns), omits_gaps=True)
    if grid.spare_cells(survey) > _MOST_SPARE_CELLS:
        corner = cell_name(grid.rows[-1], grid.columns[-1])
        raise UsageError(
            f"{location}: the sheet {sheet_name!r} has cells scattered as far as {corner}; clear the stray ones"
        )
    return grid
