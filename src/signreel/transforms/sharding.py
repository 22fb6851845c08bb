"""A shard job writes the rows of some clips into a new shard. Every command that makes or changes a set uses it.

Its clips go to the workers only for the columns that they lack. The rest are copied from earlier shards without being
decoded, so a job that only relabels, curates or removes starts no worker. The job also cuts a row that is trimmed.

A receipt is the file that a job writes when it is done. A key is a digest of all that decides a column or a row. A span
is a clip that is only a stretch of a longer video.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from signreel import storage
from signreel.datasets.record import ClipRecord, printable
from signreel.datasets.recordings import with_excerpts
from signreel.errors import ClipRejected
from signreel.sets.cells import from_cell
from signreel.sets.columns import TABLE_COLUMNS, Column, Row, schema_of
from signreel.sets.fates import Lost
from signreel.sets.folder import WORK_FOLDER, shard_file
from signreel.sets.manifest import Shard
from signreel.sets.shards import ShardWriter, read_cells
from signreel.stages.requests import Answer, ClipRequest, Prepared, SpanRequests, stored_in_all
from signreel.storage.records import digest, read_cached, write_record
from signreel.transforms.jobs import Job, Progress, read_receipt
from signreel.transforms.pool import ChildPool

# Spans are prepared in time order but written in the job's order. Finished spans therefore wait in memory, and this
# limits how many seconds of footage may wait.
_MOST_SECONDS_AHEAD = 120


def receipts_folder(out: str) -> str:
    """Return the folder that holds the receipts of a run into `out`, until the run is committed."""
    return storage.join(out, WORK_FOLDER, "receipts")


def table_row(record: ClipRecord) -> Row:
    """Return the columns of a clip's row that come from the corpus, and not from a stage."""
    return {name: getattr(record, name) for name in TABLE_COLUMNS}


def as_lost(record: ClipRecord, why: ClipRejected, key: str = "") -> Lost:
    """Return a rejected clip as a set records it. A rerun does not try it again while its request has this `key`."""
    return Lost(
        id=record.id,
        split=record.split,
        label=record.label,
        signer=record.signer,
        source=printable(record.path),
        reason=why.reason.value,
        detail=printable(why.detail),
        key=key,
        frame_size=getattr(why, "frame_size", None),
        excerpt=record.excerpt,
    )


@dataclass(frozen=True)
class Receipt:
    """Says what a shard job wrote into one set."""

    shard: Shard | None  # None if every clip was rejected
    stamp: str | None  # the size and time of the shard's file when it was written
    lost: list[Lost]
    seconds: dict[str, float] = field(default_factory=dict)  # the workers' time by activity, in the first set only


@dataclass(frozen=True)
class ShardJob(Job):
    """Writes some clips of one split as one shard in each of the sets `outs`."""

    outs: list[str]
    requests: list[Sequence[ClipRequest]]  # for each clip, a request for each set
    columns: list[Column]
    keys: dict[str, str]  # for each column that a stage writes, the digest of all the stages that go into it
    root: str = ""  # where the clips' paths start
    # Neighbouring spans go to one worker together, to share a decoder. Such a group lasts at most this long.
    most_seconds_per_decoder: float = 0

    @property
    def out(self) -> str:
        return self.outs[0]

    @property
    def clips(self) -> int:
        return len(self.requests)

    @property
    def name(self) -> str:
        return self._names[self.out]

    @property
    def receipt_location(self) -> str:
        return self._receipt_location_in(self.out)

    @property
    def to_compute(self) -> list[Sequence[ClipRequest]]:
        """The clips that lack a column, and so need a worker."""
        return list(filter(self._lacks_columns, self.requests))

    def receipt_in(self, out: str) -> Receipt:
        """Return the receipt that the finished job left in one of its sets."""
        return read_receipt(self._receipt_location_in(out), Receipt)

    def is_done(self) -> bool:
        """Say whether an earlier run left, in each set, the job's receipt and a shard that is as it was written."""
        for out in self.outs:
            receipt = read_cached(self._receipt_location_in(out), Receipt)
            if not receipt or not receipt.shard:
                return False
            if not storage.has_sha256(storage.join(out, receipt.shard.file), receipt.shard.sha256):
                return False
        return True

    def carry_out(self, pool: ChildPool | None, progress: Progress) -> None:
        self.write(self._answers(pool, progress))

    def write(self, answers: Iterable[Answer]) -> None:
        """Write the shards and then the receipts, given each clip's new columns or its rejection, in order."""
        records = with_excerpts(self.root, [clip[0].record for clip in self.requests])
        lost: dict[str, list[Lost]] = {out: [] for out in self.outs}
        seconds: Counter[str] = Counter()
        with ExitStack() as open_shards:
            writers = {out: open_shards.enter_context(self._writer_in(out)) for out in self.outs}
            for clip, record, answer in zip(self.requests, records, answers, strict=True):
                if isinstance(answer, ClipRejected):
                    for out, request in zip(self.outs, clip, strict=True):
                        lost[out].append(as_lost(record, answer, request.key))
                    continue
                seconds.update(answer.seconds)
                for out, request, computed in zip(self.outs, clip, answer, strict=True):
                    row = self._whole_row(request, computed)
                    writers[out].add(
                        row, media_key=request.media_key, input_keys=request.input_keys, excerpt=record.excerpt
                    )
        for out, writer in writers.items():
            self._write_receipt(out, writer.shard, lost[out], dict(seconds) if out == self.out else {})

    @cached_property
    def _names(self) -> dict[str, str]:
        """The name of the job's shard and receipt in each of its sets."""
        names = {}
        for out, requests in zip(self.outs, zip(*self.requests, strict=True), strict=True):
            names[out] = digest([(request.key, request.record.path, table_row(request.record)) for request in requests])
        return names

    def _receipt_location_in(self, out: str) -> str:
        return storage.join(receipts_folder(out), f"{self._names[out]}.json")

    def _writer_in(self, out: str) -> ShardWriter:
        split = self.requests[0][0].record.split
        return ShardWriter(out, shard_file(split, self._names[out]), schema_of(self.columns), self.keys)

    def _write_receipt(self, out: str, shard: Shard | None, lost: list[Lost], seconds: dict[str, float]) -> None:
        file = storage.find(storage.join(out, shard.file)) if shard else None
        stamp = file.stamp if file else None
        write_record(self._receipt_location_in(out), Receipt(shard, stamp, lost, seconds))

    def _lacks_columns(self, clip: Sequence[ClipRequest]) -> bool:
        return not stored_in_all(clip).issuperset(self.keys)

    def _whole_row(self, request: ClipRequest, computed: Row) -> Row:
        """Return the row to write: the table's columns, the `computed` ones, and the rest as they were stored."""
        row = table_row(request.record) | computed
        stored = request.stored
        if not stored:
            return row
        if request.kept_media_key is not None:  # the row only moves to another shard, so no cell need be converted
            return read_cells(stored.folder, stored.shard, stored.position)
        names = [column.name for column in self.columns if column.name in stored.columns and column.name not in row]
        edits = stored.edits(names)
        names = [name for name in names if name not in edits]
        if stored.trim:
            copied = dict(stored.trimmed([*names, "doubts"]))
        else:
            copied = read_cells(stored.folder, stored.shard, stored.position, names) | {"doubts": list(stored.doubts)}
            if "source" in copied:
                copied["source"] = from_cell(copied["source"])
        if "source" in copied:  # if the clip is a row of a parent set, it may have moved to another shard there
            copied["source"] = {**copied["source"], "path": printable(request.record.path)}
        return copied | edits | row

    def _answers(self, pool: ChildPool | None, progress: Progress) -> Iterator[Answer]:
        """Yield each clip's answer in order. For a clip that lacks no column, the answer's rows are empty."""
        computed = self._computed(pool)
        waiting: dict[int, Answer] = {}
        for position, clip in enumerate(self.requests):
            if not self._lacks_columns(clip):
                waiting[position] = Prepared({} for _ in clip)
            while position not in waiting:
                waiting.update(next(computed))
            progress(1)
            yield waiting.pop(position)

    def _computed(self, pool: ChildPool | None) -> Iterator[dict[int, Answer]]:
        """Have the workers prepare the clips that lack columns. Yield each group's answers, by the clips' positions."""
        assert pool
        lacking = {position: clip[0].record for position, clip in enumerate(self.requests) if self._lacks_columns(clip)}
        groups = _sharing_a_decoder(lacking, self.most_seconds_per_decoder)
        clips_by_group = [[self.requests[position] for position in group] for group in groups]
        replies = pool.map(SpanRequests(clips) if len(clips) > 1 else clips[0] for clips in clips_by_group)
        for group, clips, reply in zip(groups, clips_by_group, replies, strict=True):
            if len(clips) == 1:
                answers = [reply]
            elif isinstance(reply, ClipRejected):  # one span crashed the worker; retry each alone to save the rest
                answers = list(pool.map(clips))
            else:
                answers = reply
            yield dict(zip(group, answers, strict=True))


def _sharing_a_decoder(records: Mapping[int, ClipRecord], most_seconds: float) -> list[list[int]]:
    """Group the positions of neighbouring spans of one video, in the order in which their answers are needed."""
    groups: list[list[int]] = []
    for nearby in _cut_into_groups(records.keys(), records, _MOST_SECONDS_AHEAD):
        in_time_order = sorted(nearby, key=lambda position: (records[position].path, records[position].start or 0))
        for _, of_one_video in groupby(in_time_order, lambda position: records[position].path):
            groups += _cut_into_groups(of_one_video, records, most_seconds)
    return sorted(groups, key=min)


def _cut_into_groups(
    positions: Iterable[int], records: Mapping[int, ClipRecord], most_seconds: float
) -> Iterator[list[int]]:
    """Yield the positions in order, in groups that last at most `most_seconds` in all. A longer clip is on its own."""
    group: list[int] = []
    seconds = 0.0
    for position in positions:
        if group and seconds + records[position].seconds > most_seconds:
            yield group
            group = []
            seconds = 0.0
        group.append(position)
        seconds += records[position].seconds
    yield group
