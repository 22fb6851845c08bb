"""Rolling captions show each line in several cues as it scrolls up. Keep a line only in the cue where it first appears.

A line is *carried* if it stands at the top of one cue, and stood at the bottom of the cue before. Not every carried
line is a repeat, since people do say things twice, so the cues around it must show that the captions roll.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from signreel.datasets.annotations.document import Annotation

_BLINK_SECONDS = 0.05  # YouTube often shows a finished line alone for 10 ms, and then scrolls it
_LONGEST_GAP_SECONDS = 0.1  # two cues that are further apart do not continue each other
_MOST_DISPLAYED_LINES = 4


class Cue(NamedTuple):
    """A cue is what a subtitle file shows during one span of time."""

    start: float  # in seconds
    end: float  # in seconds
    lines: list[str]  # these are plain text, and none is empty
    voice: str | None  # who speaks, if the cue names one person
    first_timed_line: int | None  # the index of the first line that gives the times of its words, and so is new
    is_padded: bool  # whether the cue has a line of one space, with which YouTube keeps a lone line in its place

    @property
    def is_blink(self) -> bool:
        """This is true of a cue that is shown too briefly to be read."""
        return self.end - self.start < _BLINK_SECONDS

    @property
    def has_word_times(self) -> bool:
        """This is true of a cue that says when its single words appear, as only automatic captions do."""
        return self.first_timed_line is not None


def without_repeats(cues: Sequence[Cue]) -> Iterator[Annotation]:
    """Yield an annotation with the new text of each cue that has any."""
    if not cues:
        return
    carried_counts = [0] + [_count_carried_lines(previous, cue) for previous, cue in pairwise(cues)]
    rolling_indices = _rolling_cues(cues, carried_counts)
    for index, cue in enumerate(cues):
        lines = cue.lines
        if index in rolling_indices:
            new_lines = lines[carried_counts[index] :]
            if new_lines or _only_keeps_text_shown(cues, carried_counts, index):
                lines = new_lines
        if lines:
            yield Annotation(cue.start, cue.end, " ".join(lines), cue.voice)


def _count_carried_lines(previous: Cue, cue: Cue) -> int:
    """Count the lines at the top of `cue` that stood at the bottom of the `previous` cue."""
    if abs(cue.start - previous.end) > _LONGEST_GAP_SECONDS and not cue.is_blink:
        return 0
    lines_without_word_times = cue.lines[: cue.first_timed_line]
    most = min(len(lines_without_word_times), _MOST_DISPLAYED_LINES)
    fitting_counts = [count for count in range(most, 0, -1) if cue.lines[:count] == previous.lines[-count:]]
    if not fitting_counts:
        return 0
    # If all the cue's lines match and a smaller count does too, a line is being said repeatedly. The smaller count is
    # then the right one, and the cue's last lines are new.
    if len(fitting_counts) > 1 and fitting_counts[0] == len(cue.lines) and not cue.is_blink:
        return fitting_counts[1]
    return fitting_counts[0]


def _rolling_cues(cues: Sequence[Cue], carried_counts: Sequence[int]) -> set[int]:
    """Return the indices of the cues whose carried lines are repeats.

    One carried line proves nothing, since "No." may be followed by "No. / I said no." Proof takes a sign of automatic
    captions, which is a very brief cue or word timestamps, or else a run of cues that carry lines and add others.
    """
    carrying_indices = {index for index, count in enumerate(carried_counts) if count}
    for index in carrying_indices:
        if cues[index].is_blink or cues[index].has_word_times or cues[index - 1].has_word_times:
            return carrying_indices
    rolling_indices = set[int]()
    for is_carrying, indices in groupby(range(len(cues)), key=carrying_indices.__contains__):
        if not is_carrying:
            continue
        run = list(indices)
        cues_adding_lines = sum(carried_counts[index] < len(cues[index].lines) for index in run)
        if cues_adding_lines >= 2 or (cues_adding_lines == 1 and len(run) >= 3):
            rolling_indices.update(run)
    is_mostly_rolling = len(rolling_indices) > len(cues) / 2
    return carrying_indices if is_mostly_rolling else rolling_indices


def _only_keeps_text_shown(cues: Sequence[Cue], carried_counts: Sequence[int], index: int) -> bool:
    """Say whether the cue at `index`, which has no new line, merely keeps the earlier text on the screen.

    The alternative is that the speaker really says that text again.
    """
    cue, previous = cues[index], cues[index - 1]
    if cue.is_blink or cue.is_padded or previous.has_word_times or len(previous.lines) > 1:
        return True
    following = index + 1
    return following < len(cues) and 0 < carried_counts[following] < len(cues[following].lines)
