"""Dense optical flow over a stream of frames.

Equal to `cv2.calcOpticalFlowFarneback(a, b, None, 0.5, 3, 15, 3, 5, 1.2, 0)`, but each frame's pyramid and
polynomial expansion serve both of its pairs.
"""

import cv2
import numpy as np

from signreel.vision.boxes import Size, scaled
from signreel.vision.flow.farneback import FIT_RADIUS, MARGIN_ROWS, TERMS, Workspace, expand, refine
from signreel.vision.flow.pyramid import interleave, repeat_edges, shrink, shrinking, stretch, stretching
from signreel.vision.lanes import LANES, aligned_zeros, padded

HALVINGS = 3
ITERATIONS = 3
_SMALLEST_LEVEL_SIDE = 32


class _Level:
    """One scale of the pyramid. Its buffers are reused: fresh pages would cost as much as the arithmetic."""

    def __init__(self, frame_size: Size, halvings: int, coarser: "_Level | None") -> None:
        self.size = width, height = scaled(frame_size, 1 / 2**halvings)
        stride, self._coarser = padded(width), coarser
        self._shrinking = shrinking(frame_size, self.size, (2**halvings - 1) / 2) if halvings else None
        self._bordered = aligned_zeros(height + 2 * FIT_RADIUS, stride + 2 * LANES)
        self._planes, self._previous_planes = aligned_zeros(2, height + 2 * MARGIN_ROWS, TERMS, stride)
        self._columns = aligned_zeros(3, self._bordered.shape[1])
        self._room = Workspace.of(height, width, stride)
        self.flow = aligned_zeros(2, height, stride)

    def advance(self, frame: np.ndarray) -> None:
        """`frame` is (H, stride) float32."""
        width, height = self.size
        if self._shrinking:
            shrink(frame, *self._shrinking, self._bordered)
        else:
            cv2.GaussianBlur(frame[:, :width], (3, 3), 0, self._bordered[FIT_RADIUS:, LANES:][:height, :width])
        repeat_edges(self._bordered, width)
        self._planes, self._previous_planes = self._previous_planes, self._planes
        expand(self._bordered, self._planes, self._columns)

    def solve(self) -> None:
        if self._coarser:
            stretch(self._coarser.flow, *stretching(self._coarser.size, self.size), self.flow)
        else:
            self.flow.fill(0)
        refine(self._previous_planes, self._planes, self.flow, self._room, ITERATIONS)


class FlowStream:
    """Takes grey frames of one size in order, and gives the flow into each from the one before."""

    def __init__(self, height: int, width: int) -> None:
        self._shape, self._frame = (height, width), aligned_zeros(height, padded(width))
        self._levels: list[_Level] = []
        for halvings in range(HALVINGS, -1, -1):
            if halvings == 0 or min(height, width) / 2**halvings >= _SMALLEST_LEVEL_SIDE:
                self._levels.append(_Level((width, height), halvings, self._levels[-1] if self._levels else None))
        self.padded_flow, self._started = self._levels[-1].flow, False

    def push(self, grey: np.ndarray) -> np.ndarray | None:
        """(H, W) uint8 to planar (2, H, W) float32 (dx, dy), valid until the next push. None at first."""
        if grey.shape != self._shape:
            raise ValueError(f"this stream takes frames of shape {self._shape}, not {grey.shape}")
        self._frame[:, : self._shape[1]] = grey
        for level in self._levels:
            level.advance(self._frame)
        if not self._started:
            self._started = True
            return None
        for level in self._levels:
            level.solve()
        return self.padded_flow[:, :, : self._shape[1]]


def load_kernels() -> None:
    """Numba takes half a second to load them from its cache, which a worker can spend before its first clip comes."""
    optical_flow(np.zeros((2, 2 * _SMALLEST_LEVEL_SIDE, 2 * _SMALLEST_LEVEL_SIDE), np.uint8))


def optical_flow(grey: np.ndarray) -> np.ndarray:
    """Farneback flow between consecutive frames: (T, H, W) uint8 to (T-1, H, W, 2) float32 (dx, dy) pixels."""
    grey = np.asarray(grey)
    if grey.ndim != 3 or grey.dtype != np.uint8 or 0 in grey.shape:
        raise ValueError(f"optical_flow needs (T, H, W) uint8 grey frames, not {grey.shape} {grey.dtype}")
    count, height, width = grey.shape
    flows = np.empty((count - 1, height, width, 2), np.float32)
    stream = FlowStream(height, width)
    for index, frame in enumerate(grey):
        if stream.push(frame) is not None:
            interleave(stream.padded_flow, flows[index - 1])
    return flows
