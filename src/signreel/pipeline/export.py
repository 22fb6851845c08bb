"""`signreel export`: a Parquet set in another form."""

import os
from dataclasses import dataclass

from signreel import storage
from signreel.arguments import command
from signreel.errors import UsageError
from signreel.exports import exporter, folder_in
from signreel.options import ExportOptions
from signreel.sets.loading import Clips, load
from signreel.sets.manifest import read_export
from signreel.sets.ownership import check_kind, export_kind, owning
from signreel.sets.removals import Removals
from signreel.sets.shards import read_entries, read_index
from signreel.transforms.engine import BeamLauncher
from signreel.transforms.exporting import Exporting
from signreel.wording import byte_size, counted, some


@dataclass(frozen=True)
class Exported:
    out: str
    clips: int
    size_bytes: int
    how_to_read: str

    def __str__(self) -> str:
        return f"{counted(self.clips, 'clip')}, {byte_size(self.size_bytes)}; {self.how_to_read}"


def _check_holds_none_removed(clips: Clips) -> None:
    if removals := Removals.from_any([clips.folder], clips.manifest.parents):
        entries = (
            entry for shard in clips.shards for entry in read_entries(clips.folder, read_index(clips.folder, shard))
        )
        if held := [entry.id for entry in entries if removals.covers(entry)]:
            raise UsageError(f"{clips.folder} still holds the removed {some(held)}; signreel verify says what to do")


@command(ExportOptions)
def export(options: ExportOptions) -> Exported:
    """Write the set at `path` in another format in `out`: a new folder, an earlier export, or the set itself."""
    clips, folder, named = load(options.path), storage.locate(options.out), os.fspath(options.out)
    is_apart, module = folder != clips.folder, exporter(options.format)
    kind = export_kind(options.format) if is_apart else "set"
    check_kind(folder, kind)
    old = read_export(folder) if is_apart and not options.overwrite else None
    if old and clips.folder != old.parent.location and clips.manifest.fingerprint != old.parent.fingerprint:
        raise UsageError(f"OUT {folder} is an export of {old.parent.location}; name another, or pass --overwrite")
    module.check(clips.column_names)
    _check_holds_none_removed(clips)
    (launch := BeamLauncher(options, [clips.folder, folder])).check_submits()
    with owning(folder, kind):
        exporting = Exporting(options.format, clips.folder, clips.manifest, folder, clips.manifest)
        exporting.clear()
        written = exporting.write(launch)
    named = named if is_apart else folder_in(named, options.format)
    return Exported(named, written.clips, written.size_bytes, module.HOW_TO_READ.format(out=named))
