"""A record is a dict of named numbers and texts, such as a sign's name with its start and end time.

A column of this kind holds one record for each clip, or a list of records.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from signreel.sets.kinds.arrays import array_kind, fits
from signreel.sets.kinds.base import Features, Kind, Shape
from signreel.settings import Settings


class Record(dict[str, Any]):
    """A record is a dict whose fields can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"the record has no field {name!r}; it has {', '.join(self)}") from None


class RecordKind(Kind):
    """This kind holds one record if its shape is `()`, or else a list. Its `dtype` is a dict of each field's type."""

    is_declarable = True

    @property
    def field_types(self) -> Mapping[str, str]:
        """The name of each field's type, by the field's name."""
        return self.dtype

    def _fields(self, shape: Shape = ()) -> dict[str, Kind]:
        """Return the kind of each field, by its name.

        By default a field is a scalar, as in one record. With `shape`, it is an array of the field's values in all the
        records of a list.
        """
        return {name: array_kind(dtype, shape) for name, dtype in self.field_types.items()}

    @property
    def arrow(self) -> pa.DataType:
        record = pa.struct({name: field.arrow for name, field in self._fields().items()})
        return pa.list_(record) if self.shape else record

    def features(self, settings: Settings) -> Features:
        return {name: field.features(settings) for name, field in self._fields(self.shape).items()}

    @property
    def is_small(self) -> bool:
        return True

    def encode(self, value: Any) -> Any:
        if not self.shape:
            return self._encode_record(value)
        if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
            raise ValueError(f"is {value!r:.40}, and was declared as a list of records")
        records = [self._encode_record(record) for record in value]
        if not fits((len(records),), self.shape):
            raise ValueError(f"has the shape {(len(records),)}, and was declared with {self.shape}")
        return records

    def _encode_record(self, record: Any) -> dict[str, Any]:
        """Return the stored form of one record, which may be a dict or any object with the fields as attributes."""
        if not isinstance(record, Mapping):
            record = {name: getattr(record, name) for name in self.dtype if hasattr(record, name)}
        if record.keys() != self.dtype.keys():
            given = f"the fields {', '.join(map(str, record))}" if record else "none of its fields"
            raise ValueError(f"has a record with {given}, and was declared with {', '.join(self.dtype)}")
        stored = {}
        for name, field in self._fields().items():
            try:
                stored[name] = field.encode(record[name])
            except ValueError as error:
                raise ValueError(f"has a record whose {name} {error}") from error
        return stored

    def decode(self, stored: Any) -> Any:
        return [Record(record) for record in stored] if self.shape else Record(stored)

    def export(self, stored: Any) -> Any:
        """Return a dict of the fields. A list of records becomes an array or a list of texts for each field."""
        exported = {}
        for name, field in self._fields(self.shape).items():
            values = [record[name] for record in stored] if self.shape else stored[name]
            exported[name] = field.export(values)
        return exported
