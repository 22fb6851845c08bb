"""These PTransforms run the stages of `prepare` in a pipeline of your own. docs/beam.md has an example.

They run in the runner's own workers, without the child processes that let `prepare` survive a crash.

A clip's origin holds what the whole pipeline shares. Its view is the region of the picture that is stored, and a tube
is one face, followed through the clip. A column's key is a digest of all that decides it, which lets `prepare` reuse
the column.
"""

import hashlib
import pickle
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import apache_beam as beam
import cloudpickle
import msgspec
import numpy as np
from cachetools import LRUCache

from signreel import storage
from signreel.datasets.native_set import media_key
from signreel.datasets.record import ClipRecord, Corpus
from signreel.errors import ClipRejected, Reason
from signreel.machine import Stopwatch
from signreel.media.frames import Footage
from signreel.options import ReadOptions
from signreel.sets.columns import Row
from signreel.settings import Settings
from signreel.stages.base import FOOTAGE, Reading, Value, in_order
from signreel.stages.evaluation import ClipInSet, Evaluation
from signreel.stages.faces import FACES, Faces, NeedsFallback
from signreel.stages.graph import Graph
from signreel.stages.motion import EXACT_MOTION
from signreel.stages.preparing import read_source
from signreel.stages.view import VIEW
from signreel.stages.worker import Worker, rejecting_on_failure
from signreel.transforms.sharding import table_row
from signreel.vision.motion import Motion
from signreel.vision.views import View
from signreel.weights import BLAZEFACE, read_model

_VALUE_OF_FIELD: dict[str, Value] = {"footage": FOOTAGE, "motion": EXACT_MOTION, "faces": FACES, "view": VIEW}

_this_thread = threading.local()  # a loaded model serves only one thread
_WORKERS_PER_THREAD = 2  # a pipeline needs a second if FindFaceTubes names another folder of models


@dataclass(frozen=True)
class Origin:
    """Holds what all the clips of one pipeline share. It travels with each of them."""

    corpus: Corpus  # without its lists of clips
    settings: Settings
    pickled_graph: bytes
    models: storage.PathLike | None
    takes_lost: bool  # whether the source is a set with rejected clips, which the new set must list too

    @property
    def worker(self) -> Worker:
        """This thread's worker for the pipeline, which is made on first use."""
        if not hasattr(_this_thread, "workers"):
            _this_thread.workers = LRUCache(_WORKERS_PER_THREAD)
        key = (self.pickled_graph, self.models)
        if key not in _this_thread.workers:
            graph = pickle.loads(self.pickled_graph)
            _this_thread.workers[key] = Worker(graph, partial(read_model, folder=self.models))
        return _this_thread.workers[key]

    @property
    def graph(self) -> Graph:
        return self.worker.graph


@dataclass(frozen=True)
class ClipWork:
    """This is one clip on its way into a set. Each transform fills in some of its fields."""

    record: ClipRecord
    inputs: Mapping[str, Any] = field(default_factory=dict)  # by stage, what was decided for this clip beforehand
    footage: Footage | None = None
    times: list[float] | None = None
    motion: Motion | None = None
    faces: Faces | None = None
    view: View | None = None
    row: Row = field(default_factory=dict)
    rejection: ClipRejected | None = None
    origin: Any = None
    # Each of signreel's transforms leaves a digest of the clip here. The next one can then tell whether the user's own
    # code has changed what the columns are made from, in which case their keys no longer hold.
    digest: bytes = b""
    is_altered: bool = False


class Step(beam.PTransform):
    """Applies a function from ClipWork to ClipWork. If it raises ClipRejected, the clip goes to rejects.csv."""

    def __init__(self, step: Callable[[ClipWork], ClipWork]) -> None:
        super().__init__(getattr(step, "__name__", type(self).__name__).strip("_"))
        self._step = step

    def expand(self, clips: beam.PCollection) -> beam.PCollection:
        return clips | beam.Map(apply_step, self._step)


class _BuiltInStep(Step):
    """Applies one of this module's functions, and keeps the clip's digest up to date."""

    def __init__(self, step: Callable[[ClipWork], ClipWork]) -> None:
        super().__init__(partial(_keeping_digest, step))


class ReadClips(beam.PTransform):
    """Gives a ClipWork for each clip of a SOURCE. The keywords are `signreel.prepare`'s, and hold for later steps."""

    def __init__(self, source: storage.PathLike, **options: Any) -> None:
        super().__init__()
        chosen = ReadOptions(**options)
        preparation = read_source(source, chosen)
        preparation.graph.check_libraries()
        corpus = preparation.corpus
        self._origin = Origin(
            corpus=replace(corpus, clips=[], lost=[], draw=None),
            settings=preparation.settings,
            pickled_graph=cloudpickle.dumps(preparation.graph),
            models=chosen.models,
            takes_lost=bool(corpus.lost),
        )
        self._clips = [_with_digest(ClipWork(record, preparation.inputs.get(record.id, {}))) for record in corpus.clips]

    def expand(self, pipeline: Any) -> beam.PCollection:
        return pipeline | beam.Create(self._clips) | beam.Map(replace, origin=self._origin)


class Decode(_BuiltInStep):
    """Sets `footage`, whose frames are decoded when they are first iterated over and never cross a shuffle."""

    def __init__(self) -> None:
        super().__init__(_with_footage)


class ComputeMotion(_BuiltInStep):
    """Sets `times` and `motion`."""

    def __init__(self) -> None:
        super().__init__(partial(_with_field, "motion"))


class FindFaceTubes(_BuiltInStep):
    """Sets `faces`, whose `tubes` have the signer's first. `models` is as for `signreel.prepare`."""

    def __init__(self, models: storage.PathLike | None = None) -> None:
        read_model(BLAZEFACE, models)  # a wrong folder must be refused before the pipeline runs
        super().__init__(partial(_with_faces, models))


class Crop(_BuiltInStep):
    """Runs the stages that are left, and sets `view` and `row`."""

    def __init__(self) -> None:
        super().__init__(_with_row)


def apply_step(work: ClipWork, step: Callable[[ClipWork], ClipWork]) -> ClipWork:
    """Return what `step` makes of a clip, or the clip with its rejection. A rejected clip passes untouched."""
    if work.rejection:
        return work
    try:
        return step(work)
    except ClipRejected as rejection:
        return ClipWork(work.record, origin=work.origin, rejection=rejection)


def _with_footage(work: ClipWork) -> ClipWork:
    """Open the clip's record, which a step may have changed since it was last opened, and drop all that was known."""
    return _with_field("footage", replace(work, times=None, motion=None, faces=None, view=None))


def _with_faces(models: storage.PathLike | None, work: ClipWork) -> ClipWork:
    """Find the clip's faces. If a folder of `models` is given, this step and the later ones read theirs from it."""
    if models:
        work = replace(work, origin=replace(work.origin, models=models))
    return _with_field("faces", work)


def _with_field(name: str, work: ClipWork) -> ClipWork:
    """Run the stage that gives one field of the clip, along with any that it needs and that has not run."""
    value = _VALUE_OF_FIELD[name]
    worker: Worker = work.origin.worker
    worker.set_up(worker.graph.lineage([worker.graph.writer(value)]))
    clip = _as_clip_in_set(work, but=value)
    with _evaluating(worker.graph, clip) as evaluation:
        evaluation.read(value, clip)
    return _with_values(work, clip)


def _with_row(work: ClipWork) -> ClipWork:
    """Run every stage, reusing the fields that are already set, and add the columns to the clip's row."""
    worker: Worker = work.origin.worker
    worker.set_up(worker.graph.nodes)
    clip = _as_clip_in_set(work)
    with _evaluating(worker.graph, clip) as evaluation:
        (computed,) = evaluation.rows(worker.graph.keys)
    doubts = in_order([*work.row.get("doubts", ()), *computed["doubts"]])
    row = {**table_row(work.record), **work.row, **computed, "doubts": doubts}
    return replace(_with_values(work, clip), row=row)


def _as_clip_in_set(work: ClipWork, but: Value | None = None) -> ClipInSet:
    """Convert the clip for the stages. Each field that is set, `but` one, is an input that its stage uses as it is."""
    inputs: dict[Any, Any] = dict(work.inputs)
    for name, value in _VALUE_OF_FIELD.items():
        if getattr(work, name) is not None and value != but:
            inputs[value] = getattr(work, name)
    return ClipInSet(work.record, inputs)


def _with_values(work: ClipWork, clip: ClipInSet) -> ClipWork:
    """Return the clip with the values that the stages computed copied into its fields."""
    fields = {name: clip.computed[value] for name, value in _VALUE_OF_FIELD.items() if value in clip.computed}
    work = replace(work, **fields)
    if work.footage and work.footage.times:
        return replace(work, times=work.footage.times)
    return work


@contextmanager
def _evaluating(graph: Graph, clip: ClipInSet) -> Iterator[Evaluation]:
    """Yield an evaluation of the clip, in which any fault of the clip is raised as its rejection."""
    evaluation = Evaluation(graph, [clip], Reading(Stopwatch()))
    try:
        with rejecting_on_failure(graph.root, clip.record), closing(evaluation):
            yield evaluation
    except NeedsFallback:
        raise ClipRejected(Reason.NO_FACE, "no face found, and only signreel prepare can lend one") from None


def was_altered(work: ClipWork) -> bool:
    """Say whether the user's own code has changed anything that signreel's columns are made from, or those columns."""
    return work.is_altered or _digest_of(work) != work.digest


def _keeping_digest(step: Callable[[ClipWork], ClipWork], work: ClipWork) -> ClipWork:
    return _with_digest(step(replace(work, is_altered=was_altered(work))))


def _with_digest(work: ClipWork) -> ClipWork:
    return replace(work, digest=_digest_of(work))


def _digest_of(work: ClipWork) -> bytes:
    """Return a digest of all that decides signreel's columns, which stays the same when a runner pickles the clip."""
    decisive: list[Any] = [work.inputs, work.motion, work.faces, work.view]
    # Before the footage is opened, a changed record merely describes another clip, and the keys stay valid.
    if work.footage:
        reader = work.footage.reader
        decisive += [media_key(work.record), type(reader).__qualname__, reader.span]
    if "source" in work.row:
        graph: Graph = work.origin.graph
        decisive += [work.row.get(name) for name in (*graph.keys, *graph.table_reads)]
    return hashlib.sha256(msgspec.msgpack.encode(decisive, enc_hook=_as_plain)).digest()


def _as_plain(value: Any) -> Any:
    """Return something that msgspec can encode in place of a value that it cannot."""
    return value.tobytes() if isinstance(value, np.ndarray) else repr(value)
