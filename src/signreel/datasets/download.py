"""A look around SOURCE, for readers that must find their tables and media in a download as it came."""

import posixpath
import re
import shlex
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from signreel import storage
from signreel.datasets.record import Corpus
from signreel.sets.folder import WORK_FOLDER

# Tables lie near the top, and a folder with many folders in it holds clips. These keep a million frames unlisted.
_MOST_LISTINGS = 500
_MOST_SUBFOLDERS = 64
_ARCHIVE = r".*\.(tgz|tar|tar\.gz|tar\.bz2|tar\.xz|zip)"


class Download:
    def __init__(self, source: str, entry: storage.Entry, media_root: str | None = None) -> None:
        self.source, self.entry, self.media_root = source, entry, media_root
        self.folder = source if entry.is_folder else posixpath.dirname(source)

    @cached_property
    def _around_tables(self) -> dict[str, list[storage.Entry]]:
        return _look_around(self.folder)

    @cached_property
    def media_listings(self) -> dict[str, list[storage.Entry]]:
        """By folder, the shallowest first: where media may be."""
        return _look_around(self.media_root) if self.media_root else self._around_tables

    def files(self, pattern: str) -> list[str]:
        """The files whose whole name matches, in any letter case. A SOURCE that is a file is the only candidate."""
        listings = self._around_tables if self.entry.is_folder else {self.folder: [self.entry]}
        return list(_matching(listings, pattern))

    def media_paths(self) -> dict[str, str]:
        """By name, each file's path from the media's root. Of two with one name, the shallower."""
        root, paths = self.media_root or self.folder, dict[str, str]()
        for folder, entries in self.media_listings.items():
            for entry in entries:
                paths.setdefault(entry.name, storage.join(folder, entry.name).removeprefix(storage.join(root, "")))
        return paths

    def unpack_commands(self) -> list[str]:
        commands = []
        for archive in self.files(_ARCHIVE) or _matching({self.folder: storage.entries(self.folder)}, _ARCHIVE):
            file, folder = shlex.quote(archive), shlex.quote(posixpath.dirname(archive))
            is_zip = archive.lower().endswith(".zip")
            commands.append(f"unzip {file} -d {folder}" if is_zip else f"tar -xf {file} -C {folder}")
        return commands

    def is_file_named(self, pattern: str) -> bool:
        """Whether SOURCE itself is such a file. This lists no folder."""
        return not self.entry.is_folder and bool(self.files(pattern))

    @property
    def is_archive(self) -> bool:
        return self.is_file_named(_ARCHIVE)


def _matching(listings: dict[str, list[storage.Entry]], pattern: str) -> Iterator[str]:
    matches = re.compile(pattern, re.IGNORECASE).fullmatch
    for folder, entries in listings.items():
        for entry in entries:
            if not entry.is_folder and not entry.name.startswith(".") and matches(entry.name):
                yield storage.join(folder, entry.name)


def _look_around(top: str) -> dict[str, list[storage.Entry]]:
    listings: dict[str, list[storage.Entry]] = {}
    waiting, seen = deque([top]), set[str]()
    while waiting and len(seen) < _MOST_LISTINGS:
        folder = waiting.popleft()
        if (target := storage.locate(folder)) in seen:
            continue
        seen.add(target)
        try:
            entries = storage.entries(folder)
        except PermissionError:
            continue
        if folder != top and any(entry.name == WORK_FOLDER for entry in entries):
            continue
        listings[folder] = entries
        below = [entry.name for entry in entries if entry.is_folder and not entry.name.startswith((".", "__MACOSX"))]
        if folder == top or len(below) <= _MOST_SUBFOLDERS:
            waiting.extend(storage.join(folder, name) for name in below)
    return listings


@dataclass(frozen=True)
class CorpusLayout:
    """What a module must say to add a published corpus."""

    name: str  # for --corpus
    tables: str  # a pattern for the file names by which it is recognised
    read: Callable[[Download, list[str]], Corpus]  # given the files that matched; decodes nothing
    published_clips: dict[str, int]  # by split, or under "all"
    subfolder: str = ""  # of a clip's folder, that may hold its frames; looked for only in the clips that are taken
