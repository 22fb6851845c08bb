"""Search the folders of SOURCE, for the readers that must find their tables and their media in a downloaded corpus.

SOURCE is the folder or file that the user gives a command. The corpus need not have been tidied since it was unpacked.
"""

import posixpath
import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from signreel import storage
from signreel.datasets.archives import ARCHIVE_NAME, as_unpacked, is_hidden, unpack_commands
from signreel.media.frame_folder import numbered_images
from signreel.media.landmark_files.base import (
    ARRAY_EXTENSION,
    KAGGLE_EXTENSION,
    POSE_EXTENSION,
    Assumptions,
    is_landmark_file,
)
from signreel.media.video import VIDEO_EXTENSIONS, without_media_extension
from signreel.options import SourceOptions
from signreel.sets.folder import WORK_FOLDER

# These limits keep the search from listing a million frames. Tables lie near the top, so few listings are needed. If a
# folder has very many subfolders, they are assumed to be clips and are not entered.
_MOST_LISTINGS = 500
_MOST_SUBFOLDERS = 64

# yt-dlp names a video `<title> [<YouTube id>]`, and youtube-dl names it `<title>-<YouTube id>`.
_TITLE_AND_YOUTUBE_ID = re.compile(r"[^.].* \[([\w-]{11})\]|[^.].*-([\w-]{11})")

Listings = dict[str, list[storage.DirEntry]]  # what each folder holds, by its location, with the shallowest first


class _Candidate(NamedTuple):
    """A candidate is a video, a landmark file, or a folder that may turn out to hold frames."""

    path: str  # relative to the download's root
    is_folder: bool


class Download:
    """A download is a SOURCE and the options for reading it. Its folders are listed once, when they are first needed.

    `folder` is SOURCE, or the folder that holds it if it is a file. `root` is where the paths of the media start, which
    is `media_root` if the user gave `--source-root`, and otherwise `folder`.
    """

    def __init__(self, source: str, entry: storage.DirEntry, options: SourceOptions | None = None) -> None:
        self.source = source
        self.entry = entry
        self.options = options or SourceOptions()
        self.folder = source if entry.is_folder else posixpath.dirname(source)
        self.media_root = None
        if self.options.source_root:
            self.media_root, _ = as_unpacked(storage.locate(self.options.source_root), "--source-root")
        self.root = self.media_root or self.folder
        array_order = None if self.options.landmark_format == "pose" else self.options.landmark_format
        fps = self.options.assume_fps and float(self.options.assume_fps)  # an int would change a key once it is stored
        self.assumptions = Assumptions(array_order, self.options.assumed_size, fps)
        self._parents_of_frame_folders = set[str]()

    def assume_array_order(self, order: str | None) -> None:
        """Take a published corpus's order for the points of any arrays, unless the user has given one."""
        self.assumptions = replace(self.assumptions, array_order=self.assumptions.array_order or order)

    @property
    def landmark_extensions(self) -> tuple[str, ...]:
        """The extensions of the files that `--landmark-format` asks for in place of videos, if it is given."""
        if not self.options.landmark_format:
            return ()
        by_format = {"pose": (POSE_EXTENSION,), "kaggle": (KAGGLE_EXTENSION, ARRAY_EXTENSION)}
        return by_format.get(self.options.landmark_format, (ARRAY_EXTENSION,))

    def root_beside(self, table: str) -> str:
        """Return the root of a corpus whose paths start at its `table`, unless `--source-root` names another."""
        return self.media_root or posixpath.dirname(table)

    def of_media(self) -> "Download":
        """Return a download whose SOURCE is this one's root, so that the media can be read as a plain folder."""
        entry = storage.DirEntry.of_folder(posixpath.basename(self.root))
        return Download(self.root, entry, replace(self.options, source_root=None))

    @cached_property
    def listings(self) -> Listings:
        """Tables are looked for in these listings, which cover `folder` and the folders not too far below it."""
        return _look_around(self.folder)

    @cached_property
    def media_listings(self) -> Listings:
        """Media is looked for in these listings, which cover `root` and the folders not too far below it."""
        return _look_around(self.media_root) if self.media_root else self.listings

    def files(self, pattern: str) -> list[str]:
        """Return the files of SOURCE whose whole name matches the regular expression `pattern`, in any letter case.

        If SOURCE is a file, it is the only one that can match.
        """
        if self.entry.is_folder:
            return self.nearby(pattern)
        return list(_files_matching({self.folder: [self.entry]}, pattern))

    def nearby(self, pattern: str) -> list[str]:
        """Return the files that match `pattern`, as `files` does. If SOURCE is a file, search its whole folder."""
        return list(_files_matching(self.listings, pattern))

    def is_file_named(self, pattern: str) -> bool:
        """Say whether SOURCE is itself a file whose name matches `pattern`. This lists no folder."""
        return not self.entry.is_folder and bool(self.files(pattern))

    def unpack_commands(self) -> list[str]:
        """Return the shell commands that unpack the archives of SOURCE, or else the archives that lie beside it."""
        own_listing = {self.folder: storage.entries(self.folder)}
        archives = self.files(ARCHIVE_NAME) or list(_files_matching(own_listing, ARCHIVE_NAME))
        if archives and (outer := storage.archive_of(self.folder)):  # no command can reach those within it
            return unpack_commands([outer])
        return unpack_commands(archives)

    @property
    def media_names(self) -> Collection[str]:
        """The media's names are all those for which `find_video` may find something."""
        return self._candidates_by_name.keys()

    def find_video(self, name: str, *, prefers_frames: bool = False) -> str | None:
        """Return the path from `root` of the video or the frame folder with this name, or None if there is none.

        Files of features, subtitles and sound often share a video's name, and the video is preferred to them. It is
        also preferred to a frame folder, unless `prefers_frames` is true, as for a corpus that is published as frames.
        Among equals, the shallowest is returned. If the download has no videos at all, its landmark files stand in.
        """

        def rank(candidate: _Candidate) -> tuple[bool, bool]:
            is_likely_sound = candidate.path.endswith(".m4a")
            return is_likely_sound or is_landmark_file(candidate.path), candidate.is_folder and not prefers_frames

        for candidate in sorted(self._candidates_by_name.get(name, []), key=rank):
            if not candidate.is_folder or self._holds_frames(candidate.path):
                return candidate.path
        return None

    def video(self, name: str, extension: str = ".mp4") -> str:
        """Return the path that `find_video` finds. If the video is missing, return `name` followed by `extension`.

        For a corpus that is published as frame folders, pass an empty `extension`.
        """
        return self.find_video(name, prefers_frames=not extension) or name + extension

    @cached_property
    def _candidates_by_name(self) -> dict[str, list[_Candidate]]:
        """The candidates are indexed here by their names without extension, with the shallowest first.

        A video that was fetched from YouTube under its title is listed under its YouTube id too.
        """
        extensions = self._media_extensions()
        by_name = defaultdict[str, list[_Candidate]](list)
        by_youtube_id = defaultdict[str, list[_Candidate]](list)
        for folder, entries in self.media_listings.items():
            prefix = storage.join(folder, "").removeprefix(storage.join(self.root, ""))
            mp4_first = sorted(entries, key=lambda entry: not entry.name.endswith(".mp4"))
            for entry in mp4_first:
                is_media = not self.landmark_extensions if entry.is_folder else entry.name.lower().endswith(extensions)
                if not is_media:
                    continue
                name = without_media_extension(entry.name)
                candidate = _Candidate(prefix + entry.name, entry.is_folder)
                by_name[name].append(candidate)
                if match := _TITLE_AND_YOUTUBE_ID.fullmatch(name):
                    by_youtube_id[match[1] or match[2]].append(candidate)
        return {name: by_name.get(name, []) + by_youtube_id.get(name, []) for name in by_youtube_id | by_name}

    def _media_extensions(self) -> tuple[str, ...]:
        """Return the extensions of videos, or those of landmark files if they are asked for or there is no video."""
        if self.landmark_extensions:
            return self.landmark_extensions
        of_videos = tuple(VIDEO_EXTENSIONS)
        if any(entry.name.lower().endswith(of_videos) for entries in self.media_listings.values() for entry in entries):
            return of_videos
        return (POSE_EXTENSION, ARRAY_EXTENSION) if self.assumptions.array_order else (POSE_EXTENSION,)

    def _holds_frames(self, path: str) -> bool:
        """Say whether the folder at `path` is a frame folder.

        A folder beside a known frame folder is assumed to be one too, which saves a listing for each clip.
        """
        parent = posixpath.dirname(path)
        if parent in self._parents_of_frame_folders:
            return True
        if not numbered_images(storage.entries(storage.join(self.root, path))):
            return False
        self._parents_of_frame_folders.add(parent)
        return True


def is_own_output(entries: Iterable[storage.DirEntry]) -> bool:
    """Say whether a folder with these entries was written by signreel, such as an output folder inside SOURCE."""
    return any(entry.name == WORK_FOLDER for entry in entries)


def _files_matching(listings: Listings, pattern: str) -> Iterator[str]:
    """Yield the location of each listed file that is not hidden, and whose whole name matches in any letter case."""
    file_name = re.compile(pattern, re.IGNORECASE)
    for folder, entries in listings.items():
        for entry in entries:
            if not entry.is_folder and not entry.name.startswith(".") and file_name.fullmatch(entry.name):
                yield storage.join(folder, entry.name)


def _look_around(top: str) -> Listings:
    """List `top` and the folders below it, breadth first and within the limits. Unreadable folders are left out."""
    listings: Listings = {}
    waiting = deque([top])
    visited = set[str]()
    while waiting and len(visited) < _MOST_LISTINGS:
        folder = waiting.popleft()
        real_location = storage.locate(folder)
        if real_location in visited:
            continue
        visited.add(real_location)
        try:
            entries = storage.entries(folder)
        except PermissionError:
            continue
        if folder != top and is_own_output(entries):
            continue
        listings[folder] = entries
        subfolders = [entry for entry in entries if entry.is_folder and not is_hidden(entry)]
        if folder == top or len(subfolders) <= _MOST_SUBFOLDERS:
            waiting.extend(storage.join(folder, subfolder.name) for subfolder in subfolders)
    return listings
