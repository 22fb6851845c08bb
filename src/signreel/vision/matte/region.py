"""Describe the part of the picture in which a stretch of a clip is matted: where it lies, who is in it, and what moves.

A stretch is a run of consecutive frames, and to matte it is to cut the signer out. A tube is one face tracked through
the clip. Sizes "in faces" are relative to the signer's face box: a length to its long side, and an area to its square.

Three grids cover the region's box:

- Working pixels keep the box's aspect ratio, with a long side of at most 640.
- Cells are the 256×256 pixels of the person network's input.
- Motion is on a grid of 64×64.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from signreel.vision.boxes import Box, Size, centre, extent, whole_frame, within
from signreel.vision.matte.bounds import matte_box
from signreel.vision.matte.network import SIDE
from signreel.vision.motion import Motion
from signreel.vision.tubes import Tube, bystander_tubes, faces_in, signer_tubes
from signreel.vision.views import View, crop_maps

# These boxes are (left, top, right, bottom), in face widths and heights from the centre of the face.
# `MatteRegion.around_face` places them.
FACE_BOX = (-0.35, -0.35, 0.35, 0.35)
HEAD_BOX = (-0.7, -1.5, 0.7, 0.6)
TRUNK_BOX = (-1, 0.6, 1, 20)

HAND_FACES = (0.03, 3)  # the least and the greatest area, in faces, of a hand that is detached from the body
WRIST_FACES = 0.22  # half the length, in faces, of the longest gap at a wrist that is bridged
MOVING_FACES_PER_SECOND = 0.35
_FAST_FACES_PER_SECOND = 2 * MOVING_FACES_PER_SECOND

_WORKING_SIDE = 640
_MOTION_SIDE = 64
_PRESENT_FRAMES = 15  # a bystander is assumed to be there for this long before and after their face is detected
_HELD_FRAMES = 4  # a hand pauses on a fingerspelled letter, so motion counts for this many frames before and after


@dataclass(frozen=True)
class MatteRegion:
    """The region in which one stretch is matted. Its methods take a frame's `index` within that stretch."""

    box: Box  # in original pixels
    size: Size  # in working pixels
    face_side: float  # the signer's, in working pixels
    faces: np.ndarray | None  # the signer's (T, 4) boxes in cells, or None if no face was found
    bystander_faces: list[np.ndarray]  # the (T, 4) boxes of each other person, in cells
    moving: np.ndarray  # the (T, 64, 64) mask of what moves in each frame

    @classmethod
    def of(cls, tubes: list[Tube], motion: Motion, frames: np.ndarray, bounds: list[Box]) -> "MatteRegion":
        """Return the region for the frame numbers `frames`. It contains the signer's `bounds`, with a margin."""
        face_side = tubes[0].side if tubes else motion.assumed_face_side
        speeds = np.stack([motion.at(frame) for frame in frames])
        speeds *= np.float32(motion.frame_rate / face_side)  # now in faces a second
        if tubes:
            faces = faces_in(signer_tubes(tubes), frames)
            box = matte_box(faces, speeds.max(axis=0) > _FAST_FACES_PER_SECOND, motion, bounds)
            faces_in_cells = _in_cells(faces, box)
        else:
            box = whole_frame(motion.frame_size)
            faces_in_cells = None
        width, height = extent(box)
        size = within((round(width), round(height)), _WORKING_SIDE)
        bystanders = [tube for tube in bystander_tubes(tubes) if _is_present(tube, frames)]
        speeds_in_box = crop_maps(speeds, motion.frame_size, View(box, box, (_MOTION_SIDE, _MOTION_SIDE)))
        return cls(
            box=box,
            size=size,
            face_side=face_side * size[0] / width,
            faces=faces_in_cells,
            bystander_faces=[_in_cells(tube.boxes_at(frames), box) for tube in bystanders],
            moving=(speeds_in_box > MOVING_FACES_PER_SECOND).astype(np.uint8),
        )

    @property
    def face_cells(self) -> float:
        """The side of the signer's face, in cells."""
        return float(self.face_side * SIDE / np.sqrt(np.prod(self.size)))

    @cached_property
    def ever_moving(self) -> np.ndarray:
        """The (64, 64) mask of what moves at any time in the stretch."""
        return self.moving.max(axis=0)

    def lately_moving(self, index: int) -> np.ndarray:
        """Return the (64, 64) mask of what moves within a few frames of this one."""
        return self.moving[max(index - _HELD_FRAMES, 0) : index + _HELD_FRAMES + 1].max(axis=0)

    def in_working_pixels(self, cells: np.ndarray) -> np.ndarray:
        """Resize a (256, 256) uint8 map to the region's working pixels."""
        return cv2.resize(cells, self.size)

    def around_face(self, indices: np.ndarray | list[int], box_in_faces: Box) -> np.ndarray:
        """Return the (256, 256) bool cells that a box such as HEAD_BOX covers in any of these frames."""
        is_covered = np.zeros((SIDE, SIDE), bool)
        if self.faces is None:
            return is_covered
        for face in self.faces[indices]:
            box = np.tile(centre(face), 2) + np.multiply(box_in_faces, np.tile(extent(face), 2))
            x0, y0, x1, y1 = np.round(box).astype(int).clip(0)
            is_covered[y0:y1, x0:x1] = True
        return is_covered


def _in_cells(boxes: np.ndarray, region_box: Box) -> np.ndarray:
    """Convert (N, 4) boxes from original pixels to the cells of the region in `region_box`."""
    cells_per_pixel = np.divide(SIDE, extent(region_box))
    return (boxes - np.tile(region_box[:2], 2)) * np.tile(cells_per_pixel, 2)


def _is_present(tube: Tube, frames: np.ndarray) -> bool:
    """Return whether the owner of a tube may be in the picture during the frames with these numbers."""
    return tube.frames[0] - _PRESENT_FRAMES <= frames[-1] and tube.frames[-1] + _PRESENT_FRAMES >= frames[0]
