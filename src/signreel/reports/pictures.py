"""Draw the pictures of a clip that reports show: what was detected, what the set keeps, and where a model looks.

Every picture is (H, W, 3) uint8 RGB. A clip's boxes and landmarks are in the pixels of its original video.

The view is the box that was cropped from the original to make the stored frames. A tube is one face, tracked through
the clip as a series of boxes. A matte is the mask that separates the signer from the background. The "scene" is the
picture of one whole frame with the detections drawn on it.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from signreel.datasets.originals import open_original
from signreel.datasets.record import as_on_disk
from signreel.errors import ClipRejected, SignreelError
from signreel.media.frames import Span
from signreel.media.images import decode_image
from signreel.sets.loading import Clip
from signreel.vision.boxes import Box, Size, as_box, extent, scaled, size_of, union, whole_frame, within
from signreel.vision.landmarks.drawing import PART_COLOURS, draw_skeleton
from signreel.vision.landmarks.points import HANDS
from signreel.vision.tubes import Tube
from signreel.vision.views import resize

COLOURS = {
    "signer": (0, 230, 118),
    "other": (255, 214, 0),
    "view": (0, 176, 255),
    "motion": (255, 45, 85),
    **PART_COLOURS,
}
_BACKDROP_GREY = 32  # this fills the space around a picture
_UNKNOWN_GREY = 96  # this fills any part of the frame whose pixels are not available

_SCENE_SIZE = (480, 360)
_STRIP_FRAMES = 4
_STRIP_HEIGHT = _SCENE_SIZE[0] // _STRIP_FRAMES
_BUSY_FRAMES_COMPARED = 7

_MOTION_OPACITY = 0.65
_MOTION_OPACITY_UNDER_SKELETON = 0.3
_FULL_MOTION_QUANTILE = 0.995  # speeds above this quantile of a frame's speeds are drawn at full strength
_MIN_FULL_STRENGTH_SPEED = 0.5  # no lower speed is drawn at full strength, so a still clip's noise stays faint

_MATTE_PANEL_SIZE = (400, 300)
_MATTES_COMPARED = 40
_COMPARED_MATTE_SIZE = (64, 64)

_HEAT_FRAMES = 6
_HEAT_SIDE = 150  # the long side of each frame in a heat strip
_HEAT_OPACITY = 0.6
_SKELETON_SIDE = 300  # the long side of each frame in a skeleton strip


@dataclass(frozen=True)
class _Placement:
    """Where a clip's frame lies in a picture."""

    zoom: float  # picture pixels per frame pixel
    corner: tuple[float, float]  # where the frame's top left corner is

    def in_picture(self, points: ArrayLike) -> np.ndarray:
        """Convert (N, 2) points from the frame's pixels to the picture's."""
        return np.asarray(points) * self.zoom + self.corner


def _solid_grey(size: Size, grey: int) -> np.ndarray:
    width, height = size
    return np.full((height, width, 3), grey, np.uint8)


def _fitted(image: np.ndarray, size: Size) -> np.ndarray:
    """Return a picture of `size` with `image` in its middle, as large as will fit."""
    zoom = min(np.divide(size, size_of(image)))
    width, height = scaled(size_of(image), zoom)
    left = (size[0] - width) // 2
    top = (size[1] - height) // 2
    picture = _solid_grey(size, _BACKDROP_GREY)
    picture[top : top + height, left : left + width] = resize(image, (width, height))
    return picture


def _tinted(picture: np.ndarray, opacity: np.ndarray) -> np.ndarray:
    """Return `picture` tinted with the colour that marks motion. `opacity` is an (H, W) array from 0 to 1."""
    opacity = opacity[..., None]
    blend = picture * (1 - opacity) + opacity * COLOURS["motion"]
    return blend.astype(np.uint8, order="C")


def _spread_frames(clip: Clip, first_share: float, last_share: float, count: int) -> list[int]:
    """Return the indices of `count` frames that are evenly spread between two fractions of a clip's length."""
    shares = np.linspace(first_share, last_share, count)
    return np.rint(shares * (clip.num_frames - 1)).astype(int).tolist()


def clip_picture(clip: Clip, source_root: str | None) -> np.ndarray:
    """Draw the scene, above a row of the stored frames and a row of the crops of the hands and face."""
    rows = [scene_picture(clip, source_root)]
    if clip.encoded_frames:
        frames = clip.pictures("frames").read(_spread_frames(clip, 0.2, 0.8, _STRIP_FRAMES))
        rows.append(_strip(list(frames)))
    if clip.crops:
        index = busiest_frame(clip)
        rows.append(_strip([clip.crops[part].read_frames(index) for part in ("right_hand", "face", "left_hand")]))
    return np.vstack(rows)


def _strip(images: list[np.ndarray]) -> np.ndarray:
    """Put images side by side, in a row as wide as the picture of a whole frame."""
    cell_size = (_SCENE_SIZE[0] // len(images), _STRIP_HEIGHT)
    return np.hstack([_fitted(image, cell_size) for image in images])


def busiest_frame(clip: Clip) -> int:
    """Return the index of the frame that best shows the signing.

    With landmarks, that is the frame with the highest hands, since fast hands are blurred. Otherwise it is the frame
    with the most motion, among a few from the middle of the time when the signer is visible. With no motion either, it
    is whichever of those few is nearest the middle of the clip.
    """
    if clip.landmarks:
        wrist_heights = [np.nan_to_num(clip.height - clip.landmarks[hand][:, 0, 1]) for hand in HANDS]
        return int(np.argmax(sum(wrist_heights) + clip.landmarks.found("body")))  # in a tie, prefer a frame with a body
    with_signer = clip.tubes[0].frames if clip.tubes else np.arange(clip.num_frames)
    shares = np.linspace(0.2, 0.8, _BUSY_FRAMES_COMPARED)
    candidates = np.quantile(with_signer, shares, method="nearest").tolist()
    if clip.has_motion:
        return max(candidates, key=lambda index: clip.motion_at(index).sum())
    return min(candidates, key=lambda index: abs(index - clip.num_frames / 2))


def original_frame(clip: Clip, source_root: str | None, index: int, size: Size) -> np.ndarray | None:
    """Return a whole frame of the clip's original at `size`, or None if it cannot be read from `source_root`.

    The result is also None if the set keeps no frames. Such a set may be shared because it shows no faces, so its
    report must not show any either.
    """
    if source_root is None or not clip.encoded_frames:
        return None
    try:
        reader = open_original(source_root, as_on_disk(clip.source.path), Span(float(clip.times[index])))
        with closing(reader.read()) as frames:
            frame = next(frames)
        return frame.rgb(size) if frame.size == (clip.width, clip.height) else None
    except (ClipRejected, SignreelError, OSError):
        return None


def _stored_frame_in_place(clip: Clip, index: int, size: Size) -> np.ndarray:
    """Return a substitute for the original's frame at `size`: the stored crop in its original place, on grey."""
    if not clip.encoded_frames:
        return _solid_grey(size, _UNKNOWN_GREY)
    stored = clip.pictures("frames").read(index)
    zoom = np.divide(size, (clip.width, clip.height))
    stretch = np.divide(extent(clip.view_box), size_of(stored)) * zoom
    corner = clip.view_box[:2] * zoom
    transform = np.column_stack([np.diag(stretch), corner])
    return cv2.warpAffine(stored, transform, size, borderValue=(_UNKNOWN_GREY,) * 3)


def scene_picture(clip: Clip, source_root: str | None) -> np.ndarray:
    """Draw the clip's busiest whole frame, with its motion, face tubes, landmarks and view box on top."""
    index = busiest_frame(clip)
    placement = _placement_in_scene(clip)
    size = scaled((clip.width, clip.height), placement.zoom)
    # Reaching a frame of the original may take hundreds of frames of decoding.
    stores_whole_picture = clip.encoded_frames and tuple(clip.content_box) == whole_frame((clip.width, clip.height))
    frame = None if stores_whole_picture else original_frame(clip, source_root, index, size)
    if frame is None:
        frame = _stored_frame_in_place(clip, index, size)
    if clip.has_motion:
        frame = _tinted(frame, _motion_opacity(clip, index, size))

    left, top = placement.corner
    shift = np.array([[1, 0, left], [0, 1, top]])
    picture = cv2.warpAffine(frame, shift, _SCENE_SIZE, borderValue=(_BACKDROP_GREY,) * 3)

    if clip.tubes:
        signer_tube, *other_tubes = clip.tubes
        for tube in reversed(other_tubes):  # the likelier a tube is, the later it is drawn, and so on top
            _draw_tube(picture, tube, index, placement, "other")
        _draw_tube(picture, signer_tube, index, placement, "signer")
    if clip.landmarks:
        draw_skeleton(picture, clip.landmarks, index, placement.zoom, placement.corner)
    if clip.face_box and not clip.tubes:
        _draw_box(picture, clip.face_box, placement, "other", thickness=1)
    if clip.view_box:
        _draw_box(picture, clip.view_box, placement, "view", thickness=2)
    return picture


def _placement_in_scene(clip: Clip) -> _Placement:
    """Fit the frame into the middle of the picture, together with any part of the view box that lies past its edges."""
    shown = whole_frame((clip.width, clip.height))
    if clip.view_box:
        shown = union(clip.view_box, shown)
    zoom = min(np.divide(_SCENE_SIZE, extent(shown)))
    margins = np.subtract(_SCENE_SIZE, np.multiply(extent(shown), zoom)) / 2
    left, top = np.rint(margins - np.multiply(shown[:2], zoom))
    return _Placement(zoom, (left, top))


def _motion_opacity(clip: Clip, index: int, size: Size) -> np.ndarray:
    """Return how strongly to draw the motion in one frame, as an (H, W) array of `size`."""
    motion = cv2.resize(clip.motion_at(index), size)
    full_motion = max(float(np.quantile(motion, _FULL_MOTION_QUANTILE)), _MIN_FULL_STRENGTH_SPEED)
    most_opacity = _MOTION_OPACITY_UNDER_SKELETON if clip.landmarks else _MOTION_OPACITY
    return most_opacity * np.minimum(motion / full_motion, 1)


def _draw_box(picture: np.ndarray, box: Box, placement: _Placement, colour: str, thickness: int) -> None:
    """Outline a box. A side that would fall on or past the picture's edge is moved inwards, so that it can be seen."""
    corners = placement.in_picture(np.reshape(box, (2, 2)))
    corners = corners.clip(1, np.subtract(size_of(picture), 2))
    top_left, bottom_right = corners.round().astype(int).tolist()
    cv2.rectangle(picture, top_left, bottom_right, COLOURS[colour], thickness)


def _draw_tube(picture: np.ndarray, tube: Tube, index: int, placement: _Placement, colour: str) -> None:
    """Draw the path of a tube's centre, and its box in frame `index`. The box is thin if the face is absent then."""
    centres = (tube.boxes[:, :2] + tube.boxes[:, 2:]) / 2
    path = placement.in_picture(centres).round().astype(np.int32)
    cv2.polylines(picture, [path], isClosed=False, color=COLOURS[colour], thickness=1, lineType=cv2.LINE_AA)
    box = as_box(tube.boxes_at(np.array([index]))[0])
    is_present = tube.frames[0] <= index <= tube.frames[-1]
    _draw_box(picture, box, placement, colour, thickness=2 if is_present else 1)


def matte_picture(clip: Clip, source_root: str | None) -> np.ndarray:
    """Draw the original, the matte and the new frame side by side, for the frame with the most unusual matte."""
    index = _frame_with_oddest_matte(clip)
    matte = decode_image(clip.encoded_masks[index])
    result = clip.pictures("frames").read(index)
    original = original_frame(clip, source_root, index, (clip.width, clip.height))
    if original is None:
        original = np.full_like(result, _UNKNOWN_GREY)
    return np.hstack([_fitted(panel, _MATTE_PANEL_SIZE) for panel in (original, matte, result)])


def _frame_with_oddest_matte(clip: Clip) -> int:
    """Return the index of the frame whose matte differs most from the median matte, in a sample across the clip."""
    indices = sorted(set(_spread_frames(clip, 0, 1, _MATTES_COMPARED)))
    mattes = (decode_image(clip.encoded_masks[index], grey=True) for index in indices)
    small_mattes = np.stack([resize(matte, _COMPARED_MATTE_SIZE) for matte in mattes])
    usual_matte = np.median(small_mattes, axis=0)
    differences = np.abs(small_mattes - usual_matte).sum(axis=(1, 2))
    return indices[differences.argmax()]


def with_heat(picture: np.ndarray, shown: Box, boxes: Sequence[Box], heat: np.ndarray) -> np.ndarray:
    """Return `picture` with a model's (h, w) `heat` map drawn over the last of `boxes`, which is what the model saw.

    `shown` is the part of the frame that the picture covers. If there are several boxes, they are the ever closer
    crops that the model zoomed through, and each is outlined.
    """
    size = size_of(picture)
    zoom = np.divide(size, extent(shown))
    corners_of_boxes = [(np.reshape(box, (2, 2)) - shown[:2]) * zoom for box in boxes]

    top_left, bottom_right = corners_of_boxes[-1]
    cell_size = (bottom_right - top_left) / size_of(heat)
    first_cell_centre = top_left + (cell_size - 1) / 2
    transform = np.column_stack([np.diag(cell_size), first_cell_centre])
    strength = cv2.warpAffine(heat / (heat.max() or 1), transform, size)
    picture = _tinted(picture, strength * _HEAT_OPACITY)

    if len(boxes) > 1:
        thickness = max(min(size) // 240, 1)
        for number, corners in enumerate(corners_of_boxes, start=1):
            top_left, bottom_right = corners.round().astype(int).tolist()
            colour = COLOURS["signer" if number == len(boxes) else "view"]
            cv2.rectangle(picture, top_left, bottom_right, colour, thickness)
    return picture


def heat_strip(clip: Clip, boxes: Sequence[Box], heat: Mapping[str, np.ndarray]) -> np.ndarray:
    """Draw a grid with a column for each of a few stored frames, and a row for each (T, h, w) heat map in `heat`.

    The frames are drawn in grey, since a red background would hide the red of the heat map.
    """
    indices = sorted(set(_spread_frames(clip, 0.15, 0.85, _HEAT_FRAMES)))
    stored = clip.pictures("frames")
    size = scaled(stored.size, _HEAT_SIDE / max(stored.size))
    frames = {}
    for index, rgb in zip(indices, stored.stream(indices), strict=True):
        grey = resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), size)
        frames[index] = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    rows = []
    for maps in heat.values():
        row = [with_heat(frame, clip.view_box, boxes, maps[index]) for index, frame in frames.items()]
        rows.append(np.hstack(row))
    return np.vstack(rows)


def with_skeleton(picture: np.ndarray, clip: Clip, index: int, text: str) -> np.ndarray:
    """Return a `picture` of the whole frame with the landmarks of frame `index` drawn on, and `text` at the bottom."""
    assert clip.landmarks
    picture = picture.copy()
    draw_skeleton(picture, clip.landmarks, index, zoom=picture.shape[1] / clip.width)
    return _with_caption(picture, text)


def _with_caption(picture: np.ndarray, text: str) -> np.ndarray:
    """Return `picture` with as much of the end of `text` as fits on one line, at the bottom left."""
    image = Image.fromarray(picture)
    font_size = max(image.height // 14, 10)
    most_characters = int(1.5 * image.width / font_size)
    margin = font_size / 2
    ImageDraw.Draw(image).text(
        (margin, image.height - margin),
        text[-most_characters:],
        fill="white",
        font=_font(font_size),
        anchor="ls",  # the point is the left end of the baseline
        stroke_width=2,
        stroke_fill="black",
    )
    return np.asarray(image)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """Return one of the system's fonts if there is one, since Pillow's own has only Latin letters."""
    for name in ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf"):
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def skeleton_strip(clip: Clip) -> np.ndarray:
    """Draw the landmarks of a few of the clip's frames side by side, on a plain background."""
    backdrop = _solid_grey(within((clip.width, clip.height), _SKELETON_SIDE), _BACKDROP_GREY)
    indices = _spread_frames(clip, 0.15, 0.85, _STRIP_FRAMES)
    return np.hstack([with_skeleton(backdrop, clip, index, text="") for index in indices])
