"""A table's spans: which columns give them, in what unit, and times as people write them: `62,5`, `1:02.5`."""

import json
import math
import re
from collections.abc import Collection
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from signreel.datasets.record import ClipRecord, composed
from signreel.datasets.workbooks import TimeCell
from signreel.errors import UsageError
from signreel.wording import some, visible

_PLAIN = re.compile(r"\+?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_SIMPLE = re.compile(r"[0-9]{1,12}(\.[0-9]{1,2}|\.[0-9]{4,17})?")
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,' \xa0\u202f])\d{3}(?:\1\d{3})*(?!\1)([.,]\d+)?")
_EITHER = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")

# For a name without its punctuation. `ssmsec` and `hhmmssms` are ELAN's "ss.msec" and "hh:mm:ss.ms".
_SPELLING = re.compile(
    r"(?P<before>time|timestamp|t)?(?P<word>start|begin|onset|end|stop|offset|duration)(?P<after>time|timestamp)?"
    r"(?:(?:in)?(?:(?P<seconds>s|secs?|seconds?|ssmsec|hhmmss(?:ms)?)|(?P<milliseconds>ms|msecs?|millis(?:econds?)?)))?"
)
_ROLES = {"begin": "start", "onset": "start", "stop": "end", "offset": "end"}
SPAN_COLUMNS = ("start", "end", "duration", "start_ms", "end_ms", "duration_ms")  # for --columns
_AGREEMENT_SECONDS = 0.0011  # one spelling may be rounded to milliseconds

# Wider than what is read: `start_frame` and `sentence_end` are spans too, in a unit or of a video that is not known.
_UNIT = r"[\W_]*(time|point|frame|s|sec|ms)?$"
_LOOKS_LIKE = {
    "start": re.compile(rf"(?<![a-z])(start|begin|onset|first.?frame|framestart)|^(from|in|t0|t1){_UNIT}"),
    "end": re.compile(rf"(?<![a-z])(end|stop|offset|finish|last.?frame|frameend)|^(to|until|out|t1|t2){_UNIT}"),
}
_NUMBER, _FRACTION = re.compile(r"\d[\d.,:;]*"), re.compile(r"\d+([.,:;]\d+)+")
_ADVICE = "a span needs the columns start and end, in seconds, which --columns can name"


def with_unit(ours: str, heading: str) -> str:
    """The name for a column that `--columns` gives as `ours`. Its own heading may say that it is not in seconds."""
    if ours in SPAN_COLUMNS and re.search(r"frames?(?![a-z])|^frame", heading):
        raise UsageError(f"--columns {ours}={heading}: frame numbers are not read; {_ADVICE}")
    is_milliseconds = re.search(r"(?<![a-z.])(ms|msecs?|milli[a-z]*)$|(start|begin|end|time)ms$", heading.rstrip(")]"))
    return f"{ours}_ms" if is_milliseconds and f"{ours}_ms" in SPAN_COLUMNS else ours


class SecondsReader:
    """Reads one table's times. `1,500` is read by what the table's other times show of its decimal mark."""

    def __init__(self, delimiter: str = ",", *, in_milliseconds: bool = False) -> None:
        self._unit, self._per_second = ("milliseconds", 1000) if in_milliseconds else ("seconds", 1)
        self._usual_marks = "" if in_milliseconds else ".," if delimiter == ";" else "."
        self._clear_marks: set[str] = set()
        self._unclear: dict[str, tuple[int, str]] = {}
        self._time_cells: dict[bool, tuple[int, str]] = {}  # the first of a workbook's, by whether it has seconds

    def read(self, cell: object, line: int) -> float | None:
        """In seconds, or None for an empty cell. Raises ValueError for what is no time."""
        if type(cell) is str and _SIMPLE.fullmatch(cell):  # nearly all, and a table may have millions
            if "." in cell:
                self._clear_marks.add(".")
            return float(cell) / self._per_second
        if isinstance(cell, TimeCell) and cell != "0:00:00":
            self._time_cells.setdefault(not cell.endswith(":00"), (line, cell))
        if cell is None or cell == "" or (isinstance(cell, float) and math.isnan(cell)):
            return None
        if isinstance(cell, timedelta) and cell >= timedelta():
            return cell.total_seconds()
        text = visible(str(cell)).strip()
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
        """Once all is read: the line of a time that may mean something else, and why."""
        if list(self._time_cells) == [False]:
            line, text = self._time_cells[False]
            typed = text.removesuffix(":00")
            return line, f"Excel holds {text}, which is also what it makes of {typed}; write the times as seconds"
        for mark, (line, text) in self._unclear.items():
            is_decimal = self._clear_marks == {mark} if self._clear_marks else mark in self._usual_marks
            if not is_decimal or len(self._unclear) > 1:
                small, large = float(text.replace(",", ".")), text.replace(mark, "")
                return line, f"{text!r} could be {small:g} or {large} {self._unit}; use one decimal mark, and no other"
        return None


class _Column(NamedTuple):
    name: str
    role: str  # start, end or duration
    unit: str  # seconds or milliseconds; "time" if the name only rules out frames; else empty


def _spellings(names: Collection[str]) -> list[_Column]:
    """The columns named as a start, an end or a duration, with `start` and `end` themselves first."""
    matches = {name: match for name in names if (match := _SPELLING.fullmatch(re.sub(r"[\W_]", "", name)))}
    words, columns = {match["word"] for match in matches.values()}, []
    for name, match in matches.items():
        unit = next((unit for unit in ("seconds", "milliseconds") if match[unit]), "")
        unit = unit or ("time" if match["before"] or match["after"] else "")
        # With no onset, an offset is as often a start. Beside `start` and `end`, an onset lies within the clip.
        is_other = "start" in names and "end" in names if "onset" in words else match["word"] == "offset"
        if not (is_other and match["word"] in ("onset", "offset")):
            columns.append(_Column(name, _ROLES.get(match["word"], match["word"]), unit))
    return sorted(columns, key=lambda column: column.name != column.role)


class SpanReader:
    """Reads the spans of one table, which has the columns `names`."""

    def __init__(self, location: str, names: Collection[str], delimiter: str = ",", chosen: Collection[str] = ()):
        """A column that the user has `chosen` has no rival."""
        columns = _spellings(names)
        roles = {column.role == "start" for column in columns if column.name in chosen}
        columns = [column for column in columns if column.name in chosen or (column.role == "start") not in roles]
        starts, ends, durations = ([c for c in columns if c.role == role] for role in ("start", "end", "duration"))
        ends = ends or (durations if starts else [])
        if not (starts and ends):  # a lone `start_time` often says where a clip that is already cut came from
            starts, ends = (each if each and each[0].name == each[0].role else [] for each in (starts, ends))
        self._location, self._starts, self._ends = location, starts, ends
        self._pair = starts[:1] + ends[:1]
        self._are_counts: set[bool] = set()  # whether the cells so far are plain whole numbers
        self._seconds, self._milliseconds = SecondsReader(delimiter), SecondsReader(in_milliseconds=True)
        units = {column.unit for column in self._pair}
        if "milliseconds" in units and units & {"", "time"}:
            raise UsageError(f"{location}: only one of {self._names} names its unit; name it in both")

    @property
    def _names(self) -> str:
        return " and ".join(repr(column.name) for column in self._pair)

    def take(self, row: dict[str, Any], line: int) -> tuple[float | None, float | None]:
        """Takes the span out of `row`, in seconds. Raises ValueError for what is no time."""
        start, end = self._take(self._starts, row, line), self._take(self._ends, row, line)
        if end is not None and self._ends[0].role == "duration":
            end = round((start or 0) + end, 9)
        return start, end

    def _take(self, columns: list[_Column], row: dict[str, Any], line: int) -> float | None:
        first: tuple[str, float] | None = None
        for column in columns:
            cell = row.pop(column.name, None) if column is columns[0] else row.get(column.name)
            reader = self._milliseconds if column.unit == "milliseconds" else self._seconds
            if (seconds := reader.read(cell, line)) is None:
                continue
            if False not in self._are_counts:
                self._are_counts.add(seconds.is_integer() and ":" not in str(cell))
            if not first:
                first = column.name, seconds
            elif abs(seconds - first[1]) > _AGREEMENT_SECONDS:
                raise ValueError(
                    f"{first[0]!r} gives {first[1]:g} s, but {column.name!r} gives {seconds:g} s; "
                    "rename the column that counts frames, or is no time in this video"
                )
        return first[1] if first else None

    def check(self) -> None:
        """Once all rows are read: refuse times that could mean something else."""
        if ambiguity := self._seconds.ambiguity() or self._milliseconds.ambiguity():
            raise UsageError("{}, line {}: {}".format(self._location, *ambiguity))
        is_vague = any(not column.unit and column.name != column.role for column in self._pair)
        if is_vague and self._are_counts == {True}:
            raise UsageError(
                f"{self._location}: {self._names} hold only whole numbers, which may be frames or milliseconds; "
                f"{_ADVICE}; or start_ms and end_ms"
            )


def _cells(clip: ClipRecord, form: re.Pattern[str]) -> dict[str, str]:
    return {name: text for name, cell in json.loads(clip.extra).items() if form.fullmatch(text := str(cell))}


def _differing_times(first: ClipRecord, second: ClipRecord) -> list[str]:
    """Columns named like times; or, since the names may be in any language, two or more with cells like times."""

    def differing(form: re.Pattern[str]) -> list[str]:
        ours, theirs = _cells(first, form), _cells(second, form)
        return [name for name in ours if theirs.get(name, ours[name]) != ours[name]]

    named = [n for n in differing(_NUMBER) if "time" in n or any(like.search(n) for like in _LOOKS_LIKE.values())]
    return named or (shaped if len(shaped := differing(_FRACTION)) > 1 else [])


def check_unread_times(location: str, names: Collection[str], clips: list[ClipRecord]) -> list[str]:
    """Refuses a table whose spans are evidently in columns that were not read. Returns a note if they may be."""
    first_of: dict[str, ClipRecord] = {}
    for clip in (clip for clip in clips if clip.start is None and clip.end is None):
        first = first_of.setdefault(composed(clip.path), clip)
        if first.label != clip.label and (times := _differing_times(first, clip)):
            raise UsageError(
                f"{location}: lines {first.line} and {clip.line} would both be the whole of {clip.path}, under "
                f"different labels, since no span is read from {some(times, 6)}; {_ADVICE}"
            )
    lacking = [role for role in _LOOKS_LIKE if role not in names and all(getattr(c, role) is None for c in clips)]
    suspects = [name for name in names if any(_LOOKS_LIKE[role].search(name) for role in lacking)]
    numeric = {name for clip in clips for name in _cells(clip, _NUMBER)} if suspects else set()
    if not (unread := [name for name in suspects if name in numeric]):
        return []
    if len(lacking) == 1:
        raise UsageError(f"{location}: only half of each span would be read, without {some(unread, 6)}; {_ADVICE}")
    return [f"each clip is its whole video, since no span is read from {some(unread, 6)}; {_ADVICE}"]
