"""removed.json: the signers and clips that `signreel remove` took out, which no rerun may bring back."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from signreel import storage
from signreel.errors import SignreelError

REMOVED = "removed.json"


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
