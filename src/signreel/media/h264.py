"""Store a clip's pictures as one H.264 video in an MP4 file, and read any of them back.

The settings keep the hands as sharp as JPEG of the same quality would. docs/benchmarks.md has the measurements.
"""

import io
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import groupby

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

KEYFRAME_INTERVAL = 32  # in frames

# Colour matrices, primaries and transfer functions are identified by their numbers in ITU-T H.273.
BT601_MATRIX = 6  # OpenCV converts RGB with this matrix
_BT709_PRIMARIES = 1
_SRGB_TRANSFER = 13

# Each JPEG quality maps to the H.264 quantiser that gives the same PSNR. A whole clip is encoded with one quantiser,
# because x264's rate control would spend too few bits on moving hands.
_QUANTISER_BY_QUALITY = {1: 51, 5: 46, 10: 40, 25: 33, 50: 29, 75: 25, 85: 23, 90: 21, 95: 18, 98: 15, 100: 13}
_X264_OPTIONS = {
    "preset": "superfast",
    "tune": "fastdecode,psnr",
    # The last three parameters keep more of the small changes between frames, in fewer bytes.
    "x264-params": f"keyint={KEYFRAME_INTERVAL}:scenecut=0:subme=4:8x8dct=0:deadzone-inter=15",
}

# Rates are in frames a second.
_USUAL_RATE = 25
_SLOWEST_RATE = 1
_FASTEST_RATE = 240
_LARGEST_RATE_DENOMINATOR = 1001  # as in NTSC's 30000/1001


def plane_pixels(plane: av.video.plane.VideoPlane) -> np.ndarray:
    """Return one plane of an 8-bit frame as a (H, W) uint8 array that shares the frame's memory."""
    shape = (plane.height, plane.width)
    return np.ndarray(shape, np.uint8, buffer=plane, strides=(plane.line_size, 1))  # type: ignore[arg-type]


class H264Writer:
    """Encodes a clip's pictures one by one, at a `quality` on JPEG's scale. The same pictures give the same bytes."""

    def __init__(self, quality: int) -> None:
        quantiser = round(np.interp(quality, list(_QUANTISER_BY_QUALITY), list(_QUANTISER_BY_QUALITY.values())))
        self.size_bytes = 0  # the size of what has been encoded so far
        self._file = io.BytesIO()
        self._container = av.open(self._file, "w", format="mp4")
        self._stream = self._container.add_stream("libx264", _USUAL_RATE, {**_X264_OPTIONS, "qp": str(quantiser)})
        self._frames_added = 0
        self._packets: list[av.Packet] = []  # they wait for `finish`, since only then is the frame rate known

    def add(self, pixels: np.ndarray) -> None:
        """Encode a picture of (H, W, 3) uint8 RGB or (H, W) uint8 grey. All must have the shape of the first."""
        if not self._frames_added:
            self._set_up_for(pixels)
        if pixels.ndim == 3:
            luma, red_chroma, blue_chroma = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb))
            channels = [luma, blue_chroma, red_chroma]
        else:
            channels = [pixels]
        frame = av.VideoFrame(self._stream.width, self._stream.height, self._stream.pix_fmt or "")
        for plane, channel in zip(frame.planes, channels, strict=True):
            plane_pixels(plane)[:] = channel
        frame.pts = self._frames_added
        self._frames_added += 1
        self._encode(frame)

    def finish(self, times: Sequence[float]) -> bytes:
        """Return the MP4 file. Its constant frame rate is the mean rate of the pictures' `times`, in seconds."""
        self._encode(None)
        frame_seconds = 1 / _playing_rate(times)
        self._stream.time_base = frame_seconds
        with self._container:
            for packet in self._packets:
                packet.time_base = frame_seconds
                packet.duration = 1
                self._container.mux(packet)
        return self._file.getvalue()

    def _set_up_for(self, pixels: np.ndarray) -> None:
        """Tell the codec the size and the colours of the pictures."""
        codec = self._stream.codec_context
        codec.height, codec.width = pixels.shape[:2]
        # Colour at full resolution keeps the edges of fingers, and allows odd sizes.
        codec.pix_fmt = "yuv444p" if pixels.ndim == 3 else "gray"
        codec.thread_count = 1
        codec.color_range = ColorRange.JPEG
        codec.colorspace = BT601_MATRIX
        codec.color_primaries = _BT709_PRIMARIES
        codec.color_trc = _SRGB_TRANSFER

    def _encode(self, frame: av.VideoFrame | None) -> None:
        """Give the codec a frame, or None for the end, and keep the packets that come out."""
        packets = self._stream.encode(frame)
        self._packets += packets
        self.size_bytes += sum(packet.size for packet in packets)


def _playing_rate(times: Sequence[float]) -> Fraction:
    """Return the mean frame rate of pictures at `times`, limited and rounded to a rate that players support."""
    if len(times) < 2:
        return Fraction(_USUAL_RATE)
    mean_rate = (len(times) - 1) / (times[-1] - times[0])
    playable_rate = min(max(mean_rate, _SLOWEST_RATE), _FASTEST_RATE)
    return Fraction(playable_rate).limit_denominator(_LARGEST_RATE_DENOMINATOR)


class H264Reader:
    """Decodes chosen pictures from the `content` of a file that H264Writer made. Raises ValueError if it is damaged."""

    def __init__(self, content: bytes) -> None:
        # Without this option, FFmpeg would decode frames just to describe the file.
        no_decoders = {"codec_whitelist": "none"}
        try:
            with av.open(io.BytesIO(content), "r", format="mp4", container_options=no_decoders) as container:
                codec = container.streams.video[0].codec_context
                self.size = (codec.width, codec.height)
                self._codec_header = codec.extradata
                self._packets = [packet for packet in container.demux(video=0) if packet.size]
        except (av.FFmpegError, IndexError) as error:
            raise ValueError("the video is damaged or cut short") from error
        self._time_stamps = sorted(packet.pts or 0 for packet in self._packets)  # by the picture's index
        self._keyframes = [index for index, packet in enumerate(self._packets) if packet.is_keyframe]

    def __len__(self) -> int:
        return len(self._packets)

    def decode_into(self, indices: Sequence[int], slots: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """Decode the pictures at `indices`, which must rise, each into the next of `slots`, and yield each slot.

        A slot is an output array: (H, W, 3) uint8 for RGB, or (H, W) uint8 for grey.
        """
        width, height = self.size
        merged = np.empty((height, width, 3), np.uint8)
        for frame, slot in zip(self._frames(indices), slots, strict=True):
            if slot.ndim == 2:
                slot[:] = plane_pixels(frame.planes[0])
            else:
                # OpenCV converts the planes several times faster than FFmpeg does.
                luma, blue_chroma, red_chroma = map(plane_pixels, frame.planes)
                cv2.cvtColor(cv2.merge([luma, red_chroma, blue_chroma], merged), cv2.COLOR_YCrCb2RGB, slot)
            yield slot

    def _keyframe_before(self, index: int) -> int:
        return self._keyframes[bisect_right(self._keyframes, index) - 1]

    def _frames(self, indices: Sequence[int]) -> Iterator[av.VideoFrame]:
        """Yield the frames at `indices`, decoding from each keyframe only as far as is needed.

        On the way, the codec skips any frame that is not wanted and that no other frame is predicted from.
        """
        codec = av.CodecContext.create("h264", "r")
        codec.extradata = self._codec_header
        codec.thread_count = 1
        for keyframe, indices_in_group in groupby(indices, self._keyframe_before):
            wanted_stamps = {self._time_stamps[index] for index in indices_in_group}
            group = self._packets[keyframe : keyframe + KEYFRAME_INTERVAL]
            last_needed = max(place for place, packet in enumerate(group) if packet.pts in wanted_stamps)
            # The final None flushes the codec, so that it returns the frames that it has held back.
            for packet in [*group[: last_needed + 1], None]:
                if len(wanted_stamps) < len(group):
                    is_wanted = packet is None or packet.pts in wanted_stamps
                    codec.skip_frame = "DEFAULT" if is_wanted else "NONREF"
                yield from (frame for frame in codec.decode(packet) if frame.pts in wanted_stamps)
            codec.flush_buffers()
