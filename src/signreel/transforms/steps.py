"""The steps of `prepare` as PTransforms, for a pipeline of your own. docs/beam.md has an example.

They run in the runner's own workers, without the child processes and receipts that let `prepare` survive faults.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import apache_beam as beam

from signreel import storage
from signreel.clips.cropping import cropped_row
from signreel.clips.recipes import RECIPES
from signreel.clips.survey import Survey, find_faces, measure_motion
from signreel.clips.task import ClipTask, NeedsFallback
from signreel.datasets.corpus import read_corpus
from signreel.datasets.originals import blaming_storage, open_record
from signreel.datasets.record import ClipRecord
from signreel.errors import ClipRejected, Reason, UsageError
from signreel.media.frames import Footage
from signreel.sets.columns import Row
from signreel.sets.manifest import Parent
from signreel.settings import DEFAULT_SIZE, Settings
from signreel.vision.detect import Detector, make_detector
from signreel.vision.motion import Motion
from signreel.weights import BLAZEFACE, read_model


@dataclass(frozen=True)
class Origin:
    """What all the clips of one pipeline share."""

    root: str
    layout: str
    parent: Parent | None
    settings: Settings


@dataclass(frozen=True)
class ClipWork:
    """The element that passes between the steps. Each fills in its own fields."""

    record: ClipRecord
    origin: Origin
    footage: Footage | None = None  # by Decode
    times: list[float] | None = None  # by ComputeMotion, as is the next
    motion: Motion | None = None
    faces: Survey | None = None  # by FindFaceTubes
    row: Row | None = None  # by Crop
    rejection: ClipRejected | None = None  # by any step; the later ones then pass the clip on untouched


def _apply(work: ClipWork, step: Callable[[ClipWork], ClipWork]) -> ClipWork:
    if work.rejection:
        return work
    try:
        with blaming_storage(work.origin.root, work.record):
            return step(work)
    except ClipRejected as rejection:
        return ClipWork(work.record, work.origin, rejection=rejection)


class Step(beam.PTransform):
    """Applies a function from ClipWork to ClipWork. If it raises ClipRejected, the clip goes to rejects.csv."""

    def __init__(self, step: Callable[[ClipWork], ClipWork]) -> None:
        super().__init__(getattr(step, "__name__", type(self).__name__).strip("_"))
        self._step = step

    def expand(self, clips: beam.PCollection) -> beam.PCollection:
        return clips | beam.Map(_apply, self._step)


class ReadClips(beam.PTransform):
    """A ClipWork for each clip of a SOURCE. The keywords are `signreel.prepare`'s, and hold for the later steps."""

    def __init__(
        self,
        source: storage.PathLike,
        *,
        view: str | None = None,
        size: int = DEFAULT_SIZE,
        fps: float | None = None,
        preset: str | None = None,
        face_detector: str | None = None,
        image_format: str = "jpeg",
    ) -> None:
        super().__init__()
        settings = Settings.resolve(
            view=view, size=size, fps=fps, preset=preset, face_detector=face_detector, image_format=image_format
        )
        if settings.view == "hand":
            raise UsageError("only signreel prepare makes the hand view")
        corpus = read_corpus(source)
        origin = Origin(corpus.root, corpus.layout, corpus.parent, settings)
        self._clips = [ClipWork(record, origin) for record in corpus.clips]

    def expand(self, pipeline: Any) -> beam.PCollection:
        return pipeline | beam.Create(self._clips)


def _needed(value: Any, step: str) -> Any:
    if value is None:
        raise ValueError(f"{step} must come earlier in the pipeline")
    return value


def _decode(work: ClipWork) -> ClipWork:
    return replace(work, footage=Footage(open_record(work.origin.root, work.record, work.origin.settings.fps)))


class Decode(Step):
    """Sets `footage`, whose frames are decoded when first iterated and never cross a shuffle."""

    def __init__(self) -> None:
        super().__init__(_decode)


def _compute_motion(work: ClipWork) -> ClipWork:
    times, motion = measure_motion(_needed(work.footage, "Decode"), RECIPES[work.origin.settings.preset])
    return replace(work, times=times, motion=motion)


class ComputeMotion(Step):
    def __init__(self) -> None:
        super().__init__(_compute_motion)


_this_thread = threading.local()  # a detector serves one thread


def _detector(name: str, model: bytes) -> Detector:
    if not hasattr(_this_thread, name):
        setattr(_this_thread, name, make_detector(name, model if name == "blazeface" else None))
    return getattr(_this_thread, name)


@dataclass(frozen=True)
class _FindFaces:
    model: bytes

    def __call__(self, work: ClipWork) -> ClipWork:
        settings, motion = work.origin.settings, _needed(work.motion, "ComputeMotion")
        detector, footage = _detector(settings.face_detector, self.model), _needed(work.footage, "Decode")
        return replace(work, faces=find_faces(footage, work.times or [], motion, detector, RECIPES[settings.preset]))


class FindFaceTubes(Step):
    """Sets `faces`, whose `tubes` have the signer's first. `models` is as for `signreel.prepare`."""

    def __init__(self, models: storage.PathLike | None = None) -> None:
        super().__init__(_FindFaces(read_model(BLAZEFACE, models)))


def _crop(work: ClipWork) -> ClipWork:
    faces = _needed(work.faces, "FindFaceTubes")
    row = cropped_row(_needed(work.footage, "Decode"), faces, ClipTask(work.record), work.origin.settings)
    if isinstance(row, NeedsFallback):
        raise ClipRejected(Reason.NO_FACE, "no face found, and only signreel prepare can lend one")
    return ClipWork(work.record, work.origin, row=row)


class Crop(Step):
    """Sets `row`, and lets go of all that led to it."""

    def __init__(self) -> None:
        super().__init__(_crop)
