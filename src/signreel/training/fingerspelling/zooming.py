"""One zoom: from a model's attention to new sets, cut from the originals."""

import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from signreel import storage
from signreel.datasets.originals import find_originals
from signreel.errors import SignreelError
from signreel.options import KeepOptions, RunOptions, ZoomOptions
from signreel.pipeline.recrop import check_can_recrop, recropping
from signreel.sets.columns import DEFAULT_PARTS, Row
from signreel.sets.folder import WORK_FOLDER
from signreel.sets.loading import Clips
from signreel.sets.ownership import Locked, locked
from signreel.sets.removals import Removals
from signreel.sets.run_record import TEMPORARY_CROPS, work_folder
from signreel.sets.shards import read_row
from signreel.storage.records import digest
from signreel.training.fingerspelling.config import FingerspellingConfig
from signreel.training.recognizer import ModelOutput
from signreel.training.splits import Example, check_has_column
from signreel.transforms.runners import choose_runner
from signreel.vision.boxes import Box
from signreel.vision.framing import frame_hand
from signreel.vision.landmarks.points import HANDS
from signreel.vision.zoom import zoom_centre, zoomed

_HAND_MARGIN = 1.2  # times a crop, which has a margin already
_HAND_FIELDS = [f"crops.{hand}.{field}" for hand in HANDS for field in ("boxes", "found")]  # and not their pictures


def attention_box(output: ModelOutput, view_box: Box, ratio: float, config: FingerspellingConfig) -> Box:
    assert output.attention is not None
    return zoomed(view_box, zoom_centre(output.attention, ratio, released=config.preset == "released"), ratio)


def _hand_box(crops: Row) -> Box | None:
    """A square around the path of the hand that is up the most, if a hand was found."""
    seen = [crops[hand]["boxes"][crops[hand]["found"]] for hand in HANDS if any(crops[hand]["found"])]
    if not seen:
        return None
    tops = np.concatenate(seen)[:, 1]
    line = (np.quantile(tops, 0.1) + tops.max()) / 2  # lower down, a hand rests or is on its way
    return frame_hand(max((boxes[boxes[:, 1] <= line] for boxes in seen), key=len), _HAND_MARGIN)


def zoom_boxes(
    clips: Clips, examples: Sequence[Example], attended: Sequence[Box], zooms: int, config: FingerspellingConfig
) -> list[Box]:
    """Each example's next view after so many `zooms`: the box that was `attended` to, or at first its hand's."""
    if zooms or not config.zooms_on_hand:
        return list(attended)
    rows = (read_row(clips.folder, shard, at, _HAND_FIELDS) for shard in clips.shards for at in range(shard.clips))
    hands = [_hand_box(row["crops"]) for row in rows]
    return [hands[each.position] or box for each, box in zip(examples, attended, strict=True)]


def _can_keep(run: str, clips: Clips) -> bool:
    """Pictures of someone who was removed from a run must not come back into it."""
    if storage.is_local(run) and not os.access(run, os.W_OK):
        return False
    if not (removals := Removals.read(run)):
        return True
    return not any(removals.may_cover(row["id"], row["signer"]) for row in clips.columns("id", "signer"))


class RecropRunner:
    """Cuts each round's sets from the originals, through the pipeline of `signreel recrop`."""

    def __init__(self, options: ZoomOptions, *, keeps_crops: bool = False) -> None:
        self._source_roots, self._keeps_crops = options.source_root, keeps_crops
        self._options = RunOptions(
            workers=options.workers, max_rejects=0, beam_args=options.beam_args, overwrite=True, prune=True
        )
        self._runner = choose_runner(options.beam_args)
        self._runner.check_has_signreel()  # and a mistyped flag stops even a run that never crops

    @contextmanager
    def scratch(self, run: str, clips: Clips) -> Iterator[str]:
        """A folder for the crops of `clips`.

        Crops that are kept are sets like any other, so cropping again does only what has changed. While another
        process uses them, this one cuts its own.
        """
        with ExitStack() as stack:
            folder = None
            if self._keeps_crops and _can_keep(run, clips):
                kept = storage.join(work_folder(run), "evaluated", digest(clips.folder, clips.split))
                with suppress(Locked):
                    stack.enter_context(locked(kept))
                    folder = kept
            yield folder or stack.enter_context(self._temporary(run))

    @contextmanager
    def _temporary(self, run: str) -> Iterator[str]:
        """Other machines can reach RUN, but not this one's temporary folder."""
        if self._runner.kind == "local":
            with tempfile.TemporaryDirectory(prefix="signreel") as folder:
                yield storage.locate(folder)
            return
        try:
            yield (folder := storage.join(run, WORK_FOLDER, TEMPORARY_CROPS + uuid.uuid4().hex))
        finally:
            storage.remove_tree(folder)

    def check(self, clips: Clips, ids: set[str], run: str) -> None:
        """All that can be known before a model is trained: that the originals are there, and can be reached."""
        if not clips.manifest.settings.swap:  # `find_originals` has its own advice for such a set
            check_has_column(clips, "motion", "zooming needs")
        check_can_recrop(clips, find_originals(clips, self._source_roots, ids), self._options)
        self._runner.check_can_reach("RUN", [run])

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
