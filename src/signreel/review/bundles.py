"""Pack a clip's pictures into a bundle, which is the one form in which the page plays anything.

A bundle has a JPEG file for each frame, which the page draws on a canvas. Unlike a video, that steps exactly, takes any
size, and needs none of a browser's few decoders. A set's own JPEG files usually go into it as they are.

It starts with the length of its header, as a little-endian uint32. The header is JSON, and the files follow it.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
import simplejpeg

from signreel.media.images import encode_image
from signreel.media.pictures import Pictures
from signreel.sets.loading import Clip
from signreel.vision.boxes import Size, size_of, within
from signreel.vision.views import resize

_QUALITY = 88
_LARGEST_EXCESS = 2  # a stored JPEG is passed on if its side is at most this many times the one that was asked for
_FULL_MOTION_QUANTILE = 0.995  # speeds above this quantile of a frame's speeds are white
_LEAST_FULL_SPEED = 0.5  # no lower speed is white, so that a still clip's noise stays faint


def bundle(size: Size, times: Sequence[float], files: Sequence[bytes], **more: Any) -> bytes:
    """Return a bundle of JPEG `files`. Its header gets the keywords too."""
    header = msgspec.json.encode({"size": size, "times": times, "lengths": list(map(len, files)), **more})
    return b"".join([struct.pack("<I", len(header)), header, *files])


def as_jpeg(pixels: np.ndarray, side: int) -> bytes:
    """Encode an RGB or grey picture, shrunk if its long side is over `side`."""
    return encode_image(resize(pixels, within(size_of(pixels), side)), quality=_QUALITY)


def jpeg_files(pictures: Pictures, frames: Sequence[int], side: int) -> list[bytes]:
    """Return some stored pictures as JPEG files with a long side of about `side`, or less if they are smaller."""
    is_jpeg = not pictures.is_video and all(simplejpeg.is_jpeg(pictures.files[frame]) for frame in frames)
    if is_jpeg and max(pictures.size) <= _LARGEST_EXCESS * side:
        return [pictures.files[frame] for frame in frames]
    return [as_jpeg(pixels, side) for pixels in pictures.stream(frames)]


def motion_pictures(clip: Clip, frames: Sequence[int]) -> Iterator[np.ndarray]:
    """Yield the motion in a clip's view as grey pictures, in which white is fast."""
    maps = clip.read_prior(list(frames)) if clip.view_box else map(clip.motion_at, frames)
    for speeds in maps:
        full_speed = max(float(np.quantile(speeds, _FULL_MOTION_QUANTILE)), _LEAST_FULL_SPEED)
        yield (np.minimum(speeds / full_speed, 1) * 255).astype(np.uint8)
