"""Define `Column`, which declares one column of a set, and list the built-in columns.

A set is a table with one row for each clip. A stage is a processing step that computes some of the columns. Each column
has a kind, from `kinds/`, which decides how its values are stored, read and exported.

An "own" column (`is_own`) is the user's own: one of the user's stages writes it. All other columns are built in.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from signreel.errors import UsageError
from signreel.media.pictures import Pictures
from signreel.sets.kinds import KINDS, RECORD_DTYPE
from signreel.sets.kinds.arrays import NUMBER_TYPES
from signreel.sets.kinds.base import Cut, Kind, Shape
from signreel.wording import counted

MAX_CLIP_BYTES = 10**9  # a clip is one Parquet row group, in which an Arrow column can hold at most 2 GB

Row = dict[str, Any]  # one clip's columns by name, in their stored form

_FIELD_TYPES = (*NUMBER_TYPES, "string")
_FIELD_NAME = re.compile(r"[A-Za-z]\w{0,63}", re.ASCII)


class Doubt(StrEnum):
    """A doubt is a reason to check a clip that was written but may be wrong. A row lists its doubts in this order."""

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


def _type_name(dtype: Any) -> str:
    """Return the name under which a manifest stores a type, which a user may spell as `str` or `np.float32`."""
    if dtype is str or (isinstance(dtype, str) and dtype == "str"):
        return "string"
    if isinstance(dtype, str):
        return dtype
    try:
        return np.dtype(dtype).name
    except (TypeError, ValueError):
        return str(dtype)


def _is_shape(shape: Any, max_axes: int) -> bool:
    if not isinstance(shape, tuple | list) or len(shape) > max_axes:
        return False
    return all(length is None or (isinstance(length, int) and length > 0) for length in shape)


@dataclass(frozen=True)
class Column:
    """Declare a column that a stage of your own writes.

    `dtype` is a NumPy type or "string". For records it is a dict of such types, such as
    `{"text": "string", "start": "float64"}`. In `shape`, None is a length that varies from clip to clip.

    A `per_frame` column has one value for each of the clip's frames, so its shape starts with None. When a PyTorch
    dataset picks some of a clip's frames, it picks the same frames from this column.

    Leave `is_own` as it is. It is True for a column of your own, and False for signreel's built-in columns.
    """

    name: str
    dtype: Any = field(default="float32", hash=False)
    shape: Shape = ()
    meaning: str = ""
    per_frame: bool = False
    # A manifest stores this flag, since a later release may add a built-in column with the name of a user's column.
    is_own: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "dtype", self._checked_dtype())
        if not _is_shape(self.shape, self._kind_class.max_axes):
            raise UsageError(f"the column {self.name!r} needs a shape such as () or (None, 4), not {self.shape!r}")
        object.__setattr__(self, "shape", tuple(self.shape))
        object.__setattr__(self, "per_frame", bool(self.per_frame))
        if self.per_frame and self._kind_class.is_declarable and self.shape[:1] != (None,):
            raise UsageError(
                f"the column {self.name!r} is per frame, so its shape must start with None for the frames, "
                f"as in (None,) or (None, 4), not {self.shape!r}"
            )

    def _checked_dtype(self) -> str | dict[str, str]:
        """Return the dtype as a manifest stores it, or raise UsageError if no kind of column has it."""
        if isinstance(self.dtype, Mapping) and self.dtype:
            return {name: self._checked_field(name, dtype) for name, dtype in self.dtype.items()}
        name = _type_name(self.dtype)
        if name not in KINDS or name == RECORD_DTYPE:
            raise UsageError(
                f"the column {self.name!r} has the dtype {name!r}; use one of {', '.join(_FIELD_TYPES)}, "
                "or for records a dict of those"
            )
        return name

    def _checked_field(self, name: object, dtype: Any) -> str:
        """Return the type name of one field of a record. Raises UsageError if its name or type is not allowed."""
        if not (isinstance(name, str) and _FIELD_NAME.fullmatch(name)):
            raise UsageError(
                f"{name!r} cannot name a field of the column {self.name!r}: "
                "use up to 64 letters, digits and _, starting with a letter"
            )
        type_name = _type_name(dtype)
        if type_name not in _FIELD_TYPES:
            raise UsageError(
                f"the field {name!r} of the column {self.name!r} has the dtype {type_name!r}; "
                f"use one of {', '.join(_FIELD_TYPES)}"
            )
        return type_name

    @property
    def declaration(self) -> dict[str, Any]:
        """The fields that are hashed into a stage's key, which decides whether stored results can be reused.

        A flag is included only when it differs from its default, so that adding a new flag changes no existing key.
        """
        fields = {"name": self.name, "dtype": self.dtype, "shape": self.shape, "meaning": self.meaning}
        if self.per_frame:
            fields["per_frame"] = True
        if not self.is_own:
            fields["is_own"] = False
        return fields

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the declaration, since the fingerprint of a user's stage is computed from its pickle."""
        return self.declaration

    @property
    def _kind_class(self) -> type[Kind]:
        return KINDS[RECORD_DTYPE if isinstance(self.dtype, Mapping) else self.dtype]

    @cached_property
    def kind(self) -> Kind:
        """The kind knows how to store, read, slice and export this column's values."""
        return self._kind_class(self.dtype, self.shape)

    @property
    def is_declarable(self) -> bool:
        """Whether a user's stage may write this column."""
        return self.is_own and self.kind.is_declarable

    @property
    def is_optional(self) -> bool:
        """Whether the column is stored only on request. Other columns are stored whenever their stage runs."""
        return self.is_own or self.name in _STORED_ON_REQUEST

    def encode(self, value: Any) -> Any:
        """Return the stored form of what a stage gave, or raise ValueError if it is not what was declared.

        The value of a built-in column is returned unchanged, since the built-in stages give the stored form already.
        """
        if not self.is_own:
            return value
        try:
            return self.kind.encode(value)
        except ValueError as error:
            raise ValueError(f"its {self.name} {error}") from error

    def check_frames(self, stored: Any, num_frames: int) -> None:
        """Raise ValueError if this is a user's per-frame column, and `stored` does not have one value per frame."""
        if not (self.per_frame and self.is_declarable):
            return
        for count in self.kind.frame_counts(stored):
            if count != num_frames:
                raise ValueError(
                    f"its {self.name} has {counted(count, 'value')} for {counted(num_frames, 'frame')}, "
                    "and was declared with per_frame=True"
                )

    def decode(self, stored: Any) -> Any:
        """Return a stored value in the form that a loaded `Clip` gives its user. A null becomes None."""
        return None if stored is None else self.kind.decode(stored)

    def item(self, stored: Any, indices: np.ndarray) -> Any:
        """Return a stored value as it goes into a PyTorch dataset's item, which has only the frames at `indices`."""
        if self.per_frame:
            return self.kind.take(stored, indices)
        # The scalars that describe a clip, such as its width, stay Python numbers.
        return self.kind.item(stored) if self.is_own else self.decode(stored)

    @property
    def is_video(self) -> bool:
        """Whether the column holds its pictures as H.264."""
        return any(kind.video_dtype == self.dtype for kind in KINDS.values())

    @property
    def follows_frames(self) -> bool:
        """Whether `trim` cuts the column's values."""
        return self.per_frame or self.kind.refers_to_frames

    def trim(self, stored: Any, cut: Cut) -> Any:
        """Return a stored value without what it holds of the frames that `cut` takes off the clip's ends."""
        return self.kind.trim(stored, cut) if self.follows_frames and stored is not None else stored

    def pictures(self, stored: Any) -> list[Pictures]:
        """Return each series of pictures that a stored value holds, still encoded."""
        return [] if stored is None else self.kind.pictures(stored)


def _built_in(name: str, dtype: str, shape: Shape, meaning: str, *, per_frame: bool = False) -> Column:
    return Column(name, dtype, shape, meaning, per_frame, is_own=False)


_BUILT_IN = (
    _built_in("id", "string", (), "The clip's name in its corpus."),
    _built_in("split", "string", (), "The split that the clip belongs to."),
    _built_in("label", "string", (), "What is signed."),
    _built_in("signer", "string", (), "Who signs, where the corpus says."),
    _built_in("extra", "json", (), "The corpus's other columns, as JSON."),
    _built_in(
        "annotations", "annotations", (None,), "Each annotation that overlaps the clip, with its tier and times."
    ),
    _built_in("source", "source", (), "The original's path, span, frame rate and hash."),
    _built_in("width", "int32", (), "Of the upright original, in pixels."),
    _built_in("height", "int32", (), "Of the upright original, in pixels."),
    _built_in("num_frames", "int32", (), "How many frames the clip has."),
    _built_in("times", "float64", (None,), "Each frame's time in the original, in seconds.", per_frame=True),
    _built_in("truncated", "bool", (), "Whether it lacks frames that its label may need."),
    _built_in("face_box", "box", (), "The mean box of the signer's face: x0, y0, x1, y1 in the original."),
    _built_in("view_box", "box", (), "The region that the frames cover: x0, y0, x1, y1 in the original."),
    _built_in("content_box", "box", (), "The part of view_box that shows the picture."),
    _built_in("view_size", "int32", (2,), "The width and height of the frames."),
    _built_in("face_origin", "string", (), "Whether the face box was detected, a fallback, or none."),
    _built_in("tubes", "tubes", (), "Every candidate face, the signer's first."),
    _built_in("doubts", "string", (None,), "Why the clip deserves a look."),
    _built_in("frames", "pictures", (), "The cropped frames, in order.", per_frame=True),
    _built_in(
        "motion", "speed_maps", (), "How fast each place of the whole frame moves, in each frame.", per_frame=True
    ),
    _built_in(
        "landmarks", "landmarks", (), "The points of the signer's body, hands and face in each frame.", per_frame=True
    ),
    _built_in("landmarks_origin", "string", (), "The kind of file that they were read from, and what was assumed."),
    _built_in("hands_found", "int32", (2,), "In how many frames the left and the right hand were found."),
    _built_in("hands_missed", "int32", (2,), "In how many frames each was raised and not found."),
    _built_in(
        "hands_carried", "bool", (None, 2), "Whether each was carried into a frame, not measured there.", per_frame=True
    ),
    _built_in(
        "crops", "crops", (), "A picture of each hand and of the face in each frame, with its box.", per_frame=True
    ),
    _built_in("scene", "scene", (), "The background that was put behind the signer."),
    _built_in("mask", "masks", (), "The matte that each frame was blended with.", per_frame=True),
    _built_in("pixels_sha256", "string", (), "Of the frames' RGB bytes, before they were encoded."),
)
COLUMNS = {column.name: column for column in _BUILT_IN}
TABLE_COLUMNS = ("id", "split", "label", "signer", "extra")  # these come from the corpus, and not from a stage
# A stage of a user's may write a column with one of these names, as it could before signreel had such a column.
SHARED_NAMES = ("annotations",)
_STORED_ON_REQUEST = ("frames", "motion", "landmarks", "crops")


def column_in(name: str, *, as_video: bool) -> Column:
    """Return the built-in column `name`. With `as_video`, its dtype is the H.264 variant, if it has one.

    Either variant of a column can decode both image files and video.
    """
    column = COLUMNS[name]
    video_dtype = column.kind.video_dtype
    return replace(column, dtype=video_dtype) if as_video and video_dtype else column


def schema_of(columns: Iterable[Column]) -> pa.Schema:
    """Return the Arrow schema of a shard that has these columns."""
    return pa.schema({column.name: column.kind.arrow for column in columns})
