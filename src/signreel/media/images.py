"""Encoding and decoding of single JPEG and PNG images."""

import io

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from signreel.options import JPEG_QUALITY
from signreel.vision.boxes import Size


def encode_image(image: np.ndarray, image_format: str = "jpeg", *, quality: int = JPEG_QUALITY) -> bytes:
    """(H, W, 3) uint8 RGB, or (H, W) uint8 grey, as a JPEG or PNG file."""
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if image_format == "jpeg" else []
    encoded, content = cv2.imencode(f".{image_format}", pixels, options)
    if not encoded:
        raise ValueError(f"an image of shape {image.shape} cannot be encoded as {image_format}")
    return content.tobytes()


def image_size(content: bytes) -> Size:
    if simplejpeg.is_jpeg(content):
        return simplejpeg.decode_jpeg_header(content, strict=False)[1::-1]
    with Image.open(io.BytesIO(content)) as header:
        return header.size


def decode_image(content: bytes, *, grey: bool = False, upright: bool = True) -> np.ndarray:
    """An image file as upright (H, W, 3) uint8 RGB, or (H, W) uint8 grey."""
    flags = (cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR_RGB) | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    image = cv2.imdecode(np.frombuffer(content, np.uint8), flags) if content else None
    if image is None:
        raise ValueError("the image is damaged or cut short")
    return image


def decode_into(content: bytes, slot: np.ndarray) -> np.ndarray:
    """An upright image into a contiguous array of its own shape, RGB or grey."""
    is_grey = slot.ndim == 2
    if simplejpeg.is_jpeg(content):  # straight into place, which is a fifth quicker
        decoded = simplejpeg.decode_jpeg(content, "GRAY" if is_grey else "RGB", buffer=slot, strict=False)
    else:
        decoded = decode_image(content, grey=is_grey)
    if decoded.shape[:2] != slot.shape[:2]:
        raise ValueError("the images are of several sizes")
    if not np.may_share_memory(decoded, slot):
        slot[:] = decoded
    return slot
