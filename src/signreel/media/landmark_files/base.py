"""Every format of landmark file gives its points in one form, and says what else it knows of its recording."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import IO

import numpy as np

from signreel.errors import ClipRejected, Reason
from signreel.vision.boxes import Size

POSE_EXTENSION = ".pose"
ARRAY_EXTENSION = ".npy"
KAGGLE_EXTENSION = ".parquet"
LANDMARK_EXTENSIONS = (POSE_EXTENSION, ARRAY_EXTENSION, KAGGLE_EXTENSION)

# These say where each part lies among a frame's points. `world` is the body again, in metres.
PLACES = {
    "body": slice(0, 33),
    "face": slice(33, 501),
    "left_hand": slice(501, 522),
    "right_hand": slice(522, 543),
    "world": slice(543, 576),
}
POINT_COUNT = 576
CONFIDENCE = 3  # a point's confidence follows its x, y and z
IRIS_POINTS = 10  # a refined face mesh has these after its usual points

_USUAL_FRAME_RATE = 30


def is_landmark_file(path: str) -> bool:
    """Say whether a clip's path is named as a file of landmarks."""
    return path.lower().endswith(LANDMARK_EXTENSIONS)


@dataclass(frozen=True)
class Assumptions:
    """Holds what the user or a published corpus says of landmark files, for those that do not say it themselves."""

    array_order: str | None = None  # a key of `arrays.ORDERS`
    frame_size: Size | None = None
    fps: float | None = None

    @property
    def frame_rate(self) -> float:
        """The frames a second of a file that states none."""
        return self.fps or _USUAL_FRAME_RATE


class LandmarkFile(ABC):
    """A landmark file whose header has been read. Making one raises ClipRejected if the file cannot be used."""

    description: str  # such as "a .pose file"
    frame_count: int
    frame_size: Size | None = None  # None if the file states none
    frame_rate: float | None = None  # None if the file states none
    usual_size: Size = (640, 480)  # this is assumed if nobody states a size
    has_depth = True
    has_confidence = False

    @property
    def frame_numbers(self) -> np.ndarray:
        """The number of each frame in its recording, counted from the file's first."""
        return np.arange(self.frame_count)

    @abstractmethod
    def read(self, frames: range) -> np.ndarray:
        """Return the (T, POINT_COUNT, 4) float32 x, y, z and confidence of the frames. A missing point has NaN.

        x and y are pixels if the file has a `frame_size`, and else as it has them. z is a fraction of the width.
        """


def no_points(frame_count: int) -> np.ndarray:
    """Return an array as `LandmarkFile.read` gives it, in which every point is missing."""
    return np.full((frame_count, POINT_COUNT, 4), np.nan, np.float32)


def check_ends_at(file: IO[bytes], end: int, frame_count: int) -> None:
    """Raise ClipRejected unless a file ends at the offset `end`, which is where its header says that its frames do."""
    if file.seek(0, os.SEEK_END) != end:
        raise unreadable(f"it is cut short or damaged: its size does not fit its {frame_count:,} frames")


def read_frames(file: IO[bytes], offset: int, frames: range, frame_shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """Return the (T, *frame_shape) values of some `frames` of the array that starts at `offset` in a file."""
    frame_bytes = math.prod(frame_shape) * dtype.itemsize
    file.seek(offset + frames.start * frame_bytes)
    content = file.read(len(frames) * frame_bytes)
    return np.frombuffer(content, dtype).reshape(len(frames), *frame_shape)


def unreadable(detail: str) -> ClipRejected:
    """Return the rejection of a file that cannot be read as landmarks."""
    return ClipRejected(Reason.UNREADABLE, detail)
