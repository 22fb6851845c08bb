"""Encode and decode single images, such as JPEG and PNG files."""

import io

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from signreel.options import JPEG_QUALITY
from signreel.vision.boxes import Size


def encode_image(image: np.ndarray, image_format: str = "jpeg", *, quality: int = JPEG_QUALITY) -> bytes:
    """Encode (H, W, 3) uint8 RGB, or (H, W) uint8 grey, as a JPEG or PNG file. Only JPEG has a `quality`."""
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if image_format == "jpeg" else []
    succeeded, content = cv2.imencode(f".{image_format}", pixels, options)
    if not succeeded:
        raise ValueError(f"an image of shape {image.shape} cannot be encoded as {image_format}")
    return content.tobytes()


def image_size(content: bytes) -> Size:
    """Return the width and height that an image file's header states, without decoding the image."""
    if simplejpeg.is_jpeg(content):
        height, width, _, _ = simplejpeg.decode_jpeg_header(content, strict=False)
        return width, height
    with Image.open(io.BytesIO(content)) as header:
        return header.size


def decode_image(content: bytes, *, grey: bool = False, upright: bool = True) -> np.ndarray:
    """Decode an image file as (H, W, 3) uint8 RGB, or (H, W) uint8 grey. Raises ValueError if it is damaged.

    The image is rotated as its Exif orientation says, unless `upright` is False.
    """
    flags = cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR_RGB
    if not upright:
        flags |= cv2.IMREAD_IGNORE_ORIENTATION
    image = cv2.imdecode(np.frombuffer(content, np.uint8), flags) if content else None
    if image is None:
        raise ValueError("the image is damaged or cut short")
    return image


def decode_grey(content: bytes, least_size: Size) -> np.ndarray:
    """Decode an image file as (h, w) uint8 grey. A JPEG is shrunk as it is decoded, but not below `least_size`."""
    if not simplejpeg.is_jpeg(content):
        return decode_image(content, grey=True)
    width, height = least_size
    decoded = simplejpeg.decode_jpeg(content, "GRAY", min_width=width, min_height=height, strict=False)
    return decoded[..., 0]


def decode_into(content: bytes, slot: np.ndarray) -> np.ndarray:
    """Decode an image file into the array `slot`, and return `slot`. The image must need no Exif rotation.

    `slot` is a contiguous uint8 array of the image's size: (H, W, 3) for RGB, or (H, W) for grey.
    """
    is_grey = slot.ndim == 2
    if simplejpeg.is_jpeg(content):
        # This writes straight into the slot, which is a fifth quicker.
        decoded = simplejpeg.decode_jpeg(content, "GRAY" if is_grey else "RGB", buffer=slot, strict=False)
    else:
        decoded = decode_image(content, grey=is_grey)
    if decoded.shape[:2] != slot.shape[:2]:
        raise ValueError("the images are of several sizes")
    if not np.may_share_memory(decoded, slot):
        slot[:] = decoded
    return slot
