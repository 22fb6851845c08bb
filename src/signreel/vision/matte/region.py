"""The person network, who is where during a stretch of a clip, and the region in which its matte is worked out."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from signreel.vision.boxes import (
    Box,
    Size,
    as_box,
    centre,
    extent,
    long_side,
    on_pixels,
    union,
    whole_frame,
    within,
)
from signreel.vision.framing import signer_tubes
from signreel.vision.litert import LiteModel
from signreel.vision.matte.masks import square
from signreel.vision.motion import Motion
from signreel.vision.tubes import Tube
from signreel.vision.views import View, crop_maps, resize

SIDE = 256

_WORKING_SIDE = 640
MOVING_FACES_PER_SECOND = 0.35
_SEEN_WITHIN_FRAMES = 15
# In face widths from the centre of the face: to the left, up, to the right and down.
FACE = (-0.35, -0.35, 0.35, 0.35)
HEAD = (-0.7, -1.5, 0.7, 0.6)
TRUNK = (-1, 0.6, 1, 20)
_BODY = np.array([-2.3, -1.3, 2.3, 11])
_REACH = np.array([-5, -4, 5, 6])
_MARGIN = 0.5
_LIMB_MARGIN = 1.5
WRIST_FACES = 0.22  # half the length of the longest piece of an arm that is put back
_LOOSE_HAND_FACES = 1.3  # from the rest of the body
# Areas, in faces.
_LEAST_BODY_FACES = 0.2
HAND_FACES = (0.03, 3)


class PersonNetwork:
    def __init__(self, model: bytes) -> None:
        self._model = LiteModel(model)

    @staticmethod
    def input_of(rgb: np.ndarray) -> np.ndarray:
        """Any image as (256, 256, 3). Area averaging is slow, and needed only to shrink by more than half."""
        halved = rgb if max(rgb.shape) < 3 * SIDE else resize(rgb, (2 * SIDE, 2 * SIDE))
        return cv2.resize(halved, (SIDE, SIDE))

    def chances(self, square: np.ndarray) -> np.ndarray:
        """From `input_of`, the (256, 256) float32 chance that each pixel shows a person."""
        return self._model(square)[0][:, :, 0]


def _around_faces(faces: np.ndarray, sides: np.ndarray) -> Box:
    centres, side = (faces[:, :2] + faces[:, 2:]) / 2, float(np.median(faces[:, 2] - faces[:, 0]))
    return as_box(np.concatenate([centres.min(axis=0), centres.max(axis=0)]) + sides * side)


def _beside(face: Box, sides: Box) -> Box:
    return as_box(np.tile(centre(face), 2) + np.multiply(sides, np.tile(extent(face), 2)))


def faces_in(tubes: list[Tube], frames: np.ndarray) -> np.ndarray:
    """(T, 4): in each frame, the box of whichever tube was detected nearest to it in time."""
    gaps = [np.abs(tube.frames[:, None] - frames).min(axis=0) for tube in tubes]
    return np.stack([tube.boxes_at(frames) for tube in tubes])[np.argmin(gaps, axis=0), np.arange(len(frames))]


@dataclass(frozen=True)
class Region:
    """Its maps cover `box` at the network's 256×256, and its faces are in those cells."""

    box: Box  # in original pixels
    size: Size  # at which `box` is worked on
    face_side: float  # in working pixels
    faces: np.ndarray | None  # (T, 4), the signer's
    others: list[np.ndarray]  # (T, 4) for each other face
    moving: np.ndarray  # (T, 64, 64) uint8, 0 or 1

    @classmethod
    def of(cls, tubes: list[Tube], motion: Motion, frames: np.ndarray, bounds: list[Box]) -> "Region":
        """Return the region for the frames of those numbers, which takes in the signer's `bounds` with a margin."""
        frame = whole_frame(motion.frame_size)
        side = long_side(tubes[0].mean_box) if tubes else motion.assumed_face_side
        speeds = np.stack([motion.at(index) for index in frames]) * np.float32(motion.frame_rate / side)
        own = signer_tubes(tubes)
        faces = faces_in(own, frames) if own else None
        box = frame if faces is None else cls._box(faces, speeds, motion, bounds)
        moving = crop_maps(speeds, motion.frame_size, View(box, box, (SIDE // 4, SIDE // 4)))
        size = within((round(extent(box)[0]), round(extent(box)[1])), _WORKING_SIDE)

        def in_cells(boxes: np.ndarray) -> np.ndarray:
            return (boxes - np.tile(box[:2], 2)) * np.tile(np.divide(SIDE, extent(box)), 2)

        others = [
            in_cells(tube.boxes_at(frames))
            for tube in tubes
            if not any(tube is each for each in own)
            and tube.frames[0] - _SEEN_WITHIN_FRAMES <= frames[-1]
            and tube.frames[-1] + _SEEN_WITHIN_FRAMES >= frames[0]
        ]
        is_moving = (moving > MOVING_FACES_PER_SECOND).astype(np.uint8)
        own_faces = None if faces is None else in_cells(faces)
        return cls(box, size, side * size[0] / extent(box)[0], own_faces, others, is_moving)

    @staticmethod
    def _box(faces: np.ndarray, speeds: np.ndarray, motion: Motion, bounds: list[Box]) -> Box:
        """The body, and all fast motion that an arm could make: unlike a view, it may leave no finger out."""
        fast = np.zeros(motion.shape, np.uint8)
        reach = motion.cells(_around_faces(faces, _REACH))
        fast[reach] = speeds.max(axis=0)[reach] > 2 * MOVING_FACES_PER_SECOND
        parts = list(bounds)
        if fast.any():
            x, y, width, height = np.multiply(cv2.boundingRect(fast), np.tile(motion.cell_size, 2))
            parts.append((x, y, x + width, y + height))
        side = float(np.median(faces[:, 2] - faces[:, 0]))
        upright = _around_faces(faces, _BODY)
        if bounds:
            # What stays beyond an upright body is a limb that is stretched out, whose far end the networks miss.
            usual = np.median(bounds, axis=0)
            outwards = np.array([-1, -1, 1, 1])
            is_beyond = (usual - upright) * outwards > 0
            parts.append(as_box(np.where(is_beyond, usual + outwards * _LIMB_MARGIN * side, usual)))
        margin = _MARGIN * side
        with_margins = [(x0 - margin, y0 - margin, x1 + margin, y1 + margin) for x0, y0, x1, y1 in parts]
        box = union(upright, *with_margins)
        return on_pixels(as_box(np.round(box).clip(0, np.tile(motion.frame_size, 2))))

    @property
    def face_cells(self) -> float:
        """The side of the face in the cells of a 256×256 map."""
        return float(self.face_side * SIDE / np.sqrt(np.prod(self.size)))

    @cached_property
    def stirred(self) -> np.ndarray:
        """(64, 64) uint8: where anything moves at any time."""
        return self.moving.max(axis=0)

    def lately_moving(self, index: int) -> np.ndarray:
        """(64, 64) uint8. A hand that holds a letter is still for a few frames."""
        return self.moving[max(index - 4, 0) : index + 5].max(axis=0)

    def _bystanders(self, index: int) -> np.ndarray:
        """(256, 256) bool: where the other people's bodies are, short of the signer's own."""
        cells = np.arange(SIDE) + 0.5

        def distance(face: np.ndarray) -> np.ndarray:
            """From a body's axis, so that 1 is about its outline."""
            across = np.abs(cells - (face[0] + face[2]) / 2) / (face[2] - face[0])
            down = (cells - (face[1] + face[3]) / 2) / (face[3] - face[1])
            return across / np.interp(down, [-1.3, -1, 0.4, 1.2], [1e-3, 0.8, 0.8, 1.5])[:, None]

        assert self.faces is not None  # with no face there are no others
        nearest = np.min([distance(other[index]) for other in self.others], axis=0)
        return (nearest < 1.4) & (nearest < distance(self.faces[index]))

    def around_face(self, indices: np.ndarray, sides: Box) -> np.ndarray:
        """(256, 256) bool: a box given in faces from the centre of the face, wherever that is in those frames."""
        cells = np.zeros((SIDE, SIDE), bool)
        for face in [] if self.faces is None else self.faces[indices]:
            x0, y0, x1, y1 = np.round(_beside(face, sides)).astype(int).clip(0)
            cells[y0:y1, x0:x1] = True
        return cells

    def without_bystanders(self, mask: np.ndarray, index: int, is_body: np.ndarray) -> np.ndarray:
        """Return a (256, 256) `mask` less other people.

        The signer's own body stays where it is in front of them, and so does what moves there, which may be a hand.
        """
        if self.others:
            is_still = cv2.resize(self.moving[index], (SIDE, SIDE)) == 0
            mask = mask * ~(self._bystanders(index) & is_still & ~is_body)
        # The network may leave out a wrist, and the hand beyond it must not be taken for an island.
        reach = round(WRIST_FACES * self.face_cells)
        return mask * self.signers_parts(cv2.dilate(mask, square(reach)), index)

    def _face_on(self, mask: np.ndarray, index: int) -> Box:
        assert self.faces is not None
        return as_box(self.faces[index] * np.tile(mask.shape[::-1], 2) / SIDE)

    def signers_parts(self, mask: np.ndarray, index: int) -> np.ndarray:
        """A uint8 `mask` of `box`, at any size, less the islands that are not the signer's."""
        outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        if len(outlines) < 2:
            return mask
        size = np.array(mask.shape[::-1])
        face_area = self.face_side**2 * mask.size / np.prod(self.size)
        areas = np.array([cv2.contourArea(outline) for outline in outlines]) / face_area
        is_kept = areas > _LEAST_BODY_FACES
        if self.faces is not None:
            x0, y0, x1, y1 = self._face_on(mask, index)
            axis = [((x0 + x1) / 2, y0 + faces * (y1 - y0)) for faces in (0.5, 2, 3.5)]
            is_trunk = is_kept.copy()
            for at in np.flatnonzero(is_kept).tolist():
                is_trunk[at] = any(cv2.pointPolygonTest(outlines[at], point, False) >= 0 for point in axis)
            if is_trunk.any():
                bounds = np.array([cv2.boundingRect(outline) for outline in outlines])
                centres, moving = bounds[:, :2] + bounds[:, 2:] / 2, self.lately_moving(index)
                columns, rows = (centres / size * len(moving)).astype(int).T
                # A hand can be apart from the body: its arm may be out of the picture, or the colour of the wall.
                is_hand = (areas > HAND_FACES[0]) & (areas < HAND_FACES[1]) & (moving[rows, columns] > 0)
                trunks = [outline for outline, flag in zip(outlines, is_trunk, strict=True) if flag]
                for at in np.flatnonzero(is_hand).tolist():
                    gap = -max(cv2.pointPolygonTest(trunk, centres[at], True) for trunk in trunks)
                    is_hand[at] = gap < _LOOSE_HAND_FACES * (x1 - x0)
                is_below = (np.abs(centres[:, 0] - axis[0][0]) < 1.2 * (x1 - x0)) & (centres[:, 1] > y0)
                is_kept = is_trunk | is_hand | (is_kept & is_below)
        dropped = [outline for outline, kept in zip(outlines, is_kept, strict=True) if not kept]
        return cv2.drawContours(mask.copy(), dropped, -1, (0,), cv2.FILLED)
