"""The landmarks stage finds the points of the signer's body, hands and face in every frame.

It starts from the faces stage's tubes. A tube is one face, followed through a clip as a series of boxes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from signreel import weights
from signreel.options import ALL_LANDMARK_PARTS
from signreel.sets.columns import Doubt
from signreel.settings import Settings, listed_names
from signreel.stages.base import FOOTAGE, RECORD, BuiltInStage, ReadModel, Results, StageClip, columns_named, raised
from signreel.stages.decode import frame_times
from signreel.vision.boxes import Box, Size
from signreel.vision.landmarks.body import are_raised
from signreel.vision.landmarks.networks import MODELS, Networks
from signreel.vision.landmarks.points import HANDS, PARTS, WRISTS, Landmarks, with_only
from signreel.vision.landmarks.tracking import Tracked, track
from signreel.vision.tubes import Tube, bystander_tubes, signer_tubes

NO_HANDS = {"hands_found": [0, 0], "hands_missed": [0, 0]}  # the counts in a set that leaves the hands out

_FACE_MEMORY_SECONDS = 1  # this long after it was last seen, a face no longer says where its owner is
_LEAST_SHARE_WITH_BODY = 0.5  # a clip with a body in less than this share of its frames is doubtful

# Even in good footage a hand may be missed for this long: it is blurred while it swings up or down, and the other hand
# often hides it for about a second.
_SWING_SECONDS = 0.4
_HIDDEN_SECONDS = 1.25
# Of the frames in which a hand is raised, these are the shares above which it is missed often, or nearly always.
_OFTEN_MISSED_SHARE = 0.4
_NEARLY_ALWAYS_MISSED_SHARE = 0.9


@dataclass(eq=False)
class FindLandmarks(BuiltInStage):
    """Follows the person whom the faces stage chose as the signer."""

    parts: str = ALL_LANDMARK_PARTS
    measures_every_frame: bool = False

    name = "landmarks"
    version = 3
    activity = "finding landmarks"
    reads = (FOOTAGE, "tubes")
    writes = tuple(columns_named("landmarks", "hands_found", "hands_missed", "hands_carried"))
    doubts = (Doubt.NO_BODY, Doubt.HAND_MISSING)
    settings_used = ("landmark_parts", "measure_every_frame")
    holds_frames = False  # decoding again is cheap next to the networks, and saves gigabytes of memory

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.landmark_parts, settings.measure_every_frame)

    @property
    def models(self) -> list[weights.Model]:
        return MODELS

    def setup(self, read_model: ReadModel = weights.read_model) -> None:
        self._networks = Networks(read_model)

    def process(self, clip: StageClip) -> Results:
        footage = clip[FOOTAGE]
        landmarks, hands_carried = self._track(clip)
        rounded = _rounded(landmarks, max(footage.size))
        return {**landmark_columns(rounded, self.parts, footage.size, footage.times), "hands_carried": hands_carried}

    def _track(self, clip: StageClip) -> Tracked:
        tubes = [_in_single_precision(tube) for tube in clip["tubes"]]
        signers = signer_tubes(tubes)
        others = bystander_tubes(tubes)
        face_at = _FaceFinder(signers, frame_times(clip))
        frames = ((frame.seconds, frame.rgb()) for frame in clip[FOOTAGE])
        needs_face = bool(signers or clip[RECORD].box)
        parts = listed_names(self.parts)
        return track(
            frames,
            self._networks,
            face_at,
            needs_face=needs_face,
            others=others,
            finds_hands="hands" in parts,
            finds_face="face" in parts or "contours" in parts,
            measures_all_hands=self.measures_every_frame,
        )


def landmark_columns(landmarks: Landmarks, parts: str, frame_size: Size, times: Sequence[float]) -> Results:
    """Return the columns and the doubts of a clip with these landmarks, of which only the `parts` are stored."""
    names = listed_names(parts)
    columns = {"landmarks": vars(with_only(landmarks, names)), **hand_counts_and_doubts(landmarks, frame_size, times)}
    if "hands" in names:
        return columns
    doubts = [doubt for doubt in columns["doubts"] if doubt != Doubt.HAND_MISSING]
    return {**columns, **NO_HANDS, "doubts": doubts}


def none_carried(frame_count: int) -> np.ndarray:
    """Return the column `hands_carried` of a clip in which signreel carried no hand."""
    return np.zeros((frame_count, len(HANDS)), bool)


def hand_counts_and_doubts(landmarks: Landmarks, frame_size: Size, times: Sequence[float]) -> Results:
    """Return the columns `hands_found` and `hands_missed` of a clip with these landmarks, and their doubts."""
    # Each of these two is (T, 2), for the left and the right hand.
    is_raised = _is_raised_in_frame(landmarks, frame_size)
    is_found = np.column_stack([landmarks.found(hand) for hand in HANDS])
    missed = (is_raised & ~is_found).sum(axis=0)
    doubts = {
        Doubt.NO_BODY: landmarks.found("body").mean() < _LEAST_SHARE_WITH_BODY,
        Doubt.HAND_MISSING: _lacks_hand(missed, is_raised.sum(axis=0), times),
    }
    return {"hands_found": is_found.sum(axis=0).tolist(), "hands_missed": missed.tolist(), "doubts": raised(doubts)}


def _in_single_precision(tube: Tube) -> Tube:
    """Round a tube to float32, so that the landmarks do not depend on the last bits of its boxes."""
    boxes = tube.boxes.astype(np.float32).astype(float)
    return Tube(tube.frames, boxes, float(np.float32(tube.score)))


class _FaceFinder:
    """Says where the signer's face is in a frame, using whichever of their tubes saw it nearest in time."""

    def __init__(self, tubes: list[Tube], times: list[float]) -> None:
        self._tubes = tubes
        self._times = times
        self._sightings = [np.array(times)[tube.frames] for tube in tubes]  # in seconds

    def __call__(self, index: int) -> Box | None:
        """Return the face's box in the frame `index`, or None if it has not been seen near that frame."""
        # This decoding gave more frames than the stored row has. The worker will then redo the whole clip.
        if index >= len(self._times):
            return None
        gaps = [np.abs(seconds - self._times[index]).min() for seconds in self._sightings]
        if min(gaps, default=math.inf) >= _FACE_MEMORY_SECONDS:
            return None
        nearest = self._tubes[np.argmin(gaps)]
        return nearest.box_at(index)


def _rounded(landmarks: Landmarks, frame_side: int) -> Landmarks:
    """Round the points to multiples of a power of two, so that they compress well.

    The step is an eighth of a pixel for frames of up to 2048 pixels on the long side, and grows for larger frames.
    """
    doublings = max(math.ceil(math.log2(frame_side / 2048)), 0)
    step = np.float32(2**doublings / 8)
    return Landmarks(
        **{part: np.round(landmarks[part] / step) * step for part in PARTS},
        world=np.round(landmarks.world * 1024) / 1024,
        visibility=np.round(landmarks.visibility * 256) / 256,
        confidence={part: np.round(values * 256) / 256 for part, values in landmarks.confidence.items()},
    )


def _is_raised_in_frame(landmarks: Landmarks, frame_size: Size) -> np.ndarray:
    """Return (T, 2) flags that say whether each wrist is raised and lies inside the frame."""
    wrists = landmarks.body[:, WRISTS, :2]
    is_inside = ((wrists > 0) & (wrists < frame_size)).all(axis=-1)
    return are_raised(landmarks.body, landmarks.visibility) & is_inside


def _lacks_hand(missed: np.ndarray, raised_frames: np.ndarray, times: Sequence[float]) -> bool:
    """Say whether either hand is missed for longer than is normal. Both arrays hold a frame count for each hand."""
    missed_seconds = missed * np.ptp(times) / max(len(times) - 1, 1)
    is_long = (missed_seconds > _HIDDEN_SECONDS) | (missed > len(times) / 2)
    is_often_missed = (missed > _OFTEN_MISSED_SHARE * raised_frames) & is_long
    is_hardly_found = (missed > _NEARLY_ALWAYS_MISSED_SHARE * raised_frames) & (missed_seconds > _SWING_SECONDS)
    return bool((is_often_missed | is_hardly_found).any())
