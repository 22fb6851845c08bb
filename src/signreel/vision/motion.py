"""A clip's motion, as one small map for each frame of how much each place moves, and the cuts in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from signreel.vision.boxes import Box, Size, around, centre, long_side, whole_frame

_SHARE_OF_SCALE = (np.arange(256, dtype=np.float32) / 255) ** 2

_BLANK_LEVELS = 3  # the standard deviation of a frame that shows nothing
_MOST_BLANK_SHARE = 1 / 3
_CHANGE_LEVELS = 10
_SUDDEN = 2  # times the change in the frames around
_LEAST_NEIGHBOURS = 5  # on each side
_NEIGHBOUR_SECONDS = 0.2  # on each side; enough to see past repeated frames
# A mismatch is 1 less the correlation. Aligning leaves a tenth of a jerk's, and about half of a cut's.
_UNEXPLAINED_SHARE = 0.2
_SAME_PICTURE_MISMATCH = 0.01
_LONGEST_JERK = 0.25  # of the width of the signer's place
_ALIGNING = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4)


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
    camera_speeds: Sequence[float] = ()  # the most that the camera moved the picture by, for each pair of frames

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


def _in_thumbnail(motion: Motion, box: Box) -> tuple[slice, slice]:
    """Return the rows and columns of a thumbnail that `box` covers, which are at least one pixel."""
    size = motion.thumbnails[0].shape[::-1]
    corners = np.rint(np.reshape(box, (2, 2)) * np.divide(size, motion.frame_size)).astype(int)
    left, top = corners[0].clip(0, np.subtract(size, 1))
    right, bottom = corners[1].clip((left + 1, top + 1), size)
    return slice(top, bottom), slice(left, right)


def _without_blanks(thumbnails: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
    """Leave out the frames of one plain colour, unless they are much of the clip. Many clips end with a black one."""
    shown = [each for each in thumbnails if each.std() > _BLANK_LEVELS]
    return shown if len(shown) >= (1 - _MOST_BLANK_SHARE) * len(thumbnails) else thumbnails


def _changes(thumbnails: Sequence[np.ndarray], place: tuple[slice, slice]) -> np.ndarray:
    """Return the mean change of `place` from each frame to the next, in grey levels."""
    changes = []
    for before, after in pairwise(thumbnails):
        change = after[place].astype(np.int16) - before[place]
        changes.append(np.abs(change - np.median(change)).mean())  # a flash moves the median
    return np.array(changes)


def _is_sudden(changes: np.ndarray, at: int, frame_rate: float) -> bool:
    """Return whether the change at `at` is far greater than those around it."""
    reach = max(_LEAST_NEIGHBOURS, round(_NEIGHBOUR_SECONDS * frame_rate))
    first = max(min(at - reach, len(changes) - 2 * reach - 1), 0)
    others = np.sort(np.delete(changes[first : first + 2 * reach + 1], at - first))
    if len(others) >= _LEAST_NEIGHBOURS:
        others = others[:-1]  # the greatest may be another cut
    return len(others) > 1 and changes[at] > _SUDDEN * others[-1]


def _is_same_picture(before: np.ndarray, after: np.ndarray, place: tuple[slice, slice]) -> bool:
    """Return whether a jerk of the camera, or a change of exposure, is all that happened to `place`."""
    rows, columns = place
    unmoved = np.array([[1, 0, columns.start], [0, 1, rows.start]], np.float32)
    try:
        aligned, moved = cv2.findTransformECC(before[place], after, unmoved.copy(), cv2.MOTION_EUCLIDEAN, _ALIGNING)
    except cv2.error:  # it found nothing alike to align
        return False
    if np.hypot(*(moved - unmoved)[:, 2]) > _LONGEST_JERK * (columns.stop - columns.start):
        return False
    first, second = (cv2.GaussianBlur(each, (5, 5), 0)[place] for each in (before, after))  # as aligning blurs them
    unaligned = cv2.matchTemplate(first, second, cv2.TM_CCOEFF_NORMED).item()
    return 1 - aligned < max(_SAME_PICTURE_MISMATCH, _UNEXPLAINED_SHARE * (1 - unaligned))


def has_cut(motion: Motion, face: Box | None) -> bool:
    """Return whether the signer's head and upper body both change at once, and not because the camera moved.

    Arms that drop can change as much of the picture as a cut does, but they leave the head as it was, and a hand that
    comes to the face changes one side of it. Only the signer's place is watched, since an interpreter's programme has
    cuts of its own.
    """
    head_box = body_box = whole_frame(motion.frame_size)
    if face:
        x, y = centre(face)
        side = long_side(face)
        head_box = around((x, y - 0.2 * side), 1.6 * side, 1.7 * side)
        body_box = around((x, y + side), 4 * side, 4.5 * side)
    body = _in_thumbnail(motion, body_box)
    thumbnails = _without_blanks(motion.thumbnails)
    left, top, right, bottom = head_box
    middle = (left + right) / 2
    left_changes = _changes(thumbnails, _in_thumbnail(motion, (left, top, middle, bottom)))
    right_changes = _changes(thumbnails, _in_thumbnail(motion, (middle, top, right, bottom)))
    head_changes = (left_changes + right_changes) / 2
    body_changes = _changes(thumbnails, body)
    least_changes = np.min([left_changes, right_changes, body_changes], axis=0)
    for at in np.flatnonzero(least_changes > _CHANGE_LEVELS).tolist():
        is_sudden = all(_is_sudden(changes, at, motion.frame_rate) for changes in (head_changes, body_changes))
        if is_sudden and not _is_same_picture(thumbnails[at], thumbnails[at + 1], body):
            return True
    return False
