"""Face, palm and person detectors: an RGB image in, (N, 4) boxes in its pixels out."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from signreel.vision.boxes import overlaps, scaled
from signreel.vision.litert import LiteModel
from signreel.vision.views import resize

_SAME_THING_OVERLAP = 0.3


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-logits.clip(-80, 80)))


class _Blaze:
    """MediaPipe's detectors differ only in their anchors, range of input and keypoints."""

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
        return self._found(rgb, self._shapes)[:, :4]

    def find(self, rgb: np.ndarray) -> np.ndarray:
        """A row for each thing, the surest first: the model's own box, and then x and y of each keypoint."""
        return self._found(rgb, partial(_Blaze._shapes, self))

    def _found(self, rgb: np.ndarray, shapes: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        size = rgb.shape[1], rgb.shape[0]
        width, height = scaled(size, self.input_side / max(size))
        left, top = (self.input_side - width) // 2, (self.input_side - height) // 2
        square = np.full((self.input_side, self.input_side, 3), self._BLACK, np.float32)
        step = np.float32((1 - self._BLACK) / 255)
        square[top : top + height, left : left + width] += resize(rgb, (width, height)) * step
        offsets, logits = self._model(square)
        confidences = sigmoid(logits.ravel())
        found = (confidences >= self._LEAST_CONFIDENCE) & (offsets[:, 2:4].min(axis=1) >= 1)
        shifts, sides = shapes(offsets[found])
        centres = self._anchors[found] + shifts - (left, top)
        count = offsets.shape[1] // 2
        keypoints = offsets[found, 4:] + np.tile(self._anchors[found] - (left, top), count - 2)
        boxes = np.hstack([centres - sides / 2, centres + sides / 2, keypoints]) * np.tile(
            np.divide(size, (width, height)), count
        )
        return _merged(boxes, confidences[found])


def _merged(boxes: np.ndarray, confidences: np.ndarray) -> np.ndarray:
    """Average the boxes of each thing found, which jitters less than keeping the best one."""
    merged = []
    while len(boxes):
        same = overlaps(boxes[confidences.argmax(), :4], boxes[:, :4])[0] > _SAME_THING_OVERLAP
        merged.append(np.average(boxes[same], axis=0, weights=confidences[same]))
        boxes, confidences = boxes[~same], confidences[~same]
    return np.reshape(merged, (-1, boxes.shape[1]))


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


class BlazePerson(_Blaze):
    """Its first keypoint is between the hips, and the second on a circle around the whole body."""

    input_side = 224
    _ANCHORS, _BLACK = ((8, 2), (16, 2), (32, 6)), -1
    _LEAST_CONFIDENCE = 0.5


class Detector(Protocol):
    input_side: int  # it gains nothing from an image whose long side is longer

    def detect(self, rgb: np.ndarray) -> np.ndarray: ...


class DlibFaces:
    """The `face-recognition` package's HOG or CNN model, with its default of one upsampling."""

    input_side = 1280  # the CNN needs gigabytes for a larger frame

    def __init__(self, model: str) -> None:
        import face_recognition

        self._locate, self._model = face_recognition.face_locations, model

    def detect(self, rgb: np.ndarray) -> np.ndarray:
        # dlib ignores a row stride, and then misses most faces.
        found = self._locate(np.ascontiguousarray(rgb), model=self._model)
        return np.array([(left, top, right, bottom) for top, right, bottom, left in found], float).reshape(-1, 4)
