"""Decoded video frames as a player shows them: upright, with square pixels and the right colours."""

from collections import defaultdict
from fractions import Fraction

import av
import cv2
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter

from signreel.media import hdr
from signreel.media.frames import Frame, check_pixels
from signreel.vision.boxes import Box, Size

_UNSPECIFIED_MATRIX = 2  # as H.273 numbers them
_BT2020_PRIMARIES = 9
_CUTTABLE_FORMATS = ("yuv420p", "yuvj420p")
_BLOCK = 16  # FFmpeg converts this many pixels of a row at once, and rounds any that are left over differently


class Display:
    """How one stream is shown. Its first frame sets the size, which browsers' recordings may change midway."""

    def __init__(self, first: av.VideoFrame, pixel_aspect: Fraction | None) -> None:
        self._transposed, self._flip = False, None
        if (side_data := first.side_data.get("DISPLAYMATRIX")) is not None:
            # A stored point (x, y) is shown at (a*x + c*y, b*x + d*y). Mirrored selfies have a flip in it.
            a, b, _, c, d = np.frombuffer(side_data, np.int32)[:5].tolist()
            self._transposed = abs(b) > abs(a)
            across, down = (c, b) if self._transposed else (a, d)
            self._flip = {(True, True): -1, (True, False): 1, (False, True): 0}.get((across < 0, down < 0))
        stored = max(round(first.width * (pixel_aspect or 1)), 1), first.height
        self.size: Size = stored[::-1] if self._transposed else stored
        check_pixels(*self.size)
        # Players take untagged HD for BT.709, and untagged SD for BT.601.
        guess = Colorspace.ITU709 if first.width >= 1280 or first.height > 576 else Colorspace.ITU601
        self._matrix = guess if first.colorspace == _UNSPECIFIED_MATRIX else None
        self._scalers: defaultdict[tuple[str, Size], VideoReformatter] = defaultdict(VideoReformatter)

    def shows_as_stored(self, frame: av.VideoFrame) -> bool:
        return not self._transposed and self._flip is None and (frame.width, frame.height) == self.size

    def convert(self, frame: av.VideoFrame, pixel_format: str, size: Size) -> np.ndarray:
        width, height = size[::-1] if self._transposed else size
        scaled = self._scalers[pixel_format, size].reformat(
            frame,
            width,
            height,
            pixel_format,
            src_colorspace=self._matrix,
            dst_color_range="JPEG",
            interpolation="AREA",
            threads=1,
        )
        image: np.ndarray = scaled.to_ndarray()
        if self._transposed:
            image = cv2.transpose(image)
        if self._flip is not None:
            image = cv2.flip(image, self._flip)
        return np.ascontiguousarray(image)


def _rows(plane: av.video.plane.VideoPlane) -> np.ndarray:
    return np.frombuffer(plane, np.uint8)[: plane.height * plane.line_size].reshape(plane.height, plane.line_size)  # type: ignore[call-overload]


class VideoFrame(Frame):
    def __init__(self, decoded: av.VideoFrame, display: Display, seconds: float) -> None:
        self._decoded, self._display = decoded, display
        self.seconds, self.size = seconds, display.size
        self.held_bytes = sum(plane.buffer_size for plane in decoded.planes)

    @property
    def _is_hdr(self) -> bool:
        return self._decoded.color_trc in (hdr.PQ, hdr.HLG)

    def rgb(self, size: Size | None = None) -> np.ndarray:
        if not self._is_hdr:
            return self._display.convert(self._decoded, "rgb24", size or self.size)
        signal = self._display.convert(self._decoded, "rgb48le", size or self.size)
        wide_gamut = self._decoded.color_primaries == _BT2020_PRIMARIES
        return hdr.tone_map(signal, self._decoded.color_trc, wide_gamut=wide_gamut)

    def region(self, box: Box) -> np.ndarray:
        """For the usual kind of video, only the region is converted, and to the same pixels."""
        decoded, (x0, y0, x1, y1) = self._decoded, map(int, box)
        is_usual = decoded.format.name in _CUTTABLE_FORMATS and not self._is_hdr and not decoded.interlaced_frame
        is_in_blocks = x0 < x1 and y0 < y1 and not (self.size[0] % _BLOCK or self.size[1] % 2)
        if not (is_usual and self._display.shows_as_stored(decoded)) or not is_in_blocks:
            return super().region(box)
        left, top = x0 // _BLOCK * _BLOCK, y0 // 2 * 2
        width, height = -((left - x1) // _BLOCK) * _BLOCK, -((top - y1) // 2) * 2
        part = av.VideoFrame(width, height, decoded.format.name)
        part.colorspace, part.color_range = decoded.colorspace, decoded.color_range
        for whole, cut, step in zip(decoded.planes, part.planes, (1, 2, 2), strict=True):
            _rows(cut)[:, : cut.width] = _rows(whole)[top // step :, left // step :][: cut.height, : cut.width]
        return self._display.convert(part, "rgb24", (width, height))[y0 - top : y1 - top, x0 - left : x1 - left]

    def grey(self, size: Size) -> np.ndarray:
        if self._is_hdr:
            return cv2.cvtColor(self.rgb(size), cv2.COLOR_RGB2GRAY)
        return self._display.convert(self._decoded, "gray", size)
