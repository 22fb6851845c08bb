"""Read text files, and read a table that is delimited text or an Excel workbook, however it was saved."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from signreel import storage
from signreel.datasets.cells import column_name
from signreel.datasets.delimited import NumberedCells, split_rows
from signreel.datasets.workbooks import Worksheet, is_workbook, read_workbook
from signreel.errors import UsageError
from signreel.wording import some

_DELIMITERS = ("\t", ",", ";", "|")  # the tab is tried first, so that a table of one column keeps the others as text
_LINES_SEARCHED_FOR_HEADER = 50
_MOST_COLUMNS_SHOWN = 20
_LONGEST_NAME_SHOWN = 40


def decoded(content: bytes, location: str, declared: str | None = None) -> str:
    """Decode a file's `content` as UTF-8 or UTF-16, or in the encoding that the file has `declared`.

    Any other encoding is a UsageError, since nothing in a file tells one code page from another.
    """
    try:
        text = content.decode(declared or json.detect_encoding(content))
    except UnicodeDecodeError as error:
        up_to_fault = error.object[: error.start] + b"."  # the dot stands for the faulty byte, which may start a line
        cause = f"the text is not {declared or 'UTF-8'}; save the file as UTF-8"
        raise UsageError(f"{location}, line {len(up_to_fault.splitlines())}: {cause}") from error
    return text.replace("\n\ufeff", "\n")  # files that were joined each bring a byte-order mark


def read_text(location: str) -> str:
    """Return the text of a user's file. Raise UsageError if it is a workbook, or is neither UTF-8 nor UTF-16."""
    if is_workbook(location):
        raise UsageError(f"{location} is a workbook, and a text file is needed here; save it as text in UTF-8")
    return decoded(storage.read_bytes(location), location)


class NoHeader(UsageError):
    """The file is not a table with the columns that were asked for. `found` lists the columns that it seems to have."""

    def __init__(self, where: str, needed: Sequence[str], found: Sequence[str]) -> None:
        self.found = [name[:_LONGEST_NAME_SHOWN] for name in found if name]
        message = f"{where}: no header with the columns {', '.join(needed)} was found"
        if self.found:
            message += f"; it has {some(self.found, _MOST_COLUMNS_SHOWN)}"
        super().__init__(message)


class Sheet:
    """A sheet is a table of text, whose rows can be iterated once. Its columns have lower-case names."""

    def __init__(
        self, location: str, needed: Sequence[str], *, is_quoted: bool = True, has_header: bool = True
    ) -> None:
        """Open a table at its header, which is the first line that names all the `needed` columns, or raise NoHeader.

        If `has_header` is false, the table has no header, and `needed` gives the names of all its columns in order. If
        `is_quoted` is false, the quotation marks in a text file are all part of its text.
        """
        search = _HeaderSearch(location, needed, has_header=has_header)
        table = _table_in_workbook(search) if is_workbook(location) else _table_in_text(search, is_quoted=is_quoted)
        self.location = location
        self.columns = table.columns  # a column with no heading has an empty name
        self.headings = table.headings  # the columns' names as the header spells them
        self.title = table.title  # the lines above a text file's header
        self.delimiter = table.delimiter
        self.stray_cells = table.stray_cells  # a workbook's cells outside the table, added as the rows are read
        self._rows = table.rows
        for name in self.columns:
            if name and self.columns.count(name) > 1:
                raise self.fault(table.header_line, f"two columns are named {name!r}")

    def fault(self, line: int, cause: str) -> UsageError:
        """Return the error for a mistake in one line of the table."""
        return UsageError(f"{self.location}, line {line}: {cause}")

    def __iter__(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield each row's line number and its cells by column. Empty rows and repeats of the header are left out."""
        for line, cells in self.listed_rows():
            row = dict(zip(self.columns, cells, strict=False))
            row.pop("", None)
            yield line, row

    def listed_rows(self) -> NumberedCells:
        """Yield the same rows as iterating does, each as a list with a cell for every column, named or not."""
        columns = self.columns
        width = len(columns)
        has_unnamed_columns = not all(columns[1:])
        for line, cells in self._rows:
            if not any(cells):
                continue
            # The last cell is compared first, since that is quick and rules out nearly every row that is no header.
            if cells[-1].lower() == columns[-1] and list(map(column_name, cells)) == columns:
                continue
            if has_unnamed_columns or len(cells) != width:
                self._check_cells_are_named(line, cells)
                lacking_count = width - len(cells)
                cells += [""] * lacking_count
            yield line, cells

    def _check_cells_are_named(self, line: int, cells: list[str]) -> None:
        """Raise UsageError for a value under no heading. The first column is exempt, as it may be pandas's index."""
        for index, cell in enumerate(cells[1:], start=1):
            if cell and (index >= len(self.columns) or not self.columns[index]):
                raise self.fault(line, f"a cell has no column name; if a {self.delimiter!r} is text, quote its cell")


class _FoundTable(NamedTuple):
    """A found table has a known header, and rows that are still to be read."""

    header_line: int
    columns: list[str]
    headings: list[str]
    rows: NumberedCells
    delimiter: str = ","
    title: str = ""
    stray_cells: Sequence[str] = ()


class _HeaderSearch:
    """A search tries lines as a table's header. It remembers the likeliest line, for the error if none fits."""

    def __init__(self, location: str, needed: Sequence[str], *, has_header: bool) -> None:
        self.location = location
        self.needed = needed
        self.has_header = has_header
        self._likeliest_line = 1
        self._likeliest_names: list[str] = []

    def columns_at(self, line: int, cells: Iterable[str]) -> list[str] | None:
        """Return the table's columns if it starts with this line of `cells`, and otherwise None."""
        names = [column_name(cell) for cell in cells]
        filled_names = [name for name in names if name]
        if len(filled_names) > len(self._likeliest_names):
            self._likeliest_line = line
            self._likeliest_names = filled_names
        if self.has_header:
            return names if set(self.needed) <= set(names) else None
        return list(self.needed) if len(filled_names) == len(self.needed) else None

    def first_row_line(self, header_line: int) -> int:
        """Return the line of the table's first row. In a table with no header, that is the line that was found."""
        return header_line + 1 if self.has_header else header_line

    def failure(self) -> NoHeader:
        """Return the error that says that no line fits, and which columns the likeliest line has."""
        return NoHeader(f"{self.location}, line {self._likeliest_line}", self.needed, self._likeliest_names)


def _table_in_text(search: _HeaderSearch, *, is_quoted: bool) -> _FoundTable:
    """Find the table in a text file, by trying each of its first lines with each delimiter."""
    utf8 = io.BytesIO(read_text(search.location).encode())  # a StringIO would hold four bytes for each character
    lines = io.TextIOWrapper(utf8, "utf-8", newline="")
    title = ""
    for line, text in enumerate(islice(lines, _LINES_SEARCHED_FOR_HEADER), start=1):
        for delimiter in _DELIMITERS:
            reader = csv.reader([text[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True)
            headings = next(reader, [])
            if columns := search.columns_at(line, headings):
                rows = split_rows(
                    search.location,
                    lines if search.has_header else chain([text], lines),
                    first_line=search.first_row_line(line),
                    delimiter=delimiter,
                    width=len(columns),
                    is_quoted=is_quoted,
                )
                return _FoundTable(line, columns, headings, rows, delimiter, title)
        title += text
    raise search.failure()


def _table_in_workbook(search: _HeaderSearch) -> _FoundTable:
    """Find the table in a workbook. Raise UsageError unless exactly one of its visible sheets holds one."""
    tables = {}
    for worksheet in read_workbook(search.location):
        if table := _table_in_worksheet(worksheet, search):
            tables[worksheet.name] = table
    if not tables:
        raise search.failure()
    if len(tables) > 1:
        raise UsageError(f"{search.location}: the sheets {some(tables)} are all tables; join them, or hide some")
    return next(iter(tables.values()))


def _table_in_worksheet(worksheet: Worksheet, search: _HeaderSearch) -> _FoundTable | None:
    """Find the table in one sheet of a workbook. Its header may take several rows, if cells are merged downwards."""
    for header in islice(worksheet.rows(), _LINES_SEARCHED_FOR_HEADER):
        if columns := search.columns_at(header.line, header.cells.values()):
            break
    else:
        return None
    needed_columns = [column for column, text in header.cells.items() if column_name(text) in search.needed]
    tall_header = worksheet.header(header, needed_columns)
    if tall_columns := search.columns_at(tall_header.line, tall_header.cells.values()):
        header, columns = tall_header, tall_columns
    rows = worksheet.table(search.first_row_line(header.line), header.cells.keys())
    return _FoundTable(header.line, columns, list(header.cells.values()), rows, stray_cells=worksheet.stray_cells)
