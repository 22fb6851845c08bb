"""Times as people write them: `62.5`, `62,5`, `1:02.5`, `0:01:02,500`."""

import math
import re
from datetime import timedelta
from decimal import Decimal

_PLAIN = re.compile(r"\+?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,' \xa0\u202f])\d{3}(?:\1\d{3})*(?!\1)([.,]\d+)?")
_EITHER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


class SecondsReader:
    """Reads one table's times. `1,500` is read by what the table's other times show of its decimal mark."""

    def __init__(self, delimiter: str = ",", *, in_milliseconds: bool = False) -> None:
        self._unit, self._per_second = ("milliseconds", 1000) if in_milliseconds else ("seconds", 1)
        self._usual_marks = "" if in_milliseconds else ".," if delimiter == ";" else "."
        self._clear_marks: set[str] = set()
        self._unclear: dict[str, tuple[int, str]] = {}

    def read(self, cell: object, line: int) -> float | None:
        """In seconds, or None for an empty cell. Raises ValueError for what is no time."""
        if cell is None or cell == "" or (isinstance(cell, float) and math.isnan(cell)):
            return None
        if isinstance(cell, timedelta) and cell >= timedelta():
            return cell.total_seconds()
        text = str(cell).strip()
        if isinstance(cell, str) and (either := _EITHER.fullmatch(text)):
            self._unclear.setdefault(either[1], (line, text))
            return float(text.replace(",", ".")) / self._per_second
        if not _PLAIN.fullmatch(text) and (grouped := _GROUPED.fullmatch(text)):
            text = text.replace(grouped[1], "")
        self._clear_marks.update(mark for mark in ".," if mark in text)
        if _PLAIN.fullmatch(text) and math.isfinite(number := float(text.replace(",", "."))):
            return number / self._per_second
        if clock := _CLOCK.fullmatch(text):
            return float(3600 * int(clock[1] or 0) + 60 * int(clock[2]) + Decimal(clock[3].replace(",", ".")))
        raise ValueError(f"{text!r} is not a time; write {self._unit}, as 62.5 or 1:02.5")

    def ambiguity(self) -> tuple[int, str] | None:
        """Once all is read: the line of a time whose mark may stand for thousands, and why."""
        for mark, (line, text) in self._unclear.items():
            is_decimal = self._clear_marks == {mark} if self._clear_marks else mark in self._usual_marks
            if not is_decimal or len(self._unclear) > 1:
                small, large = float(text.replace(",", ".")), text.replace(mark, "")
                return line, f"{text!r} could be {small:g} or {large} {self._unit}; use one decimal mark, and no other"
        return None
