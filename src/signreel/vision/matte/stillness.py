"""What never stirs is not the signer, whatever the network takes it for."""

from dataclasses import dataclass

import cv2
import numpy as np

from signreel.vision.matte.region import FACE, HEAD, LEGS, SIDE, TRUNK, Region
from signreel.vision.views import resize

_LEAST_TEXTURE_LEVELS = 5
_STILL_SHARE_OF_TEXTURE = 0.17  # so about a third of a pixel's sway
_CHANGED_LEVELS = 8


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
    is_trusted: np.ndarray  # it is on the head or trunk, or changes at some time
    most_chance: np.ndarray  # uint8: how far the network is believed

    @classmethod
    def of(cls, pixels: np.ndarray, samples: np.ndarray, region: Region) -> "Stillness":
        lumas = _in_order([cv2.extractChannel(pixels[index], 0) for index in samples])
        middle, quarter = lumas[len(lumas) // 2], len(lumas) // 4
        texture = cv2.morphologyEx(middle, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        texture, scatter, spread = (
            cv2.blur(resize(each.astype(np.float32), (SIDE, SIDE)), (5, 5))
            for each in (texture, lumas[-1 - quarter] - lumas[quarter], lumas[-1] - lumas[0])
        )
        face, head, trunk, legs = (region.around_face(samples, part) for part in (FACE, HEAD, TRUNK, LEGS))
        is_still = scatter < _STILL_SHARE_OF_TEXTURE * texture
        is_frozen, is_trusted = np.zeros_like(face), np.ones_like(face)
        if face.any() and is_still[face].mean() < 0.5:
            is_frozen = cv2.medianBlur((is_still & (texture > _LEAST_TEXTURE_LEVELS) & ~trunk).astype(np.uint8), 7) > 0
            is_trusted = head | trunk | ((spread > _CHANGED_LEVELS) & ~is_frozen)
        # Just short of certain, a colour can still outvote it, as in the gap between two legs.
        most_chance = np.select([is_frozen, ~is_trusted, legs], [90, 250, 252], 255).astype(np.uint8)
        return cls(is_frozen, is_trusted, most_chance)
