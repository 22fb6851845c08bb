"""The other forms in which a set can be written. Each is a module here, named for its format.

An export is written shard by shard, so that Beam can share it out and a killed one goes on. A module has:

- `SUBFOLDER`, where it lies in a set's own folder; and `HOW_TO_READ`, if `signreel export` offers it;
- `check(columns)`, which raises UsageError if a library or a column is missing;
- `paths(source, manifest)`: for each shard, those that are written from it;
- `write(source, manifest, shard, out, paths)`, which returns a Written;
- `description_paths(source, manifest)`: those of the files that speak of the whole;
- `describe(source, manifest, written)`: by path, the content of those files.

An export lists its files in export.json, and no others are ever deleted or overwritten. PHOENIX's layout has too many
files for that, so its module has `is_in(folder, manifest)` and `remove(location)` in place of that list.
"""

import hashlib
import importlib
import math
import pkgutil
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa

from signreel import storage
from signreel.sets.columns import Column, Row
from signreel.sets.folder import EXPORT, WORK_FOLDER
from signreel.sets.loading import Clip
from signreel.sets.manifest import Export, Manifest, Shard, find_manifest, read_export
from signreel.sets.shards import read_cells, read_indexes, read_row
from signreel.storage.records import DamagedRecord, read_cached

UNFINISHED = "unfinished"

_LONGEST_NAME = 120
_PICTURES = ("pictures", "video", "masks")


@dataclass(frozen=True)
class Written:
    """What one shard became."""

    sha256: dict[str, str]  # by path
    size_bytes: int
    rows: list[list[str]] = field(default_factory=list)  # for the export's tables
    paths: list[str] = field(default_factory=list)  # all that the job wrote, which it adds itself


def exporter(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def work_folder(out: str, name: str) -> str:
    """It holds a receipt for each shard, and the file UNFINISHED while the export is."""
    return storage.join(out, WORK_FOLDER, "exports", name)


def folder_in(folder: str, name: str) -> str:
    return storage.join(folder, exporter(name).SUBFOLDER).rstrip("/")


def has_record(name: str) -> bool:
    """Say whether an export in this format has an export.json."""
    return hasattr(exporter(name), "HOW_TO_READ")


def record_of(name: str, folder: str, owner: str) -> Export | None:
    """Read the export.json in `folder`, unless it is another format's or a user's own file of that name."""
    try:
        record = read_export(folder)
    except DamagedRecord:
        if storage.entries(work_folder(owner, name)):
            raise
        return None
    return record if record and record.format == name else None


def _receipts(name: str, owner: str) -> Iterator[Written]:
    work = work_folder(owner, name)
    return filter(None, (read_cached(storage.join(work, entry.name), Written) for entry in storage.entries(work)))


def _is_there(name: str, folder: str, owner: str) -> bool:
    """Say whether signreel has begun such an export in `folder`. A file's name alone is no sign of that."""
    if storage.find(storage.join(work_folder(owner, name), UNFINISHED)):
        return True
    if not has_record(name):
        manifest = find_manifest(folder)
        return manifest is not None and exporter(name).is_in(folder, manifest)
    if record_of(name, folder, owner):
        return True
    hashes = (pair for receipt in _receipts(name, owner) for pair in receipt.sha256.items())
    return any(storage.has_sha256(storage.join(folder, path), sha256) for path, sha256 in hashes)


def exports_in(folder: str, columns: Collection[str], wanted: Sequence[str] = ()) -> list[str]:
    """Return those that are wanted in a set's folder, or that signreel wrote there and would serve old clips."""
    formats = (module.name for module in pkgutil.iter_modules(__path__))
    names = [name for name in formats if name in wanted or _is_there(name, folder_in(folder, name), folder)]
    for name in names:
        exporter(name).check(columns)
    return names


def own_paths(name: str, source: str, before: Manifest | None, folder: str, owner: str) -> set[str]:
    """Return the paths that signreel wrote for the export in `folder`, which was made from the manifest `before`."""
    record = record_of(name, folder, owner) if has_record(name) else None
    if record and (record.sha256 or record.unfinished):
        return {EXPORT, *record.sha256, *record.unfinished}
    if not _is_there(name, folder, owner):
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


def file_name(clip_id: str, taken: set[str] | None = None) -> str:
    """One harmless name. Plain ids stay as they are, unless they differ only in case from one of those `taken`."""
    name = re.sub(r"^\.|\.$", "%2E", quote(clip_id, safe=""))
    if len(name) > _LONGEST_NAME or name.lower() in (taken or ()):
        name = f"{name[: _LONGEST_NAME - 20]}-{hashlib.sha256(clip_id.encode()).hexdigest()[:16]}"
    if taken is not None:
        taken.add(name.lower())
    return name


def numbered(manifest: Manifest) -> Iterator[tuple[str, int, int]]:
    """For each shard: its split, its number in that, and how many the split has."""
    totals, seen = Counter(shard.split for shard in manifest.shards), Counter[str]()
    for shard in manifest.shards:
        yield shard.split, seen[shard.split], totals[shard.split]
        seen[shard.split] += 1


def _plain(column: Column, stored: Any) -> Any:
    if column.fields:
        return {each.name: _plain(each, stored[each.name]) for each in column.fields}
    match column.dtype:
        case "string" if stored is None:
            return ""
        case "box":
            return np.array(stored or [math.nan] * 4)
        case "source":
            return {name: math.nan if value is None else value for name, value in stored.items()}
        case "tubes":
            return {
                "score": np.array([tube["score"] for tube in stored], np.float32),
                "lengths": np.array([len(tube["frames"]) for tube in stored], np.int32),
                "frames": np.array([each for tube in stored for each in tube["frames"]], np.int32),
                "boxes": np.array([each for tube in stored for each in tube["boxes"]], np.float32).reshape(-1, 4),
            }
        case "speed_maps" | "speed_video":
            return {"maps": stored["maps"], "scales": np.array(stored["scales"], np.float32)}
        case "video":
            return stored["bytes"]
        case "pictures":
            return [image["bytes"] for image in stored]
    return stored if column.codec else column.decode(stored)


def is_pictures(column: Column) -> bool:
    return column.dtype in _PICTURES


def plain_row(source: str, shard: Shard, position: int, columns: list[Column]) -> Row:
    """A row with no nulls and nothing ragged, and with its prior; `pictures_of` has the rest.

    A missing text is empty, a missing number is NaN, and tubes lie end to end with their `lengths`.
    """
    names = [column.name for column in columns]
    # Formats 1 and 2 have the prior's size only in their frames.
    also = ["frames"] * ("motion" in names and "view_size" not in names)
    row = read_row(source, shard, position, [*(each.name for each in columns if not is_pictures(each)), *also])
    plain = {column.name: _plain(column, row[column.name]) for column in columns if not is_pictures(column)}
    return plain | ({"prior": Clip(row).read_prior(dtype=np.float16)} if "motion" in names else {})


def pictures_of(source: str, shard: Shard, position: int, name: str) -> list[pa.Buffer]:
    """The files of one column, where Arrow holds them: they are most of a clip, and are never copied whole."""
    pa.default_memory_pool().release_unused()  # Arrow holds a column twice while it reads it, and would keep the room
    cell = read_cells(source, shard, position, [name])[name].chunk(0)
    files = (cell.flatten() if pa.types.is_list(cell.type) else cell).field("bytes")
    pa.default_memory_pool().release_unused()
    return [file.as_buffer() for file in files]
