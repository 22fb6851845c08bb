"""The clips that a set does not hold. Each is in lost.json if it was rejected, or in removed.json if withdrawn."""

import csv
import hashlib
import io
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

from signreel import storage
from signreel.sets.folder import REJECTS
from signreel.sets.manifest import Manifest
from signreel.storage.records import read_record, write_record
from signreel.vision.boxes import Size

LOST = "lost.json"
REMOVED = "removed.json"

_REJECT_COLUMNS = ("id", "source", "reason", "detail")
# A spreadsheet would run a cell that starts with one of these. An apostrophe goes in front, and reading drops it.
_NEEDS_APOSTROPHE = ("=", "+", "-", "@", "\t", "\r", "'")

_Clip = TypeVar("_Clip", bound=Any)  # anything with an id and a signer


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
    return [Lost(c.id, c.split, c.label, c.signer) for c in read_lost(folder, manifest) if c.label is not None]


def _hashed(name: str) -> str:
    """The file travels with the set, and should not list who withdrew."""
    return hashlib.sha256(name.encode("utf-8", "surrogateescape")).hexdigest()


@dataclass(frozen=True)
class Removals:
    """The signers and clips that `signreel remove` took out, which no rerun may bring back."""

    signers: frozenset[str]
    ids: frozenset[str]

    @classmethod
    def of(cls, signers: Iterable[str] = (), ids: Iterable[str] = ()) -> "Removals":
        return cls(frozenset(map(_hashed, signers)), frozenset(map(_hashed, ids)))

    def __bool__(self) -> bool:
        return bool(self.signers or self.ids)

    def __or__(self, other: "Removals") -> "Removals":
        return Removals(self.signers | other.signers, self.ids | other.ids)

    def covers(self, clip_id: str, signer: str | None) -> bool:
        if signer is not None and self.signers and _hashed(signer) in self.signers:
            return True
        # Ids are composed now, but an older set removed them as they were on disk.
        forms = (clip_id, *(unicodedata.normalize(form, clip_id) for form in ("NFC", "NFD"))) if self.ids else ()
        return any(_hashed(form) in self.ids for form in forms)

    def spare(self, clips: Iterable[_Clip]) -> list[_Clip]:
        return [clip for clip in clips if not self.covers(clip.id, clip.signer)]

    def save(self, folder: str) -> None:
        write_record(storage.join(folder, REMOVED), {"signers": sorted(self.signers), "ids": sorted(self.ids)})

    @classmethod
    def read(cls, folder: str) -> "Removals":
        return read_record(storage.join(folder, REMOVED), cls, "restore it, or removed clips come back") or cls.of()

    @classmethod
    def from_any(cls, folders: Iterable[str]) -> "Removals":
        return reduce(cls.__or__, map(cls.read, folders), cls.of())
