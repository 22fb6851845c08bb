"""Turn a clip's frames into its motion maps, one for each frame.

A model uses the maps as its prior, which is a first guess at where the hands are. The flow "out of" a frame is the
optical flow from that frame to the next, and the flow "into" it comes from the frame before.

There are three kinds of map:

- `plain` is the magnitude of the mean flow out of frames t-1, t and t+1, in original pixels a frame.
- `steadied` is the same without the camera's movement, and fades to zero where the picture does not change.
  Its flow is computed only in the areas that change.
- `min-max` follows the released program of Shi et al. It scales the magnitude of the flow into each frame to [0, 1],
  and takes the mean of three frames, with zeros past the ends of the clip.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from signreel.settings import PriorKind
from signreel.vision.boxes import Size, within
from signreel.vision.flow.camera import CameraTracker, greatest_shift, speed_beyond, still_camera
from signreel.vision.flow.changes import change_in_windows, changed_areas
from signreel.vision.flow.stream import FlowStream
from signreel.vision.motion import Motion, SpeedMap, magnitude
from signreel.vision.views import resize

_MAP_SIDE = 160  # flow is averaged over 15 pixels at a long side of 320, so a map of half that size loses little
_THUMBNAIL_SIDE = 80


class _Step(NamedTuple):
    """A step is what one frame adds to its own map and to the maps of its two neighbours."""

    field: np.ndarray  # the (2, h, w) flow out of the frame in the map's pixels, or for `min-max` (h, w) scaled speeds
    camera: np.ndarray  # the camera's movement out of the frame


class MotionStream:
    """A stream takes a clip's grey frames in order, at its `flow_size`, and holds only three flows at a time."""

    def __init__(self, frame_size: Size, kind: PriorKind, flow_side: int) -> None:
        """Start a stream for a video of `frame_size`, with flow computed at a long side of at most `flow_side`."""
        self.flow_size = within(frame_size, flow_side)
        self._frame_size = frame_size
        self._map_size = within(frame_size, _MAP_SIDE)
        self._kind = kind
        self._flows = FlowStream(height=self.flow_size[1], width=self.flow_size[0])
        self._camera_tracker = CameraTracker(self._map_size)
        self._previous_grey = np.empty(0, np.uint8)
        self._recent_steps: dict[int, _Step] = {}  # by frame number
        self._maps: list[SpeedMap] = []
        self._thumbnails: list[np.ndarray] = []
        self._camera_speeds: list[float] = []

    def push(self, grey: np.ndarray) -> None:
        """Take the next frame, as (H, W) uint8."""
        self._thumbnails.append(resize(grey, within(self._frame_size, _THUMBNAIL_SIDE)))
        skips_still_areas = self._kind == "steadied" and self._previous_grey.size
        padded_flow = self._flows.push(grey, changed_areas(self._previous_grey, grey) if skips_still_areas else None)
        if padded_flow is not None:
            self._add_step(self._step_of(padded_flow[:, :, : grey.shape[1]], grey))
        elif self._kind == "min-max":  # this kind uses the flow into each frame, and the first frame has none
            self._add_step(self._min_max_step(np.zeros(grey.shape, np.float32)))
        self._previous_grey = grey

    def finish(self, times: list[float]) -> Motion:
        """Return the clip's motion, given the time in seconds of each frame that was pushed."""
        while self._recent_steps and len(self._maps) < len(times):
            self._add_map()
        if not self._maps:  # a single frame has no flow
            self._maps.append(SpeedMap.of(np.zeros(self._map_size[::-1], np.float32)))
        duration = times[-1] - times[0]
        return Motion(
            maps=self._maps,
            frame_size=self._frame_size,
            frame_rate=(len(times) - 1) / duration if duration > 0 else 1.0,
            in_pixels=self._kind != "min-max",
            thumbnails=self._thumbnails,
            camera_speeds=self._camera_speeds,
        )

    def _step_of(self, flow: np.ndarray, grey: np.ndarray) -> _Step:
        """Return the step for the (2, H, W) `flow` that leads from the previous frame into `grey`."""
        if self._kind == "min-max":
            return self._min_max_step(magnitude(flow))
        field = self._at_map_size(flow)
        if self._kind == "plain":
            return _Step(field, still_camera())
        camera = self._camera_tracker.push(self._previous_grey, field)
        self._camera_speeds.append(greatest_shift(camera, self._map_size) * self._frame_size[0] / self._map_size[0])
        # Farneback's method invents flow along clean edges, so the flow is scaled down where nothing changes.
        change = resize(change_in_windows(self._previous_grey, grey), self._map_size)
        field *= change * np.float32(1 / 255)
        return _Step(field, camera)

    def _min_max_step(self, speeds: np.ndarray) -> _Step:
        """Return the step whose field is the (H, W) `speeds`, scaled to run from 0 to 1."""
        spread = np.ptp(speeds) or np.float32(1)
        return _Step(resize((speeds - speeds.min()) / spread, self._map_size), still_camera())

    def _at_map_size(self, flow: np.ndarray) -> np.ndarray:
        """Return a (2, H, W) flow as (2, h, w), with its vectors in the map's pixels."""
        width, height = self._map_size
        field = np.empty((2, height, width), np.float32)
        for component in range(2):
            np.multiply(resize(flow[component], self._map_size), width / self.flow_size[0], out=field[component])
        return field

    def _add_step(self, step: _Step) -> None:
        """Keep the next frame's step, which completes the map of the frame before it."""
        frame = max(self._recent_steps, default=-1) + 1
        self._recent_steps[frame] = step
        if frame > 0:
            self._add_map()

    def _add_map(self) -> None:
        """Make the next frame's map, from the steps that exist for that frame and its two neighbours."""
        frame = len(self._maps)
        self._recent_steps.pop(frame - 2, None)
        steps = self._recent_steps.values()
        summed_fields = reduce(np.add, [step.field for step in steps])
        if self._kind == "min-max":
            speeds = summed_fields / 3
        else:
            mean_camera = reduce(np.add, [step.camera for step in steps]) / len(steps)
            map_speeds = speed_beyond(summed_fields / len(steps), mean_camera)
            speeds = map_speeds * (self._frame_size[0] / self._map_size[0])
        self._maps.append(SpeedMap.of(speeds))
