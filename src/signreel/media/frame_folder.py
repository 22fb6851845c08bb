"""Reads a folder of numbered images as one clip."""

import hashlib
import io
import posixpath
import re
from collections.abc import Generator, Iterable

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


def numbered_images(entries: Iterable[storage.Entry]) -> list[storage.Entry]:
    def is_frame(entry: storage.Entry) -> bool:
        stem, extension = posixpath.splitext(entry.name)
        visible_file = not entry.is_folder and not stem.startswith(".")
        return visible_file and extension.lower() in EXTENSIONS and bool(_NUMBER.search(stem))

    return [entry for entry in entries if is_frame(entry)]


def stamp_of(images: list[storage.Entry]) -> str:
    """Changes when any of a frame folder's images does."""
    listed = repr([(image.name, image.stamp) for image in images])
    return hashlib.sha256(listed.encode()).hexdigest()[:32] if images else storage.MISSING


def in_order(names: list[str]) -> list[str]:
    """Sort by the numbers in the names, provided that the names form one series."""
    series: dict[str, str] = {}
    by_number: dict[tuple[int, ...], str] = {}
    for name in names:
        stem = posixpath.splitext(name)[0]
        series.setdefault(_NUMBER.sub("#", stem).lower(), name)
        twin = by_number.setdefault(tuple(map(int, _NUMBER.findall(stem))), name)
        if len(series) > 1:
            raise ClipRejected(Reason.MIXED_FRAMES, f"{' and '.join(series.values())} are not of one series")
        if twin != name:
            raise ClipRejected(Reason.MIXED_FRAMES, f"{twin} and {name} have the same number")
    return [by_number[number] for number in sorted(by_number)]


class ImageFrame(Frame):
    def __init__(self, name: str, content: bytes, seconds: float) -> None:
        try:
            with Image.open(io.BytesIO(content)) as header:
                check_pixels(*header.size)
                self._rgb = decode_image(content)
                if header.format in ("JPEG", "PNG") and header.mode == "RGB" and not _is_turned(header):
                    self.original = content
        except Image.DecompressionBombError as error:
            raise ClipRejected(Reason.TOO_LARGE, f"{name} is larger than 8K (8192×4320)") from error
        except (OSError, ValueError) as error:
            raise ClipRejected(Reason.UNREADABLE, f"{name} is damaged, cut short or not an image") from error
        self.seconds, self.size = seconds, (self._rgb.shape[1], self._rgb.shape[0])
        self.held_bytes = self._rgb.nbytes + len(content)

    def rgb(self, size: Size | None = None) -> np.ndarray:
        return resize(self._rgb, size or self.size)

    def grey(self, size: Size) -> np.ndarray:
        return resize(cv2.cvtColor(self._rgb, cv2.COLOR_RGB2GRAY), size)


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

    def extent(self) -> tuple[int, float]:
        return len(self._timed_names), len(self._timed_names) / FRAME_RATE

    def read(self) -> Generator[Frame]:
        if not self._timed_names:
            raise self.span.emptiness()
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
