"""Splits lines of delimited text into rows, so that a stray quotation mark never joins two of them."""

import csv
import math
import re
from collections import deque
from collections.abc import Iterator
from typing import Final

from signreel.errors import UsageError
from signreel.media.video import without_video_extension

Cells = Iterator[tuple[int, list[str]]]  # each row's line number and cells

_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


def unquoted(cell: str) -> str:
    """Take off the quotation marks that a spreadsheet puts around a whole cell. Any others are text."""
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


class _Lines:
    """Remembers the lines that a CSV reader took for a row, so that it can be given some of them again."""

    def __init__(self, lines: Iterator[str], most_tabs: float) -> None:
        """A row that has `most_tabs` gets no more lines, or each stray quotation mark could cost the whole file."""
        self._lines, self._most_tabs = lines, most_tabs
        self._tabs = 0
        self.again = deque[str]()
        self.taken: list[str] = []

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        self._tabs = self._tabs + self.taken[-1].count("\t") if self.taken else 0
        if self._tabs >= self._most_tabs:
            raise csv.Error("the row does not end")
        line = self.again.popleft() if self.again else next(self._lines)
        self.taken.append(line)
        return line


def _joins_tabbed_cells(cells: list[str], taken: list[str], width: int) -> bool:
    """Say whether quotation marks took in a tab that the row needs, or the next row of a table with one column."""
    if width == 1 and len(taken) > 1:
        return True
    return '"' in taken[0] and taken[0].count("\t") < width and any("\t" in cell for cell in cells)


def _swallows_row(taken: list[str], delimiter: str) -> bool:
    """Say whether a line inside a quoted cell names a video in the column where the row's first line names one."""

    def video_columns(line: str) -> set[int]:
        cells = (cell.strip().strip('"') for cell in line.split(delimiter))
        return {at for at, cell in enumerate(cells) if without_video_extension(cell) != cell}

    first = video_columns(taken[0])
    return any(first & video_columns(line) for line in taken[1:])


def split_rows(
    location: str, lines: Iterator[str], first_line: int, delimiter: str, width: int, *, is_quoted: bool
) -> Cells:
    """Yield the rows of a table with `width` columns, their cells without outer spaces.

    Spreadsheets quote some cells of a TSV file, and most scripts quote none. So there, a row whose quotation marks
    make no sense as quoting has them as text. With other delimiters that is an error.
    """
    is_tabbed = delimiter == "\t"
    source = _Lines(lines, most_tabs=2 * width if is_tabbed else math.inf)
    quoting: Final = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    reader = csv.reader(source, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    line, taken = first_line, source.taken
    while True:
        try:
            cells = next(reader, None)
        except csv.Error as error:
            if not is_tabbed:
                cause = f'a " is not closed, or stands inside a quoted cell undoubled ({error})'
                raise UsageError(f"{location}, line {line}: {cause}") from error
            cells, is_literal = [], True
        else:
            if cells is None:
                return
            is_literal = is_tabbed and _joins_tabbed_cells(cells, taken, width)
        if is_literal:
            cells = [unquoted(cell.strip()) for cell in taken[0].split("\t")]
            source.again.extendleft(reversed(taken[1:]))
            del taken[1:]
        elif len(taken) > 1 and _swallows_row(taken, delimiter):
            cause = f'a " opens here and closes in line {line + len(taken) - 1}, which would join those rows'
            raise UsageError(f'{location}, line {line}: {cause}; if it is text, quote its cell and write it as ""')
        yield line, list(map(str.strip, cells))
        line += len(taken)
        taken.clear()
