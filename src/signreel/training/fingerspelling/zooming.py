"""One zoom: from a model's attention to new sets, cut from the originals."""

from collections.abc import Mapping
from dataclasses import dataclass

from signreel import storage
from signreel.datasets.originals import find_originals
from signreel.errors import SignreelError
from signreel.pipeline.options import RunOptions
from signreel.pipeline.recrop import check_can_recrop, recropping
from signreel.sets.loading import Clips, load
from signreel.training.fingerspelling.recipes import FingerspellingConfig
from signreel.training.recognizer import ModelOutput
from signreel.vision.boxes import Box
from signreel.vision.zoom import zoom_centre, zoomed


def zoom_box(output: ModelOutput, view_box: Box, ratio: float, config: FingerspellingConfig) -> Box:
    assert output.attention is not None
    return zoomed(view_box, zoom_centre(output.attention, ratio, released=config.preset == "released"), ratio)


@dataclass(frozen=True)
class RecropRunner:
    source_roots: storage.Paths
    options: RunOptions

    def check(self, clips: Clips, ids: set[str], scratch: str) -> None:
        """All that can be known before a model is trained: that the originals are there, and can be reached."""
        check_can_recrop(clips, find_originals(clips, self.source_roots, ids), self.options)
        self.options.runner.check_can_reach("RUN", [scratch])

    def crop(self, clips: Clips, ids: list[str], boxes_by_out: Mapping[str, list[Box]], side: int | None) -> None:
        """Every clip of `ids` must come through, or rounds and scores would be of different clips."""
        boxes = {out: dict(zip(ids, its, strict=True)) for out, its in boxes_by_out.items()}
        originals = find_originals(clips, self.source_roots, set(ids))
        made = recropping(clips, originals, boxes, side, self.options).make_sets()
        if not isinstance(made, list):
            raise SignreelError("Beam built a job and did not run it, so there are no crops to go on with")
        if failure := next((each.failure for each in made if each.failure), None):
            raise SignreelError(f"{clips.folder} could not be cropped again: {failure.rpartition('; ')[2]}")


def cropped(out: str, like: Clips) -> Clips:
    return load(out, like.split)
