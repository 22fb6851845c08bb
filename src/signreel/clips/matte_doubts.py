"""Signs that a matte has gone wrong, whichever kind it is."""

from collections import deque

import cv2
import numpy as np

from signreel.clips.survey import Survey
from signreel.sets.columns import Doubt
from signreel.vision.boxes import around, as_box, centre, grown, long_side
from signreel.vision.views import resize

_FLOW_HALO = np.ones((11, 11), np.uint8)  # flow spreads five cells past what moves
_FAST_FACES_PER_SECOND = 1
_REACH_FACES = 7
_DOUBTFUL_SHARE = 0.1
_JUMP = 0.2  # of its usual area, from one frame to the next


class MatteCheck:
    """Is shown each frame's matte in turn."""

    def __init__(self, found: Survey) -> None:
        self._motion, self._tube = found.motion, found.tubes[0] if found.tubes else None
        self._areas: list[float] = []
        self._recent: deque[np.ndarray] = deque(maxlen=4)  # a prior spans the frame before it and the two after
        self._faces_missed = self._fast = self._fast_missed = 0

    def see(self, matte: np.ndarray) -> None:
        motion, index = self._motion, len(self._areas)
        kept = (resize(matte, (motion.shape[1], motion.shape[0])) > 127).astype(np.uint8)
        self._areas.append(float(kept.mean()))
        self._recent.append(kept)
        if self._tube is None:
            return
        face = as_box(self._tube.boxes_at(np.array([index]))[0])
        if index in self._tube.frames and (on_face := kept[motion.cells(grown(face, 0.5))]).size:
            self._faces_missed += bool(on_face.mean() < 0.8)
        if index < 2:
            return
        side = long_side(face)
        reach = motion.cells(around(centre(face), _REACH_FACES * side, _REACH_FACES * side))
        is_fast = motion.at(index - 2)[reach] > _FAST_FACES_PER_SECOND * side / motion.frame_rate
        self._fast += int(is_fast.sum())
        self._fast_missed += int((is_fast > cv2.dilate(np.max(self._recent, axis=0), _FLOW_HALO)[reach]).sum())

    @property
    def is_empty(self) -> bool:
        return not any(self._areas)

    def doubts(self) -> list[str]:
        faces = len(self._tube.frames) if self._tube else 0
        raised = {
            Doubt.MATTE_MISSES_FACE: self._faces_missed > _DOUBTFUL_SHARE * faces,
            Doubt.MATTE_MISSES_MOTION: self._fast_missed > _DOUBTFUL_SHARE * self._fast + len(self._areas),
            Doubt.MATTE_JUMPS: np.abs(np.diff(self._areas)).max(initial=0) > _JUMP * np.median(self._areas),
        }
        return [doubt.value for doubt, holds in raised.items() if holds]
