"""Motion priors: one small map for each frame, of how much each place moves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import cv2
import numpy as np

from signreel.vision.boxes import Box, Size, within
from signreel.vision.camera import camera_motion, speed_beyond
from signreel.vision.farneback import WINDOW
from signreel.vision.flow import FlowStream
from signreel.vision.speed_map import SpeedMap, magnitude
from signreel.vision.views import resize

MAP_SIDE = 160  # flow at a long side of 320 is averaged over 15 pixels, so half of that loses little
_THUMBNAIL_SIDE = 80

PriorKind = Literal["steadied", "plain", "min-max"]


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


def _evidence(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Each window's mean change, up to one grey level. Farneback can invent flow along a clean edge at rest."""
    mean_change = cv2.boxFilter(cv2.absdiff(before, after), cv2.CV_32F, (WINDOW, WINDOW))
    return cv2.threshold(mean_change, 1, 1, cv2.THRESH_TRUNC, mean_change)[1]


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
        self._maps: list[SpeedMap] = []
        self._thumbnails: list[np.ndarray] = []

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
            field = np.stack([resize(component, self._map_size) for component in flow])
            field *= self._map_size[0] / self.flow_size[0]
            if self._kind == "steadied":
                camera = camera_motion(resize(self._previous_grey, self._map_size), field)
                field *= resize(_evidence(self._previous_grey, grey), self._map_size)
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
        return Motion(maps, self._frame_size, frame_rate, self._kind != "min-max", self._thumbnails)
