"""What every kind of worker does with a request: opens the clip, and makes its rows or says what they would cost."""

import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import fmean

import av

from signreel.clips.task import Cost, NeedsFallback, SizeUp, Tasks
from signreel.clips.work import Work
from signreel.datasets.originals import blaming_storage, open_record
from signreel.errors import ClipRejected, Reason, SignreelError
from signreel.media.frames import Frame, Reader, check_length
from signreel.sets.columns import Row
from signreel.vision.boxes import around

_TIMED_FRAMES, _UNTIMED_FRAMES = 50, 2


class _Opening(Reader):
    """A clip's first frames, from which its cost is judged."""

    is_whole = False

    def __init__(self, source: Reader, frames: int) -> None:
        self._source, self._frames = source, frames

    def extent(self) -> tuple[int, float]:
        return self._frames, 0

    def read(self) -> Generator[Frame]:
        with closing(self._source.read()) as frames:
            yield from islice(frames, self._frames)


def _bytes_per_frame(row: Row) -> float:
    """Column by column: a row that is cropped again has the motion of its whole clip, however few its frames."""
    pictures = ([image["bytes"] for image in images] for images in (row["frames"], row.get("mask", [])))
    return sum(fmean(map(len, column)) for column in (*pictures, row["motion"] and row["motion"]["maps"]) if column)


@contextmanager
def _rejecting_on_failure() -> Iterator[None]:
    """No property of one clip may stop a run. A fault that every clip meets ends it through --max-rejects."""
    try:
        yield
    except Exception as error:
        is_the_machines = isinstance(error, OSError) and not isinstance(error, av.FFmpegError)
        if isinstance(error, ClipRejected | SignreelError | MemoryError) or is_the_machines:
            raise
        ours = [each for each in traceback.extract_tb(error.__traceback__) if "signreel" in Path(each.filename).parts]
        where = f"{Path(ours[-1].filename).name}, line {ours[-1].lineno}"
        raise ClipRejected(Reason.CRASHED, f"{error!r} in {where}; this may be a bug in signreel") from error


class Worker(ABC):
    def __init__(self, work: Work) -> None:
        self.work, self.settings = work, work.settings

    @abstractmethod
    def rows(self, reader: Reader, tasks: Tasks) -> Sequence[Row | NeedsFallback]:
        """One for each task. Raises ClipRejected."""

    def rough_rows(self, reader: Reader, tasks: Tasks) -> Sequence[Row | NeedsFallback]:
        """Rows of about the right size. Each task has a fallback face."""
        return self.rows(reader, tasks)

    def __call__(self, request: Tasks | SizeUp) -> Sequence[Row | NeedsFallback] | Cost:
        record = (request.tasks if isinstance(request, SizeUp) else request)[0].record
        with blaming_storage(self.work.root, record), _rejecting_on_failure():
            reader = open_record(self.work.root, record, self.settings.fps)
            return self._cost(reader, request) if isinstance(request, SizeUp) else self.rows(reader, request)

    def _cost(self, reader: Reader, request: SizeUp) -> Cost:
        frames = reader.extent()[0]
        check_length(frames)
        (first,) = _Opening(reader, 1).read()
        (width, height), side = first.size, min(first.size) / 6
        tasks = [replace(task, fallback_face=around((width / 2, height / 2), side, side)) for task in request.tasks]
        # The first run of flow at a new size, or in a new process, is no measure of the rest.
        results = self.rough_rows(_Opening(reader, _UNTIMED_FRAMES), tasks)
        started = time.perf_counter()
        if request.is_timed:
            results = self.rows(_Opening(reader, _TIMED_FRAMES), tasks)
        elapsed = time.perf_counter() - started
        rows = [row for row in results if isinstance(row, dict)]  # all, since they were given a fallback face
        count = len(rows[0]["frames"])
        return Cost(max(frames, count), sum(map(_bytes_per_frame, rows)), elapsed / count)
