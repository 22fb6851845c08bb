"""One zoom: from a model's attention to new sets, cut from the originals."""

import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from signreel import storage
from signreel.datasets.originals import find_originals
from signreel.errors import SignreelError
from signreel.options import KeepOptions, RunOptions, ZoomOptions
from signreel.pipeline.recrop import check_can_recrop, recropping
from signreel.sets.columns import DEFAULT_PARTS
from signreel.sets.folder import WORK_FOLDER
from signreel.sets.loading import Clips
from signreel.training.fingerspelling.config import FingerspellingConfig
from signreel.training.recognizer import ModelOutput
from signreel.training.splits import check_has_column
from signreel.transforms.runners import choose_runner
from signreel.vision.boxes import Box
from signreel.vision.zoom import zoom_centre, zoomed


def zoom_box(output: ModelOutput, view_box: Box, ratio: float, config: FingerspellingConfig) -> Box:
    assert output.attention is not None
    return zoomed(view_box, zoom_centre(output.attention, ratio, released=config.preset == "released"), ratio)


class RecropRunner:
    """Cuts each round's sets from the originals, through the pipeline of `signreel recrop`."""

    def __init__(self, options: ZoomOptions) -> None:
        self._source_roots = options.source_root
        self._options = RunOptions(
            workers=options.workers, max_rejects=0, beam_args=options.beam_args, overwrite=True, prune=True
        )
        self._runner = choose_runner(options.beam_args)
        self._runner.check_has_signreel()  # and a mistyped flag stops even a run that never crops

    @contextmanager
    def scratch(self, run: str) -> Iterator[str]:
        """A folder for crops. Other machines can reach RUN, but not this one's temporary folder."""
        if self._runner.kind == "local":
            with tempfile.TemporaryDirectory(prefix="signreel") as folder:
                yield storage.locate(folder)
            return
        try:
            yield (folder := storage.join(run, WORK_FOLDER, f"crops-{uuid.uuid4().hex}"))
        finally:
            storage.remove_tree(folder)

    def check(self, clips: Clips, ids: set[str], scratch: str) -> None:
        """All that can be known before a model is trained: that the originals are there, and can be reached."""
        if not clips.manifest.settings.swap:  # `find_originals` has its own advice for such a set
            check_has_column(clips, "motion", "zooming needs")
        check_can_recrop(clips, find_originals(clips, self._source_roots, ids), self._options)
        self._runner.check_can_reach("RUN", [scratch])

    def crop(self, clips: Clips, ids: list[str], boxes_by_out: Mapping[str, list[Box]], side: int | None) -> None:
        """Every clip of `ids` must come through, or rounds and scores would be of different clips."""
        boxes = {out: dict(zip(ids, its, strict=True)) for out, its in boxes_by_out.items()}
        originals = find_originals(clips, self._source_roots, set(ids))
        made = recropping(
            clips, originals, boxes, self._options, size=side, keep=KeepOptions(keep=DEFAULT_PARTS)
        ).execute()
        if not made:
            raise SignreelError("Beam built a job and did not run it, so there are no crops to go on with")
        if lost := next((clip for each in made for clip in each.rejects), None):
            raise SignreelError(f"{clips.folder} could not be cropped again: {lost.id!r}: {lost.detail}")
