"""Give a recording's frames their true times, although files round their time stamps and may store them out of order.

A stamp is a whole number of ticks of the video stream's clock. docs/corpora.md has the rules that users can rely on.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Generic, TypeVar

T = TypeVar("T")

_NTSC_SLOWDOWN = Fraction(1000, 1001)  # this makes 29.97 frames a second of 30
_MOST_REORDERED_FRAMES = 16  # H.264 and H.265 allow no more


def exact_rate(stated: Fraction) -> Fraction:
    """Return the NTSC rate that `stated` is a rounding of, or else `stated` itself.

    Matroska states a frame's length in whole nanoseconds, so its 60000/1001 frames a second are read as 19001/317.
    """
    ntsc_rate = round(stated / _NTSC_SLOWDOWN) * _NTSC_SLOWDOWN
    return ntsc_rate if abs(stated - ntsc_rate) < stated / 10_000 else stated


def unrounded(time: Fraction, origin: Fraction, rate: Fraction) -> float:
    """Return the seconds from `origin` to `time`, as a whole number of frames if that is within a millisecond.

    Matroska, WebM and FLV round their times to milliseconds, and so does any file that was copied from one of them.
    """
    # This runs twice for each frame, and Fraction's arithmetic is slow, so it counts in whole units of a second.
    units_per_second = time.denominator * origin.denominator
    elapsed_units = time.numerator * origin.denominator - origin.numerator * time.denominator
    rate_frames, rate_seconds = rate.as_integer_ratio()
    whole_frames = round(elapsed_units * rate_frames / (units_per_second * rate_seconds))

    scaled_error = abs(whole_frames * rate_seconds * units_per_second - elapsed_units * rate_frames)
    scaled_second = units_per_second * rate_frames
    if 1000 * scaled_error <= scaled_second:
        return whole_frames * rate_seconds / rate_frames
    return elapsed_units / units_per_second


class StampSorter(Generic[T]):
    """Deals stamps out to frames in rising order, and leaves the frames in the order in which they came.

    A decoder gives frames in the order in which they are shown. But AVI, bare streams and files copied from them
    stamp their packets in the order in which they are decoded, so frames come out with each other's stamps. Where the
    stamps are sound, each frame keeps its own.
    """

    def __init__(self) -> None:
        # Stamps in decoding order only ever rise, so a stamp that falls proves that they are in showing order.
        self.stamps_are_sound = False
        self._last_expected: int | None = None
        self._awaited: list[int] = []  # the stamps of packets whose frames have not come out, and may never
        self._frames: deque[T] = deque()  # the frames that wait for a stamp
        self._free_stamps: list[int] = []  # a heap of the stamps that those frames came with
        self._has_begun = False

    def expect(self, stamp: int) -> None:
        """Note that a packet with this stamp has gone into the decoder."""
        if self._last_expected is not None and stamp < self._last_expected:
            self.stamps_are_sound = True
        self._last_expected = stamp
        self._awaited.append(stamp)

    def push(self, stamp: int, frame: T) -> Iterator[tuple[int, T]]:
        """Take a frame from the decoder, and yield the stamp and the frame for each frame that need wait no longer."""
        if stamp in self._awaited:
            self._awaited.remove(stamp)
        heapq.heappush(self._free_stamps, stamp)
        self._frames.append(frame)
        while len(self._frames) > _MOST_REORDERED_FRAMES or self._is_next_stamp_known():
            yield self._pop()

    def drain(self) -> Iterator[tuple[int, T]]:
        """Yield the stamp and the frame for each frame that still waits when the video ends."""
        while self._frames:
            yield self._pop()

    def _is_next_stamp_known(self) -> bool:
        """Return whether no frame that is still in the decoder could change the next frame's stamp."""
        # The first frame's stamp depends on the second frame's too: see `_pop`.
        stamps_needed = 1 if self._has_begun or self.stamps_are_sound else 2
        if len(self._free_stamps) < stamps_needed:
            return False
        if not self._awaited:
            return True
        return heapq.nsmallest(stamps_needed, self._free_stamps)[-1] <= min(self._awaited)

    def _pop(self) -> tuple[int, T]:
        """Give the lowest free stamp to the frame that has waited longest, and return both."""
        stamp = heapq.heappop(self._free_stamps)
        if not (self._has_begun or self.stamps_are_sound):
            # Frames that depend on packets from before the first keyframe never come out. They would have been shown
            # before that keyframe, so the lowest stamps are theirs, and the keyframe takes the last of them.
            second_stamp = min(self._free_stamps, default=math.inf)
            unclaimed = [awaited for awaited in self._awaited if awaited < second_stamp]
            stamp = max([stamp, *unclaimed])
        self._has_begun = True
        self._awaited = [awaited for awaited in self._awaited if awaited >= stamp]
        return stamp, self._frames.popleft()
