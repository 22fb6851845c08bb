"""Decoded video frames as a player shows them: deinterlaced, upright, with square pixels and the right colours."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, groupby

import av
import cv2
import numpy as np
from av.video.reformatter import Colorspace, VideoReformatter

from signreel.errors import ClipRejected, Reason
from signreel.media import hdr
from signreel.media.decoder import Decoded
from signreel.media.frames import Frame, check_pixels
from signreel.media.h264 import plane_pixels
from signreel.vision.boxes import Box, Size

# As H.273 numbers them.
_UNTAGGED_MATRICES = (2, 3)
_KNOWN_MATRICES = (0, 1, 4, 5, 6, 7, 9)
_MATRIX_NAMES = {8: "YCgCo", 10: "BT.2020 constant luminance", 14: "ICtCp"}
_BT2020_PRIMARIES = 9
_SAME_SHAPE = 0.02  # 1920×1088 is 1920×1080 in whole blocks
_CUTTABLE_FORMATS = ("yuv420p", "yuvj420p")
_BLOCK = 16  # FFmpeg converts this many pixels of a row at once, and rounds any that are left over differently


def deinterlaced(frames: Iterable[Decoded]) -> Iterator[Decoded]:
    """One frame for each. Those that are not tagged as interlaced pass untouched."""

    def kind(each: Decoded) -> tuple[bool, int, int, str]:
        return each.frame.interlaced_frame, each.frame.width, each.frame.height, each.frame.format.name

    for (is_interlaced, width, height, pixel_format), run in groupby(frames, kind):
        if not is_interlaced:
            yield from run
            continue
        graph, waiting = av.filter.Graph(), deque[Decoded]()
        graph.threads = 1
        source = graph.add_buffer(width=width, height=height, format=pixel_format, time_base=Fraction(1))
        graph.link_nodes(source, graph.add("bwdif", "mode=send_frame"), graph.add("buffersink")).configure()
        for each in chain(run, [None]):
            if each:
                waiting.append(each)
            graph.vpush(each and each.frame)
            with suppress(av.BlockingIOError, av.EOFError):
                while waiting:
                    frame, decoded = graph.vpull(), waiting.popleft()
                    frame.duration = decoded.frame.duration  # the filter counts in fields
                    yield decoded._replace(frame=frame)


def _matrix(frame: av.VideoFrame) -> Colorspace | None:
    """None if the frame's own tag is to be followed."""
    if frame.colorspace in _UNTAGGED_MATRICES:  # players take HD for BT.709, and SD for BT.601
        short, long = sorted((frame.width, frame.height))
        return Colorspace.ITU709 if long >= 1280 or short > 576 else Colorspace.ITU601
    if frame.colorspace not in _KNOWN_MATRICES:
        name = _MATRIX_NAMES.get(frame.colorspace, f"number {frame.colorspace}")
        raise ClipRejected(Reason.UNREADABLE, f"its colour matrix is {name}, which FFmpeg cannot convert to RGB")
    return None


class Display:
    """How one stream is shown. Its first frame sets the size, and a later one of another shape gets black bars."""

    def __init__(self, first: Decoded) -> None:
        self._transposed, self._flip = False, None
        if (side_data := first.frame.side_data.get("DISPLAYMATRIX")) is not None:
            # A stored point (x, y) is shown at (a*x + c*y, b*x + d*y). Mirrored selfies have a flip in it.
            a, b, _, c, d = np.frombuffer(side_data, np.int32)[:5].tolist()
            self._transposed = abs(b) > abs(a)
            across, down = (c, b) if self._transposed else (a, d)
            self._flip = {(True, True): -1, (True, False): 1, (False, True): 0}.get((across < 0, down < 0))
        self.size = self._own_size(first)
        check_pixels(*self.size)
        self._scalers: defaultdict[tuple[str, Size], VideoReformatter] = defaultdict(VideoReformatter)

    def _own_size(self, decoded: Decoded) -> Size:
        stored = max(round(decoded.frame.width * decoded.pixel_aspect), 1), decoded.frame.height
        return stored[::-1] if self._transposed else stored

    def shows_as_stored(self, decoded: Decoded) -> bool:
        is_turned = self._transposed or self._flip is not None
        return not is_turned and (decoded.frame.width, decoded.frame.height) == self._own_size(decoded) == self.size

    def convert(self, decoded: Decoded, pixel_format: str, size: Size) -> np.ndarray:
        own, matrix = self._own_size(decoded), _matrix(decoded.frame)
        if math.isclose(own[0] * self.size[1], own[1] * self.size[0], rel_tol=_SAME_SHAPE):
            return self.stretch(decoded.frame, pixel_format, size, matrix)
        shares = np.divide(own, self.size)
        width, height = np.maximum(np.rint(shares / shares.max() * size), 1).astype(int).tolist()
        left, top = (size[0] - width) // 2, (size[1] - height) // 2
        bars = top, size[1] - height - top, left, size[0] - width - left
        picture = self.stretch(decoded.frame, pixel_format, (width, height), matrix)
        return cv2.copyMakeBorder(picture, *bars, cv2.BORDER_CONSTANT)

    def stretch(self, frame: av.VideoFrame, pixel_format: str, size: Size, matrix: Colorspace | None) -> np.ndarray:
        width, height = size[::-1] if self._transposed else size
        scaled = self._scalers[pixel_format, size].reformat(
            frame,
            width,
            height,
            pixel_format,
            src_colorspace=matrix,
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


class VideoFrame(Frame):
    def __init__(self, decoded: Decoded, display: Display, seconds: float) -> None:
        self._decoded, self._display = decoded, display
        self.seconds, self.size = seconds, display.size
        self.held_bytes = sum(plane.buffer_size for plane in decoded.frame.planes)

    @property
    def _is_hdr(self) -> bool:
        return self._decoded.frame.color_trc in (hdr.PQ, hdr.HLG)

    def rgb(self, size: Size | None = None) -> np.ndarray:
        if not self._is_hdr:
            return self._display.convert(self._decoded, "rgb24", size or self.size)
        signal = self._display.convert(self._decoded, "rgb48le", size or self.size)
        wide_gamut = self._decoded.frame.color_primaries == _BT2020_PRIMARIES
        return hdr.tone_map(signal, self._decoded.frame.color_trc, wide_gamut=wide_gamut)

    def region(self, box: Box) -> np.ndarray:
        """For the usual kind of video, only the region is converted, and to the same pixels."""
        decoded, (x0, y0, x1, y1) = self._decoded.frame, map(int, box)
        is_usual = decoded.format.name in _CUTTABLE_FORMATS and not self._is_hdr
        is_in_blocks = x0 < x1 and y0 < y1 and not (self.size[0] % _BLOCK or self.size[1] % 2)
        if not (is_usual and self._display.shows_as_stored(self._decoded)) or not is_in_blocks:
            return super().region(box)
        left, top = x0 // _BLOCK * _BLOCK, y0 // 2 * 2
        width, height = -((left - x1) // _BLOCK) * _BLOCK, -((top - y1) // 2) * 2
        part = av.VideoFrame(width, height, decoded.format.name)
        part.colorspace, part.color_range = decoded.colorspace, decoded.color_range
        for whole, cut, step in zip(decoded.planes, part.planes, (1, 2, 2), strict=True):
            plane_pixels(cut)[:] = plane_pixels(whole)[top // step :, left // step :][: cut.height, : cut.width]
        converted = self._display.stretch(part, "rgb24", (width, height), _matrix(decoded))
        return converted[y0 - top : y1 - top, x0 - left : x1 - left]

    def grey(self, size: Size) -> np.ndarray:
        if self._is_hdr:
            return cv2.cvtColor(self.rgb(size), cv2.COLOR_RGB2GRAY)
        return self._display.convert(self._decoded, "gray", size)
