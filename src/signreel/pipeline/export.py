"""`signreel export`: a Parquet set as a TFDS dataset."""

import os
from dataclasses import dataclass

from signreel import storage
from signreel.arguments import command
from signreel.errors import UsageError
from signreel.exports import exporter
from signreel.options import ExportOptions
from signreel.sets.loading import load
from signreel.sets.manifest import read_export
from signreel.sets.ownership import check_kind, owning
from signreel.transforms.commit import write_export
from signreel.wording import byte_size, counted


@dataclass(frozen=True)
class Exported:
    out: str
    clips: int
    size_bytes: int
    how_to_read: str

    def __str__(self) -> str:
        return f"{counted(self.clips, 'clip')}, {byte_size(self.size_bytes)}; {self.how_to_read}"


@command(ExportOptions)
def export(options: ExportOptions) -> Exported:
    """Write the set at `path` in another format in `out`: a new folder, an earlier export, or the set itself."""
    clips, folder, named = load(options.path), storage.locate(options.out), os.fspath(options.out)
    is_apart, module = folder != clips.folder, exporter(options.format)
    kind = f"{options.format.replace('tfrecord', 'TFRecord')} export" if is_apart else "set"
    check_kind(folder, kind)
    old = read_export(folder) if is_apart and not options.overwrite else None
    if old and clips.folder != old.parent.location and clips.manifest.fingerprint != old.parent.fingerprint:
        raise UsageError(f"OUT {folder} is an export of {old.parent.location}; name another, or pass --overwrite")
    module.check(clips.column_names)
    with owning(folder, kind):
        written = write_export(options.format, clips.folder, clips.manifest, folder, progress=options.progress)
    return Exported(named, written.clips, written.size_bytes, module.HOW_TO_READ.format(out=named))
