"""Convert between absolute locations (paths or URLs) and the relative ones that a set or an export stores.

A set's manifest points to its source corpus and to its parents, which are the sets that it was made from. It does so by
paths relative to its own folder, so that the set can be moved together with them, and can be published.

A local set also keeps their absolute locations as "hints" in its hidden work folder, in case it is moved without them.
Below, `record` is the name of the file that stores the relative paths: manifest.json or export.json.
"""

import os
import posixpath
from collections.abc import Callable, Iterable

from signreel import storage
from signreel.sets.folder import MANIFEST, WORK_FOLDER
from signreel.storage.records import read_cached, write_record


def _hints_file(folder: str, record: str) -> str:
    return storage.join(folder, WORK_FOLDER, f"locations-{record}")


def _with_tilde(location: str) -> str:
    """Return the location with `~` in place of the user's home folder, if it lies in that folder."""
    home = storage.join(storage.locate("~"), "")
    as_folder = storage.join(location, "")
    return f"~/{as_folder.removeprefix(home)}".rstrip("/") if as_folder.startswith(home) else location


def _is_in_home(location: str) -> bool:
    return _with_tilde(location) != location


def _drive_or_bucket(location: str) -> str:
    return os.path.splitdrive(location)[0] if storage.is_local(location) else location.split("/")[2]


def _are_in_one_store(first: str, second: str) -> bool:
    return storage.is_local(first) == storage.is_local(second) and _drive_or_bucket(first) == _drive_or_bucket(second)


def _relative(location: str, folder: str) -> str:
    """Return `location` relative to `folder`, or unchanged if they are on different drives or in different buckets.

    The path of the user's home folder is never revealed. If only `location` is inside it, the result starts with `~`.
    """
    if _is_in_home(location) and not _is_in_home(folder):
        return _with_tilde(location)
    if not _are_in_one_store(location, folder):
        return location
    return posixpath.relpath(f"/{location}", f"/{folder}")


def relative_to(folder: str, record: str, locations: Iterable[str]) -> dict[str, str]:
    """Map each absolute location to the form that the file `record` in `folder` should store.

    If `folder` is local, this also writes the hints file, with the absolute locations.
    """
    stored = {location: _relative(location, folder) for location in locations}
    if storage.is_local(folder):
        hints = {name: _with_tilde(location) for location, name in stored.items()}
        write_record(_hints_file(folder, record), hints)
    return stored


def _read_hints(folder: str, record: str) -> dict[str, str]:
    if not storage.is_local(folder):
        return {}
    try:
        return read_cached(_hints_file(folder, record), dict[str, str]) or {}
    except PermissionError:
        return {}


def _absolute(name: str, folder: str) -> str:
    """Return the absolute location of `name`, a stored path that is relative to `folder` or starts with `~`."""
    if name.partition("/")[0] == "~":
        return storage.locate(name)
    if storage.is_local(folder):
        return posixpath.normpath(storage.join(folder, name))
    return storage.join(folder, f"{name}/").removesuffix("./").rstrip("/")


def _was_copied_along(location: str, hint: str) -> bool:
    """Guess whether `location` is a copy of `hint` that was made when the set itself was copied.

    It must exist and have the same name as `hint`, and either both or neither must be a set.
    """
    if not storage.exists(location) or posixpath.basename(location) != posixpath.basename(hint):
        return False
    return os.path.exists(f"{location}/{MANIFEST}") == os.path.exists(f"{hint}/{MANIFEST}")


def resolver(folder: str, record: str) -> Callable[[str], str]:
    """Return a function that turns a stored path back into an absolute location, undoing `relative_to`.

    The function follows the relative path, unless the hint still exists and the relative path leads to no copy of it. A
    location that was stored as an absolute one stays as it is.
    """
    hints = _read_hints(folder, record)

    def resolve(name: str) -> str:
        if not storage.is_local(name) or os.path.isabs(name):
            return name
        location = _absolute(name, folder)
        hint = hints.get(name, location)
        if hint.startswith("~"):
            hint = storage.locate(hint)
        if hint == location or not storage.exists(hint) or _was_copied_along(location, hint):
            return location
        return hint

    return resolve
