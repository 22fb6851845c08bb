"""Guard output folders: signreel writes only to one that is new, empty or its own, and only one run at a time may.

Below, `out` is the output folder, which the command line calls OUT. A marker file in its hidden work folder records
which kind of output it holds, such as a set or an export. A killed run does not leave the folder locked: a local lock
ends with its process, and a lease in an object store expires.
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

SCENES_KIND = "run of scenes"  # the kind of output that the `scenes` command writes

_MARKER = "kind"  # the name of the marker file
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found")  # a folder with only these counts as empty


class Locked(SignreelError):
    """Another run is writing to the folder."""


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
    """A lease replaces a lock in an object store, which has no locks. It is a file that expires unless renewed."""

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
        try:
            remote.create(self._location, self._content())
        except OSError:
            if not storage.find(self._location):  # if it is there, another run has just been quicker
                raise
        self.check()
        self._renewer.start()
        return self

    def _renew(self) -> None:
        while not self._ended.wait(RENEW_SECONDS):
            # A failed renewal is safe to ignore. The next one may succeed, and a run calls `check` before it commits.
            with suppress(OSError):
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
    """Return the kind of output that `out` holds, or None if it is new or empty.

    Raises UsageError if `out` is a file, or a folder that signreel did not make.
    """
    entry = storage.find(out)
    if entry and not entry.is_folder:
        raise UsageError(f"OUT {out} is a file; name a new or empty folder")
    marker = storage.join(out, WORK_FOLDER, _MARKER)
    if storage.find(marker):
        return storage.read_bytes(marker).decode()
    names = [inner.name for inner in storage.entries(out) if inner.name not in (*_LITTER, WORK_FOLDER)]
    if not names:
        return None
    # There is no marker, but `out` may be a copy of signreel's output that was made without the hidden work folder.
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
    existing_kind = _kind_of(out)
    if existing_kind not in (None, kind):
        raise UsageError(f"OUT {out} holds a {existing_kind}; name a new or empty folder")


@contextmanager
def owning(out: str, kind: str) -> Iterator[Callable[[], None]]:
    """Lock `out` and mark it as holding this `kind` of output. Yields a function that raises if the lock is lost."""
    check_kind(out, kind)  # check before locking too, since locking would leave a file in someone else's folder
    with locked(out) as check_still_ours:
        check_kind(out, kind)
        storage.write_bytes(storage.join(out, WORK_FOLDER, _MARKER), kind.encode())
        yield check_still_ours
