"""Read SRT and WebVTT files as cues of plain text.

A cue is an optional id, which is usually its number, then a line of times, and then its text. Here only a line of times
starts a new cue. The usual libraries end a cue at a blank line, and so lose or misplace text in files that were edited
or concatenated.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from signreel.datasets.annotations import markup
from signreel.datasets.annotations.document import ONLY_TIER, Document, check_size, one_line
from signreel.datasets.annotations.rolling import Cue, without_repeats
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError
from signreel.wording import visible

# Some programs put a colon before the milliseconds. That needs three digits, since two would count frames.
_TIME = re.compile(
    r"(?:(?P<hours>\d{1,6}):(?=[0-5]?\d:))?(?P<minutes>\d{1,6}):(?P<seconds>[0-5]?\d)"
    r"(?:(?:[.,]|:(?=\d{3}$))(?P<fraction>\d+))?"
)
_ARROW = r"(?:[-\u2013\u2014 ]{1,4}(?:>|&gt;)|\u2192)"  # `-->`, and what word processors and web pages make of it
_TIMES_LINE = re.compile(rf"(?:\d+\s+)?(?P<start>\d+:[\d:.,]++)\s*?{_ARROW}\s*(?P<end>\d+:[\d:.,]++)(?P<rest>.*)")
# A line with a time on only one side of its arrow, or with no arrow, still starts a cue, though that cue is untimed.
_BROKEN_TIMES_LINE = re.compile(r"-?\d+:\d[^>]*-->|[^\s>]*\s*-->\s*-?\d+:\d|\d+:\d\d:\d\d[.,]\d+(?:\W|$)")
_VTT_SECTION = re.compile(r"(NOTE|WEBVTT)(\s|$)|(STYLE|REGION)$")  # the first line of a paragraph that is no cue
_CUE_NUMBER = re.compile(r"#?(\d{1,9})\.?")
_LINE_END = re.compile(r"\r\r\n|\r\n?")

# If files were concatenated and the first had no final line break, only a byte-order mark shows where the next starts.
_SEAM = re.compile(r"\ufeff(?=WEBVTT|\d+[ \t]*[\r\n]+\d+:\d)")


class _RawCue(NamedTuple):
    """A raw cue is a cue as it stands in the file, with its times unparsed and its markup still in its text."""

    times_line: str  # empty if the cue has lost this line
    text: str
    is_padded: bool = False  # whether the cue has a line that is a single space, as YouTube's cues may


def read_subtitles(location: str) -> Document:
    """Read a subtitle file as a document with one tier. Raise UsageError if it is neither SRT nor WebVTT."""
    check_size(location)
    content = visible(_SEAM.sub("\n\n", read_text(location)))
    content = _LINE_END.sub("\n", content).lstrip()
    has_vtt_header = content.startswith("WEBVTT")
    # The header of an appended file gets a paragraph of its own, so that it is not mistaken for a cue's text.
    lines = content.replace("\nWEBVTT", "\n\nWEBVTT").split("\n")
    raw_cues = list(_raw_cues(lines, is_vtt=has_vtt_header or location.lower().endswith(".vtt")))
    if not raw_cues and not has_vtt_header:
        cause = "starts neither with WEBVTT nor with a cue's number and times" if content else "is empty"
        raise UsageError(f"{location} {cause}")
    cues = []
    untimed_count = 0
    for raw_cue in raw_cues:
        if cue := _parse_cue(raw_cue):
            cues.append(cue)
        elif raw_cue.text:
            untimed_count += 1
    return Document({ONLY_TIER: list(without_repeats(cues))}, untimed={ONLY_TIER: untimed_count})


def _raw_cues(lines: list[str], *, is_vtt: bool) -> Iterator[_RawCue]:
    """Split a file's lines into cues. Between two lines of times stand one cue's text and then the next cue's id."""
    times_indices = [index for index, line in enumerate(lines) if _starts_cue(line.strip())]
    if not times_indices:
        return
    own_id = _first_id(lines[: times_indices[0]])
    for index, next_index in pairwise([*times_indices, len(lines)]):
        body = lines[index + 1 : next_index]
        is_last_cue = next_index == len(lines)
        next_id = "" if is_last_cue else _pop_next_id(body, own_id, is_vtt=is_vtt)
        text, *untimed_texts = _texts(body, own_id, next_id, is_vtt=is_vtt)
        yield _RawCue(lines[index].strip(), text, is_padded=" " in body)
        for untimed_text in untimed_texts:
            yield _RawCue("", untimed_text)
        own_id = next_id


def _starts_cue(line: str) -> bool:
    """Say whether a line is a cue's line of times, even a broken one."""
    return bool(_TIMES_LINE.match(line) or _BROKEN_TIMES_LINE.match(line))


def _first_id(lines_above: list[str]) -> str:
    """Return the first cue's id, or "". It is the line just above that cue's times, or a number further above."""
    filled_lines = [line for line in lines_above if line.strip()]
    if not filled_lines:
        return ""
    touches_times = bool(lines_above[-1].strip())
    is_id = touches_times or _cue_number(filled_lines[-1]) is not None
    return filled_lines[-1] if is_id else ""


def _pop_next_id(body: list[str], own_id: str, *, is_vtt: bool) -> str:
    """Remove and return the next cue's id, or "", from the end of the `body` between two lines of times."""
    filled_indices = [index for index, line in enumerate(body) if line.strip()]
    if not filled_indices:
        return ""
    last = filled_indices[-1]
    touches_next_times = last == len(body) - 1
    follows_blank = last > 0 and not body[last - 1].strip()
    if own_id and _differ_only_in_numbers(body[last], own_id):
        is_id = follows_blank or touches_next_times
    elif follows_blank and touches_next_times:
        # YouTube puts a line of one space above a cue's text, and that line ends no cue.
        blank_ends_cue = len(filled_indices) > 1 or body[last - 1] == ""
        is_id = _cue_number(body[last]) is not None or (is_vtt and blank_ends_cue)
    else:
        is_id = False
    return body.pop(last) if is_id else ""


def _differ_only_in_numbers(first: str, second: str) -> bool:
    """Say whether two lines differ in nothing but their numbers, as the ids of one file's cues do."""
    return re.sub(r"\d+", "0", first.strip()) == re.sub(r"\d+", "0", second.strip())


def _cue_number(line: str) -> int | None:
    """Return the number in a line such as `12`, `#12` or `12.`, or None for any other line."""
    match = _CUE_NUMBER.fullmatch(line.strip())
    return int(match[1]) if match else None


def _texts(body: list[str], own_id: str, next_id: str, *, is_vtt: bool) -> list[str]:
    """Return the texts in the `body` below a cue's times. The first is that cue's own text.

    Any others belong to cues whose lines of times are missing. Such a cue is recognised only by its number, which
    starts a paragraph and continues the count from `own_id`.
    """
    own_number = _cue_number(own_id)
    if own_number is not None and _cue_number(next_id) == own_number + 1:
        own_number = None  # no cue is missing, so any number among the lines is text
    lines_by_cue: list[list[str]] = [[]]
    for position, (is_filled, run) in enumerate(groupby(body, key=lambda line: bool(line.strip()))):
        if not is_filled:
            continue
        paragraph = list(run)
        if is_vtt and position > 0 and _VTT_SECTION.match(paragraph[0].strip()):
            continue
        starts_with_next_number = own_number is not None and _cue_number(paragraph[0]) == own_number + len(lines_by_cue)
        if starts_with_next_number and lines_by_cue[0]:
            lines_by_cue.append(paragraph[1:])
        else:
            lines_by_cue[-1] += paragraph
    return ["\n".join(lines) for lines in lines_by_cue]


def _parse_cue(raw_cue: _RawCue) -> Cue | None:
    """Return a cue with its times in seconds and its text plain, or None if its times are bad or run backwards."""
    times = _TIMES_LINE.match(raw_cue.times_line)
    if times is None:
        return None
    start = _seconds(times["start"])
    end = _seconds(times["end"])
    if start is None or end is None or start >= end:
        return None
    text = raw_cue.text
    if not text and ":" not in times["rest"]:  # text may follow the times, but a colon marks display settings
        text = times["rest"]
    lines, first_timed_line = _plain_lines(text)
    return Cue(start, end, lines, _only_voice(text), first_timed_line, raw_cue.is_padded)


def _seconds(text: str) -> float | None:
    """Return the seconds in a time such as `01:02:03,500`, or None if the text is no time."""
    time = _TIME.fullmatch(text)
    if time is None:
        return None
    whole_seconds = 3600 * int(time["hours"] or 0) + 60 * int(time["minutes"]) + int(time["seconds"])
    return float(f"{whole_seconds}.{time['fraction'] or 0}")


def _plain_lines(text: str) -> tuple[list[str], int | None]:
    """Return the lines that a viewer reads in a cue, and the index of the first line with word timestamps, if any."""
    lines: list[str] = []
    first_timed_line = None
    for untagged_line in markup.untagged_lines(text):
        line = one_line(markup.plain(untagged_line))
        if not line:
            continue
        if first_timed_line is None and markup.has_word_times(untagged_line):
            first_timed_line = len(lines)
        lines.append(line)
    return lines, first_timed_line


def _only_voice(text: str) -> str | None:
    """Return the name in a cue's voice tags, or None unless they name exactly one person."""
    voices = {one_line(name) for name in markup.voices(text)}
    if len(voices) != 1:
        return None
    return voices.pop() or None
