"""A decoder that goes forward through one video, and may serve several spans of it in time order."""

import hashlib
import math
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import chain, dropwhile, islice
from typing import NamedTuple

import av

from signreel.errors import ClipRejected, Reason
from signreel.media.clock import unrounded
from signreel.media.decoder import Decoded, Decoder
from signreel.media.display import Display, deinterlaced
from signreel.media.frames import CACHE_BYTES, Span
from signreel.media.sweep import open_sweep

_SEEK_SECONDS = 0.5  # decoding this much costs about what a seek does
_BETWEEN_FRAMES_SECONDS = 1e-5


class Fed(NamedTuple):
    seconds: float
    packet: av.Packet
    is_damaged: bool


class Step(NamedTuple):
    fed: list[Fed]  # the packets that went into the decoder since the last step
    decoded: Decoded | None = None  # None at the video's end
    seconds: float = math.inf


class Playback:
    """A span gets the same frames and packets from it, whichever spans came before."""

    decoder: Decoder
    display: Display

    def __init__(self, location: str, *, is_shared: bool = True) -> None:
        self.location, self._is_shared = location, is_shared
        self.is_busy = self.is_open = False
        self._files = ExitStack()
        self._origin: Fraction | None = None  # the first frame's time
        self._recent: deque[Step] = deque()  # for a span that overlaps the one before

    def close(self) -> None:
        self.is_open = False
        self._recent.clear()
        self._files.close()

    def _seconds_at(self, time: Fraction) -> float:
        return unrounded(time, self._origin or Fraction(0), self.decoder.sweep.rate)

    def _take(self, files: ExitStack, decoder: Decoder, frames: Iterator[Decoded], passed: float) -> None:
        self.close()
        self._files, self.decoder, self._frames, self.is_open = files.pop_all(), decoder, frames, True
        self._passed = passed  # no frame up to this time can be given any more
        self._reached, self._recent_bytes = max(passed, 0), 0
        # Of the steps that were passed: the hash from the last keyframe on, and the packets of frames still to come.
        self.digest, self._early = hashlib.sha256(), deque[Fed]()

    def _rewind(self) -> None:
        with ExitStack() as files:
            decoder = Decoder(files.enter_context(open_sweep(self.location)))
            if (first := next(frames := decoder.frames(), None)) is None:
                cause = decoder.break_off or decoder.damage or "the stream is empty"
                raise ClipRejected(Reason.UNREADABLE, f"no frame decodes: {cause}")
            self.display, self._origin = Display(first), first.time
            self._take(files, decoder, deinterlaced(chain([first], frames)), -math.inf)

    def _land(self, origin: Fraction, start: Fraction) -> bool:
        """On a sound keyframe before `start`. A seek may land late, so each is checked."""
        lead = 0
        while start > lead:
            with ExitStack() as files:
                sweep = files.enter_context(open_sweep(self.location))
                try:
                    sweep.seek(origin + start - lead)
                except (av.FFmpegError, OverflowError):
                    return False
                decoder = Decoder(sweep)
                decoded = dropwhile(lambda each: not each.frame.key_frame, decoder.frames())
                if (first := next(decoded, None)) and first.time <= origin + start and not first.is_damaged:
                    # Deinterlacing needs the frame before, which the first one lacks.
                    frames = islice(deinterlaced(chain([first], decoded)), int(first.frame.interlaced_frame), None)
                    if (first := next(frames, None)) and first.time <= origin + start:
                        passed = self._seconds_at(first.time) - _BETWEEN_FRAMES_SECONDS
                        self._take(files, decoder, chain([first], frames), passed)
                        return True
            lead = max(2 * lead, 1)
        return False

    def _go_to(self, span: Span) -> None:
        if self._origin is None:
            self._rewind()
        assert self._origin is not None
        start = Fraction(span.start or 0)
        can_go_on = self.is_open and not Span(float(start)).has_begun(self._passed)
        if can_go_on:
            keyframe = self.decoder.sweep.keyframe_before(self._origin + start)
            if (start if keyframe is None else keyframe - self._origin) <= self._reached + _SEEK_SECONDS:
                return
        if not self._land(self._origin, start) and not can_go_on:
            self._rewind()

    def _forget_oldest(self) -> None:
        step = self._recent.popleft()
        self._passed, self._recent_bytes = step.seconds, self._recent_bytes - _held_bytes(step)
        self._early += step.fed
        while self._early and self._early[0].seconds <= step.seconds:
            if (packet := self._early.popleft().packet).is_keyframe:
                self.digest = hashlib.sha256()
            self.digest.update(packet)

    def _advance(self) -> Step:
        try:
            decoded = next(self._frames, None)
        except BaseException:
            self.close()
            raise
        fed = [Fed(self._seconds_at(time), packet, is_damaged) for time, packet, is_damaged in self.decoder.fed]
        self.decoder.fed.clear()
        step = Step(fed, decoded, self._seconds_at(decoded.time)) if decoded else Step(fed)
        if self._is_shared:
            self._recent.append(step)
            self._reached, self._recent_bytes = step.seconds, self._recent_bytes + _held_bytes(step)
        return step

    def steps(self, span: Span) -> Generator[Step]:
        """From the span's first frame or earlier. `digest`, as it is at the first step, has the packets before."""
        self._go_to(span)
        while self._is_shared and not (self._recent and span.has_begun(self._recent[0].seconds)):
            self._forget_oldest() if self._recent else self._advance()
        first, *others = self._recent or [self._advance()]
        self.is_busy = True
        try:
            yield first._replace(fed=[*self._early, *first.fed])
            yield from others
            while True:
                while self._recent_bytes > CACHE_BYTES:
                    self._forget_oldest()
                yield self._advance()
        finally:
            self.is_busy = False


def _held_bytes(step: Step) -> int:
    return sum(plane.buffer_size for plane in step.decoded.frame.planes) if step.decoded else 0
