"""A clip's pictures as one MP4, as sharp as JPEG on the hands. docs/benchmarks.md has the measurements."""

import io
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import groupby

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange

KEYFRAME_INTERVAL = 32

# By JPEG's quality, the quantiser that gives the same PSNR. A constant one, since rate control starves moving hands.
_QUANTISERS = {1: 51, 5: 46, 10: 40, 25: 33, 50: 29, 75: 25, 85: 23, 90: 21, 95: 18, 98: 15, 100: 13}
_OPTIONS = {
    "preset": "superfast",
    "tune": "fastdecode,psnr",
    # The last three keep more of the small changes between frames, in fewer bytes.
    "x264-params": f"keyint={KEYFRAME_INTERVAL}:scenecut=0:subme=4:8x8dct=0:deadzone-inter=15",
}
_BT601_MATRIX, _BT709_PRIMARIES, _SRGB_TRANSFER = 6, 1, 13  # as H.273 numbers them; the matrix is OpenCV's
_USUAL_RATE, _FASTEST_RATE = 25, 240
_Y_CB_CR = (0, 2, 1)  # among OpenCV's channels, and back


def plane_pixels(plane: av.video.plane.VideoPlane) -> np.ndarray:
    """A view of its bytes."""
    return np.ndarray((plane.height, plane.width), np.uint8, plane, 0, (plane.line_size, 1))  # type: ignore[arg-type]


class H264Writer:
    """Takes (H, W, 3) uint8 RGB or (H, W) grey, of any one size. The same pictures give the same bytes."""

    def __init__(self, quality: int) -> None:
        self._quantiser = round(np.interp(quality, list(_QUANTISERS), list(_QUANTISERS.values())))
        self._file, self._packets, self._count, self.size_bytes = io.BytesIO(), list[av.Packet](), 0, 0

    def _open(self, shape: tuple[int, ...]) -> None:
        self._container = av.open(self._file, "w", format="mp4")
        self._stream = self._container.add_stream("libx264", _USUAL_RATE, {**_OPTIONS, "qp": str(self._quantiser)})
        codec = self._stream.codec_context
        # Colour at full resolution keeps the edges of fingers, and allows odd sizes.
        codec.height, codec.width, codec.pix_fmt = *shape[:2], "yuv444p" if shape[2:] else "gray"
        codec.thread_count, codec.color_range, codec.colorspace = 1, ColorRange.JPEG, _BT601_MATRIX
        codec.color_primaries, codec.color_trc = _BT709_PRIMARIES, _SRGB_TRANSFER

    def _encode(self, frame: av.VideoFrame | None) -> None:
        self._packets += (packets := self._stream.encode(frame))
        self.size_bytes += sum(packet.size for packet in packets)

    def add(self, pixels: np.ndarray) -> None:
        if not self._count:
            self._open(pixels.shape)
        frame = av.VideoFrame(self._stream.width, self._stream.height, self._stream.pix_fmt or "")
        channels = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)) if pixels.ndim == 3 else [pixels]
        for plane, channel in zip(frame.planes, _Y_CB_CR, strict=False):
            plane_pixels(plane)[:] = channels[channel]
        frame.pts, self._count = self._count, self._count + 1
        self._encode(frame)

    def finish(self, times: Sequence[float]) -> bytes:
        """The file plays evenly, at the mean rate of `times`."""
        self._encode(None)
        rate = (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else _USUAL_RATE
        self._stream.time_base = step = 1 / Fraction(min(max(rate, 1), _FASTEST_RATE)).limit_denominator(1001)
        with self._container:
            for packet in self._packets:
                packet.time_base, packet.duration = step, 1
                self._container.mux(packet)
        return self._file.getvalue()


class H264Reader:
    """Of a file that H264Writer made. Raises ValueError if it is damaged."""

    def __init__(self, content: bytes) -> None:
        try:
            # With no decoder allowed, FFmpeg does not decode frames just to describe the file.
            with av.open(io.BytesIO(content), "r", format="mp4", container_options={"codec_whitelist": "none"}) as file:
                codec = file.streams.video[0].codec_context
                self.size, self._header = (codec.width, codec.height), codec.extradata
                self._packets = [packet for packet in file.demux(video=0) if packet.size]
        except (av.FFmpegError, IndexError) as error:
            raise ValueError("the video is damaged or cut short") from error
        self._stamps = sorted(packet.pts or 0 for packet in self._packets)
        self._keyframes = [at for at, packet in enumerate(self._packets) if packet.is_keyframe]

    def __len__(self) -> int:
        return len(self._packets)

    def _frames(self, indices: Sequence[int]) -> Iterator[av.VideoFrame]:
        """It decodes from each keyframe only as far as it must, and skips unwanted frames that no other leans on."""
        codec = av.CodecContext.create("h264", "r")
        codec.extradata, codec.thread_count = self._header, 1
        for start, its in groupby(indices, lambda index: self._keyframes[bisect_right(self._keyframes, index) - 1]):
            wanted, group = {self._stamps[index] for index in its}, self._packets[start : start + KEYFRAME_INTERVAL]
            last = max(at for at, packet in enumerate(group) if packet.pts in wanted)
            for packet in [*group[: last + 1], None]:
                if len(wanted) < len(group):
                    codec.skip_frame = "DEFAULT" if packet is None or packet.pts in wanted else "NONREF"
                yield from (frame for frame in codec.decode(packet) if frame.pts in wanted)
            codec.flush_buffers()

    def decode_into(self, indices: Sequence[int], slots: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        """`indices` rise. OpenCV converts the planes, which FFmpeg does several times slower."""
        merged = np.empty((*self.size[::-1], 3), np.uint8)
        for frame, slot in zip(self._frames(indices), slots, strict=True):
            planes = list(map(plane_pixels, frame.planes))
            if slot.ndim == 2:
                slot[:] = planes[0]
            else:
                cv2.cvtColor(cv2.merge([planes[at] for at in _Y_CB_CR], merged), cv2.COLOR_YCrCb2RGB, slot)
            yield slot
