"""Compute dense optical flow over a stream of frames.

The flow equals `cv2.calcOpticalFlowFarneback(a, b, None, 0.5, 3, 15, 3, 5, 1.2, 0)`. It costs less, in part because
each frame's pyramid and polynomial expansion serve both of the pairs that the frame is in.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from signreel.vision.boxes import Size, scaled
from signreel.vision.flow.farneback import FIT_RADIUS, MARGIN_ROWS, TERMS, Area, Workspace, expand, refine
from signreel.vision.flow.pyramid import interleave, repeat_edges, shrink, shrinking_taps, stretch, stretching_taps
from signreel.vision.lanes import LANES, aligned_zeros, padded

_HALVINGS = 3  # the frame is halved this many times for the coarsest level of the pyramid
_SWEEPS = 3  # the flow is refined this many times at each level
_SMALLEST_LEVEL_SIDE = 32


class _Level:
    """A level is one scale of the pyramid. It reuses its buffers, since allocating costs as much as computing."""

    def __init__(self, frame_size: Size, halvings: int) -> None:
        self.size = scaled(frame_size, 1 / 2**halvings)
        width, height = self.size
        stride = padded(width)
        blur_sigma = (2**halvings - 1) / 2
        self._shrinking = shrinking_taps(frame_size, self.size, blur_sigma) if halvings else None
        self._bordered = aligned_zeros(height + 2 * FIT_RADIUS, stride + 2 * LANES)
        self._fit, self._previous_fit = aligned_zeros(2, height + 2 * MARGIN_ROWS, TERMS, stride)
        self._column_moments = aligned_zeros(3, stride + 2 * LANES)
        self._workspace = Workspace.of(height, width, stride)
        self.flow = aligned_zeros(2, height, stride)
        self.whole = Area(0, 0, width, height)

    def push(self, frame: np.ndarray) -> None:
        """Fit polynomials to the next (H, stride) float32 frame at this scale, and keep the previous fit."""
        width, height = self.size
        if self._shrinking:
            down, across = self._shrinking
            shrink(frame, down, across, self._bordered)
        else:
            inside_border = self._bordered[FIT_RADIUS : FIT_RADIUS + height, LANES : LANES + width]
            cv2.GaussianBlur(frame[:, :width], (3, 3), 0, dst=inside_border)
        repeat_edges(self._bordered, width)
        self._fit, self._previous_fit = self._previous_fit, self._fit
        expand(self._bordered, self._fit, self._column_moments)

    def solve(self, coarser: "_Level | None", areas: Sequence[Area]) -> None:
        """Set `flow` to the flow between the last two frames, starting from the `coarser` level's, if any.

        The flow is zero outside the `areas`, which must lie side by side from left to right.
        """
        if coarser:
            down, across = stretching_taps(coarser.size, self.size)
            stretch(coarser.flow, down, across, self.flow)
        else:
            self.flow.fill(0)
        done_columns = 0
        for area in areas:
            refine(self._previous_fit, self._fit, self.flow, area, self._workspace, _SWEEPS)
            self.flow[:, :, done_columns : area.left] = 0
            self.flow[:, : area.top, area.left : area.right] = 0
            self.flow[:, area.bottom :, area.left : area.right] = 0
            done_columns = area.right
        self.flow[:, :, done_columns : self.size[0]] = 0


class FlowStream:
    """A stream takes grey frames of one size in order, and gives the flow into each from the one before."""

    def __init__(self, height: int, width: int) -> None:
        self._shape = height, width
        self._frame = aligned_zeros(height, padded(width))
        self._has_previous_frame = False
        self._levels: list[_Level] = []  # the coarsest comes first
        for halvings in range(_HALVINGS, -1, -1):
            if halvings == 0 or min(height, width) / 2**halvings >= _SMALLEST_LEVEL_SIDE:
                self._levels.append(_Level((width, height), halvings))

    def push(self, grey: np.ndarray, areas: Sequence[Area] | None = None) -> np.ndarray | None:
        """Take the next (H, W) uint8 frame, and return the flow into it, or None if it is the first.

        The flow is (2, H, stride) float32: the planes of dx and dy in pixels, whose rows are padded beyond W to whole
        SIMD vectors. The next push overwrites it. With `areas`, it is computed only in those, and is zero elsewhere.
        """
        if grey.shape != self._shape:
            raise ValueError(f"this stream takes frames of shape {self._shape}, not {grey.shape}")
        self._frame[:, : grey.shape[1]] = grey
        for level in self._levels:
            level.push(self._frame)
        if not self._has_previous_frame:
            self._has_previous_frame = True
            return None
        *coarse_levels, finest = self._levels
        coarser = None
        for level in coarse_levels:  # these are cheap, and large movements need what lies around them
            level.solve(coarser, [level.whole])
            coarser = level
        finest.solve(coarser, [finest.whole] if areas is None else areas)
        return finest.flow


def load_kernels() -> None:
    """Load the flow kernels from Numba's cache.

    That takes half a second, which a worker can spend before its first clip comes.
    """
    side_with_two_levels = 2 * _SMALLEST_LEVEL_SIDE
    optical_flow(np.zeros((2, side_with_two_levels, side_with_two_levels), np.uint8))


def optical_flow(grey: np.ndarray) -> np.ndarray:
    """Return the Farneback flow between consecutive frames.

    `grey` is (T, H, W) uint8. The flow is (T-1, H, W, 2) float32, and holds (dx, dy) in pixels.
    """
    grey = np.asarray(grey)
    if grey.ndim != 3 or grey.dtype != np.uint8 or 0 in grey.shape:
        raise ValueError(f"optical_flow needs (T, H, W) uint8 grey frames, not {grey.shape} {grey.dtype}")
    frame_count, height, width = grey.shape
    flows = np.empty((frame_count - 1, height, width, 2), np.float32)
    stream = FlowStream(height, width)
    for index, frame in enumerate(grey):
        flow = stream.push(frame)
        if flow is not None:
            interleave(flow, flows[index - 1])
    return flows
