"""Split lines of delimited text into rows of cells, so that a stray quotation mark never joins two rows."""

import csv
import math
import re
from collections import deque
from collections.abc import Iterator
from typing import Final

from signreel.errors import UsageError
from signreel.media.video import without_media_extension

NumberedCells = Iterator[tuple[int, list[str]]]  # each row's line number, and its cells from left to right

_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')


def unquoted(cell: str) -> str:
    """Take off the quotation marks that a spreadsheet puts around a whole cell. Any others are text."""
    return cell[1:-1].replace('""', '"') if _QUOTED_CELL.fullmatch(cell) else cell


class _LineFeed:
    """A feed gives lines to a CSV reader, and remembers the current row's lines so that it can give them again."""

    def __init__(self, lines: Iterator[str], most_tabs: float) -> None:
        """Wrap `lines`. Once a row has `most_tabs` tabs, asking for another line of it raises csv.Error.

        Without this limit, each stray quotation mark could make the CSV reader scan the rest of the file.
        """
        self.row_lines: list[str] = []  # the caller clears this when a row is done
        self._lines = lines
        self._returned_lines = deque[str]()
        self._most_tabs = most_tabs
        self._tabs_in_row = 0

    def __iter__(self) -> "_LineFeed":
        return self

    def __next__(self) -> str:
        if self.row_lines:
            self._tabs_in_row += self.row_lines[-1].count("\t")
            if self._tabs_in_row >= self._most_tabs:
                raise csv.Error("the row does not end")
        else:
            self._tabs_in_row = 0
        line = self._returned_lines.popleft() if self._returned_lines else next(self._lines)
        self.row_lines.append(line)
        return line

    def end_row_at_first_line(self) -> None:
        """Take back all but the first of the current row's lines, so that the next row starts with them."""
        self._returned_lines.extendleft(reversed(self.row_lines[1:]))
        del self.row_lines[1:]


def split_rows(
    location: str, lines: Iterator[str], *, first_line: int, delimiter: str, width: int, is_quoted: bool
) -> NumberedCells:
    """Yield the rows of a table with `width` columns, with the spaces around each cell stripped.

    Spreadsheets quote some cells of a TSV file, and most scripts quote none. So in a TSV file, quotation marks that
    make no sense as quoting are read as ordinary text. With other delimiters they are an error. If `is_quoted` is
    false, all quotation marks are text.
    """
    is_tabbed = delimiter == "\t"
    feed = _LineFeed(lines, most_tabs=2 * width if is_tabbed else math.inf)
    quoting: Final = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
    reader = csv.reader(feed, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)
    row_lines = feed.row_lines
    line = first_line
    while True:
        try:
            cells = next(reader)
            quotes_are_text = is_tabbed and _joins_tabbed_cells(cells, row_lines, width)
        except StopIteration:
            return
        except csv.Error as error:
            if not is_tabbed:
                cause = f'a " is not closed, or stands inside a quoted cell undoubled ({error})'
                raise UsageError(f"{location}, line {line}: {cause}") from error
            quotes_are_text = True
        if quotes_are_text:
            feed.end_row_at_first_line()
            cells = [unquoted(cell.strip()) for cell in row_lines[0].split("\t")]
        elif len(row_lines) > 1 and _swallows_row(row_lines, delimiter):
            cause = f'a " opens here and closes in line {line + len(row_lines) - 1}, which would join those rows'
            raise UsageError(f'{location}, line {line}: {cause}; if it is text, quote its cell and write it as ""')
        yield line, list(map(str.strip, cells))
        line += len(row_lines)
        row_lines.clear()


def _joins_tabbed_cells(cells: list[str], row_lines: list[str], width: int) -> bool:
    """Say whether a quoted cell has swallowed a tab that separates cells, or the next row of a one-column table."""
    if width == 1 and len(row_lines) > 1:
        return True
    first_line = row_lines[0]
    return '"' in first_line and first_line.count("\t") < width and any("\t" in cell for cell in cells)


def _swallows_row(row_lines: list[str], delimiter: str) -> bool:
    """Say whether a quoted cell of several lines seems to have swallowed another row.

    The sign of this is that a later line has a video's file name in the same column as the row's first line does.
    """

    def video_columns(line: str) -> set[int]:
        cells = (cell.strip().strip('"') for cell in line.split(delimiter))
        return {column for column, cell in enumerate(cells) if without_media_extension(cell) != cell}

    columns_in_first_line = video_columns(row_lines[0])
    return any(columns_in_first_line & video_columns(line) for line in row_lines[1:])
