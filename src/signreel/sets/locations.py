"""A set names its source and its parents from its own folder, so that it can be moved with them and published.

A local set also keeps their whole locations as hints in its work folder, in case it is moved without them.
"""

import os
import posixpath
from collections.abc import Callable, Iterable

from signreel import storage
from signreel.sets.folder import MANIFEST, WORK_FOLDER
from signreel.storage.records import read_cached, write_record


def _hints_file(folder: str, record: str) -> str:
    return storage.join(folder, WORK_FOLDER, f"locations-{record}")


def _from_home(location: str) -> str:
    """Return the location with `~` in place of the user's home folder, if it lies in that."""
    home = storage.join(storage.locate("~"), "")
    as_folder = storage.join(location, "")
    return f"~/{as_folder.removeprefix(home)}".rstrip("/") if as_folder.startswith(home) else location


def _is_in_home(location: str) -> bool:
    return _from_home(location) != location


def _drive_or_bucket(location: str) -> str:
    return os.path.splitdrive(location)[0] if storage.is_local(location) else location.split("/")[2]


def _are_in_one_store(first: str, second: str) -> bool:
    return storage.is_local(first) == storage.is_local(second) and _drive_or_bucket(first) == _drive_or_bucket(second)


def _relative(location: str, folder: str) -> str:
    """Return `location` as seen from `folder`, if they are in one store. The user's home is never spelled out."""
    if _is_in_home(location) and not _is_in_home(folder):
        return _from_home(location)
    if not _are_in_one_store(location, folder):
        return location
    return posixpath.relpath(f"/{location}", f"/{folder}")


def relative_to(folder: str, record: str, locations: Iterable[str]) -> dict[str, str]:
    """Return each location as the file `record` in `folder` should store it, and save the whole ones as hints."""
    stored = {location: _relative(location, folder) for location in locations}
    if storage.is_local(folder):
        hints = {name: _from_home(location) for location, name in stored.items()}
        write_record(_hints_file(folder, record), hints)
    return stored


def _read_hints(folder: str, record: str) -> dict[str, str]:
    if not storage.is_local(folder):
        return {}
    try:
        return read_cached(_hints_file(folder, record), dict[str, str]) or {}
    except PermissionError:
        return {}


def _whole(name: str, folder: str) -> str:
    """Return the whole location of a name that was stored from `folder` or from the user's home."""
    if name.partition("/")[0] == "~":
        return storage.locate(name)
    if storage.is_local(folder):
        return posixpath.normpath(storage.join(folder, name))
    return storage.join(folder, f"{name}/").removesuffix("./").rstrip("/")


def _was_copied_along(location: str, hint: str) -> bool:
    """Say whether what lies at `location` is like what lies at `hint`: of the same name, and a set if that is."""
    if not os.path.exists(location) or posixpath.basename(location) != posixpath.basename(hint):
        return False
    return os.path.exists(f"{location}/{MANIFEST}") == os.path.exists(f"{hint}/{MANIFEST}")


def resolver(folder: str, record: str) -> Callable[[str], str]:
    """Return the function that undoes `relative_to`. A location that was stored whole stays as it is."""
    hints = _read_hints(folder, record)

    def resolve(name: str) -> str:
        if not storage.is_local(name) or os.path.isabs(name):
            return name
        location = _whole(name, folder)
        hint = hints.get(name, location)
        if hint.startswith("~"):
            hint = storage.locate(hint)
        if hint == location or not os.path.exists(hint) or _was_copied_along(location, hint):
            return location
        return hint

    return resolve
