"""Face detectors: an RGB image in, (N, 4) boxes in its pixels out."""

from typing import Protocol

import numpy as np

from signreel.vision.blaze import BlazeFace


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


def make_detector(name: str, blazeface_model: bytes | None) -> Detector:
    return BlazeFace(blazeface_model) if blazeface_model else DlibFaces(name)
