"""Look for signs that a matte of any kind has gone wrong, by comparing it with the face, the motion and silhouettes.

A matte is each pixel's opacity as part of the signer, from 0 to 255. A silhouette is the body network's coarse mask of
the signer. A tube is one face tracked through the clip, and a cell is one pixel of a motion map.

Sizes "in faces" are relative to the signer's face box: a length to its long side, and an area to that side squared.
"""

from collections import deque

import cv2
import numpy as np

from signreel.vision.boxes import Box, around, centre, grown, long_side, size_of, whole_frame, within
from signreel.vision.landmarks.points import WRISTS
from signreel.vision.matte.masks import disc, over, square
from signreel.vision.matte.silhouette import NEARLY_SURE, SURE, Silhouette
from signreel.vision.motion import Motion
from signreel.vision.tubes import Tube
from signreel.vision.views import resize

_DOUBTFUL_SHARE = 0.1  # a matte may miss this share of the faces, or of the fast motion
_MOST_JUMP = 0.2  # from one frame to the next, a matte's area may change by this share of its median
_MOST_FAINT_SHARE = 0.125  # on average, this share of the outline may have too little contrast to be placed

_MIDDLE_OF_FACE = 0.5  # the face box is scaled by this factor, to leave only what is surely face
_LEAST_SHARE_OF_FACE = 0.8  # the matte must keep this share of that smaller box

# A frame's motion map spans the frame before it and the two after, so it is compared with those four mattes.
_MATTES_PER_MAP = 4
_MAP_DELAY_FRAMES = 2
_FLOW_HALO_CELLS = 9  # optical flow spreads this far past what moves
_FAST_FACES_PER_SECOND = 1
# After camera motion is compensated, the background can still seem to move at this many times the camera's speed.
_RESIDUAL_SHAKE_FACTOR = 2
_REACH_FACES = 7  # the side of the square around the face in which motion may be the signer's
# The missed motion must add up to an area of one face moving for this long. Any less may be due to camera shake.
_LEAST_MISSED_SECONDS = 0.05

_COMPARED_SIDE = 320  # the long side at which a matte is compared with a silhouette
# Within these distances of a silhouette's outline, in faces, the matte is the more accurate, so it is not checked.
_INSIDE_MARGIN = 0.25
_OUTSIDE_MARGIN = 0.15
_HAND_RADIUS = 1.3  # in faces around each wrist, since a silhouette lacks fingers
_OUTSIDE_LEVEL = 0.3 * SURE
# A silhouette has errors of its own, so even a correct matte may differ from it by up to these areas, in faces.
_MOST_HOLE_AREA = 0.15
_MOST_STRAY_AREA = 0.1


def _disagreement(matte: np.ndarray, silhouette: Silhouette) -> tuple[float, float]:
    """Return two areas in faces: what the matte lacks well inside the silhouette, and what it keeps well outside."""
    frame_size = size_of(matte)
    size = within(frame_size, _COMPARED_SIDE)
    zoom = size[0] / frame_size[0]
    face_side = long_side(silhouette.face) * zoom
    levels = silhouette.drawn(whole_frame(frame_size), size)
    is_inside = (cv2.erode(levels, disc(round(_INSIDE_MARGIN * face_side))) > NEARLY_SURE) | (levels > SURE)
    grown_levels = cv2.dilate(levels, disc(round(_OUTSIDE_MARGIN * face_side)))
    for wrist in np.rint(silhouette.body[WRISTS, :2] * zoom).astype(int).tolist():
        cv2.circle(grown_levels, wrist, round(_HAND_RADIUS * face_side), (SURE,), cv2.FILLED)
    is_outside = grown_levels < _OUTSIDE_LEVEL
    is_kept = resize(matte, size) > 127
    hole_area = np.count_nonzero(is_inside & ~is_kept) / face_side**2
    stray_area = np.count_nonzero(is_outside & is_kept) / face_side**2
    return hole_area, stray_area


class MatteCheck:
    """Gathers statistics from a clip's mattes, which are passed to `see` in order, and then reports their faults."""

    def __init__(self, motion: Motion, tubes: list[Tube]) -> None:
        """Start checking a clip, given its `motion` and its face `tubes`, of which the first is the signer's."""
        self._motion = motion
        self._signer = tubes[0] if tubes else None
        self._areas: list[float] = []  # the share of the picture that each matte keeps
        self._recent_masks: deque[np.ndarray] = deque(maxlen=_MATTES_PER_MAP)  # at the size of the motion maps
        self._missed_faces = 0
        self._fast_cells = 0
        self._missed_fast_cells = 0
        self._greatest_hole_area = 0.0
        self._greatest_stray_area = 0.0
        self._summed_faint_shares = 0.0

    def see(self, matte: np.ndarray, faint_share: float, silhouette: Silhouette | None) -> None:
        """Take the next frame's matte, the share of its outline that is a guess, and its silhouette if it has one."""
        frame = len(self._areas)
        map_height, map_width = self._motion.shape
        mask = over(resize(matte, (map_width, map_height)), 127)
        self._areas.append(float(mask.mean()))
        self._recent_masks.append(mask)
        self._summed_faint_shares += faint_share
        if silhouette:
            hole_area, stray_area = _disagreement(matte, silhouette)
            self._greatest_hole_area = max(self._greatest_hole_area, hole_area)
            self._greatest_stray_area = max(self._greatest_stray_area, stray_area)
        if self._signer:
            face = self._signer.box_at(frame)
            if frame in self._signer.frames:
                self._check_face(mask, face)
            if frame >= _MAP_DELAY_FRAMES:
                self._check_motion(frame - _MAP_DELAY_FRAMES, face)

    def _check_face(self, mask: np.ndarray, face: Box) -> None:
        """Count a detected `face` as missed if the `mask` lacks much of it."""
        on_face = mask[self._motion.cells(grown(face, _MIDDLE_OF_FACE))]
        if on_face.size and on_face.mean() < _LEAST_SHARE_OF_FACE:
            self._missed_faces += 1

    def _check_motion(self, frame: int, face: Box) -> None:
        """Count the fast-moving cells within the signer's reach, and how many of them are far from all recent masks."""
        motion = self._motion
        speeds = motion.at(frame)
        face_side = long_side(face)
        # The head's speed stands in for the camera's shake when the camera's own movement is unknown.
        on_head = speeds[motion.cells(face)]
        head_speed = np.median(on_head) if on_head.size else 0
        shake = max(motion.camera_speed_near(frame), head_speed)
        least_speed = _FAST_FACES_PER_SECOND * face_side / motion.frame_rate + _RESIDUAL_SHAKE_FACTOR * shake
        reach = motion.cells(around(centre(face), _REACH_FACES * face_side, _REACH_FACES * face_side))
        is_fast = speeds[reach] > least_speed
        is_left_out = cv2.dilate(np.max(self._recent_masks, axis=0), square(_FLOW_HALO_CELLS)) == 0
        self._fast_cells += int(is_fast.sum())
        self._missed_fast_cells += int((is_fast & is_left_out[reach]).sum())

    def is_empty(self) -> bool:
        """Return whether no matte keeps anything."""
        return not any(self._areas)

    def misses_face(self) -> bool:
        """Return whether the mattes often lack the signer's face where it was detected."""
        return self._signer is not None and self._missed_faces > _DOUBTFUL_SHARE * len(self._signer.frames)

    def misses_motion(self) -> bool:
        """Return whether the mattes leave out much of the fast motion in the signer's reach, as when a hand is lost."""
        if self._signer is None:
            return False
        noise_cells = len(self._areas)  # one missed cell per frame is put down to noise
        is_large_share = self._missed_fast_cells > _DOUBTFUL_SHARE * self._fast_cells + noise_cells
        face_cells = self._signer.side**2 / self._motion.cell_area
        is_more_than_shake = self._missed_fast_cells > _LEAST_MISSED_SECONDS * face_cells * self._motion.frame_rate
        return bool(is_large_share and is_more_than_shake)

    def has_holes(self) -> bool:
        """Return whether any matte lacks a part that lies well inside its silhouette."""
        return self._greatest_hole_area > _MOST_HOLE_AREA

    def keeps_background(self) -> bool:
        """Return whether any matte keeps a part that lies well outside its silhouette."""
        return self._greatest_stray_area > _MOST_STRAY_AREA

    def is_unsure(self) -> bool:
        """Return whether much of the outline is a guess, because its two sides look alike."""
        return self._summed_faint_shares > _MOST_FAINT_SHARE * len(self._areas)

    def jumps(self) -> bool:
        """Return whether the matte's area changes suddenly between any two frames."""
        greatest_jump = np.abs(np.diff(self._areas)).max(initial=0)
        return bool(greatest_jump > _MOST_JUMP * np.median(self._areas))
