"""Files on this machine. fsspec's listing calls a link neither a file nor a folder, and is several times slower."""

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

PARTIAL_NAME = re.compile(r"\.[0-9a-f]{32}\.partial")

_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
MISSING = "missing"  # the stamp of what is not there


@dataclass(frozen=True, slots=True)
class DirEntry:
    name: str
    is_folder: bool
    size: int
    stamp: str  # changes when the content does, or when it becomes readable


def locate(text: str, follow_last_link: bool) -> str:
    path = Path(os.path.expanduser(text))
    if follow_last_link or path.name in ("", ".."):
        return Path(os.path.realpath(path)).as_posix()
    return Path(os.path.realpath(path.parent), path.name).as_posix()


def find(path: str) -> DirEntry | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        if isinstance(error, ValueError) or error.errno in _NO_SUCH_FILE:
            return None
        raise
    is_folder = stat.S_ISDIR(status.st_mode)
    if not (is_folder or stat.S_ISREG(status.st_mode)):
        return None  # opening a pipe or a device could wait for ever
    denied = "" if os.access(path, os.R_OK) else ":denied"
    return DirEntry(os.path.basename(path), is_folder, status.st_size, f"{status.st_size}:{status.st_mtime_ns}{denied}")


def entries(folder: str) -> list[DirEntry]:
    return [find(f"{folder}/{name}") or DirEntry(name, False, 0, MISSING) for name in os.listdir(folder)]


def read_bytes(path: str) -> bytes:
    return Path(path).read_bytes()


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    partial = Path(path).with_name(f".{uuid.uuid4().hex}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the name on an empty file
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            error.filename = path
        raise
    finally:
        partial.unlink(missing_ok=True)


def remove(path: str) -> None:
    Path(path).unlink(missing_ok=True)


def remove_tree(folder: str) -> None:
    if os.path.isdir(folder):
        shutil.rmtree(folder)
