"""Brings an export up to date with its set, with a job for each shard that it lacks."""

import hashlib
import posixpath
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

from signreel import storage
from signreel.errors import UsageError
from signreel.exports import UNFINISHED, Written, exporter, folder_in, has_record, own_paths, work_folder
from signreel.sets.folder import EXPORT
from signreel.sets.manifest import Export, Manifest, Parent, Shard, write_export
from signreel.storage.records import digest, read_cached, write_record
from signreel.transforms.jobs import ShardJob, jobs_folder, receipt_of
from signreel.transforms.pool import ChildPool
from signreel.wording import some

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
        write_record(self.receipt_location(), replace(written, paths=self.paths), indent=None)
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
    """One export of a set, in the set's own folder or in `owner`. Nothing changes before `clear`.

    `before` is the manifest that the export was last made from, as far as that is known.
    """

    def __init__(self, name: str, source: str, manifest: Manifest, owner: str, before: Manifest | None) -> None:
        self._name = name
        self._module = exporter(name)
        self._source = source
        self._manifest = manifest
        self._owner = owner
        self._work = work_folder(owner, name)
        self._folder = folder_in(owner, name) if owner == source else owner
        by_shard = zip(manifest.shards, self._module.paths(source, manifest), strict=True)
        self._jobs = [self._job(shard, paths) for shard, paths in by_shard]
        self._lacking = [job for job in self._jobs if not job.is_done()]
        self._planned = {path for job in self._jobs for path in job.paths}
        self._planned.update(self._module.description_paths(source, manifest))
        if has_record(name):
            self._planned.add(EXPORT)
        self._own = own_paths(name, source, before, self._folder, owner)
        self._check_overwrites_nothing(self._planned - self._own)

    def _job(self, shard: Shard, paths: list[str]) -> ExportJob:
        manifest = replace(self._manifest, shards=[shard])
        return ExportJob(self._name, self._source, manifest, self._owner, self._folder, paths)

    def _check_overwrites_nothing(self, new_paths: Collection[str]) -> None:
        @cache
        def names_in(folder: str) -> set[str]:
            return {entry.name for entry in storage.entries(storage.join(self._folder, folder))}

        taken = [path for path in new_paths if posixpath.basename(path) in names_in(posixpath.dirname(path))]
        if taken:
            raise UsageError(
                f"the {self._name} export would overwrite {some(sorted(taken))} in {self._folder}, "
                "which signreel has no record of writing; move or delete that first"
            )

    def _record_as_unfinished(self, paths: Collection[str]) -> None:
        if has_record(self._name):
            own = sorted(set(paths) - {EXPORT})
            write_export(self._folder, Export(Parent(self._source, ""), 0, 0, {}, self._name, own))

    def clear(self) -> None:
        """Delete all of the export that is not of the set as it now is. No reader takes the rest for a whole one."""
        lacking = {job.name() for job in self._lacking}
        done = [job for job in self._jobs if job.name() not in lacking]
        storage.write_bytes(storage.join(self._work, UNFINISHED), b"")
        # A path is on record from before it is written until it is gone, so that a kill leaves no file unowned.
        self._record_as_unfinished(self._own | self._planned)
        receipts = {posixpath.basename(job.receipt_location()) for job in done}
        storage.remove_all(self._work, lambda name: name != UNFINISHED and name not in receipts)
        remove = getattr(self._module, "remove", storage.remove)
        for path in sorted(self._own.difference([EXPORT], *(job.paths for job in done))):
            remove(storage.join(self._folder, path))
        storage.remove_all(self._folder, lambda name: False)

    def write(self, launch: Launcher) -> Export:
        """Write what the export lacks, once it has been cleared."""
        launch(self._lacking, self._name)
        written = [receipt_of(job, Written) for job in self._jobs]
        hashes = {path: its for each in written for path, its in each.sha256.items()}
        for path, content in self._module.describe(self._source, self._manifest, written).items():
            storage.write_bytes(storage.join(self._folder, path), content)
            hashes[path] = hashlib.sha256(content).hexdigest()
        parent, size = Parent(self._source, self._manifest.fingerprint), sum(each.size_bytes for each in written)
        export = Export(parent, self._manifest.counts.written, size, hashes, self._name)
        if has_record(self._name):
            write_export(self._folder, export)
        storage.remove_tree(jobs_folder(self._owner))
        storage.remove(storage.join(self._work, UNFINISHED))
        return export
