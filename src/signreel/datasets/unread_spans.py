"""Notice when a table has its clips' starts and ends in columns that were not read, such as `start_frame`.

Each clip would then be a whole video, with a label that describes only one part of it. Nothing later in a run would
show the mistake.
"""

import json
import re
from collections.abc import Collection

from signreel.datasets.record import ClipRecord, composed
from signreel.datasets.span_columns import SPAN_ADVICE
from signreel.errors import UsageError
from signreel.wording import some

# These patterns match more names than `span_columns.py` reads. It skips a name such as `start_frame` or `sentence_end`,
# since it cannot tell what unit the column has, or which video the column refers to.
_ANY_UNIT = r"[\W_]*(time|point|frame|s|sec|ms)?$"
_LIKE_A_START = re.compile(rf"(?<![a-z])(start|begin|onset|first.?frame|framestart)|^(from|in|t0|t1){_ANY_UNIT}")
_LIKE_AN_END = re.compile(rf"(?<![a-z])(end|stop|offset|finish|last.?frame|frameend)|^(to|until|out|t1|t2){_ANY_UNIT}")

_NUMBER = re.compile(r"\d[\d.,:;]*")
_NUMBER_WITH_SEPARATORS = re.compile(r"\d+([.,:;]\d+)+")  # such as 62.5 or 1:02, which can hardly be a count or an id


def check_unread_spans(location: str, columns: Collection[str], clips: list[ClipRecord]) -> list[str]:
    """Raise UsageError if a table's spans are evidently in columns that were not read. Return a note if they may be."""
    _check_no_video_has_two_labels(location, clips)
    unread_sides = []
    if "start" not in columns and all(clip.start is None for clip in clips):
        unread_sides.append(_LIKE_A_START)
    if "end" not in columns and all(clip.end is None for clip in clips):
        unread_sides.append(_LIKE_AN_END)
    suspects = [column for column in columns if any(side.search(column) for side in unread_sides)]
    if not suspects:
        return []
    numeric_columns = {column for clip in clips for column in _cells_like(_NUMBER, clip)}
    unread = [column for column in suspects if column in numeric_columns]
    if not unread:
        return []
    if len(unread_sides) == 1:
        raise UsageError(f"{location}: only half of each span would be read, without {some(unread, 6)}; {SPAN_ADVICE}")
    return [f"each clip is its whole video, since no span is read from {some(unread, 6)}; {SPAN_ADVICE}"]


def _check_no_video_has_two_labels(location: str, clips: list[ClipRecord]) -> None:
    """Raise UsageError if two rows would be the same whole video, though they differ in their labels and times."""
    first_by_path: dict[str, ClipRecord] = {}
    for clip in clips:
        if clip.has_span:
            continue
        first = first_by_path.setdefault(composed(clip.path), clip)
        if first.label == clip.label:
            continue
        if time_columns := _differing_time_columns(first, clip):
            raise UsageError(
                f"{location}: lines {first.line} and {clip.line} would both be the whole of {clip.path}, under "
                f"different labels, since no span is read from {some(time_columns, 6)}; {SPAN_ADVICE}"
            )


def _differing_time_columns(first: ClipRecord, second: ClipRecord) -> list[str]:
    """Return the columns in which two clips seem to have different times.

    A column of numbers qualifies if it is named like a time. Names may be in any language, so failing that, columns
    qualify if their cells look like times and there are at least two such columns.
    """
    named_like_times = list(filter(_is_named_like_a_time, _differing_columns(_NUMBER, first, second)))
    if named_like_times:
        return named_like_times
    shaped_like_times = _differing_columns(_NUMBER_WITH_SEPARATORS, first, second)
    return shaped_like_times if len(shaped_like_times) > 1 else []


def _is_named_like_a_time(column: str) -> bool:
    return "time" in column or bool(_LIKE_A_START.search(column) or _LIKE_AN_END.search(column))


def _differing_columns(form: re.Pattern[str], first: ClipRecord, second: ClipRecord) -> list[str]:
    """Return the columns in which both clips have a cell of this `form`, and those cells differ."""
    first_cells = _cells_like(form, first)
    second_cells = _cells_like(form, second)
    return [column for column, text in first_cells.items() if column in second_cells and second_cells[column] != text]


def _cells_like(form: re.Pattern[str], clip: ClipRecord) -> dict[str, str]:
    """Return, by column, the text of each cell in a clip's `extra` that has this `form`."""
    return {column: str(cell) for column, cell in json.loads(clip.extra).items() if form.fullmatch(str(cell))}
