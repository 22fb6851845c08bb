"""A clip's pictures are stored as an image file for each frame, or as one MP4 for all of them."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from signreel.media.pictures import Coding, Encoded, Pictures
from signreel.sets.kinds.base import Cut, Feature, Features, Kind
from signreel.settings import Settings

FILE = pa.struct({"bytes": pa.binary(), "path": pa.string()})  # the type of Hugging Face's images and videos

# A view is a way to crop the original video. With these views, all frames are `settings.size` pixels wide and high.
_SQUARE_VIEWS = ("signer", "body", "face")


def as_pictures(encoded: Encoded) -> Any:
    """Return the stored form of a list of image files, or of one MP4."""
    if isinstance(encoded, bytes):
        return {"bytes": encoded, "path": None}
    return [as_pictures(image) for image in encoded]


def pictures_in(stored: Any, *, is_grey: bool = False) -> Pictures:
    """Return a Pictures object for a stored value, which is what `as_pictures` returns."""
    encoded = stored["bytes"] if isinstance(stored, dict) else [image["bytes"] for image in stored]
    return Pictures(encoded, is_grey=is_grey)


def count_decoded(pictures: Pictures) -> int:
    """Decode the pictures one at a time, and count them. Raises ValueError if one is damaged."""
    return sum(1 for _ in pictures.stream())


def trimmed_files(pictures: Pictures, cut: Cut, coding: Coding) -> Encoded:
    """Return the files of the pictures that stay. Images keep their bytes, and a video is encoded again in `coding`."""
    if not pictures.is_video:
        return pictures.files[cut.frames]
    writer = coding.writer()
    for pixels in pictures.stream(range(len(pictures))[cut.frames]):
        writer.add(pixels)
    return writer.finish(cut.times)


class ImagesKind(Kind):
    """This kind has a JPEG or PNG file for each frame, and is decoded to (T, H, W, 3) uint8 RGB."""

    arrow = pa.list_(FILE)
    is_pictures = True
    is_grey: ClassVar[bool] = False
    video_dtype: ClassVar[str | None] = "video"

    def _side(self, settings: Settings) -> int | None:
        """Return the side length in pixels if all the set's pictures are squares of one size, and otherwise None."""
        return settings.size if settings.view in _SQUARE_VIEWS else None

    def features(self, settings: Settings) -> Features:
        side = self._side(settings)
        return Feature("image", (side, side, 3), is_sequence=True)

    @property
    def croissant_type(self) -> str | None:
        return "ImageObject"

    def _open(self, stored: Any) -> Pictures:
        return pictures_in(stored, is_grey=self.is_grey)

    def decode(self, stored: Any) -> Any:
        return self._open(stored).read()

    def take(self, stored: Any, indices: np.ndarray) -> Any:
        return self._open(stored).read(indices)

    def trim(self, stored: Any, cut: Cut) -> Any:
        return as_pictures(trimmed_files(self._open(stored), cut, cut.coding))

    def frame_counts(self, stored: Any) -> Iterator[int]:
        yield count_decoded(self._open(stored))

    def pictures(self, stored: Any) -> list[Pictures]:
        return [self._open(stored)]

    def export(self, stored: Any) -> Any:
        return self._open(stored)


class VideoKind(ImagesKind):
    """This kind has all of a clip's frames in one MP4."""

    arrow = FILE
    croissant_type = None

    def features(self, settings: Settings) -> Features:
        return Feature("video")


class MasksKind(ImagesKind):
    """This kind has a grey PNG for each frame that marks the signer's pixels, and is decoded to (T, H, W) uint8.

    Masks remain PNG files even in a set whose frames are H.264, so that they are lossless.
    """

    is_grey = True
    video_dtype = None
    croissant_type = None

    def features(self, settings: Settings) -> Features:
        return Feature("image", (None, None, 1), is_sequence=True)
