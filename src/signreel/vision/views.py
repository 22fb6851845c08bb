"""A view is the region of a clip that a set keeps. `cutting.py` cuts it from frames, and this from motion maps."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from signreel.vision.boxes import Box, Size, extent, whole_frame


@dataclass(frozen=True)
class View:
    box: Box  # what the output covers, in whole original pixels; it may pass the frame's edge
    content: Box  # the part of `box` that shows the picture; the rest is black
    size: Size  # of the output

    @classmethod
    def of(cls, box: Box, size: Size, frame_size: Size, shown: Box | None = None) -> "View":
        """A view of `box` that shows what lies in the frame, and in `shown` if that is given."""
        x0, y0, x1, y1 = zip(box, shown or box, whole_frame(frame_size), strict=True)
        return cls(box, (max(x0), max(y0), max(min(x1), *x0), max(min(y1), *y0)), size)


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    if size == (image.shape[1], image.shape[0]):
        return image
    shrinking = size[0] <= image.shape[1] and size[1] <= image.shape[0]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def crop_maps(maps: Iterable[np.ndarray], frame_size: Size, view: View, dtype: type = np.float32) -> np.ndarray:
    """Whole-frame float32 maps, of any resolution, to the view's (T, h, w): zero where it shows no picture."""
    width, height = view.size
    step_x, step_y = extent(view.box)[0] / width, extent(view.box)[1] / height
    xs = view.box[0] + (np.arange(width) + 0.5) * step_x
    ys = view.box[1] + (np.arange(height) + 0.5) * step_y
    x0, y0, x1, y1 = view.content
    shown = np.outer((ys >= y0) & (ys < y1), (xs >= x0) & (xs < x1))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP

    @cache
    def to_map(rows: int, columns: int) -> np.ndarray:
        scale_x, scale_y = columns / frame_size[0], rows / frame_size[1]
        return np.array([[step_x * scale_x, 0, xs[0] * scale_x - 0.5], [0, step_y * scale_y, ys[0] * scale_y - 0.5]])

    def cropped(whole: np.ndarray) -> np.ndarray:
        return cv2.warpAffine(whole, to_map(*whole.shape), view.size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    cropped_maps = np.fromiter(map(cropped, maps), np.dtype((dtype, (height, width))))
    cropped_maps[:, ~shown] = 0
    return cropped_maps
