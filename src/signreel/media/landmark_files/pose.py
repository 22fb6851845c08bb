"""Read a `.pose` file that has all or some of Holistic's points, which are found by their names.

`pose-format` reads the header and the body's shape. The points of a span are then read straight from their place in
the file, since the library can return other frames than those asked for when a span starts near the file's start.
"""

import math
import struct
from typing import IO, Any

import numpy as np
from pose_format.pose_body import EmptyPoseBody
from pose_format.pose_header import PoseHeader
from pose_format.utils.generic import detect_known_pose_format
from pose_format.utils.reader import BufferReader, BytesIOReader

from signreel.errors import ClipRejected
from signreel.media.landmark_files.base import (
    CONFIDENCE,
    IRIS_POINTS,
    PLACES,
    LandmarkFile,
    check_ends_at,
    no_points,
    read_frames,
    unreadable,
)
from signreel.vision.landmarks.points import BODY_NAMES, HAND_NAMES, PARTS
from signreel.wording import some

_FACE_NAMES = [str(number) for number in range(PARTS["face"])]
# By the name of each of Holistic's components, this gives signreel's name for that part and the names of its points.
COMPONENTS = {
    "POSE_LANDMARKS": ("body", BODY_NAMES),
    "FACE_LANDMARKS": ("face", _FACE_NAMES),
    "LEFT_HAND_LANDMARKS": ("left_hand", HAND_NAMES),
    "RIGHT_HAND_LANDMARKS": ("right_hand", HAND_NAMES),
    "POSE_WORLD_LANDMARKS": ("world", BODY_NAMES),
}

_PLACE_OF_POINT = {
    (component, name): PLACES[part].start + number
    for component, (part, names) in COMPONENTS.items()
    for number, name in enumerate(names)
}
_IRIS_NAMES = frozenset(str(number) for number in range(PARTS["face"], PARTS["face"] + IRIS_POINTS))
_MOST_HEADER_BYTES = 2**17  # Holistic's header takes 15 kB
_MOST_VALUES_IN_A_FRAME = 10_000  # this allows for four people
_FASTEST_RATE = 1000
_FLOAT = np.dtype("<f4")
_DAMAGE = (struct.error, ValueError, TypeError, EOFError, ZeroDivisionError)


class PoseFile(LandmarkFile):
    """A `.pose` file has its points in pixels, and states its frames' size and rate."""

    description = "a .pose file"
    has_confidence = True

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        try:
            header_reader = BufferReader(file.read(_MOST_HEADER_BYTES))
            header = PoseHeader.read(header_reader)
            self._numbers, self._places = _holistic_points(header)
            body, body_end = _read_empty_body(file, header, header_reader.read_offset)
        except NotImplementedError as error:
            raise unreadable(f"it is in version {header.version:.2g} of the .pose format, not 0.1 or 0.2") from error
        except _DAMAGE as error:
            raise unreadable("it is cut short, damaged or not a .pose file") from error

        self.frame_count, *self._frame_shape = body.data.shape  # the rest are the people, the points and the axes
        check_ends_at(file, body_end, self.frame_count)
        if not 0 < math.prod(self._frame_shape) <= _MOST_VALUES_IN_A_FRAME or self._frame_shape[-1] not in (2, 3):
            raise unreadable("it has {} people with {} points of {} coordinates".format(*self._frame_shape))
        self._confidence_offset = body_end - body.confidence.size * _FLOAT.itemsize
        self._data_offset = self._confidence_offset - body.data.size * _FLOAT.itemsize

        size = (header.dimensions.width, header.dimensions.height)
        self.frame_size = size if min(size) > 1 else None
        self.frame_rate = float(body.fps) if 0.1 <= body.fps <= _FASTEST_RATE else None
        self.has_depth = self._frame_shape[-1] == 3

    def read(self, frames: range) -> np.ndarray:
        data = read_frames(self._file, self._data_offset, frames, self._frame_shape, _FLOAT)
        confidence = read_frames(self._file, self._confidence_offset, frames, self._frame_shape[:-1], _FLOAT)
        people = np.flatnonzero((confidence > 0).any(axis=(0, 2)))
        if len(people) > 1:
            raise unreadable(f"it has {len(people)} people, and nothing says who signs")
        person = people[0] if len(people) else 0

        points = no_points(len(frames))
        points[:, self._places, : data.shape[-1]] = data[:, person, self._numbers]
        points[:, self._places, CONFIDENCE] = confidence[:, person, self._numbers]
        for part, place in PLACES.items():
            points[:, place][~_are_present(points[:, place], part)] = np.nan
        return points


def _are_present(points: np.ndarray, part: str) -> np.ndarray:
    """Flag the points of one part that were found, which in this format are those with some confidence.

    A body's confidence is its visibility, though, and a joint that cannot be seen still has a place.
    """
    has_confidence = points[..., CONFIDENCE] > 0
    if part not in ("body", "world"):
        return has_confidence
    has_place = (points[..., :2] != 0).any(axis=-1)
    return has_confidence | (has_place & has_confidence.any(axis=-1, keepdims=True))


def _read_empty_body(file: IO[bytes], header: PoseHeader, header_bytes: int) -> tuple[Any, int]:
    """Return a body that has the file's rate and shapes but none of its values, and the offset at which it ends."""
    file.seek(0)
    reader = BytesIOReader(file)
    reader.skip(struct.Struct("B"), header_bytes)
    return EmptyPoseBody.read(header, reader), reader.read_offset


def _holistic_points(header: PoseHeader) -> tuple[list[int], list[int]]:
    """Return the numbers that Holistic's points have in the file, and their places among signreel's."""
    if not header.components:
        raise ValueError("a header has components")
    points = [(component.name, name) for component in header.components for name in component.points]
    for component, name in points:
        is_iris = component == "FACE_LANDMARKS" and name in _IRIS_NAMES
        if component in COMPONENTS and (component, name) not in _PLACE_OF_POINT and not is_iris:
            raise unreadable(f"its skeleton is not MediaPipe Holistic's: its {component} has a point {name[:40]!r}")
    numbers = [number for number, point in enumerate(points) if point in _PLACE_OF_POINT]
    if not numbers:
        raise _other_skeleton(header)
    return numbers, [_PLACE_OF_POINT[points[number]] for number in numbers]


def _other_skeleton(header: PoseHeader) -> ClipRejected:
    try:
        name = detect_known_pose_format(header)
    except ValueError:
        name = "an unknown one"
    components = some(component.name[:40] for component in header.components)
    return unreadable(f"its skeleton is not MediaPipe Holistic's, but {name}, with the components {components}")
