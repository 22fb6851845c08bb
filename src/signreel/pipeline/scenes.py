"""`signreel scenes` puts each clip's signer in front of other scenes, and makes one set for each variant.

A scene is a background picture, and a variant gives each clip one scene. The scenes are drawn at random, or named by
published index lists, or replayed from the list.json in which an earlier run recorded its choices.
"""

import os
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from signreel import storage
from signreel.arguments import command
from signreel.backgrounds.choosing import Choices, by_class, find_collections
from signreel.backgrounds.drawing import Redraw, clips_with_repeats
from signreel.backgrounds.scene import Collection, SceneHashes, SceneImage
from signreel.backgrounds.scene_list import SceneList, check_has_clips, check_scenes, matte_change, mismatch
from signreel.datasets.corpus import read_corpus
from signreel.datasets.masks import find_masks
from signreel.datasets.record import Corpus, are_landmark_files
from signreel.errors import Shortfall, UsageError
from signreel.options import ScenesOptions
from signreel.pipeline.forecast import Forecast
from signreel.pipeline.run import NOT_SUBMITTED, Run, check_can_work_on, held_set, locate_out
from signreel.pipeline.scene_source import SceneSource
from signreel.pipeline.summary import Summary, TooManyRejects, doubt_lines, time_shares
from signreel.pipeline.target import Target
from signreel.sets.folder import REJECTS, REPORT, SCENE_LIST, WORK_FOLDER
from signreel.sets.ownership import SCENES_KIND, check_kind, owning
from signreel.sets.removals import Removals
from signreel.stages.annotations import KeepAnnotations
from signreel.stages.base import BuiltInStage
from signreel.stages.graph import Graph
from signreel.stages.keeping import graph_keeping, refuse_original
from signreel.stages.node import built_in_node
from signreel.stages.swap import SwapBackground, swapping_stages
from signreel.stages.user import user_nodes
from signreel.transforms.runners import choose_runner
from signreel.wording import as_lines, byte_size, counted, some, tally

_MOST_UNUSED_CHECKED = 2000  # a folder with no more images than this has all of them checked, even unused ones

StoredScenes = Mapping[SceneImage, dict[str, str]]  # each scene as the `scene` column stores it


class NotAsListed(Shortfall):
    """The sets were written, but their pixels are not those of the list."""


@dataclass(frozen=True)
class Scenes:
    """Says what a run of `scenes` made."""

    out: str  # as the caller named it
    variants: dict[str, Summary]
    notes: list[str]

    def __str__(self) -> str:
        summaries = list(self.variants.values())
        lines = [("source", summaries[0].findings.layout)]
        for name, summary in self.variants.items():
            lines += _variant_lines(name, summary)

        notes = [note for summary in summaries for note in summary.findings.notes]
        lines.append(("time", f"{summaries[-1].seconds:,.1f} s"))
        lines.append(("spent on", time_shares(summaries)))
        lines += [("note", note) for note in dict.fromkeys(notes + self.notes)]

        if any(summary.counts.written for summary in summaries):
            more = ", and so on" if len(summaries) > 1 else ""
            lines.append(("list", storage.join(self.out, SCENE_LIST)))
            lines.append(("report", storage.join(summaries[0].out, REPORT) + more))
        return as_lines(lines)

    __repr__ = __str__  # for notebooks


def _variant_lines(name: str, summary: Summary) -> list[tuple[str, str]]:
    counts = summary.counts
    written = f"{counts.written:,} of {counted(counts.planned, 'clip')}, {byte_size(summary.size_bytes)}"
    kept = f"; {summary.kept_clips:,} kept" if summary.kept_clips else ""
    lines = [("set", f"{name}: {written}{kept}")]
    if counts.rejected:
        lines.append(("", f"rejected: {tally(counts.rejects)}; see {storage.join(summary.out, REJECTS)}"))
    return [*lines, *doubt_lines(counts.doubts)]


@command(ScenesOptions)
def scenes(options: ScenesOptions) -> Scenes | Forecast | str:
    """Make `out/<variant>` and `out/list.json`. The arguments are the command's options.

    It raises as `prepare` does, and raises NotAsListed if a replay gives other pixels than its list.
    """
    started = time.monotonic()
    source = SceneSource.of(options)
    out = locate_out(options.out, options.source, options)
    collections = find_collections(options.backgrounds)
    check_kind(out, SCENES_KIND)
    settings = source.settings(collections)
    masks_folder = _locate_masks(options)
    corpus, whole_corpus = _read_source(source)

    choices, stored, notes = _choose(source, corpus, whole_corpus, collections)
    corpus = replace(corpus, notes=corpus.notes + notes)
    targets = _targets(out, os.fspath(options.out), corpus, choices, stored, masks_folder)

    with tempfile.TemporaryDirectory() as scratch:
        scenes_folder = scratch if options.dry_run else storage.join(out, WORK_FOLDER, "scenes")
        stages = swapping_stages(corpus.root, settings, scenes_folder, masks_folder)
        if corpus.has_annotations:
            stages.append(KeepAnnotations())
        graph = _graph(stages, corpus.root, options, targets[0].out)
        exports = [options.layout]
        run = Run("scenes", targets, settings, graph, options, models=options.models, exports=exports, started=started)
        if options.dry_run:
            _copy_scenes(choices, stored, scenes_folder)
            return run.forecast()
        with owning(out, SCENES_KIND):
            _copy_scenes(choices, stored, scenes_folder)
            summaries = run.execute()
            storage.remove_tree(scenes_folder)
    if not summaries:
        return NOT_SUBMITTED
    return _finish(out, dict(zip(choices, summaries, strict=True)), source, choices)


def _locate_masks(options: ScenesOptions) -> str | None:
    if not options.masks:
        return None
    location, _ = next(storage.located(options.masks, "--masks"))
    folder = storage.locate(location)
    choose_runner(options.beam_args).check_can_reach("--masks", [folder])
    return folder


def _read_source(source: SceneSource) -> tuple[Corpus, Corpus]:
    """Return the selected clips, and the clips that an index list's lines refer to, which may be more."""
    options = source.options
    is_part = bool(options.split or options.limit)
    corpus = read_corpus(options.source, options)
    if are_landmark_files(corpus.clips):
        raise UsageError("SOURCE has landmark files, which have no background to swap")
    if source.replay and not is_part:
        removals = Removals.from_any([], corpus.parents)
        check_has_clips(source.replay, {clip.id for clip in corpus.clips}, removals)
    check_can_work_on(corpus, options)
    if not (source.index_lists and is_part):
        return corpus, corpus
    return corpus, read_corpus(options.source, replace(options, split=(), limit=None), finds_media=False)


def _choose(
    source: SceneSource, corpus: Corpus, whole_corpus: Corpus, collections: list[Collection]
) -> tuple[dict[str, Choices], StoredScenes, list[str]]:
    """Return each variant's scene for each clip, those scenes as a set stores them, and notes for the user."""
    choices = source.choices(corpus.clips, whole_corpus.clips, collections)
    hashes = SceneHashes()
    hashes.read_all(_scenes_to_check(choices, collections))
    if source.is_drawn:
        redraw = Redraw(by_class(collections), source.options.seed or 0, hashes.picture_of)
        choices = redraw.without_repeats(choices)
    notes = _repeat_notes(choices, hashes, is_drawn=source.is_drawn)
    if source.replay:
        check_scenes(source.replay, choices, hashes.stored)
    return choices, hashes.stored, notes


def _chosen_scenes(choices: dict[str, Choices]) -> list[SceneImage]:
    """Return every scene that some variant gives to some clip, each once."""
    return list(dict.fromkeys(scene for of_variant in choices.values() for scene in of_variant.values()))


def _scenes_to_check(choices: dict[str, Choices], collections: list[Collection]) -> list[SceneImage]:
    """Return the chosen scenes, and a folder's other images too if they are few: another seed might pick them."""
    folders = [collection for collection in collections if collection.kind == "folder"]
    in_folders = [scene for folder in folders for scene in folder.scenes()]
    if len(in_folders) > _MOST_UNUSED_CHECKED:
        return _chosen_scenes(choices)
    return _chosen_scenes(choices) + in_folders


def _repeat_notes(choices: dict[str, Choices], hashes: SceneHashes, *, is_drawn: bool) -> list[str]:
    """Return a line that says why some clips have one picture in several variants, if any have."""
    repeated = clips_with_repeats(choices, hashes.picture_of)
    if not repeated:
        return []
    if not is_drawn:
        return [f"--list gives {counted(len(repeated), 'clip')} the same scene in several variants: {some(repeated)}"]
    pictures = set(map(hashes.picture_of, _chosen_scenes(choices)))
    has = f"--backgrounds has only {counted(len(pictures), 'different picture')} for {len(choices)} variants"
    return [f"{has}, so each clip gets the same scene more than once"]


def _targets(
    out: str, out_as_named: str, corpus: Corpus, choices: dict[str, Choices], stored: StoredScenes, masks: str | None
) -> list[Target]:
    """Return a set to make for each variant. `masks` is the folder of the user's own masks, if they gave one."""
    chosen_ids = set().union(*choices.values())
    chosen_clips = [clip for clip in corpus.clips if clip.id in chosen_ids]
    masks_by_id = find_masks(masks, corpus.root, chosen_clips) if masks else {}
    targets = []
    for name, scene_by_id in choices.items():
        inputs = {}
        for clip_id, scene in scene_by_id.items():
            inputs[clip_id] = {SwapBackground.name: {"scene": stored[scene], "masks": masks_by_id.get(clip_id)}}
        of_variant = replace(corpus, clips=[clip for clip in corpus.clips if clip.id in scene_by_id])
        targets.append(Target(storage.join(out, name), storage.join(out_as_named, name), of_variant, inputs))
    return targets


def _graph(stages: list[BuiltInStage], root: str, options: ScenesOptions, first_out: str) -> Graph:
    """Return the graph of `scenes`. It offers neither `motion` nor `original`, which show the old background."""
    held = held_set(first_out)
    given = user_nodes(options.stages, [column.name for column in held.columns] if held else [])
    refuse_original(given, "which would show the old background; read 'frames', which scenes keeps at full size")
    offered = [built_in_node(stage) for stage in stages]
    graph = graph_keeping(options.keep, offered, given, default=["frames"], root=root, held=held, barred=["motion"])
    if "frames" not in graph.keys:
        raise UsageError("scenes always keeps frames; add them to --keep")
    return graph


def _copy_scenes(choices: dict[str, Choices], stored: StoredScenes, folder: str) -> None:
    """Copy the chosen scenes to a folder that every worker can reach, unlike a local LMDB database."""
    present = {entry.name for entry in storage.entries(folder)}
    for scene in _chosen_scenes(choices):
        name = stored[scene]["sha256"]
        if name not in present:
            storage.write_bytes(storage.join(folder, name), scene.fetch())


def _finish(out: str, summaries: dict[str, Summary], source: SceneSource, choices: dict[str, Choices]) -> Scenes:
    """Write list.json and return the result. Raise for too many rejects, or if a replay gave other pixels."""
    result = Scenes(os.fspath(source.options.out), summaries, _leftover_notes(out, summaries))
    sets = {name: storage.join(out, name) for name, summary in summaries.items() if summary.counts.written}
    scene_list = SceneList.of(sets) if sets else None
    list_location = storage.join(out, SCENE_LIST)
    if scene_list and source.replay_location != list_location:
        scene_list.save(list_location)

    for summary in summaries.values():
        if summary.failure:
            raise TooManyRejects(summary.failure, result)

    if scene_list and source.replay:
        removals = Removals.read(next(iter(sets.values())))
        if cause := mismatch(source.replay, scene_list, choices, removals):
            raise NotAsListed(cause, result)
        if change := matte_change(source.replay):
            result.notes.append(f"every clip has the listed scene and footage, but {change}")
        else:
            result.notes.append("every clip has the listed pixels")
    return result


def _leftover_notes(out: str, summaries: dict[str, Summary]) -> list[str]:
    """Return a note on the folders in `out` that this run did not write, if there are any."""
    folders = [entry.name for entry in storage.entries(out) if entry.is_folder]
    leftovers = [name for name in folders if name not in summaries and name != WORK_FOLDER]
    return [f"{', '.join(leftovers)}: left from before, and not in the list"] if leftovers else []
