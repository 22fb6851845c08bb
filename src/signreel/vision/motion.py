"""A clip's motion is one small map for each frame, which says how fast each place of the whole frame moves.

A pixel of such a map is called a cell. `flow/prior.py` makes the maps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from signreel.vision.boxes import Box, Size

_SHARE_OF_SCALE = (np.arange(256, dtype=np.float32) / 255) ** 2  # turns a `SpeedMap`'s level into a share of its scale
_FRAME_SIDE_IN_FACES = 8  # a frame's long side is about this many times the face's, if a signer fills the picture
_CAMERA_FRAMES = 2  # the camera's movement shows in the maps of this many frames before and after it


def magnitude(flow: np.ndarray) -> np.ndarray:
    """Return the (h, w) lengths of the vectors of a (2, h, w) flow.

    `cv2.magnitude` is avoided, since its rounding depends on where its buffers lie in memory, so runs would differ.
    """
    return np.sqrt(flow[0] * flow[0] + flow[1] * flow[1])


def spread_frames(frame_count: int, most: int) -> np.ndarray:
    """Return the numbers of up to `most` frames, spread evenly from the first of `frame_count` to the last."""
    return np.unique(np.linspace(0, frame_count - 1, most).round().astype(int))


class SpeedMap(NamedTuple):
    """One frame's map in 8 bits, where a cell's speed is `scale * (level / 255)**2`.

    Squaring gives finer steps to slow motion, such as that of fingers beside a swinging arm.
    """

    levels: np.ndarray  # (h, w) uint8
    scale: float  # the greatest speed

    @classmethod
    def of(cls, speeds: np.ndarray) -> "SpeedMap":
        """Round (h, w) float32 speeds to 8 bits."""
        scale = float(speeds.max())
        levels = cv2.convertScaleAbs(np.sqrt(speeds), alpha=255 / np.sqrt(scale or 1))
        return cls(levels, scale)

    def speeds(self) -> np.ndarray:
        """Return the (h, w) float32 speeds."""
        return cv2.LUT(self.levels, _SHARE_OF_SCALE * np.float32(self.scale))


@dataclass(frozen=True)
class Motion:
    """A clip's motion over the whole frame, with the thumbnails and camera speeds from the same pass over the video."""

    maps: list[SpeedMap]  # one for each frame
    frame_size: Size  # in original pixels
    frame_rate: float  # the mean number of frames a second
    in_pixels: bool = True  # if True, speeds are original pixels per frame; otherwise, shares of each frame's fastest
    thumbnails: Sequence[np.ndarray] = ()  # each frame, small and grey
    camera_speeds: Sequence[float] = ()  # the greatest shift that the camera causes in each frame, in original pixels

    def at(self, frame: int) -> np.ndarray:
        """Return the (h, w) float32 speeds in the frame of this number."""
        return self.maps[frame].speeds()

    def camera_speed_near(self, frame: int) -> float:
        """Return the camera's greatest speed in the frames around this one, or 0 if it is not known."""
        return max(self.camera_speeds[max(frame - _CAMERA_FRAMES, 0) : frame + _CAMERA_FRAMES + 1], default=0)

    @property
    def shape(self) -> tuple[int, ...]:
        """The (h, w) of each map."""
        return self.maps[0].levels.shape

    @property
    def assumed_face_side(self) -> float:
        """The side of a face in original pixels, as it is assumed in a clip where no face was found."""
        return max(self.frame_size) / _FRAME_SIDE_IN_FACES

    @property
    def cell_size(self) -> tuple[float, float]:
        """The width and height of a cell, in original pixels."""
        height, width = self.shape
        return self.frame_size[0] / width, self.frame_size[1] / height

    @property
    def cell_area(self) -> np.floating:
        """The area of a cell, in original pixels."""
        return np.prod(self.cell_size)

    @property
    def cell_centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The x of each column and the y of each row, in original pixels."""
        height, width = self.shape
        cell_width, cell_height = self.cell_size
        return (np.arange(width) + 0.5) * cell_width, (np.arange(height) + 0.5) * cell_height

    def cells(self, box: Box) -> tuple[slice, slice]:
        """Return the rows and columns of a map that `box` covers. A box inside the frame covers at least one cell."""

        def covered(start: float, end: float, cell_side: float) -> slice:
            first = round(start / cell_side)
            stop = max(round(end / cell_side), first + 1)
            return slice(max(first, 0), max(stop, 0))

        x0, y0, x1, y1 = box
        cell_width, cell_height = self.cell_size
        return covered(y0, y1, cell_height), covered(x0, x1, cell_width)
