"""An export is a copy of a set in another format, such as TFRecord. Each format has a module of its name here.

A set's clips are in Parquet files, called shards. Each shard is exported by a job of its own, so that Apache Beam can
run the jobs in parallel and an interrupted export can resume. A finished job leaves a receipt: a `Written`, as JSON.

In a format's module, `source` is the set's folder and `out` is the export's. The module has:

- `SUBFOLDER`, which says where the export goes when it is written inside the set's own folder;
- `HOW_TO_READ`, a hint for the user, if `signreel export` offers the format;
- `check(columns)`, which raises UsageError if a library or a column is missing;
- `paths(source, manifest)`, which returns for each shard the paths that are written from it;
- `write(source, manifest, shard, out, paths)`, which writes one shard's paths and returns a Written;
- `description_paths(source, manifest)`, which returns the paths of the files that describe the whole export;
- `describe(source, manifest, written)`, which returns the content of those files by their paths.

An export lists its files in export.json, and no other files are ever deleted or overwritten. The `frames` format, which
copies the layout of the PHOENIX corpus, has too many files to list. Its module has `is_in(folder, manifest)` and
`remove(location)` instead.
"""

import importlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType

from signreel import storage
from signreel.errors import UsageError
from signreel.options import EXPORT_FORMATS
from signreel.sets.folder import EXPORT, WORK_FOLDER
from signreel.sets.manifest import Export, Manifest, find_manifest, read_export
from signreel.sets.shards import read_indexes
from signreel.storage.records import DamagedRecord, read_cached

UNFINISHED = "unfinished"  # the name of a marker file

_ALL_FORMATS = sorted([*EXPORT_FORMATS, "frames"])  # only the `scenes` command writes the `frames` format


@dataclass(frozen=True)
class Written:
    """A receipt, which says what files were written from one shard."""

    sha256: dict[str, str]  # each file's hash, by its path
    size_bytes: int
    rows: list[list[str]] = field(default_factory=list)  # the shard's part of the export's tables
    paths: list[str] = field(default_factory=list)  # every path written; the caller of `write` fills this in


def check_has_landmarks(columns: Collection[str], name: str) -> None:
    """Raise UsageError unless a set with these columns has the landmarks that the format `name` is made of."""
    if "landmarks" not in columns:
        raise UsageError(
            f"a {name} export needs landmarks; add landmarks to --keep, or delete the set's {name} folder if it has one"
        )


def exporter(name: str) -> ModuleType:
    """Return the module that writes the format `name`."""
    return importlib.import_module(f"{__name__}.{name}")


def export_receipts_folder(owner: str, name: str) -> str:
    """Return the folder for the receipts of the format `name`. Until the export ends, it also holds UNFINISHED.

    Here and below, `owner` is the folder that contains the hidden work folder. That is the set's folder if the export
    is inside the set, and otherwise the export's own folder.
    """
    return storage.join(owner, WORK_FOLDER, "exports", name)


def folder_in(folder: str, name: str) -> str:
    """Return where an export in this format lies within a set's folder."""
    return storage.join(folder, exporter(name).SUBFOLDER).rstrip("/")


def has_record(name: str) -> bool:
    """Say whether an export in this format has an export.json."""
    return name in EXPORT_FORMATS


def record_of(name: str, folder: str, owner: str) -> Export | None:
    """Read the export.json in `folder`. Return None if it is missing, is another format's, or is not signreel's.

    A file that cannot be parsed is assumed to be the user's, unless there are receipts to show that signreel wrote
    here.
    """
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
    """Say whether signreel has begun such an export in `folder`. A matching file name alone does not prove it."""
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
    """Return the formats to write in a set's folder: the `wanted` ones, and any that the folder already has.

    An existing export must be written again, since it would otherwise keep the set's old clips. Raises UsageError if
    one of the formats cannot be written from these columns.
    """
    names = [name for name in _ALL_FORMATS if name in wanted or _was_begun(name, folder_in(folder, name), folder)]
    for name in names:
        exporter(name).check(columns)
    return names


def own_paths(name: str, source: str, before: Manifest | None, folder: str, owner: str) -> set[str]:
    """Return the paths that signreel itself wrote for the export in `folder`.

    `before` is the manifest that the set in `source` had when that export was made, if it is known.
    """
    record = record_of(name, folder, owner) if has_record(name) else None
    if record and (record.sha256 or record.unfinished):
        return {EXPORT, *record.sha256, *record.unfinished}
    if not _was_begun(name, folder, owner):
        return set()
    # No export.json lists the files, so they are worked out from the receipts and the manifest.
    paths = {path for receipt in _receipts(name, owner) for path in receipt.paths}
    if record:
        paths.add(EXPORT)
    if before:
        readable = replace(before, shards=[index.shard for index in read_indexes(source, before.shards)])
        paths.update(*exporter(name).paths(source, readable))
        paths.update(exporter(name).description_paths(source, readable))
    return paths
