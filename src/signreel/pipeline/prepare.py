"""`signreel prepare`: checks the call, reads the corpus and starts the run."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from signreel import storage
from signreel.arguments import check_choice
from signreel.clips.task import Given
from signreel.clips.work import Work
from signreel.datasets.box_tables import read_boxes
from signreel.datasets.corpus import read_corpus
from signreel.datasets.record import Corpus
from signreel.errors import UsageError
from signreel.pipeline.forecast import Forecast
from signreel.pipeline.options import RunKeywords, RunOptions
from signreel.pipeline.run import Run, Target
from signreel.pipeline.summary import Summary
from signreel.sets.manifest import read_manifest
from signreel.settings import DEFAULT_SIZE, FORMATS, Settings
from signreel.vision.hands import frame_hand
from signreel.weights import read_models


def _with_studio_faces(settings: Settings, corpus: Corpus, asked_detector: str | None) -> Settings:
    """A set made by `scenes` keeps the faces of its studio clips, and so the detector that found them."""
    before = corpus.parent and read_manifest(corpus.parent.location).settings
    if not (before and before.swap):
        return settings
    if asked_detector not in (None, before.face_detector):
        raise UsageError(f"SOURCE keeps its studio clips' {before.face_detector} faces; leave out --face-detector")
    return replace(settings, face_detector=before.face_detector)


def _given_hands(hand_boxes: storage.PathLike, corpus: Corpus, settings: Settings) -> dict[str, Given]:
    ids = dict.fromkeys(clip.id for clip in corpus.clips)
    hands = read_boxes(hand_boxes, ids, "--hand-boxes")
    given = {each: Given(box=frame_hand(hands[each], settings.hand_scale or 1)) for each in ids if each in hands}
    if len(given) < len(ids):
        corpus.notes.append(f"--hand-boxes has {len(given):,} of the clips; the palm detector looks in the others")
    return given


def prepare(
    source: storage.PathLike,
    out: storage.PathLike,
    *,
    corpus: str | None = None,
    source_root: storage.PathLike | None = None,
    split: str | Sequence[str] = (),
    limit: int | None = None,
    labels: str | None = None,
    splits: str | None = None,
    view: str | None = None,
    size: int = DEFAULT_SIZE,
    fps: float | None = None,
    preset: str | None = None,
    face_detector: str | None = None,
    image_format: str = "jpeg",
    format: str = "parquet",
    hand_boxes: storage.PathLike | None = None,
    hand_scale: float | None = None,
    size_noise: float = 0,
    position_noise: float = 0,
    models: storage.PathLike | None = None,
    **how: Unpack[RunKeywords],
) -> Summary | Forecast | str:
    """Prepare the clips in `source` as a set in `out`. The arguments are the command's options.

    Returns what the command prints: the Summary, or a dry run's Forecast. Raises UsageError for a wrong call, and
    TooManyRejects, which holds the summary, when too little was written.
    """
    started, options = time.monotonic(), RunOptions(**how)
    settings = Settings.resolve(
        view=view,
        size=size,
        fps=fps,
        preset=preset,
        face_detector=face_detector,
        image_format=image_format,
        labels=labels,
        splits=splits,
        hand_scale=hand_scale,
        has_hand_boxes=hand_boxes is not None,
        size_noise=size_noise,
        position_noise=position_noise,
    )
    check_choice("--format", format, FORMATS)
    folder = options.locate_out(out, source)
    found = read_corpus(
        source, layout=corpus, media_root=source_root, labels=labels, splits=splits, only_splits=split, limit=limit
    )
    options.check_can_work_on(found)
    settings = _with_studio_faces(settings, found, face_detector)
    given = _given_hands(hand_boxes, found, settings) if hand_boxes else {}
    work = Work("prepare", found.root, settings, read_models(settings, models))
    return Run([Target(folder, os.fspath(out), found, given)], work, options, started, copies=[format]).make_set()
