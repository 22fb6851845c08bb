"""Find out which clips show the same footage.

An `Excerpt` is the time span of a recording that a clip shows. A `Timeline` holds many excerpts, and finds those that
overlap a given one.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

ROUNDING_SECONDS = 0.001  # an overlap no longer than this is a rounding error, and does not count

_LONGEST_RECORDING_SECONDS = 1e9  # used as the end time of a recording whose length is not known
_MIN_MATCHING_IOU = 0.5
_START = attrgetter("start")
_STOP = attrgetter("stop")


class Excerpt(NamedTuple):
    """The span of the original recording that a clip shows. It stays the same when a set is made from another set."""

    recording: str = ""  # identifies the recording by its content; empty if the recording is not known
    start: float = 0  # in seconds
    end: float | None = None  # None if the excerpt runs to the recording's end

    @property
    def stop(self) -> float:
        """The same as `end`, but infinity instead of None, so that it can be compared."""
        return math.inf if self.end is None else self.end

    @property
    def seconds(self) -> float:
        """The duration, which is huge but finite if the excerpt runs to the recording's end."""
        return min(self.stop, _LONGEST_RECORDING_SECONDS) - self.start

    def between(self, start: float, stop: float) -> "Excerpt":
        """Return another span of the same recording."""
        return Excerpt(self.recording, start, None if stop == math.inf else stop)

    def intersection(self, other: "Excerpt") -> "Excerpt":
        """Return the span that both excerpts have. Its length is negative if they lie apart."""
        return self.between(max(self.start, other.start), min(self.stop, other.stop))

    def shared_seconds(self, other: "Excerpt") -> float:
        """Return the length of the footage that both excerpts show."""
        if self.recording != other.recording:
            return 0
        return max(self.intersection(other).seconds, 0)

    def iou(self, other: "Excerpt") -> float:
        """Return the intersection over union: the seconds that both show, divided by those that either shows."""
        shared = self.shared_seconds(other)
        return shared / (self.seconds + other.seconds - shared) if shared else 0


UNKNOWN_EXCERPT = Excerpt()


def _joined(in_order: list[Excerpt]) -> list[Excerpt]:
    """Merge the excerpts that overlap or touch. They must be from one recording, and sorted by their start."""
    joined = in_order[:1]
    for excerpt in in_order[1:]:
        last = joined[-1]
        if excerpt.start > last.stop:
            joined.append(excerpt)
        elif excerpt.stop > last.stop:
            joined[-1] = last.between(last.start, excerpt.stop)
    return joined


class Timeline:
    """A timeline holds many excerpts, sorted by time within each recording so that look-ups can use binary search.

    An excerpt whose recording is not known overlaps nothing.
    """

    def __init__(self, excerpts: Iterable[Excerpt]) -> None:
        by_recording = defaultdict(list)
        for excerpt in set(excerpts):
            if excerpt.recording:
                by_recording[excerpt.recording].append(excerpt)
        for spans in by_recording.values():
            spans.sort(key=attrgetter("start", "stop"))
        self._in_order = dict(by_recording)
        self._joined = {recording: _joined(spans) for recording, spans in by_recording.items()}

    def parts_of(self, excerpt: Excerpt) -> list[Excerpt]:
        """Return the parts of `excerpt` that the timeline covers, in order."""
        joined = self._joined.get(excerpt.recording, [])
        first = bisect_right(joined, excerpt.start, key=_STOP)
        last = bisect_left(joined, excerpt.stop, key=_START)
        return [excerpt.intersection(span) for span in joined[first:last]]

    def gaps_in(self, excerpt: Excerpt) -> list[Excerpt]:
        """Return the parts of `excerpt` that the timeline does not cover, in order."""
        gaps = []
        start = excerpt.start
        for part in self.parts_of(excerpt):
            gaps.append(excerpt.between(start, part.start))
            start = part.stop
        gaps.append(excerpt.between(start, excerpt.stop))
        return [gap for gap in gaps if gap.start < gap.stop]

    def overlaps(self, excerpt: Excerpt) -> bool:
        """Say whether `excerpt` shares footage with the timeline. Spans that only touch do not."""
        return any(part.seconds > ROUNDING_SECONDS for part in self.parts_of(excerpt))

    def most_like(self, excerpt: Excerpt) -> Excerpt | None:
        """Return the excerpt that has the highest IoU with `excerpt`, or None if no IoU is at least 0.5."""
        in_order = self._in_order.get(excerpt.recording, [])
        # An excerpt that starts outside these bounds cannot reach an IoU of 0.5.
        first = bisect_left(in_order, excerpt.start - excerpt.seconds, key=_START)
        last = bisect_right(in_order, excerpt.start + excerpt.seconds / 2, key=_START)
        best = max(in_order[first:last], key=excerpt.iou, default=None)
        return best if best and excerpt.iou(best) >= _MIN_MATCHING_IOU else None
