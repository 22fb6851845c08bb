"""Read the times in a table's cells as people write them, such as `62.5`, `62,5`, `1:02.5` or `1 062.5`."""

import math
import re
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from signreel.datasets.cells import TimeCell, is_empty
from signreel.wording import visible

# Nearly all times have this form, which can mean only one thing: `62` or `62.5`. Exactly three decimals are left out.
_USUAL_NUMBER = re.compile(r"[0-9]{1,12}(\.[0-9]{1,2}|\.[0-9]{4,17})?")
# In `1,500` or `1.500`, the mark may be a decimal mark or a thousands separator.
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
_NUMBER = re.compile(r"\+?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_GROUPED_NUMBER = re.compile(
    r"[1-9]\d{0,2}(?P<separator>[.,' \xa0\u202f])\d{3}(?:(?P=separator)\d{3})*(?!(?P=separator))([.,]\d+)?"
)
_CLOCK_TIME = re.compile(r"(?:(?P<hours>\d+):(?=[0-5]?\d:))?(?P<minutes>\d+):(?P<seconds>[0-5]?\d(?:[.,]\d+)?)")


class Ambiguity(NamedTuple):
    """An ambiguity is a time in a table that could mean something else."""

    line: int
    cause: str  # what else it could mean, and what the user should do


class _Cell(NamedTuple):
    """A cell is remembered in this form, in case a message must name it."""

    line: int
    text: str


class TimeReader:
    """A reader parses the times of one table, and remembers which decimal marks they use.

    It reads `1,500` as one and a half. Whether that is right depends on the table's other times, so call `ambiguity`
    once all of them have been read.
    """

    def __init__(self, delimiter: str = ",", *, in_milliseconds: bool = False) -> None:
        self._unit = "milliseconds" if in_milliseconds else "seconds"
        self._units_per_second = 1000 if in_milliseconds else 1
        # The presumed marks are assumed to be decimal marks if no time in the table shows its decimal mark for certain.
        if in_milliseconds:
            self._presumed_marks = set[str]()
        elif delimiter == ";":  # as spreadsheets write CSV in the countries that have a decimal comma
            self._presumed_marks = {".", ","}
        else:
            self._presumed_marks = {"."}
        self._certain_marks = set[str]()
        self._ambiguous_numbers: dict[str, _Cell] = {}  # by mark, the first ambiguous number that has it
        self._first_whole_minute: _Cell | None = None  # the first of a workbook's time cells that ends in :00
        self._has_time_cell_with_seconds = False

    def seconds_in(self, cell: object, line: int) -> float | None:
        """Return a cell's time in seconds, or None if the cell is empty. Raise ValueError if it holds no time."""
        if type(cell) is str and _USUAL_NUMBER.fullmatch(cell):  # the fast path, since a table may have millions
            if "." in cell:
                self._certain_marks.add(".")
            return float(cell) / self._units_per_second
        if is_empty(cell):
            return None
        if isinstance(cell, timedelta) and cell >= timedelta():
            return cell.total_seconds()
        if isinstance(cell, TimeCell):
            self._remember_time_cell(cell, line)
        text = visible(str(cell)).strip()
        ambiguous = _AMBIGUOUS_NUMBER.fullmatch(text)
        if ambiguous and isinstance(cell, str):
            self._ambiguous_numbers.setdefault(ambiguous["mark"], _Cell(line, text))
            return _as_float(text) / self._units_per_second
        return self._parse(text)

    def _remember_time_cell(self, text: str, line: int) -> None:
        """Note whether a workbook's time cell has seconds. A time of zero shows nothing either way."""
        if not text.endswith(":00"):
            self._has_time_cell_with_seconds = True
        elif text != "0:00:00" and not self._first_whole_minute:
            self._first_whole_minute = _Cell(line, text)

    def _parse(self, text: str) -> float:
        """Return the seconds in a number or a clock time, given that its decimal mark is not ambiguous."""
        grouped = _GROUPED_NUMBER.fullmatch(text)
        if grouped and not _NUMBER.fullmatch(text):
            text = text.replace(grouped["separator"], "")
        self._certain_marks.update(mark for mark in ".," if mark in text)
        if _NUMBER.fullmatch(text):
            number = _as_float(text)
            if math.isfinite(number):
                return number / self._units_per_second
        if clock := _CLOCK_TIME.fullmatch(text):
            minutes = 60 * int(clock["hours"] or 0) + int(clock["minutes"])
            seconds = Decimal(clock["seconds"].replace(",", "."))  # adding floats could bring a rounding error
            return float(60 * minutes + seconds)
        raise ValueError(f"{text!r} is not a time; write {self._unit}, as 62.5 or 1:02.5")

    def ambiguity(self) -> Ambiguity | None:
        """Return a time among those read so far that could mean something else, if there is one."""
        if self._first_whole_minute and not self._has_time_cell_with_seconds:
            # Excel reads a typed 1:02 as an hour and two minutes, though the user may have meant 62 seconds.
            line, text = self._first_whole_minute
            typed = text.removesuffix(":00")
            cause = f"Excel holds {text}, which is also what it makes of {typed}; write the times as seconds"
            return Ambiguity(line, cause)
        for mark, (line, text) in self._ambiguous_numbers.items():
            if not self._is_decimal_mark(mark):
                readings = f"{_as_float(text):g} or {text.replace(mark, '')} {self._unit}"
                return Ambiguity(line, f"{text!r} could be {readings}; use one decimal mark, and no other")
        return None

    def _is_decimal_mark(self, mark: str) -> bool:
        """Say whether, judging by the table's other times, a `mark` before three digits is the decimal mark."""
        if len(self._ambiguous_numbers) > 1:
            return False
        if self._certain_marks:
            return self._certain_marks == {mark}
        return mark in self._presumed_marks


def _as_float(text: str) -> float:
    """Return a number whose decimal mark may be a point or a comma."""
    return float(text.replace(",", "."))
