"""A region is the square of a frame that a landmark network is shown, rotated so that the body part is upright.

A cut is the picture of a region, resized for the network. Angles are in radians. The rules by which a region is
placed are MediaPipe Holistic's.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

# These are directions within a region, counted anticlockwise.
RIGHTWARDS = 0
UPWARDS = math.pi / 2
DOWNWARDS = -math.pi / 2

# A network's points get worse once its region is off by about this much.
_HARMFUL_TURN = math.radians(40)
_HARMFUL_SHIFT = 0.2  # of the region's side
_HARMFUL_LOG_SCALE = 0.4

_SNAPSHOT_SIDE = 32
_SNAPSHOT_NOISE = 10  # in grey levels


def turn_for(start: np.ndarray, end: np.ndarray, direction: float) -> float:
    """Return the angle of a region in which the line from the point `start` to the point `end` runs in `direction`."""
    return direction - math.atan2(start[1] - end[1], end[0] - start[0])


class Region(NamedTuple):
    """A region is a square around (x, y) in a frame's pixels, which is turned clockwise by `angle`."""

    x: float
    y: float
    side: float
    angle: float = 0

    @classmethod
    def aligned(
        cls, centre: np.ndarray, edge: np.ndarray, direction: float, scale: float, shift: float = 0
    ) -> "Region":
        """Return the region around the point `centre` that has the point `edge` in the middle of one of its sides.

        It is turned so that `edge` lies in `direction`. Then it is moved towards its own bottom edge by `shift` times
        its side, and grown by the factor `scale`.
        """
        side = 2 * math.dist(centre[:2], edge[:2])
        angle = turn_for(centre, edge, direction)
        x = centre[0] - side * shift * math.sin(angle)
        y = centre[1] + side * shift * math.cos(angle)
        return cls(x, y, side * scale, angle)

    @classmethod
    def around(cls, points: np.ndarray, angle: float, scale: float, shift: float = 0) -> "Region":
        """Return the smallest region with this `angle` that holds the `points`.

        Then it is moved towards its own bottom edge by `shift` times the points' height, and grown by the factor
        `scale`.
        """
        axes = cls(0, 0, 1, angle).axes
        turned_points = points[:, :2] @ axes
        lowest = turned_points.min(axis=0)
        highest = turned_points.max(axis=0)
        width, height = highest - lowest
        x, y = axes @ ((lowest + highest) / 2 + (0, shift * height))
        return cls(x, y, scale * float(max(width, height)), angle)

    @property
    def centre(self) -> tuple[float, float]:
        return self.x, self.y

    @property
    def axes(self) -> np.ndarray:
        """The (2, 2) matrix whose columns are the region's top edge and its left edge, as vectors in the frame."""
        cos = self.side * math.cos(self.angle)
        sin = self.side * math.sin(self.angle)
        return np.array([[cos, -sin], [sin, cos]])

    def to_frame(self, cut_side: int) -> np.ndarray:
        """Return the (2, 3) affine map from the pixels of a cut, `cut_side` pixels square, to the frame's pixels."""
        (across_x, down_x), (across_y, down_y) = self.axes.tolist()
        corner_x = self.x - (across_x + down_x) / 2
        corner_y = self.y - (across_y + down_y) / 2
        x_row = [across_x / cut_side, down_x / cut_side, corner_x]
        y_row = [across_y / cut_side, down_y / cut_side, corner_y]
        return np.array([x_row, y_row])

    def cut(self, rgb: np.ndarray, cut_side: int, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        """Return the region of a frame as an upright picture of `cut_side` pixels square."""
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(rgb, self.to_frame(cut_side), (cut_side, cut_side), flags=flags, borderMode=border)

    def grey_cut(self, rgb: np.ndarray, cut_side: int) -> np.ndarray:
        """Return `cut` in grey."""
        return cv2.cvtColor(self.cut(rgb, cut_side), cv2.COLOR_RGB2GRAY)

    def in_cut(self, points: np.ndarray, cut_side: int) -> np.ndarray:
        """Return the (N, 2) x and y of `points` in the pixels of a cut, given those in the frame's pixels."""
        shares_of_side = (points[:, :2] - self.centre) @ self.axes / self.side**2
        return (shares_of_side + 0.5) * cut_side

    def placed(self, points: np.ndarray, cut_side: int) -> np.ndarray:
        """Convert (N, 2) or (N, 3) `points` from the pixels of a cut to the frame's pixels. Any z is only scaled."""
        placed = points * (self.side / cut_side)
        placed[:, :2] = (points[:, :2] / cut_side - 0.5) @ self.axes.T + self.centre
        return placed

    def strays_from(self, other: "Region") -> float:
        """Return how much two regions differ: 0 if they are equal, and 1 where a network's points start to suffer."""
        turn = abs(math.remainder(self.angle - other.angle, math.tau))
        shift = math.dist(self.centre, other.centre) / other.side
        log_scale = abs(math.log(self.side / other.side))
        return max(turn / _HARMFUL_TURN, shift / _HARMFUL_SHIFT, log_scale / _HARMFUL_LOG_SCALE)


class Snapshot(NamedTuple):
    """A snapshot is a small grey picture of a region. While that stays the same, a network would see the same there."""

    region: Region
    grey: np.ndarray
    most_changed_share: float

    @classmethod
    def of(cls, region: Region, rgb: np.ndarray, most_changed_share: float) -> "Snapshot":
        """Take a snapshot that matches later frames until `most_changed_share` of its pixels have changed."""
        return cls(region, _thumbnail(region, rgb), most_changed_share)

    def matches(self, rgb: np.ndarray) -> bool:
        """Return whether the region looks the same in another frame."""
        has_changed = cv2.absdiff(self.grey, _thumbnail(self.region, rgb)) > _SNAPSHOT_NOISE
        return bool(has_changed.mean() < self.most_changed_share)


def _thumbnail(region: Region, rgb: np.ndarray) -> np.ndarray:
    """Return a region in grey. Each pixel is the mean of four, which halves the camera's noise."""
    size = (_SNAPSHOT_SIDE, _SNAPSHOT_SIDE)
    return cv2.resize(region.grey_cut(rgb, 2 * _SNAPSHOT_SIDE), size, interpolation=cv2.INTER_AREA)
