"""The last step of a pipeline of your own: rows in, a set out."""

import hashlib
import pickle
from collections import defaultdict
from collections.abc import Iterator

import apache_beam as beam

from signreel import storage
from signreel.clips.task import ClipTask
from signreel.errors import SignreelError, UsageError
from signreel.sets.fates import Removals, write_rejects
from signreel.sets.folder import MANIFEST
from signreel.sets.ownership import check_kind, owning
from signreel.settings import DEFAULT_SHARD_CLIPS
from signreel.transforms.commit import add_up, commit, describe
from signreel.transforms.jobs import Job, Receipt, finish_job
from signreel.transforms.steps import ClipWork, Origin


def _write_shards(clips: list[ClipWork], out: str, removals: Removals) -> Iterator[tuple[Origin, Receipt]]:
    by_split = defaultdict(list)
    for work in clips:
        if (result := work.rejection or work.row) is None:
            raise ValueError("Crop must come before WriteSet")
        if not removals.covers(work.record.id, work.record.signer):
            by_split[work.record.split].append((work.record, result))
    for pairs in by_split.values():
        # A step of the user's may have changed anything, so only the rows themselves can name their shard.
        keys = [[hashlib.sha256(pickle.dumps(pair)).hexdigest()] for pair in pairs]
        job = Job([out], [[ClipTask(record)] for record, _ in pairs], keys)
        yield clips[0].origin, finish_job(job, ([result] for _, result in pairs))[0]


def _commit(written: list[tuple[Origin, Receipt]], out: str) -> str:
    receipts = sorted((receipt for _, receipt in written), key=lambda receipt: receipt.outcomes[0].id)
    tally = add_up(receipts)
    if tally.counts.planned != sum(len(receipt.outcomes) for receipt in receipts):
        raise SignreelError("more than one clip that reached WriteSet has the same id")
    with owning(out, "set"):
        if not tally.counts.written:
            write_rejects(out, tally.rejects)
            raise SignreelError(f"no clip was written to {out}")
        origin = written[0][0]
        commit(
            out,
            describe(origin.root, origin.settings, origin.layout, origin.parent, tally),
            tally.rejects,
            receipts,
            tally.lost,
        )
    return out


class WriteSet(beam.PTransform):
    """Writes shards as rows arrive, and commits the set at the end. Its one output element is `out`."""

    def __init__(
        self, out: storage.PathLike, *, shard_clips: int = DEFAULT_SHARD_CLIPS, overwrite: bool = False
    ) -> None:
        super().__init__()
        self._out, self._shard_clips = storage.locate(out), shard_clips
        check_kind(self._out, "set")
        if not overwrite and storage.find(storage.join(self._out, MANIFEST)):
            raise UsageError(f"{self._out} is a set already; name another, or pass overwrite=True")

    def expand(self, clips: beam.PCollection) -> beam.PCollection:
        with owning(self._out, "set"):
            removals = Removals.read(self._out)
        return (
            clips
            | beam.BatchElements(self._shard_clips, self._shard_clips)
            | beam.FlatMap(_write_shards, self._out, removals)
            | beam.combiners.ToList()
            | beam.Map(_commit, self._out)
        )
