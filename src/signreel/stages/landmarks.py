"""Finds the points of the signer's body, hands and face."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from signreel.media.frames import Footage
from signreel.sets.columns import COLUMNS, Doubt, Row, decode_tubes
from signreel.stages.base import BaseStage, ClipWork, Results, raised
from signreel.vision.boxes import Box, as_box
from signreel.vision.framing import signer_tubes
from signreel.vision.landmarks.networks import MODELS, Networks
from signreel.vision.landmarks.points import HANDS, PARTS, WRISTS, Landmarks
from signreel.vision.landmarks.tracking import are_raised, track
from signreel.vision.tubes import Tube
from signreel.weights import Model

_KNOWN_SECONDS = 1  # after it was last seen, a face no longer says where its owner is
# A hand is blurred as it swings up and down, and is often hidden by the other for a second of a sign.
_SWING_SECONDS, _HIDDEN_SECONDS = 0.4, 1.25
_OFTEN, _NEARLY_ALWAYS = 0.4, 0.9  # of the frames in which it is raised


def _as_stored(tube: Tube) -> Tube:
    """Round a tube as its column does, so that a rerun which starts from the column finds the same points."""
    return Tube(tube.frames, tube.boxes.astype(np.float32).astype(float), float(np.float32(tube.score)))


def _face_finder(tubes: list[Tube], times: list[float]) -> Callable[[int], Box | None]:
    def face_at(index: int) -> Box | None:
        if index >= len(times):  # the video gives more frames than it did, and the worker starts the clip again
            return None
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


def _lacks_hand(missed: np.ndarray, raised_frames: np.ndarray, times: list[float]) -> bool:
    """Whether either hand is missed for longer than sound footage explains. Both arrays count frames for each hand."""
    seconds = missed * np.ptp(times) / max(len(times) - 1, 1)
    is_long = (seconds > _HIDDEN_SECONDS) | (missed > len(times) / 2)
    is_often_missed = (missed > _OFTEN * raised_frames) & is_long
    is_hardly_found = (missed > _NEARLY_ALWAYS * raised_frames) & (seconds > _SWING_SECONDS)
    return bool((is_often_missed | is_hardly_found).any())


@dataclass(eq=False)
class FindLandmarks(BaseStage):
    """Follows the person whom the faces stage chose."""

    name, version, result = "landmarks", 2, "landmarks"
    activity = "finding landmarks"
    is_worth_held_frames = False  # beside its networks, a second decoding costs too little to spend gigabytes on
    reads, writes = ("times", "tubes"), ("landmarks", "hands_found", "hands_missed")
    doubts = Doubt.NO_BODY, Doubt.HAND_MISSING

    @property
    def models(self) -> list[Model]:
        return MODELS

    def setup(self, read_model: Callable[[Model], bytes]) -> None:
        self._networks = Networks(read_model)

    def run(self, work: ClipWork) -> Results:
        footage: Footage = work.need("footage")
        # `recrop` inherits the column, and runs no faces stage.
        tubes = work.faces.tubes if work.faces else decode_tubes(work.row["tubes"])
        tubes = list(map(_as_stored, tubes))
        own = signer_tubes(tubes)
        others = [tube for tube in tubes if not any(tube is each for each in own)]
        face_at = _face_finder(own, footage.times or work.row["times"])
        frames = ((frame.seconds, frame.rgb()) for frame in footage)
        needs_face = bool(own or work.record.box)
        found = track(frames, self._networks, face_at, needs_face=needs_face, others=others)
        return {"landmarks": _rounded(found, max(footage.size))}

    def write(self, work: ClipWork) -> Row:
        found: Landmarks = work.need("landmarks")
        footage: Footage = work.need("footage")
        wrists = found.body[:, WRISTS, :2]
        is_up = are_raised(found.body, found.visibility) & ((wrists > 0) & (wrists < footage.size)).all(axis=-1)
        is_found = np.column_stack([found.found(hand) for hand in HANDS])
        missed = (is_up & ~is_found).sum(axis=0)
        lacks_hand = _lacks_hand(missed, is_up.sum(axis=0), footage.times)
        return {
            "landmarks": vars(found),
            "hands_found": is_found.sum(axis=0).tolist(),
            "hands_missed": missed.tolist(),
            "doubts": raised({Doubt.NO_BODY: found.found("body").mean() < 0.5, Doubt.HAND_MISSING: lacks_hand}),
        }

    def restore(self, row: Row) -> Results:
        return {"landmarks": COLUMNS["landmarks"].decode(row["landmarks"])}
