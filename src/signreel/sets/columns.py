"""One row of a set. docs/format.md explains each column."""

from enum import StrEnum
from typing import Literal, NotRequired, TypedDict

import pyarrow as pa

from signreel.vision.boxes import Box

MAX_CLIP_BYTES = 10**9  # a clip is one row group, and an Arrow column ends at 2 GB

FaceOrigin = Literal["detected", "fallback", "none"]


class Doubt(StrEnum):
    """Why a written clip deserves a look."""

    NO_FACE = "no_face"
    FACE_SELDOM = "face_seldom"
    RIVAL_TUBES = "rival_tubes"
    MOTION_OUTSIDE = "motion_outside"
    TRUNCATED = "truncated"
    DAMAGED = "damaged"
    CUT = "cut"
    MATTE_MISSES_FACE = "matte_misses_face"
    MATTE_MISSES_MOTION = "matte_misses_motion"
    MATTE_JUMPS = "matte_jumps"


class Source(TypedDict):
    path: str
    start: float | None
    end: float | None
    frame_rate: float | None
    sha256: str


class StoredTube(TypedDict):
    score: float
    frames: list[int]
    boxes: list[Box]


class StoredImage(TypedDict):
    bytes: bytes
    path: None  # Hugging Face's image type has both


class StoredMotion(TypedDict):
    maps: list[bytes]
    scales: list[float]


class StoredScene(TypedDict):
    name: str
    category: str
    sha256: str


class Row(TypedDict):
    id: str
    split: str
    label: str
    signer: str | None
    extra: str
    source: Source
    width: int
    height: int
    num_frames: int
    times: list[float]
    truncated: bool
    face_box: Box | None
    view_box: Box
    content_box: Box
    face_origin: FaceOrigin
    tubes: list[StoredTube]
    doubts: list[str]
    frames: list[StoredImage]
    motion: StoredMotion | None
    scene: NotRequired[StoredScene]  # in sets made by `scenes`, and in those made from them
    mask: NotRequired[list[StoredImage]]  # in sets made by `scenes`, as is the next
    pixels_sha256: NotRequired[str]


_BOX = pa.list_(pa.float64())
IMAGE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "split": pa.string(),
        "label": pa.string(),
        "signer": pa.string(),
        "extra": pa.string(),
        "source": pa.struct(
            {
                "path": pa.string(),
                "start": pa.float64(),
                "end": pa.float64(),
                "frame_rate": pa.float64(),
                "sha256": pa.string(),
            }
        ),
        "width": pa.int32(),
        "height": pa.int32(),
        "num_frames": pa.int32(),
        "times": pa.list_(pa.float64()),
        "truncated": pa.bool_(),
        "face_box": _BOX,
        "view_box": _BOX,
        "content_box": _BOX,
        "face_origin": pa.string(),
        "tubes": pa.list_(pa.struct({"score": pa.float64(), "frames": pa.list_(pa.int32()), "boxes": pa.list_(_BOX)})),
        "doubts": pa.list_(pa.string()),
        "frames": pa.list_(IMAGE),
        "motion": pa.struct({"maps": pa.list_(pa.binary()), "scales": pa.list_(pa.float32())}),
        "scene": pa.struct({"name": pa.string(), "category": pa.string(), "sha256": pa.string()}),
        "mask": pa.list_(IMAGE),
        "pixels_sha256": pa.string(),
    }
)


def schema_of(row: Row) -> pa.Schema:
    return pa.schema([field for field in _SCHEMA if field.name in row])
