"""Finds faces, links them into tubes, and tells the signer's from the others by their hands."""

import hashlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from signreel.errors import ClipRejected, Reason, UsageError
from signreel.media.frames import Footage, Frame, Studio
from signreel.sets.columns import Doubt, Row, decode_tubes
from signreel.settings import FaceSearch
from signreel.stages.base import BaseStage, ClipWork, Results, raised
from signreel.stages.signer_search import SignerSearch, detect_whole, split_by_box
from signreel.vision.boxes import Box, Size, around, as_box, centre, extent
from signreel.vision.detect import BlazeFace, Detector, DlibFaces
from signreel.vision.framing import signer_tubes
from signreel.vision.hands import Person, anyone_signs
from signreel.vision.landmarks.networks import HAND_MODELS, HandNetworks
from signreel.vision.motion import Motion, has_cut
from signreel.vision.published import paper_tubes, released_tubes
from signreel.vision.tubes import Detections, Tube
from signreel.weights import BLAZEFACE, Model

_PUBLISHED_LINKING = {"paper": paper_tubes, "released": released_tubes}
_RIVAL_SHARE_OF_SCORE = 1 / 3
_SELDOM_SHARE_OF_FRAMES = 1 / 3


@dataclass(frozen=True)
class Faces:
    tubes: list[Tube]  # the signer's first
    face_box: Box | None  # the signer's over the whole clip, or the fallback box
    searched: tuple[int, ...] = ()  # the evenly spaced frames that were searched
    nobody_signs: bool = False


class NeedsFallback(ClipRejected):
    """No face was found and the view needs one, so the clip waits for the corpus-wide fallback box."""

    def __init__(self, frame_size: Size) -> None:
        size = "×".join(map(str, frame_size))
        super().__init__(
            Reason.NO_FACE, f"no face found, and no {size} clip has one to lend; --view signer needs no face"
        )
        self.frame_size, self.args = frame_size, (frame_size,)  # pickle calls the class with `args`


@dataclass(eq=False)
class FindFaces(BaseStage):
    """Its input is the fallback box, for a clip in which an earlier try found no face."""

    detector: str
    search: FaceSearch
    needs_face: bool = False
    size_noise: float = 0.0
    position_noise: float = 0.0

    name, version, result = "faces", 3, "faces"
    activity = "finding faces"
    writes = "face_box", "face_origin", "tubes"
    doubts = Doubt.NO_FACE, Doubt.FACE_SELDOM, Doubt.RIVAL_TUBES, Doubt.NOBODY_SIGNS, Doubt.CUT

    def __post_init__(self) -> None:
        self.size_noise, self.position_noise = float(self.size_noise), float(self.position_noise)
        self.reads = ["motion", *["id"] * bool(self.size_noise or self.position_noise)]

    @property
    def models(self) -> list[Model]:
        """dlib's come with its package."""
        models = [BLAZEFACE] if self.detector == "blazeface" else []
        if self.search.linking == "signer":
            models += HAND_MODELS
        return models

    def check(self) -> None:
        # Without pkg_resources, importing face_recognition ends the process with status 0.
        needed = () if BLAZEFACE in self.models else ("face_recognition", "pkg_resources")
        if not all(map(importlib.util.find_spec, needed)):
            raise UsageError(
                f"the {self.detector} face detector needs signreel's [dlib] extra "
                "(pip install face-recognition 'setuptools<82'); or pass --face-detector blazeface"
            )

    def setup(self, read_model: Callable[[Model], bytes]) -> None:
        is_blaze = BLAZEFACE in self.models
        self._detector: Detector = BlazeFace(read_model(BLAZEFACE)) if is_blaze else DlibFaces(self.detector)
        self._networks = HandNetworks(read_model) if self.search.linking == "signer" else None

    def _detect(self, frame: Frame) -> np.ndarray:
        return detect_whole(frame, self._detector)

    def begin(self, work: ClipWork) -> None:
        if not (work.is_rough or work.need("footage").reader.studio):
            work.need("footage").will_sample(self._detect, self.search.stride)

    def _detections(self, footage: Footage, count: int) -> Detections:
        detections = footage.sample(self._detect, self.search.stride)
        if len(detections) < min(self.search.least_frames, count):
            spread = np.linspace(0, count - 1, self.search.least_frames).round()
            chosen = ((index, frame) for index, frame in enumerate(footage) if index in spread)
            detections = {at: detections[at] if at in detections else self._detect(frame) for at, frame in chosen}
        return detections

    def _found(self, footage: Footage, motion: Motion, box: Box | None) -> Faces:
        """With a `box`, the signer's face is in it or is not found."""
        detections = self._detections(footage, len(motion.maps))
        nobody_signs = False
        if self._networks:
            search = SignerSearch(footage, motion, box, self._detector, self._networks)
            tubes, others = search.tubes(detections)
            nobody_signs = bool(tubes) and not search.sees_signing()
        else:
            tubes, others = split_by_box(_PUBLISHED_LINKING[self.search.linking](detections, motion), box)
        if not tubes:
            return Faces([], None, tuple(detections))
        return Faces(tubes + others, tubes[0].mean_box, tuple(detections), nobody_signs)

    def _from_studio(self, studio: Studio, work: ClipWork) -> Faces:
        """The faces are those from before the background was swapped, since a scene may have some of its own."""
        tubes = [_retimed(tube, studio.times, work.need("times")) for tube in studio.tubes]
        nobody_signs = False
        if tubes and self._networks:
            frames = work.need("footage").cached
            people = [Person(self._networks, frames, work.need("motion"), tube) for tube in signer_tubes(tubes)]
            nobody_signs = not anyone_signs(people)
        return Faces(tubes, studio.face_box, (), nobody_signs)

    def _with_noise(self, face: Box, clip_id: str) -> Box:
        """The experiment in Shi et al.'s supplement. A clip's id seeds its noise."""
        noise = np.random.default_rng(list(hashlib.sha256(clip_id.encode()).digest())).normal(size=(2, 2))
        width, height = np.multiply(extent(face), np.maximum(1 + self.size_noise * noise[0], 0.1))
        x, y = centre(face) + self.position_noise * noise[1] * extent(face)
        return as_box(around((x, y), width, height))

    def run(self, work: ClipWork) -> Results:
        footage, motion = work.need("footage"), work.need("motion")
        if studio := footage.reader.studio:
            found = self._from_studio(studio, work)
        else:
            box = work.record.box and work.record.region(motion.frame_size)
            found = Faces([], None) if work.is_rough else self._found(footage, motion, box)  # dlib's CNN takes seconds
        face = found.face_box or work.inputs.get(self.name)
        if face is None and self.needs_face:
            raise NeedsFallback(motion.frame_size)
        if face and "id" in self.reads:
            face = self._with_noise(face, work.record.id)
        return {"faces": replace(found, face_box=face and as_box(face))}

    def write(self, work: ClipWork) -> Row:
        faces: Faces = work.need("faces")
        tubes, signer = faces.tubes, next(iter(faces.tubes), None)
        sightings = np.isin(faces.searched, signer.frames).sum() if signer else 0
        doubts = {
            Doubt.NO_FACE: not signer,
            Doubt.FACE_SELDOM: signer and sightings < _SELDOM_SHARE_OF_FRAMES * len(faces.searched),
            Doubt.RIVAL_TUBES: len(tubes) > 1 and tubes[1].score >= _RIVAL_SHARE_OF_SCORE * tubes[0].score,
            Doubt.NOBODY_SIGNS: faces.nobody_signs,
            Doubt.CUT: has_cut(work.need("motion"), signer.mean_box if signer else None),
        }
        return {
            "face_box": faces.face_box,
            "face_origin": "detected" if tubes else "fallback" if faces.face_box else "none",
            "tubes": [{"score": t.score, "frames": t.frames.tolist(), "boxes": t.boxes.tolist()} for t in tubes],
            "doubts": raised(doubts),
        }

    def restore(self, row: Row) -> Results:
        return {"faces": Faces(decode_tubes(row["tubes"]), row["face_box"] and as_box(row["face_box"]))}


def _retimed(tube: Tube, old_times: np.ndarray, times: list[float]) -> Tube:
    """With the frame numbers of the same clip at another frame rate."""
    nearest = np.interp(old_times[tube.frames], times, range(len(times))).round().astype(int)
    frames, firsts = np.unique(nearest, return_index=True)
    return Tube(frames, tube.boxes[firsts], tube.score)
