"""Take some clips out of a set, by copying the other rows of their shards into new shards and committing those."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from signreel.datasets.record import ClipRecord, as_on_disk
from signreel.exports import exports_in
from signreel.sets.columns import COLUMNS
from signreel.sets.fates import Lost, read_lost
from signreel.sets.manifest import Manifest, Shard, read_manifest
from signreel.sets.removals import Removals
from signreel.sets.shards import Entry, ShardIndex, read_index, read_schema
from signreel.stages.requests import ClipRequest, Stored
from signreel.transforms.commit import commit, count_clips
from signreel.transforms.engine import Engine
from signreel.transforms.sharding import ShardJob


@dataclass(frozen=True)
class OwnedSet:
    """Holds a set's contents, as read while this process had the set locked."""

    folder: str
    check_still_ours: Callable[[], None]
    manifest: Manifest
    indexes: list[ShardIndex]
    lost: list[Lost]
    exports: list[str]

    @classmethod
    def read(cls, folder: str, check_still_ours: Callable[[], None]) -> "OwnedSet":
        """Read the set in `folder`. `check_still_ours` comes from its lock, and raises if the lock is lost."""
        manifest = read_manifest(folder)
        indexes = [read_index(folder, shard) for shard in manifest.shards]
        exports = exports_in(folder, [column.name for column in manifest.columns])
        return cls(folder, check_still_ours, manifest, indexes, read_lost(folder, manifest), exports)

    @property
    def entries(self) -> list[Entry]:
        """The rows of all its shards."""
        return [entry for index in self.indexes for entry in index.entries]


def purge_set(owned: OwnedSet, removals: Removals, gone_ids: set[str], engine: Engine) -> list[str]:
    """Commit the set without the clips `gone_ids`, and save the `removals` in it. Return notes for the user."""
    remaining = [index for index in owned.indexes if not all(entry.id in gone_ids for entry in index.entries)]
    jobs: dict[Shard, ShardJob] = {}
    for index in remaining:
        if any(entry.id in gone_ids for entry in index.entries):
            jobs[index.shard] = _copying_job(owned, index, gone_ids)
    engine.run([job for job in jobs.values() if not job.is_done()], "remove")

    indexes = []
    for index in remaining:
        if index.shard in jobs:
            copy = jobs[index.shard].receipt_in(owned.folder).shard
            assert copy  # a job that only copies rejects nothing
            indexes.append(read_index(owned.folder, copy))
        else:
            indexes.append(index)

    lost = [clip for clip in owned.lost if clip.id not in gone_ids]
    manifest = replace(owned.manifest, counts=count_clips(indexes, lost), shards=[index.shard for index in indexes])
    owned.check_still_ours()
    return commit(owned.folder, manifest, lost, removals, owned.exports, engine)


def _copying_job(owned: OwnedSet, index: ShardIndex, gone_ids: set[str]) -> ShardJob:
    """Return the job that copies a shard without `gone_ids`. The rows' keys stay the same, so a rerun reuses them."""
    # The copy must have just the columns of the set's other shards.
    declared = COLUMNS | {column.name: column for column in owned.manifest.columns}
    columns = [declared[name] for name in read_schema(owned.folder, index.shard).names]
    names = frozenset(column.name for column in columns)
    requests = []
    for position, entry in enumerate(index.entries):
        if entry.id in gone_ids:
            continue
        path = as_on_disk(entry.path)
        record = ClipRecord(
            entry.id, entry.split, entry.label, path, "", entry.signer, entry.extra, excerpt=entry.excerpt
        )
        request = ClipRequest(
            record,
            stored=Stored(owned.folder, index.shard, position, names, entry.doubts),
            graph_key=index.shard.sha256,
            input_keys=entry.input_keys,
            kept_media_key=entry.media_key,
        )
        requests.append([request])
    return ShardJob([owned.folder], list(requests), columns, index.keys)
