"""A sweep's packets as frames in order. Like a player, it goes on after damage."""

from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, pairwise, takewhile
from typing import NamedTuple

import av

from signreel.media.clock import StampSorter
from signreel.media.sweep import Packet, Sweep, cause_of

_LEAST_GAP_SECONDS = Fraction(1, 10_000)

_Stamped = Iterator[tuple[int, tuple[av.VideoFrame, Fraction]]]


class Decoded(NamedTuple):
    time: Fraction  # on the recording's clock
    frame: av.VideoFrame
    pixel_aspect: Fraction
    is_damaged: bool  # itself, or by leaning on a frame that is


class Decoder:
    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self.fed: deque[tuple[Fraction, av.Packet, bool]] = deque()  # with times and damage, for the caller to empty
        self.damage: str | None = None  # its cause, until the next keyframe
        self.break_off: str | None = None  # its cause, once the end is reached
        self._codec = sweep.stream.codec_context
        self._sorter = StampSorter[tuple[av.VideoFrame, Fraction]]()
        self._first_aspect, self._stated_aspect = self._codec.sample_aspect_ratio, sweep.stream.sample_aspect_ratio
        self._aspects: dict[int, Fraction] = {}  # by stamp, since frames come out later than their packets go in
        self._last_stamp = 0

    def frames(self) -> Iterator[Decoded]:
        """No two have the same time."""
        previous: Fraction | None = None
        is_damaged = False
        for stamp, (frame, pixel_aspect) in self._in_order():
            time = stamp * self.sweep.time_base
            if previous is not None and time <= previous:  # a repeated stamp, or a clock that was reset
                time = previous + (1 / self.sweep.rate if time < previous - 1 else _LEAST_GAP_SECONDS)
            previous, is_damaged = time, frame.is_corrupt or (is_damaged and not frame.key_frame)
            yield Decoded(time, frame, pixel_aspect, is_damaged)

    def _in_order(self) -> _Stamped:
        for packet, following in pairwise(chain(self.sweep.packets, [None])):
            assert packet
            if packet.is_join and packet.coded.is_keyframe:  # nothing of one recording may lean on another
                yield from self._sorted(self._decode(None)[0])
                self._codec.flush_buffers()
            yield from self._sorted(self._feed(packet)) if following else self._finish(packet)
        yield from self._sorter.drain()

    def _sorted(self, frames: list[av.VideoFrame]) -> _Stamped:
        for frame in frames:
            self._last_stamp = self._last_stamp + self.sweep.frame_ticks if frame.pts is None else frame.pts
            aspect = self._aspects.pop(self._last_stamp, None) or self._pixel_aspect()
            yield from self._sorter.push(self._last_stamp, (frame, aspect))

    def _pixel_aspect(self) -> Fraction:
        """A container's word beats the codec's, but only the codec can tell of a change."""
        now = self._codec.sample_aspect_ratio or 1
        return Fraction((self._stated_aspect or 1) if now == (self._first_aspect or 1) else now)

    def _decode(self, packet: av.Packet | None) -> tuple[list[av.VideoFrame], str | None]:
        with av.logging.Capture() as logs:
            try:
                return self.sweep.stream.decode(packet), None
            except av.FFmpegError as error:
                return [], cause_of(error, logs)

    def _feed(self, packet: Packet) -> list[av.VideoFrame]:
        coded, coded.pts = packet.coded, packet.stamp
        frames, failure = self._decode(coded)
        self.damage = packet.fault or failure or (None if coded.is_keyframe else self.damage)
        self.fed.append((packet.stamp * self.sweep.time_base, coded, self.damage is not None))
        self._aspects[packet.stamp] = self._pixel_aspect()
        if self._codec.has_b_frames and not coded.is_discard:
            self._sorter.expect(packet.stamp)
        return frames

    def _finish(self, last: Packet) -> _Stamped:
        """Of a file that breaks off, only the sound frames: what was cut short is not worth patching up."""
        earlier, self.damage = self.damage, None
        frames = [] if last.fault else self._feed(last)
        held = self._decode(None)[0]
        is_cut = any(frame.is_corrupt for frame in frames + held) and not earlier
        self.break_off = self.sweep.complaint or last.fault or self.damage or ("it ends in a frame" if is_cut else None)
        if not self.break_off:
            yield from self._sorted(frames + held)
            return
        if self.damage:
            self.fed.pop()
        sound = list(takewhile(lambda frame: not frame.is_corrupt, frames + held))
        yield from self._sorted(sound[: len(frames)])
        # Frames that the decoder held back may be shown after some that were lost, and only sound stamps can tell.
        for frame in sound[len(frames) :] if self._sorter.are_sound else ():
            if (frame.pts or 0) > self._last_stamp + 1.5 * self.sweep.frame_ticks:
                return
            yield from self._sorted([frame])
