"""Motion priors: turns flow into each frame's map, and tells the camera's own movement from the scene's."""

from functools import reduce

import cv2
import numpy as np

from signreel.settings import PriorKind
from signreel.vision.boxes import Size, within
from signreel.vision.flow.farneback import WINDOW
from signreel.vision.flow.stream import FlowStream
from signreel.vision.motion import Motion, SpeedMap, magnitude
from signreel.vision.views import resize

# Lengths are in pixels of the motion map, whose long side is at most 160.
_CORNER_SPACING = 7
_LEAST_CORNERS = 8
_CORNER_FRAMES = 5  # corners are found this seldom, and carried along by the flow between
_STILL_SPEED = 0.04
_FIT_TOLERANCE = 0.1
_EDGE_MARGIN = 3  # flow is unreliable where the picture enters or leaves

MAP_SIDE = 160  # flow at a long side of 320 is averaged over 15 pixels, so half of that loses little
_THUMBNAIL_SIDE = 80


def corners_of(grey: np.ndarray) -> np.ndarray:
    """(N, 2) float32."""
    inner = grey[_EDGE_MARGIN:-_EDGE_MARGIN, _EDGE_MARGIN:-_EDGE_MARGIN]
    corners = cv2.goodFeaturesToTrack(inner, 200, 0.005, _CORNER_SPACING) if inner.size else None
    return np.empty((0, 2), np.float32) if corners is None else corners.reshape(-1, 2) + _EDGE_MARGIN


def camera_motion(points: np.ndarray, shifts: np.ndarray, size: Size) -> np.ndarray:
    """The flow that the camera causes, as a (2, 3) matrix that maps (x, y, 1) to (dx, dy). Zero if it is still.

    `shifts` is the flow at `points`, in a frame of `size`. Only corners vote, since flow is zero on a bare
    wall however the camera moves. A shared movement counts as the camera's only if it reaches across the
    frame, and further than what rests: a swaying signer, or even an arm, can hold most of the corners.
    """
    none = np.zeros((2, 3), np.float32)
    speeds = np.hypot(*shifts.T)
    if len(points) < _LEAST_CORNERS or 3 * np.count_nonzero(speeds < _STILL_SPEED) >= len(points):
        return none
    tolerance = _FIT_TOLERANCE + 0.1 * float(np.median(speeds))
    fit, agrees = cv2.estimateAffinePartial2D(points, points + shifts, ransacReprojThreshold=tolerance)
    if fit is None or agrees.mean() < 0.4:
        return none
    moving, resting = points[agrees.ravel() > 0], points[speeds < _STILL_SPEED]
    reaches_across = (np.ptp(moving, axis=0) / size).max() >= 0.6
    if not reaches_across or _area_around(resting) > _area_around(moving):
        return none
    return (fit - np.eye(2, 3)).astype(np.float32)


def _area_around(points: np.ndarray) -> float:
    return cv2.contourArea(cv2.convexHull(points)) if len(points) >= _LEAST_CORNERS else 0


def speed_beyond(flow: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """The magnitude of (2, h, w) `flow` that the `camera` cannot explain.

    Where the camera causes a shift c, flow reads c on texture, zero on a bare wall, and c's component across
    an edge. All of those lie in the disc whose diameter runs from 0 to c, so subtracting c would set the walls
    moving. What counts is the distance from that disc.
    """
    if not camera.any():
        return magnitude(flow)
    ys, xs = (np.arange(side, dtype=np.float32) for side in flow.shape[1:])
    half = np.stack([np.add.outer(row[1] * ys + row[2], row[0] * xs) for row in camera / 2])
    return np.maximum(magnitude(flow - half) - magnitude(half), 0)


def _evidence(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Each window's mean change as uint8, where 255 is a grey level. Farneback invents flow along clean edges."""
    change = cv2.boxFilter(cv2.absdiff(before, after), cv2.CV_16U, (WINDOW, WINDOW), normalize=False)
    return cv2.convertScaleAbs(change, alpha=255 / WINDOW**2)


class MotionStream:
    """Takes a clip's grey frames at `flow_size`, in order, and holds only three flows at a time.

    `plain` is the magnitude of the mean flow out of frames t-1, t and t+1, in original pixels per frame.
    `steadied` is that without the camera's movement, and zero where the picture does not change.
    `min-max` is the released program's: the magnitude of the flow into each frame scaled to [0, 1], then the
    mean of three frames with zeros past the ends.
    """

    def __init__(self, frame_size: Size, kind: PriorKind, flow_side: int) -> None:
        self.flow_size = within(frame_size, flow_side)
        self._frame_size, self._kind = frame_size, kind
        self._map_size = within(frame_size, MAP_SIDE)
        self._flow = FlowStream(self.flow_size[1], self.flow_size[0])
        self._previous_grey = np.empty(0, np.uint8)
        self._recent: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # frame number: (field, camera)
        self._corners = np.empty((0, 2), np.float32)
        self._maps: list[SpeedMap] = []
        self._thumbnails: list[np.ndarray] = []
        self._camera_speeds: list[float] = []

    def _camera(self, field: np.ndarray) -> np.ndarray:
        """From the flow out of the previous frame."""
        if (len(self._thumbnails) - 2) % _CORNER_FRAMES == 0:
            self._corners = corners_of(resize(self._previous_grey, self._map_size))
        points = self._corners
        shifts = field[:, *np.rint(points.T[::-1]).astype(int)].T
        moved = points + shifts
        self._corners = moved[((moved >= _EDGE_MARGIN) & (moved + _EDGE_MARGIN < self._map_size)).all(axis=1)]
        return camera_motion(points, shifts, self._map_size)

    def _greatest_shift(self, camera: np.ndarray) -> float:
        """Return how far `camera` moves the corner of the frame that it moves most, in original pixels."""
        width, height = self._map_size
        shifts = camera @ np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
        return float(np.hypot(*shifts).max()) * self._frame_size[0] / width

    def push(self, grey: np.ndarray) -> None:
        self._thumbnails.append(resize(grey, within(self._frame_size, _THUMBNAIL_SIDE)))
        flow = self._flow.push(grey)
        camera = np.zeros((2, 3), np.float32)
        if self._kind == "min-max":
            speed = np.zeros(grey.shape, np.float32) if flow is None else magnitude(flow)
            field = resize((speed - speed.min()) / (np.ptp(speed) or np.float32(1)), self._map_size)
        elif flow is None:
            self._previous_grey = grey
            return
        else:
            field = np.empty((2, *self._map_size[::-1]), np.float32)
            for component, shrunk in zip(flow, field, strict=True):
                np.multiply(resize(component, self._map_size), self._map_size[0] / self.flow_size[0], shrunk)
            if self._kind == "steadied":
                camera = self._camera(field)
                self._camera_speeds.append(self._greatest_shift(camera))
                field *= resize(_evidence(self._previous_grey, grey), self._map_size) * np.float32(1 / 255)
            self._previous_grey = grey
        number = max(self._recent, default=-1) + 1
        self._recent[number] = (field, camera)
        if number:
            self._emit()

    def _emit(self) -> None:
        """Make the next frame's map. `_recent` ends at the frame after it, or where the clip does."""
        self._recent.pop(len(self._maps) - 2, None)
        fields, cameras = zip(*self._recent.values(), strict=True)
        if self._kind == "min-max":
            prior = reduce(np.add, fields) / 3
        else:
            speed = speed_beyond(reduce(np.add, fields) / len(fields), reduce(np.add, cameras) / len(cameras))
            prior = speed * (self._frame_size[0] / self._map_size[0])
        self._maps.append(SpeedMap.of(prior))

    def finish(self, times: list[float]) -> Motion:
        """End the stream, given the time of each frame pushed."""
        while self._recent and len(self._maps) < len(times):
            self._emit()
        maps = self._maps or [SpeedMap.of(np.zeros(self._map_size[::-1], np.float32))]
        duration = times[-1] - times[0]
        frame_rate = (len(times) - 1) / duration if duration > 0 else 1.0
        in_pixels = self._kind != "min-max"
        return Motion(maps, self._frame_size, frame_rate, in_pixels, self._thumbnails, self._camera_speeds)
