"""Crop clips again from their original videos, through the pipeline of `signreel recrop`.

A model that zooms needs this, since each zoom is a closer crop of every clip. The crops are written as new sets.
"""

import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from signreel import storage
from signreel.datasets.originals import find_originals
from signreel.errors import SignreelError
from signreel.options import KeepOptions, RunOptions, ZoomOptions
from signreel.pipeline.recrop import check_can_recrop, recropping
from signreel.sets.folder import WORK_FOLDER
from signreel.sets.loading import Clips
from signreel.sets.ownership import Locked, locked
from signreel.sets.removals import Removals
from signreel.sets.run_record import TEMPORARY_CROPS, work_folder
from signreel.storage.records import digest
from signreel.training.splits import PIXEL_COLUMNS, check_has_column
from signreel.transforms.runners import choose_runner
from signreel.vision.boxes import Box


def _can_keep_crops(run: str, clips: Clips) -> bool:
    """Say whether crops of `clips` may stay in `run`. Pictures of someone who was removed must not come back."""
    if storage.is_local(run) and not os.access(run, os.W_OK):
        return False
    removals = Removals.read(run)
    if not removals:
        return True
    return not any(removals.may_cover(row["id"], row["signer"]) for row in clips.columns("id", "signer"))


class RecropRunner:
    """Makes new sets by cropping boxes out of a set's original videos, on the Beam runner that the flags choose.

    If it `keeps_crops`, a prediction's crops stay in the run for the next call.
    """

    def __init__(self, options: ZoomOptions, *, keeps_crops: bool = False) -> None:
        self._source_roots = options.source_root
        self._keeps_crops = keeps_crops
        self._options = RunOptions(
            workers=options.workers, max_rejects=0, beam_args=options.beam_args, overwrite=True, prune=True
        )
        self._runner = choose_runner(options.beam_args)
        self._runner.check_has_signreel()  # a mistyped flag stops even a run that never crops

    def check(self, clips: Clips, ids: set[str], run: str) -> None:
        """Raise UsageError unless the originals of the clips `ids` are there, and the runner can reach them."""
        if not clips.manifest.settings.swap:  # `find_originals` has its own advice for such a set
            check_has_column(clips, "motion", "zooming needs")
        check_can_recrop(clips, find_originals(clips, self._source_roots, ids), self._options)
        self._runner.check_can_reach("RUN", [run])

    def crop(self, clips: Clips, ids: list[str], boxes_by_out: Mapping[str, list[Box]], side: int | None) -> None:
        """Make a set in each folder of `boxes_by_out`, from its boxes, which are in the order of `ids`.

        A clip that cannot be cropped is an error. Otherwise different zooms would be trained and scored on different
        clips.
        """
        boxes_by_id = {out: dict(zip(ids, boxes, strict=True)) for out, boxes in boxes_by_out.items()}
        originals = find_originals(clips, self._source_roots, set(ids))
        keep = KeepOptions(keep=PIXEL_COLUMNS)
        summaries = recropping(clips, originals, boxes_by_id, self._options, size=side, keep=keep).execute()
        if not summaries:
            raise SignreelError("Beam built a job and did not run it, so there are no crops to go on with")
        rejects = [reject for summary in summaries for reject in summary.rejects]
        if rejects:
            raise SignreelError(f"{clips.folder} could not be cropped again: {rejects[0].id!r}: {rejects[0].detail}")

    @contextmanager
    def crops_folder(self, run: str, clips: Clips) -> Iterator[str]:
        """Yield a folder for the crops of `clips`.

        Crops that are kept are sets like any other, so cropping again does only what has changed. While another
        process has the kept crops locked, this process uses a temporary folder.
        """
        with ExitStack() as stack:
            if self._keeps_crops and _can_keep_crops(run, clips):
                folder = storage.join(work_folder(run), "evaluated", digest(clips.folder, clips.split))
                try:
                    stack.enter_context(locked(folder))
                except Locked:
                    folder = stack.enter_context(self._temporary_folder(run))
            else:
                folder = stack.enter_context(self._temporary_folder(run))
            yield folder

    @contextmanager
    def _temporary_folder(self, run: str) -> Iterator[str]:
        """Yield a folder that is then deleted. It is in `run` unless the runner is local, so workers can reach it."""
        if self._runner.kind == "local":
            with tempfile.TemporaryDirectory(prefix="signreel") as folder:
                yield storage.locate(folder)
            return
        folder = storage.join(run, WORK_FOLDER, TEMPORARY_CROPS + uuid.uuid4().hex)
        try:
            yield folder
        finally:
            storage.remove_tree(folder)
