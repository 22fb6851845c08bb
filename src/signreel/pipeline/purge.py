"""Rewrites one set without some of its clips."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from signreel.pipeline.copies import copies_in, refresh_copies
from signreel.pipeline.plan import sound_receipts
from signreel.sets.fates import Removals, read_lost, read_rejects
from signreel.sets.folder import shard_file
from signreel.sets.loading import Clips
from signreel.sets.manifest import Counts, Manifest, Shard, read_manifest
from signreel.sets.shards import read_columns, read_rows, write_shard
from signreel.transforms.commit import commit, outcomes_of
from signreel.transforms.jobs import Outcome, Receipt, fingerprint_of


def _without(folder: str, shard: Shard, gone: set[str], name: str) -> Shard | None:
    if not any(row["id"] in gone for row in read_columns(folder, shard, ["id"])):
        return shard
    rows = (row for row in read_rows(folder, shard) if row["id"] not in gone)
    return write_shard(folder, shard_file(shard.split, name), rows)


def _rewrite(folder: str, old: Manifest, receipts: list[Receipt], gone: set[str]) -> tuple[list[Shard], list[Receipt]]:
    """New shards get the receipts that a run without those clips would leave, so a rerun keeps them."""
    thinned = {
        receipt.shard or receipt.fingerprint: Receipt(None, [each for each in receipt.outcomes if each.id not in gone])
        for receipt in receipts
    }
    shards = []
    for shard in old.shards:
        receipt = thinned.get(shard)
        name = receipt.fingerprint if receipt else fingerprint_of([shard.sha256, *sorted(gone)])
        if rewritten := _without(folder, shard, gone, name):
            shards.append(rewritten)
            if receipt:
                thinned[shard] = replace(receipt, shard=rewritten)
    # A receipt whose shard the set does not name is of an unfinished run, whose work is dropped.
    kept = [
        each for each in thinned.values() if each.outcomes and (each.shard or not any(o.frames for o in each.outcomes))
    ]
    for receipt in kept:
        receipt.save(folder)
    return shards, kept


def _recount(folder: str, manifest: Manifest, gone_rejects: list[Outcome], reasons: Counter[str]) -> Counts:
    splits = {name: {**split, "written": 0, "frames": 0} for name, split in manifest.counts.splits.items()}
    doubts = Counter[str]()
    for row in Clips(folder, manifest).columns("split", "num_frames", "doubts"):
        splits[row["split"]]["written"] += 1
        splits[row["split"]]["frames"] += row["num_frames"]
        doubts.update(row["doubts"])
    for outcome in gone_rejects:
        splits[outcome.split]["rejected"] -= 1
    return Counts.of({name: split for name, split in splits.items() if any(split.values())}, reasons, doubts)


class Purge:
    """Made once the set is owned, and changes nothing before `carry_out`."""

    def __init__(self, folder: str, check_still_ours: Callable[[], None]) -> None:
        self.folder, self._check_still_ours = folder, check_still_ours
        self._old, self._receipts = read_manifest(folder), list(sound_receipts(folder))
        self._rejects, self._copies = list(read_rejects(folder)), copies_in(folder)
        self._outcomes = {outcome.id: outcome for outcome in outcomes_of(self._receipts)}
        self.written = {row["id"]: row["signer"] for row in Clips(folder, self._old).columns("id", "signer")}

    @property
    def signers_by_id(self) -> dict[str, str | None]:
        """Of its rejected clips too."""
        rejected = {each.id: None for each in self._rejects}
        return rejected | {each.id: each.signer for each in self._outcomes.values()} | self.written

    def carry_out(self, removals: Removals, gone: set[str]) -> list[str]:
        """Returns notes for the user."""
        folder, outcomes = self.folder, self._outcomes
        shards, receipts = _rewrite(folder, self._old, self._receipts, gone)
        # Only its receipt says which split's count a reject is in.
        gone_rejects = {each.id: outcomes[each.id] for each in self._rejects if each.id in gone and each.id in outcomes}
        rejects = [each for each in self._rejects if each.id not in gone_rejects]
        manifest, reasons = replace(self._old, shards=shards), Counter(each.reason for each in rejects)
        manifest = replace(manifest, counts=_recount(folder, manifest, list(gone_rejects.values()), reasons))
        self._check_still_ours()
        lost = [clip for clip in read_lost(folder) if not removals.covers(clip.id, clip.signer)]
        notes = commit(folder, manifest, rejects, receipts, lost)
        refresh_copies(folder, manifest, self._copies, progress=False)
        return notes
