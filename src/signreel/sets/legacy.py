"""Upgrade the data of a set that an earlier release wrote, in memory, as the set is read.

Only this module knows the old formats of a set, so the upgrade for any future format belongs here too. The modules that
read a set import this one. To avoid a cycle, it imports their classes only inside its functions.

A set's clips are rows of Parquet files, called shards. A shard's footer has an entry that summarises each clip. The
entry's excerpt says which time span of which recording the clip shows.

| Release | Format | What it lacks |
|---|---|---|
| 0.1.0 | 1 | lost.json and `first_corpus`, and all that format 2 lacks |
| 0.2.0, 0.3.0 | 2 | The manifest's columns and stages, the footers' keys and excerpts, and the column `view_size` |
| 0.4.0 | 3 | The columns' `per_frame` and `is_own`, and the neighbours and paths in removed.json |
"""

from __future__ import annotations

import csv
import io
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from signreel import storage
from signreel.errors import SignreelError, UsageError
from signreel.sets.columns import COLUMNS, TABLE_COLUMNS, Column, Row
from signreel.sets.excerpts import Excerpt
from signreel.sets.folder import NOTED_SETTINGS, REJECTS, WORK_FOLDER
from signreel.sets.kinds.pictures import pictures_in
from signreel.storage.records import digest

if TYPE_CHECKING:
    from signreel.sets.fates import Lost
    from signreel.sets.manifest import Manifest, Shard, StageRecord
    from signreel.sets.removals import Removals
    from signreel.sets.shards import Entry

# These two lists describe past releases, and must never change. In a set that 0.4.0 wrote, any column that is not
# listed here is one that the user added.
_COLUMNS_OF_FORMAT_1 = """
    id split label signer extra source width height num_frames times truncated face_box view_box content_box
    face_origin tubes doubts frames motion
""".split()
_COLUMNS_OF_0_4_0 = [
    *_COLUMNS_OF_FORMAT_1,
    *"view_size landmarks hands_found hands_missed crops scene mask pixels_sha256".split(),
]
_INDEXED_BY_FORMAT_1 = (*TABLE_COLUMNS, "num_frames", "doubts")  # the columns that its footers repeat


def upgraded_manifest(folder: str, manifest: Manifest) -> Manifest:
    """Fill in what an old manifest lacks: its first corpus, its columns, and a record of the stage that wrote them."""
    columns = _with_built_ins_marked(manifest.columns) if manifest.columns else _unlisted_columns(folder, manifest)
    return replace(
        manifest,
        first_corpus=manifest.first_corpus or manifest.corpus,
        columns=columns,
        stages=[*manifest.stages, *_unrecorded_stages(manifest, columns)],
    )


def _with_built_ins_marked(columns: list[Column]) -> list[Column]:
    """Mark the built-in columns as such, if the manifest is too old to have done so.

    `is_own` means that the user added the column, and defaults to True. Every set has some built-in columns, so if
    `is_own` is True for all of them, the manifest did not store it.
    """
    if not all(column.is_own for column in columns):
        return columns
    return [_as_built_in(column) if column.name in _COLUMNS_OF_0_4_0 else column for column in columns]


def _as_built_in(column: Column) -> Column:
    return replace(column, per_frame=COLUMNS[column.name].per_frame, is_own=False)


def _unlisted_columns(folder: str, manifest: Manifest) -> list[Column]:
    """Return the columns of a set of format 1 or 2, whose manifest does not list them.

    If the set's backgrounds were swapped, `motion` is left out, since its shards have only nulls in that column.
    """
    names = _names_in_shards(folder, manifest.shards)
    is_swapped = manifest.settings.swap is not None
    return [COLUMNS[name] for name in names if name in COLUMNS and not (is_swapped and name == "motion")]


def _names_in_shards(folder: str, shards: list[Shard]) -> list[str]:
    """Return the column names of the first readable shard. Damage is reported later, when the clips are read."""
    for shard in shards:
        location = storage.join(folder, shard.file)
        with suppress(SignreelError, OSError, pa.ArrowException), storage.open_file(location, read_ahead=False) as file:
            return pq.read_schema(file).names
    return _COLUMNS_OF_FORMAT_1


def _unrecorded_stages(manifest: Manifest, columns: list[Column]) -> list[StageRecord]:
    """Return one record for the columns that no recorded stage wrote, if there are any.

    Formats 1 and 2 record no stages, and 0.4.0 left out the steps of a user's own pipeline. The record's digest must
    not change, since it is hashed into the keys of every set that `curate` has made from such a set.
    """
    from signreel.sets.manifest import StageRecord

    recorded = {*TABLE_COLUMNS, "doubts"}.union(*(stage.writes for stage in manifest.stages))
    others = [column.name for column in columns if column.name not in recorded]
    if not others:
        return []
    return [StageRecord("stored", 1, digest(manifest.versions["signreel"], others), [], others)]


def indexes_all(entries: list[Entry], columns: Collection[str]) -> bool:
    """Say whether all of `columns` can be read from these footer entries, as they can from a current footer.

    An old footer repeats fewer columns. It is recognised by its entries having no `width`.
    """
    return bool(entries[0].width) or set(columns) <= set(_INDEXED_BY_FORMAT_1)


def upgraded_entries(folder: str, shard: Shard, entries: list[Entry]) -> list[Entry]:
    """Return a footer's entries, each with its excerpt and path. Where those are missing, the rows must be read."""
    from signreel.sets.shards import read_columns

    if all(entry.excerpt.recording for entry in entries):
        return entries
    rows = read_columns(folder, shard, ["source"])
    return [_with_excerpt(entry, row["source"]) for entry, row in zip(entries, rows, strict=True)]


def _with_excerpt(entry: Entry, source: Row) -> Entry:
    """Return the entry with an excerpt and a path, made from its row's `source` column if it has no excerpt.

    The recording is identified by the hash of its content if the clip is all of it, and otherwise by a hash of its
    path.
    """
    if entry.excerpt.recording:
        return entry
    is_whole = not source["start"] and source["end"] is None
    recording = source["sha256"] if is_whole else digest(source["path"])
    excerpt = Excerpt(recording, source["start"] or 0, source["end"])
    return msgspec.structs.replace(entry, excerpt=excerpt, path=source["path"])


def has_stand_in_excerpts(entries: Collection[Entry]) -> bool:
    """Say whether any of these clips has only a stand-in for an excerpt, made from its row by `upgraded_entries`.

    A stand-in does not match the excerpt that another set or a corpus has for the same footage. The clips' original
    files must then be opened to identify their footage.
    """
    return not all(entry.media_key for entry in entries)


class _RowWithViewSize(Mapping[str, Any]):
    """Adds `view_size` to a row of format 1 or 2. The size is read from the frames, and only when it is asked for."""

    def __init__(self, row: Mapping[str, Any]) -> None:
        self._row = row

    def __getitem__(self, name: str) -> Any:
        if name == "view_size":
            return list(pictures_in(self._row["frames"]).size)
        return self._row[name]

    def __contains__(self, name: object) -> bool:
        return name == "view_size" or name in self._row

    def __iter__(self) -> Iterator[str]:
        return iter([*self._row, "view_size"])

    def __len__(self) -> int:
        return len(self._row) + 1


def upgraded_row(row: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the row, with a `view_size` added if it has a view box and frames but no such column."""
    lacks_size = "view_box" in row and "frames" in row and "view_size" not in row
    return _RowWithViewSize(row) if lacks_size else row


def check_can_copy(folder: str, manifest: Manifest, kept: Collection[str]) -> None:
    """Raise UsageError if `kept` has the motion but not the frames of a set that has no `view_size`.

    A clip's prior, which is its motion cropped to match its frames, needs the frames' size. An old set has that size
    only in the frames themselves.
    """
    has_view_size = any(column.name == "view_size" for column in manifest.columns)
    if "motion" in kept and "frames" not in kept and not has_view_size:
        raise UsageError(f"{folder} is of an early format, whose motion cannot be kept without its frames")


def has_inexact_spans(manifest: Manifest) -> bool:
    """Say whether the hashes of the set's spans and truncated clips cannot be reproduced from their originals.

    Releases up to 0.3.0 hashed whichever packets a span's decoder read, treated rounded times as exact, and stopped at
    damage. So the same original no longer gives the hash, or quite the frames, that such a row has. These clips must be
    found by their times, and recognised by their pictures.
    """
    return manifest.versions["signreel"] in ("0.1.0", "0.2.0", "0.3.0")


def upgraded_lost(folder: str, manifest: Manifest, lost: list[Lost]) -> list[Lost]:
    """Return the lost (rejected) clips with their reasons, which formats 1 and 2 store only in rejects.csv.

    Format 1 stores neither their labels nor their splits. But its manifest counts the rejects of each split, and
    rejects.csv lists them in the same order of splits, so each row's split can be worked out.
    """
    from signreel.sets.fates import REJECT_COLUMNS, Lost

    location = storage.join(folder, REJECTS)
    if manifest.format_version >= 3 or not storage.find(location):
        return lost
    by_id = {clip.id: clip for clip in lost}
    splits = (name for name, counts in manifest.counts.splits.items() for _ in range(counts["rejected"]))
    with io.TextIOWrapper(storage.open_file(location), "utf-8-sig", newline="") as text:
        for row, split in zip(csv.DictReader(text), splits, strict=False):
            clip_id, source, reason, detail = ((row.get(name) or "").removeprefix("'") for name in REJECT_COLUMNS)
            clip = by_id.get(clip_id, Lost(clip_id, split, None, None))
            by_id[clip_id] = replace(clip, source=source, reason=reason, detail=detail)
    return list(by_id.values())


def upgraded_removals(folder: str, removals: Removals) -> Removals:
    """Add the neighbours and paths that version 1 of removed.json lacks, working them out from the set's clips.

    A neighbour is a clip that stayed in the set although it shares footage with a removed clip.
    """
    from signreel.sets.fates import read_lost
    from signreel.sets.manifest import find_manifest
    from signreel.sets.removals import recordings_of
    from signreel.sets.shards import read_indexes

    if removals.version >= 2 or not removals.excerpts:
        return removals
    if (manifest := find_manifest(folder)) is None:
        return removals
    clips: list[Entry | Lost] = [*read_lost(folder, manifest)]
    for index in read_indexes(folder, manifest.shards):
        clips += index.entries
    kept = [clip for clip in clips if not removals.covers_name(clip)]
    return removals.with_neighbours(kept).with_paths(manifest.source_root, recordings_of(clips))


def earlier_forms_of_signer(signer: str) -> list[str]:
    """Return the other forms of a signer's name that an old removed.json may have hashed.

    Releases up to 0.3.0 hashed the name exactly as it was spelled, without normalising its case or spacing.
    """
    return [signer]


def earlier_forms_of_id(clip_id: str) -> list[str]:
    """Return the other forms of an id that an old removed.json may have hashed.

    Earlier releases hashed an id as the file system spelled it, with its accents either composed or decomposed.
    """
    return [unicodedata.normalize("NFC", clip_id), unicodedata.normalize("NFD", clip_id)]


def delete_leftovers(folder: str, *, has_removals: bool) -> None:
    """Delete what earlier releases kept in a set's work folder, once a new run has replaced the old set."""
    storage.remove_all(storage.join(folder, WORK_FOLDER, "frames"), lambda name: True)  # rows of PHOENIX's tables
    if has_removals:
        storage.remove(storage.join(folder, NOTED_SETTINGS))  # 0.4.0 saved --splits there, which may name signers
