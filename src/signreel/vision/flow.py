"""Dense optical flow over a stream of frames.

Equal to `cv2.calcOpticalFlowFarneback(a, b, None, 0.5, 3, 15, 3, 5, 1.2, 0)`, but each frame's pyramid and
polynomial expansion serve both of its pairs.
"""

import cv2
import numpy as np

from signreel.vision.farneback import FIT_RADIUS, TERMS, expand, refine
from signreel.vision.lanes import LANES, aligned_zeros
from signreel.vision.pyramid import interleave, repeat_edges, shrink, shrinking, stretch, stretching

HALVINGS = 3
ITERATIONS = 3
_SMALLEST_LEVEL_SIDE = 32
_EDGE_TRUST = (0.14, 0.14, 0.4472, 0.4472, 0.4472)


def _edge_trust(length: int, padded_length: int) -> np.ndarray:
    """Each position's weight in the window sums: low near the edges, where the fit saw repeated pixels."""
    from_start = np.ones(length, np.float32)
    from_start[: len(_EDGE_TRUST)] = _EDGE_TRUST[:length]
    return np.pad(from_start * from_start[::-1], (0, padded_length - length))


def _padded(width: int) -> int:
    return -(-width // LANES) * LANES


class _Level:
    """One scale of the pyramid. Its buffers are reused: fresh pages would cost as much as the arithmetic."""

    def __init__(self, frame_height: int, frame_width: int, halvings: int, coarser: "_Level | None") -> None:
        self.height, self.width = round(frame_height / 2**halvings), round(frame_width / 2**halvings)
        sigma, stride = (2**halvings - 1) / 2, _padded(self.width)
        sides = (frame_height, self.height), (frame_width, self.width)
        self._shrinking = [shrinking(*pair, max(round(sigma * 5) | 1, 3), sigma) for pair in sides if halvings]
        self._coarser = coarser
        if coarser:
            self._stretching = stretching(coarser.height, self.height, 2), stretching(coarser.width, self.width, 1)
        self._trust = _edge_trust(self.width, stride), _edge_trust(self.height, self.height)
        self._bordered = aligned_zeros(self.height + 2 * FIT_RADIUS, stride + 2 * LANES)
        self._planes, self._previous_planes = aligned_zeros(2, self.height, TERMS, stride)
        self._table = aligned_zeros(self.height + 1, stride, LANES)
        self.flow = aligned_zeros(2, self.height, stride)

    def advance(self, frame: np.ndarray) -> None:
        """`frame` is (H, stride) float32."""
        if self._shrinking:
            shrink(frame, *self._shrinking, self._bordered)
        else:
            inside = self._bordered[FIT_RADIUS:-FIT_RADIUS, LANES : LANES + self.width]
            cv2.GaussianBlur(frame[:, : self.width], (3, 3), 0, dst=inside)
            repeat_edges(self._bordered, self.width)
        self._planes, self._previous_planes = self._previous_planes, self._planes
        expand(self._bordered, self._planes, self._table)

    def solve(self) -> None:
        if self._coarser:
            stretch(self._coarser.flow, *self._stretching, self.flow)
        else:
            self.flow.fill(0)
        for _ in range(ITERATIONS):
            refine(self._previous_planes, self._planes, self._table, self.flow, self.width, *self._trust)


class FlowStream:
    """Takes grey frames of one size in order, and gives the flow into each from the one before."""

    def __init__(self, height: int, width: int) -> None:
        self._shape, self._frame = (height, width), aligned_zeros(height, _padded(width))
        self._levels: list[_Level] = []
        for halvings in range(HALVINGS, -1, -1):
            if halvings == 0 or min(height, width) / 2**halvings >= _SMALLEST_LEVEL_SIDE:
                self._levels.append(_Level(height, width, halvings, self._levels[-1] if self._levels else None))
        self.padded_flow, self._started = self._levels[-1].flow, False

    def push(self, grey: np.ndarray) -> np.ndarray | None:
        """(H, W) uint8 to planar (2, H, W) float32 (dx, dy), valid until the next push. None at first."""
        if grey.shape != self._shape:
            raise ValueError(f"this stream takes frames of shape {self._shape}, not {grey.shape}")
        self._frame[:, : self._shape[1]] = grey
        for level in self._levels:
            level.advance(self._frame)
            if self._started:
                level.solve()
        flow, self._started = self.padded_flow[:, :, : self._shape[1]] if self._started else None, True
        return flow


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
            interleave(stream.padded_flow, flows[index - 1].reshape(height, 2 * width))
    return flows
