"""Have the workers watch recordings for `segment`, a minute at a time, and give back what they saw in each."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from signreel import storage
from signreel.datasets.record import ClipRecord
from signreel.datasets.spans import recording_lengths
from signreel.errors import Reason, SignreelError
from signreel.segmenting.sightings import Observations
from signreel.segmenting.windows import WINDOW_SECONDS
from signreel.segmenting.worker import MODELS, SegmentWorker, WatchRequest
from signreel.transforms.engine import Engine
from signreel.transforms.jobs import jobs_folder
from signreel.transforms.pool import SharedPool
from signreel.transforms.segmenting import Unwatched, WatchJob, answer_location, answers_folder, read_answer

_WINDOWS_PER_SPAN = 15
_SPANS_PER_JOB = 8


@dataclass(frozen=True)
class Watched:
    """What the workers saw in one recording."""

    recording: ClipRecord
    seconds: float
    observed: list[Observations]
    rejection: str | None  # why some or all of it could not be watched


class Watcher:
    """Watches the `recordings` below `root`. The folder `owner` keeps what was seen, so that nothing is seen twice."""

    def __init__(self, root: str, recordings: Sequence[ClipRecord], owner: str) -> None:
        self._recordings = recordings
        self._owner = owner
        self._seconds = {path: length.seconds for path, length in recording_lengths(root, recordings).items()}
        self._requests = {}
        for recording in recordings:
            spans = _spans_of(self._seconds.get(recording.path, 0))
            self._requests[recording.path] = [
                WatchRequest(root, recording.path, recording.stamp, *span) for span in spans
            ]

    def watch(self, engine: Engine, models: storage.PathLike | None) -> Iterator[Watched]:
        """Carry out the jobs that are not done yet, and then yield one recording at a time."""
        lacking = [request for request in self._all_requests() if not self._is_watched(request)]
        if lacking:
            self._run(lacking, engine, models)
        storage.remove_tree(jobs_folder(self._owner))
        return map(self._watched, self._recordings)

    def delete_stale_answers(self) -> None:
        """Delete what was seen in recordings that have changed or are no longer asked for."""
        folder = answers_folder(self._owner)
        current = {answer_location(self._owner, request) for request in self._all_requests()}
        storage.remove_all(folder, lambda name: storage.join(folder, name) not in current)

    def _all_requests(self) -> list[WatchRequest]:
        return [request for requests in self._requests.values() for request in requests]

    def _is_watched(self, request: WatchRequest) -> bool:
        """Say whether an earlier run watched this span. One that failed is tried again, as it may be mended."""
        return isinstance(read_answer(self._owner, request), Observations)

    def _run(self, requests: list[WatchRequest], engine: Engine, models: storage.PathLike | None) -> None:
        starts = range(0, len(requests), _SPANS_PER_JOB)
        jobs = [WatchJob(self._owner, requests[start : start + _SPANS_PER_JOB]) for start in starts]
        shared = SharedPool(partial(SegmentWorker, engine.place_models(MODELS, models, self._owner)), engine.workers)
        with shared.opened() as pool, closing(pool):
            engine.warm_up(len(jobs), len(requests), pool)
            engine.run(jobs, "segment", shared)

    def _watched(self, recording: ClipRecord) -> Watched:
        requests = self._requests[recording.path]
        observed = []
        rejections = []
        for request in requests:
            answer = read_answer(self._owner, request)
            if answer is None:
                raise SignreelError(f"the pipeline ended without watching all of {recording.path}; run it again")
            if not isinstance(answer, Unwatched):
                observed.append(answer)
            elif len(requests) == 1:
                rejections.append(f"{answer.reason}: {answer.detail}")
            elif answer.reason != Reason.EMPTY_SPAN:  # a still picture may last for minutes as one frame
                rejections.append(f"{answer.reason} after {request.start or 0:g} s: {answer.detail}")
        last_seen = max((sighting.seconds for span in observed[-1:] for sighting in span.sightings), default=0)
        seconds = max(self._seconds.get(recording.path, 0), last_seen)
        return Watched(recording, seconds, observed, next(iter(rejections), None))


def _spans_of(seconds: float) -> list[tuple[float | None, float | None]]:
    """Return the starts and ends of the spans that cover a recording, with None for its own start and end.

    Each span repeats the last window of the one before, so that people and dissolves are followed across the join.
    """
    windows = math.ceil(seconds / WINDOW_SECONDS)
    count = max(round(windows / _WINDOWS_PER_SPAN), 1)
    joins = [round(number * windows / count) * float(WINDOW_SECONDS) for number in range(1, count)]
    return [(start and start - WINDOW_SECONDS, end) for start, end in pairwise([None, *joins, None])]
