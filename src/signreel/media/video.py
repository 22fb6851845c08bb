"""Reads a span of a video file, frame-exact and at the cost of the span, and writes frames as a video."""

import hashlib
import io
import math
import posixpath
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, nullcontext, suppress
from fractions import Fraction
from itertools import chain, islice, pairwise

import av
import numpy as np

from signreel.errors import ClipRejected, Reason
from signreel.media.clock import unrounded
from signreel.media.display import VideoFrame
from signreel.media.frames import MAX_FRAMES, WHOLE, Frame, Reader, Span
from signreel.media.playback import Playback, Step
from signreel.media.sweep import open_sweep

# .m4a is here so that a download that lost its picture is reported rather than passed over.
EXTENSIONS = """
    .3g2 .3gp .asf .avi .dv .f4v .flv .gif .h264 .h265 .hevc .m2ts .m2v .m4a .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf
    .ogv .qt .rm .rmvb .swf .ts .vob .webm .wmv .y4m
""".split()
_FIRST_PACKETS = 17  # the first frame that is shown is among them


def without_video_extension(path: str) -> str:
    """A frame folder's name may hold a dot, and stays whole."""
    stem, extension = posixpath.splitext(path)
    return stem if extension.lower() in EXTENSIONS else path


class VideoReader(Reader):
    def __init__(self, location: str, span: Span = WHOLE, playback: Playback | None = None) -> None:
        """`playback` is a decoder of the same file, which other spans share."""
        self._location, self.span, self._shared = location, span, playback

    def extent(self) -> tuple[int, float]:
        shared = self._shared if self._shared and self._shared.is_open and self.span.end else None
        with nullcontext(shared.decoder.sweep) if shared else open_sweep(self._location) as sweep:
            duration, rate = sweep.seconds, float(sweep.rate)
            if duration <= 0 and self.span.end is not None:
                duration = self.span.end
            # Headers lie, so none gets a whole video refused. Packets are quick to count.
            if duration <= 0 or (self.span == WHOLE and duration * rate > MAX_FRAMES):
                shown = (packet for packet in sweep.demux() if not packet.is_discard)
                count = sum(1 for _ in islice(shown, 10 * MAX_FRAMES))
                duration, rate = (duration, count / duration) if duration > 0 else (count / rate, rate)
        seconds = self.span.length_within(duration)
        return round(seconds * rate), seconds

    def read(self) -> Generator[Frame]:
        with ExitStack() as opened:
            if not (playback := self._shared) or playback.is_busy:
                playback = opened.enter_context(closing(Playback(self._location, is_shared=False)))
            yield from self._cut(playback, opened.enter_context(closing(playback.steps(self.span))))

    def _cut(self, playback: Playback, steps: Iterator[Step]) -> Iterator[Frame]:
        span, first = self.span, next(steps)
        decoder, display, digest = playback.decoder, playback.display, playback.digest.copy()
        times, rate, self.damaged = [], float(decoder.sweep.rate), False
        for fed, decoded, seconds in chain([first], steps):
            for at, packet, is_damaged in fed:
                # The hash runs from the span's keyframe to its end, wherever the decoder began or stopped.
                if packet.is_keyframe and span.start and span.start > 0 and Span(at).has_begun(span.start):
                    digest = hashlib.sha256()
                if not span.has_ended(at):
                    digest.update(packet)
                self.damaged |= is_damaged and at >= 0 and span.holds(at)
            if decoded is None or span.has_ended(seconds):
                break
            if span.has_begun(seconds):
                times.append(seconds)
                self.damaged |= decoded.is_damaged
                last_seconds = max(float((decoded.frame.duration or 0) * decoder.sweep.time_base), 1 / rate)
                yield VideoFrame(decoded, display, seconds)
        is_complete = decoded is not None
        breaks_off = decoder.break_off is not None and not is_complete
        if not times and breaks_off:
            raise ClipRejected(Reason.UNREADABLE, f"the file breaks off before the span: {decoder.break_off}")
        if not times:
            raise ClipRejected(Reason.UNREADABLE, "damage took all its frames") if self.damaged else span.emptiness()
        self.sha256, self.frame_rate = digest.hexdigest(), _rate_of(times, rate)
        end, lost = times[-1] + last_seconds, 0.0
        if self.damaged:  # in sound video, a gap is a pause
            edges = [max(span.start or 0, 0), *times, span.end if is_complete and span.end else end]
            lost = sum(gap - 1 / rate for a, b in pairwise(edges) if (gap := b - a) > 1.5 / rate)
        self.footage_end = math.inf if is_complete else end
        self.truncated = span.check_lack(self.footage_end, rate, lost) or (breaks_off and not span.lacks_only_pad(end))


def measure(location: str) -> tuple[float, float]:
    """A video's seconds and its stated rate. Headers lie and sound may run on, so the last packets are read."""
    with open_sweep(location) as sweep:
        stamps = (each.stamp for each in sweep.packets if not each.coded.is_discard)
        if (first := min(islice(stamps, _FIRST_PACKETS), default=None)) is None:
            raise ClipRejected(Reason.UNREADABLE, "the stream is empty")
        near_end = first * sweep.time_base + Fraction(sweep.seconds) - 1
    for start in (near_end, None):
        with open_sweep(location) as sweep, suppress(av.FFmpegError, OverflowError):
            if start is not None and start > first * sweep.time_base:
                sweep.seek(start)
            if stamps_left := [each.stamp for each in sweep.packets if not each.coded.is_discard]:
                end = max(stamps_left) * sweep.time_base + 1 / sweep.rate
                return unrounded(end, first * sweep.time_base, sweep.rate), float(sweep.rate)
    raise ClipRejected(Reason.UNREADABLE, "its last frame cannot be found")


def _rate_of(times: list[float], stated: float) -> float:
    measured = (len(times) - 1) / (times[-1] - times[0]) if times[-1] > times[0] else stated
    # Timestamps are rounded, so the stated rate is the more exact where the two agree.
    return stated if math.isclose(measured, stated, rel_tol=0.02) else measured


def encode_video(frames: Iterable[np.ndarray], frame_rate: int, *, crf: int = 20) -> bytes:
    """(H, W, 3) uint8 RGB frames, with even sides, as an MP4 file. The same frames give the same bytes."""
    frames = iter(frames)
    first, file = next(frames), io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", frame_rate, {"crf": str(crf), "preset": "veryfast"})
        stream.height, stream.width = first.shape[:2]
        stream.pix_fmt, stream.thread_count = "yuv420p", 1
        stream.codec_context.colorspace = 6  # BT.601, which is what PyAV converts RGB with
        for frame in chain([first], frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))
        container.mux(stream.encode())
    return file.getvalue()
