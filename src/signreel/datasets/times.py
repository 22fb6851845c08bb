"""Read the times in a table's cells as people write them, such as `62.5`, `62,5`, `1:02.5` or `1 062.5`."""

import math
import re
from datetime import timedelta
from decimal import Decimal
from typing import NamedTuple

from signreel.datasets.cells import TimeCell, is_empty
from signreel.wording import visible

# Nearly all times have this form, which can mean only one thing: `62` or `62.5`, but never three decimals.
_USUAL_NUMBER = re.compile(r"[0-9]{1,12}(\.[0-9]{1,2}|\.[0-9]{4,17})?")
# In `1,500` or `1.500`, the mark may be a decimal mark or may set off the thousands.
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
_NUMBER = re.compile(r"\+?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_NUMBER_IN_THOUSANDS = re.compile(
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
    """A reader takes the times of one table, and remembers what they show of how that table writes numbers.

    It reads `1,500` as one and a half. Whether that is right depends on the table's other times, so `ambiguity` judges
    all that has been read.
    """

    def __init__(self, delimiter: str = ",", *, in_milliseconds: bool = False) -> None:
        self._unit = "milliseconds" if in_milliseconds else "seconds"
        self._units_per_second = 1000 if in_milliseconds else 1
        # These marks are taken for decimal marks in a table that shows none for certain.
        if in_milliseconds:
            self._presumed_marks = set[str]()
        elif delimiter == ";":  # as spreadsheets write CSV in the countries that have a decimal comma
            self._presumed_marks = {".", ","}
        else:
            self._presumed_marks = {"."}
        self._certain_marks = set[str]()
        self._ambiguous_numbers: dict[str, _Cell] = {}  # the first with each mark
        self._first_whole_minute: _Cell | None = None  # among a workbook's time cells
        self._has_time_cell_with_seconds = False

    def seconds_in(self, cell: object, line: int) -> float | None:
        """Return a cell's time in seconds, or None if the cell is empty. Raise ValueError if it holds no time."""
        if type(cell) is str and _USUAL_NUMBER.fullmatch(cell):  # a table may have millions, so these go first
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
        """Return the seconds in a number or a clock's time, whose decimal mark is beyond doubt."""
        in_thousands = _NUMBER_IN_THOUSANDS.fullmatch(text)
        if in_thousands and not _NUMBER.fullmatch(text):
            text = text.replace(in_thousands["separator"], "")
        self._certain_marks.update(mark for mark in ".," if mark in text)
        if _NUMBER.fullmatch(text):
            number = _as_float(text)
            if math.isfinite(number):
                return number / self._units_per_second
        if clock := _CLOCK_TIME.fullmatch(text):
            minutes = 60 * int(clock["hours"] or 0) + int(clock["minutes"])
            seconds = Decimal(clock["seconds"].replace(",", "."))  # a sum of floats might miss the written digits
            return float(60 * minutes + seconds)
        raise ValueError(f"{text!r} is not a time; write {self._unit}, as 62.5 or 1:02.5")

    def ambiguity(self) -> Ambiguity | None:
        """Return a time among those read so far that could mean something else, if there is one."""
        if self._first_whole_minute and not self._has_time_cell_with_seconds:
            # Excel takes a typed 1:02 for an hour and two minutes.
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
        """Say whether the table's other times let a `mark` before three digits be taken for the decimal mark."""
        if len(self._ambiguous_numbers) > 1:
            return False
        if self._certain_marks:
            return self._certain_marks == {mark}
        return mark in self._presumed_marks


def _as_float(text: str) -> float:
    """Return a number whose decimal mark may be a point or a comma."""
    return float(text.replace(",", "."))
