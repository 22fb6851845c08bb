"""Find the stamps of many clips' media in an object store from one listing, and not with a request for each.

A stamp is a short text that changes when the media does. A stem is a location without its media's extension.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from signreel import storage
from signreel.media.frame_folder import numbered_images, stamp_of
from signreel.media.video import without_media_extension

# A listing is given up if it holds too little of what is wanted, since looking that up is then quicker.
_FILES_LISTED_AT_LEAST = 10_000
_MOST_FILES_FOR_A_WANTED_ONE = 250


class _TooSparse(Exception):
    """A listing holds too few of the wanted files."""


class ListedMedia:
    """Knows the files and the frame folders that have the stems of these `locations`, as far as listings show them."""

    def __init__(self, locations: Iterable[str]) -> None:
        self._stamps: dict[str, str] = {}
        self._covered_stems = set[str]()  # all that has one of these stems is in `_stamps`
        stems_by_bucket = defaultdict[str, set[str]](set)
        for location in filter(storage.can_walk, locations):
            bucket = "/".join(location.split("/", 3)[:3])
            stems_by_bucket[bucket].add(without_media_extension(location))
        for stems in stems_by_bucket.values():
            # A store may serve files and refuse listings.
            with suppress(_TooSparse, PermissionError):
                self._list(stems)
                self._covered_stems |= stems

    def stamp_of(self, location: str) -> str | None:
        """Return the stamp of the media at `location`, which may be storage.MISSING, or None if it is not known."""
        if location in self._stamps:
            return self._stamps[location]
        return storage.MISSING if _is_among(location, self._covered_stems) else None

    def _list(self, stems: set[str]) -> None:
        top = posixpath.dirname(posixpath.commonprefix([min(stems), max(stems)]))
        allowance = _FILES_LISTED_AT_LEAST

        def is_wanted(folders: list[str], file: storage.DirEntry) -> bool:
            nonlocal allowance
            folder = "/".join((top, *folders))
            if _is_among(f"{folder}/{file.name}", stems) or _is_among(folder, stems):
                allowance += _MOST_FILES_FOR_A_WANTED_ONE
                return True
            allowance -= 1
            if not allowance:
                raise _TooSparse
            return False

        for folders, entries in storage.walk(top, is_wanted):
            folder = "/".join((top, *folders))
            images = numbered_images(entries) if _is_among(folder, stems) else []
            if images:
                self._stamps[folder] = stamp_of(images)
            # A frame that is a clip's media itself is rare, and remembering every frame would take too much memory.
            frames = {image.name for image in images if f"{folder}/{image.name}" not in stems}
            for entry in entries:
                if not entry.is_folder and entry.name not in frames:
                    self._stamps[f"{folder}/{entry.name}"] = entry.stamp


def _is_among(location: str, stems: set[str]) -> bool:
    """Say whether `location` has one of the stems, or lies directly in a folder that has, as frames may."""
    return without_media_extension(location) in stems or posixpath.dirname(location) in stems
