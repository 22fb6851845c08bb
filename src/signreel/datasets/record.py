"""What every corpus reader yields."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from signreel.sets.fates import UNKNOWN_EXCERPT, Excerpt, Lost
from signreel.sets.manifest import Curation, Parent


@dataclass(frozen=True, slots=True)
class ClipRecord:
    id: str
    split: str
    label: str
    path: str  # of the video or frame folder: from the corpus's root, absolute, or a URL
    stamp: str = ""  # changes when the media does; filled in later if the reader leaves it empty
    signer: str | None = None
    extra: str = "{}"
    start: float | None = None  # seconds
    end: float | None = None
    may_be_trimmed: bool = False  # whether the file may already have been cut to the span
    excerpt: Excerpt = UNKNOWN_EXCERPT  # known from the start only if it comes from a set
    line: int = field(default=0, compare=False)  # in its table, for messages


@dataclass(frozen=True)
class Draw:
    """splits.json: how `--splits` fell, so that a rerun with more clips moves none."""

    splits: str
    split_by: str
    groups: dict[str, str]  # the split of each signer, recording or clip, by its hash


@dataclass(frozen=True)
class Corpus:
    root: str
    clips: list[ClipRecord]
    layout: str = ""
    parent: Parent | None = None  # if SOURCE is a set
    passed_over: Counter[str] = field(default_factory=Counter)  # files that are no clip, by extension
    notes: list[str] = field(default_factory=list)  # what the user should know about it
    lost: list[Lost] = field(default_factory=list)  # rejected on the way to the parent
    draw: Draw | None = None
    merged: list[Parent] = field(default_factory=list)  # more parents
    curation: Curation | None = None

    @property
    def parents(self) -> list[Parent]:
        return [self.parent, *self.merged] if self.parent else []


def as_extra(columns: Mapping[str, object]) -> str:
    return json.dumps(columns, ensure_ascii=False, sort_keys=True, default=str) if columns else "{}"


def composed(text: str) -> str:
    """macOS writes "ë" as two characters. Left so, one id, signer or label would count as two."""
    return unicodedata.normalize("NFC", text)


def printable(name: str) -> str:
    """A file name as valid text: bytes that are not UTF-8 are spelled out as `\\xe9`."""
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def as_on_disk(name: str) -> str:
    """Undoes `printable`."""
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda spelled: chr(0xDC00 + int(spelled[1], 16)), name)
