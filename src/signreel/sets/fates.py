"""lost.json: the labels of the clips that were rejected on the way to a set, so that a score can count them."""

import csv
import hashlib
import io
import json
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from signreel import storage
from signreel.errors import SignreelError
from signreel.sets.folder import REJECTS

LOST = "lost.json"

# A spreadsheet would run a cell that starts with one of these. An apostrophe goes in front, and reading drops it.
_NEEDS_APOSTROPHE = ("=", "+", "-", "@", "\t", "\r", "'")

REMOVED = "removed.json"


class Lost(NamedTuple):
    id: str
    split: str
    label: str
    signer: str | None


def write_lost(folder: str, clips: Iterable[Lost]) -> None:
    if listed := [clip._asdict() for clip in clips]:
        storage.write_bytes(storage.join(folder, LOST), json.dumps(listed, indent=1).encode())
    else:
        storage.remove(storage.join(folder, LOST))


def read_lost(folder: str) -> list[Lost]:
    if not storage.find(location := storage.join(folder, LOST)):
        return []
    try:
        return [Lost(**fields) for fields in json.loads(storage.read_bytes(location))]
    except (ValueError, TypeError) as error:
        raise SignreelError(f"{location} is damaged ({error}); make the set again") from error


class Reject(NamedTuple):
    id: str
    source: str
    reason: str
    detail: str


def write_rejects(folder: str, rejects: Iterable[Reject]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(Reject._fields)
    writer.writerows([f"'{cell}" if cell.startswith(_NEEDS_APOSTROPHE) else cell for cell in row] for row in rejects)
    storage.write_bytes(storage.join(folder, REJECTS), text.getvalue().encode())


def read_rejects(folder: str) -> Iterator[Reject]:
    with io.TextIOWrapper(storage.open_file(storage.join(folder, REJECTS)), "utf-8-sig", newline="") as text:
        for row in csv.DictReader(text):
            yield Reject(*((row.get(name) or "").removeprefix("'") for name in Reject._fields))


def _hashed(name: str) -> str:
    """The file travels with the set, and should not list who withdrew."""
    return hashlib.sha256(name.encode("utf-8", "surrogateescape")).hexdigest()


@dataclass(frozen=True)
class Removals:
    signers: frozenset[str] = frozenset()
    ids: frozenset[str] = frozenset()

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

    def save(self, folder: str) -> None:
        fields = {"signers": sorted(self.signers), "ids": sorted(self.ids)}
        storage.write_bytes(storage.join(folder, REMOVED), json.dumps(fields, indent=1).encode())

    @classmethod
    def read(cls, folder: str) -> "Removals":
        if not storage.find(location := storage.join(folder, REMOVED)):
            return cls()
        try:
            fields = json.loads(storage.read_bytes(location))
            return cls(frozenset(fields["signers"]), frozenset(fields["ids"]))
        except (ValueError, KeyError, TypeError) as error:
            raise SignreelError(f"{location} is damaged ({error}); restore it, or removed clips come back") from error

    @classmethod
    def from_any(cls, folders: Iterable[str]) -> "Removals":
        return reduce(cls.__or__, map(cls.read, folders), cls())
