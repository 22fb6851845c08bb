"""MediaPipe's face and palm detectors, which differ only in their anchors, range of input and keypoints."""

import numpy as np

from signreel.vision.boxes import overlaps, scaled
from signreel.vision.litert import LiteModel
from signreel.vision.views import resize

_SAME_THING_OVERLAP = 0.3


class _Blaze:
    input_side = 192
    _ANCHORS: tuple[tuple[int, int], ...]  # for each grid, its step and how many anchors share a point
    _BLACK: int  # the input runs from this to 1
    _LEAST_CONFIDENCE: float

    def __init__(self, model: bytes) -> None:
        self._model, grids = LiteModel(model), []
        for step, count in self._ANCHORS:
            steps = np.arange(step / 2, self.input_side, step)
            grids.append(np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2).repeat(count, axis=0))
        self._anchors = np.concatenate(grids)

    def _shapes(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each box's centre, from its anchor, and its sides."""
        return offsets[:, :2], offsets[:, 2:4]

    def detect(self, rgb: np.ndarray) -> np.ndarray:
        size = rgb.shape[1], rgb.shape[0]
        width, height = scaled(size, self.input_side / max(size))
        left, top = (self.input_side - width) // 2, (self.input_side - height) // 2
        square = np.full((self.input_side, self.input_side, 3), self._BLACK, np.float32)
        step = np.float32((1 - self._BLACK) / 255)
        square[top : top + height, left : left + width] += resize(rgb, (width, height)) * step
        offsets, logits = self._model(square)
        confidences = 1 / (1 + np.exp(-logits.ravel().clip(-80, 80)))
        found = (confidences >= self._LEAST_CONFIDENCE) & (offsets[:, 2:4].min(axis=1) >= 1)
        shifts, sides = self._shapes(offsets[found])
        centres = self._anchors[found] + shifts - (left, top)
        boxes = np.hstack([centres - sides / 2, centres + sides / 2]) * np.tile(np.divide(size, (width, height)), 2)
        return _merged(boxes, confidences[found])


def _merged(boxes: np.ndarray, confidences: np.ndarray) -> np.ndarray:
    """Average the boxes of each thing found, which jitters less than keeping the best one."""
    merged = []
    while len(boxes):
        same = overlaps(boxes[confidences.argmax()], boxes)[0] > _SAME_THING_OVERLAP
        merged.append(np.average(boxes[same], axis=0, weights=confidences[same]))
        boxes, confidences = boxes[~same], confidences[~same]
    return np.reshape(merged, (-1, 4))


class BlazeFace(_Blaze):
    """The full-range model. The short-range one fires on faces printed on clothes."""

    _ANCHORS, _BLACK = ((4, 1),), -1
    _LEAST_CONFIDENCE = 0.65  # bottle caps and spacecraft reach 0.6 frame after frame; faces are mostly over 0.8


class BlazePalm(_Blaze):
    """Finds palms, and gives the boxes of their whole hands."""

    _ANCHORS, _BLACK = ((8, 2), (16, 6)), 0
    _LEAST_CONFIDENCE = 0.4

    def _shapes(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        towards_fingers = offsets[:, 8:10] - offsets[:, 4:6]  # from the wrist to the middle knuckle
        return offsets[:, :2] + 0.35 * towards_fingers, 1.7 * offsets[:, 2:4]
