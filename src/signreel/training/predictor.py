"""A predictor turns clips into text with a trained model. `evaluate` and `transcribe` use every model through one.

A run is the folder that training wrote. A fingerspelling model reads a clip in rounds, each on a closer crop (a zoom).
"""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from signreel.sets.loading import Clip, Clips
from signreel.sets.run_record import RunRecord
from signreel.training.context import DistributedContext
from signreel.training.decoding import confidence_in, likeliest_classes
from signreel.training.recognizer import ModelOutput
from signreel.training.recropping import RecropRunner
from signreel.training.splits import PIXEL_COLUMNS, check_has_view, framing_notes
from signreel.training.vocabulary import Vocabulary
from signreel.vision.boxes import Box


@dataclass(frozen=True)
class Prediction:
    """A prediction is a run's text for one clip, with whatever can be shown of how the model came to it."""

    text: str
    confidence: float = 0  # from 0 to 1, as `confidence_in` gives it, or 0 if there is no text
    top5: tuple[str, ...] = ()  # a classifier's likeliest classes, in order
    # A model that spells also gives its text after each number of zooms, with no language model.
    by_round: list[str] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)  # the region that each round saw, in the original's pixels
    attention: np.ndarray | None = None  # (T, h, w) over the last box, if the model has attention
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
    def predict(self, clips: Clips) -> list[Prediction]:
        """Return a prediction for each clip, in order."""

    def heatmaps(self, clip: Clip, prediction: Prediction) -> dict[str, np.ndarray]:
        """Return (T, h, w) maps of where the model looked in `clip`, by name. They lie over the last box."""
        return {} if prediction.attention is None else {"attention": prediction.attention}

    def prediction_of(self, output: ModelOutput, token_numbers: Sequence[int]) -> Prediction:
        """Return the text and the confidence of the tokens that were decoded from `output`."""
        text = self.vocabulary.text(token_numbers)
        # A model that can make nothing of a clip is often sure of an empty text, which no training label was.
        confidence = confidence_in(output.log_probs, token_numbers) if text else 0
        classes = likeliest_classes(output.log_probs, 5) if self.record.is_isolated else []
        return Prediction(text, confidence, top5=tuple(self.vocabulary.text([number]) for number in classes))


def load_predictor(run: str, record: RunRecord, context: DistributedContext, recrop: RecropRunner) -> Predictor:
    """Open a finished run with the predictor of its kind of model."""
    predictor_class = pkgutil.resolve_name(record.model_kind.predictor)
    return predictor_class(run, record, context, recrop)
