"""Give a recording's frames their true times, although files round their time stamps and may store them out of order.

A stamp is a time stamp in whole ticks of the stream's clock. docs/corpora.md has the rules that users can rely on.
"""

import heapq
import math
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Generic, TypeVar

T = TypeVar("T")

_NTSC_SLOWDOWN = Fraction(1000, 1001)  # this factor turns 30 frames a second into 29.97
_MOST_REORDERED_FRAMES = 16  # H.264 and H.265 allow no more


def exact_rate(stated: Fraction) -> Fraction:
    """Return the NTSC rate that `stated` is a rounding of, or else `stated` itself.

    Matroska states a frame's length in whole nanoseconds, so its 60000/1001 frames a second are read as 19001/317.
    """
    ntsc_rate = round(stated / _NTSC_SLOWDOWN) * _NTSC_SLOWDOWN
    return ntsc_rate if abs(stated - ntsc_rate) < stated / 10_000 else stated


def unrounded(time: Fraction, origin: Fraction, rate: Fraction) -> float:
    """Return the seconds from `origin` to `time`, snapped to a whole number of frames if one is within a millisecond.

    Matroska, WebM and FLV round their times to milliseconds, and so does any file that was copied from one of them.
    """
    # This runs twice for each frame, and Fraction's arithmetic is slow, so it uses integers instead.
    # A unit is the fraction of a second that is the common denominator of `time` and `origin`.
    units_per_second = time.denominator * origin.denominator
    elapsed_units = time.numerator * origin.denominator - origin.numerator * time.denominator
    rate_frames, rate_seconds = rate.as_integer_ratio()
    whole_frames = round(elapsed_units * rate_frames / (units_per_second * rate_seconds))

    # The error and one second are scaled by the same factor, which makes both of them integers.
    scaled_error = abs(whole_frames * rate_seconds * units_per_second - elapsed_units * rate_frames)
    scaled_second = units_per_second * rate_frames
    if 1000 * scaled_error <= scaled_second:
        return whole_frames * rate_seconds / rate_frames
    return elapsed_units / units_per_second


class StampSorter(Generic[T]):
    """Reassigns the frames' stamps so that they rise, without changing the order of the frames.

    A decoder gives frames in the order in which they are shown. But AVI, bare streams and files copied from them
    stamp their packets in the order in which they are decoded, so frames come out with each other's stamps. If the
    file's stamps are correct ("sound"), each frame keeps its own.
    """

    def __init__(self) -> None:
        # Stamps in decoding order only ever rise, so one that falls proves that the file has true display times.
        self.stamps_are_sound = False
        self._last_expected: int | None = None
        self._awaited: list[int] = []  # the stamps of packets whose frames the decoder has not returned, or has lost
        self._frames: deque[T] = deque()  # the frames that wait for a stamp
        self._free_stamps: list[int] = []  # a heap of the stamps that those frames came with
        self._has_given_a_stamp = False

    def expect(self, stamp: int) -> None:
        """Note that a packet with this stamp has gone into the decoder."""
        if self._last_expected is not None and stamp < self._last_expected:
            self.stamps_are_sound = True
        self._last_expected = stamp
        self._awaited.append(stamp)

    def push(self, stamp: int, frame: T) -> Iterator[tuple[int, T]]:
        """Take a frame from the decoder, and yield (stamp, frame) for each waiting frame whose stamp is now certain."""
        if stamp in self._awaited:
            self._awaited.remove(stamp)
        heapq.heappush(self._free_stamps, stamp)
        self._frames.append(frame)
        while len(self._frames) > _MOST_REORDERED_FRAMES or self._is_next_stamp_known():
            yield self._pop()

    def drain(self) -> Iterator[tuple[int, T]]:
        """Yield (stamp, frame) for each frame that is still waiting when the video ends."""
        while self._frames:
            yield self._pop()

    def _is_next_stamp_known(self) -> bool:
        """Return whether no frame that is still in the decoder could change the next frame's stamp."""
        # The first frame's stamp depends on the second frame's too: see `_pop`.
        stamps_needed = 1 if self._has_given_a_stamp or self.stamps_are_sound else 2
        if len(self._free_stamps) < stamps_needed:
            return False
        if not self._awaited:
            return True
        return heapq.nsmallest(stamps_needed, self._free_stamps)[-1] <= min(self._awaited)

    def _pop(self) -> tuple[int, T]:
        """Give the lowest free stamp to the frame that has waited longest, and return both."""
        stamp = heapq.heappop(self._free_stamps)
        if not (self._has_given_a_stamp or self.stamps_are_sound):
            # This is the first frame, a keyframe. Frames that depend on packets from before it are never decoded, but
            # they would have been shown before it. So of the stamps below the second frame's, the lowest belong to
            # those lost frames, and the highest is the keyframe's.
            second_stamp = min(self._free_stamps, default=math.inf)
            unclaimed = [awaited for awaited in self._awaited if awaited < second_stamp]
            stamp = max([stamp, *unclaimed])
        self._has_given_a_stamp = True
        self._awaited = [awaited for awaited in self._awaited if awaited >= stamp]
        return stamp, self._frames.popleft()
