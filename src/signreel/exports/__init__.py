"""An export is a set written in another form. Each form is a module here, named for its format.

An export is written shard by shard, so that Beam can share it out and a killed one can go on. A format's module has:

- `SUBFOLDER`, where the export lies in a set's own folder, and `HOW_TO_READ` if `signreel export` offers it;
- `check(columns)`, which raises UsageError if a library or a column is missing;
- `paths(source, manifest)`, which returns for each shard the paths that are written from it;
- `write(source, manifest, shard, out, paths)`, which writes one shard's paths and returns a Written;
- `description_paths(source, manifest)`, which returns the paths of the files that describe the whole export;
- `describe(source, manifest, written)`, which returns the content of those files by their paths.

An export lists its files in export.json, and no others are ever deleted or overwritten. PHOENIX's layout has too many
files for that, so its module has `is_in(folder, manifest)` and `remove(location)` in place of that list.
"""

import importlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType

from signreel import storage
from signreel.options import EXPORT_FORMATS
from signreel.sets.folder import EXPORT, WORK_FOLDER
from signreel.sets.manifest import Export, Manifest, find_manifest, read_export
from signreel.sets.shards import read_indexes
from signreel.storage.records import DamagedRecord, read_cached

UNFINISHED = "unfinished"

_ALL_FORMATS = sorted([*EXPORT_FORMATS, "frames"])  # only `scenes` writes PHOENIX's layout of frames


@dataclass(frozen=True)
class Written:
    """This receipt says which files one shard became."""

    sha256: dict[str, str]  # of each file, by its path
    size_bytes: int
    rows: list[list[str]] = field(default_factory=list)  # the shard's part of the export's tables
    paths: list[str] = field(default_factory=list)  # all that was written; the job fills this in, not the format


def exporter(name: str) -> ModuleType:
    """Return the module that writes the format `name`."""
    return importlib.import_module(f"{__name__}.{name}")


def export_receipts_folder(owner: str, name: str) -> str:
    """Return the folder with a receipt for each exported shard, and the file UNFINISHED while the export is.

    Here and below, `owner` is the folder that has the work folder: the set's if the export lies in it, or else the
    export's own.
    """
    return storage.join(owner, WORK_FOLDER, "exports", name)


def folder_in(folder: str, name: str) -> str:
    """Return where an export in this format lies within a set's folder."""
    return storage.join(folder, exporter(name).SUBFOLDER).rstrip("/")


def has_record(name: str) -> bool:
    """Say whether an export in this format has an export.json."""
    return name in EXPORT_FORMATS


def record_of(name: str, folder: str, owner: str) -> Export | None:
    """Read the export.json in `folder`, unless it is another format's or a user's own file of that name."""
    try:
        record = read_export(folder)
    except DamagedRecord:
        if storage.entries(export_receipts_folder(owner, name)):
            raise
        return None
    return record if record and record.format == name else None


def _receipts(name: str, owner: str) -> Iterator[Written]:
    """Yield the export's receipts, leaving out any that cannot be read."""
    folder = export_receipts_folder(owner, name)
    for entry in storage.entries(folder):
        if receipt := read_cached(storage.join(folder, entry.name), Written):
            yield receipt


def _was_begun(name: str, folder: str, owner: str) -> bool:
    """Say whether signreel has begun such an export in `folder`. A file's name alone is no sign of that."""
    if storage.find(storage.join(export_receipts_folder(owner, name), UNFINISHED)):
        return True
    if not has_record(name):
        manifest = find_manifest(folder)
        return manifest is not None and exporter(name).is_in(folder, manifest)
    if record_of(name, folder, owner):
        return True
    return any(
        storage.has_sha256(storage.join(folder, path), sha256)
        for receipt in _receipts(name, owner)
        for path, sha256 in receipt.sha256.items()
    )


def exports_in(folder: str, columns: Collection[str], wanted: Sequence[str] = ()) -> list[str]:
    """Return the formats to write in a set's folder: the `wanted`, and those that would otherwise serve old clips.

    Raises UsageError if one of them cannot be written from these columns.
    """
    names = [name for name in _ALL_FORMATS if name in wanted or _was_begun(name, folder_in(folder, name), folder)]
    for name in names:
        exporter(name).check(columns)
    return names


def own_paths(name: str, source: str, before: Manifest | None, folder: str, owner: str) -> set[str]:
    """Return the paths that signreel wrote for the export in `folder`, which was made from the manifest `before`."""
    record = record_of(name, folder, owner) if has_record(name) else None
    if record and (record.sha256 or record.unfinished):
        return {EXPORT, *record.sha256, *record.unfinished}
    if not _was_begun(name, folder, owner):
        return set()
    # Without a list of its files, the receipts and the manifest say which they are.
    paths = {path for receipt in _receipts(name, owner) for path in receipt.paths}
    if record:
        paths.add(EXPORT)
    if before:
        readable = replace(before, shards=[index.shard for index in read_indexes(source, before.shards)])
        paths.update(*exporter(name).paths(source, readable))
        paths.update(exporter(name).description_paths(source, readable))
    return paths
