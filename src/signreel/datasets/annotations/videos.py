"""Finds the video that an annotation file means, by name. What a file says of its media is never opened."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from signreel import storage
from signreel.datasets.annotations.document import Document
from signreel.datasets.record import ClipRecord, composed
from signreel.errors import UsageError
from signreel.media.video import without_video_extension
from signreel.wording import some

_LANGUAGE = re.compile(r"(.+)\.([A-Za-z][\w-]*)")
_LANGUAGES_LIKE_EXTENSIONS = (".asf", ".dv", ".rm", ".ts")  # Auslan, Divehi, Romansh and Tsonga


class Unsure(UsageError):
    """Only the user can say which video is meant."""


def matches(pattern: str, name: str) -> bool:
    """Only * is special, since tiers have brackets and question marks in their names."""
    return fnmatchcase(name, re.sub(r"[\[?]", r"[\g<0>]", composed(pattern)))


def _key(path: str) -> str:
    return composed(without_video_extension(posixpath.basename(path))).casefold()


def _shared_start(first: Iterable[str], second: Iterable[str]) -> int:
    return len(posixpath.commonprefix([list(first), list(second)]))


def _names(signer: str, path: str) -> bool:
    return bool(re.search(rf"(?<![^\W_]){re.escape(signer.casefold())}(?![^\W_])", _key(path)))


class Videos:
    """Those below SOURCE, as the clips that they would be whole."""

    def __init__(self, root: str, recordings: Sequence[ClipRecord]) -> None:
        self._root, self._by_key = root, defaultdict[str, list[ClipRecord]](list)
        for recording in recordings:
            self._by_key[_key(recording.path)].append(recording)

    def has(self, path: str) -> bool:
        return _key(path) in self._by_key

    def find(self, path: str, location: str) -> ClipRecord:
        """Of the name that `path` ends in, for the annotation file at `location`. If there is none, it is missing."""
        name, folder = posixpath.basename(path), posixpath.dirname(location)
        if not (found := self._by_key.get(_key(name))):
            return ClipRecord(composed(without_video_extension(name)), "train", "", name, storage.MISSING)

        def likeness(recording: ClipRecord) -> tuple[int, ...]:
            its = storage.join(self._root, recording.path)
            parts, ours, said = (each.split("/")[:-1] for each in (its, location, path))
            return (
                its == posixpath.normpath(posixpath.join(folder, path)),
                posixpath.dirname(its) == folder,
                max(_shared_start(parts[::-1], ours[::-1]), _shared_start(parts[::-1], said[::-1])),
                _shared_start(parts, ours),
                posixpath.basename(its).casefold() == name.casefold(),
            )

        best = max(map(likeness, found))
        if len(alike := [recording for recording in found if likeness(recording) == best]) > 1:
            paths = some(recording.path for recording in alike)
            raise UsageError(f"{location} could belong to {paths}; put it beside its video, or give a narrower SOURCE")
        return alike[0]

    def _is_named(self, name: str) -> bool:
        """Say whether `name` is a video's, with no language after it."""
        extension = posixpath.splitext(name)[1].lower()
        if extension in _LANGUAGES_LIKE_EXTENSIONS:
            return any(each.path.lower().endswith(extension) for each in self._by_key.get(_key(name), ()))
        return self.has(name)

    def split_language(self, location: str) -> tuple[str, str]:
        """The name of a subtitle file's video and of its tier: `talk.en.vtt` gives `talk` and `en`."""
        name, tier = posixpath.splitext(posixpath.basename(location))[0], ""
        shorter, tags = name, list[str]()
        while not self._is_named(shorter) and (match := _LANGUAGE.fullmatch(shorter)):
            shorter, tags = match[1], [match[2], *tags]
        if self._is_named(shorter):
            name, tier = shorter, ".".join(tags)
        return name, tier

    def of_tier(self, document: Document, tier: str, location: str, camera: str | None, *, is_chosen: bool) -> str:
        """Which of the videos that an ELAN file names shows `tier`.

        `camera` is a pattern for its name. The video `is_chosen` if it is SOURCE, and one person's tiers are taken.
        """
        named, own = list(document.videos), posixpath.splitext(posixpath.basename(location))[0]
        shown = some(map(posixpath.basename, named), 8)
        if camera:
            fitting = [path for path in named if any(matches(camera.casefold(), name) for name in _spellings(path))]
            if len(fitting) != 1:
                error = Unsure if fitting else UsageError
                raise error(f"{location}: {camera!r} must match one of its videos, which are {shown or 'none'}")
            return fitting[0]
        if len(named) < 2:
            return named[0] if named else own
        signer, present = document.tiers[tier][0].signer, list(filter(self.has, named))
        if signer and len(theirs := [path for path in named if _names(signer, path)]) == 1:
            return theirs[0]
        people = {its[0].signer or name for name, its in document.tiers.items() if its}
        if len(present) == 1 and (is_chosen or len(people) == 1):
            return present[0]
        if not present and (not is_chosen or len(set(document.videos.values())) == 1):
            return named[0]  # it makes no difference
        example = shlex.quote(f"{tier}={posixpath.basename(named[0])}")
        raise Unsure(
            f"{location} has the videos {shown}, and nothing says which shows the tier {tier!r}; "
            f"say so as in --tier {example}, where * stands for any text"
        )


def _spellings(path: str) -> tuple[str, str]:
    return composed(posixpath.basename(path)).casefold(), _key(path)
