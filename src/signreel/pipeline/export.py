"""`signreel export`: a Parquet set as a TFDS dataset."""

import os
from dataclasses import dataclass

from signreel import storage
from signreel.arguments import check_choice
from signreel.errors import UsageError
from signreel.exports.tfrecord import Export, check_tfds, read_export, write_tfrecords
from signreel.pipeline.progress import clip_progress
from signreel.sets.manifest import Manifest, read_manifest
from signreel.sets.ownership import check_kind, owning
from signreel.wording import byte_size, counted

_KIND = "TFRecord export"


@dataclass(frozen=True)
class Exported:
    out: str
    clips: int
    size_bytes: int

    def __str__(self) -> str:
        return (
            f"{counted(self.clips, 'clip')}, {byte_size(self.size_bytes)}; "
            f"read them with tfds.builder_from_directory({self.out!r})"
        )


def bring_up_to_date(source: str, manifest: Manifest, out: str, *, progress: bool) -> Export:
    old = read_export(out)
    if (
        old
        and old.parent.fingerprint == manifest.fingerprint
        and all(storage.has_sha256(storage.join(out, name), sha256) for name, sha256 in old.sha256.items())
    ):
        return old
    with clip_progress("export", manifest.counts.written, shown=progress) as advance:
        return write_tfrecords(source, manifest, out, advance)


def export(
    path: storage.PathLike,
    out: storage.PathLike,
    *,
    format: str = "tfrecord",
    overwrite: bool = False,
    progress: bool = False,
) -> Exported:
    """Write the set at `path` as a TFDS dataset in `out`: a new folder, an earlier export, or the set itself."""
    check_choice("--format", format, ["tfrecord"])
    source, folder = storage.locate(path), storage.locate(out)
    manifest, kind = read_manifest(source), "set" if folder == source else _KIND
    check_kind(folder, kind)
    old = read_export(folder) if kind == _KIND and not overwrite else None
    if old and source != old.parent.location and manifest.fingerprint != old.parent.fingerprint:
        raise UsageError(f"OUT {folder} is an export of {old.parent.location}; name another, or pass --overwrite")
    check_tfds()
    with owning(folder, kind):
        written = bring_up_to_date(source, manifest, folder, progress=progress)
    return Exported(os.fspath(out), written.clips, written.size_bytes)
