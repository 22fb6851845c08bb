"""A clip's pictures as a set stores them: an image file for each frame, or one MP4 for all."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from signreel.media.images import decode_into, encode_image, image_size
from signreel.options import JPEG_QUALITY
from signreel.settings import Settings
from signreel.vision.boxes import Size

if TYPE_CHECKING:
    from signreel.media.h264 import H264Reader, H264Writer

Encoded = list[bytes] | bytes
Indices = Any  # whatever chooses along one axis of an array


@dataclass(frozen=True)
class Coding:
    image_format: str = "jpeg"
    quality: int = JPEG_QUALITY

    @classmethod
    def of(cls, settings: Settings) -> "Coding":
        return cls(settings.image_format, settings.quality)

    @property
    def is_video(self) -> bool:
        return self.image_format == "h264"

    def writer(self) -> "ImageWriter | H264Writer":
        if not self.is_video:
            return ImageWriter(self)
        from signreel.media.h264 import H264Writer

        return H264Writer(self.quality)


class ImageWriter:
    def __init__(self, coding: Coding) -> None:
        self._coding, self._files, self.size_bytes = coding, list[bytes](), 0

    def add(self, pixels: np.ndarray) -> None:
        self.add_file(encode_image(pixels, self._coding.image_format, quality=self._coding.quality))

    def add_file(self, content: bytes) -> None:
        self._files.append(content)
        self.size_bytes += len(content)

    def finish(self, times: Sequence[float]) -> list[bytes]:
        return self._files


class Pictures:
    """They are decoded only when asked for, as uint8 RGB or grey. Raises ValueError for what is damaged."""

    def __init__(self, encoded: Encoded, *, is_grey: bool = False) -> None:
        self._is_grey, self.is_video = is_grey, isinstance(encoded, bytes)
        self.files = [encoded] if isinstance(encoded, bytes) else encoded

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_video"}

    @cached_property
    def _video(self) -> "H264Reader":
        from signreel.media.h264 import H264Reader  # FFmpeg is slow to load, and other sets never need it

        return H264Reader(self.files[0])

    def __len__(self) -> int:
        return len(self._video if self.is_video else self.files)

    @cached_property
    def size(self) -> Size:
        return self._video.size if self.is_video else image_size(self.files[0])

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one picture."""
        return self.size[::-1] if self._is_grey else (*self.size[::-1], 3)

    def _decoded(self, indices: Sequence[int], slots: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        if self.is_video:
            return self._video.decode_into(indices, slots)
        return (decode_into(self.files[index], slot) for index, slot in zip(indices, slots, strict=False))

    def stream(self, indices: Sequence[int] | None = None) -> Iterator[np.ndarray]:
        """One at a time, for a clip that may not fit in memory. `indices` rise, and none repeats."""
        indices = range(len(self)) if indices is None else indices
        return self._decoded(indices, (np.empty(self.shape, np.uint8) for _ in indices))

    def read(self, indices: Indices = slice(None), out: np.ndarray | None = None) -> np.ndarray:
        """What indexing all of them would give. Each that is chosen is decoded once, and straight into its place."""
        chosen = np.arange(len(self))[list(indices) if isinstance(indices, tuple) else indices]
        out = np.empty((*chosen.shape, *self.shape), np.uint8) if out is None else out
        slots = out.reshape(-1, *self.shape)
        distinct, firsts, ranks = np.unique(chosen.ravel(), return_index=True, return_inverse=True)
        deque(self._decoded(distinct.tolist(), (slots[at] for at in firsts)), maxlen=0)
        repeats = np.flatnonzero(firsts[ranks] != np.arange(len(slots)))
        slots[repeats] = slots[firsts[ranks[repeats]]]
        return out
