"""Find each clip's media without opening it, and compute its stamp.

A stamp is a short text that changes when the media does. A file's stamp is that of its `storage.DirEntry`, and a frame
folder's is a hash of its images' stamps. Media that is not there has the stamp `storage.MISSING`.
"""

import posixpath
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from threading import Lock
from typing import TypeVar

from signreel import storage
from signreel.datasets.listed_media import ListedMedia
from signreel.datasets.record import ClipRecord, composed
from signreel.media.frame_folder import numbered_images, stamp_of
from signreel.media.landmark_files.base import POSE_EXTENSION, is_landmark_file
from signreel.media.video import VIDEO_EXTENSIONS, without_media_extension

_Answer = TypeVar("_Answer")

_LEAST_PATHS_LISTED = 100  # fewer are as quickly looked up one by one
_EMPTY = "0:"  # an empty file's stamp starts with this, since a file's stamp starts with its size
_VIDEO_ENDINGS = [*VIDEO_EXTENSIONS, *map(str.upper, VIDEO_EXTENSIONS)]


def look_up_paths(root: str, paths: Iterable[str], look_up: Callable[[str], _Answer]) -> dict[str, _Answer]:
    """Call `look_up` once for each of the `paths` from `root`, and return its answers by path.

    The paths that lie in an object store are looked up in parallel, since each look-up there is a slow request.
    """
    answers = {}
    remote_paths = []
    for path in dict.fromkeys(paths):
        if storage.is_local(storage.join(root, path)):
            answers[path] = look_up(path)
        else:
            remote_paths.append(path)
    if remote_paths:
        remote_answers = storage.in_parallel(storage.join(root, remote_paths[0]), look_up, remote_paths)
        answers.update(zip(remote_paths, remote_answers, strict=True))
    return answers


def stamp_at(location: str) -> str:
    """Return the stamp of the file or the frame folder at `location`."""
    try:
        entry = storage.find(location)
        if entry and entry.is_folder:
            return stamp_of(numbered_images(storage.entries(location)))
    except PermissionError:
        return storage.FORBIDDEN
    return entry.stamp if entry else storage.MISSING


def is_empty_or_forbidden(stamp: str) -> bool:
    """Say whether a stamp shows that its media is an empty file, or that the user may not read it."""
    return stamp.startswith(_EMPTY) or stamp.endswith(storage.FORBIDDEN)


def size_in(stamp: str) -> str | None:
    """Return the number of bytes, as text, in a file's stamp. Other stamps have none."""
    size, colon, _ = stamp.partition(":")
    return size if colon else None


def _has_accents(text: str) -> bool:
    """Say whether `text` has both a composed and a decomposed form, and so may be spelled differently on disk."""
    return composed(text) != unicodedata.normalize("NFD", text)


class MediaFinder:
    """A finder looks up paths below one root, whether their accents are stored composed (NFC) or decomposed (NFD).

    It lists no folder twice, and several threads may share it.
    """

    def __init__(self, root: str, listed: ListedMedia | None = None) -> None:
        self._root = root
        self._listed = listed or ListedMedia([])
        self._names_by_folder: dict[str, dict[str, str]] = {}
        self._locks_by_folder: dict[str, Lock] = {}

    def find(self, path: str) -> tuple[str, str]:
        """Return `path` as it is spelled on disk, and its stamp. A path with no media is returned as it was given."""
        given_stamp = self._stamp_of(path)
        if given_stamp != storage.MISSING:
            return path, given_stamp
        respelled = self.spelled(path)
        if respelled != path:
            respelled_stamp = self._stamp_of(respelled)
            if respelled_stamp != storage.MISSING:
                return respelled, respelled_stamp
        return path, storage.MISSING

    def _stamp_of(self, path: str) -> str:
        location = storage.join(self._root, path)
        return self._listed.stamp_of(location) or stamp_at(location)

    def spelled(self, path: str) -> str:
        """Return `path` with its accents as they are on disk.

        Each part of the path is matched alone, since a folder made on Linux may hold files that came from macOS.
        """
        if not _has_accents(path):
            return path
        folder, name = posixpath.split(path)
        folder = self.spelled(folder)
        if _has_accents(name):
            names_on_disk = self._names_in(folder)
            name = names_on_disk.get(name) or names_on_disk.get(composed(name), name)
        return posixpath.join(folder, name)

    def with_ending(self, path: str, endings: Sequence[str]) -> str | None:
        """Complete a path that has no extension with one of the `endings`. Return None unless just one file fits."""
        folder, stem = posixpath.split(path)
        folder = self.spelled(folder)
        stem = composed(stem)
        names_on_disk = self._names_in(folder)
        files = [names_on_disk[stem + ending] for ending in endings if stem + ending in names_on_disk]
        return posixpath.join(folder, files[0]) if len(files) == 1 else None

    def _names_in(self, folder: str) -> dict[str, str]:
        """Map each name in `folder`, and also that name's composed form, to the name as it is on disk."""
        with self._locks_by_folder.setdefault(folder, Lock()):
            if folder not in self._names_by_folder:
                location = storage.join(self._root, posixpath.join(folder, ""))
                try:
                    names = [entry.name for entry in storage.entries(location)]
                except OSError:  # a store may serve files and refuse listings
                    names = []
                by_composed_form = {composed(name): name for name in names}
                self._names_by_folder[folder] = by_composed_form | {name: name for name in names}
            return self._names_by_folder[folder]


def stamp(root: str, clips: Sequence[ClipRecord], subfolder: str = "", landmark_extensions: Sequence[str] = ()) -> None:
    """Set the stamp of each clip that lacks one, and correct that clip's path to its spelling on disk.

    If the `subfolder` of a clip's folder holds frames, the clip's path becomes the subfolder's path. A path may lack
    its extension, as those in tables often do. With `landmark_extensions`, a video's path stands for its landmark file.
    """
    unstamped_paths = list(dict.fromkeys(clip.path for clip in clips if not clip.stamp))
    listed = None
    if len(unstamped_paths) >= _LEAST_PATHS_LISTED:
        listed = ListedMedia(storage.join(root, path) for path in unstamped_paths)
    finder = MediaFinder(root, listed)

    def find(path: str) -> tuple[str, str]:
        stem = without_media_extension(path)
        if landmark_extensions and not is_landmark_file(path):
            endings = [
                video + extension for extension in landmark_extensions for video in {"", path.removeprefix(stem)}
            ]
            file = finder.with_ending(stem, endings)
            return finder.find(file) if file else (stem + landmark_extensions[0], storage.MISSING)
        if subfolder:
            path_on_disk, media_stamp = finder.find(f"{path}/{subfolder}")
            if media_stamp != storage.MISSING:
                return path_on_disk, media_stamp
        path_on_disk, media_stamp = finder.find(path)
        if media_stamp != storage.MISSING:
            return path_on_disk, media_stamp
        file = None
        if stem == path:
            file = finder.with_ending(path, _VIDEO_ENDINGS) or finder.with_ending(path, [POSE_EXTENSION])
        return finder.find(file) if file else (path, storage.MISSING)

    media_by_path = look_up_paths(root, unstamped_paths, find)
    for clip in clips:
        if not clip.stamp:
            clip.path, clip.stamp = media_by_path[clip.path]
