"""Brings an export up to date with its set, with a job for each shard that it lacks."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from signreel import storage
from signreel.exports import UNFINISHED, Written, exporter, folder_in, work_folder
from signreel.sets.manifest import Export, Manifest, Parent, Shard, write_export
from signreel.storage.records import digest, read_cached, write_record
from signreel.transforms.jobs import ShardJob, jobs_folder, receipt_of
from signreel.transforms.pool import ChildPool

Launcher = Callable[[Sequence[ShardJob], str], None]  # carries out jobs, under a title


@dataclass(frozen=True)
class ExportJob(ShardJob):
    format: str
    source: str
    manifest: Manifest  # with no shard but this job's
    owner: str  # the folder with the work folder: the set's, or else `folder`
    folder: str
    paths: list[str]

    @property
    def out(self) -> str:
        return self.owner

    @property
    def clips(self) -> int:
        return self.manifest.shards[0].clips

    def name(self, part: int = 0) -> str:
        return digest(self.format, self.manifest.shards[0].sha256, self.paths)

    def receipt_location(self, part: int = 0) -> str:
        return storage.join(work_folder(self.owner, self.format), f"{self.name()}.json")

    def carry_out(self, pool: ChildPool | None) -> None:
        written = exporter(self.format).write(
            self.source, self.manifest, *self.manifest.shards, self.folder, self.paths
        )
        write_record(self.receipt_location(), written, indent=None)
        if pool:
            pool.on_result(self.clips)

    def is_done(self) -> bool:
        if not (written := read_cached(self.receipt_location(), Written)):
            return False
        hashed = (storage.has_sha256(storage.join(self.folder, path), its) for path, its in written.sha256.items())
        return all(storage.find(storage.join(self.folder, path)) for path in self.paths) and all(hashed)


def in_this_process(jobs: Sequence[ShardJob], title: str) -> None:
    """For a commit that is itself a step of a user's pipeline."""
    for job in jobs:
        job.carry_out(None)


class Exporting:
    def __init__(self, name: str, source: str, manifest: Manifest, owner: str) -> None:
        self._name, self._module, self._source, self._manifest = name, exporter(name), source, manifest
        self._owner, self._work = owner, work_folder(owner, name)
        self._folder = folder_in(owner, name) if owner == source else owner
        # PHOENIX's layout has a file for each frame, too many to list.
        self._has_record = hasattr(self._module, "HOW_TO_READ")

    def _job(self, shard: Shard, paths: list[str]) -> ExportJob:
        manifest = replace(self._manifest, shards=[shard])
        return ExportJob(self._name, self._source, manifest, self._owner, self._folder, paths)

    def clear(self) -> None:
        """Deletes all that is not of the set as it now is. No reader takes what is left for a whole dataset."""
        planned = zip(self._manifest.shards, self._module.paths(self._source, self._manifest), strict=True)
        self._jobs = [self._job(*each) for each in planned]
        done = list(filter(ExportJob.is_done, self._jobs))
        receipts, paths = {f"{job.name()}.json" for job in done}, {path for job in done for path in job.paths}
        self._lacking = [job for job in self._jobs if f"{job.name()}.json" not in receipts]
        storage.write_bytes(storage.join(self._work, UNFINISHED), b"")
        storage.remove_all(self._work, lambda name: name != UNFINISHED and name not in receipts)
        if self._has_record:
            write_export(self._folder, Export(Parent(self._source, ""), 0, 0, {}, self._name))
        for path in sorted(set(self._module.found_in(self._folder)) - paths):
            location = storage.join(self._folder, path)
            (storage.remove_tree if (entry := storage.find(location)) and entry.is_folder else storage.remove)(location)
        storage.remove_all(self._folder, lambda name: False)

    def write(self, launch: Launcher) -> Export:
        """After `clear`."""
        launch(self._lacking, self._name)
        written = [receipt_of(job, Written) for job in self._jobs]
        hashes = {path: its for each in written for path, its in each.sha256.items()}
        for path, content in self._module.describe(self._source, self._manifest, written).items():
            storage.write_bytes(storage.join(self._folder, path), content)
            hashes[path] = hashlib.sha256(content).hexdigest()
        parent, size = Parent(self._source, self._manifest.fingerprint), sum(each.size_bytes for each in written)
        export = Export(parent, self._manifest.counts.written, size, hashes, self._name)
        if self._has_record:
            write_export(self._folder, export)
        storage.remove_tree(jobs_folder(self._owner))
        storage.remove(storage.join(self._work, UNFINISHED))
        return export
