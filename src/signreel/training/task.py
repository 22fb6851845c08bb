"""What `train`, `evaluate` and `transcribe` need of a task."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from signreel.sets.loading import Clips
from signreel.sets.run_record import RunRecord
from signreel.training.course import Experiment
from signreel.training.machine import DistributedContext
from signreel.training.recipe import TrainingConfig
from signreel.vision.boxes import Box


@dataclass(frozen=True)
class Prediction:
    """What a run makes of one clip."""

    text: str
    by_round: list[str] = field(default_factory=list)  # with no language model, after each number of zooms
    boxes: list[Box] = field(default_factory=list)  # each round's view
    heatmaps: dict[str, np.ndarray] = field(
        default_factory=dict
    )  # (T, h, w) maps of the last box, if they were asked for


class Task(ABC):
    """Made from the user's options, before RUN is touched: whatever can be refused early is."""

    config: TrainingConfig
    metric: str
    notes: list[str]
    scenes: list[str]  # the hashes of backgrounds that training mixes in

    @abstractmethod
    def check(self, experiment: Experiment) -> None:
        """Raises UsageError if it could not be trained on, and adds to `notes`."""

    @abstractmethod
    def fit(self, experiment: Experiment, record: RunRecord) -> RunRecord:
        """Train, put the weights in RUN, and return the record with its rounds."""


class Predictor(ABC):
    """A finished run, ready to be given clips."""

    def __init__(self, run: str, record: RunRecord, context: DistributedContext) -> None:
        self.run, self.record, self.context = run, record, context

    def check(self, clips: Clips) -> None:  # noqa: B027  # most need nothing but the set
        """Raises UsageError if `predict` could not finish."""

    @abstractmethod
    def predict(self, clips: Clips, with_heatmaps: Collection[int] = ()) -> list[Prediction]:
        """For each clip in order. Those at the `with_heatmaps` positions get their `heatmaps`."""
