"""What a child process does with a clip: runs the stages whose columns it lacks, or says what they would cost."""

import copy
import gc
import pickle
import time
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import av
import msgspec
import numpy as np

from signreel import storage
from signreel.datasets.native_set import media_key
from signreel.datasets.originals import blaming_storage
from signreel.datasets.record import ClipRecord
from signreel.errors import ClipRejected, Reason, SignreelError, UsageError, is_machine_failure
from signreel.media.frames import Footage, check_length
from signreel.media.h264 import KEYFRAME_INTERVAL
from signreel.media.pictures import Coding, Pictures
from signreel.media.playback import Playback
from signreel.sets.columns import COLUMNS, MOTION_VIDEO, Row
from signreel.sets.manifest import Shard
from signreel.sets.shards import read_row
from signreel.stages.base import BaseStage, ClipWork, PictureStage
from signreel.stages.decode import Decode, is_as_stored
from signreel.stages.faces import FindFaces
from signreel.stages.graph import Graph
from signreel.storage.records import digest
from signreel.vision.boxes import around
from signreel.weights import Model, read_model

_TIMED_FRAMES, _UNTIMED_FRAMES = 50, 2
_COMPRESSED_SHARE = 0.4  # of landmarks
_KEYFRAME_SHARE, _MOTION_KEYFRAME_SHARE = 0.3, 0.4  # the size of the other frames in H.264, on real signing
_NOTHING = frozenset[str]()


class Prepared(list[Row]):
    """One clip's row for each set, and the seconds that each activity took."""

    def __init__(self, rows: Iterable[Row], seconds: Mapping[str, float] | None = None) -> None:
        super().__init__(rows)
        self.seconds = dict(seconds or {})


Answer = Prepared | ClipRejected


class Stored(msgspec.Struct, frozen=True, gc=False):
    """The columns of an earlier row that are still good."""

    folder: str
    shard: Shard
    position: int
    columns: frozenset[str]
    doubts: tuple[str, ...]  # that their stages raised


class ClipRequest(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One clip for one set. A child gets a list of them: the same clip for each set that lacks it."""

    record: ClipRecord
    inputs: dict[str, Any] | None = None
    stored: Stored | None = None
    graph_key: str = ""
    table_reads: tuple[str, ...] = ()  # the table's columns that a stage reads
    input_keys: dict[str, str] | None = None

    @property
    def key(self) -> str:
        """Of all that decides its columns. A plan for a new set needs none, so it is worked out on demand."""
        read = [getattr(self.record, name) for name in self.table_reads]
        return digest(self.graph_key, media_key(self.record), self.input_keys, read)

    @property
    def stored_columns(self) -> frozenset[str]:
        return self.stored.columns if self.stored else frozenset()


@dataclass(frozen=True)
class SpanRequests:
    """Spans of one recording in time order, which share a decoder. Each is answered with its rows or its reject."""

    clips: Sequence[Sequence[ClipRequest]]


@dataclass(frozen=True)
class CostRequest:
    """Asks what a clip would cost, judged by its first frames."""

    tasks: Sequence[ClipRequest]
    is_timed: bool  # with more frames and the detectors; else only the size means anything


@dataclass(frozen=True)
class Cost:
    frames: int
    bytes_per_frame: float  # in all the sets together
    h264_bytes_per_frame: float
    seconds_per_frame: float


def stored_in_all(tasks: Sequence[ClipRequest]) -> frozenset[str]:
    return frozenset.intersection(*(task.stored_columns for task in tasks)) if tasks[0].stored else _NOTHING


@contextmanager
def rejecting_on_failure(root: str, record: ClipRecord) -> Iterator[None]:
    """No property of one clip may stop a run. A fault that every clip meets ends it through --max-rejects."""
    with blaming_storage(root, record):
        try:
            yield
        except (ClipRejected, SignreelError, MemoryError):
            raise
        except Exception as error:
            if not isinstance(error, av.FFmpegError):  # FFmpeg gives the system's codes to faults of a file too
                if isinstance(error, OSError):
                    raise
                if is_machine_failure(error):
                    raise SignreelError(f"the machine failed, with {error!r}; run it again") from error
            ours = [at for at in traceback.extract_tb(error.__traceback__) if "signreel" in Path(at.filename).parts]
            where = f"{Path(ours[-1].filename).name}, line {ours[-1].lineno}"
            raise ClipRejected(Reason.CRASHED, f"{error!r} in {where}; this may be a bug in signreel") from error


def _begin(stages: Sequence[BaseStage], work: ClipWork) -> None:
    work.need("footage").is_read_again = sum(stage.is_worth_held_frames for stage in stages) > 1
    for stage in stages:
        with work.stopwatch.timing(stage.activity):
            stage.begin(work)


class Worker:
    def __init__(self, graph: Graph, read_model: Callable[[Model], bytes]) -> None:
        self.graph, self._read_model, self._ready = graph, read_model, set[BaseStage]()
        self.decode = cast(Decode, graph.stages[0])

    def set_up(self, stages: Sequence[BaseStage]) -> None:
        for stage in stages:
            if stage not in self._ready:
                stage.setup(self._read_model)
                self._ready.add(stage)

    def _is_shared(self, stage: BaseStage, works: list[ClipWork]) -> bool:
        names = self.graph.depends_on.get(stage, ())
        return all(work.inputs.get(name) == works[0].inputs.get(name) for work in works for name in names)

    def run(self, stages: Sequence[BaseStage], works: list[ClipWork]) -> list[ClipWork]:
        """A stage runs once for all the sets that give it the same inputs."""
        self.set_up(stages)
        for stage in stages:
            with works[0].stopwatch.timing(stage.activity):
                is_shared = self._is_shared(stage, works)
                results = stage.run_all(works[:1]) * len(works) if is_shared else stage.run_all(works)
            works = [work.updated(result) for work, result in zip(works, results, strict=True)]
            if stage is self.decode:
                _begin(stages, works[0])
        return works

    def write(self, stages: Sequence[BaseStage], works: list[ClipWork], stored: Collection[str] = ()) -> list[ClipWork]:
        read = {name for stage in stages if not stage.opens_video for name in stage.reads}
        for stage in stages:
            if any(name not in stored and (name in self.graph.keys or name in read) for name in stage.writes):
                with works[0].stopwatch.timing(stage.activity):
                    is_shared = self._is_shared(stage, works)
                    rows = [stage.write(works[0])] * len(works) if is_shared else list(map(stage.write, works))
                works = [work.updated({"row": row}) for work, row in zip(works, rows, strict=True)]
        return works

    def _start(
        self, task: ClipRequest, loaded: set[str], running: list[BaseStage], playback: Playback | None
    ) -> ClipWork:
        work = ClipWork(task.record, task.inputs or {}, row={"doubts": []}, playback=playback)
        if not (stored := task.stored):
            return work
        row = read_row(stored.folder, stored.shard, stored.position, {*loaded, "source", "num_frames", "times"})
        work = replace(work, row={**row, "doubts": list(stored.doubts)})
        for stage in self.graph.stages:
            if stage not in running and stage.can_restore and loaded.issuperset(stage.writes):
                work = work.updated(stage.restore(row))
        return work

    def _rows(self, tasks: Sequence[ClipRequest], playback: Playback | None = None) -> Prepared:
        """For each task, its doubts and the columns that it lacks."""
        running, loaded = self.graph.to_compute(stored := stored_in_all(tasks))
        starts = [self._start(task, loaded, running, playback) for task in tasks]
        works = self.run(running, starts)
        footage = works[0].footage
        if footage and footage.times and "source" in stored and not is_as_stored(footage, starts[0].row):
            # Another FFmpeg may give other frames, and the old columns would not fit the new.
            return self._rows([msgspec.structs.replace(task, stored=None) for task in tasks])
        rows = [
            {name: work.row[name] for name in ("doubts", *self.graph.keys) if name not in task.stored_columns}
            for task, work in zip(tasks, self.write(running, works, stored), strict=True)
        ]
        return Prepared(rows, works[0].stopwatch.seconds)

    def _cost(self, request: CostRequest) -> Cost:
        """Users' stages are left out: they may have side effects, and need not cope with a part of a clip."""
        works = [ClipWork(task.record, task.inputs or {}) for task in request.tasks]
        check_length(frames := self.decode.open(works[0]).extent()[0])
        width, height = Footage(self.decode.open(replace(works[0], frame_limit=1))).size
        face = {FindFaces.name: around((width / 2, height / 2), *[min(width, height) / 6] * 2)}
        stages = [stage for stage in self.graph.stages if stage.opens_video]
        # The first run of flow at a new size, or in a new process, is no measure of the rest.
        for limit in (_UNTIMED_FRAMES, _TIMED_FRAMES)[: 1 + request.is_timed]:
            started, is_rough = time.perf_counter(), limit == _UNTIMED_FRAMES
            tried = [replace(w, inputs={**w.inputs, **face}, frame_limit=limit, is_rough=is_rough) for w in works]
            done = self.write(stages, self.run(stages, tried))
        count = len(done[0].need("footage").times) or limit
        seconds = (time.perf_counter() - started) / count
        sizes = [self._bytes_per_frame(work.row, max(frames, count)) for work in done]
        return Cost(max(frames, count), *map(sum, zip(*sizes, strict=True)), seconds)  # type: ignore[call-arg]

    def _h264_bytes_per_frame(self, name: str, pictures: Pictures, frames: int) -> float:
        """From the size of a keyframe, since a clip's first frames seldom move as the rest do."""
        coding = next((stage.coding for stage in self.graph.stages if isinstance(stage, PictureStage)), Coding())
        writer = (MOTION_VIDEO if name == "motion" else Coding("h264", coding.quality)).writer()
        writer.add(pictures.read(0))
        writer.finish([0])
        keyframes = -(-frames // KEYFRAME_INTERVAL)
        share = _MOTION_KEYFRAME_SHARE if name == "motion" else _KEYFRAME_SHARE
        return writer.size_bytes * (keyframes + share * (frames - keyframes)) / frames

    def _bytes_per_frame(self, row: Row, frames: int) -> tuple[float, float]:
        """As it is to be stored, and with H.264."""
        size = as_video = 0.0
        for column, stored in (leaf for n in self.graph.keys if n in COLUMNS for leaf in COLUMNS[n].leaves(row[n])):
            if column.codec and column.codec.pictures:
                pictures = column.codec.pictures(stored)
                own = sum(map(len, pictures.files)) / len(pictures)  # a row that is cropped again has all its motion
                guess = own if column.dtype == "masks" else self._h264_bytes_per_frame(column.name, pictures, frames)
                if pictures.is_video:
                    own = guess = own if len(pictures) >= min(frames, KEYFRAME_INTERVAL) else guess
                size, as_video = size + own, as_video + guess
            elif isinstance(stored, np.ndarray):
                size, as_video = (each + stored[0].nbytes * _COMPRESSED_SHARE for each in (size, as_video))
        return size, as_video

    def _answers(self, batch: SpanRequests) -> Iterator[Answer]:
        with closing(Playback(storage.join(self.graph.root, batch.clips[0][0].record.path))) as playback:
            for tasks in batch.clips:
                try:
                    with rejecting_on_failure(self.graph.root, tasks[0].record):
                        yield self._rows(tasks, playback)
                except ClipRejected as rejection:
                    yield copy.copy(rejection)  # without its traceback, which holds the clip's frames
                gc.collect()  # as a child does between requests: a decoder that was left behind sits in a cycle

    def __call__(self, request: Sequence[ClipRequest] | SpanRequests | CostRequest) -> Prepared | list[Answer] | Cost:
        if isinstance(request, SpanRequests):
            return list(self._answers(request))
        record = (request.tasks if isinstance(request, CostRequest) else request)[0].record
        with rejecting_on_failure(self.graph.root, record):
            return self._cost(request) if isinstance(request, CostRequest) else self._rows(request)


@dataclass(frozen=True)
class WorkerFactory:
    """All that a child needs besides its tasks. Only the child unpickles the graph, and so imports a user's code."""

    pickled_graph: bytes
    models: str | None  # their folder, if not the cache: Dataflow's graph is too small to hold them

    def __call__(self) -> Worker:
        try:
            worker = Worker(pickle.loads(self.pickled_graph), partial(read_model, folder=self.models))
        except (ImportError, AttributeError) as error:
            raise UsageError(
                f"a worker cannot load one of the stages ({error}); install what it imports there"
            ) from None
        worker.set_up(worker.graph.stages)
        return worker
