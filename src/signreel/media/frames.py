"""A clip's frames, whatever they were stored as, and the limits on a clip."""

import copy
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from signreel.errors import ClipRejected, Reason
from signreel.machine import Stopwatch, memory_per_core
from signreel.vision.boxes import Box, Size
from signreel.vision.tubes import Tube

MAX_FRAMES = 20_000
MAX_PIXELS = 8192 * 4320
CACHE_BYTES = 256 * 2**20
DECODING = "decoding"
NO_SUCH_FILE = "no such file or folder"
NOT_THE_ORIGINAL = "its original is no longer the one that the set was made from"

T = TypeVar("T")

_MOST_HELD_BYTES = 2 * 2**30  # ten seconds of 1080p at 60 frames a second
_WORKER_BYTES = 500 * 10**6  # that a worker needs besides the frames
_ROUNDING_SECONDS = 1e-6
_FEW_FRAMES = 3.5  # annotations often end a little after the last frame


@dataclass(frozen=True, slots=True)
class Span:
    """Seconds from a source's first frame. The start is included and the end is not."""

    start: float | None = None
    end: float | None = None
    pad: float = 0  # how much of each end is only context, which the source may lack

    def has_begun(self, seconds: float) -> bool:
        return self.start is None or seconds >= self.start - _ROUNDING_SECONDS

    def has_ended(self, seconds: float) -> bool:
        return self.end is not None and seconds >= self.end - _ROUNDING_SECONDS

    def holds(self, seconds: float) -> bool:
        return self.has_begun(seconds) and not self.has_ended(seconds)

    def length_within(self, duration: float) -> float:
        return max(min(duration, duration if self.end is None else self.end) - max(self.start or 0, 0), 0)

    def lacks_only_pad(self, footage_end: float) -> bool:
        return bool(self.pad) and self.end is not None and footage_end >= self.end - self.pad - _ROUNDING_SECONDS

    def check_lack(self, footage_end: float, rate: float, lost: float = 0) -> bool:
        """Whether it is truncated, at an edge or by `lost` seconds. Over half is a reject: no label would fit."""
        start = 0 if self.start is None else self.start + self.pad
        end = footage_end if self.end is None else self.end - self.pad
        before, after = max(-start, 0), max(end - footage_end, 0)
        seconds, length = before + after + lost, end - start
        if seconds > length / 2 + _ROUNDING_SECONDS and seconds * rate >= 1:
            cause = "it starts before the footage" if before else "it is damaged"
            cause = f"the footage ends at {footage_end:.6g} s" if after else cause
            raise ClipRejected(Reason.TRUNCATED, f"it lacks {seconds:.3g} of its {length:.3g} s, since {cause}")
        return seconds * rate > _FEW_FRAMES

    def as_stored(self, footage_end: float) -> "Span":
        """With no padding past the footage's edges, so that it can be read again without knowing of any."""
        return Span(
            self.start and max(self.start, 0), min(self.end, footage_end) if self.pad and self.end else self.end
        )

    def emptiness(self) -> ClipRejected:
        end = "the end" if self.end is None else f"{self.end:g} s"
        return ClipRejected(Reason.EMPTY_SPAN, f"no frame lies from {self.start or 0:g} s to {end}")


WHOLE = Span()


def check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ClipRejected(Reason.TOO_LARGE, f"frames are {width}×{height}; the limit is 8K (8192×4320)")


def check_length(frames: int) -> None:
    if frames > MAX_FRAMES:
        raise ClipRejected(
            Reason.TOO_LARGE, f"more than {MAX_FRAMES:,} frames; cut it with --annotations, --window or a table"
        )


@contextmanager
def rejecting_unopenable() -> Iterator[None]:
    """Book a file that cannot be opened as the clip's fault. Other I/O errors are the storage's, and stop a run."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise ClipRejected(Reason.MISSING, NO_SUCH_FILE) from error
    except (PermissionError, IsADirectoryError) as error:
        raise ClipRejected(Reason.UNREADABLE, error.strerror or type(error).__name__) from error


class Frame(ABC):
    """One picture, upright and at display shape. It converts only when asked, and only to the size asked."""

    seconds: float
    size: Size
    held_bytes: int
    original: bytes | None = None  # its own JPEG or PNG file, if that shows the picture as it is

    @abstractmethod
    def rgb(self, size: Size | None = None) -> np.ndarray:
        """(H, W, 3) uint8, contiguous."""

    def region(self, box: Box) -> np.ndarray:
        """The part of `rgb()` in a box with whole corners. It need not be contiguous."""
        x0, y0, x1, y1 = map(int, box)
        return self.rgb()[y0:y1, x0:x1]

    @abstractmethod
    def grey(self, size: Size) -> np.ndarray:
        """(H, W) uint8, contiguous."""


@dataclass(frozen=True)
class Studio:
    """What is known of a clip from before `scenes` swapped its background. A scene may have faces of its own."""

    times: np.ndarray
    face_box: Box | None
    tubes: list[Tube]
    scene: dict[str, str]


class Reader(ABC):
    """Decodes one span of a source. The other attributes are set once `read` has run to its end."""

    span = WHOLE
    is_whole = True  # or it gives only the span's first frames
    truncated = False  # whether it lacks frames that its label may need
    damaged = False  # whether some of its pictures may be smeared
    frame_rate: float | None = None  # the source's own; None if it states none
    footage_end = math.inf  # in seconds, if the span reaches it
    sha256 = ""
    studio: Studio | None = None  # from the start, if its background was swapped

    @abstractmethod
    def read(self) -> Generator[Frame]:
        """The span's frames in order: at least one, all of one size. Raises ClipRejected."""

    @abstractmethod
    def extent(self) -> tuple[int, float]:
        """About how many frames and seconds the span has, found without decoding."""


def can_hold(size_bytes: int) -> bool:
    """Whether a worker may keep that much of one clip's decoded frames."""
    return size_bytes <= CACHE_BYTES or size_bytes <= min(memory_per_core() - _WORKER_BYTES, _MOST_HELD_BYTES)


class Footage:
    """Frames that can be iterated many times: from memory if a worker can hold them, else by decoding again."""

    def __init__(self, reader: Reader, stopwatch: Stopwatch | None = None, size: Size | None = None) -> None:
        """Frames of another size than `size`, if that is given, are rejected."""
        self.reader, self._stopwatch, self._size = reader, stopwatch or Stopwatch(), size
        self.times: list[float] = []  # once it has been read to its end
        self.is_read_again = False  # as far as is known; only then is it worth holding more than CACHE_BYTES
        self._held: list[Frame] = []  # all, or none
        self._cached: dict[int, Frame] = {}
        self._first_sha256: str | None = None
        self._samples: dict[Callable[[Frame], Any], tuple[int, str, dict[int, Any]]] = {}

    def __getstate__(self) -> dict[str, object]:
        """No pixels cross a shuffle: on the other side they are decoded again."""
        return {**vars(self), "_held": [], "_cached": {}, "_samples": {}}

    def __iter__(self) -> Iterator[Frame]:
        for index, frame in enumerate(self._held or self._decode()):
            for measure, (stride, activity, found) in self._samples.items():
                if index % stride == 0 and index not in found:
                    with self._stopwatch.timing(activity):
                        found[index] = measure(frame)
            yield frame

    @property
    def size(self) -> Size:
        return self._size or next(self._decode()).size

    def will_sample(self, measure: Callable[[Frame], Any], stride: int) -> None:
        """Lets `sample` share whichever pass comes first, since a long clip would be decoded for each."""
        self._samples.setdefault(measure, (stride, self._stopwatch.activity, {}))

    def sample(self, measure: Callable[[Frame], T], stride: int) -> dict[int, T]:
        """`measure` of every `stride`th frame, by its number."""
        self.will_sample(measure, stride)
        if not self.times or len(self._samples[measure][2]) * stride < len(self.times):
            self.read_through()
        return self._samples.pop(measure)[2]

    @property
    def cached(self) -> dict[int, Frame]:
        """By number, the frames that fit in CACHE_BYTES: all, or every second, or fourth, and so on.

        More may be held, but stages choose among these, so that their results do not depend on the machine's memory.
        """
        if not self._cached:
            self.read_through()
        return self._cached

    def read_through(self) -> None:
        deque(self, maxlen=0)

    def _read(self) -> Iterator[Frame]:
        frames = self.reader.read()
        while True:
            with self._stopwatch.timing(DECODING):
                frame = next(frames, None)
            if frame is None:
                return
            yield frame

    def _decode(self) -> Iterator[Frame]:
        with self._stopwatch.timing(DECODING):
            check_length(expected := len(self.times) or self.reader.extent()[0])
        held, cached, times = list[Frame](), dict[int, Frame](), list[float]()
        stride, all_bytes, cached_bytes, is_held = 1, 0, 0, self.is_read_again
        for index, frame in enumerate(self._read()):
            times.append(frame.seconds)
            check_length(len(times))
            self._size = self._size or frame.size
            if frame.size != self._size:
                raise ClipRejected(Reason.CHANGED, NOT_THE_ORIGINAL)
            all_bytes += frame.held_bytes
            if is_held := is_held and can_hold(all_bytes if index else expected * frame.held_bytes):
                held.append(frame)
            else:
                held.clear()
            if not self._cached and index % stride == 0:
                cached[index], cached_bytes = frame, cached_bytes + frame.held_bytes
                if cached_bytes > CACHE_BYTES:
                    stride *= 2
                    cached = {at: each for at, each in cached.items() if at % stride == 0}
                    cached_bytes = sum(each.held_bytes for each in cached.values())
            yield frame
        if self._first_sha256 not in (None, self.reader.sha256):
            raise ClipRejected(Reason.UNREADABLE, "the file changed while it was being read")
        self._cached, self.times, self._first_sha256 = self._cached or cached, times, self.reader.sha256
        # A header may overstate the length of a clip that fits after all.
        self._held = list(self._cached.values()) if len(self._cached) == len(times) else held


class Sample(Reader):
    """Reads a few frames of a clip in a row: at most `frames` of them, after leaving out the first `skip`."""

    is_whole = False

    def __init__(self, source: Reader, frames: int, skip: int = 0) -> None:
        self._source = source
        self._frames = frames
        self._skip = skip
        self.span = source.span
        self.studio = source.studio

    def extent(self) -> tuple[int, float]:
        return self._frames, 0

    def read(self) -> Generator[Frame]:
        with closing(self._source.read()) as frames:
            sample = islice(frames, self._skip, self._skip + self._frames)
            first = next(sample, None)
            if first is None:
                raise ClipRejected(Reason.EMPTY_SPAN, f"it has no frame after its first {self._skip}")
            yield first
            yield from sample


Opening = Sample


class Resampled(Reader):
    """For each tick of an even clock that starts at the first frame, the nearest frame. Nothing is blended."""

    def __init__(self, source: Reader, fps: float) -> None:
        self._source, self._fps, self.span, self.studio = source, fps, source.span, source.studio

    def extent(self) -> tuple[int, float]:
        seconds = self._source.extent()[1]
        return round(seconds * self._fps), seconds

    def read(self) -> Generator[Frame]:
        frames = self._source.read()
        held = next(frames)
        origin, ticks, gap = held.seconds, 0, 0.0

        def held_until(seconds: float) -> Generator[Frame]:
            nonlocal ticks
            # The millisecond keeps a tie from falling either way as a container rounds its times.
            while origin + ticks / self._fps <= seconds + 1e-3:
                shown = copy.copy(held)
                shown.seconds = origin + ticks / self._fps
                ticks += 1
                yield shown

        for frame in frames:
            gap = frame.seconds - held.seconds
            yield from held_until(held.seconds + gap / 2)
            held = frame
        # The last frame lasts as long as the one before it, and there is always a first tick.
        yield from held_until(max(held.seconds + gap - 0.5 / self._fps, origin))
        source = self._source
        self.truncated, self.damaged = source.truncated, source.damaged
        self.frame_rate, self.sha256, self.footage_end = source.frame_rate, source.sha256, source.footage_end
