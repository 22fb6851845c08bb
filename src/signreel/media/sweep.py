"""One sweep through a video file's packets with PyAV, from its start or from a keyframe."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain, dropwhile
from typing import Any, NamedTuple

import av
import cachetools
from av.container import InputContainer

from signreel import storage
from signreel.errors import ClipRejected, Reason
from signreel.media.clock import PacketIndex, exact_rate
from signreel.media.frames import check_pixels, rejecting_unopenable

# Only containers that hold their own data: a playlist renamed to .mp4 would open other files and URLs.
_OPEN_OPTIONS = {
    "format_whitelist": "asf,avi,dv,flv,gif,h264,hevc,m4v,matroska,mov,mpeg,mpegts,mpegvideo,mxf,ogg,rm,swf,"
    "yuv4mpegpipe",
    "protocol_whitelist": "none",
    "merge_pmt_versions": "1",  # or a joined recording that numbers its streams differently would be left out
}
_FORMATS_THAT_STATE_THEIR_LENGTH = ("avi", "flv", "matroska", "mov")
_BARE_STREAMS = ("h264", "hevc", "m4v", "mpegvideo")
_MPEG_STREAMS = (*_BARE_STREAMS, "mpeg", "mpegts")
_INDEX_CACHE_BYTES = 128 * 2**20  # 70 hours at 25 frames a second
_MOST_FAILED_READS = 100  # in a row
_CORRUPT = "a packet is cut short or corrupt"
_LENGTH_SLACK_SECONDS = 0.5
_RATE_IF_UNSTATED = 25
_FASTEST_RATE = 300  # a higher one is the clock's tick, which variable-rate files give as their rate

# FFmpeg tells of some breaks only in its log, and two files in a row may break with the same words.
av.logging.set_level(av.logging.ERROR)
av.logging.set_skip_repeated(False)
logging.getLogger("libav").setLevel(logging.CRITICAL)


class Packet(NamedTuple):
    coded: av.Packet
    stamp: int  # on the recording's one clock
    fault: str | None = None
    is_join: bool = False  # whether another recording starts with it


class Sweep:
    def __init__(self, container: InputContainer) -> None:
        videos = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if not videos:
            raise ClipRejected(Reason.NO_VIDEO, "no video stream")
        best = container.streams.best("video")
        self.container, self.stream = container, next((s for s in videos if s is best), videos[0])
        if self.stream.codec_context is None:
            raise ClipRejected(Reason.UNREADABLE, "its video codec is not one that FFmpeg decodes")
        check_pixels(self.stream.width, self.stream.height)
        self.stream.thread_count = 1
        stated = [self.stream.average_rate, self.stream.guessed_rate]
        if container.format.name in _BARE_STREAMS:  # their average is a constant of FFmpeg's
            stated.reverse()
        self.rate = exact_rate(Fraction(next((r for r in stated if r and r <= _FASTEST_RATE), _RATE_IF_UNSTATED)))
        self.time_base = Fraction(self.stream.time_base or 1)
        self.frame_ticks = max(round(1 / (self.rate * self.time_base)), 1)
        self.index: PacketIndex | None = None
        self.complaint: str | None = None  # the demuxer's, since the last packet; at the end, why the file breaks off
        self.packets = self._stamped(self.demux(), 0)

    @property
    def seconds(self) -> float:
        """Its length: measured if it has an index, or else as its header says, which may be 0."""
        if ticks := self.index.end if self.index else self.stream.duration:
            return float(ticks * self.time_base)
        return (self.container.duration or 0) / av.time_base

    def demux(self) -> Iterator[av.Packet]:
        demuxed, end_seconds, failures, position = self.container.demux(), 0.0, 0, 0
        while failures < _MOST_FAILED_READS:
            with av.logging.Capture() as logs:
                try:
                    packet = next(demuxed, None)
                except av.FFmpegError as error:
                    self.complaint, demuxed, failures = cause_of(error, logs), self.container.demux(), failures + 1
                    continue
            for _, component, message in logs:
                if component == self.container.format.name:
                    self.complaint = message.strip()
            if packet is None or (not packet.size and packet.dts is None):  # PyAV ends with empty packets
                break
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None and packet.time_base:
                end_seconds = max(end_seconds, (stamp + (packet.duration or 0)) * float(packet.time_base))
            if packet.stream is not self.stream or not packet.size:
                continue
            if packet.pos is not None and self.container.format.name == "mpegts":
                if packet.pos < position:
                    continue  # where a join renumbers the streams, the last packet before it comes at the file's end
                position = packet.pos
            failures = 0
            yield packet
        stated_seconds = (self.container.duration or 0) / av.time_base
        states_length = self.container.format.name.startswith(_FORMATS_THAT_STATE_THEIR_LENGTH)
        if states_length and end_seconds < stated_seconds - _LENGTH_SLACK_SECONDS:
            self.complaint = f"it ends at {end_seconds:.1f} s of {stated_seconds:.1f}"

    def _stamped(self, packets: Iterator[av.Packet], first_number: int) -> Iterator[Packet]:
        if index := self.index:
            for number, packet in zip(range(first_number, len(index.stamps)), packets, strict=False):
                self.complaint, fault = None, _CORRUPT if number in index.corrupt else None
                yield Packet(packet, int(index.stamps[number]), fault, number in index.joins)
            return
        stamp = -self.frame_ticks
        for packet in packets:
            # AVI stores decoding times only, and the others that FFmpeg makes up are out of order.
            own = packet.dts if packet.pts is None or self.container.format.name == "avi" else packet.pts
            stamp = stamp + self.frame_ticks if own is None else own
            self.complaint, fault = None, _CORRUPT if packet.is_corrupt else self.complaint
            yield Packet(packet, stamp, fault)

    def keyframe_before(self, time: Fraction) -> Fraction | None:
        """Roughly where a seek would land. None if no index reaches that far: Matroska's is read at the first seek."""
        stamp, entries = math.floor(time / self.time_base), self.stream.index_entries
        if index := self.index:
            return int(index.stamps[index.keyframe_before(stamp)]) * self.time_base if len(index.stamps) else None
        if not len(entries) or entries[-1].timestamp < stamp:
            return None
        return entries[max(entries.search_timestamp(stamp), 0)].timestamp * self.time_base

    def seek(self, time: Fraction) -> None:
        """Go to a keyframe near `time`, and before it as a rule. Call it before any packet is read."""
        stamp, packets = math.floor(time / self.time_base), self.demux()
        if index := self.index:
            keyframe = index.keyframe_before(stamp)
            self.container.seek(index.position_before(keyframe), unsupported_byte_offset=True)
            known = ((number, packet) for packet in packets if (number := index.number_of(packet)) is not None)
            number, first = next(known, (len(index.stamps), None))
            stamped = self._stamped(chain([first] if first else [], packets), number)
            self.packets = (packet for at, packet in enumerate(stamped, number) if at >= keyframe)
        else:
            self.container.seek(stamp, stream=self.stream)
            self.packets = self._stamped(dropwhile(lambda p: p.pts is None and p.dts is None, packets), 0)


def cause_of(error: av.FFmpegError, logs: list[Any]) -> str:
    """FFmpeg's own words for a failure. Running out of memory is the machine's fault, and is raised again."""
    if isinstance(error, MemoryError):
        raise error
    return logs[0][2].strip() if logs else str(error.strerror)


@contextmanager
def _opened(location: str) -> Iterator[Sweep]:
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
            yield Sweep(container)


@cachetools.cached(cachetools.LRUCache(_INDEX_CACHE_BYTES, lambda index: index.size_bytes), lock=threading.Lock())
def _index_of(location: str, entry: storage.DirEntry | None) -> PacketIndex:
    """Kept until the file changes, or each span of a recording would read all of it."""
    with _opened(location) as sweep:
        return PacketIndex.scan(sweep.demux(), sweep.rate, sweep.time_base, exact=sweep.container.format.name != "mpeg")


@contextmanager
def open_sweep(location: str) -> Iterator[Sweep]:
    with _opened(location) as sweep:
        if sweep.container.format.name in _MPEG_STREAMS:
            sweep.index = _index_of(location, storage.find(location))
        yield sweep
