"""A commit turns finished shards into a set, by writing all that describes them and then swapping in the manifest.

A lost clip is one that the set or an ancestor rejected. The removals record what `signreel remove` took out. A receipt
is the file that a job leaves when it is done.
"""

import importlib.metadata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from signreel import storage
from signreel.datasets.record import Corpus, Draw
from signreel.reports.page import write_report
from signreel.sets import legacy
from signreel.sets.audit_files import clear_audit
from signreel.sets.fates import Lost, rejected, write_lost
from signreel.sets.folder import DATA_FOLDER, SPLITS, WORK_FOLDER, split_order
from signreel.sets.leaks import Leaks
from signreel.sets.manifest import Counts, Manifest, find_manifest, read_manifest, write_manifest
from signreel.sets.metadata import write_card, write_croissant
from signreel.sets.removals import Removals
from signreel.sets.shards import ShardIndex, is_shard
from signreel.settings import Settings
from signreel.stages.graph import Graph
from signreel.storage.records import read_cached, write_record
from signreel.transforms.engine import Engine
from signreel.transforms.exporting import plan_export
from signreel.transforms.jobs import jobs_folder
from signreel.transforms.sharding import receipts_folder

_LIBRARIES = ("signreel", "apache-beam", "av", "numba", "numpy", "pyarrow", "ai-edge-litert")


def count_clips(shards: Sequence[ShardIndex], lost: Sequence[Lost]) -> Counts:
    """Return the manifest's counts for a set with these shards and these lost clips."""
    rejects = rejected(lost)
    split_names = {index.shard.split for index in shards} | {clip.split for clip in rejects}
    splits = {name: {"written": 0, "rejected": 0, "frames": 0} for name in sorted(split_names, key=split_order)}
    for index in shards:
        splits[index.shard.split]["written"] += index.shard.clips
        splits[index.shard.split]["frames"] += index.shard.frames
    for clip in rejects:
        splits[clip.split]["rejected"] += 1

    reasons = Counter(str(clip.reason) for clip in rejects)
    doubts: Counter[str] = Counter()
    origins: Counter[str] = Counter()
    for index in shards:
        doubts.update(doubt for entry in index.entries for doubt in entry.doubts)
        origins.update(entry.landmarks_origin for entry in index.entries if entry.landmarks_origin)
    return Counts.of(splits, reasons, doubts, origins)


def _versions() -> dict[str, str]:
    """Return the versions of the libraries. A machine that only trains may lack some, and then they played no part."""
    versions = {}
    for name in _LIBRARIES:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions


def new_manifest(
    corpus: Corpus, settings: Settings, graph: Graph, shards: Sequence[ShardIndex], lost: Sequence[Lost]
) -> Manifest:
    """Return the manifest of a set that `graph` made from `corpus`. Within each split, the shards keep their order."""
    parents = [read_manifest(parent.location) for parent in corpus.parents]
    curations = [curation for parent in parents for curation in parent.curations]
    if corpus.curation:
        curations.append(corpus.curation)
    manifest = Manifest(
        settings=settings,
        versions=_versions(),
        models={model.name: model.sha256 for model in graph.models},
        corpus=corpus.layout,
        source_root=corpus.root,
        counts=count_clips(shards, lost),
        first_corpus=parents[0].first_corpus if parents else corpus.layout,
        curations=curations,
        columns=graph.columns,
        stages=[node.record for node in graph.nodes],
        shards=sorted((index.shard for index in shards), key=lambda shard: split_order(shard.split)),
    ).with_parents(corpus.parents)
    if corpus.curation:  # the pixels are as the parent's libraries and models made them
        return replace(manifest, corpus=parents[0].corpus, versions=parents[0].versions, models=parents[0].models)
    return manifest


def commit(
    out: str,
    manifest: Manifest,
    lost: Sequence[Lost],
    removals: Removals,
    exports: Sequence[str],
    engine: Engine,
    *,
    draw: Draw | None = None,
    leaks: Leaks | None = None,
    indexes: Sequence[ShardIndex] = (),
    opens_video: bool = True,
) -> list[str]:
    """Make `out` the set that `manifest` describes, bring its `exports` up to date, and return notes for the user.

    An earlier set in `out` still loads until the manifest is swapped in. Whatever a kill could leave half done is
    marked as unfinished before that. `draw` records how `--splits` assigned the clips. `leaks` are the overlaps between
    splits and `indexes` the shards', if they are known already. `opens_video` says whether the report may read the
    original videos.
    """
    before = find_manifest(out)
    manifest = removals.censored(manifest)
    export_plans = [plan_export(name, out, manifest, out, before) for name in exports]

    if removals:
        removals.save(out, is_unfinished=True)
    if before and before.fingerprint != manifest.fingerprint:
        clear_audit(out, manifest.shards)
    write_report(out, manifest, rejected(lost), leaks=leaks, indexes=indexes, opens_video=opens_video)
    write_lost(out, [clip for clip in lost if clip.split in manifest.counts.splits])
    write_croissant(out, manifest)
    saved_card = write_card(out, manifest)
    _write_draw(out, draw, removals)
    cleared_exports = [plan.delete_stale() for plan in export_plans]

    write_manifest(out, manifest)

    legacy.delete_leftovers(out, has_removals=bool(removals))
    _sweep(out, manifest, before)
    if removals:
        removals.save(out)
    for cleared in cleared_exports:
        cleared.write(engine)

    if not saved_card:
        return []
    warning = ", and may still name those who were removed" if removals else ""
    return [f"your edited README.md is now {saved_card}{warning}"]


def _write_draw(out: str, draw: Draw | None, removals: Removals) -> None:
    """Save the split assignment `draw`, or else the one saved before, without the names of removed signers."""
    location = storage.join(out, SPLITS)
    draw = draw or read_cached(location, Draw)
    if draw:
        write_record(location, replace(draw, splits=removals.censored_splits(draw.splits) or ""))


def _sweep(out: str, manifest: Manifest, before: Manifest | None) -> None:
    """Delete the jobs, the receipts and the shards that the committed set does not use, and nothing of the user's."""
    for folder in (receipts_folder(out), jobs_folder(out)):
        storage.remove_all(folder, lambda name: True)
    in_use = {shard.file for shard in manifest.shards}
    once_listed = {shard.file for shard in before.shards} if before else set()

    def is_unused_shard(name: str) -> bool:
        file = f"{DATA_FOLDER}/{name}"
        # No manifest lists a killed run's shards, which may hold removed clips. Their footers show that signreel wrote
        # them.
        return file not in in_use and (file in once_listed or is_shard(out, file))

    storage.remove_all(storage.join(out, DATA_FOLDER), is_unused_shard)
    for folder in (storage.join(out, WORK_FOLDER), out):
        storage.remove_half_written(folder)
