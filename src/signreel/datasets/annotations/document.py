"""A document holds what an annotation file says, in the same form for ELAN files and for subtitles."""

import posixpath
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from signreel import storage
from signreel.datasets.record import composed
from signreel.errors import UsageError
from signreel.vision.boxes import Box
from signreel.wording import byte_size, visible

ONLY_TIER = ""  # the name of the one tier in a document that was read from subtitles

_LARGEST_FILE_BYTES = 50 * 10**6


class Annotation(NamedTuple):
    """An annotation is a text that belongs to a span of a recording."""

    start: float  # in seconds
    end: float  # in seconds
    text: str
    signer: str | None = None
    extra: Mapping[str, str] = {}  # what goes into its clip's `extra`
    box: Box | None = None  # where the signer is
    borrows_box: bool = False  # whether it has no box of its own, and has been given that of a neighbour
    fault: str = ""  # why it can make no clip, if it cannot


@dataclass
class Document:
    """A document has tiers, which are named layers of annotations, such as the glosses or the translation."""

    tiers: dict[str, list[Annotation]]
    # This maps each video's path, as the file gives it, to the second in that video that the annotations call time 0.
    videos: dict[str, float] = field(default_factory=dict)
    untimed: dict[str, int] = field(default_factory=dict)  # by tier, how many annotations have no usable times
    cameras: dict[str, str] = field(default_factory=dict)  # by tier, a pattern for its video's name, if that is known
    # These are the spans on the tiers that have no text at all. In `tiers`, such a tier is empty.
    textless: dict[str, list[Annotation]] = field(default_factory=dict)
    people: list[str] = field(default_factory=list)  # the tiers that `segment` wrote, one for each person


def check_size(location: str) -> None:
    """Raise UsageError if an annotation file is too large to be read into memory whole."""
    entry = storage.find(location)
    if entry and entry.size > _LARGEST_FILE_BYTES:
        raise UsageError(f"{location} has {byte_size(entry.size)}; the limit is {byte_size(_LARGEST_FILE_BYTES)}")


def file_stem(location: str) -> str:
    """Return an annotation file's name without its folder and its extension."""
    stem, _ = posixpath.splitext(posixpath.basename(location))
    return stem


def one_line(text: str) -> str:
    """Return `text` with single spaces between its words, its accents composed, and no invisible characters."""
    return composed(" ".join(visible(text).split()))


def texts_within(spans: Sequence[Annotation], parts: Sequence[Annotation]) -> list[str]:
    """Return one text for each of the `spans`, which joins in time order the `parts` with their midpoints in it."""
    in_order = sorted(((part.start + part.end) / 2, part.text) for part in parts)
    middles = [middle for middle, _ in in_order]
    texts = [text for _, text in in_order]
    joined_texts = []
    for span in spans:
        first = bisect_left(middles, span.start)
        stop = bisect_left(middles, span.end)
        joined_texts.append(" ".join(texts[first:stop]))
    return joined_texts
