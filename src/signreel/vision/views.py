"""A view is the region of the picture that is stored as a clip's frames. It is one box for the whole clip.

This module cuts the view out of motion maps, and `cutting.py` cuts it out of frames.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from signreel.vision.boxes import Box, Size, extent, size_of, whole_frame


@dataclass(frozen=True)
class View:
    """A view says which box of the original video is kept, and at what size."""

    box: Box  # in whole original pixels; it may extend past the frame's edge
    content: Box  # the part of `box` that shows the picture; the rest is black
    size: Size  # the width and height of the stored frames

    @classmethod
    def of(cls, box: Box, size: Size, frame_size: Size, shown: Box | None = None) -> "View":
        """Return the view of `box` at `size`. It is black outside the frame, and outside `shown` if that is given."""
        lefts, tops, rights, bottoms = zip(box, shown or box, whole_frame(frame_size), strict=True)
        left = max(lefts)
        top = max(tops)
        # If the boxes do not meet, the content is empty.
        right = max(min(rights), left)
        bottom = max(min(bottoms), top)
        return cls(box, (left, top, right, bottom), size)


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """Return an image at `size`: averaged if it shrinks, interpolated if it grows, and otherwise as it is."""
    width, height = size_of(image)
    if size == (width, height):
        return image
    shrinks = size[0] <= width and size[1] <= height
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)


def crop_maps(maps: Iterable[np.ndarray], frame_size: Size, view: View, dtype: type = np.float32) -> np.ndarray:
    """Cut a view from float32 `maps` of the whole frame, which may have any resolution.

    The result is (T, h, w) at the view's size, and is zero where the view shows no picture.
    """
    width, height = view.size
    box_width, box_height = extent(view.box)
    # These are the spacing and the centres of the view's pixels, in original pixels.
    step_x = box_width / width
    step_y = box_height / height
    xs = view.box[0] + (np.arange(width) + 0.5) * step_x
    ys = view.box[1] + (np.arange(height) + 0.5) * step_y

    @cache
    def view_to_map(map_size: Size) -> np.ndarray:
        scale_x = map_size[0] / frame_size[0]
        scale_y = map_size[1] / frame_size[1]
        return np.array([[step_x * scale_x, 0, xs[0] * scale_x - 0.5], [0, step_y * scale_y, ys[0] * scale_y - 0.5]])

    def cropped(whole_map: np.ndarray) -> np.ndarray:
        transform = view_to_map(size_of(whole_map))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(whole_map, transform, view.size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    cropped_maps = np.fromiter(map(cropped, maps), np.dtype((dtype, (height, width))))
    x0, y0, x1, y1 = view.content
    is_shown = np.outer((ys >= y0) & (ys < y1), (xs >= x0) & (xs < x1))
    cropped_maps[:, ~is_shown] = 0
    return cropped_maps
