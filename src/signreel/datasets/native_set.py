"""A `native` set as a SOURCE: whole frames in a few large files, in place of a million small ones."""

import re

from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord, Corpus, box_in
from signreel.errors import UsageError
from signreel.sets.fates import labelled_lost
from signreel.sets.folder import DATA_FOLDER, SHARD_NAME
from signreel.sets.manifest import Parent, read_manifest
from signreel.sets.shards import columns_of, read_entries, read_index
from signreel.storage.records import digest

_ROW = re.compile(rf"((?:.*/)?{DATA_FOLDER}/{SHARD_NAME.pattern})#(\d+)", re.DOTALL)


def row_address(path: str) -> tuple[str, int] | None:
    """The shard and the row that a record's path names, if it names one."""
    match = _ROW.fullmatch(path)
    return (match[1], int(match[2])) if match else None


def read_native_set(download: Download) -> Corpus:
    root = download.source
    manifest = read_manifest(root)
    if manifest.settings.view != "native":
        raise UsageError(f"SOURCE {root} is a set of {manifest.settings.view} crops; only a native set can be a SOURCE")
    if "frames" not in (column.name for column in columns_of(root, manifest)):
        raise UsageError(f"SOURCE {root} is a set that keeps no frames")
    clips = []
    for index in (read_index(root, shard) for shard in manifest.shards):
        for at, row in enumerate(read_entries(root, index)):
            path, stamp = f"{index.shard.file}#{at}", index.row_key(at, ("frames", "tubes"))
            clip = row.id, row.split, row.label, path, stamp, row.signer, row.extra
            clips.append(ClipRecord(*clip, excerpt=row.excerpt, box=box_in(row.extra)))
    parent = Parent(root, manifest.fingerprint)
    return Corpus(root, clips, parent=parent, lost=labelled_lost(root, manifest), first_layout=manifest.first_corpus)


def media_key(record: ClipRecord) -> str:
    """Stands for a clip's original, span and box. A set's row is the same in whichever shard it lies."""
    path = None if row_address(record.path) else record.path
    # As floats, since a job that has been stored has no whole numbers.
    span = (None if time is None else float(time) for time in (record.start, record.end))
    more = (float(record.pad), record.box) if record.pad or record.box else ()
    return digest(path, record.stamp, *span, record.may_be_trimmed, *more)
