"""Delimited text and Excel workbooks, as spreadsheets and people save them."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from signreel import storage
from signreel.datasets.delimited import Cells, split_rows
from signreel.datasets.workbooks import Row, Worksheet, is_workbook, read_workbook
from signreel.errors import UsageError
from signreel.wording import some, visible

_DELIMITERS = ("\t", ",", ";", "|")  # the tab first: in a table of one column, the others are part of the text
_MOST_LINES_ABOVE_HEADER = 50
_MOST_COLUMNS_SHOWN = 20


def decoded(content: bytes, location: str, declared: str | None = None) -> str:
    """Decode UTF-8, the UTF-16 that Windows calls Unicode, or the encoding that the file has `declared`.

    Nothing else in a file tells one code page from another.
    """
    try:
        text = content.decode(declared or json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = len((error.object[: error.start] + b".").splitlines())
        cause = f"the text is not {declared or 'UTF-8'}; save the file as UTF-8"
        raise UsageError(f"{location}, line {line}: {cause}") from error
    return text.replace("\n\ufeff", "\n")  # files that were joined each bring a byte-order mark


def read_text(location: str) -> str:
    if is_workbook(location):
        raise UsageError(f"{location} is a workbook, and a text file is needed here; save it as text in UTF-8")
    return decoded(storage.read_bytes(location), location)


def column_name(text: str) -> str:
    return visible(text).strip().lower()


class NoHeader(UsageError):
    """The file is not a table with the columns that were asked for."""

    def __init__(self, where: str, needed: Sequence[str], found: Sequence[str]) -> None:
        self.found = [name[:40] for name in found if name]
        its = f"; it has {some(self.found, _MOST_COLUMNS_SHOWN)}" if self.found else ""
        super().__init__(f"{where}: no header with the columns {', '.join(needed)} was found{its}")


class Sheet:
    """Rows by lower-case column name. The header is the first line that names all the `needed` columns.

    Without `has_header`, they are simply its columns.
    """

    def __init__(self, location: str, needed: Sequence[str], *, is_quoted: bool = True, has_header: bool = True):
        self.location, self._needed, self._has_header = location, needed, has_header
        self._widest: tuple[int, list[str]] = 1, []  # the likeliest header, for the message if none fits
        self.delimiter, self.columns = ",", list[str]()
        self.strays: list[str] = []  # once the rows are read, a workbook's cells that lay outside the table
        self._cells: Cells = iter(())
        header_line = self._open_workbook() if is_workbook(location) else self._open_text(is_quoted)
        if not self.columns:
            raise NoHeader(f"{location}, line {self._widest[0]}", needed, self._widest[1])
        named = [name for name in self.columns if name]
        if twice := [name for name in named if named.count(name) > 1]:
            raise self.fault(header_line, f"two columns are named {twice[0]!r}")

    def fault(self, line: int, cause: str) -> UsageError:
        return UsageError(f"{self.location}, line {line}: {cause}")

    def _is_header(self, line: int, cells: list[str]) -> bool:
        names = [column_name(cell) for cell in cells]
        self._widest = max(self._widest, (line, names), key=lambda each: sum(map(bool, each[1])))
        fits = set(self._needed) <= set(names) if self._has_header else sum(map(bool, names)) == len(self._needed)
        if fits:
            self.columns = names if self._has_header else list(self._needed)
        return fits

    def _open_text(self, is_quoted: bool) -> int:
        # A StringIO would hold four bytes for each character.
        lines = io.TextIOWrapper(io.BytesIO(read_text(self.location).encode()), "utf-8", newline="")
        for number, line in enumerate(islice(lines, _MOST_LINES_ABOVE_HEADER), start=1):
            for self.delimiter in _DELIMITERS:
                reader = csv.reader([line[: csv.field_size_limit()]], delimiter=self.delimiter, skipinitialspace=True)
                if self._is_header(number, next(reader, [])):
                    rest = lines if self._has_header else chain([line], lines)
                    first_line = number + 1 if self._has_header else number
                    layout = self.delimiter, len(self.columns)
                    self._cells = split_rows(self.location, rest, first_line, *layout, is_quoted=is_quoted)
                    return number
        return 0

    def _header_of(self, worksheet: Worksheet) -> Row | None:
        for row in islice(worksheet.rows(), _MOST_LINES_ABOVE_HEADER):
            if self._is_header(row.line, list(row.cells.values())):
                key_columns = [at for at, text in row.cells.items() if column_name(text) in self._needed]
                header = worksheet.header(row, key_columns)
                return header if self._is_header(header.line, list(header.cells.values())) else row
        return None

    def _open_workbook(self) -> int:
        header_lines = {}
        for worksheet in read_workbook(self.location):
            if header := self._header_of(worksheet):
                header_lines[worksheet.name] = header.line
                first_line = header.line + 1 if self._has_header else header.line
                self._cells, self.strays = worksheet.table(first_line, header.cells), worksheet.strays
        if len(header_lines) > 1:
            raise UsageError(
                f"{self.location}: the sheets {some(header_lines)} are all tables; join them, or hide some"
            )
        return sum(header_lines.values())

    def __iter__(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row with its line number. Empty rows and repeats of the header are left out."""
        columns, width, has_unnamed = self.columns, len(self.columns), not all(self.columns[1:])
        for line, cells in self._cells:
            if not any(cells) or (cells[-1].lower() == columns[-1] and list(map(column_name, cells)) == columns):
                continue
            if has_unnamed or len(cells) != width:
                # Only the first column may hold values without a name: it is the index that pandas writes.
                if any(cell for at, cell in enumerate(cells) if at and (at >= width or not columns[at])):
                    raise self.fault(
                        line, f"a cell has no column name; if a {self.delimiter!r} is text, quote its cell"
                    )
                cells += [""] * (width - len(cells))
            row = dict(zip(columns, cells, strict=False))
            row.pop("", None)
            yield line, row
