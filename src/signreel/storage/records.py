"""Store records as JSON files, and read them back with their types checked.

A record is a dataclass, or a list or dict of them, which msgspec checks and builds. The standard library writes and
parses the text, because msgspec's parser refuses two things that records may hold: NaN, as in a training loss, and
paths that are not valid UTF-8.
"""

import hashlib
import json
from typing import Any, TypeVar

import msgspec

from signreel import storage
from signreel.errors import SignreelError

T = TypeVar("T")


class DamagedRecord(SignreelError):
    """A stored record is not JSON, or is not of the type that was asked for."""


def as_json(record: Any, indent: int | None = None) -> bytes:
    """Return a record as JSON text."""
    return json.dumps(msgspec.to_builtins(record), indent=indent).encode()


def digest(*values: Any) -> str:
    """Return a short hash of JSON-serialisable values. A round trip through JSON does not change their hash."""
    return hashlib.sha256(as_json(values)).hexdigest()[:24]


def parse_record(content: bytes | str, kind: type[T], location: str, advice: str = "") -> T:
    """Return the record of type `kind` that the JSON in `content` holds, or raise DamagedRecord.

    The error names `location` as the file, and ends with the `advice` on what to do. If the class `kind` has the
    attributes `format` and `format_version`, a record with a newer version of that format raises SignreelError.
    """
    try:
        fields = json.loads(content)
        _check_version(fields, kind, location)
        return msgspec.convert(fields, kind)
    except (ValueError, RecursionError) as error:
        message = f"{location} is damaged ({error!s:.200})"
        if advice:
            message += f"; {advice}"
        raise DamagedRecord(message) from error


def _check_version(fields: object, kind: Any, location: str) -> None:
    """Raise SignreelError if the parsed `fields` are in a later version of the format that `kind` reads."""
    match fields:
        case {"format": str(name), "format_version": int(version)}:
            if name == getattr(kind, "format", None) and version > kind.format_version:
                raise SignreelError(f"{location} is in format {version}; upgrade signreel to read it")


def read_record(location: str, kind: type[T], advice: str = "") -> T | None:
    """Read the record at `location` as `parse_record` does, or return None if there is no such file."""
    try:
        content = storage.read_bytes(location)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return parse_record(content, kind, location, advice)


def read_cached(location: str, kind: type[T]) -> T | None:
    """Read a record that is only a cache. Return None if it is missing or damaged, since it can be made again."""
    try:
        return read_record(location, kind)
    except DamagedRecord:
        return None


def write_record(location: str, record: Any, indent: int | None = 1) -> None:
    """Write a record as a JSON file, which appears whole or not at all."""
    storage.write_bytes(location, as_json(record, indent) + b"\n")
