"""`signreel scenes`: puts each clip's signer in front of other scenes, as one set for each variant."""

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Unpack

from signreel import storage
from signreel.arguments import check_choice
from signreel.backgrounds.choosing import Choices, find_collections
from signreel.backgrounds.scene import Collection, SceneImage
from signreel.backgrounds.scene_list import SceneList
from signreel.clips.task import Given
from signreel.clips.work import Work
from signreel.datasets.corpus import read_corpus
from signreel.datasets.masks import find_masks
from signreel.datasets.record import Corpus
from signreel.errors import Shortfall
from signreel.pipeline import replay
from signreel.pipeline.forecast import Forecast
from signreel.pipeline.options import RunKeywords, RunOptions
from signreel.pipeline.run import Run, Target
from signreel.pipeline.scene_call import SceneCall
from signreel.pipeline.scenes_summary import Scenes
from signreel.pipeline.summary import Summary, TooManyRejects
from signreel.sets.columns import StoredScene
from signreel.sets.fates import Removals
from signreel.sets.folder import SCENE_LIST, WORK_FOLDER
from signreel.sets.ownership import check_kind, owning
from signreel.settings import SCENE_LAYOUTS
from signreel.weights import read_models

_KIND = "run of scenes"
_MOST_UNUSED_CHECKED = 2000


class NotAsListed(Shortfall):
    """The sets were written, but their pixels are not those of the list."""


def _read_scenes(choices: dict[str, Choices], collections: list[Collection]) -> dict[SceneImage, StoredScene]:
    """A folder's unused images are read too, if they are few: another seed would draw them."""
    folders = [scene for each in collections if each.kind == "folder" for scene in each.scenes()]
    used = [scene for chosen in choices.values() for scene in chosen.values()]
    wanted = list(dict.fromkeys(used + folders * (len(folders) <= _MOST_UNUSED_CHECKED)))
    with ThreadPoolExecutor(4) as threads:
        return dict(zip(wanted, threads.map(lambda scene: scene.read()[0], wanted), strict=True))


@contextmanager
def _staging(out: str, used: dict[SceneImage, StoredScene], *, dry_run: bool) -> Iterator[str]:
    """Own `out`, and copy the scenes to a folder that any worker can reach, as an LMDB on this disk is not."""
    with tempfile.TemporaryDirectory() if dry_run else owning(out, _KIND) as scratch:
        folder = scratch if isinstance(scratch, str) else storage.join(out, WORK_FOLDER, "scenes")
        present = {entry.name for entry in storage.entries(folder)}
        for scene, stored in used.items():
            if stored["sha256"] not in present:
                storage.write_bytes(storage.join(folder, stored["sha256"]), scene.fetch())
        yield folder
        storage.remove_tree(folder)


def _finish(out: str, named: str, made: dict[str, Summary], call: SceneCall, choices: dict[str, Choices]) -> Scenes:
    others = [e.name for e in storage.entries(out) if e.is_folder and e.name not in made and e.name != WORK_FOLDER]
    summary = Scenes(named, made, [f"{', '.join(others)}: left from before, and not in the list"] * bool(others))
    sets = {name: storage.join(out, name) for name, each in made.items() if each.counts.written}
    listed = SceneList.of(sets) if sets else None
    if listed and call.replay_location != storage.join(out, SCENE_LIST):
        listed.save(storage.join(out, SCENE_LIST))
    if failure := next((each.failure for each in made.values() if each.failure), None):
        raise TooManyRejects(failure, summary)
    if listed and call.replay:
        if cause := replay.mismatch(call.replay, listed, choices, Removals.read(next(iter(sets.values())))):
            raise NotAsListed(cause, summary)
        summary.notes.append("every clip has the listed pixels")
    return summary


def _target(out: str, named: str, name: str, found: Corpus, given: dict[str, Given]) -> Target:
    corpus = replace(found, clips=[clip for clip in found.clips if clip.id in given])
    return Target(storage.join(out, name), storage.join(named, name), corpus, given)


def scenes(
    source: storage.PathLike,
    out: storage.PathLike,
    *,
    backgrounds: storage.Paths,
    matte: str | None = None,
    masks: storage.PathLike | None = None,
    variants: int | None = None,
    seed: int | None = None,
    list: storage.Paths = (),
    preset: str | None = None,
    layout: str = "shards",
    image_format: str | None = None,
    corpus: str | None = None,
    source_root: storage.PathLike | None = None,
    split: str | Sequence[str] = (),
    limit: int | None = None,
    models: storage.PathLike | None = None,
    **how: Unpack[RunKeywords],
) -> Scenes | Forecast | str:
    """Make `out/<variant>` and `out/list.json`. The arguments are the command's options.

    Raises as `prepare` does, and NotAsListed if a replay gives other pixels than its list.
    """
    started, options, named = time.monotonic(), RunOptions(**how), os.fspath(out)
    check_choice("--layout", layout, SCENE_LAYOUTS)
    call = SceneCall(matte, variants, seed, preset, image_format).with_lists(list)
    folder, collections = options.locate_out(out, source), find_collections(backgrounds)
    check_kind(folder, _KIND)
    settings = call.settings(collections, has_masks=masks is not None, needs_png=layout == "frames")
    folders = {"masks": storage.locate(next(storage.located(masks, "--masks"))[0])} if masks else {}
    options.runner.check_can_reach("--masks", folders.values())

    found = whole = read_corpus(source, layout=corpus, media_root=source_root, only_splits=split, limit=limit)
    if call.index_lists and (split or limit):  # a line's meaning depends on the rows before it
        whole = read_corpus(source, layout=corpus, media_root=source_root, finds_media=False)
    if call.replay and not (split or limit):
        removals = Removals.read(found.parent.location) if found.parent else Removals()
        replay.check_has_clips(call.replay, {clip.id for clip in found.clips}, removals)
    options.check_can_work_on(found)
    choices = call.choices(found.clips, whole.clips, collections)
    stored = _read_scenes(choices, collections)
    if call.replay:
        replay.check_scenes(call.replay, choices, stored)
    chosen_clips = [clip for clip in found.clips if any(clip.id in each for each in choices.values())]
    its_masks = find_masks(folders["masks"], found.root, chosen_clips) if masks else {}

    def given(clip_id: str, scene: SceneImage) -> Given:
        return Given(scene=stored[scene], masks=its_masks[clip_id]) if masks else Given(scene=stored[scene])

    targets = [
        _target(folder, named, name, found, {clip_id: given(clip_id, scene) for clip_id, scene in chosen.items()})
        for name, chosen in choices.items()
    ]
    weights = read_models(settings, models)
    used = {scene: stored[scene] for chosen in choices.values() for scene in chosen.values()}
    with _staging(folder, used, dry_run=options.dry_run) as folders["scenes"]:
        work = Work("scenes", found.root, settings, weights, folders)
        made = Run(targets, work, options, started, copies=[layout]).make_sets()
    if isinstance(made, Forecast | str):
        return made
    return _finish(folder, named, dict(zip(choices, made, strict=True)), call, choices)
