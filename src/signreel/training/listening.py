"""Opens a finished run, of either task."""

from signreel.sets.run_record import RunRecord
from signreel.training.continuous.listener import ContinuousPredictor
from signreel.training.fingerspelling.listener import FingerspellingPredictor
from signreel.training.fingerspelling.zooming import RecropRunner
from signreel.training.machine import DistributedContext
from signreel.training.task import Predictor


def load_predictor(run: str, record: RunRecord, context: DistributedContext, recrop: RecropRunner) -> Predictor:
    if record.task == "continuous":
        return ContinuousPredictor(run, record, context)
    return FingerspellingPredictor(run, record, context, recrop)
