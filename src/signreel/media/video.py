"""Reads a span of a video file, frame-exact and at the cost of the span, and writes frames as a video."""

import hashlib
import io
import math
import posixpath
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from fractions import Fraction
from itertools import chain, dropwhile, islice, pairwise

import av
import numpy as np

from signreel.errors import ClipRejected, Reason
from signreel.media.clock import unrounded
from signreel.media.decoder import Decoded, Decoder
from signreel.media.display import Display, VideoFrame, deinterlaced
from signreel.media.frames import MAX_FRAMES, WHOLE, Frame, Reader, Span
from signreel.media.sweep import open_sweep

# .m4a is here so that a download that lost its picture is reported rather than passed over.
EXTENSIONS = """
    .3g2 .3gp .asf .avi .dv .f4v .flv .gif .h264 .h265 .hevc .m2ts .m2v .m4a .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf
    .ogv .qt .rm .rmvb .swf .ts .vob .webm .wmv .y4m
""".split()


def without_video_extension(path: str) -> str:
    """A frame folder's name may hold a dot, and stays whole."""
    stem, extension = posixpath.splitext(path)
    return stem if extension.lower() in EXTENSIONS else path


class VideoReader(Reader):
    def __init__(self, location: str, span: Span = WHOLE) -> None:
        self._location, self.span = location, span

    def extent(self) -> tuple[int, float]:
        with open_sweep(self._location) as sweep:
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
        with open_sweep(self._location) as sweep:
            decoder = Decoder(sweep)
            frames = decoder.frames()
            if (first := next(frames, None)) is None:
                cause = decoder.break_off or decoder.damage or "the stream is empty"
                raise ClipRejected(Reason.UNREADABLE, f"no frame decodes: {cause}")
            with closing(self._landings(first.time)) as landings:
                decoder, frames = next(landings, (decoder, deinterlaced(chain([first], frames))))
                yield from self._cut(decoder, frames, first.time, Display(first))

    def _landings(self, origin: Fraction) -> Generator[tuple[Decoder, Iterator[Decoded]]]:
        """Decoders that start on a sound keyframe before the span. A seek may land late, so each is checked."""
        start, lead = Fraction(self.span.start or 0), 0
        while start > lead:
            with open_sweep(self._location) as sweep:
                try:
                    sweep.seek(origin + start - lead)
                except (av.FFmpegError, OverflowError):
                    return
                decoder = Decoder(sweep)
                decoded = dropwhile(lambda each: not each.frame.key_frame, decoder.frames())
                if (first := next(decoded, None)) and first.time <= origin + start and not first.is_damaged:
                    # Deinterlacing needs the frame before, which the first one lacks.
                    frames = islice(deinterlaced(chain([first], decoded)), int(first.frame.interlaced_frame), None)
                    if (first := next(frames, None)) and first.time <= origin + start:
                        yield decoder, chain([first], frames)
            lead = max(2 * lead, 1)

    def _cut(self, decoder: Decoder, frames: Iterator[Decoded], origin: Fraction, display: Display) -> Iterator[Frame]:
        span, rate, digest = self.span, decoder.sweep.rate, hashlib.sha256()
        times, is_complete, self.damaged = [], False, False

        def seconds_at(time: Fraction) -> float:
            return float(unrounded(time - origin, rate))

        def note_packets() -> None:
            """The hash runs from the span's keyframe to its end, wherever the decoder began or stopped."""
            nonlocal digest
            while decoder.fed:
                time, packet, is_damaged = decoder.fed.popleft()
                seconds = seconds_at(time)
                if packet.is_keyframe and span.start and Span(seconds).has_begun(span.start):
                    digest = hashlib.sha256()
                if not span.has_ended(seconds):
                    digest.update(packet)
                self.damaged |= is_damaged and seconds >= 0 and span.holds(seconds)

        for decoded in frames:
            note_packets()
            if is_complete := span.has_ended(seconds := seconds_at(decoded.time)):
                break
            if span.has_begun(seconds):
                times.append(seconds)
                self.damaged |= decoded.is_damaged
                last_seconds = float(max((decoded.frame.duration or 0) * decoder.sweep.time_base, 1 / rate))
                yield VideoFrame(decoded, display, seconds)
        note_packets()
        breaks_off = decoder.break_off is not None and not is_complete
        if not times and breaks_off:
            raise ClipRejected(Reason.UNREADABLE, f"the file breaks off before the span: {decoder.break_off}")
        if not times:
            raise ClipRejected(Reason.UNREADABLE, "damage took all its frames") if self.damaged else span.emptiness()
        self.sha256, self.frame_rate = digest.hexdigest(), _rate_of(times, float(rate))
        end = times[-1] + last_seconds
        lacking = 0.0 if is_complete else span.length_after(end)
        if self.damaged:  # in sound video, a gap is a pause
            edges = [span.start or 0, *times, span.end if is_complete and span.end else end]
            lacking += sum(gap - 1 / rate for a, b in pairwise(edges) if (gap := b - a) > 1.5 / rate)
        self.truncated = span.check_lack(lacking, end, float(rate)) or breaks_off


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
