"""Play a video forward from the start of a span, seeking only where that is quicker than decoding.

A span is a stretch of a recording. Annotations cut a long recording into many spans, which often touch or overlap.
They can share one `Playback`, so that the recording is decoded about once, and not from a keyframe for each span.
The packets come from a sweep, which is one pass through the file. They are hashed into a digest, which identifies
the footage that a span was decoded from.

Times that are called `seconds` count from the video's first frame. Those called `time` are on the file's own clock.
"""

import hashlib
import math
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import chain, dropwhile, islice
from typing import NamedTuple

import av

from signreel.errors import ClipRejected, Reason
from signreel.media.clock import unrounded
from signreel.media.decoder import Decoded, Decoder
from signreel.media.display import Display, deinterlaced, frame_bytes
from signreel.media.frames import CACHE_BYTES, Span
from signreel.media.sweep import Sweep, open_sweep

_SEEK_SECONDS = 0.5  # decoding this much of a video costs about as much as a seek
_JUST_BEFORE_SECONDS = 1e-5  # shorter than the interval between any two frames


class TimedPacket(NamedTuple):
    """A packet that has gone into the decoder, with its seconds from the video's first frame."""

    seconds: float
    coded: av.Packet
    is_damaged: bool


class DecodingStep(NamedTuple):
    """One frame, and the packets that went into the decoder since the last. Steps past the end have no frame."""

    packets: list[TimedPacket]
    decoded: Decoded | None = None
    seconds: float = math.inf

    @property
    def held_bytes(self) -> int:
        """The memory that the frame's pixels take."""
        return frame_bytes(self.decoded.frame) if self.decoded else 0


class Playing(NamedTuple):
    """A video that has been positioned at a span's start, ready to be read."""

    steps: Iterator[DecodingStep]  # they start at the span's first frame or earlier; empty steps follow the end
    digest: "hashlib._Hash"  # the SHA-256 of the packets from the last keyframe up to the first step
    decoder: Decoder
    display: Display


class _Playhead:
    """An open decoder at some place in a video. It can only go forward.

    A shared playhead remembers its latest steps, so that a span which overlaps the previous span can reuse its frames.
    """

    def __init__(
        self,
        files: ExitStack,
        decoder: Decoder,
        frames: Iterator[Decoded],
        *,
        origin: Fraction,
        display: Display,
        passed_seconds: float,
        is_shared: bool,
    ) -> None:
        self.decoder = decoder
        self.origin = origin  # the time of the video's first frame
        self.display = display
        self.is_open = True
        self._files = files
        self._frames = frames
        self._is_shared = is_shared
        self._passed_seconds = passed_seconds  # the frames up to and including this time are no longer available
        self._reached_seconds = max(passed_seconds, 0)  # decoding has got this far
        self._remembered: deque[DecodingStep] = deque()
        self._remembered_bytes = 0
        # When a step is forgotten, its packets are added to the digest. But packets are decoded ahead of their frames,
        # so a packet waits in the queue until its own frame has been forgotten too.
        self._digest = hashlib.sha256()
        self._waiting_packets: deque[TimedPacket] = deque()

    def close(self) -> None:
        self.is_open = False
        self._remembered.clear()
        self._files.close()

    def can_reach(self, seconds: float) -> bool:
        """Return whether every frame from `seconds` on is still available."""
        return self.is_open and not Span(seconds).has_begun(self._passed_seconds)

    def is_near(self, seconds: float) -> bool:
        """Return whether decoding on to `seconds` costs no more than a seek would."""
        keyframe_time = self.decoder.sweep.keyframe_before(self.origin + Fraction(seconds))
        landing_seconds = seconds if keyframe_time is None else keyframe_time - self.origin
        return landing_seconds <= self._reached_seconds + _SEEK_SECONDS

    def wind_to(self, span: Span) -> Playing:
        """Advance to the span's first frame. An unshared playhead stays put, so the caller skips any earlier steps."""
        if self._is_shared:
            self._forget_all_before(span)
        ready = list(self._remembered) or [self._advance()]
        ready[0] = ready[0]._replace(packets=[*self._waiting_packets, *ready[0].packets])
        return Playing(chain(ready, self._new_steps()), self._digest.copy(), self.decoder, self.display)

    def _forget_all_before(self, span: Span) -> None:
        """Decode and forget steps until the oldest that is remembered is the span's first."""
        while True:
            if not self._remembered:
                self._advance()
            if span.has_begun(self._remembered[0].seconds):
                return
            self._forget_oldest()

    def _new_steps(self) -> Iterator[DecodingStep]:
        while True:
            while self._remembered_bytes > CACHE_BYTES:
                self._forget_oldest()
            yield self._advance()

    def _advance(self) -> DecodingStep:
        """Decode the next frame."""
        try:
            decoded = next(self._frames, None)
        except BaseException:
            self.close()  # the frames' generator has died, and the next span would mistake that for the video's end
            raise
        fed = self.decoder.take_fed_packets()
        packets = [TimedPacket(self._seconds_at(time), coded, is_damaged) for time, coded, is_damaged in fed]
        step = DecodingStep(packets, decoded, self._seconds_at(decoded.time)) if decoded else DecodingStep(packets)
        if self._is_shared:
            self._remembered.append(step)
            self._remembered_bytes += step.held_bytes
            self._reached_seconds = step.seconds
        return step

    def _forget_oldest(self) -> None:
        step = self._remembered.popleft()
        self._remembered_bytes -= step.held_bytes
        self._passed_seconds = step.seconds
        self._waiting_packets += step.packets
        while self._waiting_packets and self._waiting_packets[0].seconds <= step.seconds:
            coded = self._waiting_packets.popleft().coded
            if coded.is_keyframe:
                self._digest = hashlib.sha256()
            self._digest.update(coded)

    def _seconds_at(self, time: Fraction) -> float:
        return unrounded(time, self.origin, self.decoder.sweep.rate)


class Playback:
    """Plays spans of one video, and is quickest if they come in time order.

    A span gets the same frames and the same digest whichever spans came before it. The file is opened for the first
    span, and stays open until `close`.
    """

    def __init__(self, location: str, *, is_shared: bool = True) -> None:
        self.location = location
        self.is_busy = False  # whether a span is being played, so that another cannot be
        self._is_shared = is_shared
        self._playhead: _Playhead | None = None

    @property
    def sweep(self) -> Sweep | None:
        """The sweep that is being decoded, or None while the file is not open."""
        if self._playhead and self._playhead.is_open:
            return self._playhead.decoder.sweep
        return None

    def close(self) -> None:
        """Close the file and drop the remembered frames. A later span would open the file again."""
        if self._playhead:
            self._playhead.close()

    @contextmanager
    def playing(self, span: Span) -> Iterator[Playing]:
        """Position the video at `span`, and set `is_busy` until the block ends. May raise ClipRejected."""
        playing = self._playhead_before(span.start or 0).wind_to(span)
        self.is_busy = True
        try:
            yield playing
        finally:
            self.is_busy = False

    def _playhead_before(self, seconds: float) -> _Playhead:
        """Return the playhead that reaches `seconds` soonest: the current one, or one after a seek or a rewind."""
        current = self._playhead or self._rewind()
        can_go_on = current.can_reach(seconds)
        if can_go_on and current.is_near(seconds):
            return current
        if after_seek := self._seek(Fraction(seconds), current.origin, current.display):
            return after_seek
        return current if can_go_on else self._rewind()

    def _rewind(self) -> _Playhead:
        """Open the video at its first frame, which sets where its clock starts and how it is shown."""
        with ExitStack() as files:
            sweep = files.enter_context(open_sweep(self.location))
            decoder = Decoder(sweep)
            frames = decoder.frames(sweep.packets())
            first = next(frames, None)
            if first is None:
                cause = decoder.break_off or decoder.damage or "the stream is empty"
                raise ClipRejected(Reason.UNREADABLE, f"no frame decodes: {cause}")
            frames = deinterlaced(chain([first], frames))
            return self._replace_playhead(files, decoder, frames, first.time, Display(first), -math.inf)

    def _seek(self, seconds: Fraction, origin: Fraction, display: Display) -> _Playhead | None:
        """Open the video at an undamaged keyframe at or before `seconds`, or return None if no seek finds one.

        A seek may land late or on damage, so each attempt is checked, and the next attempt aims further back.
        """
        lead_seconds = 0
        while lead_seconds < seconds:
            with ExitStack() as files:
                sweep = files.enter_context(open_sweep(self.location))
                try:
                    packets = sweep.packets_from(origin + seconds - lead_seconds)
                except (av.FFmpegError, OverflowError):
                    return None
                decoder = Decoder(sweep)
                frames = _from_intact_keyframe(decoder.frames(packets), latest_time=origin + seconds)
                first = next(frames, None)
                if first and first.time <= origin + seconds:
                    passed_seconds = unrounded(first.time, origin, sweep.rate) - _JUST_BEFORE_SECONDS
                    frames = chain([first], frames)
                    return self._replace_playhead(files, decoder, frames, origin, display, passed_seconds)
            lead_seconds = max(2 * lead_seconds, 1)
        return None

    def _replace_playhead(
        self,
        files: ExitStack,
        decoder: Decoder,
        frames: Iterator[Decoded],
        origin: Fraction,
        display: Display,
        passed_seconds: float,
    ) -> _Playhead:
        """Close the current playhead, and go on with a new one, which takes over the open `files`."""
        self.close()
        self._playhead = _Playhead(
            files.pop_all(),
            decoder,
            frames,
            origin=origin,
            display=display,
            passed_seconds=passed_seconds,
            is_shared=self._is_shared,
        )
        return self._playhead


def _from_intact_keyframe(frames: Iterator[Decoded], latest_time: Fraction) -> Iterator[Decoded]:
    """Return the `frames` after a seek, deinterlaced, from the first that looks just as it would without the seek.

    No frames are returned if the first keyframe is damaged or comes after `latest_time`.
    """
    frames = dropwhile(lambda decoded: not decoded.frame.key_frame, frames)
    keyframe = next(frames, None)
    if keyframe is None or keyframe.time > latest_time or keyframe.is_damaged:
        return iter(())
    # Deinterlacing a frame needs the frame before it, which the keyframe lacks.
    frames_to_skip = 1 if keyframe.frame.interlaced_frame else 0
    return islice(deinterlaced(chain([keyframe], frames)), frames_to_skip, None)
