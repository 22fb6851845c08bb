"""Present a clip's frames in one form, whether they come from a video, a folder of images or a prepared set.

A `Reader` decodes the `Frame`s of one `Span` of a recording. `Footage` wraps a reader so that several stages, which are
the steps that process a clip, can each go through the frames. The limits on a clip's length and size are here too.
"""

import copy
import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from signreel import storage
from signreel.errors import ClipRejected, Reason
from signreel.machine import Stopwatch, memory_per_core
from signreel.vision.boxes import Box, Size
from signreel.vision.tubes import Tube

MAX_FRAMES = 20_000
MAX_PIXELS = 8192 * 4320
CACHE_BYTES = 256 * 2**20  # any machine can spare this much for a clip's decoded frames
DECODING = "decoding"  # the stopwatch's name for the time that readers take

# Other modules also reject clips with these two messages.
NO_SUCH_FILE = "no such file or folder"
NOT_THE_ORIGINAL = "its original is no longer the one that the set was made from"

T = TypeVar("T")

_MOST_HELD_BYTES = 2 * 2**30  # enough for ten seconds of 1080p at 60 frames a second
_WORKER_BYTES = 500 * 10**6  # a worker needs this much memory besides the frames
_ROUNDING_SECONDS = 1e-6  # times this close together count as equal
_TOLERATED_MISSING_FRAMES = 3.5  # annotations often end a little after the last frame
_TIE_SECONDS = 1e-3  # files round their times by up to this much, which must not change which frame is the nearest


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch of a recording, in seconds from its first frame. The start is included and the end is not.

    None stands for the recording's own start or end.
    """

    start: float | None = None
    end: float | None = None
    pad: float = 0  # this many seconds at each end are only context: the label does not need them

    def has_begun(self, seconds: float) -> bool:
        """Return whether the time `seconds` is at or after the span's start."""
        return self.start is None or seconds >= self.start - _ROUNDING_SECONDS

    def has_ended(self, seconds: float) -> bool:
        """Return whether the time `seconds` is at or after the span's end."""
        return self.end is not None and seconds >= self.end - _ROUNDING_SECONDS

    def holds(self, seconds: float) -> bool:
        """Return whether a frame at the time `seconds` belongs to the span."""
        return self.has_begun(seconds) and not self.has_ended(seconds)

    def frames_among(self, times: np.ndarray) -> range:
        """Return the numbers of the frames that belong to the span, given all the frames' rising `times`."""
        first = bisect_left(times, True, key=self.has_begun)
        return range(first, bisect_left(times, True, lo=first, key=self.has_ended))

    def length_within(self, duration: float) -> float:
        """Return how many seconds of the span lie in a recording that is `duration` seconds long."""
        start = max(self.start or 0, 0)
        end = duration if self.end is None else min(duration, self.end)
        return max(end - start, 0)

    def lacks_only_pad(self, footage_end: float) -> bool:
        """Return whether the span is padded, and footage that ends at `footage_end` has all but the padding."""
        if not self.pad or self.end is None:
            return False
        return footage_end >= self.end - self.pad - _ROUNDING_SECONDS

    def check_lack(self, footage_end: float, rate: float, lost: float = 0) -> bool:
        """Return whether the span is truncated, meaning that more than a few of the frames its label needs are missing.

        The missing time is whatever lies before 0 or after `footage_end`, plus the `lost` seconds that damage took.
        Raises ClipRejected if over half of the unpadded span is missing, since the label would no longer fit.
        """
        start = 0 if self.start is None else self.start + self.pad
        end = footage_end if self.end is None else self.end - self.pad
        length = end - start
        seconds_before = max(-start, 0)
        seconds_after = max(end - footage_end, 0)
        lacking_seconds = seconds_before + seconds_after + lost
        lacking_frames = lacking_seconds * rate

        if lacking_seconds > length / 2 + _ROUNDING_SECONDS and lacking_frames >= 1:
            if seconds_after:
                cause = f"the footage ends at {footage_end:.6g} s"
            elif seconds_before:
                cause = "it starts before the footage"
            else:
                cause = "it is damaged"
            raise ClipRejected(Reason.TRUNCATED, f"it lacks {lacking_seconds:.3g} of its {length:.3g} s, since {cause}")
        return lacking_frames > _TOLERATED_MISSING_FRAMES

    def as_stored(self, footage_end: float) -> "Span":
        """Return the span as a set records it: without the padding that lies outside the footage.

        A set does not record the pad, so reading that padding again would make the clip look truncated.
        """
        start = max(self.start, 0) if self.start else self.start
        end = min(self.end, footage_end) if self.pad and self.end else self.end
        return Span(start, end)

    def emptiness(self) -> ClipRejected:
        """Return the rejection to raise when no frame lies in the span."""
        end = "the end" if self.end is None else f"{self.end:g} s"
        return ClipRejected(Reason.EMPTY_SPAN, f"no frame lies from {self.start or 0:g} s to {end}")


WHOLE = Span()


def check_pixels(width: int, height: int) -> None:
    """Raise ClipRejected if frames of this size are too large to work on."""
    if width * height > MAX_PIXELS:
        raise ClipRejected(Reason.TOO_LARGE, f"frames are {width}×{height}; the limit is 8K (8192×4320)")


def check_length(frames: int) -> None:
    """Raise ClipRejected if a clip of this many frames is too long to work on."""
    if frames > MAX_FRAMES:
        raise ClipRejected(
            Reason.TOO_LARGE, f"more than {MAX_FRAMES:,} frames; cut it with --annotations, --window or a table"
        )


@contextmanager
def rejecting_unopenable() -> Iterator[None]:
    """Reject the clip if its file is missing or forbidden. Any other I/O error is passed on, and stops the run."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise ClipRejected(Reason.MISSING, NO_SUCH_FILE) from error
    except storage.MemberTooLarge as error:
        raise ClipRejected(Reason.TOO_LARGE, str(error.strerror)) from error
    except (PermissionError, IsADirectoryError) as error:
        raise ClipRejected(Reason.UNREADABLE, error.strerror or type(error).__name__) from error


class Frame(ABC):
    """One picture of a clip, upright and with square pixels. It is converted only when asked, to the size asked for."""

    seconds: float  # from the recording's first frame
    size: Size
    held_bytes: int  # the memory that it takes to keep the frame
    original: bytes | None = None  # the frame's own JPEG or PNG file, if that can be stored as it is

    @abstractmethod
    def rgb(self, size: Size | None = None) -> np.ndarray:
        """Return the picture as contiguous (H, W, 3) uint8 RGB, at `size` or else at its own size."""

    @abstractmethod
    def grey(self, size: Size) -> np.ndarray:
        """Return the picture as contiguous (H, W) uint8 grey, at `size`."""

    def region(self, box: Box) -> np.ndarray:
        """Return the part of `rgb()` in a box whose corners are whole numbers. The array need not be contiguous."""
        x0, y0, x1, y1 = map(int, box)
        return self.rgb()[y0:y1, x0:x1]


@dataclass(frozen=True)
class Studio:
    """The faces that were found in a clip as it was filmed, before the `scenes` command replaced its background.

    The new background, or scene, may show faces too, so searching the clip again could find the wrong signer.
    """

    times: np.ndarray  # the seconds of the frames to which the tubes refer
    face_box: Box | None  # the signer's face
    tubes: list[Tube]  # each tube is one face, followed through the clip as a series of boxes
    scene: dict[str, str]  # the value of the clip's `scene` column


class Reader(ABC):
    """Decodes one span of a recording."""

    span = WHOLE
    is_whole = True  # False if the reader gives only a sample of the span's frames
    studio: Studio | None = None  # None unless the clip's background was swapped

    # The attributes below are known only after decoding, so they are set when `read` has run to its end.
    truncated = False  # whether the clip lacks frames that its label may need
    damaged = False  # whether some of its pictures may be smeared
    frame_rate: float | None = None  # the recording's own rate, or None if it states none
    footage_end = math.inf  # the second at which the recording ends, if the span reaches that far
    sha256 = ""  # the hash of the bytes that the span was decoded from

    @abstractmethod
    def read(self) -> Generator[Frame]:
        """Yield the span's frames in order, or raise ClipRejected. There is at least one, and all have one size."""

    @abstractmethod
    def extent(self) -> tuple[int, float]:
        """Return about how many frames and seconds the span has, without decoding it."""


def can_hold(size_bytes: int) -> bool:
    """Return whether a worker may keep this many bytes of one clip's decoded frames in memory."""
    if size_bytes <= CACHE_BYTES:
        return True
    return size_bytes <= min(memory_per_core() - _WORKER_BYTES, _MOST_HELD_BYTES)


class _AllOrNoFrames:
    """Collects every frame of a clip, but lets go of them all once they turn out not to fit in a worker's memory."""

    def __init__(self, expected_frames: int) -> None:
        self.frames: list[Frame] = []
        self._expected_frames = expected_frames
        self._size_bytes = 0
        self._has_given_up = False

    def add(self, frame: Frame) -> None:
        if self._has_given_up:
            return
        self._size_bytes += frame.held_bytes
        # At the first frame, the whole clip's size is estimated, so that a clip that is far too large is never loaded.
        needed_bytes = self._size_bytes if self.frames else self._expected_frames * frame.held_bytes
        if can_hold(needed_bytes):
            self.frames.append(frame)
        else:
            self._has_given_up = True
            self.frames.clear()


class _ThinnedFrames:
    """Collects evenly spaced frames of a clip, and drops every second one whenever they outgrow CACHE_BYTES."""

    def __init__(self) -> None:
        self.by_number: dict[int, Frame] = {}
        self._stride = 1
        self._size_bytes = 0

    def add(self, number: int, frame: Frame) -> None:
        if number % self._stride:
            return
        self.by_number[number] = frame
        self._size_bytes += frame.held_bytes
        if self._size_bytes > CACHE_BYTES:
            self._thin_out()

    def _thin_out(self) -> None:
        self._stride *= 2
        self.by_number = {number: frame for number, frame in self.by_number.items() if number % self._stride == 0}
        self._size_bytes = sum(frame.held_bytes for frame in self.by_number.values())


@dataclass
class _Sampling:
    """A stage's request to have every `stride`th frame measured, with the results so far."""

    stride: int
    activity: str  # the stopwatch's name for the stage that asked, which is charged with the time of the measuring
    results: dict[int, Any] = field(default_factory=dict)  # by the frame's number


class Footage:
    """A clip's frames, which can be iterated many times: from memory if a worker can hold them, else by decoding again.

    All frames must be of one size, and of `size` if that is given. Otherwise the clip is rejected as changed.
    """

    def __init__(self, reader: Reader, stopwatch: Stopwatch | None = None, size: Size | None = None) -> None:
        self.reader = reader
        self.times: list[float] = []  # each frame's seconds; empty until one pass has reached the end
        # Callers set this if they will make several more passes. Only then is it worth holding more than CACHE_BYTES.
        self.is_read_again = False
        self._stopwatch = stopwatch or Stopwatch()
        self._size = size
        self._held: list[Frame] = []  # all the frames, or none
        self._cached: dict[int, Frame] = {}  # see `cached`
        self._first_sha256: str | None = None  # the reader's hash after the first pass, which later passes must match
        self._samplings: dict[Callable[[Frame], Any], _Sampling] = {}

    def __getstate__(self) -> dict[str, object]:
        """Leave the frames out of a pickle, so that Beam sends no pixels between workers. They are decoded again."""
        return {**vars(self), "_held": [], "_cached": {}, "_samplings": {}}

    def __iter__(self) -> Iterator[Frame]:
        for number, frame in enumerate(self._held or self._decode()):
            for measure, sampling in self._samplings.items():
                if number % sampling.stride == 0 and number not in sampling.results:
                    with self._stopwatch.timing(sampling.activity):
                        sampling.results[number] = measure(frame)
            yield frame

    @property
    def size(self) -> Size:
        """The width and height of the frames. The first frame is decoded if none has been yet."""
        return self._size or next(self._decode()).size

    @property
    def cached(self) -> dict[int, Frame]:
        """The frames that fit in CACHE_BYTES, by number: all of them, or every second, or every fourth, and so on.

        More frames may be in memory, but stages use only these, so that results do not depend on the machine's memory.
        """
        if not self._cached:
            self.read_through()
        return self._cached

    def will_sample(self, measure: Callable[[Frame], Any], stride: int) -> None:
        """Announce a later call of `sample`, so that any pass before it measures the frames and saves it a decoding."""
        self._samplings.setdefault(measure, _Sampling(stride, self._stopwatch.activity))

    def sample(self, measure: Callable[[Frame], T], stride: int) -> dict[int, T]:
        """Return what `measure` gives for every `stride`th frame, by the frame's number."""
        self.will_sample(measure, stride)
        results = self._samplings[measure].results
        if not self.times or len(results) * stride < len(self.times):
            self.read_through()
        del self._samplings[measure]
        return results

    def read_through(self) -> None:
        """Make one whole pass, after which `times` and the reader's attributes are known."""
        for _ in self:
            pass

    def _decode(self) -> Iterator[Frame]:
        """Yield the frames from the reader, and keep as many of them as there is room for."""
        with self._stopwatch.timing(DECODING):
            expected_frames = len(self.times) or self.reader.extent()[0]
        check_length(expected_frames)

        is_worth_holding = self.is_read_again
        held = _AllOrNoFrames(expected_frames)
        thinned = _ThinnedFrames()
        times = []
        for number, frame in enumerate(self._timed_read()):
            times.append(frame.seconds)
            check_length(len(times))
            self._check_size(frame)
            if is_worth_holding:
                held.add(frame)
            if not self._cached:
                thinned.add(number, frame)
            yield frame

        if self._first_sha256 not in (None, self.reader.sha256):
            raise ClipRejected(Reason.UNREADABLE, "the file changed while it was being read")
        self._first_sha256 = self.reader.sha256
        self.times = times
        self._cached = self._cached or thinned.by_number
        # A header may overstate the length of a clip that fits after all.
        all_are_cached = len(self._cached) == len(times)
        self._held = list(self._cached.values()) if all_are_cached else held.frames

    def _timed_read(self) -> Iterator[Frame]:
        """Yield the reader's frames, and charge the time that each takes to DECODING on the stopwatch."""
        frames = self.reader.read()
        while True:
            with self._stopwatch.timing(DECODING):
                frame = next(frames, None)
            if frame is None:
                return
            yield frame

    def _check_size(self, frame: Frame) -> None:
        self._size = self._size or frame.size
        if frame.size != self._size:
            raise ClipRejected(Reason.CHANGED, NOT_THE_ORIGINAL)


class Sample(Reader):
    """Reads a few consecutive frames of a clip: at most `frames` of them, after leaving out the first `skip`."""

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


class Resampled(Reader):
    """Reads a clip at `fps` frames a second, by dropping and repeating frames. Nothing is blended.

    The output times, or ticks, are evenly spaced from the first frame on. Each tick gets the nearest source frame.
    """

    def __init__(self, source: Reader, fps: float) -> None:
        self._source = source
        self._fps = fps
        self.span = source.span
        self.studio = source.studio

    def extent(self) -> tuple[int, float]:
        _, seconds = self._source.extent()
        return round(seconds * self._fps), seconds

    def read(self) -> Generator[Frame]:
        frames = self._source.read()
        current = next(frames)
        origin = current.seconds
        ticks_given = 0

        def repeated_until(frame: Frame, seconds: float) -> Iterator[Frame]:
            nonlocal ticks_given
            while (tick_seconds := origin + ticks_given / self._fps) <= seconds + _TIE_SECONDS:
                at_tick = copy.copy(frame)
                at_tick.seconds = tick_seconds
                ticks_given += 1
                yield at_tick

        gap = 0.0
        for following in frames:
            gap = following.seconds - current.seconds
            yield from repeated_until(current, current.seconds + gap / 2)
            current = following
        # The last frame is assumed to last as long as the one before it. Even the shortest clip yields one frame.
        last_tick_seconds = current.seconds + gap - 0.5 / self._fps
        yield from repeated_until(current, max(last_tick_seconds, origin))

        self.truncated = self._source.truncated
        self.damaged = self._source.damaged
        self.frame_rate = self._source.frame_rate
        self.footage_end = self._source.footage_end
        self.sha256 = self._source.sha256
