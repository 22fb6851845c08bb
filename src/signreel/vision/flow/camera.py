"""Tell the camera's own movement from the scene's, by the optical flow at corner features in the picture.

A "corner" here is a point of texture that is easy to track, as `cv2.goodFeaturesToTrack` finds them.
The camera's movement is a (2, 3) float32 matrix that maps (x, y, 1) to the flow (dx, dy) that the camera causes there.
Lengths are in pixels of a motion map, whose long side is at most 160, and speeds are in those pixels a frame.
"""

import cv2
import numpy as np

from signreel.vision.boxes import Size
from signreel.vision.motion import magnitude
from signreel.vision.views import resize

_MOST_CORNERS = 200
_LEAST_CORNERS = 8
_LEAST_CORNER_QUALITY = 0.005  # as a share of the best corner's
_CORNER_SPACING = 7
_FRAMES_BETWEEN_SEARCHES = 5  # between two searches for corners, the flow carries them along
_EDGE_MARGIN = 3  # flow is unreliable where the picture enters or leaves the frame

_STILL_SPEED = 0.04
# A corner agrees with a camera movement if its flow differs from that movement's by less than a tolerance, which is
# this many pixels plus this share of the corners' median speed.
_TOLERANCE = 0.1
_TOLERANCE_SHARE_OF_SPEED = 0.1
_LEAST_AGREEING_SHARE = 0.4
_LEAST_SPREAD = 0.6  # the agreeing corners must span this share of the frame's width or height


def still_camera() -> np.ndarray:
    """Return the movement of a camera that does not move."""
    return np.zeros((2, 3), np.float32)


def _find_corners(grey: np.ndarray) -> np.ndarray:
    """Return the (N, 2) float32 x and y of the corners in a grey image, away from its edges."""
    inner = grey[_EDGE_MARGIN:-_EDGE_MARGIN, _EDGE_MARGIN:-_EDGE_MARGIN]
    corners = None
    if inner.size:
        corners = cv2.goodFeaturesToTrack(inner, _MOST_CORNERS, _LEAST_CORNER_QUALITY, _CORNER_SPACING)
    if corners is None:
        return np.empty((0, 2), np.float32)
    return corners.reshape(-1, 2) + _EDGE_MARGIN


def _area_around(corners: np.ndarray) -> float:
    """Return the area of the convex hull of (N, 2) corners, or 0 if there are too few of them."""
    if len(corners) < _LEAST_CORNERS:
        return 0
    return cv2.contourArea(cv2.convexHull(corners))


def _fit_camera(corners: np.ndarray, shifts: np.ndarray, size: Size) -> np.ndarray:
    """Return the camera's movement, given the (N, 2) `shifts` of the (N, 2) `corners` of a frame of `size`.

    Only corners vote, since flow is zero on a bare wall however the camera moves. A swaying signer, or even an arm, can
    have most of the corners. So a movement that the corners share counts as the camera's only if they spread across the
    frame, and cover at least as large an area as the corners that are at rest.
    """
    speeds = np.hypot(*shifts.T)
    resting = corners[speeds < _STILL_SPEED]
    if len(corners) < _LEAST_CORNERS or len(resting) >= len(corners) / 3:
        return still_camera()
    tolerance = _TOLERANCE + _TOLERANCE_SHARE_OF_SPEED * float(np.median(speeds))
    transform, agrees = cv2.estimateAffinePartial2D(corners, corners + shifts, ransacReprojThreshold=tolerance)
    if transform is None or agrees.mean() < _LEAST_AGREEING_SHARE:
        return still_camera()
    moving = corners[agrees.ravel() > 0]
    reaches_across = (np.ptp(moving, axis=0) / size).max() >= _LEAST_SPREAD
    if not reaches_across or _area_around(resting) > _area_around(moving):
        return still_camera()
    return (transform - np.eye(2, 3)).astype(np.float32)


class CameraTracker:
    """A tracker takes a clip's flows in order, and follows corner features through them."""

    def __init__(self, map_size: Size) -> None:
        self._map_size = map_size
        self._corners = np.empty((0, 2), np.float32)
        self._flow_count = 0

    def push(self, grey: np.ndarray, flow: np.ndarray) -> np.ndarray:
        """Return the camera's movement, given a `grey` frame of any size and the (2, h, w) `flow` out of that frame."""
        if self._flow_count % _FRAMES_BETWEEN_SEARCHES == 0:
            self._corners = _find_corners(resize(grey, self._map_size))
        self._flow_count += 1
        corners = self._corners
        columns, rows = np.rint(corners.T).astype(int)
        shifts = flow[:, rows, columns].T
        moved = corners + shifts
        is_inside = (moved >= _EDGE_MARGIN) & (moved + _EDGE_MARGIN < self._map_size)
        self._corners = moved[is_inside.all(axis=1)]
        return _fit_camera(corners, shifts, self._map_size)


def greatest_shift(camera: np.ndarray, map_size: Size) -> float:
    """Return the greatest shift that the `camera` causes in the frame, which is at one of the frame's four vertices."""
    width, height = map_size
    frame_corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    dx, dy = camera @ frame_corners
    return float(np.hypot(dx, dy).max())


def speed_beyond(flow: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """Return the (h, w) speed of the part of a (2, h, w) `flow` that the `camera` cannot explain.

    Where the camera causes a shift c, the flow is c on texture, zero on a bare wall, and c's component across an edge.
    Subtracting c would therefore make the walls seem to move. But all three of those vectors lie in the disc whose
    diameter runs from 0 to c, so the speed is measured as the flow's distance from that disc.
    """
    if not camera.any():
        return magnitude(flow)
    _, height, width = flow.shape
    xs = np.arange(width, dtype=np.float32)
    ys = np.arange(height, dtype=np.float32)
    disc_centres = np.stack([np.add.outer(by_y * ys + shift, by_x * xs) for by_x, by_y, shift in camera / 2])
    disc_radii = magnitude(disc_centres)
    return np.maximum(magnitude(flow - disc_centres) - disc_radii, 0)
