"""Fits a scene to a frame, and lays the signer over it."""

import cv2
import numpy as np
from PIL import Image

from signreel.vision.boxes import Size
from signreel.vision.lanes import kernel

_PUBLISHED_BLUR, _PUBLISHED_SIGMA = (15, 15), 3


def fit_scene(scene: np.ndarray, size: Size, *, published: bool) -> np.ndarray:
    """The middle of `scene`, scaled to cover `size`. Scene-PHOENIX scales its short side to the frame's long one."""
    image = Image.fromarray(scene)
    if not published:
        zoom = max(size[0] / image.width, size[1] / image.height)
        left, top = max(image.width - size[0] / zoom, 0) / 2, max(image.height - size[1] / zoom, 0) / 2
        middle = left, top, image.width - left, image.height - top
        return np.array(image.resize(size, Image.Resampling.BICUBIC, middle))
    width, height = (side * max(size) // min(image.size) for side in image.size)
    x, y = round((width - size[0]) / 2), round((height - size[1]) / 2)
    return np.array(image.resize((width, height), Image.Resampling.BILINEAR).crop((x, y, x + size[0], y + size[1])))


@kernel
def _mix(frame: np.ndarray, shares: np.ndarray, scene: np.ndarray, rounding: np.uint16, result: np.ndarray) -> None:
    for at in range(len(result)):
        share = np.uint16(shares[at])
        total = np.uint16(share * frame[at] + (np.uint16(255) - share) * scene[at] + rounding)
        result[at] = total // np.uint16(255)


def blend(frame: np.ndarray, matte: np.ndarray, scene: np.ndarray, *, published: bool) -> np.ndarray:
    """m·frame + (1−m)·scene, in whole numbers so that every machine agrees. Scene-PHOENIX truncates it."""
    if frame.shape != scene.shape or frame.shape[:2] != matte.shape:
        raise ValueError(f"cannot blend a {frame.shape} frame, a {matte.shape} matte and a {scene.shape} scene")
    result, shares = np.empty(frame.shape, np.uint8), cv2.cvtColor(matte, cv2.COLOR_GRAY2RGB)
    _mix(frame.ravel(), shares.ravel(), scene.ravel(), np.uint16(0 if published else 127), result.ravel())
    return result


def published_blur(matte: np.ndarray) -> np.ndarray:
    """It leaves a finger five pixels wide about 60% opaque."""
    return cv2.GaussianBlur(matte, _PUBLISHED_BLUR, _PUBLISHED_SIGMA)
