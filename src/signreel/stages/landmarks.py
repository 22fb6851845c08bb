"""Finds the points of the signer's body, hands and face."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from signreel.media.frames import Footage
from signreel.sets.columns import COLUMNS, Doubt, Row
from signreel.stages.base import BaseStage, ClipWork, Results, raised
from signreel.stages.faces import FindFaces
from signreel.stages.motion import MeasureMotion
from signreel.vision.boxes import Box, as_box, overlaps, within
from signreel.vision.detect import BlazeFace
from signreel.vision.framing import signer_tubes
from signreel.vision.landmarks.networks import MODELS, Networks
from signreel.vision.landmarks.points import ELBOWS, HANDS, NOSE, PARTS, WRISTS, Landmarks
from signreel.vision.landmarks.tracking import are_raised, is_under, shoulder_width, track
from signreel.vision.signer import LINK_OVERLAP
from signreel.vision.tubes import Detections, Tube, link
from signreel.weights import BLAZEFACE, Model

_SEARCH_SECONDS = 1 / 3
_KNOWN_SECONDS = 1  # after it was last seen, a face no longer says where its owner is
_THUMBNAIL_SIDE, _CHANGE_LEVELS = 80, 12
_NEAR_HANDS = 0.5  # shoulder widths
_ARMS, _SIGNING_SHARE = [*ELBOWS, *WRISTS], 0.3  # arms count too, if hands are seen this often
_MISSED_SHARE, _MISSED_SECONDS = 0.25, 0.4  # the blur of a hand's swing up and down lasts less


class _FirstFace:
    """Watches the frames on their way to the tracker. It follows the first face, and notes any sign of a rival."""

    def __init__(self, detector: BlazeFace) -> None:
        self._detector, self._detections = detector, Detections()
        self._face: Box | None = None
        self._faces: list[Box | None] = []

    def watching(self, footage: Footage) -> Iterator[tuple[float, np.ndarray]]:
        searched = seen = -math.inf
        for index, frame in enumerate(footage):
            rgb = frame.rgb()
            thumbnail = cv2.resize(rgb, within(frame.size, _THUMBNAIL_SIDE))[..., 1]
            if not index:
                before, self._changes = thumbnail, np.zeros(thumbnail.shape, np.float32)
            self._changes += cv2.absdiff(thumbnail, before) > _CHANGE_LEVELS
            before = thumbnail
            if frame.seconds >= searched + _SEARCH_SECONDS:
                searched, self._detections[index] = frame.seconds, (boxes := self._detector.detect(rgb))
                if self._face:
                    boxes = boxes[overlaps(np.array(self._face), boxes)[0] > LINK_OVERLAP]
                if len(boxes):
                    seen, self._face = frame.seconds, as_box(boxes[0])
            self._faces.append(self._face if frame.seconds - seen < _KNOWN_SECONDS else None)
            yield frame.seconds, rgb

    def face_at(self, index: int) -> Box | None:
        return self._faces[index]

    def is_unrivalled(self, found: Landmarks, width: int) -> bool:
        """Whether no other face keeps being seen, and the busiest place in the picture is at this person's hands."""
        tubes = link(self._detections, LINK_OVERLAP)
        lasting = [tube for tube in tubes if len(tube.frames) > 1 or len(self._detections) < 4]
        if len(lasting) != 1 or lasting[0] is not tubes[0] or not found.found("body").any():
            return False
        busy = cv2.GaussianBlur(self._changes, (0, 0), 0.03 * _THUMBNAIL_SIDE)
        spot = (np.array(cv2.minMaxLoc(busy)[3]) + 0.5) * width / busy.shape[1]
        has_hands = np.mean([found.found(hand) for hand in HANDS]) > _SIGNING_SHARE
        points = np.concatenate([*(found[hand] for hand in HANDS), found.body[:, _ARMS if has_hands else []]], axis=1)
        nearest = np.nanmin(np.hypot(*(points[..., :2] - spot).T), initial=math.inf)
        return nearest < _NEAR_HANDS * float(np.median(list(map(shoulder_width, found.body[found.found("body")]))))


def _face_finder(tubes: list[Tube], times: list[float]) -> Callable[[int], Box | None]:
    def face_at(index: int) -> Box | None:
        gaps = [np.abs(seconds - times[index]).min() for seconds in seen]
        is_known = min(gaps, default=math.inf) < _KNOWN_SECONDS
        return as_box(tubes[np.argmin(gaps)].boxes_at(np.array([index]))[0]) if is_known else None

    seen = [np.array(times)[tube.frames] for tube in tubes]
    return face_at


def _rounded(found: Landmarks, frame_side: int) -> Landmarks:
    """To a power of two, so that the low bits are zero and compress away: an eighth of a pixel, up to 1080p."""
    step = np.float32(2 ** max(math.ceil(math.log2(frame_side / 2048)), 0) / 8)
    return Landmarks(
        **{part: np.round(found[part] / step) * step for part in PARTS},
        world=np.round(found.world * 1024) / 1024,
        visibility=np.round(found.visibility * 256) / 256,
        confidence={part: np.round(each * 256) / 256 for part, each in found.confidence.items()},
    )


@dataclass(eq=False, repr=False)
class FindLandmarks(BaseStage):
    """Flow costs a third as much again, so `motion` and `faces` run only where it is unclear who signs."""

    motion: MeasureMotion
    faces: FindFaces

    name, version, result = "landmarks", 1, "landmarks"
    activity, sees_every_frame = "finding landmarks", True
    reads, writes = ("times",), ("landmarks", "hands_found", "hands_missed")
    doubts = Doubt.NO_BODY, Doubt.HAND_MISSING

    def __post_init__(self) -> None:
        self.faces = FindFaces(self.faces.detector, self.faces.search)  # with no fallback box and no noise

    def __repr__(self) -> str:
        return f"{self.motion.record.digest} {self.faces.record.digest}"

    @property
    def models(self) -> list[Model]:
        return [BLAZEFACE, *MODELS]

    def check(self) -> None:
        self.faces.check()

    def setup(self, read_model: Callable[[Model], bytes]) -> None:
        self._networks, self._detector = Networks(read_model), BlazeFace(read_model(BLAZEFACE))
        self.faces.setup(read_model)

    def _tubes(self, work: ClipWork) -> list[Tube]:
        if not work.faces:
            self.faces.begin(work)
            work = work if work.motion else work.updated(self.motion.run(work))
            work = replace(work, inputs={}).updated(self.faces.run(work))
        return work.need("faces").tubes

    def _under(self, tubes: list[Tube], footage: Footage) -> Landmarks:
        frames = ((frame.seconds, frame.rgb()) for frame in footage)
        return track(frames, self._networks, _face_finder(tubes, footage.times), needs_face=True)

    def run(self, work: ClipWork) -> Results:
        footage: Footage = work.need("footage")
        if work.record.box and not work.frame_limit:
            return {"landmarks": _rounded(self._under(signer_tubes(self._tubes(work)), footage), max(footage.size))}
        # Most clips show one person, and are done in this one pass. It is the same whatever else the run keeps.
        first = _FirstFace(self._detector)
        found = track(first.watching(footage), self._networks, first.face_at)
        is_sure = work.frame_limit or (
            not (work.faces or footage.reader.studio) and first.is_unrivalled(found, footage.size[0])
        )
        if not is_sure and (tubes := self._tubes(work)):
            tubes = signer_tubes(tubes)
            seen = ((at, as_box(box)) for tube in tubes for at, box in zip(tube.frames, tube.boxes, strict=True))
            if not all(is_under(found.body[at, NOSE], face) for at, face in seen):
                found = self._under(tubes, footage)
        return {"landmarks": _rounded(found, max(footage.size))}

    def write(self, work: ClipWork) -> Row:
        found: Landmarks = work.need("landmarks")
        footage: Footage = work.need("footage")
        wrists = found.body[:, WRISTS, :2]
        is_up = are_raised(found.body, found.visibility) & ((wrists > 0) & (wrists < footage.size)).all(axis=-1)
        is_found = np.column_stack([found.found(hand) for hand in HANDS])
        missed, frame_seconds = (is_up & ~is_found).sum(axis=0), np.ptp(footage.times) / max(len(is_up) - 1, 1)
        is_long = (missed * frame_seconds > _MISSED_SECONDS) | (missed > len(is_up) / 2)
        is_often = (missed > _MISSED_SHARE * is_up.sum(axis=0)) & is_long
        return {
            "landmarks": vars(found),
            "hands_found": is_found.sum(axis=0).tolist(),
            "hands_missed": missed.tolist(),
            "doubts": raised({Doubt.NO_BODY: found.found("body").mean() < 0.5, Doubt.HAND_MISSING: is_often.any()}),
        }

    def restore(self, row: Row) -> Results:
        return {"landmarks": COLUMNS["landmarks"].decode(row["landmarks"])}
