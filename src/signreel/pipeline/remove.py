"""`signreel remove`: takes a signer or some clips out of a set, for good."""

import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from signreel import storage
from signreel.datasets.record import composed
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError
from signreel.pipeline.copies import copies_in, refresh_copies
from signreel.pipeline.plan import sound_receipts
from signreel.shards.layout import shard_file
from signreel.shards.loading import Clips
from signreel.shards.lost import read_lost
from signreel.shards.manifest import Counts, Manifest, Shard, read_manifest
from signreel.shards.ownership import owning
from signreel.shards.parquet import read_columns, read_rows, write_shard
from signreel.shards.rejects import read_rejects
from signreel.shards.removals import Removals
from signreel.transforms.commit import commit, outcomes_of
from signreel.transforms.jobs import Outcome, Receipt, fingerprint_of
from signreel.wording import counted, some


@dataclass(frozen=True)
class Removed:
    clips: int
    remaining: int
    notes: list[str]

    def __str__(self) -> str:
        done = f"removed {counted(self.clips, 'clip')}, and {self.remaining:,} remain; reruns will keep them out"
        return "\n".join([done, *self.notes, "SOURCE, and any copy or export of this set, still hold them"])


def _read_ids(file: storage.PathLike) -> list[str]:
    if not storage.find(location := storage.locate(file)):
        raise UsageError(f"--ids {location} does not exist")
    if not (ids := [line.strip() for line in io.StringIO(read_text(location), newline=None) if line.strip()]):
        raise UsageError(f"--ids {location} is empty; it should have one id on each line")
    return ids


def _check_known(signers: Sequence[str], ids: list[str], known: dict[str, str | None], earlier: Removals) -> None:
    """A mistyped name must not pass for a withdrawal that was carried out."""
    known_signers = sorted({signer for signer in known.values() if signer})
    for signer in signers:
        if signer not in known_signers and not earlier.covers("", signer):
            there = f"it has {some(known_signers, 8)}" if known_signers else "it names no signers, so use --ids"
            raise UsageError(f"the set has no signer {signer!r}; {there}")
    if unknown := [each for each in ids if each not in known and not earlier.covers(each, None)]:
        raise UsageError(f"the set has no clip with the id {some(unknown)}; nothing was removed")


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


def remove(path: storage.PathLike, *, signer: str | Sequence[str] = (), ids: storage.PathLike | None = None) -> Removed:
    """Purge the clips of each `signer`, and those named in the file `ids`, from the set at `path`."""
    signers = [composed(name) for name in ([signer] if isinstance(signer, str) else signer)]
    listed = _read_ids(ids) if ids else []
    if not signers and not listed:
        raise UsageError("say what to remove, with --signer NAME or --ids FILE")
    folder = storage.locate(path)
    read_manifest(folder)  # or `owning` would claim a folder that is no set
    with owning(folder, "set") as check_still_ours:
        old, earlier, receipts = read_manifest(folder), Removals.read(folder), list(sound_receipts(folder))
        rejects = list(read_rejects(folder))
        written = {row["id"]: row["signer"] for row in Clips(folder, old).columns("id", "signer")}
        outcomes = {outcome.id: outcome for outcome in outcomes_of(receipts)}
        known = {each.id: None for each in rejects} | {each.id: each.signer for each in outcomes.values()} | written
        _check_known(signers, listed, known, earlier)
        removals = earlier | Removals.of(signers, listed)
        gone = {clip_id for clip_id, its_signer in known.items() if removals.covers(clip_id, its_signer)}
        if written.keys() <= gone:
            raise UsageError(f"that is every clip of {folder}; delete the folder instead")
        copies = copies_in(folder)

        # The ids are kept too: the same clips may come back from a SOURCE that names no signers.
        (removals | Removals.of(ids=gone)).save(folder)
        shards, receipts = _rewrite(folder, old, receipts, gone)
        # Only its receipt says which split's count a reject is in.
        gone_rejects = {each.id: outcomes[each.id] for each in rejects if each.id in gone and each.id in outcomes}
        rejects = [each for each in rejects if each.id not in gone_rejects]
        manifest = replace(old, shards=shards)
        reasons = Counter(each.reason for each in rejects)
        manifest = replace(manifest, counts=_recount(folder, manifest, list(gone_rejects.values()), reasons))
        check_still_ours()
        lost = [clip for clip in read_lost(folder) if not removals.covers(clip.id, clip.signer)]
        notes = commit(folder, manifest, rejects, receipts, lost)
        refresh_copies(folder, manifest, copies, progress=False)
    return Removed(old.counts.written - manifest.counts.written, manifest.counts.written, notes)
