"""A predictor turns clips into text with a trained model. `evaluate` and `transcribe` use every model through one.

A run is the folder that training wrote. A fingerspelling model reads a clip in rounds, each on a closer crop (a zoom).
"""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from signreel.sets.loading import Clips
from signreel.sets.run_record import RunRecord
from signreel.training.context import DistributedContext
from signreel.training.recropping import RecropRunner
from signreel.training.splits import PIXEL_COLUMNS, check_has_view, framing_notes
from signreel.training.vocabulary import Vocabulary
from signreel.vision.boxes import Box


@dataclass(frozen=True)
class Prediction:
    """A prediction is a run's text for one clip, with whatever can be shown of how the model came to it."""

    text: str
    # A model that spells also gives its text after each number of zooms, with no language model.
    by_round: list[str] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)  # the region that each round saw, in the original's pixels
    heatmaps: dict[str, np.ndarray] = field(default_factory=dict)  # each is (T, h, w), and lies over the last box
    # Each caption pairs a time, as a fraction of the clip's length, with the text that has been read by then.
    captions: list[tuple[float, str]] = field(default_factory=list)
    found_nobody: bool = False  # whether the model had nothing to read, so that the text is empty


class Predictor(ABC):
    """A subclass loads the run's weights and implements `predict`. The defaults suit a model that reads pixels."""

    keep: tuple[str, ...] = PIXEL_COLUMNS  # the columns that the model needs of a raw video, as values of --keep
    can_zoom = False  # whether the model can zoom, so that its last box can be compared with the hand's true box

    def __init__(self, run: str, record: RunRecord, context: DistributedContext, recrop: RecropRunner) -> None:
        self.run = run
        self.record = record
        self.context = context
        self.recrop = recrop
        self.vocabulary = Vocabulary(record.tokens, record.training_task.tokens)

    def check(self, clips: Clips) -> None:
        """Raise UsageError if `predict` could not finish on `clips`."""
        check_has_view(clips, self.record.settings, "this run's clips were")

    def notes(self, clips: Clips) -> list[str]:
        """Return notes on how `clips` differ from the clips that the run was trained on."""
        return framing_notes([clips], self.record.view_version, "this run's were")

    @abstractmethod
    def predict(self, clips: Clips, with_heatmaps: Collection[int] = ()) -> list[Prediction]:
        """Return a prediction for each clip, in order. The clips at the positions `with_heatmaps` get heat maps."""


def load_predictor(run: str, record: RunRecord, context: DistributedContext, recrop: RecropRunner) -> Predictor:
    """Open a finished run with the predictor of its kind of model."""
    predictor_class = pkgutil.resolve_name(record.model_kind.predictor)
    return predictor_class(run, record, context, recrop)
