"""Record the lost clips: those that were planned for a set, or for a set that it was made from, but were rejected.

They are written to lost.json, which signreel reads back. The set's own rejects also go in rejects.csv, for people.
"""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass

from signreel import storage
from signreel.sets import legacy
from signreel.sets.excerpts import UNKNOWN_EXCERPT, Excerpt
from signreel.sets.folder import REJECTS
from signreel.sets.manifest import Manifest
from signreel.storage.records import read_record, write_record
from signreel.vision.boxes import Size

LOST = "lost.json"
REJECT_COLUMNS = ("id", "source", "reason", "detail")

# If a cell starts with one of these, a spreadsheet runs it as a formula or, for an apostrophe, drops that character.
NEEDS_APOSTROPHE = ("=", "+", "-", "@", "\t", "\r", "'")


@dataclass(frozen=True, slots=True)
class Lost:
    """A clip that this set or one of its ancestors rejected. Its label is kept, so that scoring can still count it."""

    id: str
    split: str
    label: str | None  # None if the set did not record it
    signer: str | None
    source: str = ""
    reason: str | None = None  # None if an ancestor rejected the clip
    detail: str = ""
    key: str = ""  # a hash of the inputs and settings that led to the rejection; a rerun retries only if it changes
    frame_size: Size | None = None  # set only if no face was found, and a fallback face box would rescue the clip
    excerpt: Excerpt = UNKNOWN_EXCERPT  # which span of which recording the clip shows


def rejected(lost: Iterable[Lost]) -> list[Lost]:
    """Return the lost clips that this set rejected itself."""
    return [clip for clip in lost if clip.reason]


def escaped(cell: str) -> str:
    """Return a cell with an apostrophe before it, if a spreadsheet would otherwise take it for a formula."""
    return f"'{cell}" if cell.startswith(NEEDS_APOSTROPHE) else cell


def unescaped(cell: str) -> str:
    """Return the text that `escaped` made this cell of."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(NEEDS_APOSTROPHE) else cell


def plain_csv(rows: Iterable[Iterable[str]], delimiter: str = ",") -> str:
    """Return the text of a CSV file whose cells are exactly those given."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    return text.getvalue()


def as_csv(rows: Iterable[Iterable[str]]) -> bytes:
    """Return a CSV file that is safe to open in a spreadsheet: a cell that looks like a formula gets an apostrophe."""
    return plain_csv(map(escaped, row) for row in rows).encode()


def write_lost(folder: str, lost: list[Lost]) -> None:
    """Write a set's lost.json, and its rejects.csv."""
    if lost:
        write_record(storage.join(folder, LOST), lost)
    else:
        storage.remove(storage.join(folder, LOST))
    rows = [[getattr(clip, name) for name in REJECT_COLUMNS] for clip in rejected(lost)]
    storage.write_bytes(storage.join(folder, REJECTS), as_csv([REJECT_COLUMNS, *rows]))


def read_lost(folder: str, manifest: Manifest) -> list[Lost]:
    """Read the lost clips of the set in `folder`."""
    lost = read_record(storage.join(folder, LOST), list[Lost], "delete it and make the set again")
    return legacy.upgraded_lost(folder, manifest, lost or [])


def labelled_lost(folder: str, manifest: Manifest) -> list[Lost]:
    """Read the lost clips that have labels, for scoring or for a new set that is made from this one.

    Their reasons are left out, so that a new set does not count them as its own rejects.
    """
    return [
        Lost(clip.id, clip.split, clip.label, clip.signer, excerpt=clip.excerpt)
        for clip in read_lost(folder, manifest)
        if clip.label is not None
    ]
