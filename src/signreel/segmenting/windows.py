"""Cut a stream of frames into windows of a few seconds, each of which is searched for people as a short clip would be.

A window holds only its probes in colour, and a small grey thumbnail of every frame, so its memory is bounded.
"""

import math
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from signreel.media.frame_folder import ArrayFrame
from signreel.media.frames import Frame, Reader
from signreel.segmenting.sightings import MOTIONS_PER_PROBE, PROBE_SECONDS
from signreel.vision.boxes import Size, within
from signreel.vision.motion import Motion, SpeedMap

WINDOW_SECONDS = 4

_PROBE_SIDE = 1280  # at this size, the face in an inset a sixth of the frame's width is still found
_THUMBNAIL_SIDE = 320
_THUMBNAIL_SECONDS = 1 / 120  # frames that come faster than this are passed over
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Window:
    """A few seconds of a recording. Its probes and its motion are at one size, which may be below the recording's."""

    frame_size: Size  # of the recording
    probes: list[Frame]
    motion: Motion  # with a map for each probe
    finer_maps: list[list[SpeedMap]]  # for each probe, its own map and those until the next probe, in the same unit
    thumbnails: list[np.ndarray]
    times: list[float]  # of the thumbnails


class _ProbeFrame(ArrayFrame):
    """A probe keeps each size that it is asked for, since the search cuts dozens of tiles from one."""

    def __init__(self, rgb: np.ndarray, seconds: float) -> None:
        super().__init__(rgb, seconds)
        self._resized: dict[Size | None, np.ndarray] = {}

    def rgb(self, size: Size | None = None) -> np.ndarray:
        if size not in self._resized:
            self._resized[size] = super().rgb(size)
        return self._resized[size]


class ProbeReader(Reader):
    """Gives a window's probes as if they were all the frames of a clip."""

    def __init__(self, window: Window) -> None:
        self._probes = window.probes

    def extent(self) -> tuple[int, float]:
        return len(self._probes), len(self._probes) * PROBE_SECONDS

    def read(self) -> Generator[Frame]:
        yield from self._probes


def _tick(frame: Frame, step_seconds: float) -> int:
    """Return how many whole steps into the recording a frame comes."""
    return math.floor(frame.seconds / step_seconds + _ROUNDING)


def windows_of(frames: Iterable[Frame]) -> Iterator[Window]:
    """Yield the windows of these frames. They start at the same times wherever the reading began."""
    for _, frames_in_window in groupby(frames, key=lambda frame: _tick(frame, WINDOW_SECONDS)):
        builder = None
        for frame in frames_in_window:
            builder = builder or _WindowBuilder(frame.size)
            builder.add(frame)
        assert builder
        yield builder.finish()


class _WindowBuilder:
    """Takes a window's frames in order, and keeps what is needed of each."""

    def __init__(self, frame_size: Size) -> None:
        from signreel.vision.flow.prior import MotionStream  # the launcher imports no Numba

        self._frame_size = frame_size
        self._probe_size = within(frame_size, _PROBE_SIDE)
        self._stream = MotionStream(self._probe_size, "steadied", _THUMBNAIL_SIDE)
        self._last_ticks: dict[float, int] = {}  # by the length of the step
        self._thumbnails: list[np.ndarray] = []
        self._times: list[float] = []
        self._motion_times: list[float] = []
        self._probes: list[Frame] = []
        self._maps_of_probes: list[int] = []  # the number of each probe's motion map

    def _is_due(self, frame: Frame, step_seconds: float) -> bool:
        """Say whether a frame is the first since another step of this length began."""
        tick = _tick(frame, step_seconds)
        is_due = self._last_ticks.get(step_seconds) != tick
        self._last_ticks[step_seconds] = tick
        return is_due

    def add(self, frame: Frame) -> None:
        if not self._is_due(frame, _THUMBNAIL_SECONDS):
            return
        grey = frame.grey(self._stream.flow_size)
        self._thumbnails.append(grey)
        self._times.append(frame.seconds)

        if not self._is_due(frame, PROBE_SECONDS / MOTIONS_PER_PROBE):
            return
        if self._is_due(frame, PROBE_SECONDS):
            self._probes.append(_ProbeFrame(frame.rgb(self._probe_size), frame.seconds))
            self._maps_of_probes.append(len(self._motion_times))
        self._stream.push(grey)
        self._motion_times.append(frame.seconds)

    def finish(self) -> Window:
        finer = self._stream.finish(self._motion_times)
        maps_per_probe = finer.frame_rate * PROBE_SECONDS
        maps = [SpeedMap(levels, scale * maps_per_probe) for levels, scale in finer.maps]
        starts = self._maps_of_probes
        ends = [*starts[1:], len(maps)]
        return Window(
            frame_size=self._frame_size,
            probes=self._probes,
            motion=Motion([maps[start] for start in starts], self._probe_size, 1 / PROBE_SECONDS),
            finer_maps=[maps[start:end] for start, end in zip(starts, ends, strict=True)],
            thumbnails=self._thumbnails,
            times=self._times,
        )
