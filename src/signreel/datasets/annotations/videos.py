"""Find the video that an annotation file refers to, among the videos in SOURCE, the folder that the user gave.

The paths in such a file usually come from another computer, so they are never opened. Only their names are compared.
A tier is one named layer of an ELAN file's annotations, and each tier may belong to a different video.
"""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from signreel import storage
from signreel.datasets.annotations.document import Document, file_stem
from signreel.datasets.annotations.tiers import matches
from signreel.datasets.record import ClipRecord, composed
from signreel.errors import UsageError
from signreel.media.video import without_media_extension
from signreel.wording import some

_NAME_AND_LANGUAGE = re.compile(r"(?P<name>.+)\.(?P<language>[A-Za-z][\w-]*)")
# These video extensions are also the language codes of Auslan, Divehi, Romansh and Tsonga.
_LANGUAGES_LIKE_EXTENSIONS = (".asf", ".dv", ".rm", ".ts")
_MOST_VIDEOS_SHOWN = 8


class UserMustChoose(UsageError):
    """Only the user can say which video or which file is meant. Unlike a fault in one file, this stops the run."""


class _Likeness(NamedTuple):
    """A likeness is the evidence that a video is the one that a file means.

    The strongest evidence comes first, so that comparing two of these tuples finds the likelier video.
    """

    is_at_given_path: bool
    is_beside_file: bool
    shared_last_folders: int  # how many its path shares with the annotation file's path, or with the given path
    shared_first_folders: int  # how many its path shares with the annotation file's path
    has_given_extension: bool


class Videos:
    """This index finds the recordings below SOURCE by name, in any letter case and with any extension."""

    def __init__(self, root: str, recordings: Sequence[ClipRecord]) -> None:
        self._root = root
        self._recordings_by_name = defaultdict[str, list[ClipRecord]](list)
        for recording in recordings:
            self._recordings_by_name[_bare_name(recording.path)].append(recording)

    def has(self, path: str) -> bool:
        """Say whether any recording has the name that `path` ends in."""
        return _bare_name(path) in self._recordings_by_name

    def find(self, path: str, location: str) -> ClipRecord:
        """Return the recording that the annotation file at `location` means by `path`.

        If no recording has that name, return one that is marked as missing. Raise UsageError if several fit equally.
        """
        name = posixpath.basename(path)
        namesakes = self._recordings_by_name.get(_bare_name(name))
        if not namesakes:
            recording_id = composed(without_media_extension(name))
            return ClipRecord(id=recording_id, split="train", label="", path=name, stamp=storage.MISSING)
        recordings_by_likeness = defaultdict(list)
        for recording in namesakes:
            likeness = _likeness(storage.join(self._root, recording.path), path, location)
            recordings_by_likeness[likeness].append(recording)
        likeliest = recordings_by_likeness[max(recordings_by_likeness)]
        if len(likeliest) > 1:
            paths = some(recording.path for recording in likeliest)
            raise UsageError(f"{location} could belong to {paths}; put it beside its video, or give a narrower SOURCE")
        return likeliest[0]

    def split_language(self, location: str) -> tuple[str, str]:
        """Return the video's name and the language in a subtitle file's name: `talk.en.vtt` has `talk` and `en`.

        The language is empty if the name has none, or if no part of the name is that of a video.
        """
        stem = file_stem(location)
        name = stem
        tags: list[str] = []
        while not self._is_video_name(name):
            match = _NAME_AND_LANGUAGE.fullmatch(name)
            if match is None:
                return stem, ""
            name = match["name"]
            tags.insert(0, match["language"])
        return name, ".".join(tags)

    def _is_video_name(self, name: str) -> bool:
        """Say whether `name` is that of a video, with no language after it."""
        extension = posixpath.splitext(name)[1].lower()
        if extension in _LANGUAGES_LIKE_EXTENSIONS:
            namesakes = self._recordings_by_name.get(_bare_name(name), [])
            return any(recording.path.lower().endswith(extension) for recording in namesakes)
        return self.has(name)

    def path_for_tier(self, document: Document, tier: str, location: str, *, source_shows_tier: bool) -> str:
        """Return the path, as an ELAN file gives it, of the video that shows `tier`, or else raise UserMustChoose.

        A file that names no video is assumed to share its video's name. `source_shows_tier` says that the user has
        given one video as SOURCE and chosen the tiers of one person, who is therefore in that video.
        """
        paths = list(document.videos)
        if len(paths) < 2:
            return paths[0] if paths else file_stem(location)

        if signer := document.tiers[tier][0].signer:
            named_for_signer = [path for path in paths if _has_word(_bare_name(path), signer.casefold())]
            if len(named_for_signer) == 1:
                return named_for_signer[0]

        present = [path for path in paths if self.has(path)]
        people = {annotations[0].signer or name for name, annotations in document.tiers.items() if annotations}
        if len(present) == 1 and (source_shows_tier or len(people) == 1):
            return present[0]
        # If none of the videos is present, the choice may not matter. Either the clips will be missing anyway, or they
        # come from the one video that is SOURCE. Then the path only supplies the origin, which is the second in the
        # video that the annotations call time 0.
        have_one_origin = len(set(document.videos.values())) == 1
        if not present and (have_one_origin or not source_shows_tier):
            return paths[0]

        example = shlex.quote(f"{tier}={posixpath.basename(paths[0])}")
        raise UserMustChoose(
            f"{location} has the videos {_list_videos(document)}, and nothing says which shows the tier {tier!r}; "
            f"say so as in --tier {example}, where * stands for any text"
        )


def path_for_camera(document: Document, camera: str, location: str) -> str:
    """Return the path of the one video in an ELAN file whose name, with its extension or without, matches `camera`."""
    pattern = camera.casefold()
    fitting = []
    for path in document.videos:
        whole_name = composed(posixpath.basename(path)).casefold()
        if matches(pattern, whole_name) or matches(pattern, _bare_name(path)):
            fitting.append(path)
    if len(fitting) == 1:
        return fitting[0]
    message = f"{location}: {camera!r} must match one of its videos, which are {_list_videos(document) or 'none'}"
    raise UserMustChoose(message) if fitting else UsageError(message)


def _list_videos(document: Document) -> str:
    """Name the videos of an ELAN file, for a message."""
    return some(map(posixpath.basename, document.videos), _MOST_VIDEOS_SHOWN)


def _bare_name(path: str) -> str:
    """Return a video's name without its folder, its extension or its letter case."""
    return composed(without_media_extension(posixpath.basename(path))).casefold()


def _has_word(name: str, word: str) -> bool:
    """Say whether `word` stands in `name` with no letter or digit on either side, as `s003` does in `talk_s003_b`."""
    return bool(re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", name))


def _likeness(video: str, given_path: str, annotation_file: str) -> _Likeness:
    """Judge how likely the video at the location `video` is to be the one that a file means by `given_path`."""
    file_folder = posixpath.dirname(annotation_file)
    video_folders = video.split("/")[:-1]
    file_folders = annotation_file.split("/")[:-1]
    given_folders = given_path.split("/")[:-1]
    return _Likeness(
        is_at_given_path=video == posixpath.normpath(posixpath.join(file_folder, given_path)),
        is_beside_file=posixpath.dirname(video) == file_folder,
        shared_last_folders=max(_shared_last(video_folders, file_folders), _shared_last(video_folders, given_folders)),
        shared_first_folders=_shared_first(video_folders, file_folders),
        has_given_extension=posixpath.basename(video).casefold() == posixpath.basename(given_path).casefold(),
    )


def _shared_first(first: list[str], second: list[str]) -> int:
    """Count the folders with which two paths both start."""
    return len(posixpath.commonprefix([first, second]))


def _shared_last(first: list[str], second: list[str]) -> int:
    """Count the folders with which two paths both end."""
    return _shared_first(first[::-1], second[::-1])
