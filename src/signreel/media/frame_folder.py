"""Reads a folder of numbered images as one clip."""

import hashlib
import io
import posixpath
import re
from collections.abc import Generator, Iterable
from decimal import Decimal
from itertools import pairwise

import cv2
import numpy as np
from PIL import ExifTags, Image

from signreel import storage
from signreel.errors import ClipRejected, Reason
from signreel.media.frames import WHOLE, Frame, Reader, Span, check_pixels, rejecting_unopenable
from signreel.media.images import decode_image
from signreel.vision.boxes import Size
from signreel.vision.views import resize

FRAME_RATE = 25  # images carry no times; this is PHOENIX's rate

EXTENSIONS = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})
_NUMBER = re.compile(r"[0-9]+")
_LAST_POINT = re.compile(r"(.*[0-9])[.,]([0-9]+)(.*)")
_UNEVEN = 2.2  # the longest step between frames over the shortest; one dropped frame makes it 2
_PNG_BIT_DEPTH_AT = 24


def numbered_images(entries: Iterable[storage.DirEntry]) -> list[storage.DirEntry]:
    def is_frame(entry: storage.DirEntry) -> bool:
        stem, extension = posixpath.splitext(entry.name)
        visible_file = not entry.is_folder and not stem.startswith(".")
        return visible_file and extension.lower() in EXTENSIONS and bool(_NUMBER.search(stem))

    return [entry for entry in entries if is_frame(entry)]


def stamp_of(images: list[storage.DirEntry]) -> str:
    """Changes when any of a frame folder's images does."""
    listed = repr([(image.name, image.stamp) for image in images])
    return hashlib.sha256(listed.encode()).hexdigest()[:32] if images else storage.MISSING


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, _NUMBER.findall(text)))


def _as_count(name: str) -> tuple[int, ...]:
    return _numbers(posixpath.splitext(name)[0])


def _is_even(fields: list[tuple[tuple[int, ...], Decimal]]) -> bool:
    steps = [b - a for (whole, a), (next_whole, b) in pairwise(sorted(fields)) if whole == next_whole]
    return len(steps) > 1 and max(steps) <= Decimal(_UNEVEN) * min(steps)


def _by_time(names: list[str]) -> list[str] | None:
    """The order if what follows the names' last point is a fraction, as in `7.115` and `7.15`, and not a count."""
    parts = [match for name in names if (match := _LAST_POINT.fullmatch(posixpath.splitext(name)[0]))]
    digits = [part[2] for part in parts]
    if len(parts) < len(names) or any(len(each) > 1 and each.endswith("0") for each in digits):
        return None  # a fraction that is not padded ends in no zero
    times = [(_numbers(part[1]), Decimal(f".{part[2]}")) for part in parts]
    in_time = [name for _, _, name in sorted(zip(times, map(_as_count, names), names, strict=True))]
    if in_time == names or any(len(each) > 1 and each.startswith("0") for each in digits):
        return in_time
    is_time, is_count = _is_even(times), _is_even([(_numbers(part[1]), Decimal(part[2])) for part in parts])
    if is_time == is_count:
        first, second = next(pair for pair in zip(in_time, names, strict=True) if pair[0] != pair[1])
        raise ClipRejected(
            Reason.MIXED_FRAMES, f"{first} comes before {second} as a time, but after it as a count; pad their numbers"
        )
    return in_time if is_time else None


def in_order(names: list[str]) -> list[str]:
    """Sort by the numbers in the names, provided that the names form one series."""
    series: dict[str, str] = {}
    for name in names:
        series.setdefault(_NUMBER.sub("#", posixpath.splitext(name)[0]).lower(), name)
        if len(series) > 1:
            raise ClipRejected(Reason.MIXED_FRAMES, f"{' and '.join(series.values())} are not of one series")
    counted = sorted(names, key=_as_count)
    timed = _by_time(counted)
    for before, after in pairwise(timed or counted):
        is_twin = not timed or posixpath.splitext(before)[0].lower() == posixpath.splitext(after)[0].lower()
        if is_twin and _as_count(before) == _as_count(after):
            raise ClipRejected(Reason.MIXED_FRAMES, f"{before} and {after} have the same number")
    return timed or counted


class ArrayFrame(Frame):
    def __init__(self, rgb: np.ndarray, seconds: float) -> None:
        self._rgb, self.seconds, self.size, self.held_bytes = rgb, seconds, (rgb.shape[1], rgb.shape[0]), rgb.nbytes

    def rgb(self, size: Size | None = None) -> np.ndarray:
        return resize(self._rgb, size or self.size)

    def grey(self, size: Size) -> np.ndarray:
        return resize(cv2.cvtColor(self._rgb, cv2.COLOR_RGB2GRAY), size)


class ImageFrame(ArrayFrame):
    def __init__(self, name: str, content: bytes, seconds: float) -> None:
        try:
            with Image.open(io.BytesIO(content)) as header:
                check_pixels(*header.size)
                super().__init__(decode_image(content), seconds)
                # Pillow calls 16-bit PNG "RGB" too.
                has_bytes = header.format == "JPEG" or (header.format == "PNG" and content[_PNG_BIT_DEPTH_AT] == 8)
                if has_bytes and header.mode == "RGB" and not _is_turned(header):
                    self.original = content
        except Image.DecompressionBombError as error:
            raise ClipRejected(Reason.TOO_LARGE, f"{name} is larger than 8K (8192×4320)") from error
        except (OSError, ValueError) as error:
            raise ClipRejected(Reason.UNREADABLE, f"{name} is damaged, cut short or not an image") from error
        self.held_bytes += len(content)


def _is_turned(header: Image.Image) -> bool:
    # Pillow's PNG reader would decode the whole image to look for a tag after the pixels.
    return "exif" in header.info and header.getexif().get(ExifTags.Base.Orientation, 1) != 1


class FrameFolderReader(Reader):
    def __init__(self, location: str, span: Span = WHOLE) -> None:
        self._location, self.span = location, span
        with rejecting_unopenable():
            images = numbered_images(storage.entries(location))
        if not images:
            raise ClipRejected(Reason.MISSING, "the folder holds no numbered images")
        timed = ((index / FRAME_RATE, name) for index, name in enumerate(in_order([image.name for image in images])))
        self._timed_names = [(seconds, name) for seconds, name in timed if span.holds(seconds)]
        self.footage_end = len(images) / FRAME_RATE

    def extent(self) -> tuple[int, float]:
        return len(self._timed_names), len(self._timed_names) / FRAME_RATE

    def read(self) -> Generator[Frame]:
        if not self._timed_names:
            raise self.span.emptiness()
        self.truncated = self.span.check_lack(self.footage_end, FRAME_RATE)
        digest, first_size, first_name = hashlib.sha256(), None, self._timed_names[0][1]
        for seconds, name in self._timed_names:
            with rejecting_unopenable():
                content = storage.read_bytes(storage.join(self._location, name))
            frame = ImageFrame(name, content, seconds)
            first_size = first_size or frame.size
            if frame.size != first_size:
                sizes = "{}×{}".format(*first_size), "{}×{}".format(*frame.size)
                raise ClipRejected(Reason.MIXED_FRAMES, f"{first_name} is {sizes[0]}, but {name} is {sizes[1]}")
            digest.update(content)
            yield frame
        self.sha256 = digest.hexdigest()
