"""The table of columns, and how each kind is stored. The shards, `Clip`, the card, the exports and `verify` read it."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from signreel.errors import UsageError
from signreel.media.pictures import Coding, Encoded, Indices, Pictures
from signreel.vision.boxes import as_box
from signreel.vision.landmarks import points
from signreel.vision.motion import SpeedMap
from signreel.vision.tubes import Tube

MAX_CLIP_BYTES = 10**9  # a clip is one row group, and an Arrow column ends at 2 GB
IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})  # as Hugging Face's image and video types are

CROPPED_PARTS = (*points.HANDS, "face")

Row = dict[str, Any]  # a clip's columns, as they are stored

_DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 float16 float32 float64 string".split()
_MOTION_IMAGES, MOTION_VIDEO = Coding("jpeg", 85), Coding("h264", 70)


class Doubt(StrEnum):
    """Why a written clip deserves a look, in the order in which a row lists them."""

    MATTE_MISSES_FACE = "matte_misses_face"
    MATTE_MISSES_MOTION = "matte_misses_motion"
    MATTE_HAS_HOLES = "matte_has_holes"
    MATTE_KEEPS_BACKGROUND = "matte_keeps_background"
    MATTE_UNSURE = "matte_unsure"
    MATTE_JUMPS = "matte_jumps"
    NO_FACE = "no_face"
    FACE_SELDOM = "face_seldom"
    RIVAL_TUBES = "rival_tubes"
    NOBODY_SIGNS = "nobody_signs"
    HAND_OUTSIDE = "hand_outside"
    MOTION_OUTSIDE = "motion_outside"
    TRUNCATED = "truncated"
    DAMAGED = "damaged"
    CUT = "cut"
    NO_BODY = "no_body"
    HAND_MISSING = "hand_missing"


@dataclass(frozen=True)
class Source:
    path: str
    start: float | None
    end: float | None
    frame_rate: float | None
    sha256: str


@dataclass(frozen=True)
class Scene:
    name: str
    category: str
    sha256: str


def as_pictures(encoded: Encoded) -> Any:
    """As they are stored."""
    return {"bytes": encoded, "path": None} if isinstance(encoded, bytes) else list(map(as_pictures, encoded))


def pictures_in(stored: Any, *, is_grey: bool = False) -> Pictures:
    encoded = stored["bytes"] if isinstance(stored, dict) else [image["bytes"] for image in stored]
    return Pictures(encoded, is_grey=is_grey)


def encode_motion(maps: Sequence[SpeedMap], times: Sequence[float], *, as_video: bool) -> Row:
    writer = (MOTION_VIDEO if as_video else _MOTION_IMAGES).writer()
    for each in maps:
        writer.add(each.levels)
    return {"maps": writer.finish(times), "scales": [each.scale for each in maps]}


def maps_in(stored: Row) -> Pictures:
    return Pictures(stored["maps"], is_grey=True)


def decode_motion(stored: Row, indices: Sequence[int] | None = None) -> Iterator[SpeedMap]:
    """`indices` rise."""
    scales = stored["scales"] if indices is None else [stored["scales"][index] for index in indices]
    return map(SpeedMap, maps_in(stored).stream(indices), scales)


def decode_tubes(stored: list[dict[str, Any]]) -> list[Tube]:
    return [Tube(np.array(tube["frames"]), np.array(tube["boxes"]), tube["score"]) for tube in stored]


class Crop:
    """One part of the signer in every frame."""

    def __init__(self, stored: Row) -> None:
        self.pictures = pictures_in(stored["frames"])
        self.encoded_frames = self.pictures.files
        self.boxes = np.array(stored["boxes"], np.float32)  # (T, 4), original pixels
        self.found = np.array(stored["found"], bool)  # (T,); False where the box is inferred

    @cached_property
    def frames(self) -> np.ndarray:
        """(T, size, size, 3) uint8 RGB."""
        return self.pictures.read()

    def read_frames(self, indices: Indices) -> np.ndarray:
        return self.pictures.read(indices)


class Codec(NamedTuple):
    """For a column that is no plain scalar or array."""

    arrow: pa.DataType
    decode: Callable[[Any], Any]
    pictures: Callable[[Any], Pictures] | None = None  # if it has a picture for each frame
    fields: tuple["Column", ...] = ()  # if it is a struct of other columns


def _picture_codec(arrow: pa.DataType, pictures: Callable[[Any], Pictures]) -> Codec:
    return Codec(arrow, lambda stored: pictures(stored).read(), pictures)


def _motion_codec(maps: pa.DataType) -> Codec:
    arrow = pa.struct({"maps": maps, "scales": pa.list_(pa.float32())})
    return Codec(arrow, lambda stored: np.stack([each.speeds() for each in decode_motion(stored)]), maps_in)


_TEXT, _NUMBER, _BOX = pa.string(), pa.float64(), pa.list_(pa.float64())
CODECS = {
    "json": Codec(_TEXT, json.loads),
    "box": Codec(_BOX, as_box),
    "source": Codec(
        pa.struct({"path": _TEXT, "start": _NUMBER, "end": _NUMBER, "frame_rate": _NUMBER, "sha256": _TEXT}),
        lambda stored: Source(**stored),
    ),
    "scene": Codec(pa.struct({"name": _TEXT, "category": _TEXT, "sha256": _TEXT}), lambda stored: Scene(**stored)),
    "tubes": Codec(
        pa.list_(pa.struct({"score": _NUMBER, "frames": pa.list_(pa.int32()), "boxes": pa.list_(_BOX)})), decode_tubes
    ),
    "pictures": _picture_codec(pa.list_(IMAGE), pictures_in),
    "video": _picture_codec(IMAGE, pictures_in),
    "masks": _picture_codec(pa.list_(IMAGE), partial(pictures_in, is_grey=True)),
    "speed_maps": _motion_codec(pa.list_(pa.binary())),
    "speed_video": _motion_codec(pa.binary()),
}
_AS_VIDEO = {"pictures": "video", "speed_maps": "speed_video", "crops": "video_crops"}  # masks stay lossless


@dataclass(frozen=True)
class Column:
    """Declares a column that a stage of your own writes.

    `dtype` is a NumPy type or "string". In `shape`, None is a length that varies from clip to clip.
    """

    name: str
    dtype: Any = "float32"
    shape: tuple[int | None, ...] = ()
    meaning: str = ""

    def __post_init__(self) -> None:
        dtype = "string" if self.dtype in (str, "str") else self.dtype
        dtype = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        if dtype not in CODECS and dtype not in _DTYPES:
            raise UsageError(f"the column {self.name!r} has the dtype {dtype!r}; use one of {', '.join(_DTYPES)}")
        is_shape = isinstance(self.shape, tuple | list) and len(self.shape) <= (1 if dtype == "string" else 8)
        if not is_shape or not all(side is None or (isinstance(side, int) and side > 0) for side in self.shape):
            raise UsageError(f"the column {self.name!r} needs a shape such as () or (None, 4), not {self.shape!r}")
        object.__setattr__(self, "dtype", dtype)
        object.__setattr__(self, "shape", tuple(self.shape))

    @property
    def codec(self) -> Codec | None:
        return CODECS.get(self.dtype)

    @property
    def arrow(self) -> pa.DataType:
        if self.codec:
            return self.codec.arrow
        return reduce(lambda inner, _: pa.list_(inner), self.shape, pa.type_for_alias(self.dtype))

    @property
    def fields(self) -> tuple["Column", ...]:
        return self.codec.fields if self.codec else ()

    def leaves(self, stored: Any) -> Iterator[tuple["Column", Any]]:
        if not self.fields:
            yield self, stored
        for field in self.fields:
            yield from field.leaves(stored[field.name])

    def decode(self, stored: Any) -> Any:
        if stored is not None and self.codec:
            return self.codec.decode(stored)
        if stored is None or not self.shape or self.dtype == "string":
            return stored
        array = np.array(stored, self.dtype)
        sides = (*array.shape, *[0] * len(self.shape))  # an empty list does not say what it would hold
        return array.reshape([side or sides[axis] for axis, side in enumerate(self.shape)])

    def encode(self, value: Any) -> Any:
        """A user's scalar or array, as it is stored. Raises ValueError if that would change it, rounding aside."""
        given = np.asarray(value)
        if not given.size and len(given.shape) == 1 < len(self.shape) and self.shape[0] is None:
            given = given.reshape([side or 0 for side in self.shape])
        if given.ndim != len(self.shape) or any(
            a not in (None, b) for a, b in zip(self.shape, given.shape, strict=True)
        ):
            raise ValueError(f"its {self.name} has the shape {given.shape}, and was declared with {self.shape}")
        if given.size and given.dtype.kind not in ("U" if self.dtype == "string" else "biuf"):
            raise ValueError(f"its {self.name} is {value!r:.40}, and was declared as {self.dtype}")
        if self.dtype == "string":
            return given.tolist()
        with np.errstate(invalid="ignore", over="ignore"):
            array = given.astype(self.dtype, order="C")
        if (np.isinf(array) != np.isinf(given) if array.dtype.kind == "f" else array != given).any():
            raise ValueError(f"its {self.name} has values that {self.dtype} cannot hold")
        return array if self.shape else array.item()


def _add_struct(dtype: str, *fields: Column, build: Callable[..., Any] = dict, decode: Any = None) -> None:
    def by_field(stored: Row) -> Any:
        return build(**{field.name: field.decode(stored[field.name]) for field in fields})

    CODECS[dtype] = Codec(pa.struct({field.name: field.arrow for field in fields}), decode or by_field, fields=fields)


_add_struct("confidences", *(Column(part, "float32", (None,)) for part in points.PARTS))
_add_struct(
    "landmarks",
    *(Column(part, "float32", (None, count, 3)) for part, count in (*points.PARTS.items(), ("world", 33))),
    *(Column("visibility", "float32", (None, 33)), Column("confidence", "confidences")),
    build=points.Landmarks,
)
for _crop, _frames in (("crop", "pictures"), ("video_crop", "video")):
    _placing = Column("boxes", "float32", (None, 4)), Column("found", "bool", (None,))
    _add_struct(_crop, Column("frames", _frames), *_placing, decode=Crop)
    _add_struct(f"{_crop}s", *(Column(part, _crop) for part in CROPPED_PARTS))

# Boxes are [x0, y0, x1, y1] in the upright original's pixels.
COLUMNS = {
    column.name: column
    for column in (
        Column("id", "string", (), "The clip's name in its corpus."),
        Column("split", "string", (), "The split that the clip belongs to."),
        Column("label", "string", (), "What is signed."),
        Column("signer", "string", (), "Who signs, where the corpus says."),
        Column("extra", "json", (), "The corpus's other columns, as JSON."),
        Column("source", "source", (), "The original's path, span, frame rate and hash."),
        Column("width", "int32", (), "Of the upright original, in pixels."),
        Column("height", "int32", (), "Of the upright original, in pixels."),
        Column("num_frames", "int32", (), "How many frames the clip has."),
        Column("times", "float64", (None,), "Each frame's time in the original, in seconds."),
        Column("truncated", "bool", (), "Whether it lacks frames that its label may need."),
        Column("face_box", "box", (), "The mean box of the signer's face: x0, y0, x1, y1 in the original."),
        Column("view_box", "box", (), "The region that the frames cover: x0, y0, x1, y1 in the original."),
        Column("content_box", "box", (), "The part of view_box that shows the picture."),
        Column("view_size", "int32", (2,), "The width and height of the frames."),
        Column("face_origin", "string", (), "Whether the face box was detected, a fallback, or none."),
        Column("tubes", "tubes", (), "Every candidate face, the signer's first."),
        Column("doubts", "string", (None,), "Why the clip deserves a look."),
        Column("frames", "pictures", (), "The cropped frames, in order."),
        Column("motion", "speed_maps", (), "How fast each place of the whole frame moves, in each frame."),
        Column("landmarks", "landmarks", (), "The points of the signer's body, hands and face in each frame."),
        Column("hands_found", "int32", (2,), "In how many frames the left and the right hand were found."),
        Column("hands_missed", "int32", (2,), "In how many frames each was raised and not found."),
        Column("crops", "crops", (), "A picture of each hand and of the face in each frame, with its box."),
        Column("scene", "scene", (), "The background that was put behind the signer."),
        Column("mask", "masks", (), "The matte that each frame was blended with."),
        Column("pixels_sha256", "string", (), "Of the frames' RGB bytes, before they were encoded."),
    )
}
TABLE_COLUMNS = ("id", "split", "label", "signer", "extra")  # from the corpus, and not from a stage
# What `--keep` takes, and the columns that each asks for. The prior needs the view.
PARTS = {
    "frames": ("frames",),
    "motion": ("motion", "tubes", "view_box"),
    "landmarks": ("landmarks",),
    "crops": ("crops",),
}
DEFAULT_PARTS = ("frames", "motion")


def is_optional(name: str) -> bool:
    """Whether it is stored only on request. The other columns are stored whenever their stage runs."""
    return name in PARTS or name not in COLUMNS


def column_in(name: str, *, as_video: bool) -> Column:
    """Either kind decodes what the other stored. Only their types differ."""
    column = COLUMNS[name]
    return replace(column, dtype=_AS_VIDEO.get(column.dtype, column.dtype)) if as_video else column


def schema_of(columns: Iterable[Column]) -> pa.Schema:
    return pa.schema({column.name: column.arrow for column in columns})
