"""Read a span of a video file, measure a video's length, and write frames as a video.

A span is a stretch of a video. Reading one gives exactly the frames that decoding the whole video would give, without
the cost of decoding the rest. A sweep is one pass through a file's packets, and a stamp is a packet's time in ticks.
"""

import hashlib
import io
import math
import posixpath
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from fractions import Fraction
from itertools import chain, islice, pairwise

import av
import numpy as np

from signreel.errors import ClipRejected, Reason
from signreel.media.clock import unrounded
from signreel.media.decoder import GAP_FRAMES
from signreel.media.display import VideoFrame
from signreel.media.frames import MAX_FRAMES, WHOLE, Frame, Reader, Span
from signreel.media.h264 import BT601_MATRIX
from signreel.media.landmark_files.base import LANDMARK_EXTENSIONS
from signreel.media.playback import Playback, Playing, TimedPacket
from signreel.media.sweep import Packet, Sweep, open_sweep

# .m4a is audio only. It is listed so that a download that lacks its video is reported, and not silently skipped.
VIDEO_EXTENSIONS = """
    .3g2 .3gp .asf .avi .dv .f4v .flv .gif .h264 .h265 .hevc .m2ts .m2v .m4a .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf
    .ogv .qt .rm .rmvb .swf .ts .vob .webm .wmv .y4m
""".split()

_FIRST_PACKETS = 17  # the frame that is shown first is among this many packets at the file's start
_MOST_COUNTED_PACKETS = 10 * MAX_FRAMES
_RATE_TOLERANCE = 0.02  # a measured rate agrees with the stated rate if it is within this share of it


def without_media_extension(path: str) -> str:
    """Return `path` without a video's or a landmark file's extension. A frame folder's name stays whole, dots and all.

    A landmark file may have both, as `talk.mp4.pose` does.
    """
    for extensions in (LANDMARK_EXTENSIONS, VIDEO_EXTENSIONS):
        stem, extension = posixpath.splitext(path)
        if extension.lower() in extensions:
            path = stem
    return path


class VideoReader(Reader):
    """Reads a span of the video file at `location`.

    Several spans of one file may share a `playback` of it, which saves decoding if they are read in time order.
    """

    def __init__(self, location: str, span: Span = WHOLE, playback: Playback | None = None) -> None:
        self._location = location
        self._shared_playback = playback
        self.span = span

    def extent(self) -> tuple[int, float]:
        # Only a span with an end uses the shared sweep. Any other may need the packets counted, which consumes a sweep.
        if self.span.end and self._shared_playback and self._shared_playback.sweep:
            return self._extent_in(self._shared_playback.sweep)
        with open_sweep(self._location) as sweep:
            return self._extent_in(sweep)

    def _extent_in(self, sweep: Sweep) -> tuple[int, float]:
        """Return the span's frame count and duration from the header, or by counting packets if that is suspect."""
        video_seconds = sweep.seconds
        rate = float(sweep.rate)
        if video_seconds <= 0 and self.span.end is not None:
            video_seconds = self.span.end
        if video_seconds <= 0:
            video_seconds = _count_frames(sweep) / rate
        elif self.span == WHOLE and video_seconds * rate > MAX_FRAMES:
            # A header may be wrong, so the frames are counted before a whole video is rejected as too long.
            rate = _count_frames(sweep) / video_seconds
        seconds = self.span.length_within(video_seconds)
        return round(seconds * rate), seconds

    def read(self) -> Generator[Frame]:
        with ExitStack() as opened:
            playback = self._shared_playback
            if playback is None or playback.is_busy:
                playback = opened.enter_context(closing(Playback(self._location, is_shared=False)))
            with playback.playing(self.span) as playing:
                yield from self._frames(playing)

    def _frames(self, playing: Playing) -> Iterator[Frame]:
        """Yield the span's frames, and then set the attributes that say what was read."""
        span = self.span
        digest = playing.digest
        times = []
        last_frame_ticks = 0
        self.damaged = False
        for packets, decoded, seconds in playing.steps:
            for packet in packets:
                digest = _with_packet(digest, packet, span)
                if packet.is_damaged and packet.seconds >= 0 and span.holds(packet.seconds):
                    self.damaged = True
            if decoded is None or span.has_ended(seconds):
                break
            if span.has_begun(seconds):
                times.append(seconds)
                last_frame_ticks = decoded.frame.duration or 0
                self.damaged |= decoded.is_damaged
                yield VideoFrame(decoded, playing.display, seconds)

        video_has_ended = decoded is None
        break_off = playing.decoder.break_off if video_has_ended else None
        if not times:
            raise self._why_no_frames(break_off)

        sweep = playing.decoder.sweep
        rate = float(sweep.rate)
        last_frame_end = times[-1] + max(float(last_frame_ticks * sweep.time_base), 1 / rate)
        self.sha256 = digest.hexdigest()
        self.frame_rate = _rate_of(times, rate)
        self.footage_end = last_frame_end if video_has_ended else math.inf

        lost_seconds = 0.0
        if self.damaged:  # in undamaged video, a gap between frames is a pause and not a loss
            end = span.end if span.end and not video_has_ended else last_frame_end
            lost_seconds = _seconds_in_gaps([max(span.start or 0, 0), *times, end], rate)
        lacks_frames = span.check_lack(self.footage_end, rate, lost_seconds)
        breaks_off_in_label = break_off is not None and not span.lacks_only_pad(last_frame_end)
        self.truncated = lacks_frames or breaks_off_in_label

    def _why_no_frames(self, break_off: str | None) -> ClipRejected:
        """Return the rejection of a span that gave no frame."""
        if break_off is not None:
            return ClipRejected(Reason.UNREADABLE, f"the file breaks off before the span: {break_off}")
        if self.damaged:
            return ClipRejected(Reason.UNREADABLE, "damage took all its frames")
        return self.span.emptiness()


def _count_frames(sweep: Sweep) -> int:
    """Count the packets that are shown, without decoding them. Stop once the count is far over MAX_FRAMES."""
    shown = (coded for coded in sweep.demux() if not coded.is_discard)
    return sum(1 for _ in islice(shown, _MOST_COUNTED_PACKETS))


def _with_packet(digest: "hashlib._Hash", packet: TimedPacket, span: Span) -> "hashlib._Hash":
    """Return a span's running hash, updated for a `packet` that has gone into the decoder.

    The digest covers the packets from the last keyframe at or before the span's start up to the span's end. So it
    does not depend on where the decoder began or stopped.
    """
    start = span.start or 0
    if packet.coded.is_keyframe and start > 0 and Span(packet.seconds).has_begun(start):
        digest = hashlib.sha256()
    if not span.has_ended(packet.seconds):
        digest.update(packet.coded)
    return digest


def _seconds_in_gaps(times: list[float], rate: float) -> float:
    """Return how many seconds of frames are missing between `times`, which should come at `rate` a second."""
    steps = (later - earlier for earlier, later in pairwise(times))
    return sum(step - 1 / rate for step in steps if step > GAP_FRAMES / rate)


def _rate_of(times: list[float], stated_rate: float) -> float:
    """Return the frame rate that `times` show, or `stated_rate` if that is close, since the times are rounded."""
    if times[-1] <= times[0]:
        return stated_rate
    measured_rate = (len(times) - 1) / (times[-1] - times[0])
    return stated_rate if math.isclose(measured_rate, stated_rate, rel_tol=_RATE_TOLERANCE) else measured_rate


def measure(location: str) -> tuple[float, float]:
    """Return a video's length in seconds and its stated frame rate, or raise ClipRejected.

    The length is taken from the first and last packets, since a header may be wrong and audio may outlast the video.
    """
    with open_sweep(location) as sweep:
        first_stamp = min(islice(_shown_stamps(sweep.packets()), _FIRST_PACKETS), default=None)
        if first_stamp is None:
            raise ClipRejected(Reason.UNREADABLE, "the stream is empty")
        origin = first_stamp * sweep.time_base
        near_end = origin + Fraction(sweep.seconds) - 1
        rate = sweep.rate

    last_time = _last_frame_time(location, seek_to=near_end) if near_end > origin else None
    if last_time is None:
        last_time = _last_frame_time(location, seek_to=None)
    if last_time is None:
        raise ClipRejected(Reason.UNREADABLE, "its last frame cannot be found")
    return unrounded(last_time + 1 / rate, origin, rate), float(rate)


def _shown_stamps(packets: Iterable[Packet]) -> Iterator[int]:
    """Return the stamps of the packets, without the packets that the container's edit list hides from playback."""
    return (packet.stamp for packet in packets if not packet.coded.is_discard)


def _last_frame_time(location: str, seek_to: Fraction | None) -> Fraction | None:
    """Read a video's packets to the end, and return when the last is shown. Return None if that finds no packet."""
    with open_sweep(location) as sweep, suppress(av.FFmpegError, OverflowError):
        packets = sweep.packets() if seek_to is None else sweep.packets_from(seek_to)
        last_stamp = max(_shown_stamps(packets), default=None)
        if last_stamp is not None:
            return last_stamp * sweep.time_base
    return None


def encode_video(frames: Iterable[np.ndarray], frame_rate: int, *, crf: int = 20) -> bytes:
    """Encode (H, W, 3) uint8 RGB frames as an MP4 file. H and W must be even. The same frames give the same bytes."""
    frames = iter(frames)
    first = next(frames)
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", frame_rate, {"crf": str(crf), "preset": "veryfast"})
        stream.height, stream.width = first.shape[:2]
        stream.pix_fmt = "yuv420p"
        stream.thread_count = 1
        stream.codec_context.colorspace = BT601_MATRIX  # PyAV converts RGB with this matrix
        for rgb in chain([first], frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()
