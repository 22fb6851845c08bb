"""The other forms in which a set can be written. Each is a module here, named for its format, with three functions.

`check(columns)` raises UsageError if a library or a column is missing, and `is_in(folder)` says whether a set's folder
holds such an export. `write(source, manifest, out, advance)` brings one up to date, and tells `advance` how many clips
it has done. For `signreel export` it returns the Export, and the module has a `HOW_TO_READ`.
"""

import hashlib
import importlib
import pkgutil
import re
from collections.abc import Collection, Sequence
from types import ModuleType
from urllib.parse import quote

from signreel import storage
from signreel.sets.manifest import Export, Manifest, read_export

_LONGEST_NAME = 120


def exporter(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def exports_in(folder: str, columns: Collection[str], wanted: Sequence[str] = ()) -> list[str]:
    """Those that are wanted in a set's folder, or there already: left alone, they would serve old clips."""
    names = [
        each.name for each in pkgutil.iter_modules(__path__) if each.name in wanted or exporter(each.name).is_in(folder)
    ]
    for name in names:
        exporter(name).check(columns)
    return names


def is_current(out: str, manifest: Manifest) -> Export | None:
    """The export in `out`, if it is whole and of this very set."""
    if (old := read_export(out)) is None or old.parent.fingerprint != manifest.fingerprint:
        return None
    return old if all(storage.has_sha256(storage.join(out, name), each) for name, each in old.sha256.items()) else None


def file_name(clip_id: str, taken: set[str] | None = None) -> str:
    """One harmless name. Plain ids stay as they are, unless they differ only in case from one of those `taken`."""
    name = re.sub(r"^\.|\.$", "%2E", quote(clip_id, safe=""))
    if len(name) > _LONGEST_NAME or name.lower() in (taken or ()):
        name = f"{name[: _LONGEST_NAME - 20]}-{hashlib.sha256(clip_id.encode()).hexdigest()[:16]}"
    if taken is not None:
        taken.add(name.lower())
    return name
