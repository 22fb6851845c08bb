"""Detect faces, palms and people. Each detector takes an RGB image, and gives (N, 4) boxes in that image's pixels."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from signreel.vision.boxes import overlaps, scaled, size_of
from signreel.vision.litert import LiteModel
from signreel.vision.views import resize

_SAME_OBJECT_OVERLAP = 0.3  # two boxes with a greater IoU show the same object
_MOST_LOGIT = 80  # logits are clipped to this, so that their exponentials do not overflow float32

# A whole hand's box is this many times its palm's, and is shifted by this share of the way from wrist to knuckle.
_HAND_IN_PALMS = 1.7
_HAND_SHIFT = 0.35


class Detector(Protocol):
    """A detector finds the objects of one kind in an image."""

    input_side: int  # in pixels; an image with a longer side than this gives no better detections

    def detect(self, rgb: np.ndarray) -> np.ndarray:
        """Return the (N, 4) boxes of the objects in an image."""


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Return the probabilities, from 0 to 1, that these logits stand for."""
    return 1 / (1 + np.exp(-logits.clip(-_MOST_LOGIT, _MOST_LOGIT)))


@dataclass(frozen=True)
class _Proposals:
    """The model's raw detections, before the overlapping ones are merged.

    Each is relative to an anchor, which is a fixed point of the model's square input. Lengths are in input pixels.
    """

    anchors: np.ndarray  # (N, 2)
    shifts: np.ndarray  # (N, 2), from each anchor to the centre of its box
    sizes: np.ndarray  # (N, 2), the width and height of each box
    keypoints: np.ndarray  # (N, K, 2), from each anchor
    confidences: np.ndarray  # (N,)
    corner: tuple[int, int]  # the image's top left corner within the input, where it is padded to a square
    zoom: np.ndarray  # image pixels per input pixel, in x and in y

    def merged(self) -> np.ndarray:
        """Return a row for each object, most confident first. It has the box and then the keypoints, in image pixels.

        The proposals for one object are averaged, which jitters less than keeping the best of them.
        """
        centres = self.anchors + self.shifts - self.corner
        corners = np.stack([centres - self.sizes / 2, centres + self.sizes / 2], axis=1)
        keypoints = self.keypoints + (self.anchors - self.corner)[:, None]
        points = np.concatenate([corners, keypoints], axis=1) * self.zoom
        row_length = 2 * points.shape[1]
        rows = points.reshape(-1, row_length)
        confidences = self.confidences
        objects = []
        while len(rows):
            surest_box = rows[confidences.argmax(), :4]
            is_same = overlaps(surest_box, rows[:, :4])[0] > _SAME_OBJECT_OVERLAP
            objects.append(np.average(rows[is_same], axis=0, weights=confidences[is_same]))
            rows = rows[~is_same]
            confidences = confidences[~is_same]
        return np.reshape(objects, (-1, row_length))


class _Blaze:
    """The base of MediaPipe's detectors, which differ only in their anchors, input range and keypoints."""

    input_side = 192
    _GRIDS: tuple[tuple[int, int], ...]  # for each grid of anchors, its step and how many anchors share each point
    _BLACK: int  # the input value of a black pixel, where white is 1
    _LEAST_CONFIDENCE: float

    def __init__(self, model: bytes) -> None:
        self._model = LiteModel(model)
        grids = []
        for step, anchors_per_point in self._GRIDS:
            positions = np.arange(step / 2, self.input_side, step)
            points = np.stack(np.meshgrid(positions, positions), axis=-1).reshape(-1, 2)
            grids.append(points.repeat(anchors_per_point, axis=0))
        self._anchors = np.concatenate(grids)

    def detect(self, rgb: np.ndarray) -> np.ndarray:
        """Return the (N, 4) boxes of the objects in an image, most confident first."""
        return self.find(rgb)[:, :4]

    def find(self, rgb: np.ndarray) -> np.ndarray:
        """Return a row for each object, most confident first.

        A row has the box as the model predicts it, and then the x and y of each keypoint.
        """
        return self._propose(rgb).merged()

    def _propose(self, rgb: np.ndarray) -> _Proposals:
        """Run the model on an image, which is fitted into the middle of its square input."""
        size = size_of(rgb)
        width, height = scaled(size, self.input_side / max(size))
        left = (self.input_side - width) // 2
        top = (self.input_side - height) // 2
        square = np.full((self.input_side, self.input_side, 3), self._BLACK, np.float32)
        input_per_grey_level = np.float32((1 - self._BLACK) / 255)
        square[top : top + height, left : left + width] += resize(rgb, (width, height)) * input_per_grey_level

        regressions, logits = self._model(square)
        pairs = regressions.reshape(len(regressions), -1, 2)  # each anchor's shift, size and keypoints
        confidences = sigmoid(logits.ravel())
        is_kept = (confidences >= self._LEAST_CONFIDENCE) & (pairs[:, 1].min(axis=1) >= 1)
        return _Proposals(
            anchors=self._anchors[is_kept],
            shifts=pairs[is_kept, 0],
            sizes=pairs[is_kept, 1],
            keypoints=pairs[is_kept, 2:],
            confidences=confidences[is_kept],
            corner=(left, top),
            zoom=np.divide(size, (width, height)),
        )


class BlazeFace(_Blaze):
    """A face detector that uses the full-range model, since the short-range model also finds faces on clothes."""

    _GRIDS = ((4, 1),)
    _BLACK = -1
    _LEAST_CONFIDENCE = 0.65  # a bottle cap can score 0.6 in frame after frame, while faces mostly score over 0.8


class BlazePalm(_Blaze):
    """A palm detector, whose first three keypoints are the wrist and the knuckles of the index and middle fingers."""

    _GRIDS = ((8, 2), (16, 6))
    _BLACK = 0
    _LEAST_CONFIDENCE = 0.4

    def detect(self, rgb: np.ndarray) -> np.ndarray:
        """Return the (N, 4) boxes of the whole hands in an image, most confident first."""
        palms = self._propose(rgb)
        towards_fingers = palms.keypoints[:, 2] - palms.keypoints[:, 0]
        hands = replace(palms, shifts=palms.shifts + _HAND_SHIFT * towards_fingers, sizes=_HAND_IN_PALMS * palms.sizes)
        return hands.merged()[:, :4]


class BlazePerson(_Blaze):
    """A person detector, whose first keypoint is between the hips and whose second is on a circle around the body."""

    input_side = 224
    _GRIDS = ((8, 2), (16, 2), (32, 6))
    _BLACK = -1
    _LEAST_CONFIDENCE = 0.5


class DlibFaces:
    """A face detector that uses the `face-recognition` package's "hog" or "cnn" model, which upsamples once."""

    input_side = 1280  # the CNN needs gigabytes for a larger frame

    def __init__(self, model: str) -> None:
        import face_recognition

        self._locate = face_recognition.face_locations
        self._model = model

    def detect(self, rgb: np.ndarray) -> np.ndarray:
        """Return the (N, 4) boxes of the faces in an image."""
        # dlib ignores an array's strides, so it would miss most faces in an image that is not contiguous.
        locations = self._locate(np.ascontiguousarray(rgb), model=self._model)
        boxes = [(left, top, right, bottom) for top, right, bottom, left in locations]
        return np.array(boxes, float).reshape(-1, 4)
