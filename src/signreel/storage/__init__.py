"""Read and write files, on this machine or in an object store. The rest of signreel reaches files only through here.

A location is a string: an absolute path with forward slashes, or an fsspec URL. `locate` turns user input into one.
The modules `local` and `remote` do the work, each for its own kind of location. A zip or tar file can be read as if it
were a folder, as in `corpus.zip/train/a.mp4`, which `archives` does. To `find`, the archive itself is still a file.
"""

import hashlib
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import islice
from typing import IO, TypeVar

from signreel.arguments import PathLike, Paths
from signreel.errors import UsageError
from signreel.storage import archives, local, remote
from signreel.storage.archive_index import Unpackable
from signreel.storage.archives import MemberTooLarge
from signreel.storage.local import FORBIDDEN, MISSING, DirEntry
from signreel.storage.stores import is_local, store_of

__all__ = ["FORBIDDEN", "MISSING", "DirEntry", "MemberTooLarge", "PathLike", "Paths", "Unpackable", "is_local"]

T = TypeVar("T")
R = TypeVar("R")

_REQUESTS_AT_ONCE = 32
_MOST_REQUESTS_QUEUED = 4096  # since each takes two kilobytes while it waits


def in_parallel(near: str, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Return what `function` gives for each item. If the location `near` is remote, several requests run at once."""
    if is_local(near):
        return list(map(function, items))
    threads = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    waiting = iter(items)
    results: list[R] = []
    try:
        while batch := list(islice(waiting, _MOST_REQUESTS_QUEUED)):
            results += threads.map(function, batch)
        return results
    finally:
        threads.shutdown(cancel_futures=True)  # after one failure, the rest would each wait for the store in vain


def locate(path: PathLike, *, follow_last_link: bool = True) -> str:
    """Return the location of a path or URL that a user gave. Symlinks are resolved, so one file has one location.

    With `follow_last_link=False`, the last component of the path is kept even if it is a symlink. That matters for an
    input video, whose file name may be its label. An archive always keeps its name, which says what it is.
    """
    text = os.fspath(path).removeprefix("file://")
    if not text:
        raise UsageError("a path is empty")
    if not is_local(text):
        return remote.locate(text)
    if parts := archives.split(os.path.expanduser(text).replace(os.path.sep, "/")):
        archive, _, name = parts
        return posixpath.normpath(posixpath.join(local.locate(archive, follow_last_link=False), name))
    return local.locate(text, follow_last_link)


def refresh(location: str) -> None:
    """Have the next look at `location` ask the storage. An answer about a remote archive is otherwise reused."""
    archives.forget_entries(location)


def archive_of(location: str) -> str | None:
    """Return the location of the zip or tar file that `location` is or lies in, if any, as the storage is right now."""
    refresh(location)
    parts = archives.split(location)
    return parts[0] if parts else None


def exists(location: str) -> bool:
    """Return whether there is a file or a folder at `location`, or else an archive around it. Nothing is listed."""
    return store_of(location).find(archive_of(location) or location) is not None


def listed(paths: Paths) -> list[str]:
    """Return an option's value, which may be one path or several, as a list of strings."""
    if isinstance(paths, str | os.PathLike):
        return [os.fspath(paths)]
    return [os.fspath(path) for path in paths]


def located(paths: Paths, option: str) -> Iterator[tuple[str, DirEntry]]:
    """Yield the location and the entry of each path that a user gave for `option`. Each must exist."""
    for path in listed(paths):
        location = locate(path, follow_last_link=False)
        entry = find(location)
        if entry is None:
            raise UsageError(f"{option} {location} does not exist")
        yield location, entry


def _has_own_root(name: str) -> bool:
    """Return whether `name` is a URL, or on Windows has a drive or a share. Elsewhere `a:` is an ordinary folder."""
    drive, _ = os.path.splitdrive(name)
    return bool(drive) or not is_local(name)


def join(location: str, *names: str) -> str:
    """Return the location of `names` below `location`. An absolute path or a URL replaces all that comes before it."""
    for name in names:
        if _has_own_root(name):
            location = name
        elif name.startswith("../") and not is_local(location):  # an object store would treat ".." as a name
            location = join(posixpath.dirname(location), name.removeprefix("../"))
        else:
            location = posixpath.join(location, name)
    return location


def stays_below(name: str) -> bool:
    """Return whether joining `name`, such as a clip's id, to a folder leads to a place inside that folder."""
    name = name.replace(os.path.sep, "/")
    return not _has_own_root(name) and not name.startswith("/") and ".." not in name.split("/")


def find(location: str) -> DirEntry | None:
    """Return the entry of the file or folder at `location`, or None if there is neither."""
    if inside := archives.holding(location):
        return archives.find(*inside)
    return store_of(location).find(location)


def entries(folder: str) -> list[DirEntry]:
    """Return what `folder` holds, sorted by name, or nothing if it does not exist. A broken link counts as a file."""
    inside = archives.around(folder)
    try:
        unsorted = archives.entries(*inside) if inside else store_of(folder).entries(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return sorted(unsorted, key=lambda entry: entry.name)


def can_walk(folder: str) -> bool:
    """Return whether `walk` can list `folder`, which it can in S3 and Google Cloud Storage, outside archives."""
    return remote.is_paged(folder) and not archives.may_be_involved(folder)


def walk(
    folder: str, keeps: Callable[[list[str], DirEntry], bool] = lambda folders, file: True
) -> Iterator[tuple[tuple[str, ...], list[DirEntry]]]:
    """Yield the entries of each folder below `folder`, and last its own, with one request for a thousand files.

    Each comes after its subfolders, with the names that lead to it. A file counts only if `keeps` is true of it.
    """
    return remote.walk(folder, keeps)


def open_file(location: str, *, read_ahead: bool = True) -> IO[bytes]:
    """Open a file to read and seek in. Without `read_ahead`, an object store sends only the bytes that are read."""
    if inside := archives.holding(location):
        return archives.open_file(*inside, read_ahead)
    return open(location, "rb") if is_local(location) else remote.open_file(location, read_ahead)


def read_bytes(location: str) -> bytes:
    """Return a file's whole content."""
    if inside := archives.holding(location):
        return archives.read_bytes(*inside)
    return store_of(location).read_bytes(location)


def read_range(location: str, start: int, end: int) -> bytes:
    """Return a file's bytes from `start` up to `end` or its own end, which takes an object store one request."""
    if archives.holding(location):
        with open_file(location, read_ahead=False) as file:
            file.seek(start)
            return file.read(end - start)
    return store_of(location).read_bytes(location, start, end)


def sha256_of(location: str) -> str:
    """Return a file's SHA-256, in hexadecimal."""
    with open_file(location) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def has_sha256(location: str, sha256: str) -> bool:
    """Return whether there is a file at `location` whose SHA-256, in hexadecimal, is `sha256`."""
    return bool(find(location)) and sha256_of(location) == sha256


def replacing(location: str) -> AbstractContextManager[IO[bytes]]:
    """Open a file to write atomically: it appears at `location` when the `with` block ends, unless the block raises."""
    return store_of(location).replacing(location)


def write_bytes(location: str, content: bytes) -> None:
    """Write a file, which appears whole or not at all. Missing folders are made."""
    with replacing(location) as file:
        file.write(content)


def remove(location: str) -> None:
    """Delete one file, if it is there."""
    store_of(location).remove(location)


def remove_tree(folder: str) -> None:
    """Delete a folder that signreel made, with all that it holds, if it is there. Links in it are not followed."""
    store_of(folder).remove_tree(folder)


def remove_half_written(folder: str) -> None:
    """Delete the half-written files that a killed run left in `folder`, and nothing else."""
    remove_all(folder, lambda name: False)


def remove_all(folder: str, is_unwanted: Callable[[str], bool]) -> None:
    """Delete the files in `folder` whose names are unwanted, and any half-written file that a killed run left there."""
    names = [entry.name for entry in entries(folder) if not entry.is_folder]
    unwanted = [join(folder, name) for name in names if is_unwanted(name) or local.PARTIAL_NAME.fullmatch(name)]
    in_parallel(folder, remove, unwanted)
