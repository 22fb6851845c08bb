"""Make and shape masks, which are uint8 images of 0 and 1."""

from collections.abc import Sequence

import cv2
import numpy as np


def square(radius: int) -> np.ndarray:
    """Return the square structuring element that reaches `radius` pixels to each side."""
    return np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)


def disc(radius: int) -> np.ndarray:
    """Return the round structuring element that reaches `radius` pixels to each side."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))


def radius_in_pixels(faces: float, face_side: float) -> int:
    """Convert a length of `faces` times the face's side to a whole number of pixels, which is at least 1."""
    return max(round(faces * face_side), 1)


def over(image: np.ndarray, level: float) -> np.ndarray:
    """Return the mask of the pixels of a uint8 image that are above `level`."""
    return cv2.threshold(image, level, 1, cv2.THRESH_BINARY)[1]


def outlines_of(mask: np.ndarray) -> Sequence[np.ndarray]:
    """Return the outer outline of each connected piece of a mask, as OpenCV's (N, 1, 2) contours of x and y."""
    return cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]


def encloses(outline: np.ndarray, point: Sequence[float]) -> bool:
    """Return whether an (x, y) point lies inside an outline or on it."""
    return cv2.pointPolygonTest(outline, point, measureDist=False) >= 0
