"""Guards what OUT holds against a run that would lose it."""

import posixpath
from dataclasses import replace

from signreel import storage
from signreel.datasets.native_set import media_key
from signreel.datasets.record import Corpus, printable
from signreel.datasets.withdrawals import apply_removals
from signreel.errors import RETRIED_REASONS, Reason, SignreelError, UsageError
from signreel.media.video import without_video_extension
from signreel.options import RunOptions
from signreel.pipeline.plan import Inventory
from signreel.sets.columns import is_optional
from signreel.sets.fates import Lost
from signreel.sets.folder import NOTED_SETTINGS
from signreel.sets.manifest import Manifest
from signreel.sets.removals import Removals
from signreel.sets.shards import Entry, columns_of
from signreel.settings import Settings
from signreel.stages.graph import Graph
from signreel.storage.records import read_cached, write_record
from signreel.wording import counted, some

# No setting causes these, so --overwrite is no leave to drop a clip for them.
_ACCIDENTS = (*RETRIED_REASONS, Reason.MISSING, Reason.UNREADABLE, Reason.NO_VIDEO, Reason.CHANGED)


def _has_same_origin(old: Manifest, corpus: Corpus) -> bool:
    """Say whether the set was made from where the corpus lies: one of the same sets, or else the same folder."""
    if old.parents or corpus.parents:
        locations = {parent.location for parent in old.parents}
        return any(parent.location in locations for parent in corpus.parents)
    return old.source_root == corpus.root


def _only_ids_agree(entries: list[Entry], corpus: Corpus) -> bool:
    """Say whether the corpus has some of the set's ids and none of its files, as another take of a word list has."""
    held_paths = {without_video_extension(entry.path) for entry in entries if entry.path}
    if corpus.parents or not held_paths:
        return False
    held_ids = {entry.id for entry in entries}
    paths = (without_video_extension(printable(clip.path)) for clip in corpus.clips)
    return held_paths.isdisjoint(paths) and not held_ids.isdisjoint(clip.id for clip in corpus.clips)


class Guard:
    """Its checks come in the order of a run, and the first are made when it is built. `removals` include OUT's own."""

    def __init__(
        self, held: Inventory, corpus: Corpus, settings: Settings, graph: Graph, removals: Removals, options: RunOptions
    ) -> None:
        self._out = held.out
        self._old = held.manifest
        self._settings = settings
        self._options = options
        # A shard that is gone or unreadable has nothing to lose.
        entries = [entry for index in held.committed for entry in index.entries]
        admission = apply_removals(corpus.root, corpus.clips, removals, {entry.excerpt.recording for entry in entries})
        if not admission.allowed:
            raise UsageError(f"every clip of SOURCE was taken out of {self._out} with signreel remove")
        self.removals = admission.removals
        self.corpus = replace(
            corpus, clips=admission.allowed, notes=corpus.notes + admission.notes, lost=removals.allowed(corpus.lost)
        )
        is_elsewhere = self._old is not None and not _has_same_origin(self._old, corpus)
        is_other_source = is_elsewhere or _only_ids_agree(entries, corpus)
        if not options.overwrite:
            self._check_settings(held)
            if is_other_source:
                self._check_has_only_moved(entries, corpus)
        may_drop = options.prune or (options.overwrite and is_other_source)
        named = set(admission.named)
        self._held_ids = (
            [] if may_drop else [each.id for each in self.removals.allowed(entries) if each.id not in named]
        )
        if held.committed and not options.prune:
            self._check_columns(held, graph)
        if self._held_ids:
            self._check_keeps_clips(set(admission.overlapping))

    def _check_settings(self, held: Inventory) -> None:
        """The shards of an unfinished run are guarded as a set is: they may be days of work."""
        before = self._old.settings if self._old else None
        if not before and held.unlisted:
            before = read_cached(storage.join(self._out, NOTED_SETTINGS), Settings)
        columns = [column.name for column in self._old.columns] if self._old else []
        if before and (changes := before.differences(self._settings, columns)):
            raise UsageError(f"{self._out} was made with {'; '.join(changes)}; name another OUT, or pass --overwrite")

    def _check_has_only_moved(self, entries: list[Entry], corpus: Corpus) -> None:
        """A corpus that has moved still matches its rows. One that only has the same ids matches none."""
        held_media = {entry.media_key for entry in entries}
        if not (self._old and entries) or not held_media.isdisjoint(map(media_key, corpus.clips)):
            return
        if parents := [posixpath.basename(parent.location) for parent in self._old.parents]:
            origin = f"was made from {some(parents)}"
        else:
            origin = f"was made from other files, in {self._old.source_root}"
        if corpus.curation:
            raise UsageError(
                f"the last folder is OUT, and {self._out} is a set that {origin}; "
                "to merge it, add a new OUT after it, or to replace it, pass --overwrite"
            )
        raise UsageError(f"{self._out} {origin}; name another OUT, or pass --overwrite")

    def _check_columns(self, held: Inventory, graph: Graph) -> None:
        assert self._old
        columns = columns_of(self._out, self._old, held.committed[0].shard)
        parts = [column.name for column in columns if is_optional(column.name)]
        if dropped := [name for name in parts if name not in graph.keys]:
            wanted = ",".join(dict.fromkeys([*parts, *filter(is_optional, graph.keys)]))
            holds = f"{self._out} holds {' and '.join(dropped)}, which this run would drop"
            raise UsageError(f"{holds}; pass --keep {wanted}, or --prune")

    def _check_keeps_clips(self, overlapping: set[str]) -> None:
        present = {clip.id for clip in self.corpus.clips if clip.stamp != storage.MISSING}
        lacking = [clip_id for clip_id in self._held_ids if clip_id not in present]
        reaching = [clip_id for clip_id in lacking if clip_id in overlapping]
        self._refuse_to_drop(reaching, "would now show frames that signreel remove took out")
        self._refuse_to_drop(lacking, "this run would lack")

    def _refuse_to_drop(self, ids: list[str], why: str, more: str = "") -> None:
        if ids:
            clips = counted(len(ids), "clip")
            raise UsageError(f"{self._out} holds {clips} that {why} ({some(ids)}); pass --prune to drop them{more}")

    def before_work(self) -> None:
        # The splits decide no picture, and may name someone who is later removed.
        write_record(storage.join(self._out, NOTED_SETTINGS), replace(self._settings, splits=None))

    def before_commit(self, rejects: list[Lost], failure: str | None, *, has_clips: bool) -> None:
        left_as_it_was = SignreelError(f"{failure}; {self._out} is left as it was")
        if failure and self._old and (self._options.overwrite or self._options.prune):
            raise left_as_it_was
        held_ids = set(self._held_ids)
        dropped = [clip for clip in rejects if clip.id in held_ids]
        if self._options.overwrite:
            dropped = [clip for clip in dropped if clip.reason in _ACCIDENTS]
        if dropped:
            again = ", or run it again to retry them" if dropped[0].reason in RETRIED_REASONS else ""
            self._refuse_to_drop(
                [clip.id for clip in dropped], "would now be rejected", f"{again} ({dropped[0].detail})"
            )
        if failure and self._old and not has_clips:
            raise left_as_it_was
