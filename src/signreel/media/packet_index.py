"""Build an index of an MPEG stream, such as a .ts, .mpg or .h264 file, since these formats have none of their own.

Such a file may be several recordings joined end to end, each with a clock of its own, and some of its packets have no
time stamp. The index puts every packet on one clock, and says where in the file the keyframes are.

A packet's number is its place among the video's packets. Its stamp is its time stamp, and its length is its duration,
both in ticks of the stream's clock. A join is a packet with which another recording starts. A program stream is the
container format of .mpg and .vob files.
"""

import zlib
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise
from typing import NamedTuple

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_LONGEST_PAUSE_SECONDS = 10  # a longer jump in the stamps is treated as a new clock, as FFmpeg also does
_NOISE_FRAMES = 2.5  # a stamp that is off by up to this many frame durations is only jitter
_MOST_PACKETS_PER_STAMP = 128  # a program stream has a stamp for each 2 kB, however many packets those hold
# A seek aims this many known packet positions early, because the first packet after a seek is only a fragment.
_SPARE_POSITIONS = 3
_NO_STAMP = np.iinfo(np.int64).min
_NO_POSITION = -1


@dataclass(frozen=True)
class PacketIndex:
    """Where each video packet of an MPEG stream lies in the file, and when it is shown."""

    stamps: np.ndarray  # each packet's stamp, on one clock that starts at 0
    end: int  # the stamp at which the last frame ends
    positions: np.ndarray  # each packet's offset in the file in bytes, or -1 where the demuxer gives none
    checksums: np.ndarray  # each packet's CRC-32
    keyframes: np.ndarray  # the numbers of the keyframes' packets
    corrupt: frozenset[int]  # the numbers of the damaged packets
    joins: frozenset[int]  # the numbers of the packets with which another recording starts

    @classmethod
    def scan(cls, packets: Iterable[av.Packet], rate: Fraction, time_base: Fraction, *, exact: bool) -> "PacketIndex":
        """Index all the `packets` of a video without decoding them.

        `exact` says that the stamps can be trusted to the tick. That is not so in a program stream, which stamps only
        some of its packets, and where FFmpeg may give a stamp to the wrong packet.
        """
        ticks_per_second = float(1 / time_base)
        frame_ticks = float(1 / time_base / rate)
        noise_ticks = _NOISE_FRAMES * frame_ticks

        facts = _read_facts(packets, frame_ticks)
        lengths = _unrounded_lengths(facts.lengths, frame_ticks)
        if exact and (facts.showing_stamps != _NO_STAMP).all():
            stamps = facts.showing_stamps
        else:
            stamps = _filled(_own_decoding_stamps(facts), lengths)

        jumps = np.diff(stamps)
        jumps_far = abs(jumps) > _LONGEST_PAUSE_SECONDS * ticks_per_second
        # A step back in time marks a join only at a keyframe, since other frames are routinely stored out of order.
        goes_back = (jumps < -noise_ticks) & (facts.is_keyframe[1:] > 0)
        joins = np.flatnonzero(jumps_far | goes_back) + 1
        joined_stamps, end = _on_one_clock(stamps, lengths, joins, noise_ticks=None if exact else noise_ticks)

        keyframes = np.flatnonzero(facts.is_keyframe)
        return cls(
            stamps=joined_stamps,
            end=end,
            positions=facts.positions.copy(),  # a NumPy view would keep all the other facts in memory
            checksums=facts.checksums.astype(np.uint32),
            keyframes=keyframes,
            corrupt=_corrupt_packets(facts.is_corrupt, keyframes),
            joins=frozenset(joins.tolist()),
        )

    @property
    def size_bytes(self) -> int:
        """The memory that the index takes."""
        return self.stamps.nbytes + self.positions.nbytes + self.checksums.nbytes + self.keyframes.nbytes

    def keyframe_before(self, stamp: int) -> int:
        """Return the number of the last keyframe that is shown at or before `stamp`, or 0 if there is none."""
        earlier = self.keyframes[self.stamps[self.keyframes] <= stamp]
        return int(earlier[-1]) if len(earlier) else 0

    def position_before(self, number: int) -> int:
        """Return a byte offset to seek to, early enough that `number_of` recognises a packet before packet `number`."""
        with_position = np.flatnonzero(self.positions[: number + 1] >= 0)
        if len(with_position) <= _SPARE_POSITIONS:
            return 0
        return int(self.positions[with_position[-_SPARE_POSITIONS]])

    def number_of(self, packet: av.Packet) -> int | None:
        """Return a packet's number, or None if it is not in the index.

        It is recognised by its position and its checksum, since the stamps that FFmpeg guesses change after a seek.
        """
        if packet.pos is None:
            return None
        for number in np.flatnonzero(self.positions == packet.pos):
            if self.checksums[number] == zlib.crc32(packet):
                return int(number)
        return None


class _PacketFacts(NamedTuple):
    """What the demuxer says of a video's packets. Each field is an int64 array with one value for each packet."""

    showing_stamps: np.ndarray  # FFmpeg's pts
    decoding_stamps: np.ndarray  # FFmpeg's dts
    lengths: np.ndarray
    positions: np.ndarray
    checksums: np.ndarray
    is_keyframe: np.ndarray
    is_corrupt: np.ndarray


def _read_facts(packets: Iterable[av.Packet], frame_ticks: float) -> _PacketFacts:
    values = array("q")  # hours of packets would take many times the memory as Python objects
    for packet in packets:
        row = (
            _NO_STAMP if packet.pts is None else packet.pts,
            _NO_STAMP if packet.dts is None else packet.dts,
            packet.duration or round(frame_ticks),
            _NO_POSITION if packet.pos is None else packet.pos,
            zlib.crc32(packet),
            packet.is_keyframe,
            packet.is_corrupt,
        )
        values.extend(row)
    columns = np.array(values).reshape(-1, len(_PacketFacts._fields)).T
    return _PacketFacts(*columns)


def _unrounded_lengths(lengths: np.ndarray, frame_ticks: float) -> np.ndarray:
    """Snap each length to a whole number of fields, which are half frames, if that moves it by less than a tick.

    At 59.94 frames a second, a frame does not last a whole number of ticks, so a sum of the stated lengths would drift.
    """
    in_whole_fields = np.rint(2 * lengths / frame_ticks) * frame_ticks / 2
    return np.where(abs(in_whole_fields - lengths) < 1, in_whole_fields, lengths)


def _own_decoding_stamps(facts: _PacketFacts) -> np.ndarray:
    """Return the packets' decoding stamps, without any that belongs to the next packet.

    If two packets have the same position, FFmpeg gives both the second packet's stamp. The first then gets _NO_STAMP.
    """
    shares_position_with_next = (np.diff(facts.positions) == 0) & (facts.positions[1:] >= 0)
    stamps = facts.decoding_stamps.copy()
    stamps[np.flatnonzero(shares_position_with_next)] = _NO_STAMP
    return stamps


def _filled(stamps: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Give a stamp to each packet that has none, so that it starts when the packet before it ends.

    The stamps of packets at the very start are counted backwards from the first packet that has a stamp.
    """
    elapsed = np.cumsum(lengths) - lengths
    stamped = np.flatnonzero(stamps != _NO_STAMP)
    if not len(stamped):
        return elapsed
    stamped_so_far = np.searchsorted(stamped, np.arange(len(stamps)), side="right")
    last_stamped = stamped[np.maximum(stamped_so_far - 1, 0)]
    return stamps[last_stamped] + elapsed - elapsed[last_stamped]


def _on_one_clock(
    stamps: np.ndarray, lengths: np.ndarray, joins: np.ndarray, noise_ticks: float | None
) -> tuple[np.ndarray, int]:
    """Shift each recording to start where the one before it ends. Return the new stamps and the end of the last frame.

    If `noise_ticks` is given, jitter of up to that size is first removed from each recording's stamps.
    """
    joined = np.empty(len(stamps), np.int64)
    if not len(stamps):
        return joined, 0
    end = 0.0
    for first, stop in pairwise([0, *joins, len(stamps)]):
        recording = slice(first, stop)
        own_stamps = stamps[recording]
        if noise_ticks is not None:
            own_stamps = _without_jitter(own_stamps, lengths[recording], noise_ticks)
        joined[recording] = np.rint(own_stamps - own_stamps.min() + end)
        end = (joined[recording] + lengths[recording]).max()
    return joined, round(end)


def _without_jitter(stamps: np.ndarray, lengths: np.ndarray, noise_ticks: float) -> np.ndarray:
    """Return stamps at which each packet starts as the one before it ends. Only jumps over `noise_ticks` are kept."""
    elapsed = np.cumsum(lengths) - lengths
    lags = stamps - elapsed  # how much later each stamp is than the lengths before it add up to

    # A stamp that went to the wrong packet is too late, which makes a brief spike in the lags. To remove such spikes,
    # each lag is replaced by the minimum over itself and the packets that follow it closely.
    lag_near_end = lags[-_MOST_PACKETS_PER_STAMP:][0]
    padded_lags = np.append(lags, np.full(_MOST_PACKETS_PER_STAMP, lag_near_end))
    lasting_lags = sliding_window_view(padded_lags, _MOST_PACKETS_PER_STAMP + 1).min(axis=1)

    def next_lag(current: float, measured: float) -> float:
        return measured if abs(measured - current) > noise_ticks else current

    return elapsed + list(accumulate(lasting_lags.tolist(), next_lag))


def _corrupt_packets(is_flagged: np.ndarray, keyframes: np.ndarray) -> frozenset[int]:
    """Return the numbers of the damaged packets, given which packets the demuxer flagged."""
    # The demuxer's flag arrives one packet early.
    last_number = len(is_flagged) - 1
    numbers = np.minimum(np.flatnonzero(is_flagged) + 1, last_number)
    # The demuxer also flags every join. So a packet just before a keyframe is left out, for the decoder to judge.
    return frozenset(np.setdiff1d(numbers, keyframes - 1).tolist())
