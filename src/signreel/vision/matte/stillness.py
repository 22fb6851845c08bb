"""Find what is too still to be a person, such as a chair or a poster that the person network mistakes for one.

A person always sways a little, and that shifts any texture on them. The face serves as a test: if even the face looks
still, then stillness proves nothing in these frames.

A stretch is a run of consecutive frames, and a cell is a pixel of the matted region when it is resized to 256×256.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from signreel.vision.matte.masks import square
from signreel.vision.matte.network import SIDE
from signreel.vision.matte.region import FACE_BOX, HEAD_BOX, TRUNK_BOX, MatteRegion
from signreel.vision.views import resize

_LEAST_TEXTURE_LEVELS = 5
# When a texture sways by about a third of a pixel, the interquartile range of its luma is this share of its contrast.
_STILL_SHARE_OF_TEXTURE = 0.17
_CHANGED_LEVELS = 8
_SPECK_CELLS = 7  # the side of the median filter that clears away specks


@dataclass(frozen=True)
class Stillness:
    """Two (256, 256) bool maps of what stays still during a stretch.

    With a moving camera, or with a signer who is still too, nothing is frozen.
    """

    # A frozen cell has texture that never shifts, so it is background.
    is_frozen: np.ndarray
    # A trusted cell is on the head or body, or changes at some time, so the signer's colours may be learned from it.
    is_trusted: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray, samples: np.ndarray, region: MatteRegion, is_body: np.ndarray) -> "Stillness":
        """Measure the stillness of a region's (T, H, W, 3) YCrCb `pixels`, in the frames whose indices are `samples`.

        `is_body` marks the cells that the signer fills most of the time. Those are never frozen, since seated legs are
        as still as the chair.
        """
        lumas = _sorted_by_pixel([cv2.extractChannel(pixels[index], 0) for index in samples])
        median = lumas[len(lumas) // 2]
        quarter = len(lumas) // 4
        texture = _in_cells(cv2.morphologyEx(median, cv2.MORPH_GRADIENT, square(1)))
        interquartile_range = _in_cells(lumas[-1 - quarter] - lumas[quarter])
        full_range = _in_cells(lumas[-1] - lumas[0])
        is_still = interquartile_range < _STILL_SHARE_OF_TEXTURE * texture

        is_face = region.around_face(samples, FACE_BOX)
        face_sways = is_face.any() and is_still[is_face].mean() < 0.5
        if not face_sways:
            return cls(is_frozen=np.zeros_like(is_face), is_trusted=np.ones_like(is_face))
        is_head = region.around_face(samples, HEAD_BOX)
        is_trunk = region.around_face(samples, TRUNK_BOX) | is_body
        is_still_texture = is_still & (texture > _LEAST_TEXTURE_LEVELS) & ~is_trunk
        is_frozen = cv2.medianBlur(is_still_texture.astype(np.uint8), _SPECK_CELLS) > 0
        has_changed = (full_range > _CHANGED_LEVELS) & ~is_frozen
        return cls(is_frozen, is_trusted=is_head | is_trunk | has_changed)


def _in_cells(levels: np.ndarray) -> np.ndarray:
    """Return an (H, W) uint8 map as (256, 256) float32, averaged over a few cells."""
    return cv2.blur(resize(levels.astype(np.float32), (SIDE, SIDE)), (5, 5))


def _sorted_by_pixel(images: list[np.ndarray]) -> list[np.ndarray]:
    """Sort each pixel's values across the `images`, and return new images from the lowest values to the highest.

    This is a bubble sort of whole images, since `np.sort` is many times slower along so short an axis.
    """
    images = list(images)
    for end in range(len(images) - 1, 0, -1):
        for index in range(end):
            first, second = images[index], images[index + 1]
            images[index] = cv2.min(first, second)
            images[index + 1] = cv2.max(first, second)
    return images
