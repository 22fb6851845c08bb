"""SRT and WebVTT files, as cues of plain text.

Only a line of times starts a cue. Libraries end a cue at a blank line, and then lose or misplace text in files that
were edited by hand or joined.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from signreel.datasets.annotations import markup
from signreel.datasets.annotations.document import Document, check_size, one_line
from signreel.datasets.annotations.rolling import Cue, without_repeats
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError
from signreel.wording import visible

# Some programs put a colon before the milliseconds. With two digits after it, those would be frames.
_TIME = re.compile(
    r"(?:(?P<hours>\d{1,6}):(?=[0-5]?\d:))?(?P<minutes>\d{1,6}):(?P<seconds>[0-5]?\d)"
    r"(?:(?:[.,]|:(?=\d{3}$))(?P<fraction>\d+))?"
)
_ARROW = r"(?:[-\u2013\u2014 ]{1,4}(?:>|&gt;)|\u2192)"
_TIMES = re.compile(rf"(?:\d+\s+)?(?P<start>\d+:[\d:.,]++)\s*?{_ARROW}\s*(?P<end>\d+:[\d:.,]++)(?P<rest>.*)")
_BROKEN_TIMES = re.compile(r"-?\d+:\d[^>]*-->|[^\s>]*\s*-->\s*-?\d+:\d|\d+:\d\d:\d\d[.,]\d+(?:\W|$)")
_NOT_A_CUE = re.compile(r"(NOTE|WEBVTT)(\s|$)|(STYLE|REGION)$")
_NUMBER = re.compile(r"#?(\d{1,9})\.?")

# Where files were joined and the first had no last line break, only the byte-order mark shows the seam.
_SEAM = re.compile(r"\ufeff(?=WEBVTT|\d+[ \t]*[\r\n]+\d+:\d)")


class _Block(NamedTuple):
    times: str  # the whole line, which is empty if the cue has none
    text: str
    is_padded: bool = False


def _seconds(text: str) -> float | None:
    if not (time := _TIME.fullmatch(text)):
        return None
    whole = 3600 * int(time["hours"] or 0) + 60 * int(time["minutes"]) + int(time["seconds"])
    return float(f"{whole}.{time['fraction'] or 0}")


def _number(line: str) -> int | None:
    found = _NUMBER.fullmatch(line.strip())
    return int(found[1]) if found else None


def _are_alike(first: str, second: str) -> bool:
    """Say whether two lines differ in nothing but their numbers, as the ids of one file's cues do."""
    return re.sub(r"\d+", "0", first.strip()) == re.sub(r"\d+", "0", second.strip())


def _take_next_id(lines: list[str], own_id: str, *, is_vtt: bool) -> str:
    """Take the next cue's number or name off the end of `lines`, which stand between two lines of times."""
    filled = [at for at, line in enumerate(lines) if line.strip()]
    if not filled:
        return ""
    last = filled[-1]
    is_next_to_times = last == len(lines) - 1
    follows_blank = last > 0 and not lines[last - 1].strip()
    if own_id and _are_alike(lines[last], own_id):
        is_id = follows_blank or is_next_to_times
    elif follows_blank and is_next_to_times:
        # YouTube puts a line of one space above a cue's text.
        ends_cue = len(filled) > 1 or not lines[last - 1]
        is_id = _number(lines[last]) is not None or (is_vtt and ends_cue)
    else:
        is_id = False
    return lines.pop(last) if is_id else ""


def _texts(lines: list[str], own_id: str, next_id: str, *, is_vtt: bool) -> list[str]:
    """Return a cue's text from the `lines` below its times, and then that of each cue there that has no times."""
    texts: list[list[str]] = [[]]
    number = _number(own_id)
    if number is not None and _number(next_id) == number + 1:
        number = None  # no cue is lacking, so any number among the lines is text
    for at, (is_filled, group) in enumerate(groupby(lines, key=lambda line: bool(line.strip()))):
        paragraph = list(group)
        if not is_filled or (at and is_vtt and _NOT_A_CUE.match(paragraph[0].strip())):
            continue
        if texts[0] and number is not None and _number(paragraph[0]) == number + len(texts):
            texts.append(paragraph[1:])
        else:
            texts[-1] += paragraph
    return ["\n".join(text) for text in texts]


def _blocks(lines: list[str], *, is_vtt: bool) -> Iterator[_Block]:
    starts = [at for at, line in enumerate(lines) if _TIMES.match(line.strip()) or _BROKEN_TIMES.match(line.strip())]
    if not starts:
        return
    above = [line for line in lines[: starts[0]] if line.strip()]
    own_id = above[-1] if above and (_number(above[-1]) is not None or lines[starts[0] - 1].strip()) else ""
    for start, end in pairwise([*starts, len(lines)]):
        below = lines[start + 1 : end]
        next_id = _take_next_id(below, own_id, is_vtt=is_vtt) if end < len(lines) else ""
        text, *others = _texts(below, own_id, next_id, is_vtt=is_vtt)
        yield _Block(lines[start].strip(), text, is_padded=" " in below)
        yield from (_Block("", other) for other in others)
        own_id = next_id


def _cue(start: float, end: float, text: str, *, is_padded: bool) -> Cue:
    lines = list[str]()
    first_timed_line = None
    for marked in markup.marked_lines(text):
        if line := one_line(markup.plain(marked)):
            if first_timed_line is None and markup.has_word_times(marked):
                first_timed_line = len(lines)
            lines.append(line)
    voices = {one_line(name) for name in markup.voices(text)}
    voice = voices.pop() if len(voices) == 1 else None
    return Cue(start, end, lines, voice or None, first_timed_line, is_padded)


def _timed_cue(block: _Block) -> Cue | None:
    """Return None if the times cannot be read, or run backwards."""
    if not (times := _TIMES.match(block.times)):
        return None
    start, end = _seconds(times["start"]), _seconds(times["end"])
    if start is None or end is None or start >= end:
        return None
    text = block.text
    if not text and ":" not in times["rest"]:  # with a colon, the rest of the line says where the cue is shown
        text = times["rest"]
    return _cue(start, end, text, is_padded=block.is_padded)


def read_subtitles(location: str) -> Document:
    check_size(location)
    content = visible(_SEAM.sub("\n\n", read_text(location)))
    content = re.sub(r"\r\r\n|\r\n?", "\n", content).lstrip()
    is_vtt = content.startswith("WEBVTT") or location.lower().endswith(".vtt")
    lines = content.replace("\nWEBVTT", "\n\nWEBVTT").split("\n")
    blocks = list(_blocks(lines, is_vtt=is_vtt))
    if not blocks and not content.startswith("WEBVTT"):
        cause = "starts neither with WEBVTT nor with a cue's number and times" if content else "is empty"
        raise UsageError(f"{location} {cause}")
    cues, untimed = list[Cue](), 0
    for block in blocks:
        if cue := _timed_cue(block):
            cues.append(cue)
        elif block.text:
            untimed += 1
    return Document({"": list(without_repeats(cues))}, untimed={"": untimed})
