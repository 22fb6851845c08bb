"""Guards what OUT holds against a run that would lose it."""

from dataclasses import replace

from signreel import storage
from signreel.datasets.record import Corpus
from signreel.datasets.recordings import with_excerpts
from signreel.errors import SignreelError, UsageError
from signreel.options import RunOptions
from signreel.pipeline.plan import Inventory
from signreel.sets.columns import is_optional
from signreel.sets.fates import Lost, Removals
from signreel.sets.folder import WORK_FOLDER
from signreel.sets.shards import columns_of
from signreel.settings import Settings
from signreel.stages.graph import Graph
from signreel.storage.records import read_cached, write_record
from signreel.wording import counted, some


class Guard:
    """Its checks come in the order of a run, and the first are made when it is built. `removals` include OUT's own."""

    def __init__(
        self, held: Inventory, corpus: Corpus, settings: Settings, graph: Graph, removals: Removals, options: RunOptions
    ) -> None:
        self._out, self._old, self._settings, self._options = held.out, held.manifest, settings, options
        self._noted_settings = storage.join(held.out, WORK_FOLDER, "settings.json")
        self.removals = removals
        self.corpus = self._without_removed(corpus)
        if not options.overwrite:
            self._check_settings(held)
        self._is_elsewhere = self._old is not None and self._old.source_root != corpus.root
        may_drop = options.prune or (options.overwrite and self._is_elsewhere)
        # A shard that is gone or unreadable has nothing to lose.
        entries = [] if may_drop else [entry for index in held.committed for entry in index.entries]
        withdrawn = {c.id for c in corpus.clips} - {c.id for c in self.corpus.clips} if removals else set()
        self._held_ids = [entry.id for entry in removals.spare(entries) if entry.id not in withdrawn]
        if held.committed and not options.prune:
            self._check_columns(held, graph)
        if self._held_ids:
            present = {clip.id for clip in self.corpus.clips if clip.stamp != storage.MISSING}
            self._refuse_to_drop(
                [clip_id for clip_id in self._held_ids if clip_id not in present], "this run would lack"
            )

    def _without_removed(self, corpus: Corpus) -> Corpus:
        if not (clips := self.removals.spare(with_excerpts(corpus.root, corpus.clips, self.removals))):
            raise UsageError(f"every clip of SOURCE was taken out of {self._out} with signreel remove")
        left_out = len(corpus.clips) - len(clips)
        notes = corpus.notes + [f"signreel remove keeps out {counted(left_out, 'clip')}"] * bool(left_out)
        return replace(corpus, clips=clips, notes=notes, lost=self.removals.spare(corpus.lost))

    def _check_settings(self, held: Inventory) -> None:
        """The shards of an unfinished run are guarded as a set is: they may be days of work."""
        before = self._old.settings if self._old else None
        if not before and held.unlisted:
            before = read_cached(self._noted_settings, Settings)
        columns = [column.name for column in self._old.columns] if self._old else []
        if before and (changes := before.differences(self._settings, columns)):
            raise UsageError(f"{self._out} was made with {'; '.join(changes)}; name another OUT, or pass --overwrite")

    def _check_columns(self, held: Inventory, graph: Graph) -> None:
        assert self._old
        columns = columns_of(self._out, self._old, held.committed[0].shard)
        parts = [column.name for column in columns if is_optional(column.name)]
        if dropped := [name for name in parts if name not in graph.keys]:
            wanted = ",".join(dict.fromkeys([*parts, *filter(is_optional, graph.keys)]))
            holds = f"{self._out} holds {' and '.join(dropped)}, which this run would drop"
            raise UsageError(f"{holds}; pass --keep {wanted}, or --prune")

    def _refuse_to_drop(self, ids: list[str], why: str, more: str = "") -> None:
        if ids:
            clips = counted(len(ids), "clip")
            raise UsageError(f"{self._out} holds {clips} that {why} ({some(ids)}); pass --prune to drop them{more}")

    def before_work(self, *, uses_earlier_work: bool) -> None:
        """A corpus that has moved still matches its rows. One that only has the same ids matches none."""
        if self._old and self._is_elsewhere and self._held_ids and not uses_earlier_work:
            made_from = f"{self._out} was made from other files, in {self._old.source_root}"
            raise UsageError(f"{made_from}; name another OUT, or pass --overwrite")
        write_record(self._noted_settings, self._settings)

    def before_commit(self, rejects: list[Lost], failure: str | None, *, has_clips: bool) -> None:
        held = set() if self._options.overwrite else set(self._held_ids)  # other settings may well reject other clips
        if dropped := [clip for clip in rejects if clip.id in held]:
            self._refuse_to_drop([clip.id for clip in dropped], "would now be rejected", f" ({dropped[0].detail})")
        if failure and self._old and (self._options.overwrite or self._options.prune or not has_clips):
            raise SignreelError(f"{failure}; {self._out} is left as it was")
