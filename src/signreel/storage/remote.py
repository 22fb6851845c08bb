"""Read and write files in object stores and at other URLs, through fsspec.

`signreel.storage` calls these functions when it is given a URL. No listing is cached, since other workers write to the
same folders.
"""

import io
import os
import posixpath
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import IO, Any

import fsspec

from signreel.errors import UsageError
from signreel.storage.listing import PAGED_PROTOCOLS, pages
from signreel.storage.local import DirEntry
from signreel.storage.ranges import RangeReader

_EXTRA_BY_PROTOCOL = {"gs": "gcp", "gcs": "gcp", "s3": "aws"}  # the pip extra that installs each store's client
READ_AHEAD_BYTES = 2**20  # fsspec would read 50 MB ahead, too much for a short span of a long video


def locate(url: str) -> str:
    """Return a URL without any trailing slash. Raises UsageError if no installed library can reach it."""
    protocol, _, _ = url.partition("://")
    _check_protocol(protocol)
    return url.rstrip("/")


@cache
def _check_protocol(protocol: str) -> None:
    try:
        fsspec.get_filesystem_class(protocol)
    except (ImportError, ValueError) as error:
        extra = _EXTRA_BY_PROTOCOL.get(protocol)
        cause = f"it needs signreel's [{extra}] extra" if extra else error
        raise UsageError(f"cannot reach {protocol}://: {cause}") from error


def _filesystem_and_path(url: str) -> tuple[Any, str]:
    protocol, _, path = url.partition("://")
    if protocol not in ("gs", "gcs"):
        return fsspec.url_to_fs(url, use_listings_cache=False)
    # The class that gcsfs registers with fsspec uses gRPC, which crashes or hangs in a DataLoader's forked workers.
    from gcsfs.core import GCSFileSystem

    return GCSFileSystem(use_listings_cache=False), path


@contextmanager
def _reaching(url: str) -> Iterator[tuple[Any, str]]:
    """Yield the fsspec filesystem of a URL and the path in it, and turn any failure in the block into an OSError.

    Each store's client has exceptions of its own, which callers should not need to know.
    """
    try:
        yield _filesystem_and_path(url)
    except (FileNotFoundError, FileExistsError):
        raise
    except PermissionError as error:
        raise PermissionError(f"{url}: {error}") from error
    except Exception as error:
        raise OSError(f"{url}: {error or type(error).__name__}") from error


def _entry(info: dict[str, Any]) -> DirEntry:
    """Turn fsspec's description of an object into an entry. Its stamp changes whenever the object does."""
    name = posixpath.basename(info["name"].rstrip("/"))
    size = int(info.get("size") or 0)
    version = info.get("ETag") or info.get("etag") or info.get("created")  # each store has its own key for this
    return DirEntry(name, info["type"] == "directory", size, stamp=f"{size}:{version}")


def find(url: str) -> DirEntry | None:
    """Return the entry of the object or the folder at `url`, or None if there is neither."""
    with suppress(FileNotFoundError), _reaching(url) as (filesystem, path):
        return _entry(filesystem.info(path))
    return None


def entries(url: str) -> list[DirEntry]:
    """Return what the folder at `url` holds, in no order."""
    with _reaching(url) as (filesystem, path):
        if not is_paged(url):
            listing = filesystem.ls(path, detail=True)
            # Some stores list the folder itself among its contents.
            return [_entry(info) for info in listing if info["name"].strip("/") != path.strip("/")]
        found = []
        for page in pages(filesystem, posixpath.join(path, ""), recursive=False):
            found += [_entry(info) for info in page.objects if not _is_marker(info)]
            found += [_folder_entry(posixpath.basename(key.removesuffix("/"))) for key in page.folders]
        return [entry for entry in found if entry.name]


def is_paged(url: str) -> bool:
    """Say whether a URL is in a store that lists all that lies below a folder by the page."""
    return url.partition("://")[0] in PAGED_PROTOCOLS


def _is_marker(info: dict[str, Any]) -> bool:
    """Say whether an object only stands for a folder, as those that a store's web console makes do."""
    return info["name"].endswith("/")


def _folder_entry(name: str) -> DirEntry:
    return DirEntry(name, is_folder=True, size=0, stamp="0:None")


def _objects_below(url: str) -> Iterator[tuple[list[str], DirEntry]]:
    """Yield each object at any depth below `url`, after the names of the folders on the way to it."""
    with suppress(FileNotFoundError), _reaching(url) as (filesystem, path):
        path = posixpath.join(path, "")
        _, _, prefix = path.partition("/")
        for page in pages(filesystem, path, recursive=True):
            for info in page.objects:
                if not _is_marker(info):
                    yield info["name"].removeprefix(prefix).split("/")[:-1], _entry(info)


def walk(url: str, keeps: Callable[[list[str], DirEntry], bool]) -> Iterator[tuple[tuple[str, ...], list[DirEntry]]]:
    """Do as `storage.walk` says. A store lists a folder's keys one after another, so few folders are open at a time."""
    open_names: list[str] = []
    open_entries: list[list[DirEntry]] = [[]]  # those of the top folder come first

    def close_deepest() -> tuple[tuple[str, ...], list[DirEntry]]:
        closed = tuple(open_names), sorted(open_entries.pop(), key=lambda entry: entry.name)
        del open_names[-1:]
        return closed

    for folders, entry in _objects_below(url):
        if not keeps(folders, entry):
            continue
        while open_names != folders[: len(open_names)]:
            yield close_deepest()
        for name in folders[len(open_names) :]:
            open_entries[-1].append(_folder_entry(name))
            open_entries.append([])
            open_names.append(name)
        open_entries[-1].append(entry)
    while open_entries:
        yield close_deepest()


def read_bytes(url: str, start: int | None = None, end: int | None = None) -> bytes:
    """Return an object's content, or its bytes from `start` up to `end`, in one request."""
    with _reaching(url) as (filesystem, path):
        return filesystem.cat_file(path, start=start, end=end)


def open_file(url: str, read_ahead: bool) -> Any:
    """Open an object to read and seek in. With `read_ahead`, small reads share one request."""
    entry = find(url)
    if entry is None:
        raise FileNotFoundError(url)
    file = RangeReader(url, partial(read_bytes, url), entry.size)
    return io.BufferedReader(file, READ_AHEAD_BYTES) if read_ahead else file


@contextmanager
def replacing(url: str) -> Iterator[IO[bytes]]:
    """Open a temporary file to write, and upload it in one piece if the `with` block raises nothing."""
    with tempfile.TemporaryDirectory(prefix="signreel") as folder:
        temporary_path = os.path.join(folder, "upload")
        # The file is closed before the upload, since Windows may refuse to open it twice.
        with open(temporary_path, "wb") as file:
            yield file
        with _reaching(url) as (filesystem, path):
            filesystem.put_file(temporary_path, path)


def create(url: str, content: bytes) -> None:
    """Write a new object, or raise an OSError if there is one at `url`. The check and the write are atomic."""
    with _reaching(url) as (filesystem, path):
        filesystem.pipe_file(path, content, mode="create")


def remove(url: str) -> None:
    """Delete one object, if it is there."""
    with suppress(FileNotFoundError), _reaching(url) as (filesystem, path):
        filesystem.rm_file(path)


def remove_tree(url: str) -> None:
    """Delete every object below the folder at `url`, if there is such a folder."""
    if not find(url):
        return
    for entry in entries(url):
        below = f"{url}/{entry.name}"
        if entry.is_folder:
            remove_tree(below)
        else:
            remove(below)
