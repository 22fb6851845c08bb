"""A clip's motion, as one small map for each frame of how much each place moves, and the cuts in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from signreel.vision.boxes import Box, Size, around, centre, long_side, whole_frame

_SHARE_OF_SCALE = (np.arange(256, dtype=np.float32) / 255) ** 2


_CHANGE_LEVELS = 20
_LEAST_SHARE = 0.2
_SUDDEN = 2.5
_NEIGHBOURS = 5  # on each side; enough to see past repeated frames


def magnitude(flow: np.ndarray) -> np.ndarray:
    """(2, h, w) to (h, w). cv2.magnitude rounds by where its buffers lie, which would make runs differ."""
    return np.sqrt(flow[0] * flow[0] + flow[1] * flow[1])


class SpeedMap(NamedTuple):
    """speed = scale × (level / 255)². Squaring spends the levels on slow motion, such as fingers beside an arm."""

    levels: np.ndarray  # (h, w) uint8
    scale: float

    @classmethod
    def of(cls, speeds: np.ndarray) -> "SpeedMap":
        scale = float(speeds.max())
        return cls(cv2.convertScaleAbs(np.sqrt(speeds), alpha=255 / np.sqrt(scale or 1)), scale)

    def speeds(self) -> np.ndarray:
        """(h, w) float32."""
        return cv2.LUT(self.levels, _SHARE_OF_SCALE * np.float32(self.scale))


@dataclass(frozen=True)
class Motion:
    """A clip's motion over the whole frame."""

    maps: list[SpeedMap]
    frame_size: Size
    frame_rate: float
    in_pixels: bool = True  # speeds in original pixels per frame, or else shares of each frame's fastest
    thumbnails: Sequence[np.ndarray] = ()  # each frame, small and grey

    def at(self, index: int) -> np.ndarray:
        return self.maps[index].speeds()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.maps[0].levels.shape

    @property
    def assumed_face_side(self) -> float:
        """The scale of a clip in which no face was found."""
        return max(self.frame_size) / 8

    @property
    def cell_size(self) -> tuple[float, float]:
        height, width = self.shape
        return self.frame_size[0] / width, self.frame_size[1] / height

    @property
    def cell_centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The x of each column and the y of each row, in original pixels."""
        height, width = self.shape
        return (np.arange(width) + 0.5) * self.cell_size[0], (np.arange(height) + 0.5) * self.cell_size[1]

    def cells(self, box: Box) -> tuple[slice, slice]:
        """The rows and columns of a map that `box` covers: at least one cell, if it lies in the frame."""

        def covered(low: float, high: float, step: float) -> slice:
            first = round(low / step)
            return slice(max(first, 0), max(round(high / step), first + 1, 0))

        return covered(box[1], box[3], self.cell_size[1]), covered(box[0], box[2], self.cell_size[0])


def _changed_share(before: np.ndarray, after: np.ndarray) -> float:
    change = after.astype(np.int16) - before
    return float(np.mean(np.abs(change - change.mean()) > _CHANGE_LEVELS))  # less the mean, which a flash moves


def has_cut(motion: Motion, face: Box | None) -> bool:
    """Only the signer's place is watched, since an interpreter's programme has cuts of its own."""
    box = whole_frame(motion.frame_size)
    if face:
        (x, y), side = centre(face), long_side(face)
        box = around((x, y + side), 4 * side, 4.5 * side)
    scale = np.divide(motion.thumbnails[0].shape[::-1], motion.frame_size)
    x0, y0, x1, y1 = np.maximum(np.rint(box * np.tile(scale, 2)), 0).astype(int)
    places = (each[y0:y1, x0:x1] for each in motion.thumbnails)
    shares = np.array([_changed_share(*pair) for pair in pairwise(places) if pair[0].size])
    for at in np.flatnonzero(shares > _LEAST_SHARE):
        others = np.sort(np.r_[shares[max(at - _NEIGHBOURS, 0) : at], shares[at + 1 : at + 1 + _NEIGHBOURS]])
        if len(others) > 1 and shares[at] > _SUDDEN * others[-2]:  # the greatest may be another cut
            return True
    return False
