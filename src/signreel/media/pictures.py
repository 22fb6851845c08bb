"""Write and read a clip's pictures as a prepared set stores them: an image file for each frame, or one MP4 file.

FFmpeg is slow to load, and sets of images never need it, so `h264` is imported only where it is used.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from signreel.media.images import decode_grey, decode_into, encode_image, image_size
from signreel.options import JPEG_QUALITY
from signreel.settings import Settings
from signreel.vision.boxes import Size, scaled

if TYPE_CHECKING:
    from signreel.media.h264 import H264Reader, H264Writer

Encoded = list[bytes] | bytes  # a clip's image files, or its one MP4 file
Indices = Any  # anything that can index one axis of an array: a number, a slice, a list or a mask


@dataclass(frozen=True)
class Coding:
    """The format and the quality in which a set's pictures are stored.

    Its repr is a part of the cache keys that tell whether a stage's stored results can be reused.
    """

    image_format: str = "jpeg"
    quality: int = JPEG_QUALITY

    @classmethod
    def of(cls, settings: Settings) -> "Coding":
        """Return the coding that a set's settings ask for."""
        return cls(settings.image_format, settings.quality)

    @property
    def is_video(self) -> bool:
        """Whether a clip's pictures are stored together as one MP4 file."""
        return self.image_format == "h264"

    def writer(self) -> "ImageWriter | H264Writer":
        """Return a new writer for one clip's pictures."""
        if not self.is_video:
            return ImageWriter(self)
        from signreel.media.h264 import H264Writer

        return H264Writer(self.quality)


class ImageWriter:
    """Encodes a clip's pictures one by one, each as an image file."""

    def __init__(self, coding: Coding) -> None:
        self.size_bytes = 0  # the total size of the files so far
        self._coding = coding
        self._files: list[bytes] = []

    def add(self, pixels: np.ndarray) -> None:
        """Encode a picture of (H, W, 3) uint8 RGB or (H, W) uint8 grey."""
        self.add_file(encode_image(pixels, self._coding.image_format, quality=self._coding.quality))

    def add_file(self, content: bytes) -> None:
        """Take a picture that is encoded already, and keep its bytes."""
        self._files.append(content)
        self.size_bytes += len(content)

    def finish(self, times: Sequence[float]) -> list[bytes]:
        """Return the files. `times` is ignored, and is accepted only because H264Writer.finish needs it."""
        return self._files


class Pictures:
    """A clip's stored pictures, which are decoded only when they are asked for, as uint8 RGB or grey.

    Decoding raises ValueError if a file is damaged.
    """

    def __init__(self, encoded: Encoded, *, is_grey: bool = False) -> None:
        self.is_video = isinstance(encoded, bytes)
        self.files = [encoded] if isinstance(encoded, bytes) else encoded
        self._is_grey = is_grey

    def __getstate__(self) -> dict[str, Any]:
        """Leave the video's reader out of a pickle, since FFmpeg's packets cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_video"}

    def __len__(self) -> int:
        return len(self._video if self.is_video else self.files)

    @cached_property
    def size(self) -> Size:
        """The width and height of each picture."""
        return self._video.size if self.is_video else image_size(self.files[0])

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one decoded picture: (H, W, 3), or (H, W) for grey."""
        width, height = self.size
        return (height, width) if self._is_grey else (height, width, 3)

    def stream(self, indices: Sequence[int] | None = None) -> Iterator[np.ndarray]:
        """Decode one picture at a time, for a clip that may not fit in memory. `indices` must strictly increase."""
        if indices is None:
            indices = range(len(self))
        slots = (np.empty(self.shape, np.uint8) for _ in indices)
        return self._decode_into(indices, slots)

    def stream_grey(self, indices: Sequence[int], least_scale: float) -> Iterator[np.ndarray]:
        """Decode pictures as `stream` does, but in grey, and shrunk by up to `least_scale` where that saves time."""
        if not self.is_video:
            least_size = scaled(self.size, min(least_scale, 1))
            return (decode_grey(self.files[index], least_size) for index in indices)
        slots = (np.empty(self.shape[:2], np.uint8) for _ in indices)
        return self._video.decode_into(indices, slots)

    def read(self, indices: Indices = slice(None), out: np.ndarray | None = None) -> np.ndarray:
        """Return what indexing an array of all the pictures would give, in `out` if that is given.

        Only the chosen pictures are decoded, each of them once and straight into its place.
        """
        if isinstance(indices, tuple):
            indices = list(indices)  # NumPy would read a tuple as one index for each of several axes
        chosen = np.arange(len(self))[indices]
        if out is None:
            out = np.empty((*chosen.shape, *self.shape), np.uint8)
        slots = out.reshape(-1, *self.shape)  # one output array for each chosen picture

        # For each chosen picture, `ranks` has its position in `distinct`.
        distinct, first_places, ranks = np.unique(chosen.ravel(), return_index=True, return_inverse=True)
        for _ in self._decode_into(distinct.tolist(), (slots[place] for place in first_places)):
            pass

        # A picture that was chosen again is copied from the place where it was first chosen.
        source_places = first_places[ranks]
        repeats = np.flatnonzero(source_places != np.arange(len(slots)))
        slots[repeats] = slots[source_places[repeats]]
        return out

    @cached_property
    def _video(self) -> "H264Reader":
        from signreel.media.h264 import H264Reader

        return H264Reader(self.files[0])

    def _decode_into(self, indices: Sequence[int], slots: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Return an iterator that decodes the pictures at `indices` into `slots`, and gives each filled slot."""
        if self.is_video:
            return self._video.decode_into(indices, slots)
        return (decode_into(self.files[index], slot) for index, slot in zip(indices, slots, strict=False))
