"""The first stage of `recrop` opens a clip's original, and copies columns from its row in the parent set.

`recrop` cuts a new view, which is the stored region of the picture, from the clips of an existing set, its parent.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import cv2

from signreel.datasets.originals import stored_row
from signreel.errors import ClipRejected, Reason
from signreel.media.frames import NOT_THE_ORIGINAL, Footage, Span
from signreel.sets.columns import Column, Doubt, Row
from signreel.sets.kinds.pictures import pictures_in
from signreel.stages.base import FOOTAGE, INPUTS, RECORD, Results, StageClip
from signreel.stages.decode import Decode, is_as_stored, open_footage
from signreel.vision.boxes import as_box
from signreel.vision.views import View

# This input says where the parent's row is. Only inputs that are named after a stage go into a row's key, so this one
# does not.
ADDRESS = "address"

_ROUNDING_SECONDS = 0.0006
_SAME_PICTURE_LEVELS = 4  # in grey levels; JPEG alone changes a picture by about 2


@dataclass(eq=False, kw_only=True)
class Inherit(Decode):
    """Gives the `inherited` columns of the set `parent`, provided that the original is still the same.

    Its input is the key of the parent's row.
    """

    parent: str = field(repr=False)
    inherited: list[Column] = field(repr=False)
    # This is set if an early release made the parent, whose hashes of spans and of truncated clips cannot be
    # reproduced. Such a clip is found by its stored times, and recognised by its pictures.
    is_early: bool
    # If this is set, a row may have only some of its span's frames. The key of the parent's row covers which.
    is_trimmed: bool = field(default=False, repr=False)
    # The inherited columns were made from these columns of the corpus, such as the label. If one of these changes for a
    # clip, this stage runs again for that clip.
    reads: Sequence[str] = field(default=(), repr=False)

    name = "inherit"
    version = 1
    doubts = tuple(Doubt)

    def __post_init__(self) -> None:
        self.writes = [FOOTAGE, *self.inherited]

    @property
    def checked_columns(self) -> list[Column]:
        """No columns are checked, since the parent's values are already in their stored form."""
        return []

    def process(self, clip: StageClip) -> Iterator[Results]:
        record = clip[RECORD]
        address = clip[INPUTS][ADDRESS]
        names = [column.name for column in self.inherited]
        row = stored_row(self.parent, address, [*names, "doubts"])

        stored_span = _span_of(row["times"])
        compares_pictures = self.is_early and bool(record.start or record.end or row["truncated"])
        if compares_pictures and not self.fps:
            record = replace(record, start=stored_span.start, end=stored_span.end)
        size = (row["width"], row["height"])
        kept = stored_span if self.is_trimmed else None
        footage = clip[INPUTS].get(FOOTAGE) or open_footage(clip, self.root, record, self.fps, size, kept)
        yield {FOOTAGE: footage, **row}

        # The other stages have read the footage by now, so it can be compared with the parent's.
        if not footage.times or not footage.reader.is_whole or is_as_stored(footage, row):
            return
        if not (compares_pictures and _shows(footage, stored_row(self.parent, address))):
            raise ClipRejected(Reason.CHANGED, NOT_THE_ORIGINAL)


def _span_of(times: Sequence[float]) -> Span:
    """Return the span that holds just the frames at `times`."""
    return Span(max(times[0] - _ROUNDING_SECONDS, 0), times[-1] + _ROUNDING_SECONDS)


def _shows(footage: Footage, row: Row) -> bool:
    """Say whether cutting the row's view from the footage gives the row's frames, as nearly as JPEG allows."""
    from signreel.vision.cutting import view_of

    stored = pictures_in(row["frames"])
    if len(footage.times) != len(stored):
        return False
    view = View(as_box(row["view_box"]), as_box(row["content_box"]), stored.size)
    for frame, old_picture in zip(footage, stored.stream(), strict=True):
        new_picture = view_of(frame.region(view.content), view)
        if cv2.absdiff(new_picture, old_picture).mean() >= _SAME_PICTURE_LEVELS:
            return False
    return True
