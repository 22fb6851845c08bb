"""Turns finished shards into a set."""

import importlib.metadata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from signreel import storage
from signreel.datasets.record import Corpus, Draw
from signreel.reports.page import write_report
from signreel.sets.fates import Lost, rejected, write_lost
from signreel.sets.folder import DATA_FOLDER, NOTED_SETTINGS, SPLITS, WORK_FOLDER, split_order
from signreel.sets.manifest import Counts, Manifest, find_manifest, read_manifest, write_manifest
from signreel.sets.metadata import write_card, write_croissant
from signreel.sets.removals import Removals
from signreel.sets.shards import ShardIndex, is_shard
from signreel.settings import Settings
from signreel.stages.graph import Graph
from signreel.storage.records import read_cached, write_record
from signreel.transforms.exporting import Exporting, Launcher, in_this_process
from signreel.transforms.jobs import jobs_folder, receipts_folder

_LIBRARIES = ("signreel", "apache-beam", "av", "numba", "numpy", "pyarrow", "ai-edge-litert")


def count(shards: Sequence[ShardIndex], lost: Sequence[Lost]) -> Counts:
    rejects = rejected(lost)
    names = sorted({*(index.shard.split for index in shards), *(clip.split for clip in rejects)}, key=split_order)
    splits = {name: {"written": 0, "rejected": 0, "frames": 0} for name in names}
    for shard in (index.shard for index in shards):
        splits[shard.split]["written"] += shard.clips
        splits[shard.split]["frames"] += shard.frames
    for clip in rejects:
        splits[clip.split]["rejected"] += 1
    doubts = Counter(doubt for index in shards for entry in index.entries for doubt in entry.doubts)
    return Counts.of(splits, Counter(str(clip.reason) for clip in rejects), doubts)


def describe(
    corpus: Corpus, settings: Settings, graph: Graph, shards: Sequence[ShardIndex], lost: Sequence[Lost]
) -> Manifest:
    """Within a split, shards keep their order."""
    parents = [read_manifest(parent.location) for parent in corpus.parents]
    manifest = Manifest(
        settings=settings,
        versions={name: importlib.metadata.version(name) for name in _LIBRARIES},
        models={model.name: model.sha256 for model in graph.models},
        corpus=corpus.layout,
        source_root=corpus.root,
        parent=corpus.parent,
        counts=count(shards, lost),
        first_corpus=parents[0].first_corpus if parents else corpus.layout,
        merged=corpus.merged,
        curations=[*(each for parent in parents for each in parent.curations), *filter(None, [corpus.curation])],
        columns=graph.columns,
        stages=[stage.record for stage in graph.stages],
        shards=sorted((index.shard for index in shards), key=lambda shard: split_order(shard.split)),
    )
    if corpus.curation:  # its pixels are as its parent's libraries and models made them
        return replace(manifest, corpus=parents[0].corpus, versions=parents[0].versions, models=parents[0].models)
    return manifest


def commit(
    out: str,
    manifest: Manifest,
    lost: Sequence[Lost],
    removals: Removals,
    exports: Sequence[str],
    launch: Launcher = in_this_process,
    *,
    draw: Draw | None = None,
    opens_video: bool = True,
) -> list[str]:
    """Until the manifest is swapped in, an earlier set in `out` still loads. Returns notes for the user."""
    before = find_manifest(out)
    manifest = removals.censored(manifest)
    exportings = [Exporting(name, out, manifest, out, before) for name in exports]
    if removals:
        removals.save(out, is_unfinished=True)
    write_report(out, manifest, rejected(lost), opens_video=opens_video)
    write_lost(out, [clip for clip in lost if clip.split in manifest.counts.splits])
    write_croissant(out, manifest)
    saved_card = write_card(out, manifest)
    if draw := draw or read_cached(storage.join(out, SPLITS), Draw):
        write_record(storage.join(out, SPLITS), replace(draw, splits=removals.censored_splits(draw.splits) or ""))
    for exporting in exportings:
        exporting.clear()
    write_manifest(out, manifest)
    _sweep(out, manifest, before)
    if removals:
        storage.remove(storage.join(out, NOTED_SETTINGS))  # releases up to 0.4.0 noted --splits there
        removals.save(out)
    for exporting in exportings:
        exporting.write(launch)
    if not saved_card:
        return []
    warning = ", and may still name those who were removed" if removals else ""
    return [f"your edited README.md is now {saved_card}{warning}"]


def _sweep(out: str, manifest: Manifest, before: Manifest | None) -> None:
    """Delete the jobs, and the shards that the committed set does not use, and nothing of the user's."""
    # Releases up to 0.3.0 kept their rows of PHOENIX's tables in `frames`.
    for folder in (receipts_folder(out), jobs_folder(out), storage.join(out, WORK_FOLDER, "frames")):
        storage.remove_all(folder, lambda name: True)
    storage.remove_all(storage.join(out, WORK_FOLDER), lambda name: False)
    in_use = {shard.file for shard in manifest.shards}
    once_listed = {shard.file for shard in before.shards} if before else set()

    def is_unused_shard(name: str) -> bool:
        file = f"{DATA_FOLDER}/{name}"
        # No manifest lists a killed run's shards, which may hold removed clips. Their footers say whose they are.
        return file not in in_use and (file in once_listed or is_shard(out, file))

    storage.remove_all(storage.join(out, DATA_FOLDER), is_unused_shard)
    storage.remove_all(out, lambda name: False)  # only what a killed run left half written
