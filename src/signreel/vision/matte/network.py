"""MediaPipe's selfie segmentation, and the blur that Scene-PHOENIX gives a network's mask."""

import cv2
import numpy as np

from signreel.vision.litert import LiteModel
from signreel.vision.views import resize

SIDE = 256

_PUBLISHED_BLUR, _PUBLISHED_SIGMA = (15, 15), 3


class PersonNetwork:
    def __init__(self, model: bytes) -> None:
        self._model = LiteModel(model)

    @staticmethod
    def input_of(rgb: np.ndarray) -> np.ndarray:
        """Any image as (256, 256, 3). Area averaging is slow, and needed only to shrink by more than half."""
        halved = rgb if max(rgb.shape) < 3 * SIDE else resize(rgb, (2 * SIDE, 2 * SIDE))
        return cv2.resize(halved, (SIDE, SIDE))

    def chances(self, square: np.ndarray) -> np.ndarray:
        """From `input_of`, the (256, 256) float32 chance that each pixel shows a person."""
        return self._model(square * np.float32(1 / 255))[0][:, :, 0]


def published_blur(matte: np.ndarray) -> np.ndarray:
    """It leaves a finger five pixels wide about 60% opaque."""
    return cv2.GaussianBlur(matte, _PUBLISHED_BLUR, _PUBLISHED_SIGMA)
