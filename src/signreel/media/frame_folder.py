"""Read a folder of numbered images as one clip, which is how the PHOENIX and ChicagoFSWild corpora store clips."""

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

FRAME_FOLDER_RATE = 25  # in frames a second; images carry no times, so PHOENIX's frame rate is assumed
FRAME_EXTENSIONS = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"})

_NUMBER = re.compile(r"[0-9]+")
_LAST_DECIMAL_POINT = re.compile(r"(?P<before>.*[0-9])[.,](?P<digits>[0-9]+).*")
# Frames count as evenly spaced if the longest step is at most this many times the shortest. One dropped frame
# doubles a step, and is allowed.
_MOST_STEP_RATIO = Decimal.from_float(2.2)
_PNG_BIT_DEPTH_OFFSET = 24
_UPRIGHT = 1  # the Exif orientation of an image that needs no turning

# A frame's place in a series: the numbers before its name's last decimal point, and the value of the digits after it.
_Place = tuple[tuple[int, ...], Decimal]


def numbered_images(entries: Iterable[storage.DirEntry]) -> list[storage.DirEntry]:
    """Return the entries of a folder that may be frames: images that are not hidden and have a number in the name."""

    def is_frame(entry: storage.DirEntry) -> bool:
        stem, extension = posixpath.splitext(entry.name)
        is_visible_file = not entry.is_folder and not stem.startswith(".")
        return is_visible_file and extension.lower() in FRAME_EXTENSIONS and bool(_NUMBER.search(stem))

    return [entry for entry in entries if is_frame(entry)]


def stamp_of(images: list[storage.DirEntry]) -> str:
    """Return a fingerprint of a frame folder, which changes when any of its images is added, removed or changed."""
    if not images:
        return storage.MISSING
    listing = repr([(image.name, image.stamp) for image in images])
    return hashlib.sha256(listing.encode()).hexdigest()[:32]


def in_order(names: list[str]) -> list[str]:
    """Sort frames' file names by the numbers in them, or raise ClipRejected if they are not one plain series.

    The digits after a point may be a counter, as in `take1.9` and `take1.10`, or a fraction of a second, as in `7.115`
    and `7.15`. If the two readings give different orders, and the names do not show which is meant, they are rejected.
    """
    _check_one_series(names)
    by_count = sorted(names, key=_numbers_in_name)
    by_time = _order_as_times(by_count)
    ordered = by_time or by_count
    for earlier, later in pairwise(ordered):
        # As times, `1.05` and `1.5` differ although their numbers are the same.
        may_differ = by_time and _stem(earlier).lower() != _stem(later).lower()
        if not may_differ and _numbers_in_name(earlier) == _numbers_in_name(later):
            raise ClipRejected(Reason.MIXED_FRAMES, f"{earlier} and {later} have the same number")
    return ordered


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _numbers_in(text: str) -> tuple[int, ...]:
    return tuple(map(int, _NUMBER.findall(text)))


def _numbers_in_name(name: str) -> tuple[int, ...]:
    return _numbers_in(_stem(name))


def _check_one_series(names: list[str]) -> None:
    """Raise ClipRejected unless the names differ only in their numbers, their case and their extensions."""
    example_by_pattern: dict[str, str] = {}
    for name in names:
        pattern = _NUMBER.sub("#", _stem(name)).lower()
        example_by_pattern.setdefault(pattern, name)
        if len(example_by_pattern) > 1:
            first, second = example_by_pattern.values()
            raise ClipRejected(Reason.MIXED_FRAMES, f"{first} and {second} are not of one series")


def _order_as_times(by_count: list[str]) -> list[str] | None:
    """Return the names in order of time if the digits after their last point are a fraction, and otherwise None.

    `by_count` has the names in the order that they would have if those digits were a counter.
    """
    as_times: list[_Place] = []
    as_counts: list[_Place] = []
    has_leading_zero = False
    for name in by_count:
        match = _LAST_DECIMAL_POINT.fullmatch(_stem(name))
        if match is None:
            return None
        digits = match["digits"]
        if len(digits) > 1 and digits.endswith("0"):
            return None  # a trailing zero means a counter, or a zero-padded fraction, which sorts like a counter
        if len(digits) > 1 and digits.startswith("0"):
            has_leading_zero = True
        numbers_before = _numbers_in(match["before"])
        as_times.append((numbers_before, Decimal(f".{digits}")))
        as_counts.append((numbers_before, Decimal(digits)))

    time_of = dict(zip(by_count, as_times, strict=True))
    by_time = sorted(by_count, key=lambda name: (time_of[name], _numbers_in_name(name), name))
    if by_time == by_count or has_leading_zero:  # a leading zero, as in `7.05`, is read as a sign of a fraction
        return by_time

    # The two orders differ, so the one in which the frames are evenly spaced is taken.
    is_even_as_times = _is_evenly_spaced(as_times)
    if is_even_as_times == _is_evenly_spaced(as_counts):
        first, second = next(pair for pair in zip(by_time, by_count, strict=True) if pair[0] != pair[1])
        raise ClipRejected(
            Reason.MIXED_FRAMES, f"{first} comes before {second} as a time, but after it as a count; pad their numbers"
        )
    return by_time if is_even_as_times else None


def _is_evenly_spaced(places: list[_Place]) -> bool:
    """Return whether frames that have the same numbers before the point are about evenly spaced after it."""
    steps = []
    for (numbers, value), (next_numbers, next_value) in pairwise(sorted(places)):
        if numbers == next_numbers:
            steps.append(next_value - value)
    return len(steps) > 1 and max(steps) <= _MOST_STEP_RATIO * min(steps)


class ArrayFrame(Frame):
    """A frame that is held as (H, W, 3) uint8 RGB."""

    def __init__(self, rgb: np.ndarray, seconds: float) -> None:
        self._rgb = rgb
        self.seconds = seconds
        self.size = (rgb.shape[1], rgb.shape[0])
        self.held_bytes = rgb.nbytes

    def rgb(self, size: Size | None = None) -> np.ndarray:
        return resize(self._rgb, size or self.size)

    def grey(self, size: Size) -> np.ndarray:
        return resize(cv2.cvtColor(self._rgb, cv2.COLOR_RGB2GRAY), size)


class ImageFrame(ArrayFrame):
    """A frame decoded from an image file's `content`. If decoding fails, ClipRejected is raised and cites `name`."""

    def __init__(self, name: str, content: bytes, seconds: float) -> None:
        try:
            with Image.open(io.BytesIO(content)) as header:
                check_pixels(*header.size)
                super().__init__(decode_image(content), seconds)
                if _can_be_stored_as_it_is(header, content):
                    self.original = content
        except Image.DecompressionBombError as error:
            raise ClipRejected(Reason.TOO_LARGE, f"{name} is larger than 8K (8192×4320)") from error
        except (OSError, ValueError) as error:
            raise ClipRejected(Reason.UNREADABLE, f"{name} is damaged, cut short or not an image") from error
        self.held_bytes += len(content)


def _can_be_stored_as_it_is(header: Image.Image, content: bytes) -> bool:
    """Return whether an image file is an upright JPEG or PNG of 8-bit RGB, as a set's own frames are."""
    if header.format not in ("JPEG", "PNG") or header.mode != "RGB":
        return False
    if header.format == "PNG" and content[_PNG_BIT_DEPTH_OFFSET] != 8:  # Pillow calls 16-bit PNG "RGB" too
        return False
    # `header.info` is checked first because `getexif` would decode a whole PNG to look for a tag after the pixels.
    return "exif" not in header.info or header.getexif().get(ExifTags.Base.Orientation, _UPRIGHT) == _UPRIGHT


class FrameFolderReader(Reader):
    """Reads the frames that lie in a time `span` from the folder of numbered images at `location`.

    Raises ClipRejected if the images' names are not one series.
    """

    def __init__(self, location: str, span: Span = WHOLE) -> None:
        with rejecting_unopenable():
            images = numbered_images(storage.entries(location))
        if not images:
            raise ClipRejected(Reason.MISSING, "the folder holds no numbered images")
        self._location = location
        self.span = span
        self.footage_end = len(images) / FRAME_FOLDER_RATE
        self._seconds_by_name: dict[str, float] = {}  # the span's frames, in order
        for number, name in enumerate(in_order([image.name for image in images])):
            seconds = number / FRAME_FOLDER_RATE
            if span.holds(seconds):
                self._seconds_by_name[name] = seconds

    def extent(self) -> tuple[int, float]:
        frames = len(self._seconds_by_name)
        return frames, frames / FRAME_FOLDER_RATE

    def read(self) -> Generator[Frame]:
        if not self._seconds_by_name:
            raise self.span.emptiness()
        self.truncated = self.span.check_lack(self.footage_end, FRAME_FOLDER_RATE)
        digest = hashlib.sha256()
        first_name = next(iter(self._seconds_by_name))
        first_size = None
        for name, seconds in self._seconds_by_name.items():
            with rejecting_unopenable():
                content = storage.read_bytes(storage.join(self._location, name))
            frame = ImageFrame(name, content, seconds)
            first_size = first_size or frame.size
            if frame.size != first_size:
                detail = f"{first_name} is {_size_text(first_size)}, but {name} is {_size_text(frame.size)}"
                raise ClipRejected(Reason.MIXED_FRAMES, detail)
            digest.update(content)
            yield frame
        self.sha256 = digest.hexdigest()


def _size_text(size: Size) -> str:
    width, height = size
    return f"{width}×{height}"
