"""Find which columns of a table give its clips' spans, and in what unit, and read each row's span from them.

A span is the stretch of a video that one clip covers. Its two sides are its start and its end, and a duration may be
given in place of the end.
"""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from signreel.datasets.times import TimeReader
from signreel.errors import UsageError

SPAN_COLUMNS = ("start", "end", "duration", "start_ms", "end_ms", "duration_ms")  # the names that `--columns` takes
SPAN_ADVICE = "a span needs the columns start and end, in seconds, which --columns can name"

# This matches the name of a span's column once its punctuation is gone, such as `starttime` or `endms`.
_SPAN_NAME = re.compile(
    r"""
    (?P<time_before>time|timestamp|t)?
    (?P<word>start|begin|onset|end|stop|offset|duration)
    (?P<time_after>time|timestamp)?
    (?:(?:in)?(?:
        (?P<seconds>s|secs?|seconds?|ssmsec|hhmmss(?:ms)?)  # the last two are ELAN's "ss.msec" and "hh:mm:ss.ms"
        | (?P<milliseconds>ms|msecs?|millis(?:econds?)?)
    ))?
    """,
    re.VERBOSE,
)
_PUNCTUATION = re.compile(r"[\W_]")
_ROLE_OF_SYNONYM = {"begin": "start", "onset": "start", "stop": "end", "offset": "end"}

# These patterns find the unit in a heading that the user names with `--columns`. Such a heading may be any text.
_MENTIONS_FRAMES = re.compile(r"frames?(?![a-z])|^frame")
_MENTIONS_MILLISECONDS = re.compile(r"(?<![a-z.])(ms|msecs?|milli[a-z]*)$|(start|begin|end|time)ms$")

_AGREEMENT_SECONDS = 0.0011  # two columns for one time may differ by this much, since one may be in whole milliseconds
_END_DIGITS = 9  # a start plus a duration is rounded to this many decimals, to remove floating-point error


def with_unit(name: str, heading: str) -> str:
    """Return the standard column `name`, with `_ms` added if the table's `heading` for it says milliseconds.

    Both come from `--columns NAME=HEADING`. Raise UsageError if a span's heading says that it counts frames.
    """
    if name in SPAN_COLUMNS and _MENTIONS_FRAMES.search(heading):
        raise UsageError(f"--columns {name}={heading}: frame numbers are not read; {SPAN_ADVICE}")
    if f"{name}_ms" in SPAN_COLUMNS and _MENTIONS_MILLISECONDS.search(heading.rstrip(")]")):
        return f"{name}_ms"
    return name


class _SpanColumn(NamedTuple):
    """A span column is a column whose name says that it holds a start, an end or a duration."""

    name: str
    role: str  # start, end or duration
    unit: str  # "seconds" or "milliseconds"; "time" for a name such as `start_time`; empty if the name gives no hint

    @property
    def has_standard_name(self) -> bool:
        """This is true if the column is called simply `start`, `end` or `duration`."""
        return self.name == self.role


class SpanReader:
    """A reader takes the spans out of the rows of one table.

    A table may have several columns for one side of a span, such as `start` and `start_time`. These must then agree.
    """

    def __init__(self, location: str, names: Collection[str], delimiter: str, chosen: Collection[str]) -> None:
        """Pick the span's columns from the table's column `names`.

        If the user has `chosen` a column with `--columns`, any other columns for the same side are ignored.
        """
        self._location = location
        self._starts, self._ends = _starts_and_ends(names, chosen)
        self._main_columns = self._starts[:1] + self._ends[:1]
        self._seconds = TimeReader(delimiter)
        self._milliseconds = TimeReader(in_milliseconds=True)
        self._has_any_time = False
        self._has_only_whole_numbers = True
        units = {column.unit for column in self._main_columns}
        if "milliseconds" in units and ("" in units or "time" in units):
            raise UsageError(f"{location}: only one of {self._main_names()} names its unit; name it in both")

    def pop_span(self, row: dict[str, Any], line: int) -> tuple[float | None, float | None]:
        """Remove the span from `row` and return it in seconds. Raise ValueError for a cell that holds no time."""
        start = self._pop_time(self._starts, row, line)
        end = self._pop_time(self._ends, row, line)
        if end is not None and self._ends[0].role == "duration":
            end = round((start or 0) + end, _END_DIGITS)
        return start, end

    def check_unambiguous(self) -> None:
        """Raise UsageError if any of the times that have been read so far could mean something else."""
        if ambiguity := self._seconds.ambiguity() or self._milliseconds.ambiguity():
            raise UsageError(f"{self._location}, line {ambiguity.line}: {ambiguity.cause}")
        lacks_unit = any(not column.unit and not column.has_standard_name for column in self._main_columns)
        if lacks_unit and self._has_any_time and self._has_only_whole_numbers:
            raise UsageError(
                f"{self._location}: {self._main_names()} hold only whole numbers, which may be frames or milliseconds; "
                f"{SPAN_ADVICE}; or start_ms and end_ms"
            )

    def _pop_time(self, columns: list[_SpanColumn], row: dict[str, Any], line: int) -> float | None:
        """Return the time in seconds that the `columns` of one side give. Raise ValueError if they disagree.

        Only the first column's cell is removed from the row.
        """
        first_seconds = None
        first_name = ""
        for column in columns:
            cell = row.pop(column.name, None) if column is columns[0] else row.get(column.name)
            reader = self._milliseconds if column.unit == "milliseconds" else self._seconds
            seconds = reader.seconds_in(cell, line)
            if seconds is None:
                continue
            if self._has_only_whole_numbers:
                self._has_any_time = True
                self._has_only_whole_numbers = seconds.is_integer() and ":" not in str(cell)
            if first_seconds is None:
                first_seconds = seconds
                first_name = column.name
            elif abs(seconds - first_seconds) > _AGREEMENT_SECONDS:
                raise ValueError(
                    f"{first_name!r} gives {first_seconds:g} s, but {column.name!r} gives {seconds:g} s; "
                    "rename the column that counts frames, or is no time in this video"
                )
        return first_seconds

    def _main_names(self) -> str:
        """Name the first column of each side, for a message."""
        return " and ".join(repr(column.name) for column in self._main_columns)


def _starts_and_ends(names: Collection[str], chosen: Collection[str]) -> tuple[list[_SpanColumn], list[_SpanColumn]]:
    """Return the columns that give a span's start, and those that give its end or else its duration."""

    def chosen_or_all(side: list[_SpanColumn]) -> list[_SpanColumn]:
        return [column for column in side if column.name in chosen] or side

    columns = _span_columns(names)
    starts = chosen_or_all([column for column in columns if column.role == "start"])
    ends_or_durations = chosen_or_all([column for column in columns if column.role != "start"])
    ends = [column for column in ends_or_durations if column.role == "end"]
    if starts and ends_or_durations:
        return starts, ends or ends_or_durations

    # If the table has only one side, that column is used only if it is named exactly `start` or `end`. A lone
    # `start_time` often says where in some longer video an already cut clip came from.
    if starts and starts[0].has_standard_name:
        return starts, []
    if ends and ends[0].has_standard_name:
        return [], ends
    return [], []


def _span_columns(names: Collection[str]) -> list[_SpanColumn]:
    """Return the columns that are named as a start, an end or a duration, with the standard names first."""
    matches = {}
    for name in names:
        if match := _SPAN_NAME.fullmatch(_PUNCTUATION.sub("", name)):
            matches[name] = match

    if not any(match["word"] == "onset" for match in matches.values()):
        misleading_words = {"offset"}  # without an onset column, "offset" may mean a start as well as an end
    elif "start" in names and "end" in names:
        misleading_words = {"onset", "offset"}  # beside `start` and `end`, these mark the sign within the clip
    else:
        misleading_words = set()

    columns = []
    for name, match in matches.items():
        word = match["word"]
        if word not in misleading_words:
            columns.append(_SpanColumn(name, _ROLE_OF_SYNONYM.get(word, word), _unit(match)))
    return sorted(columns, key=lambda column: not column.has_standard_name)


def _unit(name: re.Match[str]) -> str:
    """Return the `unit` of a `_SpanColumn`, from the match of its name."""
    if name["seconds"]:
        return "seconds"
    if name["milliseconds"]:
        return "milliseconds"
    return "time" if name["time_before"] or name["time_after"] else ""
