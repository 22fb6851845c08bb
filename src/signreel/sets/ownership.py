"""Whose a folder is: signreel writes only to its own, and one run at a time does. A killed run leaves no lock."""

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
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found")


class Locked(SignreelError):
    """Another run has the folder."""


@contextmanager
def locked(out: str) -> Iterator[Callable[[], None]]:
    """Yields a function that raises if the lock has been lost."""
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
    run: str
    host: str = ""
    pid: int = 0
    until: float = 0


class _Lease:
    """An object store has no locks, so a file names the holder, who renews it."""

    def __init__(self, out: str, location: str) -> None:
        self._out, self._location = out, location
        self._holder = _Holder(uuid.uuid4().hex, socket.gethostname(), os.getpid())
        self._ended = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)

    def _content(self) -> bytes:
        return as_json(replace(self._holder, until=time.time() + LEASE_SECONDS))

    def _is_ours(self) -> bool:
        return (holder := read_record(self._location, _Holder)) is not None and holder.run == self._holder.run

    def check(self) -> None:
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
    return f"{name.replace('tfrecord', 'TFRecord')} export"


def _kind_of(out: str) -> str | None:
    """What signreel made `out` for. None if it is new or empty; a folder that holds anything else is refused."""
    entry = storage.find(out)
    if entry and not entry.is_folder:
        raise UsageError(f"OUT {out} is a file; name a new or empty folder")
    if storage.find(marker := storage.join(out, WORK_FOLDER, _MARKER)):
        return storage.read_bytes(marker).decode()
    names = [each.name for each in storage.entries(out) if each.name not in (*_LITTER, WORK_FOLDER)]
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
    if (held := _kind_of(out)) not in (None, kind):
        raise UsageError(f"OUT {out} holds a {held}; name a new or empty folder")


@contextmanager
def owning(out: str, kind: str) -> Iterator[Callable[[], None]]:
    """Make `out` this run's alone. Yields a function that raises if it no longer is."""
    check_kind(out, kind)
    with locked(out) as check_still_ours:
        check_kind(out, kind)
        storage.write_bytes(storage.join(out, WORK_FOLDER, _MARKER), kind.encode())
        yield check_still_ours
