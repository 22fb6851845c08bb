"""Guards what OUT holds against a run that would lose it."""

import json
from collections.abc import Container
from contextlib import suppress
from dataclasses import asdict, replace

from signreel import storage
from signreel.datasets.record import Corpus
from signreel.errors import SignreelError, UsageError
from signreel.pipeline.plan import sound_receipts
from signreel.sets.fates import Removals
from signreel.sets.folder import MANIFEST, WORK_FOLDER
from signreel.sets.manifest import Manifest, read_manifest
from signreel.sets.shards import DamagedShard, read_columns
from signreel.settings import Settings
from signreel.transforms.jobs import Receipt
from signreel.wording import counted, some


class Guard:
    """Its checks come in the order of a run, and the first are made when it is built. `removals` include OUT's own."""

    def __init__(
        self, out: str, corpus: Corpus, settings: Settings, removals: Removals, *, overwrite: bool, prune: bool
    ) -> None:
        self._out, self._settings, self._overwrite, self._prune = out, settings, overwrite, prune
        self._noted_settings = storage.join(out, WORK_FOLDER, "settings.json")
        self._old = read_manifest(out) if storage.find(storage.join(out, MANIFEST)) else None
        self.removals = removals
        self.corpus = self._without_removed(corpus)
        if not overwrite:
            self._check_settings()
        self._is_elsewhere = self._old is not None and self._old.source_root != corpus.root
        may_drop = prune or (overwrite and self._is_elsewhere)
        self._held = self._held_ids(self._old) if self._old and not may_drop else []
        if self._held:
            present = {clip.id for clip in self.corpus.clips if clip.stamp != storage.MISSING}
            self._check_kept(present, "this run would lack")

    def _without_removed(self, corpus: Corpus) -> Corpus:
        clips = [clip for clip in corpus.clips if not self.removals.covers(clip.id, clip.signer)]
        if not clips:
            raise UsageError(f"every clip of SOURCE was taken out of {self._out} with signreel remove")
        if left_out := len(corpus.clips) - len(clips):
            note = f"signreel remove keeps out {counted(left_out, 'clip')}"
            return replace(corpus, clips=clips, notes=[*corpus.notes, note])
        return corpus

    def _check_settings(self) -> None:
        """The shards of an unfinished run are guarded as a set is: they may be days of work."""
        if self._old:
            before = self._old.settings
        elif storage.find(self._noted_settings) and any(receipt.shard for receipt in sound_receipts(self._out)):
            before = Settings.from_json(json.loads(storage.read_bytes(self._noted_settings)))
        else:
            return
        if changes := before.differences(self._settings):
            raise UsageError(f"{self._out} was made with {'; '.join(changes)}; name another OUT, or pass --overwrite")

    def _held_ids(self, old: Manifest) -> list[str]:
        """The clips that the set can still give. A shard that is gone or unreadable has nothing to lose."""
        held = []
        for shard in old.shards:
            with suppress(DamagedShard):
                rows = read_columns(self._out, shard, ["id", "signer"])
                held += [row["id"] for row in rows if not self.removals.covers(row["id"], row["signer"])]
        return held

    def _check_kept(self, kept: Container[str], why: str) -> None:
        if dropped := [clip_id for clip_id in self._held if clip_id not in kept]:
            clips = counted(len(dropped), "clip")
            raise UsageError(f"{self._out} holds {clips} that {why} ({some(dropped)}); pass --prune to drop them")

    def before_work(self, kept: list[Receipt]) -> None:
        """A corpus that has moved still matches its receipts. One that only has the same ids matches none."""
        if self._old and self._is_elsewhere and self._held and not kept:
            made_from = f"{self._out} was made from other files, in {self._old.source_root}"
            raise UsageError(f"{made_from}; name another OUT, or pass --overwrite")
        storage.write_bytes(self._noted_settings, json.dumps(asdict(self._settings)).encode())

    def before_commit(self, written: set[str], failure: str | None) -> None:
        if not self._overwrite:  # other settings may well reject other clips
            self._check_kept(written, "would now be rejected")
        if failure and self._old and (self._overwrite or self._prune or not written):
            raise SignreelError(f"{failure}; {self._out} is left as it was")
