"""Every reader of input data returns a `Corpus` of `ClipRecord`s, which describe the clips but hold no frames.

SOURCE is the folder, table or corpus that the user names, and a span is a clip's stretch of time in its recording.
The functions here normalise a record's fields, so that all readers spell ids, names and boxes alike.
"""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from signreel import storage
from signreel.media.landmark_files.base import Assumptions, is_landmark_file
from signreel.media.video import without_media_extension
from signreel.sets.excerpts import UNKNOWN_EXCERPT, Excerpt
from signreel.sets.fates import Lost
from signreel.sets.kinds.annotations import TimedAnnotation
from signreel.sets.manifest import Curation, Parent
from signreel.vision.boxes import Box, Size, as_box, whole_frame
from signreel.wording import visible

CORNERS = ("x0", "y0", "x1", "y1")  # the columns in which a table gives a box

# If none of a box's coordinates exceeds this, they are read as fractions of the frame's size rather than as pixels.
# The limit is above 1 because a detector's box may reach past the frame's edge.
_LARGEST_SHARE = 1.5

_EXTRA_ENCODER = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=str)
_UNUSUAL_SPACE = re.compile(r"[\xa0\u2000-\u200a\u202f\u205f]")  # the no-break space and its kin
_SPELLED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")
_SURROGATE_OFFSET = 0xDC00  # Python holds a file name's byte that is not UTF-8 as this code point plus the byte


@dataclass(slots=True, unsafe_hash=True)
class ClipRecord:
    """A record says what one clip is called, how it is labelled, and where its footage lies.

    Only the readers change a record. It is not frozen, since a million copies at each step would take seconds.
    """

    id: str
    split: str
    label: str
    path: str  # the clip's original: relative to the corpus's root, absolute, or a URL
    stamp: str = ""  # a text that changes when the media does; `stamps.stamp` fills it in if the reader does not
    signer: str | None = None
    extra: str = "{}"  # the source's other columns, as a JSON object
    start: float | None = None  # in seconds; None is the recording's start
    end: float | None = None  # in seconds; None is the recording's end
    may_be_trimmed: bool = False  # whether the file may already have been cut to the span
    excerpt: Excerpt = UNKNOWN_EXCERPT  # the footage that the clip shows; a reader knows it only for a set's clips
    line: int = field(default=0, compare=False)  # the clip's line in its table, for messages
    pad: float = 0  # the seconds at each end of the span that are only context
    box: Box | None = None  # where the signer is, in pixels or in fractions of the frame's size
    annotations: tuple[TimedAnnotation, ...] | None = None  # those that overlap it; None if its source has no tiers
    assumptions: Assumptions | None = None  # for a landmark file, if the user or the corpus gave any

    @property
    def seconds(self) -> float:
        """The span's length in seconds, or infinity if it runs to the recording's end."""
        if self.end is None:
            return math.inf
        return max(self.end - (self.start or 0), 0)

    @property
    def has_span(self) -> bool:
        """Whether the clip has a start or an end, rather than being its whole recording."""
        return self.start is not None or self.end is not None

    def region(self, frame_size: Size) -> Box:
        """Return the box around the signer in pixels, or the whole frame if the source gives no box."""
        return signer_region(self.box, frame_size)


@dataclass(frozen=True)
class Draw:
    """The assignment of clips to splits that `--splits` made.

    A set keeps it in splits.json, so that a rerun with more clips moves no earlier clip to another split.
    """

    splits: str  # the value of `--splits`
    split_by: str  # the value of `--split-by`
    groups: dict[str, str]  # the split of each signer, recording or clip, by the hash of its name


@dataclass(frozen=True)
class Corpus:
    """A corpus holds the clips of one SOURCE, and what was learned about that SOURCE while they were listed."""

    root: str  # the folder in which the clips' relative paths start
    clips: list[ClipRecord]
    layout: str = ""  # the layout that SOURCE was read as, as a value of `--corpus`
    parents: list[Parent] = field(default_factory=list)  # the sets that the clips come from
    first_layout: str = ""  # if the clips come from a set, the layout of the source behind its earliest ancestor
    passed_over: Counter[str] = field(default_factory=Counter)  # the number of skipped files of each extension
    notes: list[str] = field(default_factory=list)  # remarks for the run's summary
    lost: list[Lost] = field(default_factory=list)  # the clips that the parents or their ancestors rejected
    draw: Draw | None = None  # the assignment that `--splits` made, if it was given
    curation: Curation | None = None  # what `curate` did, if that command made the corpus
    is_shifted: bool = False  # whether the reader has itself applied `--shift`, to the spans that need it

    @property
    def has_annotations(self) -> bool:
        """Whether the clips come with timed annotations."""
        return any(clip.annotations is not None for clip in self.clips)


def are_landmark_files(clips: Sequence[ClipRecord]) -> bool:
    """Say whether most of the clips are landmark files and not videos, going by those that are there if any are."""
    present = [clip for clip in clips if clip.stamp != storage.MISSING] or clips
    return sum(is_landmark_file(clip.path) for clip in present) > len(present) / 2


def as_extra(columns: Mapping[str, object]) -> str:
    """Return the columns as the JSON of a record's `extra`. JSON has no NaN and no infinity, so those become null."""
    text = _EXTRA_ENCODER.encode(columns) if columns else "{}"
    if "NaN" in text or "Infinity" in text:
        with_nulls = json.loads(text, parse_constant=lambda _: None)
        return _EXTRA_ENCODER.encode(with_nulls)
    return text


def span_id(path: str, start: float | None, end: float | None) -> str:
    """Return the id for a clip that has none: `talk` for all of `talk.mp4`, and `talk@1.5-3` for a span."""
    name = without_media_extension(path)
    if end is not None:
        return f"{name}@{start or 0:.10g}-{end:.10g}"
    return f"{name}@{start:.10g}-" if start else name


def suffix_repeated_ids(clips: list[ClipRecord]) -> list[ClipRecord]:
    """Rename the second clip that has some id to `<id>#2`, the third to `<id>#3` and so on, and return `clips`."""
    times_seen = Counter[str]()
    for clip in clips:
        times_seen[clip.id] += 1
        if times_seen[clip.id] > 1:
            clip.id = f"{clip.id}#{times_seen[clip.id]}"
    return clips


def signer_box(row: Mapping[str, object]) -> Box | None:
    """Return the box in a row's x0, y0, x1 and y1, or None if they are empty. Raise ValueError if they are invalid."""
    cells = ["" if row.get(corner) is None else str(row[corner]) for corner in CORNERS]
    if set(cells) <= {"", "nan"}:
        return None
    with suppress(ValueError):
        box = as_box(float(cell.replace(",", ".")) for cell in cells)
        x0, y0, x1, y1 = box
        if x0 < x1 and y0 < y1 and all(map(math.isfinite, box)):
            return box
    raise ValueError(f"x0, y0, x1, y1 must be the signer's left, top, right and bottom, not {', '.join(cells)[:80]!r}")


def signer_region(box: Box | None, frame_size: Size) -> Box:
    """Return a source's box around the signer in pixels, or the whole frame if there is no box."""
    if not box:
        return whole_frame(frame_size)
    if max(box) > _LARGEST_SHARE:
        return as_box(box)
    width, height = frame_size
    x0, y0, x1, y1 = box
    return as_box((x0 * width, y0 * height, x1 * width, y1 * height))


def box_in(extra: str) -> Box | None:
    """Return the signer's box from a clip's `extra`, which is how a set passes the box on to sets made from it."""
    if '"x0"' not in extra:
        return None
    try:
        return signer_box(json.loads(extra))
    except ValueError:
        return None


def composed(text: str) -> str:
    """Return `text` with its accents composed (NFC).

    macOS writes "ë" as two characters. Without this, one id, signer or label could count as two.
    """
    return unicodedata.normalize("NFC", text)


def as_name(text: str) -> str:
    """Return a label, a signer or a split in the one form that all of its look-alikes share."""
    with_plain_spaces = _UNUSUAL_SPACE.sub(" ", visible(text))
    return composed(with_plain_spaces.strip())


def id_matcher(ids: Collection[str]) -> Callable[[str], str]:
    """Return a function that turns an id as a user gave it into the one of `ids` that is meant.

    An older set's ids may have decomposed accents, and a pasted id may bring invisible characters along. If an id
    matches nothing, the function returns it unchanged.
    """
    by_composed_form = {composed(clip_id): clip_id for clip_id in ids}
    by_visible_form = {as_name(clip_id): clip_id for clip_id in ids}

    def match(given: str) -> str:
        if given in ids:
            return given
        return by_composed_form.get(composed(given)) or by_visible_form.get(as_name(given), given)

    return match


def printable(name: str) -> str:
    r"""Return a file name as valid text, in which a byte that is not UTF-8 is spelled out, as in `\xe9`."""
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def as_on_disk(name: str) -> str:
    """Return the file name that `printable` turned into `name`."""
    return _SPELLED_BYTE.sub(lambda spelled: chr(_SURROGATE_OFFSET + int(spelled[1], 16)), name)
