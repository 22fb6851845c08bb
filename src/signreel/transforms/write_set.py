"""WriteSet ends a user's Beam pipeline. It writes the rows as a set, using the shard jobs and commit of `prepare`.

A clip's origin holds what the whole pipeline shares. A key is a digest of all that decides a row, by which a rerun
recognises finished work. `own_columns` are the columns that the user's steps add.
"""

import hashlib
import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import apache_beam as beam
import msgspec

from signreel import storage
from signreel.datasets.record import printable
from signreel.datasets.recordings import with_excerpts
from signreel.errors import SignreelError, UsageError
from signreel.exports import exports_in
from signreel.options import RunOptions
from signreel.sets.columns import TABLE_COLUMNS, Column
from signreel.sets.fates import Lost, labelled_lost, write_lost
from signreel.sets.manifest import StageRecord, find_manifest, read_manifest
from signreel.sets.ownership import check_kind, owning
from signreel.sets.removals import Removals
from signreel.sets.shards import ShardIndex, read_index
from signreel.stages.evaluation import encoded
from signreel.stages.graph import Graph
from signreel.stages.node import Node
from signreel.stages.requests import Answer, ClipRequest, Prepared
from signreel.stages.user import check_own_name
from signreel.storage.records import digest
from signreel.transforms.commit import commit, new_manifest
from signreel.transforms.engine import Engine
from signreel.transforms.sharding import ShardJob
from signreel.transforms.steps import ClipWork, Origin, apply_step, was_altered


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
        self._out = storage.locate(out)
        self._shard_clips = shard_clips
        self._own_columns = list(columns)
        for column in columns:
            check_own_name(column.name)
        check_kind(self._out, "set")
        if not overwrite and find_manifest(self._out):
            raise UsageError(f"{self._out} is a set already; name another, or pass overwrite=True")

    def expand(self, clips: beam.PCollection) -> beam.PCollection:
        with owning(self._out, "set"):  # this marks the folder, so that the shards are not mistaken for a user's files
            pass
        return (
            clips
            | beam.Map(_finished, self._own_columns)
            | beam.BatchElements(self._shard_clips, self._shard_clips)
            | beam.FlatMap(_write_shards, self._out, self._own_columns)
            | beam.combiners.ToList()
            | beam.Map(_commit, self._out, self._own_columns)
        )


@dataclass(frozen=True)
class _Finished:
    """Holds all of a clip that a shard job needs. It omits the decoded frames, which take gigabytes a batch."""

    origin: Origin
    request: ClipRequest
    answer: Answer


@dataclass(frozen=True)
class _Written:
    """Holds the shards that one batch of clips was written to, and its rejected clips."""

    origin: Origin
    shards: list[ShardIndex]
    lost: list[Lost]


def _finished(work: ClipWork, own_columns: list[Column]) -> _Finished:
    work = apply_step(work, partial(_with_encoded_columns, own_columns))
    graph: Graph = work.origin.graph
    if work.rejection:
        return _Finished(work.origin, ClipRequest(work.record), work.rejection)

    inputs = dict(work.inputs)
    if was_altered(work):  # `prepare` never gives this input, so it will compute all of such a row again
        inputs[graph.nodes[0].name] = "altered by a step"
    record = replace(work.record, **{name: work.row[name] for name in TABLE_COLUMNS})
    return _Finished(work.origin, ClipRequest.of(graph, record, inputs), Prepared([work.row]))


def _with_encoded_columns(own_columns: list[Column], work: ClipWork) -> ClipWork:
    if "id" not in work.row:
        raise ValueError("Crop must come before WriteSet")
    row = dict(work.row)
    for column in own_columns:
        if column.name in row:
            row[column.name] = encoded(column, row[column.name], row["num_frames"])
    return replace(work, row=row)


def _graph_of_set(origin: Origin, own_columns: list[Column]) -> Graph:
    """Return the pipeline's graph, with one more node that stands for the columns that the user's steps added."""
    graph = origin.graph
    if not own_columns:
        return graph
    names = [column.name for column in own_columns]
    record = StageRecord("Step", version=1, digest=digest(own_columns), reads=[], writes=names)
    return Graph([*graph.offered, Node(record, own_columns)], [*graph.keys, *names], graph.root)


def _write_shards(clips: list[_Finished], out: str, own_columns: list[Column]) -> Iterator[_Written]:
    """Write a batch of clips as a shard for each split."""
    origin = clips[0].origin
    graph = _graph_of_set(origin, own_columns)
    by_split = defaultdict(list)
    for clip in _without_removed(clips, out):
        by_split[clip.request.record.split].append(clip)

    written = _Written(origin, shards=[], lost=[])
    for of_split in by_split.values():
        answers = [clip.answer for clip in of_split]
        # The user's steps have no key, so the rows themselves are hashed, to distinguish this job from another
        # pipeline's.
        rows_key = hashlib.sha256(pickle.dumps(answers)).hexdigest()
        requests = [[msgspec.structs.replace(clip.request, graph_key=rows_key)] for clip in of_split]
        job = ShardJob([out], list(requests), graph.columns, graph.keys, graph.root)
        job.write(answers)
        receipt = job.receipt_in(out)
        written.lost.extend(receipt.lost)
        if receipt.shard:
            written.shards.append(read_index(out, receipt.shard))
    yield written


def _without_removed(clips: list[_Finished], out: str) -> Iterator[_Finished]:
    """Yield the clips that `remove` has not taken out of `out` or its parents, each noting which footage it shows."""
    corpus = clips[0].origin.corpus
    removals = Removals.from_any([out], corpus.parents)
    records = with_excerpts(corpus.root, [clip.request.record for clip in clips])
    if not corpus.parents:
        recordings = ((printable(record.path), record.excerpt.recording) for record in records)
        removals = removals.with_copies(corpus.root, recordings)
    for clip, record in zip(clips, records, strict=True):
        if not removals.covers(record):
            yield replace(clip, request=msgspec.structs.replace(clip.request, record=record))


def _commit(batches: list[_Written], out: str, own_columns: list[Column]) -> str:
    shards = sorted((index for batch in batches for index in batch.shards), key=lambda index: index.entries[0].id)
    lost = sorted((clip for batch in batches for clip in batch.lost), key=lambda clip: clip.id)
    ids = [entry.id for index in shards for entry in index.entries] + [clip.id for clip in lost]
    if len(set(ids)) < len(ids):
        raise SignreelError("more than one clip that reached WriteSet has the same id")

    with owning(out, "set"):
        if not shards:
            if not find_manifest(out):
                write_lost(out, lost)
            raise SignreelError(f"no clip was written to {out}")
        origin = batches[0].origin
        graph = _graph_of_set(origin, own_columns)
        removals = Removals.from_any([out], origin.corpus.parents)
        if origin.takes_lost:
            (parent,) = origin.corpus.parents
            lost += removals.allowed(labelled_lost(parent.location, read_manifest(parent.location)))
        manifest = new_manifest(origin.corpus, origin.settings, graph, shards, lost)
        commit(out, manifest, lost, removals, exports_in(out, graph.keys), Engine(may_use_beam=False))
    return out
