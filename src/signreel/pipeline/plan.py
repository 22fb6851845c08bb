"""Finds what OUT holds that is still good, and groups the clips into shard jobs for the rest."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from signreel import storage
from signreel.datasets.native_set import media_key
from signreel.datasets.record import ClipRecord, printable, uncollected
from signreel.errors import RETRIED_REASONS
from signreel.sets.columns import TABLE_COLUMNS
from signreel.sets.fates import Lost, read_lost
from signreel.sets.folder import DATA_FOLDER, WORK_FOLDER
from signreel.sets.manifest import Shard, find_manifest
from signreel.sets.shards import Entry, ShardIndex, read_indexes
from signreel.stages.faces import FindFaces, NeedsFallback
from signreel.stages.graph import Graph
from signreel.stages.worker import ClipRequest, Stored
from signreel.storage.records import digest, read_cached, write_record
from signreel.transforms.jobs import Job, Receipt, as_lost, receipts_folder, table_row

_BATCH_SECONDS = 30  # of spans that share a decoder: several times the usual longest way from a keyframe

_Place = tuple[ShardIndex, int]


class Inventory:
    """The shards and rejects in OUT: its set's, and those of a run that did not finish."""

    def __init__(self, out: str) -> None:
        self.out, self.manifest = out, find_manifest(out)
        self._checked_file = storage.join(out, WORK_FOLDER, "shards.json")
        self.stamps: dict[Shard, str | None] = {}  # each shard's, when it was last known to have its hash
        lost, listed = (read_lost(out, self.manifest), self.manifest.shards) if self.manifest else ([], [])
        for receipt in self._receipts():
            lost += receipt.lost
            self.stamps |= {receipt.shard: receipt.stamp} if receipt.shard else {}
        self.lost = {clip.key: clip for clip in lost if clip.key}
        self.unlisted = sorted(self.stamps.keys() - set(listed), key=lambda shard: shard.file)
        self.committed = read_indexes(out, listed)

    def _receipts(self) -> Iterator[Receipt]:
        """One that is half written, or of another release, only costs its work again."""
        yield from read_cached(self._checked_file, list[Receipt]) or ()
        for entry in storage.entries(receipts_folder(self.out)):
            yield from filter(None, [read_cached(storage.join(receipts_folder(self.out), entry.name), Receipt)])

    def save_stamps(self, shards: list[Shard]) -> None:
        """Spares the next run from hashing them."""
        write_record(self._checked_file, [Receipt(shard, self.stamps.get(shard), []) for shard in shards])

    @cached_property
    def sound(self) -> list[ShardIndex]:
        """Those whose rows have keys, and whose files are as they were written."""
        now = {f"{DATA_FOLDER}/{e.name}": e.stamp for e in storage.entries(storage.join(self.out, DATA_FOLDER))}

        def is_sound(shard: Shard) -> bool:
            is_untouched = now.get(shard.file, storage.MISSING) == self.stamps.get(shard)
            if sound := is_untouched or storage.has_sha256(storage.join(self.out, shard.file), shard.sha256):
                self.stamps[shard] = now[shard.file]
            return sound

        unlisted = read_indexes(self.out, filter(is_sound, self.unlisted))
        return [index for index in self.committed if index.keys and is_sound(index.shard)] + unlisted

    @cached_property
    def _places(self) -> dict[str, dict[str, list[_Place]]]:
        places: dict[str, dict[str, list[_Place]]] = defaultdict(lambda: defaultdict(list))
        for index in self.sound:
            for position, entry in enumerate(index.entries):
                places[entry.media_key][entry.id].append((index, position))
        return dict(places)

    def places_of(self, record: ClipRecord) -> list[_Place]:
        """Rows that were made from the same footage: those of its id, or else of any one other."""
        by_id = self._places.get(media_key(record), {}) if self.sound else {}
        return by_id.get(record.id) or next(iter(by_id.values()), [])


@dataclass
class Plan:
    """By out, the shards that stay as they are and the clips that would be rejected as before; and the jobs."""

    kept: defaultdict[str, list[ShardIndex]] = field(default_factory=lambda: defaultdict(list))
    lost: defaultdict[str, list[Lost]] = field(default_factory=lambda: defaultdict(list))
    jobs: list[Job] = field(default_factory=list)

    @cached_property
    def to_compute(self) -> list[Sequence[ClipRequest]]:
        return [tasks for job in self.jobs for tasks in job.to_compute]


def make_task(
    graph: Graph, record: ClipRecord, inputs: dict[str, Any] | None = None, stored: Stored | None = None
) -> ClipRequest:
    input_keys = inputs and {stage.name: digest(inputs[stage.name]) for stage in graph.stages if stage.name in inputs}
    return ClipRequest(record, inputs, stored, graph.key, graph.table_reads, input_keys or None)


def _changes(entry: Entry, task: ClipRequest) -> set[str]:
    """The table's columns and the stages' inputs that are no longer as they were for this row."""
    old, new = entry.input_keys or {}, task.input_keys or {}
    changed = {name for name in TABLE_COLUMNS if getattr(entry, name) != getattr(task.record, name)}
    return changed | {name for name in {*old, *new} if old.get(name) != new.get(name)}


def _is_current(index: ShardIndex, graph: Graph, tasks: Mapping[str, ClipRequest]) -> bool:
    return index.keys == graph.keys and all(
        (task := tasks.get(entry.id))
        and (entry.media_key, entry.path) == (media_key(task.record), printable(task.record.path))
        and not _changes(entry, task)
        for entry in index.entries
    )


def _still_good(out: str, place: _Place, graph: Graph, task: ClipRequest) -> Stored:
    index, position = place
    changes = _changes(entry := index.entries[position], task)
    same = (name for name, key in graph.keys.items() if index.keys.get(name) == key)
    columns = frozenset(name for name in same if changes.isdisjoint(graph.depends_on[graph.writer(name)]))
    doubts = (d for d in entry.doubts if any(d in graph.writer(name).doubts for name in columns))
    return Stored(out, index.shard, position, columns, tuple(doubts))


def _lacks_face(place: _Place, graph: Graph, task: ClipRequest) -> NeedsFallback | None:
    """A clip that was lent a face need not be searched again to know that it has none."""
    entry, is_same_search = place[0].entries[place[1]], place[0].keys.get("tubes") == graph.keys.get("tubes")
    was_lent = FindFaces.name in (entry.input_keys or ()) and FindFaces.name not in (task.input_keys or ())
    return NeedsFallback((entry.width, entry.height)) if was_lent and is_same_search else None


def _with_excerpt(record: ClipRecord, place: _Place) -> ClipRecord:
    """Spares a job that only copies from opening the original."""
    return record if record.excerpt.recording else replace(record, excerpt=place[0].entries[place[1]].excerpt)


def _is_tried_again(lost: Lost, task: ClipRequest, graph: Graph) -> bool:
    """A crash or a hang may not recur. A try needs the stages, though, and the command line has none of a user's."""
    if lost.reason not in RETRIED_REASONS:
        return False
    running, _ = graph.to_compute(task.stored_columns)
    return all(stage.can_run for stage in running)


def _lacking(held: Inventory, tasks: Iterable[ClipRequest], graph: Graph, planned: Plan) -> Iterator[ClipRequest]:
    """The tasks that need a job. The others are added to `planned`."""
    if not (held.sound or held.lost):
        yield from tasks
        return
    unplaced = {task.record.id: task for task in tasks}
    for index in held.sound:
        if _is_current(index, graph, unplaced):
            planned.kept[held.out].append(index)
            for entry in index.entries:
                del unplaced[entry.id]
    for task in unplaced.values():
        record, places = task.record, held.places_of(task.record)
        stored = max(
            (_still_good(held.out, at, graph, task) for at in places), key=lambda s: len(s.columns), default=None
        )
        lost = held.lost and held.lost.get(task.key)
        if lost and not _is_tried_again(lost, task, graph):
            named = {name: value for name, value in table_row(record).items() if name != "extra"}
            planned.lost[held.out].append(replace(lost, **named, source=printable(record.path)))
        elif waiting := next(filter(None, (_lacks_face(at, graph, task) for at in places)), None):
            planned.lost[held.out].append(as_lost(record, waiting, task.key))
        elif stored and stored.columns and not (task.stored and graph.keys.keys() - stored.columns):
            yield msgspec.structs.replace(task, stored=stored, record=_with_excerpt(record, places[0]))
        else:  # it may have a parent's row to start from
            yield task


def _in_shards(clips: list[Sequence[ClipRequest]], shard_clips: int) -> Iterator[list[Sequence[ClipRequest]]]:
    """Neighbouring spans of a recording go in one shard, to share a decoder. Within it they keep SOURCE's order."""
    first_of: dict[str, int] = {}
    records = [tasks[0].record for tasks in clips]
    places = (at if each.end is None else first_of.setdefault(each.path, at) for at, each in enumerate(records))
    order = np.lexsort((np.fromiter((each.start or 0 for each in records), float), np.fromiter(places, int)))
    for at in range(0, len(clips), shard_clips):
        yield [clips[position] for position in sorted(order[at : at + shard_clips].tolist())]


def _by_clip(lacking: Mapping[str, Iterable[ClipRequest]]) -> Iterator[tuple[tuple[str, ...], Sequence[ClipRequest]]]:
    """The outs that lack each clip, and its task for each."""
    if len(outs := tuple(lacking)) == 1:  # with no table by id, which would be most of the plan's memory
        return ((outs, (task,)) for task in lacking[outs[0]])
    by_id = defaultdict[str, dict[str, ClipRequest]](dict)
    for out, tasks in lacking.items():
        for task in tasks:
            by_id[task.record.id][out] = task
    return ((tuple(by_out), tuple(by_out.values())) for by_out in by_id.values())


@uncollected()
def plan(
    tasks_by_set: Iterable[tuple[Inventory, Iterable[ClipRequest]]], graph: Graph, shard_clips: int, workers: int = 1
) -> Plan:
    """A clip that several sets lack is in one job, so it is decoded once."""
    planned, alike, seconds = Plan(), defaultdict(list), 0.0
    for outs, tasks in _by_clip({held.out: _lacking(held, its, graph, planned) for held, its in tasks_by_set}):
        alike[tasks[0].record.split, outs].append(tasks)
        seconds += min(tasks[0].record.seconds, _BATCH_SECONDS)
    batch_seconds = min(seconds / workers, _BATCH_SECONDS)  # a small run still goes to all the workers
    for (_, outs), clips in alike.items():
        groups = _in_shards(clips, shard_clips)
        planned.jobs += (Job([*outs], group, graph.columns, graph.keys, graph.root, batch_seconds) for group in groups)
    return planned
