"""The background: what never stirs, and the clean plate that shows it with no signer in it."""

from dataclasses import dataclass

import cv2
import numpy as np

from signreel.vision.lanes import kernel
from signreel.vision.matte.region import FACE, HEAD, SIDE, TRUNK, Region
from signreel.vision.views import resize

_LEAST_SAMPLES = 2
_LEAST_LUMA_SIGMA, _LEAST_CHROMA_SIGMA = 3.5, 2.5  # compression moves a still pixel by this much

_LEAST_TEXTURE_LEVELS = 5
_STILL_SHARE_OF_TEXTURE = 0.17  # so about a third of a pixel's sway
_CHANGED_LEVELS = 8


@kernel
def _typical(samples: np.ndarray, is_clear: np.ndarray, plate: np.ndarray) -> None:
    """For each pixel: the clear sample of median luma, the others' scatter about it, and their number."""
    count, height, width = is_clear.shape
    order = np.empty(count, np.int32)
    for y in range(height):
        for x in range(width):
            seen = 0
            for sample in range(count):
                if is_clear[sample, y, x]:
                    at, entry = seen, samples[sample, y, x, 0] * 256 + sample
                    while at and order[at - 1] > entry:
                        order[at] = order[at - 1]
                        at -= 1
                    order[at] = entry
                    seen += 1
            if seen >= _LEAST_SAMPLES:
                median = order[seen // 2] & 255
                for channel in range(3):
                    plate[channel, y, x] = samples[median, y, x, channel]
                plate[3, y, x] = (order[seen - 1 - seen // 4] >> 8) - (order[seen // 4] >> 8)
                plate[4, y, x] = seen


def clean_plate(samples: np.ndarray, is_clear: np.ndarray) -> np.ndarray:
    """From (K, H, W, 3) YCrCb frames and (K, H, W) flags, the (H, 6, W) float32 model of each background pixel.

    It holds the colour; one over its luma's and its chroma's standard deviation; and the log density at its peak,
    which is minus infinity where the background was never seen. A moving camera widens the deviations wherever
    there is texture, so the plate then counts only on bare walls.
    """
    typical = np.zeros((5, *is_clear.shape[1:]), np.uint8)
    _typical(samples, is_clear, typical)
    scatter = cv2.blur(cv2.dilate(typical[3], np.ones((3, 3), np.uint8)), (3, 3)).astype(np.float32)
    # An edge rings and shifts with compression, though the few samples beside a hand may not show that.
    edges = cv2.morphologyEx(typical[0], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).astype(np.float32)
    luma = _LEAST_LUMA_SIGMA + 0.7 * scatter + 0.05 * edges
    chroma = _LEAST_CHROMA_SIGMA + 0.2 * scatter
    peak = np.where(typical[4] > 0, -np.log(luma * chroma * chroma * np.float32((2 * np.pi) ** 1.5)), -np.inf)
    return np.stack([*typical[:3], 1 / luma, 1 / chroma, peak], axis=1, dtype=np.float32)


def _in_order(images: list[np.ndarray]) -> list[np.ndarray]:
    """Each pixel's values, sorted. np.sort is many times slower along so short an axis."""
    for end in range(len(images) - 1, 0, -1):
        for at in range(end):
            images[at : at + 2] = cv2.min(images[at], images[at + 1]), cv2.max(images[at], images[at + 1])
    return images


@dataclass(frozen=True)
class Stillness:
    """(256, 256) maps. With a moving camera, or a signer who is still too, nothing counts as frozen."""

    is_frozen: np.ndarray  # it has texture, which the least sway would have shifted
    is_trusted: np.ndarray  # it is on the head or body, or changes at some time

    @classmethod
    def of(cls, pixels: np.ndarray, samples: np.ndarray, region: Region, is_body: np.ndarray) -> "Stillness":
        """`is_body` is where the signer's silhouette stays. Seated legs are as still as the chair, but not frozen."""
        lumas = _in_order([cv2.extractChannel(pixels[index], 0) for index in samples])
        middle, quarter = lumas[len(lumas) // 2], len(lumas) // 4
        texture = cv2.morphologyEx(middle, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        texture, scatter, spread = (
            cv2.blur(resize(each.astype(np.float32), (SIDE, SIDE)), (5, 5))
            for each in (texture, lumas[-1 - quarter] - lumas[quarter], lumas[-1] - lumas[0])
        )
        face, head, trunk = (region.around_face(samples, part) for part in (FACE, HEAD, TRUNK))
        trunk |= is_body
        is_still = scatter < _STILL_SHARE_OF_TEXTURE * texture
        is_frozen, is_trusted = np.zeros_like(face), np.ones_like(face)
        if face.any() and is_still[face].mean() < 0.5:
            is_frozen = cv2.medianBlur((is_still & (texture > _LEAST_TEXTURE_LEVELS) & ~trunk).astype(np.uint8), 7) > 0
            is_trusted = head | trunk | ((spread > _CHANGED_LEVELS) & ~is_frozen)
        return cls(is_frozen, is_trusted)
