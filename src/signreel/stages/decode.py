"""The first stage: opens a clip's original, or for `recrop` its row in the parent set as well."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import cv2

from signreel.datasets.originals import open_record, stored_row
from signreel.datasets.record import printable
from signreel.errors import ClipRejected, Reason
from signreel.media.frames import DECODING, NOT_THE_ORIGINAL, Footage, Opening, Reader
from signreel.sets.columns import COLUMNS, Column, Doubt, Row, pictures_in
from signreel.stages.base import BaseStage, ClipWork, Results, raised
from signreel.vision.boxes import as_box
from signreel.vision.views import View

ADDRESS = "address"  # the input that says where the parent's row is; it is no stage's name, and so in no key

_ROUNDING_SECONDS = 0.0006
_SAME_PICTURE_LEVELS = 4  # JPEG alone makes about 2


@dataclass(eq=False)
class Decode(BaseStage):
    root: str = field(repr=False)  # a corpus that has moved is the same one
    fps: float | None
    has_scene: bool = False  # whether SOURCE is a set with swapped backgrounds

    name, version, result = "decode", 1, "footage"
    activity = DECODING
    doubts: ClassVar[Sequence[Doubt]] = Doubt.TRUNCATED, Doubt.DAMAGED

    def __post_init__(self) -> None:
        self.fps = self.fps and float(self.fps)
        self.writes = ["source", "width", "height", "num_frames", "times", "truncated", *["scene"] * self.has_scene]

    def open(self, work: ClipWork) -> Reader:
        reader = open_record(self.root, work.record, self.fps, work.playback)
        return Opening(reader, work.frame_limit) if work.frame_limit else reader

    def run(self, work: ClipWork) -> Results:
        return {"footage": Footage(self.open(work), work.stopwatch)}

    def write(self, work: ClipWork) -> Row:
        footage: Footage = work.need("footage")
        if not footage.times:
            footage.read_through()
        reader, (width, height) = footage.reader, footage.size
        stored = reader.span.as_stored(reader.footage_end)
        span = {"start": stored.start, "end": stored.end, "frame_rate": reader.frame_rate}
        return {
            "source": {"path": printable(work.record.path), **span, "sha256": reader.sha256},
            "width": width,
            "height": height,
            "num_frames": len(footage.times),
            "times": footage.times,
            "truncated": reader.truncated,
            "doubts": raised({Doubt.TRUNCATED: reader.truncated, Doubt.DAMAGED: reader.damaged}),
            **({"scene": reader.studio and reader.studio.scene} if self.has_scene else {}),
        }


def is_as_stored(footage: Footage, row: Row) -> bool:
    return (len(footage.times), footage.reader.sha256) == (row["num_frames"], row["source"]["sha256"])


def _shows(footage: Footage, row: Row) -> bool:
    from signreel.vision.cutting import view_of

    stored = pictures_in(row["frames"])
    view = View(as_box(row["view_box"]), as_box(row["content_box"]), stored.size)
    pairs = zip(footage, stored.stream(), strict=True)
    changes = (cv2.absdiff(view_of(new.region(view.content), view), old) for new, old in pairs)
    return len(footage.times) == len(stored) and all(change.mean() < _SAME_PICTURE_LEVELS for change in changes)


@dataclass(eq=False, kw_only=True)
class Inherit(Decode):
    """Takes columns from the parent set, provided that the original is still the same. Its input is the row's key."""

    parent: str = field(repr=False)
    inherited: list[Column] = field(repr=False)
    # Releases up to 0.3.0 hashed whichever packets a span's decoder read, took rounded times at their word, and
    # stopped at damage. Their spans are found by their stored times, and recognised by their pictures.
    is_early: bool
    # The table's columns that inherited columns were made from. A row whose label has changed is inherited again.
    reads: Sequence[str] = field(default=(), repr=False)

    name, version = "inherit", 1
    doubts = tuple(Doubt)

    def __post_init__(self) -> None:
        self.writes = [column.name for column in self.inherited]

    @property
    def columns(self) -> list[Column]:
        return self.inherited

    def _goes_by_pictures(self, work: ClipWork, old: Row) -> bool:
        return self.is_early and (bool(work.record.start or work.record.end) or old["truncated"])

    def run(self, work: ClipWork) -> Results:
        old = stored_row(self.parent, work.inputs[ADDRESS], [*self.writes, "doubts"])
        if self._goes_by_pictures(work, old) and not self.fps:
            start, end = max(old["times"][0] - _ROUNDING_SECONDS, 0), old["times"][-1] + _ROUNDING_SECONDS
            work = replace(work, record=replace(work.record, start=start, end=end))
        restored = {"landmarks": COLUMNS["landmarks"].decode(old["landmarks"])} if "landmarks" in old else {}
        footage = Footage(self.open(work), work.stopwatch, size=(old["width"], old["height"]))
        return {"footage": footage, "row": old, **restored}

    def write(self, work: ClipWork) -> Row:
        footage: Footage = work.need("footage")
        if footage.times and not work.frame_limit and not is_as_stored(footage, work.row):
            may_show = self._goes_by_pictures(work, work.row)
            if not (may_show and _shows(footage, stored_row(self.parent, work.inputs[ADDRESS]))):
                raise ClipRejected(Reason.CHANGED, NOT_THE_ORIGINAL)
        return {}
