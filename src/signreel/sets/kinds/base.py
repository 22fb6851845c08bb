"""Every column has a `Kind`, which knows how to store, read, slice and export one sort of value.

A value has three forms. The stored form is what Arrow writes and reads: Python scalars, lists and dicts, or an array.
The decoded form is what a clip gives its user. The exported form has no nulls and nothing ragged.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from signreel.media.pictures import Pictures
from signreel.settings import Settings

Shape = tuple[int | None, ...]  # None stands for a length that varies from clip to clip


@dataclass(frozen=True)
class Feature:
    """A feature declares one exported value, for a format that needs its types before it sees a clip."""

    dtype: str  # the name of a NumPy type, or "string", "image" or "video"
    shape: Shape = ()
    is_sequence: bool = False  # whether the value is a list of any length, whose members have that dtype and shape

    @property
    def is_pictures(self) -> bool:
        return self.dtype in ("image", "video")


Features = Feature | Mapping[str, "Features"]


@dataclass(frozen=True)
class Kind(ABC):
    """A kind is made from a column's `dtype` and `shape`.

    A subclass must define `arrow` and `features`, and may override any property with a constant. Unless it
    overrides the methods too, a value is the same in all three forms.
    """

    dtype: Any = None
    shape: Shape = ()

    is_declarable: ClassVar[bool] = False  # whether a user's stage may write such a column
    max_axes: ClassVar[int] = 1  # the most dimensions that the column's shape may have
    is_pictures: ClassVar[bool] = False  # whether the whole value is image files, or one video file
    # A column's dtype chooses its kind. Under --image-format h264, a column of this kind gets this dtype instead.
    video_dtype: ClassVar[str | None] = None

    @property
    @abstractmethod
    def arrow(self) -> pa.DataType:
        """The column has this Arrow type in a shard."""

    @abstractmethod
    def features(self, settings: Settings) -> Features:
        """Declare the exported form, in a set with these settings."""

    @property
    def is_small(self) -> bool:
        """A small column is cheap to read for every clip, so a `--where` condition may use it."""
        return False

    @property
    def croissant_type(self) -> str | None:
        """The schema.org type of the value or of a list's members, or None if Croissant cannot describe it."""
        return None

    def encode(self, value: Any) -> Any:
        """Return the stored form of what a stage gave.

        Raise ValueError to refuse the value, with a text such as "has the shape (3,)".
        The column's name is put in front of that text.
        """
        return value

    def decode(self, stored: Any) -> Any:
        """Return the value as a clip gives it."""
        return stored

    def item(self, stored: Any) -> Any:
        """Return the whole value as a PyTorch dataset puts it in its item. The dataset then makes tensors of arrays."""
        return self.decode(stored)

    def take(self, stored: Any, indices: np.ndarray) -> Any:
        """Return a per-frame value at the frames `indices`, for a PyTorch item. An index may repeat."""
        values = self.decode(stored)
        if isinstance(values, np.ndarray):
            return values[indices]
        return [values[index] for index in indices]

    def frame_counts(self, stored: Any) -> Iterator[int]:
        """Yield the number of frames in a per-frame value, or in each of its fields. This decodes pictures."""
        yield len(stored)

    def pictures(self, stored: Any) -> list[Pictures]:
        """Return each series of pictures that the value holds, still encoded."""
        return []

    def export(self, stored: Any) -> Any:
        """Return the exported form: a scalar, an array, a list of texts, Pictures, or a dict of those."""
        return self.decode(stored)


class StructKind(Kind):
    """A struct has named fields, each of a kind of its own. Only built-in stages write one, in stored form."""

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

    def frame_counts(self, stored: Any) -> Iterator[int]:
        for name, field in self.fields.items():
            yield from field.frame_counts(stored[name])

    def pictures(self, stored: Any) -> list[Pictures]:
        return [series for name, field in self.fields.items() for series in field.pictures(stored[name])]

    def export(self, stored: Any) -> Any:
        return {name: field.export(stored[name]) for name, field in self.fields.items()}
