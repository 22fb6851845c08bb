"""What `prepare` reads and which stages it runs, for the command and for the public transforms alike."""

from dataclasses import replace
from typing import Any

from signreel import storage
from signreel.datasets.box_tables import read_boxes
from signreel.datasets.corpus import read_corpus
from signreel.datasets.record import Corpus
from signreel.datasets.splits import Splitter
from signreel.errors import UsageError
from signreel.media.pictures import Coding
from signreel.options import JPEG_QUALITY, KeepOptions, ReadOptions
from signreel.sets.columns import PARTS
from signreel.sets.loading import load
from signreel.sets.manifest import Manifest, find_manifest
from signreel.settings import Settings
from signreel.stages.crops import CutCrops
from signreel.stages.decode import Decode
from signreel.stages.frames import CutFrames
from signreel.stages.graph import Graph, finding_stages
from signreel.stages.view import ChooseView
from signreel.vision.framing import frame_hand

Inputs = dict[str, dict[str, Any]]  # by clip id, and then by stage


def preparing_graph(
    root: str, settings: Settings, options: KeepOptions, held: Manifest | None = None, *, has_scene: bool = False
) -> Graph:
    is_native, coding = settings.view == "native", Coding.of(settings)
    stages = [
        Decode(root, settings.fps, has_scene),
        *finding_stages(settings),
        CutFrames(coding, is_native and coding.quality == JPEG_QUALITY),
        CutCrops(settings.crop_size, coding),
    ]
    # A set that is made from this one must not search swapped frames for faces, since a scene may have some.
    parts = {**PARTS, "frames": ("frames", "tubes")} if has_scene and is_native else PARTS
    return Graph.of(stages, options, held, parts=parts)


def _given_hands(hand_boxes: storage.PathLike, corpus: Corpus, scale: float) -> Inputs:
    ids = dict.fromkeys(clip.id for clip in corpus.clips)
    hands = read_boxes(hand_boxes, ids, "--hand-boxes")
    inputs = {each: {ChooseView.name: frame_hand(hands[each], scale)} for each in ids if each in hands}
    if len(inputs) < len(ids):
        corpus.notes.append(f"--hand-boxes has {len(inputs):,} of the clips; the palm detector looks in the others")
    return inputs


def read_source(
    source: storage.PathLike, options: ReadOptions, out: str | None = None
) -> tuple[Corpus, Settings, Graph, Inputs]:
    """`out` may hold a set already, whose draw and users' columns are then kept to."""
    settings = Settings.of(options, has_hand_boxes=options.hand_boxes is not None)
    splitter = Splitter.of(options.splits, options.split_by, out, pad=options.pad)
    corpus = read_corpus(source, options, labels=options.labels, splitter=splitter)
    parent = load(corpus.parent.location) if corpus.parent else None
    if parent and (before := parent.manifest.settings).swap:
        # It keeps the faces of its studio clips, and so the detector that found them.
        if options.face_detector not in (None, before.face_detector):
            raise UsageError(f"SOURCE keeps its studio clips' {before.face_detector} faces; leave out --face-detector")
        settings = replace(settings, face_detector=before.face_detector)
    held = find_manifest(out) if out else None
    has_scene = parent is not None and "scene" in parent.column_names
    inputs = _given_hands(options.hand_boxes, corpus, settings.hand_scale or 1) if options.hand_boxes else {}
    return corpus, settings, preparing_graph(corpus.root, settings, options, held, has_scene=has_scene), inputs
