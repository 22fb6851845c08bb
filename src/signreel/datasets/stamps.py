"""Looks at each clip's media without opening it, to tell later whether it has changed."""

import posixpath
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Lock
from typing import TypeVar

from signreel import storage
from signreel.datasets.record import ClipRecord, composed
from signreel.media.frame_folder import numbered_images, stamp_of
from signreel.media.video import EXTENSIONS, without_video_extension

T = TypeVar("T")

_REQUESTS_AT_ONCE = 32


def by_path(root: str, paths: Iterable[str], look: Callable[[str], T]) -> dict[str, T]:
    """What `look` finds for each of the `paths` from `root`. Those in an object store are asked for side by side."""
    found, remote = {}, []
    for path in dict.fromkeys(paths):
        if storage.is_local(storage.join(root, path)):
            found[path] = look(path)
        else:
            remote.append(path)
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        found.update(zip(remote, threads.map(look, remote), strict=True))
    return found


def stamp_at(location: str) -> str:
    try:
        entry = storage.find(location)
        if entry and entry.is_folder:
            return stamp_of(numbered_images(storage.entries(location)))
    except PermissionError:
        return "denied"
    return entry.stamp if entry else storage.MISSING


def _has_two_forms(text: str) -> bool:
    return composed(text) != unicodedata.normalize("NFD", text)


class MediaFinder:
    """Finds paths from `root` whether their accents are composed on disk or not. It lists no folder twice."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._listings: dict[str, dict[str, str]] = {}
        self._locks: dict[str, Lock] = {}

    def find(self, *paths: str) -> tuple[str, str]:
        """The first of `paths` that has media, as it is spelled on disk, and its stamp. Else the last, as missing."""
        for path in paths:
            found, its = path, stamp_at(storage.join(self._root, path))
            if its == storage.MISSING and (found := self.spelled(path)) != path:
                its = stamp_at(storage.join(self._root, found))
            if its != storage.MISSING:
                return found, its
        return paths[-1], storage.MISSING

    def spelled(self, path: str) -> str:
        """Each part is matched alone: a folder made on Linux may hold files that came from macOS."""
        if not _has_two_forms(path):
            return path
        folder, name = posixpath.split(path)
        folder = self.spelled(folder)
        names = self._names_in(folder) if _has_two_forms(name) else {}
        return posixpath.join(folder, names.get(name) or names.get(composed(name), name))

    def video_named(self, path: str) -> str | None:
        """Tables often leave out the extension. None unless just one video has the name."""
        if without_video_extension(path) != path:
            return None
        folder, name = posixpath.split(path)
        names = self._names_in(folder := self.spelled(folder))
        spellings = (composed(name) + each for extension in EXTENSIONS for each in (extension, extension.upper()))
        found = [names[spelling] for spelling in spellings if spelling in names]
        return posixpath.join(folder, found[0]) if len(found) == 1 else None

    def _names_in(self, folder: str) -> dict[str, str]:
        """Each name on disk, by itself and by its composed form."""
        with self._locks.setdefault(folder, Lock()):
            if folder not in self._listings:
                names, location = [], storage.join(self._root, posixpath.join(folder, ""))
                with suppress(OSError):  # a store may serve files and refuse listings
                    names = [each.name for each in storage.entries(location)]
                self._listings[folder] = {composed(name): name for name in names} | {name: name for name in names}
            return self._listings[folder]


def stamp(root: str, clips: Sequence[ClipRecord], subfolder: str = "") -> None:
    """Gives the clips their stamps, and their paths as they are on disk: to `subfolder`, where it has frames."""
    finder = MediaFinder(root)

    def find(path: str) -> tuple[str, str]:
        found = finder.find(f"{path}/{subfolder}", path) if subfolder else finder.find(path)
        return finder.find(video) if found[1] == storage.MISSING and (video := finder.video_named(path)) else found

    found = by_path(root, (clip.path for clip in clips if not clip.stamp), find)
    for clip in clips:
        if not clip.stamp:
            clip.path, clip.stamp = found[clip.path]
