"""Read and write local files. `signreel.storage` calls these functions when it is given a path and not a URL.

fsspec could do this too, but its listings are several times slower, and report a symlink as neither file nor folder.
"""

import errno
import os
import re
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

MISSING = "missing"  # the `DirEntry.stamp` of a file that is not there
FORBIDDEN = "denied"  # a stamp ends in this word if the user may not read the file
PARTIAL_NAME = re.compile(r"\.[0-9a-f]{32}\.partial")  # a file has such a name while `replacing` writes it
READ_AHEAD_BYTES = 2**16

_NO_SUCH_FILE_ERRNOS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


@dataclass(frozen=True, slots=True)
class DirEntry:
    """What can be known of a file or a folder without opening it.

    The stamp is a cheap fingerprint, which changes when the content does or when the file becomes readable. It starts
    with the size and a colon, and ends in FORBIDDEN if the file may not be read. Its format must not change, since sets
    store hashes of stamps to detect changed inputs.
    """

    name: str
    is_folder: bool
    size: int  # in bytes
    stamp: str

    @classmethod
    def of_folder(cls, name: str) -> "DirEntry":
        """Return the entry of a folder that is known only by its name."""
        return cls(name, is_folder=True, size=0, stamp="")


def locate(text: str, follow_last_link: bool) -> str:
    """Return a path as an absolute one with forward slashes, in which `~` and links are resolved."""
    path = Path(os.path.expanduser(text))
    has_own_name = path.name not in ("", "..")
    if has_own_name and not follow_last_link:
        return Path(os.path.realpath(path.parent), path.name).as_posix()
    return Path(os.path.realpath(path)).as_posix()


def find(path: str) -> DirEntry | None:
    """Return the entry of the ordinary file or the folder at `path`, or None if there is neither."""
    try:
        status = os.stat(path)
    except ValueError:  # no file can have such a name
        return None
    except OSError as error:
        if error.errno in _NO_SUCH_FILE_ERRNOS:
            return None
        raise
    is_folder = stat.S_ISDIR(status.st_mode)
    if not (is_folder or stat.S_ISREG(status.st_mode)):
        return None  # opening a pipe or a device could wait for ever
    stamp = f"{status.st_size}:{status.st_mtime_ns}"
    if not os.access(path, os.R_OK):
        stamp += f":{FORBIDDEN}"
    return DirEntry(os.path.basename(path), is_folder, status.st_size, stamp)


def entries(folder: str) -> list[DirEntry]:
    """Return what `folder` holds, in no order. A broken link or a pipe is listed as a file that is missing."""
    return [
        find(f"{folder}/{name}") or DirEntry(name, is_folder=False, size=0, stamp=MISSING)
        for name in os.listdir(folder)
    ]


def read_bytes(path: str, start: int = 0, end: int | None = None) -> bytes:
    """Return a file's content, or its bytes from `start` up to `end`."""
    with open(path, "rb") as file:
        file.seek(start)
        return file.read(None if end is None else end - start)


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """Open a hidden file beside `path` to write, and rename it to `path` if the `with` block raises nothing."""
    partial = Path(path).with_name(f".{uuid.uuid4().hex}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # without this, a power cut could leave an empty file at `path`
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename = path  # the hidden name would mean nothing to the user
        raise
    finally:
        partial.unlink(missing_ok=True)


def remove(path: str) -> None:
    """Delete one file, if it is there."""
    Path(path).unlink(missing_ok=True)


def remove_tree(folder: str) -> None:
    """Delete a folder with all that it holds, if it is there."""
    if os.path.isdir(folder):
        shutil.rmtree(folder)
