"""Opens a finished run, of either task."""

from collections.abc import Sequence

from signreel import storage
from signreel.pipeline.options import RunOptions
from signreel.sets.run_record import RunRecord
from signreel.training.continuous.listener import ContinuousPredictor
from signreel.training.fingerspelling.listener import FingerspellingPredictor
from signreel.training.fingerspelling.zooming import RecropRunner
from signreel.training.machine import DistributedContext
from signreel.training.task import Predictor


def make_recrop_runner(source_root: storage.Paths, workers: int | None, beam_args: Sequence[str]) -> RecropRunner:
    options = RunOptions(workers=workers, max_rejects=0, beam_args=beam_args, overwrite=True, prune=True)
    options.runner.check_has_signreel()  # and a mistyped flag stops even a run that never crops
    return RecropRunner(source_root, options)


def load_predictor(run: str, record: RunRecord, context: DistributedContext, recrop: RecropRunner) -> Predictor:
    if record.task == "continuous":
        return ContinuousPredictor(run, record, context)
    return FingerspellingPredictor(run, record, context, recrop)
