"""Work out what `prepare` reads and which stages it runs, for the command and for the public transforms alike."""

from dataclasses import dataclass, replace
from typing import Any

from signreel import storage
from signreel.datasets.box_tables import read_boxes
from signreel.datasets.corpus import read_corpus
from signreel.datasets.record import Corpus, are_landmark_files
from signreel.datasets.splits import Splitter
from signreel.errors import UsageError
from signreel.options import KeepOptions, ReadOptions
from signreel.sets.loading import load
from signreel.sets.manifest import Manifest, find_manifest
from signreel.settings import Settings, listed_names
from signreel.stages.annotations import KeepAnnotations
from signreel.stages.base import BuiltInStage
from signreel.stages.decode import Decode
from signreel.stages.graph import Graph
from signreel.stages.imported import ImportLandmarks
from signreel.stages.keeping import graph_keeping, refuse_original
from signreel.stages.node import built_in_node
from signreel.stages.registry import built_in_stages
from signreel.stages.user import user_nodes
from signreel.stages.view import ChooseView
from signreel.vision.framing import frame_hand

_DEFAULT_KEEP = ("frames", "motion")
_NO_PICTURES = "landmark files have no pictures"


@dataclass(frozen=True)
class Preparation:
    """Holds the clips that are to be prepared, and all that decides their rows."""

    corpus: Corpus
    settings: Settings
    graph: Graph
    inputs: dict[str, dict[str, Any]]  # by a clip's id, and then by the name of a stage


def read_source(source: storage.PathLike, options: ReadOptions, out: str | None = None) -> Preparation:
    """Read the corpus at `source`. If `out` holds a set already, its splits and its user columns can be kept."""
    settings = Settings.of(options, has_hand_boxes=options.hand_boxes is not None)
    splitter = Splitter.of(options.splits, options.split_by, out, pad=options.pad)
    corpus = read_corpus(source, options, labels=options.labels, splitter=splitter)

    has_scene = False
    if corpus.parents:
        parent = load(corpus.parents[0].location)
        has_scene = "scene" in parent.column_names
        settings = _with_parents_detector(settings, parent.manifest.settings, options)

    inputs = {}
    if options.hand_boxes:
        inputs = _given_hands(options.hand_boxes, corpus, settings.hand_scale or 1)

    # `held` is the manifest of the set that is already in `out`, if there is one.
    held = find_manifest(out) if out else None
    if are_landmark_files(corpus.clips):
        _refuse_picture_options(options)
    graph = preparing_graph(corpus, settings, options, held, has_scene=has_scene)
    if options.landmark_parts and "landmarks" not in graph.keys:
        raise UsageError("--landmark-parts goes with landmarks in --keep")
    if options.measure_every_frame and "hands_carried" not in graph.keys:
        raise UsageError("--measure-every-frame goes with landmarks or crops in --keep")
    return Preparation(corpus, settings, graph, inputs)


def preparing_graph(
    corpus: Corpus, settings: Settings, options: KeepOptions, held: Manifest | None = None, *, has_scene: bool = False
) -> Graph:
    """Return the graph of `prepare` for a corpus's clips. `has_scene` says that their backgrounds were swapped."""
    root = corpus.root
    given = user_nodes(options.stages, [column.name for column in held.columns] if held else [])
    stages: list[BuiltInStage] = [Decode(root, settings.fps, has_scene)]
    if corpus.has_annotations:
        stages.append(KeepAnnotations())

    if are_landmark_files(corpus.clips):
        refuse_original(given, f"but {_NO_PICTURES}")
        if pictures := [name for name in listed_names(options.keep) if name in ("frames", "motion", "crops")]:
            raise UsageError(f"{_NO_PICTURES}, so there are no {' or '.join(pictures)} to keep")
        offered = [built_in_node(stage) for stage in (*stages, ImportLandmarks(settings.landmark_parts))]
        return graph_keeping(options.keep, offered, given, default=["landmarks"], root=root, held=held)

    offered = [built_in_node(stage) for stage in (*stages, *built_in_stages(settings).values())]
    kept_with = {}
    if has_scene and settings.view == "native":
        # Keep the face tracks (`tubes`). Otherwise a set made from this one would search the frames again, and might
        # find faces in the new background.
        kept_with["frames"] = ["tubes"]
    return graph_keeping(options.keep, offered, given, default=_DEFAULT_KEEP, root=root, held=held, kept_with=kept_with)


def _refuse_picture_options(options: ReadOptions) -> None:
    for name in ("view", "preset", "face_detector", "measure_every_frame"):
        if getattr(options, name):
            raise UsageError(f"{_NO_PICTURES}, so leave out --{name.replace('_', '-')}")


def _with_parents_detector(settings: Settings, parent: Settings, options: ReadOptions) -> Settings:
    """Return the settings with the parent set's detector if it has swapped backgrounds, since its faces are reused."""
    if not parent.swap:
        return settings
    if options.face_detector not in (None, parent.face_detector):
        raise UsageError(f"SOURCE keeps its studio clips' {parent.face_detector} faces; leave out --face-detector")
    return replace(settings, face_detector=parent.face_detector)


def _given_hands(hand_boxes: storage.PathLike, corpus: Corpus, scale: float) -> dict[str, dict[str, Any]]:
    """Return the view stage's input for each clip that `--hand-boxes` has, and add a note if it lacks any."""
    ids = dict.fromkeys(clip.id for clip in corpus.clips)
    hands = read_boxes(hand_boxes, ids, "--hand-boxes")
    inputs = {clip_id: {ChooseView.name: frame_hand(hands[clip_id], scale)} for clip_id in ids if clip_id in hands}
    if len(inputs) < len(ids):
        corpus.notes.append(f"--hand-boxes has {len(inputs):,} of the clips; the palm detector looks in the others")
    return inputs
