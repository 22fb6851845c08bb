"""The clips that a set does not hold. Each is in lost.json if it was rejected, or in removed.json if withdrawn."""

import csv
import hashlib
import io
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, TypeVar

from signreel import storage
from signreel.sets.excerpts import UNKNOWN_EXCERPT, Excerpt, Timeline
from signreel.sets.folder import REJECTS
from signreel.sets.manifest import Manifest, Parent, ancestors
from signreel.storage.records import read_record, write_record
from signreel.vision.boxes import Size
from signreel.wording import folded

LOST = "lost.json"
REMOVED = "removed.json"

_REJECT_COLUMNS = ("id", "source", "reason", "detail")
# A spreadsheet would run a cell that starts with one of these. An apostrophe goes in front, and reading drops it.
_NEEDS_APOSTROPHE = ("=", "+", "-", "@", "\t", "\r", "'")

_Clip = TypeVar("_Clip", bound=Any)  # anything with an id, a signer and an excerpt


@dataclass(frozen=True, slots=True)
class Lost:
    """A rejected clip, with its label so that a score can count it."""

    id: str
    split: str
    label: str | None  # format 1 did not record it
    signer: str | None
    source: str = ""
    reason: str | None = None  # None if it was rejected on the way to the set's parent
    detail: str = ""
    key: str = ""  # of all that decided it; a rerun with the same does not try it again
    frame_size: Size | None = None  # if all that it lacks is a fallback face box
    excerpt: Excerpt = UNKNOWN_EXCERPT


def rejected(lost: Iterable[Lost]) -> list[Lost]:
    return [clip for clip in lost if clip.reason]


def as_csv(rows: Iterable[Iterable[str]]) -> bytes:
    writer = csv.writer(text := io.StringIO())
    writer.writerows([f"'{cell}" if cell.startswith(_NEEDS_APOSTROPHE) else cell for cell in row] for row in rows)
    return text.getvalue().encode()


def write_lost(folder: str, lost: list[Lost]) -> None:
    """rejects.csv shows people what lost.json records."""
    if lost:
        write_record(storage.join(folder, LOST), lost)
    else:
        storage.remove(storage.join(folder, LOST))
    rows = ([getattr(clip, name) for name in _REJECT_COLUMNS] for clip in rejected(lost))
    storage.write_bytes(storage.join(folder, REJECTS), as_csv([_REJECT_COLUMNS, *rows]))


def _with_reasons(folder: str, manifest: Manifest, lost: list[Lost]) -> list[Lost]:
    """Formats 1 and 2 have them only in rejects.csv. Format 1 says how many clips each split lost, but not which."""
    by_id = {clip.id: clip for clip in lost}
    splits = (name for name, counts in manifest.counts.splits.items() for _ in range(counts["rejected"]))
    with io.TextIOWrapper(storage.open_file(storage.join(folder, REJECTS)), "utf-8-sig", newline="") as text:
        for row, split in zip(csv.DictReader(text), splits, strict=False):
            clip_id, source, reason, detail = ((row.get(name) or "").removeprefix("'") for name in _REJECT_COLUMNS)
            clip = by_id.get(clip_id, Lost(clip_id, split, None, None))
            by_id[clip_id] = replace(clip, source=source, reason=reason, detail=detail)
    return list(by_id.values())


def read_lost(folder: str, manifest: Manifest) -> list[Lost]:
    lost = read_record(storage.join(folder, LOST), list[Lost], "delete it and make the set again") or []
    is_apart = manifest.format_version < 3 and storage.find(storage.join(folder, REJECTS))
    return _with_reasons(folder, manifest, lost) if is_apart else lost


def labelled_lost(folder: str, manifest: Manifest) -> list[Lost]:
    """As a score counts them, and as a set that is made from this one records them."""
    lost = (clip for clip in read_lost(folder, manifest) if clip.label is not None)
    return [Lost(c.id, c.split, c.label, c.signer, excerpt=c.excerpt) for c in lost]


def hashed(name: str) -> str:
    """For the files that travel with a set, and should not list who is not in it."""
    return hashlib.sha256(name.encode("utf-8", "surrogateescape")).hexdigest()


def _with_id(clip: Any) -> str:
    return hashed(f"{clip.id} {clip.excerpt.recording}")


def _with_span(excerpt: Excerpt) -> str:
    return hashed(f"{excerpt.recording} {excerpt.start:f} {excerpt.stop:f}")


@dataclass(frozen=True)
class Removals:
    """The signers and clips that `signreel remove` took out, which no rerun may bring back."""

    signers: frozenset[str]
    ids: frozenset[str]
    excerpts: frozenset[Excerpt] = frozenset()  # so that a clip does not return under another id, or span
    # Clips that were there, and were not named: one may overlap a removed clip, or in a merged set have its id.
    spared: frozenset[str] = frozenset()
    is_unfinished: bool = False  # whether the folder may still hold some of them

    @classmethod
    def of(cls, signers: Iterable[str] = (), ids: Iterable[str] = ()) -> "Removals":
        return cls(frozenset(hashed(folded(name)) for name in signers), frozenset(map(hashed, ids)))

    def __bool__(self) -> bool:
        return bool(self.signers or self.ids)

    def __or__(self, other: "Removals") -> "Removals":
        names = "signers", "ids", "excerpts", "spared"
        return Removals(*(getattr(self, name) | getattr(other, name) for name in names))

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline(self.excerpts)

    def covers_signer(self, signer: str | None) -> bool:
        # Releases up to 0.3.0 hashed a name as it was spelled.
        return bool(signer and self.signers) and any(
            hashed(f) in self.signers for f in (signer or "", folded(signer or ""))
        )

    def covers_id(self, clip_id: str) -> bool:
        # Ids are composed now, but an older set removed them as they were on disk.
        forms = (clip_id, *(unicodedata.normalize(form, clip_id) for form in ("NFC", "NFD"))) if self.ids else ()
        return any(hashed(form) in self.ids for form in forms)

    def may_cover(self, clip_id: str, signer: str | None) -> bool:
        """For a run, which knows no footage: a clip that names no signer may be a removed one's."""
        return (signer is None and bool(self.signers)) or self.covers_signer(signer) or self.covers_id(clip_id)

    def overlaps(self, excerpt: Excerpt) -> bool:
        return self._timeline.overlaps(excerpt)

    def covers(self, clip: Any) -> bool:
        return (
            self.covers_signer(clip.signer)
            or clip.excerpt in self.excerpts
            or (self.covers_id(clip.id) and _with_id(clip) not in self.spared)
            or (self.overlaps(clip.excerpt) and _with_span(clip.excerpt) not in self.spared)
        )

    def spare(self, clips: Iterable[_Clip]) -> list[_Clip]:
        return [clip for clip in clips if not self.covers(clip)] if self else list(clips)

    def sparing(self, kept: Collection[Any]) -> "Removals":
        """These removals, such that they cover none of `kept` for its id or its footage alone."""
        by_id = (_with_id(clip) for clip in kept if self.covers_id(clip.id))
        by_span = (_with_span(clip.excerpt) for clip in kept if self.overlaps(clip.excerpt))
        excerpts = self.excerpts.difference(clip.excerpt for clip in kept)
        return replace(self, excerpts=excerpts, spared=self.spared.union(by_id, by_span))

    def with_clips(self, gone: Collection[Any]) -> "Removals":
        """Their ids are kept too: the same clips may come back from a SOURCE that names no signers."""
        excerpts = frozenset(clip.excerpt for clip in gone if clip.excerpt.recording)
        more = self | replace(Removals.of(ids=(clip.id for clip in gone)), excerpts=excerpts)
        return replace(more, spared=more.spared.difference(map(_with_id, gone)))

    def save(self, folder: str, *, is_unfinished: bool = False) -> None:
        hashes = {name: sorted(getattr(self, name)) for name in ("signers", "ids", "spared")}
        excerpts = sorted(self.excerpts, key=lambda each: (each.recording, each.start, each.stop))
        write_record(storage.join(folder, REMOVED), {**hashes, "excerpts": excerpts, "is_unfinished": is_unfinished})

    @classmethod
    def read(cls, folder: str) -> "Removals":
        return read_record(storage.join(folder, REMOVED), cls, "restore it, or removed clips come back") or cls.of()

    @classmethod
    def from_any(cls, folders: Iterable[str], parents: Iterable[Parent] = ()) -> "Removals":
        """Of those sets, and of `parents` and all their ancestors that can be reached."""
        reached = (parent.location for parent, manifest in ancestors(parents) if manifest)
        return reduce(cls.__or__, map(cls.read, dict.fromkeys([*folders, *reached])), cls.of())
