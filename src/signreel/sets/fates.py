"""Record the clips that were planned for a set and then rejected: for signreel in lost.json, for people in a table."""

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

# A spreadsheet would run a cell that starts with one of these as a formula, or drop its apostrophe.
_NEEDS_APOSTROPHE = ("=", "+", "-", "@", "\t", "\r", "'")


@dataclass(frozen=True, slots=True)
class Lost:
    """A lost clip was rejected by this set or by one of its ancestors. It keeps its label, so a score can count it."""

    id: str
    split: str
    label: str | None  # None if the set did not record it
    signer: str | None
    source: str = ""
    reason: str | None = None  # None if an ancestor rejected the clip
    detail: str = ""
    key: str = ""  # stands for all that decided the rejection; a rerun with the same key does not try again
    frame_size: Size | None = None  # given if all that the clip lacks is a fallback face box
    excerpt: Excerpt = UNKNOWN_EXCERPT


def rejected(lost: Iterable[Lost]) -> list[Lost]:
    """Return the lost clips that this set rejected itself."""
    return [clip for clip in lost if clip.reason]


def _harmless(cell: str) -> str:
    return f"'{cell}" if cell.startswith(_NEEDS_APOSTROPHE) else cell


def as_csv(rows: Iterable[Iterable[str]]) -> bytes:
    """Return a CSV file that is safe to open in a spreadsheet, with an apostrophe before any cell like a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_harmless, row) for row in rows)
    return text.getvalue().encode()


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
    """Read the lost clips that have labels, without their reasons, as a score or a child of this set takes them."""
    return [
        Lost(clip.id, clip.split, clip.label, clip.signer, excerpt=clip.excerpt)
        for clip in read_lost(folder, manifest)
        if clip.label is not None
    ]
