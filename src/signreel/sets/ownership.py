"""signreel writes only to folders that are new, empty or its own, and only one run at a time writes to a folder.

A marker in the work folder says what signreel made the folder for. A killed run leaves no lock behind.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

import filelock
import psutil

from signreel import storage
from signreel.errors import SignreelError, UsageError
from signreel.sets.folder import WORK_FOLDER, variants_in
from signreel.sets.manifest import read_export, read_manifest
from signreel.storage import remote
from signreel.storage.records import as_json, read_record
from signreel.wording import some

RENEW_SECONDS = 20
LEASE_SECONDS = 120

SCENES_KIND = "run of scenes"

_MARKER = "kind"
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found")  # a folder with only these counts as empty


class Locked(SignreelError):
    """Another run has the folder."""


@contextmanager
def locked(out: str) -> Iterator[Callable[[], None]]:
    """Lock `out`, or raise Locked. Yields a function that raises Locked if the lock has since been lost."""
    location = storage.join(out, WORK_FOLDER, "lock")
    if not storage.is_local(out):
        with _Lease(out, location) as lease:
            yield lease.check
        return
    lock = filelock.FileLock(location, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise Locked(f"another run is writing to {out}; wait for it to end") from None
    try:
        yield lambda: None
    finally:
        lock.release()


@dataclass(frozen=True)
class _Holder:
    """The holder of a lease is one run of signreel."""

    run: str  # a random name
    host: str = ""
    pid: int = 0
    until: float = 0  # when the lease ends, in seconds since the epoch


class _Lease:
    """A lease stands in for a lock in an object store, which has none. It is a file that its holder keeps renewing."""

    def __init__(self, out: str, location: str) -> None:
        self._out = out
        self._location = location
        self._holder = _Holder(uuid.uuid4().hex, socket.gethostname(), os.getpid())
        self._ended = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def _content(self) -> bytes:
        return as_json(replace(self._holder, until=time.time() + LEASE_SECONDS))

    def _is_ours(self) -> bool:
        holder = read_record(self._location, _Holder)
        return holder is not None and holder.run == self._holder.run

    def check(self) -> None:
        """Raise Locked unless this run still holds the lease."""
        if not self._is_ours():
            raise Locked(f"another run has taken over {self._out}; this one leaves the set to it")

    def __enter__(self) -> "_Lease":
        if other := read_record(self._location, _Holder):
            has_died = other.host == self._holder.host and not psutil.pid_exists(other.pid)
            if not has_died and other.until > time.time():
                raise Locked(
                    f"another run, on {other.host}, is writing to {self._out}; "
                    f"if it has died, try again in {LEASE_SECONDS} s"
                )
            storage.remove(self._location)
        with suppress(FileExistsError):
            remote.create(self._location, self._content())
        self.check()
        self._renewer.start()
        return self

    def _renew(self) -> None:
        while not self._ended.wait(RENEW_SECONDS):
            with suppress(OSError):  # the next try may reach the store, and `check` comes before any commit
                if self._is_ours():
                    storage.write_bytes(self._location, self._content())

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._renewer.join()
        with suppress(OSError):
            if self._is_ours():
                storage.remove(self._location)


def export_kind(name: str) -> str:
    """Return what markers and messages call an export in this format."""
    return f"{name.replace('tfrecord', 'TFRecord')} export"


def _kind_of(out: str) -> str | None:
    """Return what signreel made `out` for, or None if it is new or empty. Raises UsageError if it is someone else's."""
    entry = storage.find(out)
    if entry and not entry.is_folder:
        raise UsageError(f"OUT {out} is a file; name a new or empty folder")
    marker = storage.join(out, WORK_FOLDER, _MARKER)
    if storage.find(marker):
        return storage.read_bytes(marker).decode()
    names = [inner.name for inner in storage.entries(out) if inner.name not in (*_LITTER, WORK_FOLDER)]
    if not names:
        return None
    # It may be a copy that was made without its hidden folder.
    with suppress(UsageError):
        read_manifest(out)
        return "set"
    with suppress(SignreelError):
        if export := read_export(out):
            return export_kind(export.format)
    if variants_in(out):
        return SCENES_KIND
    raise UsageError(f"OUT {out} holds other files ({some(names)}); name a new or empty folder")


def check_kind(out: str, kind: str) -> None:
    """Raise UsageError unless `out` is new, empty, or a folder that signreel made for this `kind` of output."""
    held = _kind_of(out)
    if held not in (None, kind):
        raise UsageError(f"OUT {out} holds a {held}; name a new or empty folder")


@contextmanager
def owning(out: str, kind: str) -> Iterator[Callable[[], None]]:
    """Lock `out` and mark it as holding this `kind` of output. Yields a function that raises if the lock is lost."""
    check_kind(out, kind)  # before the lock too, which would leave a file in a folder that is not signreel's
    with locked(out) as check_still_ours:
        check_kind(out, kind)
        storage.write_bytes(storage.join(out, WORK_FOLDER, _MARKER), kind.encode())
        yield check_still_ours
