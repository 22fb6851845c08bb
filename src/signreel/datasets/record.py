"""What every corpus reader yields."""

import gc
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal

from signreel.media.video import without_video_extension
from signreel.sets.excerpts import UNKNOWN_EXCERPT, Excerpt
from signreel.sets.fates import Lost
from signreel.sets.manifest import Curation, Parent
from signreel.vision.boxes import Box, Size, as_box, whole_frame
from signreel.wording import visible

_EXTRA_ENCODER = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=str)
CORNERS = ("x0", "y0", "x1", "y1")
_LARGEST_SHARE = 1.5  # a detector's box may pass the frame's edge, and no box of pixels is so small
_MOST_EXACT_FLOAT = 2**53
_OTHER_SPACES = re.compile(r"[\xa0\u2000-\u200a\u202f\u205f]")  # such as the no-break space


@dataclass(slots=True, unsafe_hash=True)
class ClipRecord:
    """Only the readers change one. It is not frozen, since a million copies at each step would take seconds."""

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
    pad: float = 0  # how much of each end of the span is only context
    box: Box | None = None  # around the signer: in pixels, or as shares of the frame if it is that small

    @property
    def seconds(self) -> float:
        """Infinite if only its media can tell."""
        return math.inf if self.end is None else max(self.end - (self.start or 0), 0)

    def region(self, frame_size: Size) -> Box:
        """Where the signer is, in pixels."""
        if not self.box:
            return whole_frame(frame_size)
        scale = frame_size * 2 if max(self.box) <= _LARGEST_SHARE else (1,) * 4
        return as_box(side * factor for side, factor in zip(self.box, scale, strict=True))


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
    is_shifted: bool = False  # whether its reader has applied `--shift` itself, to the spans that need it
    first_layout: str = ""  # if the clips come from a set, the layout that the first set in its line was read as
    parents: list[Parent] = field(default_factory=list)  # the sets that the clips come from

    def __post_init__(self) -> None:
        if self.parent and not self.parents:
            object.__setattr__(self, "parents", [self.parent, *self.merged])


@contextmanager
def uncollected() -> Iterator[None]:
    """While a million records are made, Python would search them all for cycles again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def as_extra(columns: Mapping[str, object]) -> str:
    """Return the columns as JSON. That has no NaN and no infinity, so those become null."""
    text = _EXTRA_ENCODER.encode(columns) if columns else "{}"
    if "NaN" in text or "Infinity" in text:
        return _EXTRA_ENCODER.encode(json.loads(text, parse_constant=lambda _: None))
    return text


def cell_text(cell: object, column: str) -> str:
    """Return a value of JSON or Parquet as the text that a spreadsheet would show. Raises ValueError if it has none.

    pandas writes NaN for an empty cell, and then 1.0 for each 1 in that column. A label may be a list of its words.
    """
    match cell:
        case str():
            return cell.strip()
        case None:
            return ""
        case float() | Decimal() if math.isnan(cell):
            return ""
        case float() | Decimal() if math.fabs(cell) < _MOST_EXACT_FLOAT and cell == int(cell):
            return str(int(cell))
        case bytes():
            return cell.decode().strip()
        case list() if column == "label" or len(cell) < 2:
            return " ".join(filter(None, (cell_text(part, "label's part") for part in cell)))
        case list() | tuple() | dict():
            raise ValueError(f"the {column} must be one text or number, not {_EXTRA_ENCODER.encode(cell)[:80]}")
    return str(cell)


def as_name(text: str) -> str:
    """Return a label, a signer or a split in the one form that all of its look-alikes share."""
    return composed(_OTHER_SPACES.sub(" ", visible(text)).strip())


def span_id(path: str, start: float | None, end: float | None) -> str:
    name = without_video_extension(path)
    return name if not start and end is None else f"{name}@{start or 0:.10g}-" + ("" if end is None else f"{end:.10g}")


def number_repeats(clips: list[ClipRecord]) -> list[ClipRecord]:
    """The second clip with an id becomes `id#2`."""
    seen = Counter[str]()
    for clip in clips:
        seen[clip.id] += 1
        if seen[clip.id] > 1:
            clip.id = f"{clip.id}#{seen[clip.id]}"
    return clips


def signer_box(row: Mapping[str, object]) -> Box | None:
    """From a row's x0, y0, x1 and y1, if it has them. Raises ValueError if they are no box."""
    cells = ["" if row.get(name) is None else str(row[name]) for name in CORNERS]
    if set(cells) <= {"", "nan"}:
        return None
    with suppress(ValueError):
        x0, y0, x1, y1 = box = as_box(float(cell.replace(",", ".")) for cell in cells)
        if x0 < x1 and y0 < y1 and all(map(math.isfinite, box)):
            return box
    raise ValueError(f"x0, y0, x1, y1 must be the signer's left, top, right and bottom, not {', '.join(cells)[:80]!r}")


def box_in(extra: str) -> Box | None:
    """The box stays in `extra`, which is how it reaches the sets that are made from a set."""
    with suppress(ValueError):
        return signer_box(json.loads(extra)) if '"x0"' in extra else None
    return None


def composed(text: str) -> str:
    """macOS writes "ë" as two characters. Left so, one id, signer or label would count as two."""
    return unicodedata.normalize("NFC", text)


def id_matcher(ids: Collection[str]) -> Callable[[str], str]:
    """From an id that a user gave to the one of `ids` that it means, if any.

    An older set's ids may be decomposed, and an id that was pasted may bring invisible characters along.
    """
    spellings = {composed(clip_id): clip_id for clip_id in ids}
    look_alikes = {as_name(clip_id): clip_id for clip_id in ids}

    def match(given: str) -> str:
        if given in ids:
            return given
        return spellings.get(composed(given)) or look_alikes.get(as_name(given), given)

    return match


def printable(name: str) -> str:
    """A file name as valid text: bytes that are not UTF-8 are spelled out as `\\xe9`."""
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def as_on_disk(name: str) -> str:
    """Undoes `printable`."""
    return re.sub(r"\\x([89a-f][0-9a-f])", lambda spelled: chr(0xDC00 + int(spelled[1], 16)), name)
