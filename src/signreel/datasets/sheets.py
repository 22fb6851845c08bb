"""Delimited text, as spreadsheets and people save it."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice

from signreel import storage
from signreel.errors import UsageError

_DELIMITERS = ("\t", ",", ";", "|")  # the tab first: in a table of one column, the others are part of the text
_MOST_LINES_ABOVE_HEADER = 50


def read_text(location: str) -> str:
    content = storage.read_bytes(location)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = len((error.object[: error.start] + b".").splitlines())
        raise UsageError(f"{location}, line {line}: the text is not UTF-8; save the file as UTF-8") from error


def column_name(text: str) -> str:
    return text.strip().lower()


class NoHeader(UsageError):
    """The file is not a table with the columns that were asked for."""


class Sheet:
    """Rows by lower-case column name. The header is the first line that names all the `needed` columns."""

    def __init__(self, location: str, needed: Sequence[str], *, is_quoted: bool = True) -> None:
        self.location, self._lines = location, io.StringIO(read_text(location), newline="")
        self._is_quoted = is_quoted
        self._header_line, self.delimiter, self.columns = self._find_header(needed)
        named = [name for name in self.columns if name]
        if twice := [name for name in named if named.count(name) > 1]:
            raise self.fault(self._header_line, f"two columns are named {twice[0]!r}")

    def fault(self, line: int, cause: str) -> UsageError:
        return UsageError(f"{self.location}, line {line}: {cause}")

    def _find_header(self, needed: Sequence[str]) -> tuple[int, str, list[str]]:
        for number, line in enumerate(islice(self._lines, _MOST_LINES_ABOVE_HEADER), start=1):
            for delimiter in _DELIMITERS:
                cells = next(
                    csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), []
                )
                if set(needed) <= set(columns := [column_name(cell) for cell in cells]):
                    return number, delimiter, columns
        raise NoHeader(
            *self.fault(1, f"no header with the columns {', '.join(needed)} was found here or just below").args
        )

    def __iter__(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row with its line number. Empty rows and repeats of the header are left out."""
        quoting: int = csv.QUOTE_MINIMAL if self._is_quoted else csv.QUOTE_NONE
        options = {"delimiter": self.delimiter, "quoting": quoting, "skipinitialspace": True, "strict": True}
        rows, columns = csv.reader(self._lines, **options), self.columns  # type: ignore[arg-type]
        while True:
            line = self._header_line + rows.line_num + 1
            try:
                cells = [cell.strip() for cell in next(rows)]
            except StopIteration:
                return
            except csv.Error as error:
                raise self.fault(
                    line, f'a " is not closed, or stands inside a quoted cell undoubled ({error})'
                ) from error
            if not any(cells) or (cells[-1].lower() == columns[-1] and list(map(column_name, cells)) == columns):
                continue
            # Only the first column may hold values without a name: it is the index that pandas writes.
            if any(cell for at, cell in enumerate(cells) if at and (at >= len(columns) or not columns[at])):
                raise self.fault(line, f"a cell has no column name; if a {self.delimiter!r} is text, quote its cell")
            cells += [""] * (len(columns) - len(cells))
            yield line, {name: cell for name, cell in zip(columns, cells, strict=False) if name}
