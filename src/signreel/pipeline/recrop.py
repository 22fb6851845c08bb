"""`signreel recrop`: a set's clips with new views, cut from their originals."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from signreel.arguments import PathLike, command
from signreel.datasets.box_tables import read_boxes
from signreel.datasets.originals import Originals, find_originals
from signreel.errors import UsageError
from signreel.media.pictures import Coding
from signreel.options import KeepOptions, RecropOptions, RunOptions
from signreel.pipeline.forecast import Forecast
from signreel.pipeline.run import Run, Target, check_can_work_on, held_set, locate_out, run_command
from signreel.pipeline.summary import Summary
from signreel.sets.columns import PARTS, TABLE_COLUMNS, Column
from signreel.sets.loading import Clips, load
from signreel.sets.manifest import Manifest
from signreel.settings import BOXES_VIEW, Settings
from signreel.stages.crops import CutCrops
from signreel.stages.decode import ADDRESS, Inherit
from signreel.stages.frames import CutFrames
from signreel.stages.graph import Graph, finding_stages
from signreel.stages.landmarks import FindLandmarks
from signreel.stages.user import user_stages
from signreel.stages.view import ChooseView
from signreel.transforms.runners import choose_runner
from signreel.vision.boxes import Box, Size, as_box, long_side, overlaps, whole_frame
from signreel.wording import counted, some

_MOST_FRAME_SIDES = 4  # a box is padded before it is shrunk


def check_can_recrop(clips: Clips, originals: Originals, options: RunOptions) -> None:
    check_can_work_on(originals.corpus, options)
    choose_runner(options.beam_args).check_can_reach("SET", [clips.folder])


def _table_columns_behind(columns: list[Column], manifest: Manifest) -> list[str]:
    """Return the label, signer, split and extra, as far as the stages that made `columns` read them."""
    names = {column.name for column in columns}
    for stage in reversed(manifest.stages):
        if names.intersection(stage.writes):
            names.update(stage.reads)
    return [name for name in TABLE_COLUMNS if name in names and name != "id"]


def _graph(clips: Clips, originals: Originals, settings: Settings, keep: KeepOptions, out: str) -> Graph:
    """All that the old view did not decide is inherited."""
    manifest, remade = clips.manifest, {*ChooseView.writes, *CutFrames.writes}
    coding, old_coding = Coding.of(settings), Coding.of(manifest.settings)
    for stage in manifest.stages:
        remade.update(stage.writes if remade.intersection(stage.reads) else ())
    remade.update(["crops"] * (coding != old_coding) + ["motion"] * (coding.is_video != old_coding.is_video))
    remade.update(TABLE_COLUMNS, ["doubts"], *(stage.writes for stage in user_stages(keep.stages)))
    if "landmarks" not in clips.column_names:  # if it kept only the crops that they led to
        remade.update(FindLandmarks.writes)
    if "tubes" not in clips.column_names:  # landmarks need them, and the stored motion is too coarse to find them by
        remade.add("motion")
    inherited = [column for column in clips.stored_columns if column.name not in remade]
    is_early = manifest.versions["signreel"] in ("0.1.0", "0.2.0", "0.3.0")
    motion, faces, view, landmarks = finding_stages(settings)
    lacking = [motion, faces, landmarks, CutCrops(settings.crop_size, coding)]
    stages = [
        Inherit(
            originals.corpus.root,
            settings.fps,
            parent=clips.folder,
            inherited=inherited,
            is_early=is_early,
            reads=_table_columns_behind(inherited, manifest),
        ),
        view,
        CutFrames(coding, keeps_files=False),
        *(stage for stage in lacking if {column.name for column in inherited}.isdisjoint(stage.writes)),
    ]
    parts = {**PARTS, "motion": ("motion", "view_box")}
    return Graph.of(stages, keep, held_set(out), parts=parts, default=["frames", *parts.keys() & clips.column_names])


def recropping(
    clips: Clips,
    originals: Originals,
    boxes_by_out: Mapping[str, Mapping[str, Box]],
    options: RunOptions,
    *,
    size: int | None = None,
    image_format: str | None = None,
    quality: int | None = None,
    keep: KeepOptions | None = None,
    models: PathLike | None = None,
) -> Run:
    """The run that makes a set in each out, from one decoding of each original."""
    old, corpus, targets = clips.manifest.settings, originals.corpus, []
    unused: dict[str, Any] = {"hand_scale": None, "has_hand_boxes": False, "size_noise": 0, "position_noise": 0}
    settings = replace(old, view=BOXES_VIEW, size=size or old.size, **unused).coded_as(image_format, quality)
    check_can_recrop(clips, originals, options)
    for out, boxes in boxes_by_out.items():
        inputs = {
            clip_id: {ADDRESS: address, Inherit.name: key, ChooseView.name: boxes[clip_id]}
            for clip_id, (address, key) in originals.rows.items()
        }
        targets.append(Target(locate_out(out, clips.folder, options), out, corpus, inputs))
    graph = _graph(clips, originals, settings, keep or KeepOptions(), targets[0].out)
    if left := [name for name in clips.own_columns if name not in graph.keys]:
        corpus.notes.append(f"SET's {' and '.join(left)} are left out; a column made from its frames needs its stage")
    return Run("recrop", targets, settings, graph, options, models=models)


def _check_fits(clip_id: str, box: Box, frame_size: Size) -> None:
    frame = "the {}×{} frame".format(*frame_size)
    if not overlaps(np.array(box), np.array(whole_frame(frame_size))).any():
        raise UsageError(f"the box of {clip_id!r} lies outside {frame}; BOXES is in the original's pixels")
    if long_side(box) > _MOST_FRAME_SIDES * max(frame_size):
        raise UsageError(f"the box of {clip_id!r} is over {_MOST_FRAME_SIDES} times as long as {frame}")


@command(RecropOptions)
def recrop(options: RecropOptions) -> Summary | Forecast | str:
    """Make a set in `out` of the clips that the table `boxes` names. It raises as `prepare` does, for any reject."""
    clips = load(options.path)
    ids = dict.fromkeys(clips.ids)
    chosen = {clip_id: as_box(its.mean(axis=0)) for clip_id, its in read_boxes(options.boxes, ids, "BOXES").items()}
    if unknown := [clip_id for clip_id in chosen if clip_id not in ids]:
        raise UsageError(f"BOXES has {counted(len(unknown), 'id')} that the set has not: {some(unknown)}")
    originals = find_originals(clips, options.source_root, only=set(chosen))
    for clip_id, box in chosen.items():
        _check_fits(clip_id, box, originals.frame_sizes[clip_id])
    if len(chosen) < len(clips):
        originals.corpus.notes.append(f"BOXES has no box for {counted(len(clips) - len(chosen), 'clip')}, left out")
    boxes = {os.fspath(options.out): chosen}
    run = recropping(
        clips,
        originals,
        boxes,
        options,
        size=options.size,
        image_format=options.image_format,
        quality=options.quality,
        keep=options,
        models=options.models,
    )
    return run_command(run, options)
