"""A set's removed.json records the signers, clips and footage that `signreel remove` took out.

Every command that writes a set checks its clips against this record, so that no command brings removed clips back.

A recording is an original video, identified by its content and not by its path. An excerpt is the time span of a
recording that a clip shows. A clip's id may change, so removed footage is also recognised by its excerpt.
"""

import hashlib
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import NamedTuple, Protocol, TypeVar

import msgspec

from signreel import storage
from signreel.media.video import without_media_extension
from signreel.sets import legacy
from signreel.sets.excerpts import ROUNDING_SECONDS, Excerpt, Timeline
from signreel.sets.fates import Lost
from signreel.sets.manifest import Curation, Manifest, Parent, ancestors
from signreel.sets.shards import Entry
from signreel.storage.records import read_record, write_record
from signreel.wording import folded

REMOVED = "removed.json"

_VERSION = 2
_WITHHELD = "(removed)"
_SIGNER_IN_SPLITS = re.compile(r"(?<=[=+])[^,+]+")  # such as amy and bo in test=amy+bo
_SQL_STRING = re.compile(r"'((?:[^']|'')*)'")


class Removable(Protocol):
    """What is needed to decide whether a clip was removed. A corpus's clip, a set's row and a reject all have it."""

    @property
    def id(self) -> str: ...
    @property
    def signer(self) -> str | None: ...
    @property
    def excerpt(self) -> Excerpt: ...


_RemovableT = TypeVar("_RemovableT", bound=Removable)


def hashed(name: str) -> str:
    """Hash a name or an id, since the files that are shared with a set should not reveal who was removed from it."""
    return hashlib.sha256(name.encode("utf-8", "surrogateescape")).hexdigest()


def _namesake_key(clip: Removable) -> str:
    """Hash a clip's id together with its recording, to tell the clip from another set's clip with the same id."""
    return hashed(f"{clip.id} {clip.excerpt.recording}")


def _path_keys(root: str, path: str) -> list[str]:
    """Return two hashes of a path: relative to the corpus's `root`, and absolute.

    The extension is left out, since it changes when a video is remuxed into another container.
    """
    stem = unicodedata.normalize("NFC", without_media_extension(path))
    return [hashed(posixpath.normpath(form)) for form in (stem, storage.join(root, stem))]


class Neighbour(NamedTuple):
    """A neighbour is a clip that stayed in the set, though it shares footage with a clip that was removed.

    It may keep the removed frames that it already had, but its span may not grow to include more of them.
    """

    id_hash: str
    excerpt: Excerpt


class Removals(msgspec.Struct, frozen=True, dict=True):
    """The signers, clips and footage that were removed from a set. Names, ids and paths are hashed.

    The removals "cover" a clip that must stay out because of them.
    """

    signers: frozenset[str]
    ids: frozenset[str]
    excerpts: frozenset[Excerpt] = frozenset()
    neighbours: frozenset[Neighbour] = frozenset()
    # A namesake is a clip of a merged set that shares nothing but its id with a removed clip, and so may stay.
    namesakes: frozenset[str] = msgspec.field(default=frozenset(), name="spared")
    # Each pair is (hash of a path, recording), and says where a recording that has removed footage was found.
    paths: frozenset[tuple[str, str]] = frozenset()
    # Each pair is (copy, first recording). A different recording that later appears at one of those paths is assumed to
    # be a copy of the recording that was there first.
    copies: frozenset[tuple[str, str]] = frozenset()
    is_unfinished: bool = False  # whether the folder may still hold some of what was removed
    version: int = 1  # the format version of the removed.json that this was read from

    @classmethod
    def of(cls, signers: Iterable[str] = (), ids: Iterable[str] = ()) -> "Removals":
        """Return the removals of these signers and ids, which are given as plain text and not as hashes."""
        return cls(frozenset(hashed(folded(name)) for name in signers), frozenset(map(hashed, ids)))

    def __bool__(self) -> bool:
        return bool(self.signers or self.ids)

    def __or__(self, other: "Removals") -> "Removals":
        return Removals(
            signers=self.signers | other.signers,
            ids=self.ids | other.ids,
            excerpts=self.excerpts | other.excerpts,
            neighbours=self._neighbours_allowed_by(other) | other._neighbours_allowed_by(self),
            namesakes=self.namesakes | other.namesakes,
            paths=self.paths | other.paths,
            copies=self.copies | other.copies,
        )

    def _neighbours_allowed_by(self, other: "Removals") -> frozenset[Neighbour]:
        """Return the neighbours of `self` that may still stay once its removals are merged with `other`.

        A neighbour is dropped if it shows footage that only `other` removed, unless it is a neighbour in `other` too.
        """
        more_removed = Timeline(other.excerpts - self.excerpts)
        also_kept = {neighbour.excerpt for neighbour in other.neighbours}
        return frozenset(
            neighbour
            for neighbour in self.neighbours
            if neighbour.excerpt in also_kept or not more_removed.overlaps(neighbour.excerpt)
        )

    @cached_property
    def _removed_footage(self) -> Timeline:
        return Timeline(self.excerpts)

    @cached_property
    def _neighbours_footage(self) -> Timeline:
        return Timeline(neighbour.excerpt for neighbour in self.neighbours)

    @cached_property
    def _spans_by_neighbour(self) -> dict[tuple[str, str], list[Excerpt]]:
        """The neighbours' excerpts, keyed by (hash of the clip's id, recording)."""
        by_id = defaultdict(list)
        for neighbour in self.neighbours:
            by_id[neighbour.id_hash, neighbour.excerpt.recording].append(neighbour.excerpt)
        return dict(by_id)

    @cached_property
    def _first_recordings(self) -> dict[str, str]:
        """For each recording that is a copy, the recording that it is a copy of."""
        return dict(sorted(self.copies))

    @cached_property
    def _recordings_by_path(self) -> dict[str, str]:
        return dict(sorted(self.paths))

    @property
    def recordings(self) -> set[str]:
        """All the recordings that are known to hold removed footage, including copies."""
        return {excerpt.recording for excerpt in self.excerpts} | self._first_recordings.keys()

    def recording_once_at(self, root: str, path: str) -> str | None:
        """Return the recording with removed footage that was once at `path` below `root`, if there was one."""
        if not self.paths:
            return None
        for key in _path_keys(root, path):
            if recording := self._recordings_by_path.get(key):
                return recording
        return None

    def _in_first_recording(self, excerpt: Excerpt) -> Excerpt:
        """If the excerpt is from a copy, return the same span of the first recording. Otherwise return it as is."""
        first = self._first_recordings.get(excerpt.recording)
        return excerpt._replace(recording=first) if first else excerpt

    def covers_signer(self, signer: str | None) -> bool:
        """Say whether this signer was removed. Differences in upper or lower case and in spacing are ignored."""
        if not (signer and self.signers):
            return False
        forms = [folded(signer), *legacy.earlier_forms_of_signer(signer)]
        return any(hashed(form) in self.signers for form in forms)

    def covers_id(self, clip_id: str) -> bool:
        """Say whether a clip with this id was removed."""
        if not self.ids:
            return False
        forms = {clip_id, *legacy.earlier_forms_of_id(clip_id)}
        return any(hashed(form) in self.ids for form in forms)

    def may_cover(self, clip_id: str, signer: str | None) -> bool:
        """Say whether a clip may have been removed, judging only by its id and its signer.

        If its signer is unknown, it may belong to any removed signer.
        """
        return (signer is None and bool(self.signers)) or self.covers_signer(signer) or self.covers_id(clip_id)

    def covers_name(self, clip: Removable) -> bool:
        """Say whether the clip was removed by its signer or its id, whatever footage it has."""
        if self.covers_signer(clip.signer):
            return True
        return self.covers_id(clip.id) and _namesake_key(clip) not in self.namesakes

    def overlaps(self, excerpt: Excerpt) -> bool:
        """Say whether `excerpt` shows any removed footage."""
        return self._removed_footage.overlaps(self._in_first_recording(excerpt))

    def _earlier_spans(self, clip_id: str, excerpt: Excerpt) -> list[Excerpt]:
        """Return the spans that this clip had when it was recorded as a neighbour, or [] if it is not a neighbour.

        Correcting a clip's span may change its id. A clip with an unknown id is therefore matched to the neighbour that
        it overlaps best, by intersection over union, unless it overlaps a removed clip better still.
        """
        if spans := self._spans_by_neighbour.get((hashed(clip_id), excerpt.recording)):
            return spans
        kept = self._neighbours_footage.most_like(excerpt)
        removed = self._removed_footage.most_like(excerpt)
        if kept is None or (removed and excerpt.iou(removed) > excerpt.iou(kept)):
            return []
        return [kept]

    def removed_parts(self, clip: Removable) -> list[Excerpt]:
        """Return the removed footage that the clip shows, except for what it may keep as a neighbour."""
        excerpt = self._in_first_recording(clip.excerpt)
        removed = self._removed_footage.parts_of(excerpt)
        if not removed:
            return []
        had = Timeline(self._earlier_spans(clip.id, excerpt))
        gained = (gap for part in removed for gap in had.gaps_in(part))
        return [clip.excerpt.between(gap.start, gap.stop) for gap in gained if gap.seconds > ROUNDING_SECONDS]

    def covers(self, clip: Removable) -> bool:
        """Say whether the clip, as it is, must stay out."""
        return self.covers_name(clip) or bool(self.removed_parts(clip))

    def allowed(self, clips: Iterable[_RemovableT]) -> list[_RemovableT]:
        """Return the clips that the removals do not cover."""
        return [clip for clip in clips if not self.covers(clip)] if self else list(clips)

    def with_clips(self, gone: Collection[Removable]) -> "Removals":
        """Return the removals with the clips in `gone` added, by their footage and by their ids.

        The ids are recorded even for clips that were removed by signer, since the corpus may later stop naming signers.
        """
        excerpts = frozenset(self._in_first_recording(clip.excerpt) for clip in gone if clip.excerpt.recording)
        footage = Timeline(excerpts)
        neighbours = (neighbour for neighbour in self.neighbours if not footage.overlaps(neighbour.excerpt))
        return msgspec.structs.replace(
            self,
            ids=self.ids.union(hashed(clip.id) for clip in gone),
            excerpts=self.excerpts | excerpts,
            neighbours=frozenset(neighbours),
            namesakes=self.namesakes.difference(map(_namesake_key, gone)),
        )

    def with_neighbours(self, kept: Iterable[Removable]) -> "Removals":
        """Return the removals with each `kept` clip that shows removed footage added as a neighbour."""
        if not self.excerpts:
            return self
        sharing = (clip for clip in kept if self.overlaps(clip.excerpt))
        neighbours = (Neighbour(hashed(clip.id), self._in_first_recording(clip.excerpt)) for clip in sharing)
        return msgspec.structs.replace(self, neighbours=self.neighbours.union(neighbours))

    def with_namesakes(self, clips: Iterable[Removable]) -> "Removals":
        """Return the removals with exemptions for those `clips` of another set that share only a removed clip's id."""
        namesakes = (clip for clip in clips if self.covers_id(clip.id) and not self.overlaps(clip.excerpt))
        return msgspec.structs.replace(self, namesakes=self.namesakes.union(map(_namesake_key, namesakes)))

    def with_paths(self, root: str, recordings: Iterable[tuple[str, str]]) -> "Removals":
        """Return the removals with the paths of the recordings that have removed footage added.

        `recordings` has pairs of a path below `root` and the recording that is there.
        """
        with_removed_footage = self.recordings
        paths = set(self.paths)
        for path, recording in set(recordings):
            if path and recording in with_removed_footage:
                first = self._first_recordings.get(recording, recording)
                paths.update((key, first) for key in _path_keys(root, path))
        return msgspec.structs.replace(self, paths=frozenset(paths))

    def with_copies(self, root: str, recordings: Iterable[tuple[str, str]]) -> "Removals":
        """Return the removals with each new recording at a known path added as a copy of the one that was there first.

        Remuxing a video changes its bytes, so the same footage would otherwise pass as a different recording.
        `recordings` has pairs of a path below `root` and the recording that is there.
        """
        known = self.recordings
        copies = set(self.copies)
        for path, recording in set(recordings):
            if not recording or recording in known:
                continue
            if first := self.recording_once_at(root, path):
                copies.add((recording, first))
        return msgspec.structs.replace(self, copies=frozenset(copies))

    def censored_splits(self, splits: str | None) -> str | None:
        """Return the text of `--splits` without the names of removed signers."""
        places = count(1)

        def censored(name: re.Match[str]) -> str:
            # Each placeholder gets its own number. Otherwise two splits would seem to share one signer.
            place = next(places)
            return f"(removed {place})" if self.covers_signer(name[0]) else name[0]

        return splits and _SIGNER_IN_SPLITS.sub(censored, splits)

    def _is_named_in(self, text: str) -> bool:
        """Say whether `text` is a removed id or name, or contains such a name, as the SQL pattern `amy/%` does."""
        words = [text, *re.findall(r"[^\W_]+", text), *re.split(r"[/%*]", text)]
        return self.covers_id(text) or any(map(self.covers_signer, words))

    def _censored_curation(self, curation: Curation) -> Curation:
        """Return the record of a `curate` call without any removed name or id in its folder names or options."""

        def censored(quoted: re.Match[str]) -> str:
            text = quoted[1].replace("''", "'")
            return f"'{_WITHHELD}'" if self._is_named_in(text) else quoted[0]

        return replace(
            curation,
            sets=[_WITHHELD if self.covers_signer(name) else name for name in curation.sets],
            where=curation.where and _SQL_STRING.sub(censored, curation.where),
            splits=self.censored_splits(curation.splits),
        )

    def censored(self, manifest: Manifest) -> Manifest:
        """Return the manifest without any removed name or id in the command options that it records."""
        settings = replace(manifest.settings, splits=self.censored_splits(manifest.settings.splits))
        curations = [self._censored_curation(curation) for curation in manifest.curations]
        return replace(manifest, settings=settings, curations=curations)

    def save(self, folder: str, *, is_unfinished: bool = False) -> None:
        """Write the removed.json of the set in `folder`. Its lists are sorted, so equal removals give equal files."""
        record: dict[str, object] = {"version": _VERSION, "is_unfinished": is_unfinished}
        for field in msgspec.structs.fields(self):
            if field.name not in record:
                record[field.encode_name] = sorted(getattr(self, field.name), key=str)
        write_record(storage.join(folder, REMOVED), record)

    @classmethod
    def read(cls, folder: str) -> "Removals":
        """Read what was removed from the set in `folder`, which may be nothing."""
        removals = read_record(storage.join(folder, REMOVED), cls, "restore it, or removed clips come back")
        return cls.of() if removals is None else legacy.upgraded_removals(folder, removals)

    @classmethod
    def from_any(cls, folders: Iterable[str], parents: Iterable[Parent] = ()) -> "Removals":
        """Read what was removed from the sets in `folders`, from `parents`, or from any ancestor that can be read."""
        readable = [parent.location for parent, manifest in ancestors(parents) if manifest]
        removals = cls.of()
        for folder in dict.fromkeys([*folders, *readable]):
            removals |= cls.read(folder)
        return removals


def recordings_of(clips: Iterable[Entry | Lost]) -> Iterator[tuple[str, str]]:
    """Yield the path and the recording of each of a set's clips."""
    for clip in clips:
        path = clip.source if isinstance(clip, Lost) else clip.path
        yield path, clip.excerpt.recording
