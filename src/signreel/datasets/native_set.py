"""A `native` set as a SOURCE: whole frames in a few large files, in place of a million small ones."""

import re

from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord, Corpus
from signreel.errors import UsageError
from signreel.sets.fates import read_lost
from signreel.sets.folder import DATA_FOLDER, SHARD_NAME
from signreel.sets.manifest import Parent, read_manifest
from signreel.sets.shards import read_columns

_ROW = re.compile(rf"({DATA_FOLDER}/{SHARD_NAME.pattern})#(\d+)")


def row_address(path: str) -> tuple[str, int] | None:
    """The shard and the row that a record's path names, if it names one."""
    match = _ROW.fullmatch(path)
    return (match[1], int(match[2])) if match else None


def read_native_set(download: Download) -> Corpus:
    root = download.source
    manifest = read_manifest(root)
    if manifest.settings.view != "native":
        raise UsageError(f"SOURCE {root} is a set of {manifest.settings.view} crops; only a native set can be a SOURCE")
    clips = [
        ClipRecord(path=f"{shard.file}#{index}", stamp=shard.sha256, **row)
        for shard in manifest.shards
        for index, row in enumerate(read_columns(root, shard, ["id", "split", "label", "signer", "extra"]))
    ]
    return Corpus(root, clips, parent=Parent(root, manifest.fingerprint), lost=read_lost(root))
