"""Say where a set's table of corrections is by default, and let one program at a time change a table."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager

import filelock
import platformdirs

from signreel import storage
from signreel.errors import SignreelError
from signreel.storage.records import digest

_ENDING = ".corrections.csv"
_LONGEST_WAIT_SECONDS = 30


def _local_stand_in(url: str) -> str:
    """Return a path in the user's data folder that stands for a URL, wherever the command is run."""
    folder = storage.locate(platformdirs.user_data_dir("signreel"))
    return storage.join(folder, f"{posixpath.basename(url)}-{digest(url)[:8]}")


def default_table(folder: str) -> str:
    """Return the location of the table of the set in `folder`.

    It is beside the set. For a set in an object store it is on this machine, where a spreadsheet can open it.
    """
    return (folder if storage.is_local(folder) else _local_stand_in(folder)) + _ENDING


@contextmanager
def editing(table: storage.PathLike) -> Iterator[None]:
    """Keep signreel's other commands from changing a table. Read it and save it within the `with` block."""
    location = storage.locate(table)
    folder, name = posixpath.split(location if storage.is_local(location) else _local_stand_in(location))
    lock = filelock.FileLock(storage.join(folder, f".{name}.lock"), timeout=_LONGEST_WAIT_SECONDS)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise SignreelError(f"another command is writing to {location}; try again when it has ended") from None
    try:
        yield
    finally:
        lock.release()
