"""Turns finished shards into a set."""

import importlib.metadata
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from signreel import storage
from signreel.datasets.record import Corpus, Draw
from signreel.reports.page import write_report
from signreel.sets.fates import Lost, Removals, rejected, write_lost
from signreel.sets.folder import DATA_FOLDER, SHARD_NAME, SPLITS, WORK_FOLDER, split_order
from signreel.sets.manifest import Counts, Curation, Manifest, read_manifest, write_manifest
from signreel.sets.metadata import write_card, write_croissant
from signreel.sets.shards import ShardIndex
from signreel.settings import Settings
from signreel.stages.graph import Graph
from signreel.storage.records import write_record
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


def _without_names(curation: Curation, removals: Removals) -> Curation:
    """A condition may have named a signer or a clip that has since been removed."""

    def withheld(quoted: re.Match[str]) -> str:
        name = quoted[1].replace("''", "'")
        return "'(removed)'" if removals.covers_signer(name) or removals.covers_id(name) else quoted[0]

    return replace(curation, where=curation.where and re.sub(r"'((?:[^']|'')*)'", withheld, curation.where))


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
    if removals:
        removals.save(out, is_unfinished=True)
        manifest = replace(manifest, curations=[_without_names(each, removals) for each in manifest.curations])
    write_report(out, manifest, rejected(lost), opens_video=opens_video)
    write_lost(out, [clip for clip in lost if clip.split in manifest.counts.splits])
    write_croissant(out, manifest)
    saved_card = write_card(out, manifest)
    if draw:
        write_record(storage.join(out, SPLITS), draw)
    exportings = [Exporting(name, out, manifest, out) for name in exports]
    for exporting in exportings:
        exporting.clear()
    write_manifest(out, manifest)
    _sweep(out, manifest)
    if removals:
        removals.save(out)
    for exporting in exportings:
        exporting.write(launch)
    return [f"your edited README.md is now {saved_card}"] if saved_card else []


def _sweep(out: str, manifest: Manifest) -> None:
    """Delete the jobs, and the shards that the committed set does not use, and nothing of the user's."""
    # Releases up to 0.3.0 kept their rows of PHOENIX's tables in `frames`.
    for folder in (receipts_folder(out), jobs_folder(out), storage.join(out, WORK_FOLDER, "frames")):
        storage.remove_all(folder, lambda name: True)
    storage.remove_all(storage.join(out, WORK_FOLDER), lambda name: False)
    shards = {shard.file for shard in manifest.shards}
    storage.remove_all(
        storage.join(out, DATA_FOLDER),
        lambda name: bool(SHARD_NAME.fullmatch(name)) and f"{DATA_FOLDER}/{name}" not in shards,
    )
    storage.remove_all(out, lambda name: False)  # only what a killed run left half written
