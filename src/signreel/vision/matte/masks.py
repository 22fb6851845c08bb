"""Small operations on uint8 masks of 0 and 1."""

import cv2
import numpy as np


def square(radius: int) -> np.ndarray:
    """Return the structuring element that reaches `radius` pixels to each side."""
    return np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)


def over(image: np.ndarray, level: float) -> np.ndarray:
    """Return the mask of the pixels of a uint8 image that are above `level`."""
    return cv2.threshold(image, level, 1, cv2.THRESH_BINARY)[1]
