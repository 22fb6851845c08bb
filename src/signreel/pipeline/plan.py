"""A plan keeps the output folder's shards that are still good, and groups the other clips into shard jobs.

Each job writes one shard in each set that lacks its clips. A key is a digest of all that decides a column or a row, so
whatever has an unchanged key can be reused. `held` is the inventory of what a set's folder already has.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec
import numpy as np

from signreel.datasets.record import printable
from signreel.errors import RETRIED_REASONS
from signreel.machine import uncollected
from signreel.pipeline.inventory import HeldRow, Inventory
from signreel.sets.columns import TABLE_COLUMNS
from signreel.sets.fates import Lost
from signreel.sets.shards import Entry, ShardIndex
from signreel.stages.graph import Graph
from signreel.stages.requests import ClipRequest, Stored
from signreel.transforms.sharding import ShardJob

# Spans of one video share a decoder, so that each need not decode its way from a keyframe. A group of them lasts at
# most this long in all, which is several times the usual distance from a keyframe.
_MOST_SECONDS_PER_DECODER = 30


@dataclass
class Plan:
    """Holds the jobs, and for each set the shards that stay and the clips that would be rejected just as before."""

    kept: defaultdict[str, list[ShardIndex]] = field(default_factory=lambda: defaultdict(list))
    lost: defaultdict[str, list[Lost]] = field(default_factory=lambda: defaultdict(list))
    jobs: list[ShardJob] = field(default_factory=list)

    @cached_property
    def to_compute(self) -> list[Sequence[ClipRequest]]:
        """The clips that lack a column, each as its requests."""
        return [clip for job in self.jobs for clip in job.to_compute]

    def forget_jobs(self) -> None:
        """Free the memory of jobs that are done."""
        self.jobs.clear()
        self.to_compute.clear()


@uncollected()
def make_plan(
    requests_by_set: Iterable[tuple[Inventory, Iterable[ClipRequest]]], graph: Graph, shard_clips: int, workers: int = 1
) -> Plan:
    """Plan how each set gets the rows that are requested for it. A clip that several sets lack is decoded once."""
    plan = Plan()
    lacking = {held.out: _lacking(held, requests, graph, plan) for held, requests in requests_by_set}

    clips_by_split_and_sets = defaultdict(list)  # clips of one split that the same sets lack can share a job
    seconds = 0.0
    for outs, clip in _by_clip(lacking):
        record = clip[0].record
        clips_by_split_and_sets[record.split, outs].append(clip)
        seconds += min(record.seconds, _MOST_SECONDS_PER_DECODER)

    # A small run gets shorter groups, so that every worker has some work.
    most_seconds = min(seconds / workers, _MOST_SECONDS_PER_DECODER)
    for (_, outs), clips in clips_by_split_and_sets.items():
        for group in _in_shards(clips, shard_clips):
            plan.jobs.append(ShardJob(list(outs), group, graph.columns, graph.keys, graph.root, most_seconds))
    return plan


def _lacking(held: Inventory, requests: Iterable[ClipRequest], graph: Graph, plan: Plan) -> Iterator[ClipRequest]:
    """Yield the requests that need a job, each with what can be kept of an earlier row. Add the others to `plan`."""
    if not (held.sound or held.lost):
        yield from requests
        return

    unplaced = {request.record.id: request for request in requests}
    for index in held.sound:
        if _is_current(index, graph, unplaced):
            plan.kept[held.out].append(index)
            for entry in index.entries:
                del unplaced[entry.id]

    held_rows = held.rows_of(request.record for request in unplaced.values())
    for request, rows in zip(unplaced.values(), held_rows, strict=True):
        if lost := _rejected_as_before(held, request, graph):
            plan.lost[held.out].append(lost)
        else:
            yield _starting_from_held_row(held.out, rows, request, graph)


def _changes(entry: Entry, request: ClipRequest) -> set[str]:
    """Return the table's columns, and the names of the stages' inputs, that are no longer as they were for this row."""
    old = entry.input_keys or {}
    new = request.input_keys or {}
    changed_columns = {name for name in TABLE_COLUMNS if getattr(entry, name) != getattr(request.record, name)}
    return changed_columns | {name for name in {*old, *new} if old.get(name) != new.get(name)}


def _is_current(index: ShardIndex, graph: Graph, requests: Mapping[str, ClipRequest]) -> bool:
    """Say whether every row of a shard is just what is requested under its id."""
    if index.keys != graph.keys:
        return False
    for entry in index.entries:
        request = requests.get(entry.id)
        if request is None or _changes(entry, request):
            return False
        if entry.media_key != request.media_key or entry.path != printable(request.record.path):
            return False
    return True


def _rejected_as_before(held: Inventory, request: ClipRequest, graph: Graph) -> Lost | None:
    """Return the clip's earlier rejection, with its current id, label and so on, if a retry would be useless."""
    lost = held.lost.get(request.key) if held.lost else None
    if lost is None:
        return None
    # A crash or a hang may not recur. But a retry needs every stage to be runnable, and a user's stages are not
    # available from the command line.
    if lost.reason in RETRIED_REASONS and all(node.can_run for node in graph.to_run(request.stored_columns)):
        return None
    record = request.record
    return replace(
        lost, id=record.id, split=record.split, label=record.label, signer=record.signer, source=printable(record.path)
    )


def _starting_from_held_row(out: str, rows: list[HeldRow], request: ClipRequest, graph: Graph) -> ClipRequest:
    """Return the request with the best of the `rows` that the set already has of the same footage, if any is of use."""
    candidates = [_still_good(out, row, graph, request) for row in rows]
    stored = max(candidates, key=lambda candidate: len(candidate.columns), default=None)
    if stored is None or not stored.columns:
        return request
    if request.stored and graph.keys.keys() - stored.columns:  # the row of a parent set is the better start
        return request

    record = request.record
    # The excerpt identifies the footage. Without it, a job that only copies would have to open the original video.
    if not record.excerpt.recording:
        record = replace(record, excerpt=rows[0].entry.excerpt)
    return msgspec.structs.replace(request, stored=stored, record=record)


def _still_good(out: str, row: HeldRow, graph: Graph, request: ClipRequest) -> Stored:
    """Return the columns of an existing row whose keys are the same, and that depend on nothing that has changed."""
    changes = _changes(row.entry, request)
    same_key = [name for name, key in graph.keys.items() if row.index.keys.get(name) == key]
    columns = frozenset(name for name in same_key if changes.isdisjoint(graph.depends_on[graph.writer(name)]))
    doubts = [doubt for doubt in row.entry.doubts if any(doubt in graph.doubts_behind[name] for name in columns)]
    return Stored(out, row.index.shard, row.position, columns, tuple(doubts))


def _by_clip(lacking: Mapping[str, Iterable[ClipRequest]]) -> Iterator[tuple[tuple[str, ...], Sequence[ClipRequest]]]:
    """Yield, for each clip, the sets that lack it and its request for each of them."""
    outs = tuple(lacking)
    if len(outs) == 1:  # one set needs no dict by id, which would take most of the plan's memory
        for request in lacking[outs[0]]:
            yield outs, (request,)
        return

    by_id: dict[str, dict[str, ClipRequest]] = defaultdict(dict)
    for out, requests in lacking.items():
        for request in requests:
            by_id[request.record.id][out] = request
    for by_out in by_id.values():
        yield tuple(by_out), tuple(by_out.values())


def _in_shards(clips: list[Sequence[ClipRequest]], shard_clips: int) -> Iterator[list[Sequence[ClipRequest]]]:
    """Yield the clips of each shard, in source order. Neighbouring spans go together, to share a decoder."""
    # A span is sorted to where the first span of its video is, and among those by its start.
    first_span_of: dict[str, int] = {}
    places = np.arange(len(clips))
    starts = np.zeros(len(clips))
    for position, clip in enumerate(clips):
        record = clip[0].record
        if record.end is not None:
            places[position] = first_span_of.setdefault(record.path, position)
            starts[position] = record.start or 0
    order = np.lexsort((starts, places))

    for first in range(0, len(clips), shard_clips):
        positions = sorted(order[first : first + shard_clips].tolist())
        yield [clips[position] for position in positions]
