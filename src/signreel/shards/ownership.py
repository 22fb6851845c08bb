"""Whose a folder is: signreel writes only to its own, and only one run at a time does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from signreel import storage
from signreel.errors import UsageError
from signreel.shards.layout import WORK_FOLDER
from signreel.shards.lock import locked
from signreel.shards.manifest import read_manifest
from signreel.wording import some

_MARKER = "kind"
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found")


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
    try:
        read_manifest(out)  # a set that was copied without its hidden folder
    except UsageError:
        raise UsageError(f"OUT {out} holds other files ({some(names)}); name a new or empty folder") from None
    return "set"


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
