"""A target is a set that a run is to make. While the run lasts, a SetInProgress holds its results so far."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from signreel import storage
from signreel.datasets.record import Corpus
from signreel.errors import SignreelError
from signreel.pipeline.guard import Admitted
from signreel.pipeline.inventory import Inventory
from signreel.pipeline.plan import Plan
from signreel.sets.fates import Lost
from signreel.sets.manifest import Shard
from signreel.sets.removals import Removals
from signreel.sets.shards import Entry, ShardIndex, read_indexes
from signreel.stages.graph import Graph
from signreel.stages.requests import ClipRequest, Stored
from signreel.transforms.sharding import ShardJob


@dataclass(frozen=True)
class Target:
    """Describes a set to make. The targets of one run take their clips from the same corpus."""

    out: str
    out_as_named: str  # as the user wrote it, for the summary
    corpus: Corpus
    # The stages' inputs, such as a given box, are keyed by a clip's id and then by a stage's name.
    inputs: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    stored: Mapping[str, Stored] = field(default_factory=dict)  # by a clip's id, the row of a parent set to copy
    # This says what `signreel remove` took out of the parent sets. If it is None, that is read from all the ancestors.
    removals: Removals | None = None


@dataclass
class SetInProgress:
    """Holds a target, and the shards and rejected clips that the run has for it so far."""

    target: Target
    held: Inventory  # what the output folder had before the run
    admitted: Admitted  # the clips that the run may write
    shards: list[ShardIndex] = field(default_factory=list)
    lost: list[Lost] = field(default_factory=list)
    new_ids: set[str] = field(default_factory=set)  # the clips that went to a worker, or came from a parent set
    seconds: Counter[str] = field(default_factory=Counter)  # the workers' time, by activity

    @property
    def entries(self) -> list[Entry]:
        """The rows that the set has so far."""
        return [entry for index in self.shards for entry in index.entries]

    def requests(self, graph: Graph) -> Iterator[ClipRequest]:
        """Yield a request for each clip that was admitted."""
        for record in self.admitted.corpus.clips:
            yield ClipRequest.of(graph, record, self.target.inputs.get(record.id), self.target.stored.get(record.id))

    def take_receipts(self, plan: Plan) -> list[Shard]:
        """Add what a plan kept of this set and what its finished jobs report, and return the shards that they wrote."""
        out = self.target.out
        jobs = [job for job in plan.jobs if out in job.outs]
        receipts = storage.in_parallel(out, lambda job: job.receipt_in(out), jobs)
        stamps = {receipt.shard: receipt.stamp for receipt in receipts if receipt.shard}
        self.held.stamps.update(stamps)
        self.shards += plan.kept[out]
        self.lost += plan.lost[out]
        for receipt in receipts:
            self.lost += receipt.lost
            self.seconds.update(receipt.seconds)
        for job in jobs:
            self.new_ids.update(_new_ids(job))
        return list(stamps)

    def take_shards(self, written: list[Shard]) -> None:
        """Add shards that were just written."""
        indexes = read_indexes(self.target.out, written)
        if len(indexes) < len(written):
            raise SignreelError(f"a shard that was just written to {self.target.out} cannot be read; run it again")
        self.shards += indexes


def take_results(sets: list[SetInProgress], plan: Plan) -> None:
    """Add the results of a plan whose jobs are done to its sets. The jobs are dropped, to make room for the indexes."""
    written_by_set = [in_progress.take_receipts(plan) for in_progress in sets]
    plan.forget_jobs()
    for in_progress, written in zip(sets, written_by_set, strict=True):
        in_progress.take_shards(written)


def _new_ids(job: ShardJob) -> Iterator[str]:
    """Yield the ids of the job's clips that were computed, or copied from another set."""
    for clip in job.to_compute:
        yield clip[0].record.id
    for clip in job.requests:
        if clip[0].stored and clip[0].stored.folder not in job.outs:
            yield clip[0].record.id


# Such a function yields a set's requests for each pass of a run. It is resumed once that pass's results are in the set.
Passes = Callable[[SetInProgress, Graph], Iterator[Iterable[ClipRequest]]]


def one_pass(in_progress: SetInProgress, graph: Graph) -> Iterator[Iterable[ClipRequest]]:
    """Ask for all of a set's clips at once, as most runs do."""
    yield in_progress.requests(graph)
