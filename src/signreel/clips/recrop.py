"""`recrop`'s worker: cuts new views from a clip's original, and keeps the rest of its row."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2

from signreel.clips.cropping import encode_frames
from signreel.clips.task import Given, Tasks
from signreel.clips.work import Work
from signreel.clips.worker import Worker
from signreel.datasets.originals import open_record, stored_row
from signreel.errors import ClipRejected, Reason
from signreel.media.frames import Footage, Frame, Reader
from signreel.media.images import decode_image, image_size
from signreel.sets.columns import Row
from signreel.sets.manifest import read_manifest
from signreel.vision.boxes import Size, as_box, extent, long_side, on_pixels, scaled
from signreel.vision.cutting import view_of
from signreel.vision.views import View

_CHANGED = "its original is no longer the one that the set was made from"
_ROUNDING_SECONDS = 0.0006
_SAME_PICTURE_LEVELS = 4  # JPEG alone makes about 2


def _of_size(footage: Footage, size: Size) -> Iterator[Frame]:
    for frame in footage:
        if frame.size != size:
            raise ClipRejected(Reason.CHANGED, _CHANGED)
        yield frame


def _shows(footage: Footage, row: Row) -> bool:
    view = View(as_box(row["view_box"]), as_box(row["content_box"]), image_size(row["frames"][0]["bytes"]))
    pairs = zip(footage, row["frames"], strict=True)
    changes = (cv2.absdiff(view_of(new.region(view.content), view), decode_image(old["bytes"])) for new, old in pairs)
    return all(change.mean() < _SAME_PICTURE_LEVELS for change in changes)


class Recropper(Worker):
    def __init__(self, work: Work) -> None:
        super().__init__(work)
        # These hashed whichever packets a span's decoder read, took rounded times at their word, and stopped at damage.
        self._is_early = read_manifest(work.folders["set"]).versions["signreel"] in ("0.1.0", "0.2.0", "0.3.0")

    def _view(self, given: Given, frame_size: Size) -> View:
        box, side = on_pixels(as_box(given["box"])), self.settings.size
        size = scaled((round(extent(box)[0]), round(extent(box)[1])), side / long_side(box))
        # The released program stretches every zoom to a square.
        return View.of(box, (side, side) if self.settings.preset == "released" else size, frame_size)

    def rows(self, reader: Reader, tasks: Tasks) -> Sequence[Row]:
        givens, record = [task.given or {} for task in tasks], tasks[0].record
        old = stored_row(self.work.folders["set"], givens[0]["row"][0])
        goes_by_pictures = self._is_early and (bool(record.start or record.end) or old["truncated"])
        if goes_by_pictures and reader.is_whole and not self.settings.fps:
            start, end = max(old["times"][0] - _ROUNDING_SECONDS, 0), old["times"][-1] + _ROUNDING_SECONDS
            reader = open_record(self.work.root, replace(record, start=start, end=end), None)
        footage, size, rows = Footage(reader), (old["width"], old["height"]), list[Row]()
        for view in (self._view(given, size) for given in givens):
            frames = encode_frames(_of_size(footage, size), view, self.settings)
            rows.append({**old, "view_box": view.box, "content_box": view.content, "frames": frames})
        if reader.is_whole and not (
            len(frames) == old["num_frames"]
            and (reader.sha256 == old["source"]["sha256"] or (goes_by_pictures and _shows(footage, old)))
        ):
            raise ClipRejected(Reason.CHANGED, _CHANGED)
        return rows
