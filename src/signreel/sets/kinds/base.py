"""Every column has a `Kind`, which knows how to store, read, slice and export one sort of value.

A value has three forms. The stored form is what Arrow writes and reads: Python scalars, lists and dicts, or an array.
The decoded form is what the user gets from a loaded clip. The exported form goes into formats such as TFRecord, and has
no nulls and no ragged arrays.

A stage is a processing step that computes some of a set's columns. It may be built in, or written by the user.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from signreel.media.pictures import Coding, Pictures
from signreel.settings import Settings

Shape = tuple[int | None, ...]  # None stands for a length that varies from clip to clip


@dataclass(frozen=True)
class Feature:
    """A feature declares the type of one exported value, for a format that needs a schema before it sees a clip."""

    dtype: str  # the name of a NumPy type, or "string", "image" or "video"
    shape: Shape = ()
    is_sequence: bool = False  # whether the value is a list of any length, whose members have that dtype and shape

    @property
    def is_pictures(self) -> bool:
        return self.dtype in ("image", "video")


Features = Feature | Mapping[str, "Features"]


@dataclass(frozen=True)
class Cut:
    """A cut says which consecutive frames of a clip stay when it is trimmed."""

    frames: slice
    times: Sequence[float]  # of the frames that stay, in seconds
    coding: Coding  # how the set stores pictures, for a kind that has to encode them again


@dataclass(frozen=True)
class Kind(ABC):
    """A kind is made from a column's `dtype` and `shape`.

    A subclass must define `arrow` and `features`. It may override any property with a plain class attribute. By
    default the methods convert nothing, so a value is the same in its stored, decoded and exported forms.
    """

    dtype: Any = None
    shape: Shape = ()

    is_declarable: ClassVar[bool] = False  # whether a user's stage may write such a column
    max_axes: ClassVar[int] = 1  # the most dimensions that the column's shape may have
    is_pictures: ClassVar[bool] = False  # whether the whole value is image files, or one video file
    # Whether the value holds frame numbers or times, so that it must be trimmed though it has no entry for each frame.
    refers_to_frames: ClassVar[bool] = False
    # A column's dtype chooses its kind. Under --image-format h264, a column of this kind gets this dtype instead.
    video_dtype: ClassVar[str | None] = None

    @property
    @abstractmethod
    def arrow(self) -> pa.DataType:
        """The column's Arrow type in the set's Parquet files."""

    @abstractmethod
    def features(self, settings: Settings) -> Features:
        """Return the types and shapes of the exported form, in a set with these settings."""

    @property
    def is_small(self) -> bool:
        """Whether the column is cheap to read for every clip. Only then may a `--where` filter use it."""
        return False

    @property
    def croissant_type(self) -> str | None:
        """The schema.org type of the value or of a list's members, for the set's Croissant metadata file.

        It is None if Croissant cannot describe the value.
        """
        return None

    def encode(self, value: Any) -> Any:
        """Return the stored form of a value that a stage computed.

        To refuse the value, raise ValueError. Its message is put after the column's name, so word it like "has the
        shape (3,)".
        """
        return value

    def decode(self, stored: Any) -> Any:
        """Return the decoded form of a stored value."""
        return stored

    def item(self, stored: Any) -> Any:
        """Return the whole value as it goes into a PyTorch dataset's item. The dataset turns arrays into tensors."""
        return self.decode(stored)

    def take(self, stored: Any, indices: np.ndarray) -> Any:
        """Return a per-frame value at the frames `indices`, for a PyTorch item. An index may repeat."""
        values = self.decode(stored)
        if isinstance(values, np.ndarray):
            return values[indices]
        return [values[index] for index in indices]

    def trim(self, stored: Any, cut: Cut) -> Any:
        """Return the stored form of a per-frame value with only the frames that stay.

        Override this unless the stored form is a list or an array with an entry for each frame.
        """
        return stored[cut.frames]

    def frame_counts(self, stored: Any) -> Iterator[int]:
        """Yield the number of frames in a per-frame value, once for each field if it has several.

        Pictures are decoded in order to be counted.
        """
        yield len(stored)

    def pictures(self, stored: Any) -> list[Pictures]:
        """Return each series of pictures that the value holds, still encoded."""
        return []

    def export(self, stored: Any) -> Any:
        """Return the exported form: a scalar, an array, a list of texts, Pictures, or a dict of those."""
        return self.decode(stored)


class StructKind(Kind):
    """A struct has named fields, each of a kind of its own. Only built-in stages write one, in its stored form."""

    fields: ClassVar[Mapping[str, Kind]]

    @property
    def arrow(self) -> pa.DataType:
        return pa.struct({name: field.arrow for name, field in self.fields.items()})

    def features(self, settings: Settings) -> Features:
        return {name: field.features(settings) for name, field in self.fields.items()}

    def decode(self, stored: Any) -> Any:
        return {name: field.decode(stored[name]) for name, field in self.fields.items()}

    def take(self, stored: Any, indices: np.ndarray) -> Any:
        return {name: field.take(stored[name], indices) for name, field in self.fields.items()}

    def trim(self, stored: Any, cut: Cut) -> Any:
        return {name: field.trim(stored[name], cut) for name, field in self.fields.items()}

    def frame_counts(self, stored: Any) -> Iterator[int]:
        for name, field in self.fields.items():
            yield from field.frame_counts(stored[name])

    def pictures(self, stored: Any) -> list[Pictures]:
        return [series for name, field in self.fields.items() for series in field.pictures(stored[name])]

    def export(self, stored: Any) -> Any:
        return {name: field.export(stored[name]) for name, field in self.fields.items()}
