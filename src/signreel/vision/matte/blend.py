"""Fit a scene, which is a new background picture, to a frame, and composite the signer over it.

With `published`, each step is done as it was for the published Scene-PHOENIX benchmark.
"""

import cv2
import numpy as np
from PIL import Image

from signreel.vision.boxes import Size
from signreel.vision.lanes import kernel

_PUBLISHED_BLUR_SIZE = 15, 15
_PUBLISHED_BLUR_SIGMA = 3


def fit_scene(scene: np.ndarray, size: Size, *, published: bool) -> np.ndarray:
    """Return the middle of an RGB `scene`, scaled to cover a frame of `size`."""
    image = Image.fromarray(scene)
    return np.array(_fit_as_published(image, size) if published else _fit_tightly(image, size))


def _fit_tightly(image: Image.Image, size: Size) -> Image.Image:
    """Scale the image until it just covers `size`, and crop the excess equally from both ends."""
    width, height = size
    zoom = max(width / image.width, height / image.height)
    left = max(image.width - width / zoom, 0) / 2
    top = max(image.height - height / zoom, 0) / 2
    middle = left, top, image.width - left, image.height - top
    return image.resize(size, Image.Resampling.BICUBIC, middle)


def _fit_as_published(image: Image.Image, size: Size) -> Image.Image:
    """Scale the image's short side to the long side of `size`, and cut out its middle."""
    width, height = size
    scaled_width, scaled_height = (side * max(size) // min(image.size) for side in image.size)
    scaled_image = image.resize((scaled_width, scaled_height), Image.Resampling.BILINEAR)
    left = round((scaled_width - width) / 2)
    top = round((scaled_height - height) / 2)
    return scaled_image.crop((left, top, left + width, top + height))


@kernel
def _mix(frame: np.ndarray, shares: np.ndarray, scene: np.ndarray, rounding: np.uint16, result: np.ndarray) -> None:
    """Set `result` to a mix of `frame` and `scene`, in which `shares` is the frame's weight out of 255.

    The arrays are flat uint8. The sums are kept in 16 bits, so that each SIMD instruction handles many of them.
    """
    for index in range(len(result)):
        share = np.uint16(shares[index])
        total = np.uint16(share * frame[index] + (np.uint16(255) - share) * scene[index] + rounding)
        result[index] = total // np.uint16(255)


def blend(frame: np.ndarray, matte: np.ndarray, scene: np.ndarray, *, published: bool) -> np.ndarray:
    """Return the RGB `frame` where its `matte` is 255, the `scene` where it is 0, and a linear mix in between.

    The arithmetic is in whole numbers, so that every machine agrees. The result is rounded, or with `published`
    truncated.
    """
    if frame.shape != scene.shape or frame.shape[:2] != matte.shape:
        raise ValueError(f"cannot blend a {frame.shape} frame, a {matte.shape} matte and a {scene.shape} scene")
    shares = cv2.cvtColor(matte, cv2.COLOR_GRAY2RGB)
    rounding = np.uint16(0 if published else 127)
    result = np.empty(frame.shape, np.uint8)
    _mix(frame.ravel(), shares.ravel(), scene.ravel(), rounding, result.ravel())
    return result


def published_blur(matte: np.ndarray) -> np.ndarray:
    """Blur a matte as Scene-PHOENIX does, which leaves a finger five pixels wide about 60% opaque."""
    return cv2.GaussianBlur(matte, _PUBLISHED_BLUR_SIZE, _PUBLISHED_BLUR_SIGMA)
