"""Bring an export up to date with its set, with a job for each shard that it lacks.

An export is a copy of a set in another format. Updating it takes three steps, and each returns what the next one needs:
`plan_export` changes nothing, `ExportPlan.delete_stale` deletes what is stale, and `ClearedExport.write` writes the
rest. A commit swaps the manifest between the last two.

A receipt is the file that a job writes when it is done. An export's record lists the files that signreel wrote, so that
a user's files are never overwritten or deleted.
"""

import hashlib
import posixpath
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, lru_cache

from signreel import storage
from signreel.errors import SignreelError, UsageError
from signreel.exports import UNFINISHED, Written, export_receipts_folder, exporter, folder_in, has_record, own_paths
from signreel.sets.folder import EXPORT
from signreel.sets.manifest import Export, Manifest, Parent, Shard, read_manifest, write_export
from signreel.storage.records import digest, read_cached, write_record
from signreel.transforms.engine import Engine
from signreel.transforms.jobs import Job, Progress, jobs_folder, read_receipt
from signreel.transforms.pool import ChildPool
from signreel.wording import some


@dataclass(frozen=True)
class ExportJob(Job):
    """Writes one shard of the set `source` as the files `paths` in `folder`."""

    format: str
    source: str
    fingerprint: str  # the set's fingerprint when the export was planned
    shard: Shard
    owner: str  # where jobs and receipts are kept: the set's folder, or `folder` if the export is outside the set
    folder: str
    paths: list[str]

    @property
    def out(self) -> str:
        return self.owner

    @property
    def clips(self) -> int:
        return self.shard.clips

    @property
    def name(self) -> str:
        return digest(self.format, self.shard.sha256, self.paths)

    @property
    def receipt_location(self) -> str:
        return storage.join(export_receipts_folder(self.owner, self.format), f"{self.name}.json")

    def carry_out(self, pool: ChildPool | None, progress: Progress) -> None:
        manifest = _manifest_of(self.source, self.fingerprint)
        written = exporter(self.format).write(self.source, manifest, self.shard, self.folder, self.paths)
        write_record(self.receipt_location, replace(written, paths=self.paths), indent=None)
        progress(self.clips)

    def is_done(self) -> bool:
        """Say whether an earlier run left the job's receipt, and files that are still as they were written."""
        written = read_cached(self.receipt_location, Written)
        if not written or not all(storage.find(storage.join(self.folder, path)) for path in self.paths):
            return False
        hashes = written.sha256.items()
        return all(storage.has_sha256(storage.join(self.folder, path), sha256) for path, sha256 in hashes)


@lru_cache(maxsize=1)
def _manifest_of(source: str, fingerprint: str) -> Manifest:
    """Return the set's manifest, which each process reads only once for all its jobs."""
    manifest = read_manifest(source)
    if manifest.fingerprint != fingerprint:
        raise SignreelError(f"the set {source} has changed since it was opened; load it again, or repeat the command")
    return manifest


@dataclass(frozen=True)
class ExportPlan:
    """Says what one export of a set must hold, and what it holds now. Its folders are as in ExportJob."""

    format: str
    source: str
    manifest: Manifest
    owner: str
    folder: str
    jobs: list[ExportJob]
    lacking: list[ExportJob]  # the jobs that are not done yet
    planned_paths: set[str]
    own_paths: set[str]  # the paths that signreel has a record of writing

    def delete_stale(self) -> "ClearedExport":
        """Delete the export's files that do not match the current set, and mark the export as unfinished."""
        receipts = export_receipts_folder(self.owner, self.format)
        storage.write_bytes(storage.join(receipts, UNFINISHED), b"")
        if has_record(self.format):
            # A path is recorded before its file is written, and until it is deleted, so that a kill never leaves a file
            # that looks like the user's.
            paths = sorted((self.own_paths | self.planned_paths) - {EXPORT})
            unfinished = Export(Parent(self.source, ""), 0, 0, {}, self.format, unfinished=paths)
            write_export(self.folder, unfinished)

        lacking_names = {job.name for job in self.lacking}
        done = [job for job in self.jobs if job.name not in lacking_names]
        kept_receipts = {posixpath.basename(job.receipt_location) for job in done}
        storage.remove_all(receipts, lambda name: name != UNFINISHED and name not in kept_receipts)

        kept_paths = {path for job in done for path in job.paths}
        remove = getattr(exporter(self.format), "remove", storage.remove)
        for path in sorted(self.own_paths - kept_paths - {EXPORT}):
            remove(storage.join(self.folder, path))
        storage.remove_half_written(self.folder)
        return ClearedExport(self)


@dataclass(frozen=True)
class ClearedExport:
    """Stands for an export whose stale files have been deleted, and which is marked as unfinished."""

    plan: ExportPlan

    def write(self, engine: Engine) -> Export:
        """Write what the export lacks, and return its record."""
        plan = self.plan
        engine.run(plan.lacking, plan.format)
        receipts = [read_receipt(job.receipt_location, Written) for job in plan.jobs]
        hashes = {path: sha256 for receipt in receipts for path, sha256 in receipt.sha256.items()}
        for path, content in exporter(plan.format).describe(plan.source, plan.manifest, receipts).items():
            storage.write_bytes(storage.join(plan.folder, path), content)
            hashes[path] = hashlib.sha256(content).hexdigest()

        parent = Parent.of(plan.source, plan.manifest)
        size_bytes = sum(receipt.size_bytes for receipt in receipts)
        export = Export(parent, plan.manifest.counts.written, size_bytes, hashes, plan.format)
        if has_record(plan.format):
            write_export(plan.folder, export)
        storage.remove_tree(jobs_folder(plan.owner))
        storage.remove(storage.join(export_receipts_folder(plan.owner, plan.format), UNFINISHED))
        return export


def plan_export(name: str, source: str, manifest: Manifest, owner: str, before: Manifest | None) -> ExportPlan:
    """Plan the export of the set `source` in the format `name`. Raise UsageError if it would overwrite a user's file.

    The export goes below `owner`, which is the set's own folder or a separate folder. `before` is the manifest that the
    export was last made from, as far as that is known.
    """
    module = exporter(name)
    folder = folder_in(owner, name) if owner == source else owner
    fingerprint = manifest.fingerprint
    jobs = []
    for shard, paths in zip(manifest.shards, module.paths(source, manifest), strict=True):
        jobs.append(ExportJob(name, source, fingerprint, shard, owner, folder, paths))

    planned_paths = {path for job in jobs for path in job.paths}
    planned_paths.update(module.description_paths(source, manifest))
    if has_record(name):
        planned_paths.add(EXPORT)
    recorded_paths = own_paths(name, source, before, folder, owner)
    _check_overwrites_nothing(name, folder, planned_paths - recorded_paths)

    lacking = [job for job in jobs if not job.is_done()]
    return ExportPlan(name, source, manifest, owner, folder, jobs, lacking, planned_paths, recorded_paths)


def _check_overwrites_nothing(name: str, folder: str, new_paths: Collection[str]) -> None:
    @cache
    def names_in(subfolder: str) -> set[str]:
        return {entry.name for entry in storage.entries(storage.join(folder, subfolder))}

    taken = [path for path in new_paths if posixpath.basename(path) in names_in(posixpath.dirname(path))]
    if taken:
        raise UsageError(
            f"the {name} export would overwrite {some(sorted(taken))} in {folder}, "
            "which signreel has no record of writing; move or delete that first"
        )
