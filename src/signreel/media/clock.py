"""One clock for a recording, whatever its stamps say. docs/corpora.md has the rules."""

import heapq
import math
import zlib
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import Generic, TypeVar

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

T = TypeVar("T")

_LONGEST_PAUSE_SECONDS = 10  # in an MPEG stream; FFmpeg too takes a longer one for a break in the clock
_MOST_REORDERED = 16  # frames; H.264 and H.265 allow no more
_NOISE_FRAMES = 2.5
_PACKETS_PER_STAMP = 128  # at most: a stamp comes with each 2 kB
_UNKNOWN = np.iinfo(np.int64).min


def exact_rate(stated: Fraction) -> Fraction:
    """Matroska states a frame's length in whole nanoseconds, so its 60000/1001 is read as 19001/317."""
    ntsc = Fraction(1000 * round(stated * Fraction(1001, 1000)), 1001)
    return ntsc if abs(stated - ntsc) < stated / 10_000 else stated


def unrounded(time: Fraction, origin: Fraction, rate: Fraction) -> float:
    """Seconds from `origin`. Matroska, WebM and FLV keep whole milliseconds, as does any file copied from one."""
    # In whole numbers, since this is done twice for each frame, and Fraction's arithmetic is slow.
    (frames, seconds), unit = rate.as_integer_ratio(), time.denominator * origin.denominator
    elapsed = time.numerator * origin.denominator - origin.numerator * time.denominator
    tick = round(elapsed * frames / (unit * seconds)) * seconds
    return tick / frames if 1000 * abs(tick * unit - elapsed * frames) <= unit * frames else elapsed / unit


class StampSorter(Generic[T]):
    """Gives frames their stamps in rising order.

    A decoder gives frames in the order in which they are shown, but AVI, bare streams and files copied from them
    stamp packets in the order in which they are decoded. Where the stamps are sound, this changes none.
    """

    def __init__(self) -> None:
        self.are_sound = False  # known once a packet is stamped earlier than the one before it
        self._latest: int | None = None
        self._awaited: list[int] = []  # of packets whose frames have not come out, and may never
        self._stamps: list[int] = []
        self._frames: deque[T] = deque()
        self._has_begun = False

    def expect(self, stamp: int) -> None:
        self.are_sound = self.are_sound or (self._latest is not None and stamp < self._latest)
        self._latest = stamp
        self._awaited.append(stamp)

    def push(self, stamp: int, frame: T) -> Iterator[tuple[int, T]]:
        if stamp in self._awaited:
            self._awaited.remove(stamp)
        heapq.heappush(self._stamps, stamp)
        self._frames.append(frame)
        while len(self._frames) > _MOST_REORDERED or self._is_settled():
            yield self._pop()

    def drain(self) -> Iterator[tuple[int, T]]:
        while self._frames:
            yield self._pop()

    def _is_settled(self) -> bool:
        settled = 1 if self._has_begun or self.are_sound else 2
        if len(self._stamps) < settled:
            return False
        return not self._awaited or heapq.nsmallest(settled, self._stamps)[-1] <= min(self._awaited)

    def _pop(self) -> tuple[int, T]:
        stamp = heapq.heappop(self._stamps)
        if not (self._has_begun or self.are_sound):
            # Frames that lean on the group before the first keyframe never come out, yet they are shown before it.
            stamp = max([stamp, *(each for each in self._awaited if each < min(self._stamps, default=math.inf))])
        self._has_begun, self._awaited = True, [each for each in self._awaited if each >= stamp]
        return stamp, self._frames.popleft()


@dataclass(frozen=True)
class PacketIndex:
    """Every video packet of an MPEG stream, which has no index of its own and may be several recordings joined."""

    stamps: np.ndarray  # mended
    end: int  # of the last frame
    positions: np.ndarray  # in the file; -1 where the demuxer gives none
    checksums: np.ndarray
    keyframes: np.ndarray  # packet numbers, as are the next two
    corrupt: frozenset[int]
    joins: frozenset[int]

    @classmethod
    def scan(cls, packets: Iterable[av.Packet], rate: Fraction, time_base: Fraction, *, exact: bool) -> "PacketIndex":
        """A program stream is not `exact`: it stamps only some packets, and FFmpeg may take the wrong one for that."""
        facts, second, frame = array("q"), float(1 / time_base), float(1 / time_base / rate)
        for packet in packets:
            own = (_UNKNOWN if stamp is None else stamp for stamp in (packet.pts, packet.dts))
            place = -1 if packet.pos is None else packet.pos, zlib.crc32(packet)
            facts.extend((*own, packet.duration or round(frame), *place, packet.is_keyframe, packet.is_corrupt))
        shown, decoded, ticks, positions, checksums, is_key, is_corrupt = np.array(facts).reshape(-1, 7).T
        in_fields = np.rint(2 * ticks / frame) * frame / 2  # a frame at 59.94 a second is no whole number of ticks
        lengths = np.where(abs(in_fields - ticks) < 1, in_fields, ticks)
        decoded[:-1][(np.diff(positions) == 0) & (positions[1:] >= 0)] = _UNKNOWN  # the next packet's, given to both
        stamps = shown if exact and (shown != _UNKNOWN).all() else _filled(decoded, lengths)
        steps, noise = np.diff(stamps), _NOISE_FRAMES * frame
        is_join = (abs(steps) > _LONGEST_PAUSE_SECONDS * second) | ((steps < -noise) & (is_key[1:] > 0))
        joins, mended, end = np.flatnonzero(is_join) + 1, np.empty_like(shown), 0.0
        for part in (slice(*ends) for ends in pairwise([0, *joins, len(shown)]) if len(shown)):
            kept = stamps[part] if exact else _steadied(stamps[part], lengths[part], noise)
            mended[part] = np.rint(kept - kept.min() + end)
            end = (mended[part] + lengths[part]).max()
        # A complaint arrives one packet early. The demuxer makes one at any join, so of the packet before a keyframe
        # only the decoder is believed.
        keyframes, last = np.flatnonzero(is_key), len(shown) - 1
        corrupt = np.setdiff1d(np.minimum(np.flatnonzero(is_corrupt) + 1, last), keyframes - 1)
        places = positions.copy(), checksums.astype(np.uint32)
        return cls(mended, round(end), *places, keyframes, frozenset(corrupt.tolist()), frozenset(joins.tolist()))

    @property
    def size_bytes(self) -> int:
        return sum(each.nbytes for each in (self.stamps, self.positions, self.checksums, self.keyframes))

    def keyframe_before(self, stamp: int) -> int:
        early = self.keyframes[self.stamps[self.keyframes] <= stamp]
        return int(early[-1]) if len(early) else 0

    def position_before(self, number: int) -> int:
        """Far enough back for `number_of` to know a packet before that one: the first after a seek is a scrap."""
        known = np.flatnonzero(self.positions[: number + 1] >= 0)
        return int(self.positions[known[-3]]) if len(known) > 3 else 0

    def number_of(self, packet: av.Packet) -> int | None:
        """After a seek FFmpeg guesses stamps differently, so a packet is known by its place and its bytes."""
        for number in np.flatnonzero(self.positions == packet.pos) if packet.pos is not None else ():
            if self.checksums[number] == zlib.crc32(packet):
                return int(number)
        return None


def _filled(stamps: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """A packet with no stamp follows the one before it; those at the very start lead up to the first that has one."""
    elapsed, known = np.cumsum(lengths) - lengths, np.flatnonzero(stamps != _UNKNOWN)
    if not len(known):
        return elapsed
    anchors = known[np.maximum(np.searchsorted(known, np.arange(len(stamps)), side="right") - 1, 0)]
    return stamps[anchors] + elapsed - elapsed[anchors]


def _steadied(stamps: np.ndarray, lengths: np.ndarray, noise: float) -> np.ndarray:
    """Each packet follows the one before it, until the stamps differ from that by more than `noise`."""
    elapsed = np.cumsum(lengths) - lengths
    # A stamp that went to the wrong packet is too late, so a lag counts only if the next stamps bear it out.
    lags = stamps - elapsed
    lags = np.append(lags, np.full(_PACKETS_PER_STAMP, lags[-_PACKETS_PER_STAMP:][0]))
    lasting = sliding_window_view(lags, _PACKETS_PER_STAMP + 1).min(axis=1).tolist()
    return elapsed + list(accumulate(lasting, lambda kept, lag: lag if abs(lag - kept) > noise else kept))
