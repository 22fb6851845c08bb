"""How a set names its source and its parents: from its own folder, so that it can be moved with them and published."""

import os
import posixpath
from collections.abc import Callable, Iterable
from contextlib import suppress

from signreel import storage
from signreel.sets.folder import MANIFEST, WORK_FOLDER
from signreel.storage.records import read_cached, write_record


def _hints_file(folder: str, record: str) -> str:
    return storage.join(folder, WORK_FOLDER, f"locations-{record}")


def _from_home(location: str) -> str:
    home, inside = storage.join(storage.locate("~"), ""), storage.join(location, "")
    return f"~/{inside.removeprefix(home)}".rstrip("/") if inside.startswith(home) else location


def _relative(location: str, folder: str) -> str:
    """`location` from `folder`, if they are in one store. One in the user's home never spells that folder out."""
    if _from_home(location) != location and _from_home(folder) == folder:
        return _from_home(location)
    stores = {
        os.path.splitdrive(each)[0] if storage.is_local(each) else each.split("/")[2] for each in (location, folder)
    }
    if len(stores) > 1 or storage.is_local(location) != storage.is_local(folder):
        return location
    return posixpath.relpath(f"/{location}", f"/{folder}")


def relative_to(folder: str, record: str, locations: Iterable[str]) -> dict[str, str]:
    """Each location as `record` stores it. The work folder keeps them whole, in case the set is moved alone."""
    stored = {location: _relative(location, folder) for location in locations}
    if storage.is_local(folder):
        write_record(_hints_file(folder, record), {name: _from_home(location) for location, name in stored.items()})
    return stored


def resolver(folder: str, record: str) -> Callable[[str], str]:
    """Undoes `relative_to`. Formats 1 and 2 stored whole locations, which stay as they are."""
    hints: dict[str, str] = {}
    with suppress(PermissionError):
        hints = (storage.is_local(folder) and read_cached(_hints_file(folder, record), dict[str, str])) or {}

    def resolved(name: str) -> str:
        if not storage.is_local(name) or os.path.isabs(name):
            return name
        if name.partition("/")[0] == "~":
            location = storage.locate(name)
        elif storage.is_local(folder):
            location = posixpath.normpath(storage.join(folder, name))
        else:
            location = storage.join(folder, f"{name}/").removesuffix("./").rstrip("/")
        hint = storage.locate(hints[name]) if hints.get(name, "").startswith("~") else hints.get(name, location)
        if hint == location or not os.path.exists(hint):
            return location
        ours, theirs = ((posixpath.basename(each), os.path.exists(f"{each}/{MANIFEST}")) for each in (location, hint))
        return location if ours == theirs and os.path.exists(location) else hint  # it may have been copied along

    return resolved
