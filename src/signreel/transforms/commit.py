"""Turns the receipts of a run into a set."""

import importlib.metadata
from collections import Counter
from dataclasses import dataclass

from signreel import storage
from signreel.errors import Reason
from signreel.reports.page import write_report
from signreel.sets.card import write_card
from signreel.sets.croissant import write_croissant
from signreel.sets.fates import Lost, Reject, write_lost, write_rejects
from signreel.sets.folder import DATA_FOLDER, SHARD_NAME, split_order
from signreel.sets.manifest import Counts, Manifest, Parent, Shard, read_manifest, write_manifest
from signreel.settings import Settings
from signreel.transforms.jobs import Outcome, Receipt, jobs_folder, receipts_folder
from signreel.weights import model_hashes


def outcomes_of(receipts: list[Receipt]) -> list[Outcome]:
    """One for each clip. A clip that waited for the fallback face is in two receipts, and one has its fate."""
    fates: dict[str, Outcome] = {}
    for receipt in receipts:
        for outcome in receipt.outcomes:
            if outcome.id not in fates or not outcome.is_waiting:
                fates[outcome.id] = outcome
    return list(fates.values())


@dataclass(frozen=True)
class Tally:
    counts: Counts
    rejects: list[Reject]
    shards: list[Shard]
    lost: list[Lost]


def _reject(outcome: Outcome) -> Reject:
    if outcome.reason:
        return Reject(outcome.id, outcome.path, outcome.reason, outcome.detail)
    size = "×".join(map(str, outcome.frame_size or ()))
    detail = f"no face found, and no {size} clip has one to lend; --view signer needs no face"
    return Reject(outcome.id, outcome.path, Reason.NO_FACE.value, detail)


def add_up(receipts: list[Receipt]) -> Tally:
    """Within a split, shards and rejects keep the order of `receipts`."""
    outcomes = outcomes_of(receipts)
    names = sorted({outcome.split for outcome in outcomes}, key=split_order)
    splits = {name: {"written": 0, "rejected": 0, "frames": 0} for name in names}
    for outcome in outcomes:
        splits[outcome.split]["written" if outcome.frames else "rejected"] += 1
        splits[outcome.split]["frames"] += outcome.frames
    rejects = [_reject(outcome) for outcome in outcomes if not outcome.frames]
    counts = Counts.of(
        splits,
        rejects=Counter(reject.reason for reject in rejects),
        doubts=Counter(doubt for outcome in outcomes for doubt in outcome.doubts),
    )
    shards = [receipt.shard for receipt in receipts if receipt.shard]
    lost = [Lost(each.id, each.split, each.label, each.signer) for each in outcomes if not each.frames]
    return Tally(counts, rejects, sorted(shards, key=lambda shard: split_order(shard.split)), lost)


def describe(root: str, settings: Settings, layout: str, parent: Parent | None, tally: Tally) -> Manifest:
    libraries = ("signreel", "apache-beam", "av", "numba", "numpy", "pyarrow", "ai-edge-litert")
    return Manifest(
        settings=settings,
        versions={name: importlib.metadata.version(name) for name in libraries},
        models=model_hashes(settings),
        corpus=layout,
        source_root=root,
        parent=parent,
        counts=tally.counts,
        shards=tally.shards,
        first_corpus=read_manifest(parent.location).first_corpus if parent else layout,
    )


def commit(out: str, manifest: Manifest, rejects: list[Reject], receipts: list[Receipt], lost: list[Lost]) -> list[str]:
    """Until the manifest is swapped in, an earlier set in `out` still loads. Returns notes for the user."""
    write_report(out, manifest, rejects)
    write_rejects(out, rejects)
    write_lost(out, (clip for clip in lost if clip.split in manifest.counts.splits))
    write_croissant(out, manifest)
    saved_card = write_card(out, manifest)
    write_manifest(out, manifest)
    _sweep(out, manifest, receipts)
    return [f"your edited README.md is now {saved_card}"] if saved_card else []


def _sweep(out: str, manifest: Manifest, receipts: list[Receipt]) -> None:
    """Delete the shards and receipts that the committed set does not use, and nothing of the user's."""
    names = {f"{receipt.fingerprint}.json" for receipt in receipts}
    storage.remove_all(receipts_folder(out), lambda name: name not in names)
    storage.remove_all(jobs_folder(out), lambda name: True)
    shards = {shard.file for shard in manifest.shards}
    storage.remove_all(
        storage.join(out, DATA_FOLDER),
        lambda name: bool(SHARD_NAME.fullmatch(name)) and f"{DATA_FOLDER}/{name}" not in shards,
    )
    storage.remove_all(out, lambda name: False)  # only what a killed run left half written
