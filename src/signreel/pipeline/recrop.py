"""`signreel recrop` makes a set of another set's clips with new views, which it cuts from their originals.

A view is the region of the picture that a set stores. A clip's original is the recording that it came from.
"""

import os
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from signreel.arguments import PathLike, command
from signreel.datasets.box_tables import read_boxes
from signreel.datasets.originals import Originals, find_originals
from signreel.errors import UsageError
from signreel.options import KeepOptions, RecropOptions, RunOptions
from signreel.pipeline.forecast import Forecast
from signreel.pipeline.run import Run, check_can_work_on, held_set, locate_out, run_command
from signreel.pipeline.summary import Summary
from signreel.pipeline.target import Target
from signreel.sets.loading import Clips, load
from signreel.settings import BOXES_VIEW, Settings
from signreel.stages.inherit import ADDRESS, Inherit
from signreel.stages.recropping import recropping_graph
from signreel.stages.view import ChooseView
from signreel.transforms.runners import choose_runner
from signreel.vision.boxes import Box, Size, as_box, long_side, overlaps, whole_frame
from signreel.wording import counted, some

# A box that reaches outside the frame is padded at full resolution before it is shrunk, which takes memory. So a box
# may be at most this many times as long as the frame.
_MOST_BOX_TO_FRAME_RATIO = 4


@command(RecropOptions)
def recrop(options: RecropOptions) -> Summary | Forecast | str:
    """Make a set in `out` of the clips that the table `boxes` names. It raises as `prepare` does, for any reject."""
    clips = load(options.path)
    boxes = _read_mean_boxes(options.boxes, clips)
    originals = find_originals(clips, options.source_root, only=set(boxes))
    for clip_id, box in boxes.items():
        _check_fits(clip_id, box, originals.frame_sizes[clip_id])
    if len(boxes) < len(clips):
        originals.corpus.notes.append(f"BOXES has no box for {counted(len(clips) - len(boxes), 'clip')}, left out")
    run = recropping(
        clips,
        originals,
        {os.fspath(options.out): boxes},
        options,
        size=options.size,
        image_format=options.image_format,
        quality=options.quality,
        keep=options,
        models=options.models,
    )
    return run_command(run, options)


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
    """Return the run that makes a set in each folder of `boxes_by_out`, from one decoding of each original."""
    settings = _with_given_boxes(clips.manifest.settings, size).coded_as(image_format, quality)
    check_can_recrop(clips, originals, options)
    corpus = originals.corpus
    targets = []
    for out, boxes in boxes_by_out.items():
        inputs = {}
        for clip_id, (address, row_key) in originals.rows.items():
            inputs[clip_id] = {ADDRESS: address, Inherit.name: row_key, ChooseView.name: boxes[clip_id]}
        targets.append(Target(locate_out(out, clips.folder, options), out, corpus, inputs))

    graph = recropping_graph(clips, corpus.root, settings, keep or KeepOptions(), held_set(targets[0].out))
    if left_out := [name for name in clips.own_columns if name not in graph.keys]:
        names = " and ".join(left_out)
        corpus.notes.append(f"SET's {names} are left out; a column made from its frames needs its stage")
    return Run("recrop", targets, settings, graph, options, models=models)


def check_can_recrop(clips: Clips, originals: Originals, options: RunOptions) -> None:
    """Raise UsageError if the set's frames cannot be found again, or the runner's machines cannot reach them."""
    if any(curation.mixes_rates for curation in clips.manifest.curations):
        raise UsageError(f"{clips.folder} was merged from sets with different values of --fps; re-crop each of those")
    check_can_work_on(originals.corpus, options)
    choose_runner(options.beam_args).check_can_reach("SET", [clips.folder])


def _with_given_boxes(old: Settings, size: int | None) -> Settings:
    """Return the parent set's settings, changed so that given boxes choose the view."""
    return replace(
        old,
        view=BOXES_VIEW,
        size=size or old.size,
        hand_scale=None,
        has_hand_boxes=False,
        size_noise=0,
        position_noise=0,
    )


def _read_mean_boxes(table: PathLike, clips: Clips) -> dict[str, Box]:
    """Return each clip's box in the table, or the mean of its boxes if it has several."""
    ids = dict.fromkeys(clips.ids)
    boxes_by_id = read_boxes(table, ids, "BOXES")
    if unknown := [clip_id for clip_id in boxes_by_id if clip_id not in ids]:
        raise UsageError(f"BOXES has {counted(len(unknown), 'id')} that the set has not: {some(unknown)}")
    return {clip_id: as_box(boxes.mean(axis=0)) for clip_id, boxes in boxes_by_id.items()}


def _check_fits(clip_id: str, box: Box, frame_size: Size) -> None:
    width, height = frame_size
    frame = f"the {width}×{height} frame"
    if not overlaps(np.array(box), np.array(whole_frame(frame_size))).any():
        raise UsageError(f"the box of {clip_id!r} lies outside {frame}; BOXES is in the original's pixels")
    if long_side(box) > _MOST_BOX_TO_FRAME_RATIO * max(frame_size):
        raise UsageError(f"the box of {clip_id!r} is over {_MOST_BOX_TO_FRAME_RATIO} times as long as {frame}")
