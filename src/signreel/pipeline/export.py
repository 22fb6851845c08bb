"""`signreel export` writes a Parquet set in another format."""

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
from signreel.sets.shards import read_index
from signreel.transforms.engine import Engine
from signreel.transforms.exporting import plan_export
from signreel.wording import byte_size, counted, some


@dataclass(frozen=True)
class Exported:
    """Says what `export` wrote."""

    out: str
    clips: int
    size_bytes: int
    how_to_read: str

    def __str__(self) -> str:
        return f"{counted(self.clips, 'clip')}, {byte_size(self.size_bytes)}; {self.how_to_read}"

    __repr__ = __str__  # for notebooks


@command(ExportOptions)
def export(options: ExportOptions) -> Exported:
    """Write the set at `path` in another format.

    `out` is a new folder, or an earlier export to bring up to date, or the set's own folder to keep the export in.
    """
    clips = load(options.path)
    folder = storage.locate(options.out)
    module = exporter(options.format)
    is_outside_set = folder != clips.folder
    kind = export_kind(options.format) if is_outside_set else "set"
    check_kind(folder, kind)
    if is_outside_set and not options.overwrite:
        _check_is_of_same_set(folder, clips)
    module.check(clips.column_names)
    _refuse_removed_clips(clips)
    engine = Engine.of(options)
    engine.check_can_work_in([clips.folder, folder])
    engine.refuse_beam_dry_run()

    with owning(folder, kind):
        # An earlier export in this folder is assumed to have been made from the set as it is now.
        plan = plan_export(options.format, clips.folder, clips.manifest, folder, before=clips.manifest)
        cleared = plan.delete_stale()
        written = cleared.write(engine)

    named = os.fspath(options.out)
    if not is_outside_set:
        named = folder_in(named, options.format)
    return Exported(named, written.clips, written.size_bytes, module.HOW_TO_READ.format(out=named))


def _check_is_of_same_set(folder: str, clips: Clips) -> None:
    """Refuse to replace the export of another set. A set that has moved is recognised by its fingerprint."""
    old = read_export(folder)
    if old and clips.folder != old.parent.location and clips.manifest.fingerprint != old.parent.fingerprint:
        raise UsageError(f"OUT {folder} is an export of {old.parent.location}; name another, or pass --overwrite")


def _refuse_removed_clips(clips: Clips) -> None:
    """Refuse a set that still holds clips which were removed from it, or from a set that it was made from."""
    removals = Removals.from_any([clips.folder], clips.manifest.parents)
    if not removals:
        return
    removed_ids = []
    for shard in clips.shards:
        entries = read_index(clips.folder, shard).entries
        removed_ids += [entry.id for entry in entries if removals.covers(entry)]
    if removed_ids:
        raise UsageError(f"{clips.folder} still holds the removed {some(removed_ids)}; signreel verify says what to do")
