"""Hold the sets of one audit. A clip is known by its position among the clips of all, one set after another."""

from collections import Counter
from functools import partial
from typing import NamedTuple

import msgspec

from signreel import storage
from signreel.datasets.corrections import CorrectionsTable
from signreel.datasets.prefixes import is_removed_id, prefixed, set_name
from signreel.errors import UsageError
from signreel.sets.fates import read_lost
from signreel.sets.loading import Clips
from signreel.sets.manifest import Parent
from signreel.sets.removals import Removals
from signreel.sets.shards import Entry, read_index
from signreel.wording import some


class ClipAt(NamedTuple):
    """A clip, by its set's folder and its position there."""

    folder: str
    position: int


class AuditedSets:
    """The sets of an audit, and their `clips`. With several sets, the ids are as `curate --prefix-ids` gives them."""

    def __init__(self, sets: list[Clips]) -> None:
        self.sets = sets
        self.names = [set_name(clips) for clips in sets]
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise UsageError(f"more than one SET is named {some(repeated)}; give their folders different names")
        self.removals = Removals.from_any([], [Parent.of(clips.folder, clips.manifest) for clips in sets])
        self.places = [ClipAt(clips.folder, position) for clips in sets for position in range(len(clips))]
        self.clips: list[Entry] = []
        for clips, name in zip(sets, self.names, strict=True):
            for shard in clips.shards:
                for entry in read_index(clips.folder, shard).entries:
                    # An audit has no use for `extra`, which may be large.
                    self.clips.append(msgspec.structs.replace(entry, id=self._id(name, entry.id), extra=""))

    def _id(self, name: str, clip_id: str) -> str:
        return prefixed(name, clip_id) if len(self.sets) > 1 else clip_id

    def lacking(self, column: str) -> list[str]:
        """Return the names of the sets that do not keep a column."""
        return [name for clips, name in zip(self.sets, self.names, strict=True) if not clips.manifest.keeps(column)]

    def open_table(self, path: storage.PathLike) -> CorrectionsTable:
        """Open a table of corrections to write to. It may have a row for any clip that `curate` would know."""
        ids = {clip.id for clip in self.clips}
        for clips, name in zip(self.sets, self.names, strict=True):
            ids.update(self._id(name, lost.id) for lost in read_lost(clips.folder, clips.manifest))
        table = CorrectionsTable.open(path, ids, partial(is_removed_id, self.removals, has_prefix=len(self.sets) > 1))
        table.check_can_save()
        return table

    def notes(self) -> list[str]:
        """Say which of the sets cannot be searched for duplicates, or compared with each other."""
        no_frames = set(self.lacking("frames"))
        no_landmarks = set(self.lacking("landmarks"))
        notes = []
        if neither := sorted(no_frames & no_landmarks):
            notes.append(f"copies were not looked for in {some(neither)}, which keeps neither frames nor landmarks")
        only_frames = some(sorted(no_landmarks - no_frames))
        only_landmarks = some(sorted(no_frames - no_landmarks))
        if only_frames and only_landmarks:
            notes.append(f"{only_frames}, with no landmarks, cannot be set against {only_landmarks}, with no frames")
        return notes
