"""removed.json: the signers, clips and footage that `signreel remove` took out, which no command may bring back."""

import hashlib
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import count
from typing import Any, NamedTuple, TypeVar

from signreel import storage
from signreel.media.video import without_video_extension
from signreel.sets.excerpts import ROUNDING_SECONDS, Excerpt, Timeline
from signreel.sets.fates import Lost, read_lost
from signreel.sets.manifest import Curation, Manifest, Parent, ancestors, find_manifest
from signreel.sets.shards import Entry, read_entries, read_indexes
from signreel.storage.records import read_record, write_record
from signreel.wording import folded

REMOVED = "removed.json"

_VERSION = 2
_WITHHELD = "(removed)"

_Clip = TypeVar("_Clip", bound=Any)  # anything with an id, a signer and an excerpt


def hashed(name: str) -> str:
    """Hash a name for the files that travel with a set, and should not list who is not in it."""
    return hashlib.sha256(name.encode("utf-8", "surrogateescape")).hexdigest()


def _with_recording(clip: Any) -> str:
    return hashed(f"{clip.id} {clip.excerpt.recording}")


def _path_keys(root: str, path: str) -> list[str]:
    """Hash a path, both from its source's root and whole. A new container changes only the extension."""
    stem = unicodedata.normalize("NFC", without_video_extension(path))
    return [hashed(posixpath.normpath(each)) for each in (stem, storage.join(root, stem))]


class Neighbour(NamedTuple):
    """A clip that stayed in the set, though it shares footage with one that was removed."""

    id_hash: str
    excerpt: Excerpt


@dataclass(frozen=True)
class Removals:
    """What was removed. Names, ids and paths are stored as hashes."""

    signers: frozenset[str]
    ids: frozenset[str]
    excerpts: frozenset[Excerpt] = frozenset()
    neighbours: frozenset[Neighbour] = frozenset()  # each may keep the removed frames that it had, and gain none
    spared: frozenset[str] = frozenset()  # clips of a merged set that only have a removed id, with their recordings
    paths: frozenset[tuple[str, str]] = frozenset()  # where a recording with removed footage lay, and the recording
    copies: frozenset[tuple[str, str]] = frozenset()  # a recording that was later found there, and the first one
    is_unfinished: bool = False  # whether the folder may still hold some of them
    version: int = 1  # of the file that this was read from

    @classmethod
    def of(cls, signers: Iterable[str] = (), ids: Iterable[str] = ()) -> "Removals":
        return cls(frozenset(hashed(folded(name)) for name in signers), frozenset(map(hashed, ids)))

    def __bool__(self) -> bool:
        return bool(self.signers or self.ids)

    def __or__(self, other: "Removals") -> "Removals":
        return Removals(
            signers=self.signers | other.signers,
            ids=self.ids | other.ids,
            excerpts=self.excerpts | other.excerpts,
            neighbours=self._neighbours_beside(other) | other._neighbours_beside(self),
            spared=self.spared | other.spared,
            paths=self.paths | other.paths,
            copies=self.copies | other.copies,
        )

    def _neighbours_beside(self, other: "Removals") -> frozenset[Neighbour]:
        """Return the neighbours that may stay by the other's removals too. One set's word does not undo another's."""
        more_removed = Timeline(other.excerpts - self.excerpts)
        also_kept = {neighbour.excerpt for neighbour in other.neighbours}
        return frozenset(
            neighbour
            for neighbour in self.neighbours
            if neighbour.excerpt in also_kept or not more_removed.overlaps(neighbour.excerpt)
        )

    @cached_property
    def _removed(self) -> Timeline:
        return Timeline(self.excerpts)

    @cached_property
    def _kept(self) -> Timeline:
        return Timeline(neighbour.excerpt for neighbour in self.neighbours)

    @cached_property
    def _kept_by_id(self) -> dict[tuple[str, str], list[Excerpt]]:
        by_id = defaultdict(list)
        for neighbour in self.neighbours:
            by_id[neighbour.id_hash, neighbour.excerpt.recording].append(neighbour.excerpt)
        return dict(by_id)

    @cached_property
    def _first_recordings(self) -> dict[str, str]:
        return dict(sorted(self.copies))

    @cached_property
    def _recordings_by_path(self) -> dict[str, str]:
        return dict(sorted(self.paths))

    @property
    def recordings(self) -> set[str]:
        """All the recordings that are known to hold removed footage."""
        return {excerpt.recording for excerpt in self.excerpts} | self._first_recordings.keys()

    def recording_once_at(self, root: str, path: str) -> str | None:
        """Return the recording with removed footage that lay at `path` from `root`, if there was one."""
        keys = _path_keys(root, path) if self.paths else []
        return next(filter(None, map(self._recordings_by_path.get, keys)), None)

    def _in_first_recording(self, excerpt: Excerpt) -> Excerpt:
        first = self._first_recordings.get(excerpt.recording)
        return excerpt._replace(recording=first) if first else excerpt

    def covers_signer(self, signer: str | None) -> bool:
        if not (signer and self.signers):
            return False
        # Releases up to 0.3.0 hashed a name as it was spelled.
        return hashed(folded(signer)) in self.signers or hashed(signer) in self.signers

    def covers_id(self, clip_id: str) -> bool:
        # Ids are composed now, but an older set removed them as they were on disk.
        forms = (clip_id, *(unicodedata.normalize(form, clip_id) for form in ("NFC", "NFD"))) if self.ids else ()
        return any(hashed(form) in self.ids for form in forms)

    def may_cover(self, clip_id: str, signer: str | None) -> bool:
        """Judge a clip of a run, which knows no footage: one that names no signer may be a removed person's."""
        return (signer is None and bool(self.signers)) or self.covers_signer(signer) or self.covers_id(clip_id)

    def names(self, clip: Any) -> bool:
        """Say whether the clip was removed by its signer or its id, whatever footage it has."""
        if self.covers_signer(clip.signer):
            return True
        return self.covers_id(clip.id) and _with_recording(clip) not in self.spared

    def overlaps(self, excerpt: Excerpt) -> bool:
        return self._removed.overlaps(self._in_first_recording(excerpt))

    def _earlier_spans(self, clip_id: str, excerpt: Excerpt) -> list[Excerpt]:
        """Return the spans with which this clip stayed in the set. A corrected span may have changed its id."""
        if by_id := self._kept_by_id.get((hashed(clip_id), excerpt.recording)):
            return by_id
        kept = self._kept.most_like(excerpt)
        removed = self._removed.most_like(excerpt)
        if kept is None or (removed and excerpt.iou(removed) > excerpt.iou(kept)):
            return []
        return [kept]

    def removed_parts(self, clip: Any) -> list[Excerpt]:
        """Return the parts of the clip's footage that were removed, and that it did not have already."""
        excerpt = self._in_first_recording(clip.excerpt)
        if not (removed := self._removed.parts_of(excerpt)):
            return []
        had = Timeline(self._earlier_spans(clip.id, excerpt))
        gained = (gap for part in removed for gap in had.gaps_in(part))
        return [clip.excerpt.between(gap.start, gap.stop) for gap in gained if gap.seconds > ROUNDING_SECONDS]

    def covers(self, clip: Any) -> bool:
        """Say whether the clip, as it is, must stay out."""
        return self.names(clip) or bool(self.removed_parts(clip))

    def allowed(self, clips: Iterable[_Clip]) -> list[_Clip]:
        """Return the clips that need not stay out."""
        return [clip for clip in clips if not self.covers(clip)] if self else list(clips)

    def with_clips(self, gone: Collection[Any]) -> "Removals":
        """Add clips by their footage, and by their ids too, since a SOURCE may come to name no signers."""
        excerpts = frozenset(self._in_first_recording(clip.excerpt) for clip in gone if clip.excerpt.recording)
        footage = Timeline(excerpts)
        return replace(
            self,
            ids=self.ids.union(hashed(clip.id) for clip in gone),
            excerpts=self.excerpts | excerpts,
            neighbours=frozenset(each for each in self.neighbours if not footage.overlaps(each.excerpt)),
            spared=self.spared.difference(map(_with_recording, gone)),
        )

    def with_neighbours(self, kept: Iterable[Any]) -> "Removals":
        """Let those of the `kept` clips that share removed footage go on having it."""
        sharing = (clip for clip in kept if self.overlaps(clip.excerpt)) if self.excerpts else ()
        neighbours = (Neighbour(hashed(clip.id), self._in_first_recording(clip.excerpt)) for clip in sharing)
        return replace(self, neighbours=self.neighbours.union(neighbours))

    def with_namesakes(self, clips: Iterable[Any]) -> "Removals":
        """Let clips of another set stay if all that they share with a removed clip is its id."""
        namesakes = (clip for clip in clips if self.covers_id(clip.id) and not self.overlaps(clip.excerpt))
        return replace(self, spared=self.spared.union(map(_with_recording, namesakes)))

    def with_paths(self, root: str, recordings: Iterable[tuple[str, str]]) -> "Removals":
        """Note where the recordings with removed footage lie, given as pairs of a path from `root` and a recording."""
        with_removed = self.recordings
        paths = {
            (key, self._first_recordings.get(recording, recording))
            for path, recording in set(recordings)
            if path and recording in with_removed
            for key in _path_keys(root, path)
        }
        return replace(self, paths=self.paths | paths)

    def with_copies(self, root: str, recordings: Iterable[tuple[str, str]]) -> "Removals":
        """Take a new file for the recording that lay at its path, since remuxing changes a file's bytes."""
        known = self.recordings
        copies = {
            (recording, first)
            for path, recording in set(recordings)
            if recording and recording not in known and (first := self.recording_once_at(root, path))
        }
        return replace(self, copies=self.copies | copies)

    def censored_splits(self, splits: str | None) -> str | None:
        """Return the text of `--splits` without the names of removed signers."""
        places = count(1)

        def censored(name: re.Match[str]) -> str:
            # Each gets a number, or two splits would seem to share a signer.
            place = next(places)
            return f"(removed {place})" if self.covers_signer(name[0]) else name[0]

        return splits and re.sub(r"(?<=[=+])[^,+]+", censored, splits)

    def _is_named_in(self, text: str) -> bool:
        """Say whether `text` is a removed id or name, or has such a name in it, as the pattern `amy/%` does."""
        words = [text, *re.findall(r"[^\W_]+", text), *re.split(r"[/%*]", text)]
        return self.covers_id(text) or any(map(self.covers_signer, words))

    def _censored_curation(self, curation: Curation) -> Curation:
        def censored(quoted: re.Match[str]) -> str:
            return f"'{_WITHHELD}'" if self._is_named_in(quoted[1].replace("''", "'")) else quoted[0]

        return replace(
            curation,
            sets=[_WITHHELD if self.covers_signer(name) else name for name in curation.sets],
            where=curation.where and re.sub(r"'((?:[^']|'')*)'", censored, curation.where),
            splits=self.censored_splits(curation.splits),
        )

    def censored(self, manifest: Manifest) -> Manifest:
        """Return the manifest without the removed names and ids that its options held."""
        settings = replace(manifest.settings, splits=self.censored_splits(manifest.settings.splits))
        return replace(manifest, settings=settings, curations=list(map(self._censored_curation, manifest.curations)))

    def save(self, folder: str, *, is_unfinished: bool = False) -> None:
        record: dict[str, object] = {"version": _VERSION, "is_unfinished": is_unfinished}
        for name in ("signers", "ids", "excerpts", "neighbours", "spared", "paths", "copies"):
            record[name] = sorted(getattr(self, name), key=str)
        write_record(storage.join(folder, REMOVED), record)

    @classmethod
    def read(cls, folder: str) -> "Removals":
        removals = read_record(storage.join(folder, REMOVED), cls, "restore it, or removed clips come back")
        if removals is None:
            return cls.of()
        return _upgraded(removals, folder) if removals.version < _VERSION and removals.excerpts else removals

    @classmethod
    def from_any(cls, folders: Iterable[str], parents: Iterable[Parent] = ()) -> "Removals":
        """Read those of the sets in `folders`, and of `parents` and all their ancestors that can be reached."""
        reached = (parent.location for parent, manifest in ancestors(parents) if manifest)
        return reduce(cls.__or__, map(cls.read, dict.fromkeys([*folders, *reached])), cls.of())


def recordings_of(clips: Iterable[Entry | Lost]) -> Iterator[tuple[str, str]]:
    """Yield the path and the recording of each of a set's clips."""
    for clip in clips:
        yield clip.source if isinstance(clip, Lost) else clip.path, clip.excerpt.recording


def _upgraded(removals: Removals, folder: str) -> Removals:
    """Version 1 records neither neighbours nor paths, so they are taken from the clips that the set still has."""
    if (manifest := find_manifest(folder)) is None:
        return removals
    clips: list[Entry | Lost] = [*read_lost(folder, manifest)]
    for index in read_indexes(folder, manifest.shards):
        clips += read_entries(folder, index)
    kept = [clip for clip in clips if not removals.names(clip)]
    return removals.with_neighbours(kept).with_paths(manifest.source_root, recordings_of(clips))
