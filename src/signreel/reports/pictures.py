"""Pictures of a clip: what was found in a whole frame, what the set keeps, and where a model looks."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import cache

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from signreel.datasets.originals import open_original
from signreel.datasets.record import as_on_disk
from signreel.errors import ClipRejected, SignreelError
from signreel.media.frames import Span
from signreel.media.images import decode_image
from signreel.sets.loading import Clip
from signreel.vision.boxes import Box, Size, as_box, extent, scaled, union, whole_frame, within
from signreel.vision.landmarks.points import HANDS, LIMBS, PARTS, Landmarks
from signreel.vision.views import resize

COLOURS = {"signer": (0, 230, 118), "other": (255, 214, 0), "view": (0, 176, 255), "motion": (255, 45, 85)}
COLOURS |= {"body": (255, 255, 255), "left_hand": (255, 145, 0), "right_hand": (213, 0, 249), "face": (178, 235, 242)}

_SCENE_SIZE = (480, 360)
_STRIP_FRAMES = 4
_BACKDROP, _UNKNOWN = 32, 96  # greys
_PANEL_SIZE = (400, 300)
_MATTES_COMPARED = 40

_HEAT_FRAMES, _HEAT_SIDE = 6, 150


def busiest_frame(clip: Clip) -> int:
    """Of a few frames spread over the middle of the signer's time in the clip, the one with the most motion."""
    if clip.landmarks:  # fast hands are blurred, so then it is the one with the highest hands
        heights = [np.nan_to_num(clip.height - clip.landmarks[hand][:, 0, 1]) for hand in HANDS]
        return int(np.argmax(sum(heights) + clip.landmarks.found("body")))
    frames = clip.tubes[0].frames if clip.tubes else np.arange(clip.num_frames)
    return max(
        np.quantile(frames, np.linspace(0.2, 0.8, 7), method="nearest").tolist(),
        key=lambda index: clip.motion_at(index).sum() if clip.has_motion else -abs(index - clip.num_frames / 2),
    )


def original_frame(clip: Clip, source_root: str | None, index: int, size: Size) -> np.ndarray | None:
    """A set holds only its crops, so the whole frame comes from the source, if that is still there."""
    if source_root is None or not clip.encoded_frames:  # a set without pictures may be shared as one without faces
        return None
    try:
        reader = open_original(source_root, as_on_disk(clip.source.path), Span(float(clip.times[index])))
        with closing(reader.read()) as frames:
            frame = next(frames)
        return frame.rgb(size) if frame.size == (clip.width, clip.height) else None
    except (ClipRejected, SignreelError, OSError):
        return None


def _stored_frame_in_place(clip: Clip, index: int, size: Size) -> np.ndarray:
    if not clip.encoded_frames:
        return np.full((size[1], size[0], 3), _UNKNOWN, np.uint8)
    stored = clip.pictures("frames").read(index)
    zoom = np.divide(size, (clip.width, clip.height))
    stretch = np.divide(extent(clip.view_box), stored.shape[1::-1]) * zoom
    placing = np.column_stack([np.diag(stretch), clip.view_box[:2] * zoom])
    return cv2.warpAffine(stored, placing, size, borderValue=(_UNKNOWN,) * 3)


def _draw_skeleton(picture: np.ndarray, found: Landmarks, index: int, zoom: float, corner: tuple[float, float]) -> None:
    is_seen = found.visibility[index] > 0.5
    for part in (part for part in PARTS if found.found(part)[index]):
        points = np.rint(16 * (found[part][index, :, :2] * zoom + corner)).astype(np.int32)
        limbs = [limb for limb in LIMBS[part] if part != "body" or (min(limb) > 10 and is_seen[list(limb)].all())]
        cv2.polylines(picture, [points[list(limb)] for limb in limbs], False, COLOURS[part], 1, cv2.LINE_AA, shift=4)


def scene_picture(clip: Clip, source_root: str | None) -> np.ndarray:
    """One whole frame with its prior, tubes and view box drawn on. A view past the frame's edge is shown whole."""
    shown = union(*filter(None, [clip.view_box, whole_frame((clip.width, clip.height))]))
    zoom = min(np.divide(_SCENE_SIZE, extent(shown)))
    size, index = scaled((clip.width, clip.height), zoom), busiest_frame(clip)
    frame = original_frame(clip, source_root, index, size)
    if frame is None:
        frame = _stored_frame_in_place(clip, index, size)
    motion = cv2.resize(clip.motion_at(index), size)[..., None] if clip.has_motion else np.zeros(1)
    # The floor keeps the noise of a still clip from being drawn at full strength.
    opacity = (0.3 if clip.landmarks else 0.65) * np.minimum(motion / max(float(np.quantile(motion, 0.995)), 0.5), 1)
    frame = (frame * (1 - opacity) + opacity * COLOURS["motion"]).astype(np.uint8)

    left, top = np.rint((np.subtract(_SCENE_SIZE, np.multiply(extent(shown), zoom))) / 2 - np.multiply(shown[:2], zoom))
    placing = np.array([[1, 0, left], [0, 1, top]])
    picture = cv2.warpAffine(frame, placing, _SCENE_SIZE, borderValue=(_BACKDROP,) * 3)

    def outline(box: Box, colour: str, thickness: int) -> None:
        corners = (np.reshape(box, (2, 2)) * zoom + (left, top)).clip(1, np.subtract(_SCENE_SIZE, 2))
        first, last = corners.round().astype(int).tolist()
        cv2.rectangle(picture, first, last, COLOURS[colour], thickness)

    for rank, tube in reversed(list(enumerate(clip.tubes or ()))):
        colour = "other" if rank else "signer"
        path = (tube.boxes[:, :2] + tube.boxes[:, 2:]) / 2 * zoom + (left, top)
        cv2.polylines(picture, [path.round().astype(np.int32)], False, COLOURS[colour], 1, cv2.LINE_AA)
        is_present = tube.frames[0] <= index <= tube.frames[-1]
        outline(as_box(tube.boxes_at(np.array([index]))[0]), colour, 2 if is_present else 1)
    if clip.landmarks:
        _draw_skeleton(picture, clip.landmarks, index, zoom, (left, top))
    if clip.face_box and not clip.tubes:
        outline(clip.face_box, "other", 1)
    if clip.view_box:
        outline(clip.view_box, "view", 2)
    return picture


def strip_picture(clip: Clip) -> np.ndarray:
    """A few of the stored frames in a row, each fitted into a square."""
    side = _SCENE_SIZE[0] // _STRIP_FRAMES
    indices = [round(share * (clip.num_frames - 1)) for share in np.linspace(0.2, 0.8, _STRIP_FRAMES)]
    return np.hstack([_fitted(frame, (side, side)) for frame in clip.pictures("frames").read(indices)])


def clip_picture(clip: Clip, source_root: str | None) -> np.ndarray:
    """The scene above, and the stored frames and crops below."""
    scene = scene_picture(clip, source_root)
    strips = [strip_picture(clip)] if clip.encoded_frames else []
    if clip.crops:
        index, size = busiest_frame(clip), (_SCENE_SIZE[0] // len(clip.crops), _SCENE_SIZE[0] // _STRIP_FRAMES)
        crops = (clip.crops[part].read_frames(index) for part in ("right_hand", "face", "left_hand"))
        strips.append(np.hstack([_fitted(crop, size) for crop in crops]))
    return np.vstack([scene, *strips])


def _fitted(image: np.ndarray, size: Size) -> np.ndarray:
    """`image` in the middle of a picture of `size`."""
    width, height = scaled((image.shape[1], image.shape[0]), min(np.divide(size, image.shape[1::-1])))
    left, top = (size[0] - width) // 2, (size[1] - height) // 2
    picture = np.full((size[1], size[0], 3), _BACKDROP, np.uint8)
    picture[top : top + height, left : left + width] = resize(image, (width, height))
    return picture


def matte_picture(clip: Clip, source_root: str | None) -> np.ndarray:
    """Original, matte and result side by side, in the frame whose matte is least like the usual one."""
    indices = np.unique(np.linspace(0, clip.num_frames - 1, _MATTES_COMPARED).round().astype(int))
    small = np.stack([resize(decode_image(clip.encoded_masks[at], grey=True), (64, 64)) for at in indices])
    index = int(indices[np.abs(small - np.median(small, axis=0)).sum(axis=(1, 2)).argmax()])
    matte, result = decode_image(clip.encoded_masks[index]), clip.pictures("frames").read(index)
    original = original_frame(clip, source_root, index, (clip.width, clip.height))
    panels = np.full_like(result, _UNKNOWN) if original is None else original, matte, result
    return np.hstack([_fitted(panel, _PANEL_SIZE) for panel in panels])


def with_heat(picture: np.ndarray, shown: Box, boxes: Sequence[Box], heat: np.ndarray) -> np.ndarray:
    """`picture` covers `shown`, in the same pixels as `boxes`."""
    height, width = picture.shape[:2]
    zoom = np.divide((width, height), extent(shown))
    placed = [(np.reshape(box, (2, 2)) - shown[:2]) * zoom for box in boxes]
    step = (placed[-1][1] - placed[-1][0]) / heat.shape[::-1]
    placing = np.column_stack([np.diag(step), placed[-1][0] + (step - 1) / 2])
    opacity = cv2.warpAffine(heat / (heat.max() or 1), placing, (width, height))[..., None] * 0.6
    picture = (picture * (1 - opacity) + opacity * COLOURS["motion"]).astype(np.uint8, order="C")
    for number, corners in enumerate(placed if len(placed) > 1 else (), start=1):
        first, last = corners.round().astype(int).tolist()
        colour = COLOURS["signer" if number == len(placed) else "view"]
        cv2.rectangle(picture, first, last, colour, max(min(width, height) // 240, 1))
    return picture


def heat_strip(clip: Clip, boxes: Sequence[Box], heat: Mapping[str, np.ndarray]) -> np.ndarray:
    """A few of the clip's stored frames across, and a row for each map. They are grey, or a red scene would hide it."""
    indices = np.linspace(0.15, 0.85, _HEAT_FRAMES) * (clip.num_frames - 1)
    chosen = np.unique(indices.round().astype(int)).tolist()
    greys = (cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) for rgb in clip.pictures("frames").stream(chosen))
    frames = dict(zip(chosen, greys, strict=True))
    height, width = next(iter(frames.values())).shape[:2]
    size = scaled((width, height), _HEAT_SIDE / max(width, height))
    rows = [
        [
            with_heat(resize(frame, size)[..., None].repeat(3, axis=2), clip.view_box, boxes, maps[index])
            for index, frame in frames.items()
        ]
        for maps in heat.values()
    ]
    return np.vstack([np.hstack(row) for row in rows])


def with_skeleton(picture: np.ndarray, clip: Clip, index: int, text: str) -> np.ndarray:
    """`picture` is of the whole frame. Pillow's own font has only Latin letters, so the system's is tried first."""
    assert clip.landmarks
    _draw_skeleton(picture := picture.copy(), clip.landmarks, index, picture.shape[1] / clip.width, (0, 0))
    image, size = Image.fromarray(picture), max(len(picture) // 14, 10)
    end, corner = text[-int(1.5 * image.width / size) :], (size / 2, image.height - size / 2)
    ImageDraw.Draw(image).text(corner, end, "white", _font(size), "ls", stroke_width=2, stroke_fill="black")
    return np.asarray(image)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in ("DejaVuSans.ttf", "Arial Unicode.ttf", "arial.ttf"):
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def skeleton_strip(clip: Clip) -> np.ndarray:
    """A few of the clip's frames across, as its landmarks alone."""
    size = within((clip.width, clip.height), 2 * _HEAT_SIDE)
    indices = np.rint(np.linspace(0.15, 0.85, _STRIP_FRAMES) * (clip.num_frames - 1)).astype(int).tolist()
    return np.hstack([with_skeleton(np.full((*size[::-1], 3), _BACKDROP, np.uint8), clip, at, "") for at in indices])
