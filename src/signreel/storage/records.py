"""Stored JSON as typed records, which msgspec checks and builds.

The text itself is the standard library's: msgspec's parser refuses a loss that is NaN, and a path that is not UTF-8.
"""

import hashlib
import json
from typing import Any, TypeVar

import msgspec

from signreel import storage
from signreel.errors import SignreelError

T = TypeVar("T")


class DamagedRecord(SignreelError):
    """It is not JSON, or not of the type asked for."""


def as_json(record: Any, indent: int | None = None) -> bytes:
    return json.dumps(msgspec.to_builtins(record), indent=indent).encode()


def digest(*values: Any) -> str:
    """A short key for anything that can be stored. It is the same before and after storing."""
    return hashlib.sha256(as_json(values)).hexdigest()[:24]


def parse_record(content: bytes | str, kind: type[T], location: str, advice: str = "") -> T:
    """A `kind` with a `format` and a `format_version` refuses a later version of itself."""
    try:
        match fields := json.loads(content):
            case {"format": str(name), "format_version": int(version)} if name == getattr(kind, "format", None):
                if version > kind.format_version:  # type: ignore[attr-defined]
                    raise SignreelError(f"{location} is in format {version}; upgrade signreel to read it")
        return msgspec.convert(fields, kind)
    except (ValueError, RecursionError) as error:
        raise DamagedRecord(f"{location} is damaged ({error!s:.200}){'; ' * bool(advice)}{advice}") from error


def read_record(location: str, kind: type[T], advice: str = "") -> T | None:
    """None if there is no such file. `advice` tells the user what to do about a damaged one."""
    try:
        return parse_record(storage.read_bytes(location), kind, location, advice)
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_cached(location: str, kind: type[T]) -> T | None:
    """For a record that can be made again: None if it is damaged, too."""
    try:
        return read_record(location, kind)
    except DamagedRecord:
        return None


def write_record(location: str, record: Any, indent: int | None = 1) -> None:
    storage.write_bytes(location, as_json(record, indent) + b"\n")
