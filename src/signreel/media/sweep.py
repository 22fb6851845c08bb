"""Open a video file with PyAV, and read its packets without decoding them.

A sweep is one pass through the packets, from the file's start or from a keyframe. Each sweep opens the file anew.
A packet's stamp is its time in ticks of the video stream's clock, and a tick lasts `Sweep.time_base` seconds.
"""

import logging
import math
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain, dropwhile, islice
from typing import NamedTuple

import av
import cachetools
from av.container import InputContainer

from signreel import storage
from signreel.errors import ClipRejected, Reason
from signreel.media.clock import exact_rate
from signreel.media.frames import check_pixels, rejecting_unopenable
from signreel.media.packet_index import PacketIndex

_OPEN_OPTIONS = {
    # Only containers that hold their own data are allowed: a playlist renamed to .mp4 would open other files and URLs.
    "format_whitelist": "asf,avi,dv,flv,gif,h264,hevc,m4v,matroska,mov,mpeg,mpegts,mpegvideo,mxf,ogg,rm,swf,"
    "yuv4mpegpipe",
    "protocol_whitelist": "none",
    # A file may be several recordings joined end to end. Without this, any with other stream numbers would be skipped.
    "merge_pmt_versions": "1",
}

# Container formats are identified by FFmpeg's names for them.
_FORMATS_THAT_STATE_THEIR_LENGTH = ("avi", "flv", "matroska", "mov")
_PROGRAM_STREAM = "mpeg"
_TRANSPORT_STREAM = "mpegts"
_BARE_STREAMS = ("h264", "hevc", "m4v", "mpegvideo")
_MPEG_STREAMS = (*_BARE_STREAMS, _PROGRAM_STREAM, _TRANSPORT_STREAM)

_INDEX_CACHE_BYTES = 128 * 2**20  # enough for 70 hours at 25 frames a second
_MOST_FAILED_READS = 100  # after this many failures in a row, the file counts as ended
_LENGTH_SLACK_SECONDS = 0.5  # a file may end this much before its header says without being cut short
_RATE_IF_UNSTATED = 25
_FASTEST_RATE = 300  # a higher stated rate is not believed: variable-rate files state their clock's tick rate instead
_CORRUPT = "a packet is cut short or corrupt"

# FFmpeg reports some damage only in its log. Repeated messages are kept, since two files in a row may log the same one.
av.logging.set_level(av.logging.ERROR)
av.logging.set_skip_repeated(False)
logging.getLogger("libav").setLevel(logging.CRITICAL)

_LogLines = list[tuple[int, str, str]]  # each line's level, the part of FFmpeg that wrote it, and its message


class Packet(NamedTuple):
    """One coded picture, with what the sweep has learnt about it."""

    coded: av.Packet
    stamp: int  # on one continuous clock, even if the file joins recordings with different clocks
    fault: str | None = None  # what is wrong with the packet, if anything
    is_join: bool = False  # whether another recording starts with this packet


class Sweep:
    """One pass through the video packets of an open file. Call `packets`, `packets_from` or `demux` to start it."""

    def __init__(self, container: InputContainer, index: PacketIndex | None = None) -> None:
        self._container = container
        self._format = container.format.name
        self._index = index
        self.stream = _video_stream(container)
        self.stream.thread_count = 1
        self.rate = _stated_rate(self.stream, self._format)  # in frames a second
        self.time_base = Fraction(self.stream.time_base or 1)
        self.frame_ticks = max(round(1 / (self.rate * self.time_base)), 1)
        # What the demuxer has complained of since the last packet. After the last, it says why the file ends early.
        self.complaint: str | None = None

    @property
    def seconds(self) -> float:
        """The video's length. It is measured for an MPEG stream. Otherwise it comes from the header, and may be 0."""
        ticks = self._index.end if self._index else self.stream.duration
        return float(ticks * self.time_base) if ticks else self._container_seconds

    @property
    def _container_seconds(self) -> float:
        """The length that the header states for the whole file, including its audio."""
        return (self._container.duration or 0) / av.time_base

    def packets(self) -> Iterator[Packet]:
        """Return the video's packets from the start of the file."""
        if self._index:
            return self._stamped_by_index(self._index, self.demux(), first_number=0)
        return self._stamped_by_file(self.demux())

    def packets_from(self, time: Fraction) -> Iterator[Packet]:
        """Seek to a keyframe near `time`, and return the packets from there on. A seek may land after `time`."""
        stamp = math.floor(time / self.time_base)
        if self._index:
            return self._packets_from_keyframe(self._index, self._index.keyframe_before(stamp))
        self._container.seek(stamp, stream=self.stream)
        from_first_stamp = dropwhile(lambda coded: coded.pts is None and coded.dts is None, self.demux())
        return self._stamped_by_file(from_first_stamp)

    def _packets_from_keyframe(self, index: PacketIndex, keyframe: int) -> Iterator[Packet]:
        """Seek in an MPEG stream, and return the packets from the one whose number is `keyframe`."""
        self._container.seek(index.position_before(keyframe), unsupported_byte_offset=True)
        demuxed = self.demux()
        for coded in demuxed:
            number = index.number_of(coded)
            if number is not None:
                packets = self._stamped_by_index(index, chain([coded], demuxed), first_number=number)
                return islice(packets, max(keyframe - number, 0), None)
        return iter(())

    def keyframe_before(self, time: Fraction) -> Fraction | None:
        """Return roughly where a seek to `time` would land, or None if no index reaches that far.

        A Matroska file's index is not read until the first seek.
        """
        stamp = math.floor(time / self.time_base)
        if self._index:
            if not len(self._index.stamps):
                return None
            keyframe = self._index.keyframe_before(stamp)
            return int(self._index.stamps[keyframe]) * self.time_base
        entries = self.stream.index_entries
        if not len(entries) or entries[-1].timestamp < stamp:
            return None
        keyframe = max(entries.search_timestamp(stamp), 0)
        return entries[keyframe].timestamp * self.time_base

    def demux(self) -> Iterator[av.Packet]:
        """Yield the video's packets as FFmpeg gives them. Damage is noted in `complaint`, and reading goes on."""
        demuxed = self._container.demux()
        failed_reads = 0
        end_seconds = 0.0  # how far any stream has got, including audio
        position = 0  # the byte offset of the latest video packet of a transport stream
        while failed_reads < _MOST_FAILED_READS:
            with av.logging.Capture() as logs:
                try:
                    coded = next(demuxed, None)
                except av.FFmpegError as error:
                    self.complaint = cause_of(error, logs)
                    failed_reads += 1
                    demuxed = self._container.demux()
                    continue
            self._note_complaints(logs)
            if coded is None or (not coded.size and coded.dts is None):  # PyAV ends with empty packets
                break
            end_seconds = max(end_seconds, _end_seconds(coded))
            if coded.stream is not self.stream or not coded.size:
                continue
            if self._format == _TRANSPORT_STREAM and coded.pos is not None:
                # If an appended recording renumbers the streams, FFmpeg delivers the previous recording's last packet
                # only at the file's end. That packet is skipped.
                if coded.pos < position:
                    continue
                position = coded.pos
            failed_reads = 0
            yield coded
        self._note_early_end(end_seconds)

    def _note_complaints(self, logs: _LogLines) -> None:
        for _, component, message in logs:
            if component == self._format:
                self.complaint = message.strip()

    def _note_early_end(self, end_seconds: float) -> None:
        """Complain if the packets ended well before the header said that they would."""
        states_length = self._format.startswith(_FORMATS_THAT_STATE_THEIR_LENGTH)
        if states_length and end_seconds < self._container_seconds - _LENGTH_SLACK_SECONDS:
            self.complaint = f"it ends at {end_seconds:.1f} s of {self._container_seconds:.1f}"

    def _stamped_by_index(
        self, index: PacketIndex, demuxed: Iterable[av.Packet], first_number: int
    ) -> Iterator[Packet]:
        """Yield the packets of an MPEG stream with the stamps, faults and joins that its index has for them."""
        for number, coded in zip(range(first_number, len(index.stamps)), demuxed, strict=False):
            fault = _CORRUPT if number in index.corrupt else None
            self.complaint = None
            yield Packet(coded, int(index.stamps[number]), fault, is_join=number in index.joins)

    def _stamped_by_file(self, demuxed: Iterable[av.Packet]) -> Iterator[Packet]:
        """Yield the packets with the stamps that the file gives them. A packet with none follows the one before it."""
        stamp = -self.frame_ticks
        for coded in demuxed:
            # AVI stores only decoding stamps (dts), and the display stamps (pts) that FFmpeg invents are out of order.
            own_stamp = coded.dts if coded.pts is None or self._format == "avi" else coded.pts
            stamp = stamp + self.frame_ticks if own_stamp is None else own_stamp
            fault = _CORRUPT if coded.is_corrupt else self.complaint
            self.complaint = None
            yield Packet(coded, stamp, fault)


def _video_stream(container: InputContainer) -> av.VideoStream:
    """Return the stream that a player would show, or raise ClipRejected. A cover picture does not count as video."""
    cover = av.stream.Disposition.attached_pic
    videos = [stream for stream in container.streams.video if not stream.disposition & cover]
    if not videos:
        raise ClipRejected(Reason.NO_VIDEO, "no video stream")
    best = container.streams.best("video")
    chosen = next((stream for stream in videos if stream is best), videos[0])
    if chosen.codec_context is None:
        raise ClipRejected(Reason.UNREADABLE, "its video codec is not one that FFmpeg decodes")
    check_pixels(chosen.width, chosen.height)
    return chosen


def _stated_rate(stream: av.VideoStream, container_format: str) -> Fraction:
    """Return the frame rate that the file states, or a default if it states no plausible rate."""
    rates = [stream.average_rate, stream.guessed_rate]
    if container_format in _BARE_STREAMS:  # for these, FFmpeg's average rate is just a fixed default
        rates.reverse()
    for rate in rates:
        if rate and rate <= _FASTEST_RATE:
            return exact_rate(Fraction(rate))
    return Fraction(_RATE_IF_UNSTATED)


def _end_seconds(coded: av.Packet) -> float:
    """Return the time at which a packet of any stream ends, or 0 if it has no stamp."""
    stamp = coded.dts if coded.pts is None else coded.pts
    time_base = coded.time_base
    if stamp is None or not time_base:
        return 0.0
    return (stamp + (coded.duration or 0)) * float(time_base)


def cause_of(error: av.FFmpegError, logs: _LogLines) -> str:
    """Return FFmpeg's own words for a failure. Running out of memory is no fault of the file, and is raised again."""
    if isinstance(error, MemoryError):
        raise error
    if not logs:
        return str(error.strerror)
    _, _, message = logs[0]
    return message.strip()


@contextmanager
def _open_container(location: str) -> Iterator[InputContainer]:
    """Open a file for FFmpeg to read, or raise ClipRejected."""
    with rejecting_unopenable():
        file = storage.open_file(location)
    with file:
        if not file.read(1):
            raise ClipRejected(Reason.UNREADABLE, "the file is empty")
        file.seek(0)
        with av.logging.Capture() as logs:
            try:
                container = av.open(file, "r", container_options=_OPEN_OPTIONS, metadata_errors="replace")
            except av.FFmpegError as error:
                cause = cause_of(error, logs)
                detail = "not a self-contained video file" if "whitelist" in cause else cause
                raise ClipRejected(Reason.UNREADABLE, detail) from error
        with container:
            yield container


@cachetools.cached(cachetools.LRUCache(_INDEX_CACHE_BYTES, lambda index: index.size_bytes), lock=threading.Lock())
def _index_of(location: str, entry: storage.DirEntry | None) -> PacketIndex:
    """Index an MPEG stream. Without the cache, each clip that is cut from a recording would scan the whole file.

    `entry` is only there as a part of the cache's key, so that a file that has changed is indexed again.
    """
    with _open_container(location) as container:
        sweep = Sweep(container)
        has_exact_stamps = container.format.name != _PROGRAM_STREAM
        return PacketIndex.scan(sweep.demux(), sweep.rate, sweep.time_base, exact=has_exact_stamps)


@contextmanager
def open_sweep(location: str) -> Iterator[Sweep]:
    """Open a video file for one pass through its packets, or raise ClipRejected."""
    with _open_container(location) as container:
        index = None
        if container.format.name in _MPEG_STREAMS:
            index = _index_of(location, storage.find(location))
        yield Sweep(container, index)
