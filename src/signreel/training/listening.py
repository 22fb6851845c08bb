"""Opens a finished run, of either task."""

from collections.abc import Sequence

from signreel import storage
from signreel.pipeline.options import RunOptions
from signreel.sets.run_record import RunRecord
from signreel.training.continuous.listener import GlossListener
from signreel.training.fingerspelling.listener import SpellingListener
from signreel.training.fingerspelling.zooming import Cropper
from signreel.training.machine import Machine
from signreel.training.task import Listener


def make_cropper(source_root: storage.Paths, workers: int | None, beam_args: Sequence[str]) -> Cropper:
    options = RunOptions(workers=workers, max_rejects=0, beam_args=beam_args, overwrite=True, prune=True)
    options.runner.check_has_signreel()  # and a mistyped flag stops even a run that never crops
    return Cropper(source_root, options)


def make_listener(run: str, record: RunRecord, machine: Machine, cropper: Cropper) -> Listener:
    if record.task == "continuous":
        return GlossListener(run, record, machine)
    return SpellingListener(run, record, machine, cropper)
