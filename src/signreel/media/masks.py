"""Reads a clip's masks as any model may have saved them: a folder of numbered images, or a video."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image

from signreel import storage
from signreel.errors import ClipRejected, Reason
from signreel.media.frame_folder import in_order, numbered_images
from signreel.media.frames import check_pixels, rejecting_unopenable
from signreel.media.video import VideoReader


def _levels(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I;16"):
        levels = np.asarray(image)
        return (levels >> 8 if levels.max() > 255 else levels).astype(np.uint8)
    if image.mode == "L" and not image.has_transparency_data:
        return np.asarray(image)
    pixels = np.asarray(image.convert("RGBA"))
    if pixels[..., 3].min() < 255:  # a cut-out
        return pixels[..., 3]
    if image.mode == "P" and np.ptp(pixels[..., :3], axis=2).any():  # class numbers, shown in colours
        return (np.asarray(image) > 0).astype(np.uint8)
    return pixels[..., :3].max(axis=2)


def _read_image(location: str) -> np.ndarray:
    with rejecting_unopenable():
        content = storage.read_bytes(location)
    try:
        with Image.open(io.BytesIO(content)) as image:
            check_pixels(*image.size)
            levels = _levels(image)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise ClipRejected(Reason.UNREADABLE, f"{location} is damaged, cut short or not an image") from error
    return np.ascontiguousarray(levels * np.uint8(255) if levels.max() == 1 else levels)


def read_masks(location: str) -> Iterator[np.ndarray]:
    """(H, W) uint8, 255 on the signer."""
    try:
        if images := numbered_images(storage.entries(location)):
            for name in in_order([image.name for image in images]):
                yield _read_image(storage.join(location, name))
        else:
            yield from (frame.rgb().max(axis=2) for frame in VideoReader(location).read())
    except ClipRejected as rejection:
        raise ClipRejected(Reason.BAD_MASKS, f"its masks: {rejection.detail}") from rejection
