"""The one way to files. A location is an absolute path or an fsspec URL, as text."""

import hashlib
import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import IO, Any

from signreel.arguments import PathLike, Paths
from signreel.errors import UsageError
from signreel.storage import local, remote
from signreel.storage.local import MISSING, DirEntry

__all__ = ["MISSING", "DirEntry", "PathLike", "Paths"]


def is_local(location: str) -> bool:
    return "://" not in location


def _store(location: str) -> Any:
    return local if is_local(location) else remote


def locate(path: PathLike, *, follow_last_link: bool = True) -> str:
    """The canonical location of what a user typed. Links are followed, so equal places compare equal.

    A source keeps its own name, which may be its label, with `follow_last_link=False`.
    """
    text = os.fspath(path).removeprefix("file://")
    if not text:
        raise UsageError("a path is empty")
    return local.locate(text, follow_last_link) if is_local(text) else remote.locate(text)


def _has_own_root(name: str) -> bool:
    """A URL; or, on Windows only, a path with a drive or a UNC share. Elsewhere `a:` is a folder like any other."""
    return not is_local(name) or bool(os.path.splitdrive(name)[0])


def join(location: str, *names: str) -> str:
    """As with paths, an absolute name or a URL replaces what comes before it."""
    for name in names:
        if _has_own_root(name):
            location = name
        elif name.startswith("../") and not is_local(location):  # object stores take ".." for a name
            location = join(posixpath.dirname(location), name.removeprefix("../"))
        else:
            location = posixpath.join(location, name)
    return location


def stays_below(name: str) -> bool:
    """Whether joining `name`, such as a clip's id, to a folder leads into that folder."""
    name = name.replace(os.path.sep, "/")
    return not _has_own_root(name) and not name.startswith("/") and ".." not in name.split("/")


def find(location: str) -> DirEntry | None:
    return _store(location).find(location)


def listed(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def located(paths: Paths, option: str) -> Iterator[tuple[str, DirEntry]]:
    """Each of the paths that a user gave for `option`, which must exist."""
    for path in listed(paths):
        if (entry := find(location := locate(path, follow_last_link=False))) is None:
            raise UsageError(f"{option} {location} does not exist")
        yield location, entry


def entries(folder: str) -> list[DirEntry]:
    """What `folder` holds, by name; nothing if it does not exist. A broken link is listed as a file."""
    try:
        return sorted(_store(folder).entries(folder), key=lambda entry: entry.name)
    except (FileNotFoundError, NotADirectoryError):
        return []


def open_file(location: str, *, read_ahead: bool = True) -> IO[bytes]:
    """Without `read_ahead`, an object store is asked for exactly the bytes that are read."""
    return open(location, "rb") if is_local(location) else remote.open_file(location, read_ahead)


def read_bytes(location: str) -> bytes:
    return _store(location).read_bytes(location)


def has_sha256(location: str, sha256: str) -> bool:
    """False too if the file is not there."""
    if not find(location):
        return False
    with open_file(location) as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256  # type: ignore[call-overload]


def replacing(location: str) -> AbstractContextManager[IO[bytes]]:
    """Write a file that appears under its name whole or not at all."""
    return _store(location).replacing(location)


def write_bytes(location: str, content: bytes) -> None:
    with replacing(location) as file:
        file.write(content)


def remove(location: str) -> None:
    """Delete one file, if it is there."""
    _store(location).remove(location)


def remove_tree(folder: str) -> None:
    """Delete a folder that signreel made, if it is there. Links in it are not followed."""
    _store(folder).remove_tree(folder)


def remove_all(folder: str, is_unwanted: Callable[[str], bool]) -> None:
    """Delete the files whose names are unwanted, and whatever a killed `replacing` left behind."""
    for entry in entries(folder):
        if not entry.is_folder and (is_unwanted(entry.name) or local.PARTIAL_NAME.fullmatch(entry.name)):
            remove(join(folder, entry.name))
