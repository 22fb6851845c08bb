"""Rolling captions show each line in several cues. This keeps a line only in the cue where it first appears."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from signreel.datasets.annotations.document import Annotation

_BLINK_SECONDS = 0.05  # YouTube often shows a finished line alone for 10 ms, and then scrolls it
_LONGEST_GAP_SECONDS = 0.1  # between two cues that seem to be one display
_MOST_CARRIED_LINES = 3  # a display has up to four


class Cue(NamedTuple):
    start: float  # seconds
    end: float
    lines: list[str]  # plain text, none of them empty
    voice: str | None
    first_timed_line: int | None  # the first of `lines` that gives the times of its words, and so is new
    is_padded: bool  # whether it has a line of one space, with which YouTube keeps a lone line in its place

    @property
    def is_blink(self) -> bool:
        return self.end - self.start < _BLINK_SECONDS

    @property
    def has_word_times(self) -> bool:
        return self.first_timed_line is not None


def _carried_lines(before: Cue, cue: Cue) -> int:
    """Count the lines at the top of `cue` that stood at the bottom of the cue `before` it."""
    if abs(cue.start - before.end) > _LONGEST_GAP_SECONDS and not cue.is_blink:
        return 0
    most = min(len(cue.lines[: cue.first_timed_line]), _MOST_CARRIED_LINES + 1)
    counts = [count for count in range(most, 0, -1) if cue.lines[:count] == before.lines[-count:]]
    if len(counts) > 1 and counts[0] == len(cue.lines) and not cue.is_blink:
        return counts[1]  # one line is being said again and again
    return max(counts, default=0)


def _rolling_cues(cues: Sequence[Cue], carried: Sequence[int]) -> set[int]:
    """Return the numbers of the cues whose carried lines are repeats.

    One carried line proves nothing, since "No." may be followed by "No. / I said no." It takes the marks of automatic
    captions, or a run of cues that carry lines and add others.
    """
    carrying = [at for at, count in enumerate(carried) if count]
    if any(cues[at].is_blink or cues[at].has_word_times or cues[at - 1].has_word_times for at in carrying):
        return set(carrying)
    rolling = set[int]()
    for carries, numbers in groupby(range(len(cues)), key=lambda at: carried[at] > 0):
        run = list(numbers)
        growing = sum(carried[at] < len(cues[at].lines) for at in run)
        if carries and (growing >= 2 or (growing == 1 and len(run) >= 3)):
            rolling.update(run)
    is_mostly_rolling = 2 * len(rolling) > len(cues)
    return set(carrying) if is_mostly_rolling else rolling


def _is_held(cues: Sequence[Cue], carried: Sequence[int], at: int) -> bool:
    """Say whether a cue with no new line only keeps its text in view. Otherwise that text is said again."""
    before = cues[at - 1]
    if cues[at].is_blink or cues[at].is_padded or before.has_word_times or len(before.lines) > 1:
        return True
    return at + 1 < len(cues) and 0 < carried[at + 1] < len(cues[at + 1].lines)


def without_repeats(cues: Sequence[Cue]) -> Iterator[Annotation]:
    """Yield an annotation for each cue that has new text."""
    carried = [0, *(_carried_lines(before, cue) for before, cue in pairwise(cues))][: len(cues)]
    rolling = _rolling_cues(cues, carried)
    for at, cue in enumerate(cues):
        lines = cue.lines
        if at in rolling and (carried[at] < len(lines) or _is_held(cues, carried, at)):
            lines = lines[carried[at] :]
        if lines:
            yield Annotation(cue.start, cue.end, " ".join(lines), cue.voice)
