"""Object stores and other URLs, through fsspec."""

import io
import os
import posixpath
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import IO, Any

import fsspec

from signreel.errors import UsageError
from signreel.storage.local import DirEntry

_EXTRAS = {"gs": "gcp", "gcs": "gcp", "s3": "aws"}
_READ_AHEAD_BYTES = 2**20  # fsspec's own is 50 MB, which a short span of a long video should not cost


@cache
def _check_protocol(protocol: str) -> None:
    try:
        fsspec.get_filesystem_class(protocol)
    except (ImportError, ValueError) as error:
        cause = f"it needs signreel's [{_EXTRAS[protocol]}] extra" if protocol in _EXTRAS else error
        raise UsageError(f"cannot reach {protocol}://: {cause}") from error


def locate(url: str) -> str:
    _check_protocol(url.partition("://")[0])
    return url.rstrip("/")


def _filesystem_and_path(url: str) -> tuple[Any, str]:
    protocol, _, path = url.partition("://")
    if protocol not in ("gs", "gcs"):
        return fsspec.url_to_fs(url, use_listings_cache=False)
    # gcsfs registers a subclass that uses gRPC, which crashes or hangs in a loader's forked workers.
    from gcsfs.core import GCSFileSystem

    return GCSFileSystem(use_listings_cache=False), path


@contextmanager
def _reaching(url: str) -> Iterator[tuple[Any, str]]:
    """Each store's client has exceptions of its own. Here they all become OSError, and name the URL."""
    try:
        yield _filesystem_and_path(url)
    except (FileNotFoundError, FileExistsError):
        raise
    except PermissionError as error:
        raise PermissionError(f"{url}: {error}") from error
    except Exception as error:
        raise OSError(f"{url}: {error or type(error).__name__}") from error


def _entry(info: dict[str, Any]) -> DirEntry:
    name = posixpath.basename(info["name"].rstrip("/"))
    size = int(info.get("size") or 0)
    version = info.get("ETag") or info.get("etag") or info.get("created")
    return DirEntry(name, info["type"] == "directory", size, stamp=f"{size}:{version}")


def find(url: str) -> DirEntry | None:
    with suppress(FileNotFoundError), _reaching(url) as (filesystem, path):
        return _entry(filesystem.info(path))
    return None


def entries(url: str) -> list[DirEntry]:
    with _reaching(url) as (filesystem, path):
        return [_entry(info) for info in filesystem.ls(path, detail=True) if info["name"].strip("/") != path.strip("/")]


def read_bytes(url: str, start: int | None = None, end: int | None = None) -> bytes:
    with _reaching(url) as (filesystem, path):
        return filesystem.cat_file(path, start=start, end=end)


class _Ranges(io.RawIOBase):
    """A file in which each read is one request for just those bytes."""

    def __init__(self, url: str, size: int) -> None:
        self._url, self._size, self._position = url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        if end <= self._position:
            return 0
        content = read_bytes(self._url, self._position, end)
        if len(content) != end - self._position:
            raise OSError(f"{self._url}: asked for {end - self._position} bytes, and got {len(content)}")
        buffer[: len(content)], self._position = content, end
        return len(content)


def open_file(url: str, read_ahead: bool) -> Any:
    if (entry := find(url)) is None:
        raise FileNotFoundError(url)
    file = _Ranges(url, entry.size)
    return io.BufferedReader(file, _READ_AHEAD_BYTES) if read_ahead else file


@contextmanager
def replacing(url: str) -> Iterator[IO[bytes]]:
    """An upload appears whole or not at all, so the file is made here first."""
    with tempfile.TemporaryDirectory(prefix="signreel") as folder:
        with open(os.path.join(folder, "upload"), "wb") as file:  # closed first, as Windows may not open it twice
            yield file
        with _reaching(url) as (filesystem, path):
            filesystem.put_file(file.name, path)


def create(url: str, content: bytes) -> None:
    """Raises FileExistsError if it is there already, even if it has only just appeared."""
    with _reaching(url) as (filesystem, path):
        filesystem.pipe_file(path, content, mode="create")


def remove(url: str) -> None:
    with suppress(FileNotFoundError), _reaching(url) as (filesystem, path):
        filesystem.rm_file(path)


def remove_tree(url: str) -> None:
    for entry in entries(url) if find(url) else ():
        (remove_tree if entry.is_folder else remove)(f"{url}/{entry.name}")
