"""A shard job and its receipt. Both are small JSON files in the set's work folder.

A job's clips go to the children only for the columns that they lack. The rest are copied from earlier shards without
being decoded, so a job that only relabels starts no child.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeVar

from signreel import storage
from signreel.datasets.native_set import media_key
from signreel.datasets.record import ClipRecord, printable
from signreel.datasets.recordings import with_excerpts
from signreel.errors import ClipRejected, SignreelError
from signreel.sets.columns import TABLE_COLUMNS, Column, Row, schema_of
from signreel.sets.fates import Lost
from signreel.sets.folder import WORK_FOLDER, shard_file
from signreel.sets.manifest import Shard
from signreel.sets.shards import ShardWriter, read_cells
from signreel.stages.worker import Answer, ClipRequest, Prepared, SpanRequests, stored_in_all
from signreel.storage.records import digest, read_record, write_record
from signreel.transforms.pool import ChildPool, SharedPool

T = TypeVar("T")

_MOST_SECONDS_AHEAD = 120  # of footage that is prepared out of turn, and waits in memory to be written


def jobs_folder(out: str) -> str:
    return storage.join(out, WORK_FOLDER, "jobs")


def receipts_folder(out: str) -> str:
    return storage.join(out, WORK_FOLDER, "receipts")


def table_row(record: ClipRecord) -> Row:
    return {name: getattr(record, name) for name in TABLE_COLUMNS}


def as_lost(record: ClipRecord, why: ClipRejected, key: str = "") -> Lost:
    clip, size = (record.id, record.split, record.label, record.signer), getattr(why, "frame_size", None)
    return Lost(*clip, printable(record.path), why.reason.value, printable(why.detail), key, size, record.excerpt)


@dataclass(frozen=True)
class Receipt:
    """Says that a job is done, until the set is committed."""

    shard: Shard | None  # None if the job wrote no clip
    stamp: str | None  # the shard's, when it was written
    lost: list[Lost]
    seconds: dict[str, float] = field(default_factory=dict)  # of its workers, by activity; in the first out only


class ShardJob(ABC):
    """What Beam is given to do. A subclass is a dataclass that can be stored."""

    @property
    @abstractmethod
    def out(self) -> str: ...

    @property
    @abstractmethod
    def clips(self) -> int: ...

    @abstractmethod
    def name(self, part: int = 0) -> str:
        """That of its shard and receipt in one of its outs."""

    @abstractmethod
    def carry_out(self, pool: ChildPool | None) -> None:
        """Write its files and then its receipt. Doing so twice is harmless, and engines do."""

    def receipt_location(self, part: int = 0) -> str:
        return storage.join(receipts_folder(self.out), f"{self.name(part)}.json")

    def save(self) -> str:
        write_record(location := storage.join(jobs_folder(self.out), f"{self.name()}.json"), self, indent=None)
        return location


def receipt_of(job: ShardJob, kind: type[T], part: int = 0) -> T:
    if (receipt := read_record(location := job.receipt_location(part), kind)) is None:
        raise SignreelError(f"the pipeline ended without writing {location}; run it again")
    return receipt


@dataclass(frozen=True)
class Job(ShardJob):
    """Some clips of one split, which become one shard in each of `outs`."""

    outs: list[str]
    tasks: list[Sequence[ClipRequest]]  # for each clip, a task for each out
    columns: list[Column]
    keys: dict[str, str]  # of the columns that stages write
    root: str = ""  # of the clips' paths
    batch_seconds: float = 0  # the most footage in the spans that a child is given together

    @property
    def out(self) -> str:
        return self.outs[0]

    @property
    def clips(self) -> int:
        return len(self.tasks)

    def lacks_columns(self, tasks: Sequence[ClipRequest]) -> bool:
        return not stored_in_all(tasks).issuperset(self.keys)

    @property
    def to_compute(self) -> list[Sequence[ClipRequest]]:
        return list(filter(self.lacks_columns, self.tasks))

    def name(self, part: int = 0) -> str:
        return digest([(clip[part].key, clip[part].record.path, table_row(clip[part].record)) for clip in self.tasks])

    def receipt_location(self, part: int = 0) -> str:
        return storage.join(receipts_folder(self.outs[part]), f"{self.name(part)}.json")

    def carry_out(self, pool: ChildPool | None) -> None:
        assert pool
        finish_job(self, _answers(self, pool))


def _whole_row(task: ClipRequest, computed: Row, wanted: Collection[str]) -> Row:
    row = table_row(task.record) | computed
    if stored := task.stored:
        cells = read_cells(
            stored.folder, stored.shard, stored.position, stored.columns.intersection(wanted) - computed.keys()
        )
        row = {**cells, "doubts": list(stored.doubts), **row}
        if "source" in cells:  # a row of a parent set may have moved to another shard
            row["source"] = {**cells["source"][0].as_py(), "path": printable(task.record.path)}
    return row


def finish_job(job: Job, answers: Iterable[Answer]) -> None:
    records = with_excerpts(job.root, [tasks[0].record for tasks in job.tasks])
    lost: list[list[Lost]] = [[] for _ in job.outs]
    split, schema, seconds = job.tasks[0][0].record.split, schema_of(job.columns), Counter[str]()
    with ExitStack() as open_shards:
        writers = [
            open_shards.enter_context(ShardWriter(out, shard_file(split, job.name(part)), schema, job.keys))
            for part, out in enumerate(job.outs)
        ]
        for tasks, record, answer in zip(job.tasks, records, answers, strict=True):
            seconds.update({} if isinstance(answer, ClipRejected) else answer.seconds)
            for part, task in enumerate(tasks):
                if isinstance(answer, ClipRejected):
                    lost[part].append(as_lost(record, answer, task.key))
                else:
                    keys = {"media_key": media_key(record), "input_keys": task.input_keys, "excerpt": record.excerpt}
                    writers[part].add(_whole_row(task, answer[part], job.keys), **keys)
    for part, writer in enumerate(writers):
        entry = storage.find(storage.join(job.outs[part], writer.shard.file)) if writer.shard else None
        receipt = Receipt(writer.shard, entry.stamp if entry else None, lost[part], {} if part else dict(seconds))
        write_record(job.receipt_location(part), receipt)


def _runs(positions: Iterable[int], records: Mapping[int, ClipRecord], most_seconds: float) -> Iterator[list[int]]:
    run, seconds = list[int](), 0.0
    for position in positions:
        if (seconds := seconds + records[position].seconds) > most_seconds and run:
            yield run
            run, seconds = [], records[position].seconds
        run.append(position)
    yield run


def _batches(records: Mapping[int, ClipRecord], most_seconds: float) -> list[list[int]]:
    """The positions of the clips that share a decoder, in the order in which their answers are needed."""
    batches: list[list[int]] = []
    for near in _runs(records, records, _MOST_SECONDS_AHEAD):
        in_time = sorted(near, key=lambda at: (records[at].path, records[at].start or 0))
        for _, of_one_video in groupby(in_time, lambda at: records[at].path):
            batches += _runs(of_one_video, records, most_seconds)
    return sorted(batches, key=min)


def _answers(job: Job, pool: ChildPool) -> Iterator[Answer]:
    lacking = {at: tasks[0].record for at, tasks in enumerate(job.tasks) if job.lacks_columns(tasks)}
    batches, answers = _batches(lacking, job.batch_seconds), dict[int, Answer]()
    clips = [[job.tasks[at] for at in batch] for batch in batches]
    replies = zip(batches, clips, pool.map(SpanRequests(its) if its[1:] else its[0] for its in clips), strict=True)
    for position, tasks in enumerate(job.tasks):
        if position not in lacking:
            pool.on_result(1)
            answers[position] = Prepared([{}] * len(tasks))
        while position not in answers:
            batch, its, reply = next(replies)
            if its[1:] and isinstance(reply, ClipRejected):  # one of them ended the child, and only that one is lost
                pool.on_result(-1)
                reply = pool.map(its)
            elif its[1:]:
                pool.on_result(len(its) - 1)
            answers.update(zip(batch, reply if its[1:] else [reply], strict=True))
        yield answers.pop(position)


def run_job(location: str, shared: SharedPool, kind: Any = Job) -> str:
    """What Beam maps over the saved jobs. An element is a whole job, so no pixels cross a shuffle."""
    with shared.opened() as pool:
        try:
            if not pool.is_closed:
                if (job := read_record(location, kind)) is None:
                    raise SignreelError(f"a worker cannot find {location}; does it reach OUT at the same path?")
                job.carry_out(pool)
        except Exception as error:
            # Beam would print the traceback of every thread that fails, so a launcher in this process is told instead.
            if pool.on_failure is None:
                raise
            pool.on_failure(error)
    return location
