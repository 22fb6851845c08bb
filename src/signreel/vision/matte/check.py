"""Signs that a matte of any kind has gone wrong. Lengths and areas are in faces."""

from collections import deque

import cv2
import numpy as np

from signreel.vision.boxes import around, as_box, centre, grown, long_side, whole_frame, within
from signreel.vision.landmarks.points import WRISTS
from signreel.vision.matte.silhouette import SURE, Silhouette
from signreel.vision.motion import Motion
from signreel.vision.tubes import Tube
from signreel.vision.views import resize

_FLOW_HALO = np.ones((19, 19), np.uint8)  # flow spreads nine cells past what moves
_FAST_FACES_PER_SECOND = 1
_REACH_FACES = 7
_LEAST_MISSED = 0.05  # a face's area for this many seconds; less may be what a camera's shake leaves
_DOUBTFUL_SHARE = 0.1
_JUMP = 0.2  # of its usual area, from one frame to the next
_COMPARED_SIDE = 320
_INSIDE, _OUTSIDE = 0.25, 0.15  # of a silhouette's outline: nearer to it, the matte knows better
_HAND_REACH = 1.3  # from the wrist: a silhouette lacks fingers
_HOLE_AREA, _STRAY_AREA = 0.15, 0.1  # a silhouette is itself wrong by up to this much beside a sound matte
_FAINT_SHARE = 0.125


def _disc(radius: float) -> np.ndarray:
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius) + 1,) * 2)


def _disagreement(alpha: np.ndarray, silhouette: Silhouette) -> tuple[float, float]:
    """The area that `alpha` lacks well inside the silhouette, and the area that it keeps well outside."""
    size = within(frame_size := (alpha.shape[1], alpha.shape[0]), _COMPARED_SIDE)
    zoom, is_kept = size[0] / frame_size[0], resize(alpha, size) > 127
    side, levels = long_side(silhouette.face) * zoom, silhouette.drawn(whole_frame(frame_size), size)
    inside = (cv2.erode(levels, _disc(_INSIDE * side)) > 0.9 * SURE) | (levels > SURE)
    near = cv2.dilate(levels, _disc(_OUTSIDE * side))
    for wrist in np.rint(silhouette.body.points[WRISTS, :2] * zoom).astype(int).tolist():
        cv2.circle(near, wrist, round(_HAND_REACH * side), (SURE,), cv2.FILLED)
    return (inside & ~is_kept).sum() / side**2, (is_kept & (near < 0.3 * SURE)).sum() / side**2


class MatteCheck:
    """It is shown each frame's matte in turn."""

    def __init__(self, motion: Motion, tubes: list[Tube]) -> None:
        self._motion, self._tube = motion, tubes[0] if tubes else None
        self._areas: list[float] = []
        self._recent: deque[np.ndarray] = deque(maxlen=4)  # a prior spans the frame before it and the two after
        self._faces_missed = self._fast = self._fast_missed = 0
        self._hole = self._stray = self._faint = 0.0

    def see(self, matte: np.ndarray, faint_share: float, silhouette: Silhouette | None) -> None:
        self._faint += faint_share
        if silhouette:
            self._hole, self._stray = np.maximum((self._hole, self._stray), _disagreement(matte, silhouette))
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
        speeds = motion.at(index - 2)
        is_away = cv2.dilate(np.max(self._recent, axis=0), _FLOW_HALO) == 0
        # Steadying leaves some of a camera's shake in the background. The head shows it where the camera's is unknown.
        on_head = speeds[motion.cells(face)]
        shake = max(motion.camera_speeds[max(index - 4, 0) : index + 1], default=0)
        shake = max(shake, np.median(on_head) if on_head.size else 0)
        is_fast = speeds[reach] > _FAST_FACES_PER_SECOND * side / motion.frame_rate + 2 * shake
        self._fast += int(is_fast.sum())
        self._fast_missed += int((is_fast & is_away[reach]).sum())

    def is_empty(self) -> bool:
        return not any(self._areas)

    def misses_face(self) -> bool:
        return self._faces_missed > _DOUBTFUL_SHARE * (len(self._tube.frames) if self._tube else 0)

    def misses_motion(self) -> bool:
        if self._tube is None:
            return False
        face_cells = long_side(self._tube.mean_box) ** 2 / np.prod(self._motion.cell_size)
        least_missed = _LEAST_MISSED * face_cells * self._motion.frame_rate
        return bool(self._fast_missed > max(_DOUBTFUL_SHARE * self._fast + len(self._areas), least_missed))

    def has_holes(self) -> bool:
        return self._hole > _HOLE_AREA

    def keeps_background(self) -> bool:
        return self._stray > _STRAY_AREA

    def is_unsure(self) -> bool:
        return self._faint > _FAINT_SHARE * len(self._areas)

    def jumps(self) -> bool:
        return bool(np.abs(np.diff(self._areas)).max(initial=0) > _JUMP * np.median(self._areas))
