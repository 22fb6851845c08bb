"""The faces stage finds faces, links them into tubes, and picks the signer by looking at each person's hands.

A tube is one face, followed through a clip as a series of boxes. A doubt is a warning that is stored with a clip. The
view is the region of the picture that a set stores.
"""

import hashlib
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from signreel import weights
from signreel.errors import ClipRejected, Reason, UsageError
from signreel.media.frames import Footage, Frame, Studio
from signreel.sets.columns import Doubt
from signreel.settings import FaceSearch, Settings
from signreel.stages.base import (
    FOOTAGE,
    INPUTS,
    RECORD,
    BuiltInStage,
    ReadModel,
    Results,
    StageClip,
    Value,
    columns_named,
    raised,
)
from signreel.stages.motion import EXACT_MOTION
from signreel.stages.signer_search import detect_whole, is_brief, search_for_signer, split_by_box
from signreel.vision.boxes import Box, Size, around, as_box, centre, extent
from signreel.vision.detect import BlazeFace, Detector, DlibFaces
from signreel.vision.hands import Person, anyone_signs
from signreel.vision.landmarks.networks import HAND_MODELS, HandNetworks
from signreel.vision.motion import Motion
from signreel.vision.published import paper_tubes, released_tubes
from signreel.vision.shots import has_cut
from signreel.vision.tubes import Detections, Tube, signer_tubes

_PUBLISHED_LINKING = {"paper": paper_tubes, "released": released_tubes}
_RIVAL_SHARE_OF_SCORE = 1 / 3  # a second tube with this share of the signer's score is a rival
_SELDOM_SHARE_OF_FRAMES = 1 / 3  # a face seen in less than this share of the searched frames raises a doubt
_LEAST_NOISY_SCALE = 0.1  # noise shrinks a face box to no less than this share of its side


@dataclass(frozen=True)
class Faces:
    """Holds the faces that were found in one clip."""

    tubes: list[Tube]  # the signer's comes first
    face_box: Box | None  # the signer's mean box over the whole clip, or the fallback box
    searched: tuple[int, ...] = ()  # the numbers of the evenly spaced frames that were searched
    nobody_signs: bool = False


FACES: Value[Faces] = Value("faces", column="tubes")


class NeedsFallback(ClipRejected):
    """No face was found and the view needs one, so the clip waits for a fallback box, borrowed from other clips."""

    def __init__(self, frame_size: Size) -> None:
        width, height = frame_size
        detail = f"no face found, and no {width}×{height} clip has one to lend; --view signer needs no face"
        super().__init__(Reason.NO_FACE, detail)
        self.frame_size = frame_size
        self.args = (frame_size,)  # pickle calls the class with these


@dataclass(eq=False)
class FindFaces(BuiltInStage):
    """Finds the signer's face. Its input is the fallback box, for a clip in which an earlier pass found no face."""

    detector: str
    search: FaceSearch
    needs_face: bool = False
    size_noise: float = 0.0
    position_noise: float = 0.0

    name = "faces"
    version = 4
    activity = "finding faces"
    writes = (FACES, *columns_named("face_box", "face_origin", "tubes"))
    doubts = (Doubt.NO_FACE, Doubt.FACE_SELDOM, Doubt.RIVAL_TUBES, Doubt.NOBODY_SIGNS, Doubt.CUT)
    settings_used = ("size_noise", "position_noise")

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(
            detector=settings.face_detector,
            search=settings.rules.search,
            needs_face=settings.needs_face,
            size_noise=float(settings.size_noise),
            position_noise=float(settings.position_noise),
        )

    def __post_init__(self) -> None:
        self.reads = [FOOTAGE, EXACT_MOTION]
        if self._adds_noise:
            self.reads.append("id")

    @property
    def _adds_noise(self) -> bool:
        return bool(self.size_noise or self.position_noise)

    @property
    def _uses_dlib(self) -> bool:
        return self.detector != "blazeface"

    @property
    def models(self) -> list[weights.Model]:
        """The detector's model, unless it is dlib's and comes with that package, and the hands' models if needed."""
        models = [] if self._uses_dlib else [weights.BLAZEFACE]
        if self.search.linking == "signer":
            models += HAND_MODELS
        return models

    def check(self) -> None:
        # Without pkg_resources, importing face_recognition ends the process with status 0.
        if self._uses_dlib and not all(map(importlib.util.find_spec, ("face_recognition", "pkg_resources"))):
            raise UsageError(
                f"the {self.detector} face detector needs signreel's [dlib] extra "
                "(pip install face-recognition 'setuptools<82'); or pass --face-detector blazeface"
            )

    def setup(self, read_model: ReadModel = weights.read_model) -> None:
        self._detector: Detector
        if self._uses_dlib:
            self._detector = DlibFaces(self.detector)
        else:
            self._detector = BlazeFace(read_model(weights.BLAZEFACE))
        self._networks = HandNetworks(read_model) if self.search.linking == "signer" else None

    def process(self, clip: StageClip) -> Iterator[Results]:
        faces = clip[INPUTS].get(FACES) or self._find(clip)
        yield {FACES: faces}
        yield {**_columns(faces), "doubts": _doubts(faces, clip[EXACT_MOTION])}

    def _find(self, clip: StageClip) -> Faces:
        """Return the clip's faces, or else its fallback box. Raise NeedsFallback if a needed box is lacking."""
        studio = clip[FOOTAGE].reader.studio
        faces = self._from_studio(studio, clip) if studio else self._search(clip)
        face_box = faces.face_box or clip[INPUTS].get(self.name)
        if face_box is None:
            if self.needs_face:
                raise NeedsFallback(clip[FOOTAGE].size)
            return faces
        if self._adds_noise:
            face_box = self._with_noise(face_box, clip.id)
        return replace(faces, face_box=as_box(face_box))

    def _search(self, clip: StageClip) -> Faces:
        """Search the footage. If the record has a box around the signer, only a face inside it can be the signer's."""
        footage = clip[FOOTAGE]
        # This comes before the motion is read, so that the detector sees its frames in the same pass.
        footage.will_sample(self._detect, self.search.stride)
        motion = clip[EXACT_MOTION]
        detections = self._detections(footage, motion)
        searched = tuple(detections)
        box = clip[RECORD].region(motion.frame_size) if clip[RECORD].box else None

        if self._networks:
            tubes, others, sees_signing = search_for_signer(
                footage, motion, detections, box, self._detector, self._networks
            )
        else:
            link = _PUBLISHED_LINKING[self.search.linking]
            tubes, others = split_by_box(link(detections, motion), box)
            sees_signing = True  # the papers' methods do not check whether anyone signs
        if not tubes:
            return Faces([], None, searched)
        return Faces(tubes + others, tubes[0].mean_box, searched, nobody_signs=not sees_signing)

    def _detect(self, frame: Frame) -> np.ndarray:
        return detect_whole(frame, self._detector)

    def _detections(self, footage: Footage, motion: Motion) -> Detections:
        """Return the faces in evenly spaced frames. In a short clip, the frames are closer together than the stride."""
        num_frames = len(motion.maps)
        sampled = footage.sample(self._detect, self.search.stride)
        if len(sampled) >= min(self.search.least_frames, num_frames):
            return sampled
        spread = np.linspace(0, num_frames - 1, self.search.least_frames).round()
        if self._networks and is_brief(motion) and len(sampled[0]):  # the papers' methods search as they were published
            spread = spread[[0, -1]]
        detections = {}
        for index, frame in enumerate(footage):
            if index in spread:
                detections[index] = sampled[index] if index in sampled else self._detect(frame)
        return detections

    def _from_studio(self, studio: Studio, clip: StageClip) -> Faces:
        """Return the faces found before the background was swapped (`studio`), since the new one may show faces too."""
        motion = clip[EXACT_MOTION]
        footage = clip[FOOTAGE]
        tubes = [_retimed(tube, studio.times, footage.times) for tube in studio.tubes]
        if not tubes or not self._networks:
            return Faces(tubes, studio.face_box)
        people = [Person(self._networks, footage.cached, motion, tube) for tube in signer_tubes(tubes)]
        return Faces(tubes, studio.face_box, nobody_signs=not anyone_signs(people))

    def _with_noise(self, face: Box, clip_id: str) -> Box:
        """Scale and move the box at random, as in the supplement of Shi et al. The clip's id is the seed."""
        seed = list(hashlib.sha256(clip_id.encode()).digest())
        size_noise, position_noise = np.random.default_rng(seed).normal(size=(2, 2))
        scale = np.maximum(1 + self.size_noise * size_noise, _LEAST_NOISY_SCALE)
        width, height = np.multiply(extent(face), scale)
        x, y = centre(face) + self.position_noise * position_noise * extent(face)
        return as_box(around((x, y), width, height))


def _columns(faces: Faces) -> Results:
    if faces.tubes:
        origin = "detected"
    elif faces.face_box:
        origin = "fallback"
    else:
        origin = "none"
    tubes = [{"score": t.score, "frames": t.frames.tolist(), "boxes": t.boxes.tolist()} for t in faces.tubes]
    return {"face_box": faces.face_box, "face_origin": origin, "tubes": tubes}


def _doubts(faces: Faces, motion: Motion) -> list[str]:
    if not faces.tubes:
        return raised({Doubt.NO_FACE: True, Doubt.CUT: has_cut(motion, None)})
    signer, *others = faces.tubes
    sightings = np.isin(faces.searched, signer.frames).sum()
    return raised(
        {
            Doubt.FACE_SELDOM: sightings < _SELDOM_SHARE_OF_FRAMES * len(faces.searched),
            Doubt.RIVAL_TUBES: others and others[0].score >= _RIVAL_SHARE_OF_SCORE * signer.score,
            Doubt.NOBODY_SIGNS: faces.nobody_signs,
            Doubt.CUT: has_cut(motion, signer.mean_box),
        }
    )


def _retimed(tube: Tube, old_times: np.ndarray, times: list[float]) -> Tube:
    """Return the tube with its frame numbers converted from the frames at `old_times` to the nearest at `times`."""
    nearest = np.interp(old_times[tube.frames], times, range(len(times))).round().astype(int)
    frames, firsts = np.unique(nearest, return_index=True)
    return Tube(frames, tube.boxes[firsts], tube.score)
