"""A look around SOURCE, for readers that must find their tables and media in a download as it came."""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from signreel import storage
from signreel.datasets.archives import ARCHIVE_NAME, unpack_commands
from signreel.datasets.record import ClipRecord, Corpus
from signreel.media.frame_folder import numbered_images
from signreel.media.video import without_video_extension
from signreel.options import SourceOptions
from signreel.sets.folder import WORK_FOLDER

# Tables lie near the top, and a folder with many folders in it holds clips. These keep a million frames unlisted.
_MOST_LISTINGS = 500
_MOST_SUBFOLDERS = 64
_MOST_PEEKS, _PEEKED_BYTES = 5, 4096
_TITLED = re.compile(r"[^.].* \[([\w-]{11})\]|[^.].*-([\w-]{11})")  # as yt-dlp and youtube-dl name a video


class _Media(NamedTuple):
    path: str
    is_folder: bool


class Download:
    def __init__(self, source: str, entry: storage.DirEntry, options: SourceOptions | None = None) -> None:
        self.source, self.entry, self.options = source, entry, options or SourceOptions()
        self.media_root = storage.locate(self.options.source_root) if self.options.source_root else None
        self.folder = source if entry.is_folder else posixpath.dirname(source)
        self.root = self.media_root or self.folder  # of the media's paths
        self._frames_parents = set[str]()

    def of_media(self) -> "Download":
        return Download(self.root, storage.DirEntry(posixpath.basename(self.root), True, 0, ""))

    @cached_property
    def listings(self) -> dict[str, list[storage.DirEntry]]:
        """By folder, the shallowest first: where tables may be."""
        return _look_around(self.folder)

    @cached_property
    def media_listings(self) -> dict[str, list[storage.DirEntry]]:
        return _look_around(self.media_root) if self.media_root else self.listings

    def files(self, pattern: str) -> list[str]:
        """The files whose whole name matches, in any letter case. A SOURCE that is a file is the only candidate."""
        return self.nearby(pattern) if self.entry.is_folder else list(_matching({self.folder: [self.entry]}, pattern))

    def nearby(self, pattern: str) -> list[str]:
        """As `files`, but also beside and below a SOURCE that is a file."""
        return list(_matching(self.listings, pattern))

    @cached_property
    def _named(self) -> dict[str, list[_Media]]:
        """The videos and folders of each name, which has no extension, the shallowest first."""
        named, titled = defaultdict[str, list[_Media]](list), defaultdict[str, list[_Media]](list)
        for folder, entries in self.media_listings.items():
            prefix = storage.join(folder, "").removeprefix(storage.join(self.root, ""))
            for entry in sorted(entries, key=lambda each: not each.name.endswith(".mp4")):
                name = without_video_extension(entry.name)
                if name != entry.name or entry.is_folder:
                    media = _Media(prefix + entry.name, entry.is_folder)
                    named[name].append(media)
                    if match := _TITLED.fullmatch(name):
                        titled[match[1] or match[2]].append(media)
        return {name: named.get(name, []) + titled.get(name, []) for name in titled | named}

    @property
    def media_names(self) -> Collection[str]:
        """The names for which `find_video` may find something."""
        return self._named.keys()

    def _holds_frames(self, path: str) -> bool:
        """A folder beside a frame folder is taken for one too, which saves a listing for each clip."""
        parent = posixpath.dirname(path)
        if parent not in self._frames_parents and numbered_images(storage.entries(storage.join(self.root, path))):
            self._frames_parents.add(parent)
        return parent in self._frames_parents

    def find_video(self, name: str, *, prefers_frames: bool = False) -> str | None:
        """Return the path from `root` of the video or the frame folder with this name. Of two, it is the shallower.

        Features, subtitles and sound often have a video's name too, and do not hide it. Nor do frames that were taken
        from it, unless the corpus is published as frames and so `prefers_frames`.
        """
        found = self._named.get(name, [])
        if len(found) > 1:
            found = sorted(found, key=lambda each: (each.path.endswith(".m4a"), each.is_folder and not prefers_frames))
        return next((each.path for each in found if not each.is_folder or self._holds_frames(each.path)), None)

    def video(self, name: str, extension: str = ".mp4") -> str:
        """As `find_video`, but with the `extension` that it should have if it is missing. A frame folder has none."""
        return self.find_video(name, prefers_frames=not extension) or name + extension

    def unpack_commands(self) -> list[str]:
        beside = _matching({self.folder: storage.entries(self.folder)}, ARCHIVE_NAME)
        found = self.files(ARCHIVE_NAME) or list(beside)
        return unpack_commands(found)

    def is_file_named(self, pattern: str) -> bool:
        """Whether SOURCE itself is such a file. This lists no folder."""
        return not self.entry.is_folder and bool(self.files(pattern))

    @property
    def is_archive(self) -> bool:
        return self.is_file_named(ARCHIVE_NAME)


def _matching(listings: dict[str, list[storage.DirEntry]], pattern: str) -> Iterator[str]:
    matches = re.compile(pattern, re.IGNORECASE).fullmatch
    for folder, entries in listings.items():
        for entry in entries:
            if not entry.is_folder and not entry.name.startswith(".") and matches(entry.name):
                yield storage.join(folder, entry.name)


def _look_around(top: str) -> dict[str, list[storage.DirEntry]]:
    listings: dict[str, list[storage.DirEntry]] = {}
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
    signature: str = ""  # a pattern near the start of a table, where others may have its name
    names_repeat: bool = False  # whether tables of one name, in several folders, are different tables
    takes_annotations: bool = False  # whether its tables are annotation files, which `--annotations` may name
    set_spans: Callable[[str, list[ClipRecord]], None] | None = None  # if that takes opening each clip's media
    source_video: Callable[[str], str | None] | None = None  # given a clip's id, names the video that it was cut from

    def recognises(self, tables: Sequence[str]) -> bool:
        is_table = re.compile(self.tables, re.IGNORECASE).fullmatch
        named = (table for table in tables if is_table(posixpath.basename(table)))
        signed = (not self.signature or re.search(self.signature, _start_of(t), re.IGNORECASE) for t in named)
        return any(islice(signed, _MOST_PEEKS))


def _start_of(table: str) -> str:
    with suppress(OSError), storage.open_file(table, read_ahead=False) as file:
        return file.read(_PEEKED_BYTES).replace(b"\0", b"").decode("latin-1")  # a signature is ASCII, in UTF-16 too
    return ""
