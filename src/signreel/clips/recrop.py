"""`recrop`'s worker: cuts new views from a clip's original, and keeps the rest of its row."""

from collections.abc import Iterator, Sequence

from signreel.clips.cropping import encode_frames
from signreel.clips.originals import stored_row
from signreel.clips.task import Given, Tasks
from signreel.clips.worker import Worker
from signreel.errors import ClipRejected, Reason
from signreel.media.frames import Footage, Frame, Reader
from signreel.shards.schema import Row
from signreel.vision.boxes import Size, as_box, extent, long_side, on_pixels, scaled
from signreel.vision.views import View

_CHANGED = "its original is no longer the one that the set was made from"


def _of_size(footage: Footage, size: Size) -> Iterator[Frame]:
    for frame in footage:
        if frame.size != size:
            raise ClipRejected(Reason.CHANGED, _CHANGED)
        yield frame


class Recropper(Worker):
    def _view(self, given: Given, frame_size: Size) -> View:
        box, side = on_pixels(as_box(given["box"])), self.settings.size
        size = scaled((round(extent(box)[0]), round(extent(box)[1])), side / long_side(box))
        # The released program stretches every zoom to a square.
        return View.of(box, (side, side) if self.settings.preset == "released" else size, frame_size)

    def rows(self, reader: Reader, tasks: Tasks) -> Sequence[Row]:
        givens, footage = [task.given or {} for task in tasks], Footage(reader)
        old = stored_row(self.work.folders["set"], givens[0]["row"][0])
        size, rows = (old["width"], old["height"]), list[Row]()
        for view in (self._view(given, size) for given in givens):
            frames = encode_frames(_of_size(footage, size), view, self.settings)
            rows.append({**old, "view_box": view.box, "content_box": view.content, "frames": frames})
        is_same = (reader.sha256, len(frames)) == (old["source"]["sha256"], old["num_frames"])
        if not is_same and reader.is_whole:
            raise ClipRejected(Reason.CHANGED, _CHANGED)
        return rows
