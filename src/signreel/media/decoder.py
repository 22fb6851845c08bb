"""Decode a video's packets into frames with rising times. As in a player, decoding goes on after damage.

A sweep is one pass through a file's packets. A stamp is a time stamp in ticks of the video stream's clock. A file
"breaks off" if it ends before it should, as after an interrupted download.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, pairwise, takewhile
from typing import NamedTuple

import av

from signreel.media.clock import StampSorter
from signreel.media.sweep import Packet, Sweep, cause_of

GAP_FRAMES = 1.5  # two frames that are more than this many frame durations apart have a gap between them

_REPEAT_STEP_SECONDS = Fraction(1, 10_000)  # a frame whose time does not rise is put this long after the last one
_RESET_SECONDS = 1  # a clock that goes back by more than this was reset

_Picture = tuple[av.VideoFrame, Fraction]  # a frame and its pixel aspect ratio
_StampedPictures = Iterator[tuple[int, _Picture]]


class Decoded(NamedTuple):
    """One frame as it is stored, with what is needed to show it."""

    time: Fraction  # in seconds on the recording's clock, which need not start at 0
    frame: av.VideoFrame
    pixel_aspect: Fraction  # the width of a stored pixel over its height
    is_damaged: bool  # whether this frame, or any other since the last keyframe, is corrupt


class FedPacket(NamedTuple):
    """A packet that has gone into the decoder."""

    time: Fraction  # in seconds on the recording's clock
    coded: av.Packet
    is_damaged: bool  # whether this packet, or any other since the last keyframe, was faulty or failed to decode


class Decoder:
    """Decodes the packets of one sweep, and keeps track of what is wrong with them."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep = sweep
        self.damage: str | None = None  # what has gone wrong since the last keyframe, if anything
        self.break_off: str | None = None  # why the file ends too early; None until decoding reaches such an end
        self._codec = sweep.stream.codec_context
        self._sorter = StampSorter[_Picture]()
        self._fed: list[FedPacket] = []
        self._last_stamp = 0  # the stamp of the latest frame to come out of the codec
        self._container_aspect = sweep.stream.sample_aspect_ratio or 1
        self._first_codec_aspect = self._codec.sample_aspect_ratio or 1
        # The codec reports the aspect ratio of the packet that has just gone in, so it is kept until its frame is out.
        self._aspect_by_stamp: dict[int, Fraction] = {}

    def frames(self, packets: Iterable[Packet]) -> Iterator[Decoded]:
        """Yield the frames of the sweep's `packets` in the order in which they are shown. No two have the same time."""
        previous_time: Fraction | None = None
        is_damaged = False
        for stamp, (frame, pixel_aspect) in self._pictures(packets):
            time = stamp * self.sweep.time_base
            if previous_time is not None and time <= previous_time:
                was_reset = time < previous_time - _RESET_SECONDS
                step = 1 / self.sweep.rate if was_reset else _REPEAT_STEP_SECONDS
                time = previous_time + step
            previous_time = time
            is_damaged = frame.is_corrupt or (is_damaged and not frame.key_frame)
            yield Decoded(time, frame, pixel_aspect, is_damaged)

    def take_fed_packets(self) -> list[FedPacket]:
        """Return the packets that have gone into the decoder since the last call, and forget them."""
        fed = self._fed
        self._fed = []
        return fed

    def _pictures(self, packets: Iterable[Packet]) -> _StampedPictures:
        """Feed all the packets to the codec, and yield the pictures that come out with their stamps."""
        for packet, next_packet in pairwise(chain(packets, [None])):
            assert packet
            if packet.is_join and packet.coded.is_keyframe:
                # Another recording was appended here, and its frames must not be predicted from the previous one's.
                yield from self._stamped(self._held_back_frames())
                self._codec.flush_buffers()
            if next_packet:
                yield from self._stamped(self._feed(packet))
            else:
                yield from self._finish(packet)
        yield from self._sorter.drain()

    def _stamped(self, frames: list[av.VideoFrame]) -> _StampedPictures:
        """Hand frames from the codec to the sorter, and yield the pictures whose stamps are now certain."""
        for frame in frames:
            stamp = self._last_stamp + self.sweep.frame_ticks if frame.pts is None else frame.pts
            self._last_stamp = stamp
            pixel_aspect = self._aspect_by_stamp.pop(stamp, None) or self._pixel_aspect()
            yield from self._sorter.push(stamp, (frame, pixel_aspect))

    def _pixel_aspect(self) -> Fraction:
        """Return the pixel aspect ratio: the container's, unless the codec reports that it has changed mid-stream."""
        codec_aspect = self._codec.sample_aspect_ratio or 1
        has_changed = codec_aspect != self._first_codec_aspect
        return Fraction(codec_aspect if has_changed else self._container_aspect)

    def _decode(self, coded: av.Packet | None) -> tuple[list[av.VideoFrame], str | None]:
        """Give the codec one packet. Return the frames that come out, and the error's text if decoding failed."""
        with av.logging.Capture() as logs:
            try:
                return self.sweep.stream.decode(coded), None
            except av.FFmpegError as error:
                return [], cause_of(error, logs)

    def _held_back_frames(self) -> list[av.VideoFrame]:
        """Tell the codec that its input has ended, and return the frames that it was holding back to reorder."""
        frames, _ = self._decode(None)
        return frames

    def _feed(self, packet: Packet) -> list[av.VideoFrame]:
        """Decode one packet, note any damage, and return the frames that come out."""
        coded = packet.coded
        coded.pts = packet.stamp
        frames, failure = self._decode(coded)

        lasting_damage = None if coded.is_keyframe else self.damage
        self.damage = packet.fault or failure or lasting_damage
        self._fed.append(FedPacket(packet.stamp * self.sweep.time_base, coded, self.damage is not None))
        self._aspect_by_stamp[packet.stamp] = self._pixel_aspect()
        if self._codec.has_b_frames and not coded.is_discard:
            self._sorter.expect(packet.stamp)
        return frames

    def _finish(self, last: Packet) -> _StampedPictures:
        """Decode the last packet, find out whether the file breaks off there, and yield the remaining pictures."""
        was_damaged = bool(self.damage)
        self.damage = None
        frames = [] if last.fault else self._feed(last)
        held_back = self._held_back_frames()

        self.break_off = self.sweep.complaint or last.fault or self.damage
        if not self.break_off and not was_damaged and any(frame.is_corrupt for frame in frames + held_back):
            self.break_off = "it ends in a frame"
        if not self.break_off:
            yield from self._stamped(frames + held_back)
            return
        if self.damage:
            self._fed.pop()  # the last packet failed because it was cut short, which is no damage to the clip
        yield from self._before_break(frames, held_back)

    def _before_break(self, frames: list[av.VideoFrame], held_back: list[av.VideoFrame]) -> _StampedPictures:
        """Yield the last pictures of a file that breaks off, but stop at the first that is corrupt or follows a gap."""
        intact = list(takewhile(lambda frame: not frame.is_corrupt, frames + held_back))
        yield from self._stamped(intact[: len(frames)])

        # Lost frames may belong before a frame that was held back. Such a gap shows only if the stamps are reliable.
        if not self._sorter.stamps_are_sound:
            return
        for frame in intact[len(frames) :]:
            if (frame.pts or 0) > self._last_stamp + GAP_FRAMES * self.sweep.frame_ticks:
                return
            yield from self._stamped([frame])
