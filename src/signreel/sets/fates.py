"""lost.json and rejects.csv: the clips that were planned for a set, and were rejected."""

import csv
import io
from collections.abc import Iterable
from dataclasses import dataclass, replace

from signreel import storage
from signreel.sets.excerpts import UNKNOWN_EXCERPT, Excerpt
from signreel.sets.folder import REJECTS
from signreel.sets.manifest import Manifest
from signreel.storage.records import read_record, write_record
from signreel.vision.boxes import Size

LOST = "lost.json"

_REJECT_COLUMNS = ("id", "source", "reason", "detail")
# A spreadsheet would run a cell that starts with one of these. An apostrophe goes in front, and reading drops it.
_NEEDS_APOSTROPHE = ("=", "+", "-", "@", "\t", "\r", "'")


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
