"""SRT and WebVTT cues, as plain text."""

import html
import re
from collections.abc import Iterable, Iterator

from signreel.datasets.annotations.document import Annotation, Document, check_size, one_line
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError

# Ruby text, tags, and the ASS codes that SRT files often have. A lone < or > is text.
_MARKUP = re.compile(r"<rt>[^<]*|</?[A-Za-z0-9][^<>]*>|\{\\[^{}]*\}")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?[ \t]([^<>]*)>")
_BLINK_SECONDS = 0.05  # YouTube shows a finished line alone for 10 ms, and then scrolls it

_Cue = tuple[float, float, list[str], str | None]  # its start, end, lines and voice


def _without_repeats(cues: Iterable[_Cue]) -> Iterator[Annotation]:
    """Rolling captions begin with the last lines of the cue before. A whole cue that is said again is no such thing."""
    shown, shown_until = list[str](), 0.0
    for start, end, lines, voice in cues:
        is_blink = end - start < _BLINK_SECONDS
        most = len(lines) if is_blink else len(lines) - 1 if abs(start - shown_until) < _BLINK_SECONDS else 0
        repeated = next((count for count in range(min(most, 3), 0, -1) if lines[:count] == shown[-count:]), 0)
        if text := " ".join(lines[repeated:]):
            yield Annotation(start, end, text, voice)
        shown, shown_until = lines, end


def read_subtitles(location: str) -> Document:
    import webvtt

    check_size(location)
    text = read_text(location).lstrip()
    try:
        # In WebVTT a line of spaces does not end a cue, and YouTube's have such lines.
        lines, kind = ([text], "vtt") if text.startswith("WEBVTT") else (map(str.rstrip, text.splitlines()), "srt")
        captions = webvtt.from_buffer(lines, kind).captions
    except (webvtt.errors.MalformedFileError, webvtt.errors.MalformedCaptionError) as error:
        cause = "starts neither with WEBVTT nor with a cue's number and times" if text else "is empty"
        raise UsageError(f"{location} {cause}") from error
    cues: list[_Cue] = []
    for caption in captions:
        start, end = (time.in_milliseconds() / 1000 for time in (caption.start_time, caption.end_time))
        plain = (one_line(html.unescape(_MARKUP.sub("", line))) for line in caption.lines)
        voices = {one_line(html.unescape(name)) for name in _VOICE.findall(caption.raw_text)}
        if start < end and caption.lines:
            cues.append((start, end, list(filter(None, plain)), (voices.pop() or None) if len(voices) == 1 else None))
    # The library passes over a cue that it cannot read, and says nothing.
    with_text = len(re.findall(r"-->[^\r\n>]*(?:\r\n|\r|\n)[^\r\n]", text))
    untimed = max(with_text - len(cues), 0)
    return Document({"": list(_without_repeats(cues))}, untimed={"": untimed})
