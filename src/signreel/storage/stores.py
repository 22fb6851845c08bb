"""Choose the module that reaches a location: `local` for a path on this machine, and `remote` for a URL."""

from types import ModuleType

from signreel.storage import local, remote


def is_local(location: str) -> bool:
    """Return whether `location` is a path on this machine, and not a URL."""
    return "://" not in location


def store_of(location: str) -> ModuleType:
    """Return the module that reads and writes `location`. Neither of the two looks into archives."""
    return local if is_local(location) else remote
