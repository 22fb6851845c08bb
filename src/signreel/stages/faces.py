"""Finds faces, links them into tubes, and tells the signer's from the others by the motion around each."""

import hashlib
import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from signreel.errors import ClipRejected, Reason, UsageError
from signreel.media.frames import Footage, Frame
from signreel.sets.columns import Doubt, Row, decode_tubes
from signreel.settings import FaceSearch
from signreel.stages.base import BaseStage, ClipWork, Results, raised
from signreel.vision.boxes import (
    Box,
    Size,
    around,
    as_box,
    centre,
    contains,
    extent,
    long_side,
    on_pixels,
    overlaps,
    whole_frame,
    within,
)
from signreel.vision.detect import BlazeFace, Detector, DlibFaces
from signreel.vision.framing import busiest_spot
from signreel.vision.landmarks.networks import BodyNetwork
from signreel.vision.landmarks.poses import Poses
from signreel.vision.motion import Motion, has_cut
from signreel.vision.published import paper_tubes, released_tubes
from signreel.vision.signer import bodies_first, find_tubes
from signreel.vision.tubes import Detections, Tube
from signreel.vision.views import View
from signreel.weights import BLAZEFACE, BODY, Model

_LINKING = {"signer": find_tubes, "paper": paper_tubes, "released": released_tubes}
_CLOSER = 0.4  # of the frame's long side
_PROBE_FRAMES = 3
_SAME_FACE_OVERLAP = 0.2
_RIVAL_SHARE_OF_SCORE = 1 / 3
_SELDOM_SHARE_OF_FRAMES = 1 / 3


@dataclass(frozen=True)
class Faces:
    tubes: list[Tube]  # the signer's first
    face_box: Box | None  # the signer's over the whole clip, or the fallback box
    searched: int = 0  # how many frames were searched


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

    name, version, result = "faces", 2, "faces"
    activity = "finding faces"
    writes = "face_box", "face_origin", "tubes"
    doubts = Doubt.NO_FACE, Doubt.FACE_SELDOM, Doubt.RIVAL_TUBES, Doubt.CUT

    def __post_init__(self) -> None:
        self.size_noise, self.position_noise = float(self.size_noise), float(self.position_noise)
        self.reads = ["motion", *["id"] * bool(self.size_noise or self.position_noise)]

    @property
    def models(self) -> list[Model]:
        """dlib's come with its package."""
        return [BLAZEFACE] * (self.detector == "blazeface") + [BODY] * (self.search.linking == "signer")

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
        self._network = BodyNetwork(read_model) if BODY in self.models else None

    def _detect(self, frame: Frame) -> np.ndarray:
        size = within(frame.size, self._detector.input_side)
        return self._detector.detect(frame.rgb(size)) * np.tile(np.divide(frame.size, size), 2)

    def begin(self, work: ClipWork) -> None:
        if not (work.is_rough or work.need("footage").reader.studio):
            work.need("footage").will_sample(self._detect, self.search.stride)

    def _found(self, footage: Footage, motion: Motion, box: Box | None) -> Faces:
        """With a `box`, the signer's face is in it or is not found."""
        count, others = len(motion.maps), list[Tube]()

        def link(detections: Detections) -> list[Tube]:
            tubes = _LINKING[self.search.linking](detections, motion)
            is_inside = [not box or contains(box, centre(tube.mean_box)) for tube in tubes]
            others[:] = (replace(tube, score=0.0) for tube, inside in zip(tubes, is_inside, strict=True) if not inside)
            return list(compress(tubes, is_inside))

        detections = footage.sample(self._detect, self.search.stride)
        if len(detections) < min(self.search.least_frames, count):
            spread = np.linspace(0, count - 1, self.search.least_frames).round()
            chosen = ((index, frame) for index, frame in enumerate(footage) if index in spread)
            detections = {at: detections[at] if at in detections else self._detect(frame) for at, frame in chosen}
        tubes = link(detections)
        for region in _second_looks(tubes, motion, box) if self.search.looks_again else ():
            # With a face in hand, another is unlikely, and a few frames are enough to tell.
            patience = _PROBE_FRAMES if tubes else len(detections)
            if merged := _with_faces_in(region, detections, footage, self._detector, patience):
                tubes = link(merged)
            if tubes:
                break
        if self._network and len(tubes) > 1:
            tubes = bodies_first([Poses(self._network, footage.cached, tube) for tube in tubes])
        return Faces(tubes + others, tubes[0].mean_box, len(detections)) if tubes else Faces([], None, len(detections))

    def _with_noise(self, face: Box, clip_id: str) -> Box:
        """The experiment in Shi et al.'s supplement. A clip's id seeds its noise."""
        noise = np.random.default_rng(list(hashlib.sha256(clip_id.encode()).digest())).normal(size=(2, 2))
        width, height = np.multiply(extent(face), np.maximum(1 + self.size_noise * noise[0], 0.1))
        x, y = centre(face) + self.position_noise * noise[1] * extent(face)
        return as_box(around((x, y), width, height))

    def run(self, work: ClipWork) -> Results:
        footage, motion = work.need("footage"), work.need("motion")
        if studio := footage.reader.studio:
            tubes = [_retimed(tube, studio.times, work.need("times")) for tube in studio.tubes]
            found = Faces(tubes, studio.face_box, len(tubes[0].frames) if tubes else 0)
        else:
            box = work.record.box and work.record.region(motion.frame_size)
            found = Faces([], None) if work.is_rough else self._found(footage, motion, box)  # dlib's CNN takes seconds
        face = found.face_box or work.inputs.get(self.name)
        if face is None and self.needs_face:
            raise NeedsFallback(motion.frame_size)
        if face and "id" in self.reads:
            face = self._with_noise(face, work.record.id)
        return {"faces": Faces(found.tubes, face and as_box(face), found.searched)}

    def write(self, work: ClipWork) -> Row:
        faces: Faces = work.need("faces")
        tubes, signer = faces.tubes, next(iter(faces.tubes), None)
        doubts = {
            Doubt.NO_FACE: not signer,
            Doubt.FACE_SELDOM: signer and len(signer.frames) < _SELDOM_SHARE_OF_FRAMES * faces.searched,
            Doubt.RIVAL_TUBES: len(tubes) > 1 and tubes[1].score >= _RIVAL_SHARE_OF_SCORE * tubes[0].score,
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


def _second_looks(tubes: list[Tube], motion: Motion, box: Box | None) -> Iterator[Box]:
    """Where to search again, since detectors miss faces that are very small or very large for the frame."""
    side = max(motion.frame_size)
    if box:
        if not tubes:
            yield on_pixels(around(centre(box), *[min(long_side(box), side)] * 2))
    elif spot := busiest_spot(motion):
        # An interpreter in a corner, or a signer far away: the face is a little above the hands.
        closer = around((spot[0], spot[1] - _CLOSER * side / 8), _CLOSER * side, _CLOSER * side)
        if not (tubes and contains(closer, centre(tubes[0].mean_box))):
            yield on_pixels(closer)
    if not tubes:
        yield on_pixels(around(centre(whole_frame(motion.frame_size)), 2 * side, 2 * side))


def detect_in(region: Box, frame: Frame, detector: Detector) -> np.ndarray:
    """What `detector` finds in a square `region`, in the frame's pixels."""
    from signreel.vision.cutting import crop

    side = min(detector.input_side, max(frame.size))
    # Decoding straight to the size that the crop needs is much cheaper than shrinking a whole frame.
    size = within(frame.size, round(max(frame.size) * side / long_side(region)))
    factors = np.tile(np.divide(size, frame.size), 2)
    box = on_pixels(as_box(region * factors))
    found = detector.detect(crop(frame.rgb(size), View.of(box, (side, side), size)))
    return (found * np.tile(extent(box), 2) / side + np.tile(box[:2], 2)) / factors


def _with_faces_in(
    region: Box, detections: Detections, footage: Footage, detector: Detector, patience: int
) -> Detections | None:
    """`detections` and the new faces in `region`; None if the first `patience` frames searched show none."""
    merged: Detections = {}
    any_new = False
    for index, frame in enumerate(footage):
        if (known := detections.get(index)) is None:
            continue
        found = detect_in(region, frame, detector)
        new = overlaps(found, known).max(axis=1, initial=0) < _SAME_FACE_OVERLAP
        merged[index] = np.vstack([known, found[new]])
        any_new = any_new or bool(new.any())
        if not any_new and len(merged) >= patience:
            return None
    return merged
