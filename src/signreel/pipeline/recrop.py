"""`signreel recrop`: a set's clips with new views, cut from their originals."""

import os
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Unpack

import numpy as np

from signreel import storage
from signreel.clips.task import Given
from signreel.clips.work import Work
from signreel.datasets.box_tables import read_boxes
from signreel.datasets.originals import Originals, find_originals
from signreel.errors import UsageError
from signreel.pipeline.forecast import Forecast
from signreel.pipeline.options import RunKeywords, RunOptions
from signreel.pipeline.run import Run, Target
from signreel.pipeline.summary import Summary
from signreel.sets.loading import Clips, load
from signreel.settings import BOXES_VIEW
from signreel.vision.boxes import Box, Size, as_box, long_side, overlaps, whole_frame
from signreel.wording import counted, some

_MOST_FRAME_SIDES = 4  # a box is padded before it is shrunk


def check_can_recrop(clips: Clips, originals: Originals, options: RunOptions) -> None:
    options.check_can_work_on(originals.corpus)
    options.runner.check_can_reach("SET", [clips.folder])


def recropping(
    clips: Clips,
    originals: Originals,
    boxes_by_out: Mapping[str, Mapping[str, Box]],
    size: int | None,
    options: RunOptions,
) -> Run:
    """The run that makes a set in each out, from one decoding of each original."""
    old, corpus = clips.manifest.settings, originals.corpus
    settings = replace(
        old,
        view=BOXES_VIEW,
        size=old.size if size is None else size,
        hand_scale=None,
        has_hand_boxes=False,
        size_noise=0,
        position_noise=0,
    )
    check_can_recrop(clips, originals, options)
    targets = []
    for out, boxes in boxes_by_out.items():
        given = {clip.id: Given(box=boxes[clip.id], row=originals.rows[clip.id]) for clip in corpus.clips}
        targets.append(Target(options.locate_out(out, clips.folder), out, corpus, given))
    return Run(targets, Work("recrop", corpus.root, settings, {}, {"set": clips.folder}), options, time.monotonic())


def _check_fits(clip_id: str, box: Box, frame_size: Size) -> None:
    frame = "the {}×{} frame".format(*frame_size)
    if not overlaps(np.array(box), np.array(whole_frame(frame_size))).any():
        raise UsageError(f"the box of {clip_id!r} lies outside {frame}; BOXES is in the original's pixels")
    if long_side(box) > _MOST_FRAME_SIDES * max(frame_size):
        raise UsageError(f"the box of {clip_id!r} is over {_MOST_FRAME_SIDES} times as long as {frame}")


def recrop(
    path: storage.PathLike,
    boxes: storage.PathLike,
    out: storage.PathLike,
    *,
    size: int | None = None,
    source_root: storage.Paths = (),
    **how: Unpack[RunKeywords],
) -> Summary | Forecast | str:
    """Make a set in `out` of the clips that the table `boxes` names. It raises as `prepare` does, for any reject."""
    options, clips = RunOptions(**{"max_rejects": 0, **how}), load(path)  # type: ignore[arg-type]
    ids = dict.fromkeys(clips.ids)
    chosen = {clip_id: as_box(its.mean(axis=0)) for clip_id, its in read_boxes(boxes, ids, "BOXES").items()}
    if unknown := [clip_id for clip_id in chosen if clip_id not in ids]:
        raise UsageError(f"BOXES has {counted(len(unknown), 'id')} that the set has not: {some(unknown)}")
    originals = find_originals(clips, source_root, only=set(chosen))
    for clip_id, box in chosen.items():
        _check_fits(clip_id, box, originals.frame_sizes[clip_id])
    if len(chosen) < len(clips):
        originals.corpus.notes.append(f"BOXES has no box for {counted(len(clips) - len(chosen), 'clip')}, left out")
    return recropping(clips, originals, {os.fspath(out): chosen}, size, options).make_set()
