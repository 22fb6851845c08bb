"""Make decoded video frames look as in a player: deinterlaced, upright, with square pixels and the right colours."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import groupby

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

# Colour matrices and primaries are identified by their numbers in ITU-T H.273.
_UNTAGGED_MATRICES = (2, 3)
_CONVERTIBLE_MATRICES = (0, 1, 4, 5, 6, 7, 9)
_OTHER_MATRIX_NAMES = {8: "YCgCo", 10: "BT.2020 constant luminance", 14: "ICtCp"}
_BT2020_PRIMARIES = 9

# These pixel counts tell high-definition (HD) video from standard-definition (SD) video.
_LEAST_HD_LONG_SIDE = 1280
_MOST_SD_SHORT_SIDE = 576
_ASPECT_TOLERANCE = 0.02  # relative; it lets 1920×1088, which is 1920×1080 padded to whole blocks, pass as 16:9

# The keys are (flip horizontally, flip vertically), and the values are the codes that `cv2.flip` takes.
_FLIP_CODES = {(False, False): None, (True, False): 1, (False, True): 0, (True, True): -1}

# In these pixel formats, a part of a frame can be cut out and converted to RGB by itself.
_CUTTABLE_FORMATS = ("yuv420p", "yuvj420p")
_PLANE_SUBSAMPLING = (1, 2, 2)  # the Y, U and V planes have one value for this many pixels across and down
_BLOCK_WIDTH = 16  # FFmpeg converts this many pixels of a row at once, and rounds any that are left over differently
_BLOCK_HEIGHT = 2  # this many rows share their chroma values


def frame_bytes(frame: av.VideoFrame) -> int:
    """Return the memory that a decoded frame's pixels take."""
    return sum(plane.buffer_size for plane in frame.planes)


def deinterlaced(frames: Iterable[Decoded]) -> Iterator[Decoded]:
    """Yield one progressive frame for each of `frames`. A frame that is not tagged as interlaced is left as it is."""

    def layout(decoded: Decoded) -> tuple[bool, int, int, str]:
        frame = decoded.frame
        return frame.interlaced_frame, frame.width, frame.height, frame.format.name

    # A filter is built for one size and format, and a video may change either of them mid-stream.
    for (is_interlaced, width, height, pixel_format), alike in groupby(frames, layout):
        if is_interlaced:
            yield from _through_deinterlacer(alike, width, height, pixel_format)
        else:
            yield from alike


def _through_deinterlacer(frames: Iterable[Decoded], width: int, height: int, pixel_format: str) -> Iterator[Decoded]:
    """Pass interlaced frames of one size and format through FFmpeg's bwdif filter."""
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_buffer(width=width, height=height, format=pixel_format, time_base=Fraction(1))
    graph.link_nodes(source, graph.add("bwdif", "mode=send_frame"), graph.add("buffersink")).configure()
    in_filter: deque[Decoded] = deque()

    def finished_frames() -> Iterator[Decoded]:
        with suppress(av.BlockingIOError, av.EOFError):
            while in_filter:
                frame = graph.vpull()
                interlaced = in_filter.popleft()
                frame.duration = interlaced.frame.duration  # the filter gives durations in half frames
                yield interlaced._replace(frame=frame)

    for decoded in frames:
        in_filter.append(decoded)
        graph.vpush(decoded.frame)
        yield from finished_frames()
    graph.vpush(None)
    yield from finished_frames()


def _guessed_matrix(frame: av.VideoFrame) -> Colorspace | None:
    """Return the colour matrix that a player assumes for a frame with no tag, or None if the frame has a usable tag."""
    if frame.colorspace in _UNTAGGED_MATRICES:
        short_side, long_side = sorted((frame.width, frame.height))
        is_hd = long_side >= _LEAST_HD_LONG_SIDE or short_side > _MOST_SD_SHORT_SIDE
        return Colorspace.ITU709 if is_hd else Colorspace.ITU601
    if frame.colorspace not in _CONVERTIBLE_MATRICES:
        name = _OTHER_MATRIX_NAMES.get(frame.colorspace, f"number {frame.colorspace}")
        raise ClipRejected(Reason.UNREADABLE, f"its colour matrix is {name}, which FFmpeg cannot convert to RGB")
    return None


def _orientation(frame: av.VideoFrame) -> tuple[bool, int | None]:
    """Return how to turn a stored frame upright: whether to transpose it, and then OpenCV's code for a flip, if any."""
    display_matrix = frame.side_data.get("DISPLAYMATRIX")
    if display_matrix is None:
        return False, None
    # A stored point (x, y) is shown at (a*x + c*y, b*x + d*y). This can rotate, and also mirror, as for a selfie.
    a, b, _, c, d = np.frombuffer(display_matrix, np.int32)[:5].tolist()
    is_transposed = abs(b) > abs(a)
    across, down = (c, b) if is_transposed else (a, d)
    return is_transposed, _FLIP_CODES[across < 0, down < 0]


class Display:
    """Converts the frames of one video to upright arrays with square pixels.

    The video's first frame sets the orientation and the `size`. A later frame with another aspect ratio gets black
    bars.
    """

    def __init__(self, first: Decoded) -> None:
        self._is_transposed, self._flip_code = _orientation(first.frame)
        self.size = self._upright_size(first)
        check_pixels(*self.size)
        # A scaler is slow to set up for another format or size, so one is kept for each format and size.
        self._scalers: defaultdict[tuple[str, Size], VideoReformatter] = defaultdict(VideoReformatter)

    def _upright_size(self, decoded: Decoded) -> Size:
        """Return the size that a frame has once it is upright and its pixels are square."""
        width = max(round(decoded.frame.width * decoded.pixel_aspect), 1)
        height = decoded.frame.height
        return (height, width) if self._is_transposed else (width, height)

    def shows_as_stored(self, decoded: Decoded) -> bool:
        """Return whether each stored pixel of a frame is shown in its own place, with no turning or scaling."""
        if self._is_transposed or self._flip_code is not None:
            return False
        stored_size = decoded.frame.width, decoded.frame.height
        return stored_size == self._upright_size(decoded) == self.size

    def convert(self, decoded: Decoded, pixel_format: str, size: Size) -> np.ndarray:
        """Return a frame as an array of `size` in FFmpeg's `pixel_format`, with black bars if it needs them."""
        matrix = _guessed_matrix(decoded.frame)
        own_width, own_height = self._upright_size(decoded)
        display_width, display_height = self.size
        if math.isclose(own_width * display_height, own_height * display_width, rel_tol=_ASPECT_TOLERANCE):
            return self.stretch(decoded.frame, pixel_format, size, matrix)

        shares_of_display = np.divide((own_width, own_height), self.size)
        fitted_size = np.rint(shares_of_display / shares_of_display.max() * size)
        width, height = np.maximum(fitted_size, 1).astype(int).tolist()
        picture = self.stretch(decoded.frame, pixel_format, (width, height), matrix)
        return _with_black_bars(picture, size)

    def stretch(self, frame: av.VideoFrame, pixel_format: str, size: Size, matrix: Colorspace | None) -> np.ndarray:
        """Return a frame as an upright array of `size`, even if that distorts it.

        If `matrix` is given, it overrides the colour matrix that the frame is tagged with.
        """
        width, height = size[::-1] if self._is_transposed else size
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
        if self._is_transposed:
            image = cv2.transpose(image)
        if self._flip_code is not None:
            image = cv2.flip(image, self._flip_code)
        return np.ascontiguousarray(image)


def _with_black_bars(picture: np.ndarray, size: Size) -> np.ndarray:
    """Return `picture` in the middle of a black picture of `size`."""
    spare_width = size[0] - picture.shape[1]
    spare_height = size[1] - picture.shape[0]
    left = spare_width // 2
    top = spare_height // 2
    return cv2.copyMakeBorder(picture, top, spare_height - top, left, spare_width - left, cv2.BORDER_CONSTANT)


class VideoFrame(Frame):
    """A frame of a video. It is kept in the decoder's pixel format, which usually takes half the memory of RGB."""

    def __init__(self, decoded: Decoded, display: Display, seconds: float) -> None:
        self._decoded = decoded
        self._display = display
        self.seconds = seconds
        self.size = display.size
        self.held_bytes = frame_bytes(decoded.frame)

    @property
    def _is_hdr(self) -> bool:
        return self._decoded.frame.color_trc in (hdr.PQ, hdr.HLG)

    def rgb(self, size: Size | None = None) -> np.ndarray:
        if not self._is_hdr:
            return self._display.convert(self._decoded, "rgb24", size or self.size)
        signal = self._display.convert(self._decoded, "rgb48le", size or self.size)
        wide_gamut = self._decoded.frame.color_primaries == _BT2020_PRIMARIES
        return hdr.tone_map(signal, self._decoded.frame.color_trc, wide_gamut=wide_gamut)

    def grey(self, size: Size) -> np.ndarray:
        if self._is_hdr:
            return cv2.cvtColor(self.rgb(size), cv2.COLOR_RGB2GRAY)
        return self._display.convert(self._decoded, "gray", size)

    def region(self, box: Box) -> np.ndarray:
        """Return the part of `rgb()` in `box`. For the usual kind of video, only the blocks around it are converted."""
        x0, y0, x1, y1 = map(int, box)
        is_empty = x0 >= x1 or y0 >= y1
        if is_empty or not self._can_convert_by_blocks():
            return super().region(box)
        left = x0 - x0 % _BLOCK_WIDTH
        top = y0 - y0 % _BLOCK_HEIGHT
        width = math.ceil((x1 - left) / _BLOCK_WIDTH) * _BLOCK_WIDTH
        height = math.ceil((y1 - top) / _BLOCK_HEIGHT) * _BLOCK_HEIGHT

        whole = self._decoded.frame
        blocks = _part_of(whole, left, top, (width, height))
        rgb = self._display.stretch(blocks, "rgb24", (width, height), _guessed_matrix(whole))
        return rgb[y0 - top : y1 - top, x0 - left : x1 - left]

    def _can_convert_by_blocks(self) -> bool:
        """Return whether converting some of this frame's blocks gives the same pixels as converting the whole frame."""
        width, height = self.size
        return (
            self._decoded.frame.format.name in _CUTTABLE_FORMATS
            and not self._is_hdr
            and self._display.shows_as_stored(self._decoded)
            and width % _BLOCK_WIDTH == 0
            and height % _BLOCK_HEIGHT == 0
        )


def _part_of(whole: av.VideoFrame, left: int, top: int, size: Size) -> av.VideoFrame:
    """Copy a part of a frame in one of the cuttable formats. The part's corner and size must be even."""
    part = av.VideoFrame(*size, whole.format.name)
    part.colorspace = whole.colorspace
    part.color_range = whole.color_range
    for whole_plane, part_plane, step in zip(whole.planes, part.planes, _PLANE_SUBSAMPLING, strict=True):
        from_corner = plane_pixels(whole_plane)[top // step :, left // step :]
        plane_pixels(part_plane)[:] = from_corner[: part_plane.height, : part_plane.width]
    return part
