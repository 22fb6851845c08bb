"""`prepare`'s stages as PTransforms, for a pipeline of your own. docs/beam.md has an example.

They run in the runner's own workers, without the child processes and receipts that let `prepare` survive faults.
"""

import hashlib
import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import apache_beam as beam
import cloudpickle

from signreel import storage
from signreel.datasets.record import ClipRecord, Corpus, printable
from signreel.datasets.recordings import with_excerpts
from signreel.errors import ClipRejected, Reason, SignreelError, UsageError
from signreel.exports import exports_in
from signreel.options import ReadOptions, RunOptions
from signreel.sets.columns import Column, Row, schema_of
from signreel.sets.fates import Lost, labelled_lost, write_lost
from signreel.sets.folder import shard_file
from signreel.sets.manifest import find_manifest, read_manifest
from signreel.sets.ownership import check_kind, owning
from signreel.sets.removals import Removals
from signreel.sets.shards import ShardIndex, ShardWriter, read_index
from signreel.settings import Settings
from signreel.stages.base import ClipWork
from signreel.stages.faces import NeedsFallback
from signreel.stages.preparing import read_source
from signreel.stages.user import check_own_name, encoded
from signreel.stages.worker import Worker, rejecting_on_failure
from signreel.transforms.commit import commit, describe
from signreel.transforms.jobs import as_lost, table_row
from signreel.weights import BLAZEFACE, BODY, Model, read_model

_this_thread = threading.local()  # a model serves one thread


@dataclass(frozen=True)
class _Origin:
    """What all the clips of one pipeline share."""

    corpus: Corpus  # without its clips
    settings: Settings
    pickled_graph: bytes
    models: storage.PathLike | None
    takes_lost: bool  # whether the clips that its parent lost are this set's too

    def worker(self, models: Mapping[Model, bytes] | None = None) -> Worker:
        if getattr(_this_thread, "graph", None) != self.pickled_graph:
            _this_thread.models = given = dict[Model, bytes]()
            _this_thread.worker = Worker(
                pickle.loads(self.pickled_graph), lambda m: given.get(m) or read_model(m, self.models)
            )
            _this_thread.graph = self.pickled_graph
        _this_thread.models.update(models or {})
        return _this_thread.worker


def _apply(work: ClipWork, step: Callable[[ClipWork], ClipWork]) -> ClipWork:
    try:
        return work if work.rejection else step(work)
    except ClipRejected as rejection:
        return ClipWork(work.record, origin=work.origin, rejection=rejection)


def _run(work: ClipWork, name: str | None, models: Mapping[Model, bytes] | None = None) -> ClipWork:
    """The stage of that name; or with none, all that are still to run, and then the row."""
    worker: Worker = work.origin.worker(models)
    left = [stage for stage in worker.graph.stages if not (stage.result and getattr(work, stage.result))]
    try:
        with rejecting_on_failure(work.origin.corpus.root, work.record):
            (work,) = worker.run(
                [stage for stage in worker.graph.offered if stage.name == name] if name else left, [work]
            )
            if name:
                return work
            (done,) = worker.write(worker.graph.stages, [replace(work, row={"doubts": []} | work.row)])
    except NeedsFallback:
        raise ClipRejected(Reason.NO_FACE, "no face found, and only signreel prepare can lend one") from None
    unkept = {name for stage in worker.graph.stages for name in stage.writes} - worker.graph.keys.keys()
    return replace(done, row=table_row(work.record) | {n: value for n, value in done.row.items() if n not in unkept})


class Step(beam.PTransform):
    """Applies a function from ClipWork to ClipWork. If it raises ClipRejected, the clip goes to rejects.csv."""

    def __init__(self, step: Callable[[ClipWork], ClipWork]) -> None:
        super().__init__(getattr(step, "__name__", type(self).__name__).strip("_"))
        self._step = step

    def expand(self, clips: beam.PCollection) -> beam.PCollection:
        return clips | beam.Map(_apply, self._step)


class ReadClips(beam.PTransform):
    """A ClipWork for each clip of a SOURCE. The keywords are `signreel.prepare`'s, and hold for the later steps."""

    def __init__(self, source: storage.PathLike, **options: Any) -> None:
        super().__init__()
        corpus, settings, graph, inputs = read_source(source, chosen := ReadOptions(**options))
        for stage in graph.stages:
            stage.check()
        bare = replace(corpus, clips=[], lost=[], draw=None)  # it travels with every clip
        self._origin = _Origin(bare, settings, cloudpickle.dumps(graph), chosen.models, bool(corpus.lost))
        self._clips = [ClipWork(record, inputs.get(record.id, {})) for record in corpus.clips]

    def expand(self, pipeline: Any) -> beam.PCollection:
        return pipeline | beam.Create(self._clips) | beam.Map(replace, origin=self._origin)


class Decode(Step):
    """Sets `footage`, whose frames are decoded when first iterated and never cross a shuffle."""

    def __init__(self) -> None:
        super().__init__(partial(_run, name="decode"))


class ComputeMotion(Step):
    """Sets `times` and `motion`."""

    def __init__(self) -> None:
        super().__init__(partial(_run, name="motion"))


class FindFaceTubes(Step):
    """Sets `faces`, whose `tubes` have the signer's first. `models` is as for `signreel.prepare`."""

    def __init__(self, models: storage.PathLike | None = None) -> None:
        super().__init__(partial(_run, name="faces", models={m: read_model(m, models) for m in (BLAZEFACE, BODY)}))


class Crop(Step):
    """Runs the stages that are left, and sets `row`."""

    def __init__(self) -> None:
        super().__init__(partial(_run, name=None))


_Finished = tuple[_Origin, ClipRecord, Row | ClipRejected]
_Written = tuple[_Origin, list[ShardIndex], list[Lost]]


def _finished(work: ClipWork, own: list[Column]) -> _Finished:
    """Lets go of the frames, of which a batch would hold gigabytes."""
    work = _apply(work, lambda each: each.updated({"row": encoded(each.row, own)}))
    if not work.rejection and "id" not in work.row:
        raise ValueError("Crop must come before WriteSet")
    return work.origin, work.record, work.rejection or work.row


def _removals(out: str, origin: _Origin) -> Removals:
    return Removals.from_any([out], origin.corpus.parents)


def _write_shards(clips: list[_Finished], out: str, own: list[Column]) -> Iterator[_Written]:
    origin, by_split, shards, lost = clips[0][0], defaultdict(list), [], []
    removals, schema = _removals(out, origin), schema_of([*origin.worker().graph.columns, *own])
    records = with_excerpts(origin.corpus.root, [record for _, record, _ in clips])
    if not origin.corpus.parents:
        recordings = ((printable(record.path), record.excerpt.recording) for record in records)
        removals = removals.with_copies(origin.corpus.root, recordings)
    for record, (_, _, result) in zip(records, clips, strict=True):
        if removals.covers(record):
            continue
        if isinstance(result, ClipRejected):
            lost.append(as_lost(record, result))
        else:
            by_split[result["split"]].append((result, record.excerpt))
    for split, rows in by_split.items():
        # A step of the user's may have changed anything, so the rows get no keys, and only they can name their shard.
        with ShardWriter(out, shard_file(split, hashlib.sha256(pickle.dumps(rows)).hexdigest()), schema) as writer:
            for row, excerpt in rows:
                writer.add(row, excerpt=excerpt)
        shards += [read_index(out, writer.shard)] if writer.shard else []
    yield origin, shards, lost


def _commit(written: list[_Written], out: str, own: list[Column]) -> str:
    shards = sorted((index for _, its, _ in written for index in its), key=lambda index: index.entries[0].id)
    lost = sorted((clip for _, _, its in written for clip in its), key=lambda clip: clip.id)
    ids = [*(entry.id for index in shards for entry in index.entries), *(clip.id for clip in lost)]
    if len(set(ids)) < len(ids):
        raise SignreelError("more than one clip that reached WriteSet has the same id")
    with owning(out, "set"):
        if not shards:
            if not find_manifest(out):
                write_lost(out, lost)
            raise SignreelError(f"no clip was written to {out}")
        origin = written[0][0]
        removals, graph = _removals(out, origin), origin.worker().graph
        if origin.takes_lost and (parent := origin.corpus.parent):
            lost += removals.allowed(labelled_lost(parent.location, read_manifest(parent.location)))
        manifest = describe(origin.corpus, origin.settings, graph, shards, lost)
        manifest = replace(manifest, columns=[*manifest.columns, *own])
        commit(out, manifest, lost, removals, exports_in(out, graph.keys))
    return out


class WriteSet(beam.PTransform):
    """Writes shards as rows arrive, and commits the set at the end. Its one output element is `out`.

    `columns` declares what steps of your own add to `row`.
    """

    def __init__(
        self,
        out: storage.PathLike,
        *,
        shard_clips: int = RunOptions.shard_clips,
        overwrite: bool = False,
        columns: Sequence[Column] = (),
    ) -> None:
        super().__init__()
        self._out, self._shard_clips, self._own = storage.locate(out), shard_clips, list(columns)
        for column in columns:
            check_own_name(column.name)
        check_kind(self._out, "set")
        if not overwrite and find_manifest(self._out):
            raise UsageError(f"{self._out} is a set already; name another, or pass overwrite=True")

    def expand(self, clips: beam.PCollection) -> beam.PCollection:
        with owning(self._out, "set"):  # marks it, so that the shards are not taken for someone else's files
            pass
        return (
            clips
            | beam.Map(_finished, self._own)
            | beam.BatchElements(self._shard_clips, self._shard_clips)
            | beam.FlatMap(_write_shards, self._out, self._own)
            | beam.combiners.ToList()
            | beam.Map(_commit, self._out, self._own)
        )
