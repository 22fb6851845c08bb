"""The other forms in which a set can be written. Each is a module here, named for its format, with three functions.

`check()` raises UsageError if a library is missing, and `is_in(folder)` says whether a folder holds such an export.
`write(source, manifest, out, advance)` brings one up to date, and tells `advance` how many clips it has done.
"""

import importlib
import pkgutil
from collections.abc import Sequence
from types import ModuleType


def exporter(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")


def exports_in(folder: str, wanted: Sequence[str] = ()) -> list[str]:
    """Those that are wanted in a set's folder, or there already: left alone, they would serve old clips."""
    names = [
        each.name for each in pkgutil.iter_modules(__path__) if each.name in wanted or exporter(each.name).is_in(folder)
    ]
    for name in names:
        exporter(name).check()
    return names
