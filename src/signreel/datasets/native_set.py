"""Read a set that was written with `--view native` as a SOURCE, which is the input of a command.

Such a set holds whole frames in a few large Parquet files, called shards, in place of a million small files. The path
of each of its clips is the address of a row, `data/<shard>#<row>`.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord, Corpus, box_in
from signreel.errors import UsageError
from signreel.media.landmark_files.base import is_landmark_file
from signreel.sets.fates import labelled_lost
from signreel.sets.folder import DATA_FOLDER, SHARD_NAME
from signreel.sets.kinds.annotations import TimedAnnotation
from signreel.sets.manifest import Parent, Shard, read_manifest
from signreel.sets.shards import read_columns, read_index
from signreel.storage.records import digest

_ROW_ADDRESS = re.compile(rf"((?:.*/)?{DATA_FOLDER}/{SHARD_NAME.pattern})#(\d+)", re.DOTALL)


class RowAddress(NamedTuple):
    """An address says where a clip lies in a set."""

    shard: str  # the path of the shard's file
    row: int  # the row's number in the shard, from 0


def row_address(path: str) -> RowAddress | None:
    """Return the row of a set that a record's `path` names, or None if it names a file or a frame folder."""
    match = _ROW_ADDRESS.fullmatch(path)
    return RowAddress(match[1], int(match[2])) if match else None


def read_native_set(download: Download) -> Corpus:
    """List the clips of the set that is SOURCE. Raise UsageError unless it keeps whole frames."""
    root = download.source
    manifest = read_manifest(root)
    if manifest.settings.view != "native":
        raise UsageError(f"SOURCE {root} is a set of {manifest.settings.view} crops; only a native set can be a SOURCE")
    if not any(column.name == "frames" for column in manifest.columns):
        raise UsageError(f"SOURCE {root} is a set that keeps no frames")
    clips = [clip for shard in manifest.shards for clip in _records_in(root, shard)]
    if manifest.keeps("annotations"):
        rows = (row for shard in manifest.shards for row in read_columns(root, shard, ["annotations"]))
        for clip, row in zip(clips, rows, strict=True):
            clip.annotations = tuple(TimedAnnotation(**record) for record in row["annotations"])
    return Corpus(
        root,
        clips,
        parents=[Parent.of(root, manifest)],
        lost=labelled_lost(root, manifest),
        first_layout=manifest.first_corpus,
    )


def _records_in(root: str, shard: Shard) -> Iterator[ClipRecord]:
    """Yield a record for each row of a shard.

    A record's stamp must change whenever its media does. Here it is the row's key, a digest that stands for its frames.
    """
    index = read_index(root, shard)
    for number, entry in enumerate(index.entries):
        yield ClipRecord(
            id=entry.id,
            split=entry.split,
            label=entry.label,
            path=f"{index.shard.file}#{number}",
            stamp=index.row_key(number, ("frames", "tubes")),
            signer=entry.signer,
            extra=entry.extra,
            excerpt=entry.excerpt,
            box=box_in(entry.extra),
        )


def media_key(record: ClipRecord) -> str:
    """Return a digest that changes when a clip's original, span or box does.

    A set's row has the same key in whichever shard it lies, since its stamp already stands for its frames.
    """
    path = None if row_address(record.path) else record.path
    # Times are hashed as floats, since an int time becomes a float when a job is stored and read back.
    start = None if record.start is None else float(record.start)
    end = None if record.end is None else float(record.end)
    parts: list[object] = [path, record.stamp, start, end, record.may_be_trimmed]
    if record.pad or record.box:
        parts += [float(record.pad), record.box]
    if record.assumptions and is_landmark_file(record.path):
        parts.append(record.assumptions)
    return digest(*parts)
