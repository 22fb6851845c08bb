"""`signreel scenes`: puts each clip's signer in front of other scenes, as one set for each variant."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from signreel import storage
from signreel.arguments import command
from signreel.backgrounds.choosing import (
    Choices,
    IndexList,
    by_class,
    find_collections,
    fingerprint_of,
    indexed,
    lists_in,
    read_index_list,
    replayed,
)
from signreel.backgrounds.drawing import Redraw, clips_with_repeats, drawn
from signreel.backgrounds.scene import Collection, SceneHashes, SceneImage
from signreel.backgrounds.scene_list import (
    SceneList,
    check_can_replay,
    check_has_clips,
    check_scenes,
    matte_change,
    mismatch,
    with_current_matte,
)
from signreel.datasets.corpus import read_corpus
from signreel.datasets.masks import find_masks
from signreel.datasets.record import ClipRecord, Corpus
from signreel.datasets.sheets import read_text
from signreel.errors import Shortfall, UsageError
from signreel.media.pictures import Coding
from signreel.options import MOST_VARIANTS, SCENE_PHOENIX, ScenesOptions
from signreel.pipeline.forecast import Forecast
from signreel.pipeline.run import NOT_SUBMITTED, Run, Target, check_can_work_on, held_set, locate_out
from signreel.pipeline.summary import Summary, TooManyRejects, doubt_lines
from signreel.sets.columns import PARTS
from signreel.sets.folder import REJECTS, REPORT, SCENE_LIST, WORK_FOLDER
from signreel.sets.ownership import SCENES_KIND, check_kind, owning
from signreel.sets.removals import Removals
from signreel.settings import MATTE_VERSIONS, Settings, Swap
from signreel.stages.crops import CutCrops
from signreel.stages.decode import Decode
from signreel.stages.graph import Graph, finding_stages
from signreel.stages.swap import SwapBackground
from signreel.transforms.runners import choose_runner
from signreel.wording import as_lines, byte_size, counted, shares, some, tally

_MOST_UNUSED_CHECKED = 2000


@dataclass(frozen=True)
class SceneCall:
    options: ScenesOptions
    index_lists: Sequence[IndexList] = ()
    replay: SceneList | None = None
    replay_location: str | None = None

    @classmethod
    def of(cls, options: ScenesOptions) -> "SceneCall":
        files = [
            f
            for at, entry in storage.located(options.list, "--list")
            for f in (lists_in(at) if entry.is_folder else [at])
        ]
        if files and (options.variants, options.seed) != (None, None):
            raise UsageError("--list says which scenes go where; leave out --variants and --seed")
        if len(files) == 1 and (text := read_text(files[0])).lstrip().startswith("{"):
            return cls(options, replay=SceneList.parse(text, files[0]), replay_location=files[0])
        lists = list(map(read_index_list, files))
        if len({each.variant for each in lists}) < len(lists) or len(lists) > MOST_VARIANTS:
            raise UsageError(f"--list takes up to {MOST_VARIANTS} lists, each with a name of its own")
        if options.preset and not (lists and all(each.split for each in lists)):
            raise UsageError(f"--preset {SCENE_PHOENIX} needs --list, with the folder of the published index lists")
        return cls(options, index_lists=lists)

    @property
    def is_drawn(self) -> bool:
        """Whether no list names the scenes."""
        return not self.replay and not self.index_lists

    def settings(self, collections: list[Collection]) -> Settings:
        has_masks, needs_png = self.options.masks is not None, self.options.layout == "frames"
        if self.replay:
            if not self.options.matte:
                check_can_replay(self.replay)
            settings = with_current_matte(self.replay.settings)
        else:
            matte = self.options.matte or ("masks" if has_masks else "person")
            swap = Swap(
                matte=matte,
                matte_version=MATTE_VERSIONS[matte],
                seed=(self.options.seed or 0) if self.is_drawn else None,
                backgrounds=fingerprint_of(by_class(collections)) if self.is_drawn else "listed",
                published_fit=any(each.split for each in self.index_lists),
                published_blend=self.options.preset is not None,
            )
            settings = Settings.for_scenes(swap, "png" if self.options.preset else "jpeg")
        assert settings.swap
        if self.options.matte not in (None, settings.swap.matte) or (
            self.options.preset and not settings.swap.published_blend
        ):
            raise UsageError("--list has other settings than --matte or --preset; leave those out")
        if has_masks != (settings.swap.matte == "masks"):
            raise UsageError(f"the {settings.swap.matte} matte {'takes no' if has_masks else 'needs'} --masks DIR")
        if needs_png and self.options.image_format not in (None, "png"):
            raise UsageError("--layout frames writes PNG files, as PHOENIX has; leave out --image-format")
        return settings.coded_as("png" if needs_png else self.options.image_format, self.options.quality)

    def choices(
        self, clips: list[ClipRecord], whole_corpus: list[ClipRecord], collections: list[Collection]
    ) -> dict[str, Choices]:
        """For each variant that has any of `clips`, their scenes. A draw may still hold repeats."""
        ids, splits = {clip.id for clip in clips}, {clip.split for clip in clips}
        if self.replay:
            chosen = {
                name: replayed((clip for clip in listed if clip.id in ids), collections)
                for name, listed in self.replay.variants.items()
            }
        elif self.index_lists:
            is_whole = len(clips) == len(whole_corpus)
            chosen = {
                each.variant: indexed(whole_corpus if each.split else _of(splits, whole_corpus), each, collections)
                for each in self.index_lists
                if is_whole or each.split in (None, *splits)
            }
        else:
            classes, numbers = by_class(collections), range(1, (self.options.variants or 1) + 1)
            chosen = {f"variant-{n}": drawn(clips, classes, self.options.seed or 0, n) for n in numbers}
        chosen = {name: {key: scene for key, scene in each.items() if key in ids} for name, each in chosen.items()}
        if not any(chosen.values()):
            raise UsageError("--list has none of the clips that were taken from SOURCE")
        return {name: each for name, each in chosen.items() if each}


def _of(splits: set[str], clips: list[ClipRecord]) -> list[ClipRecord]:
    return [clip for clip in clips if clip.split in splits]


class NotAsListed(Shortfall):
    """The sets were written, but their pixels are not those of the list."""


@dataclass(frozen=True)
class Scenes:
    """What a run of `scenes` made."""

    out: str  # as the caller named it
    variants: dict[str, Summary]
    notes: list[str]

    def __str__(self) -> str:
        lines, summaries = [], list(self.variants.values())
        for name, made in self.variants.items():
            counts, rejects = made.counts, storage.join(made.out, REJECTS)
            written = f"{counts.written:,} of {counted(counts.planned, 'clip')}, {byte_size(made.size_bytes)}"
            lines += [("set", f"{name}: {written}" + f"; {made.kept_clips:,} kept" * bool(made.kept_clips))]
            lines += [("", f"rejected: {tally(counts.rejects)}; see {rejects}" * bool(counts.rejected))]
            lines += doubt_lines(counts.doubts)
        notes = dict.fromkeys([*(note for made in summaries for note in made.findings.notes), *self.notes])
        seconds = sum((Counter(made.stage_seconds) for made in summaries), Counter[str]())
        has_any = any(made.counts.written for made in summaries)
        return as_lines(
            [
                ("source", summaries[0].findings.layout),
                *lines,
                ("time", f"{summaries[-1].seconds:,.1f} s"),
                ("spent on", shares(dict(seconds.most_common()))),
                *(("note", note) for note in notes),
                ("list", storage.join(self.out, SCENE_LIST) * has_any),
                ("report", f"{storage.join(summaries[0].out, REPORT)}{', and so on' * (len(summaries) > 1)}" * has_any),
            ]
        )


def _scenes_to_check(choices: dict[str, Choices], collections: list[Collection]) -> list[SceneImage]:
    """Return the chosen scenes, and a folder's other images too if they are few: another seed would draw them."""
    used = [scene for chosen in choices.values() for scene in chosen.values()]
    in_folders = [scene for each in collections if each.kind == "folder" for scene in each.scenes()]
    return used + in_folders if len(in_folders) <= _MOST_UNUSED_CHECKED else used


def _repeat_notes(choices: dict[str, Choices], hashes: SceneHashes, *, is_drawn: bool) -> list[str]:
    """Return a line that says why some clips have one picture in several variants, if any have."""
    repeated = clips_with_repeats(choices, hashes.picture_of)
    if not repeated:
        return []
    if not is_drawn:
        return [f"--list gives {counted(len(repeated), 'clip')} the same scene in several variants: {some(repeated)}"]
    pictures = {hashes.picture_of(scene) for chosen in choices.values() for scene in chosen.values()}
    has = f"--backgrounds has only {counted(len(pictures), 'different picture')} for {len(choices)} variants"
    return [f"{has}, so each clip gets the same scene more than once"]


def _copy_scenes(folder: str, used: dict[SceneImage, dict[str, str]]) -> None:
    """Copy them to a folder that any worker can reach, as an LMDB on this disk is not."""
    present = {entry.name for entry in storage.entries(folder)}
    for scene, stored in used.items():
        if stored["sha256"] not in present:
            storage.write_bytes(storage.join(folder, stored["sha256"]), scene.fetch())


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
        if cause := mismatch(call.replay, listed, choices, Removals.read(next(iter(sets.values())))):
            raise NotAsListed(cause, summary)
        if change := matte_change(call.replay):
            summary.notes.append(f"every clip has the listed scene and footage, but {change}")
        else:
            summary.notes.append("every clip has the listed pixels")
    return summary


def _read_source(call: SceneCall) -> tuple[Corpus, Corpus]:
    """The clips that are taken, and those that an index list's lines count through."""
    options, is_part = call.options, bool(call.options.split or call.options.limit)
    found, whole = read_corpus(options.source, options), replace(options, split=(), limit=None)
    if call.replay and not is_part:
        removals = Removals.from_any([], found.parents)
        check_has_clips(call.replay, {clip.id for clip in found.clips}, removals)
    check_can_work_on(found, options)
    return found, read_corpus(options.source, whole, finds_media=False) if call.index_lists and is_part else found


def _graph(root: str, settings: Settings, options: ScenesOptions, out: str, scenes: str, masks: str | None) -> Graph:
    """Its sets can have no motion, which would show the old background."""
    swap, coding = settings.swap, Coding.of(settings)
    assert swap
    swapping = SwapBackground(
        swap.matte, swap.matte_version, swap.published_fit, swap.published_blend, coding, scenes, masks
    )
    stages = [
        Decode(root, None),
        *finding_stages(settings),
        swapping,
        CutCrops(settings.crop_size, coding, from_frames=True),
    ]
    graph = Graph.of(
        stages,
        options,
        held_set(out),
        parts={name: PARTS[name] for name in PARTS if name != "motion"},
        default=["frames"],
    )
    if "frames" not in graph.keys:
        raise UsageError("scenes always keeps frames; add them to --keep")
    return graph


@command(ScenesOptions)
def scenes(options: ScenesOptions) -> Scenes | Forecast | str:
    """Make `out/<variant>` and `out/list.json`. The arguments are the command's options.

    Raises as `prepare` does, and NotAsListed if a replay gives other pixels than its list.
    """
    started, call, named = time.monotonic(), SceneCall.of(options), os.fspath(options.out)
    folder, collections = locate_out(options.out, options.source, options), find_collections(options.backgrounds)
    check_kind(folder, SCENES_KIND)
    settings = replace(call.settings(collections), crop_size=options.crop_size)
    masks = storage.locate(next(storage.located(options.masks, "--masks"))[0]) if options.masks else None
    choose_runner(options.beam_args).check_can_reach("--masks", filter(None, [masks]))
    found, whole = _read_source(call)
    choices = call.choices(found.clips, whole.clips, collections)
    hashes = SceneHashes()
    hashes.read_all(_scenes_to_check(choices, collections))
    if call.is_drawn:
        choices = Redraw(by_class(collections), options.seed or 0, hashes.picture_of).without_repeats(choices)
    found = replace(found, notes=found.notes + _repeat_notes(choices, hashes, is_drawn=call.is_drawn))
    stored = hashes.stored
    if call.replay:
        check_scenes(call.replay, choices, stored)
    chosen_clips = [clip for clip in found.clips if any(clip.id in each for each in choices.values())]
    its_masks, targets = find_masks(masks, found.root, chosen_clips) if masks else {}, []
    for name, chosen in choices.items():
        inputs = {
            key: {SwapBackground.name: {"scene": stored[s], "masks": its_masks.get(key)}} for key, s in chosen.items()
        }
        corpus = replace(found, clips=[clip for clip in found.clips if clip.id in chosen])
        targets.append(Target(storage.join(folder, name), storage.join(named, name), corpus, inputs))
    used = {scene: stored[scene] for chosen in choices.values() for scene in chosen.values()}
    with tempfile.TemporaryDirectory() as scratch:
        copies = scratch if options.dry_run else storage.join(folder, WORK_FOLDER, "scenes")
        graph = _graph(found.root, settings, options, targets[0].out, copies, masks)
        run = Run(
            "scenes",
            targets,
            settings,
            graph,
            options,
            models=options.models,
            exports=[options.layout],
            started=started,
        )
        if options.dry_run:
            _copy_scenes(copies, used)
            return run.forecast()
        with owning(folder, SCENES_KIND):
            _copy_scenes(copies, used)
            made = run.execute()
            storage.remove_tree(copies)
    return _finish(folder, named, dict(zip(choices, made, strict=True)), call, choices) if made else NOT_SUBMITTED
