"""`signreel export`: a Parquet set as a TFDS dataset."""

import os
from dataclasses import dataclass

from signreel import storage
from signreel.arguments import command
from signreel.errors import UsageError
from signreel.exports import exporter
from signreel.options import ExportOptions
from signreel.sets.manifest import read_export, read_manifest
from signreel.sets.ownership import check_kind, owning
from signreel.transforms.commit import write_export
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


@command(ExportOptions)
def export(options: ExportOptions) -> Exported:
    """Write the set at `path` as a TFDS dataset in `out`: a new folder, an earlier export, or the set itself."""
    source, folder = storage.locate(options.path), storage.locate(options.out)
    manifest, kind = read_manifest(source), "set" if folder == source else _KIND
    check_kind(folder, kind)
    old = read_export(folder) if kind == _KIND and not options.overwrite else None
    if old and source != old.parent.location and manifest.fingerprint != old.parent.fingerprint:
        raise UsageError(f"OUT {folder} is an export of {old.parent.location}; name another, or pass --overwrite")
    exporter(options.format).check()
    with owning(folder, kind):
        write_export(options.format, source, manifest, folder, progress=options.progress)
        written = read_export(folder)
    assert written
    return Exported(os.fspath(options.out), written.clips, written.size_bytes)
