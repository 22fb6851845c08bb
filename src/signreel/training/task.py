"""What `train`, `evaluate` and `transcribe` need of a task, and what they give it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from signreel import storage
from signreel.errors import UsageError
from signreel.sets.columns import DEFAULT_PARTS
from signreel.sets.loading import Clips
from signreel.sets.run_record import Epoch, RunRecord, round_weights, work_folder
from signreel.training.config import TrainingConfig
from signreel.training.context import DistributedContext
from signreel.training.loader import ExampleDataset
from signreel.training.recognizer import Recognizer, Vocabulary
from signreel.training.splits import Example, check_has_view, framing_notes, usable_examples
from signreel.training.trainer import TrainerArgs, read_history
from signreel.training.weights import Weights
from signreel.vision.boxes import Box
from signreel.wording import counted, some

Model = TypeVar("Model", bound=Recognizer)


@dataclass
class Experiment:
    """What one call of `train` learns from, and where it keeps its work."""

    run: str
    train: list[Clips]
    dev: list[Clips]
    vocabulary: Vocabulary
    args: TrainerArgs
    needs_hands: bool = False  # whether clips in which no hand was found are left out
    backbone_weights: Weights | None = field(default=None, repr=False)
    trained_on: list[Example] = field(default_factory=list, repr=False)  # set by `choose_training_clips`

    def usable(self, sets: list[Clips]) -> list[Example]:
        return usable_examples(sets, needs_hands=self.needs_hands)

    def folder(self, name: str) -> str:
        return storage.join(work_folder(self.run), name)

    def history(self, folder: str) -> list[Epoch] | None:
        return self.args.context.on_main(lambda: read_history(folder))

    def new_model(self, make: Callable[[], Model]) -> Model:
        self.args.seed_torch()
        model = make()
        if self.backbone_weights:
            model.backbone.load_state_dict(model.backbone.state_dict() | self.backbone_weights)
        return model

    def publish_weights(self, weights: str, zooms: int) -> None:
        """Copy a finished training's `weights` into RUN."""
        if self.args.context.is_main:
            storage.write_bytes(round_weights(self.run, zooms), storage.read_bytes(weights))

    def _fits(self, model: Recognizer, example: Example) -> bool:
        return 0 < self.vocabulary.steps_needed(example.label) <= model.steps(example.frames)

    def choose_training_clips(self, model: Recognizer) -> list[str]:
        """Set `trained_on` to the clips that CTC can learn from, and return notes on the others."""
        listed = self.usable(self.train)
        self.trained_on = [each for each in listed if self._fits(model, each)]
        unfit = [each for each in listed if not self._fits(model, each)]
        causes = {
            "no label": [each.id for each in unfit if not each.label.strip()],
            "too few frames for their labels": [each.id for each in unfit if each.label.strip()],
        }
        notes = [
            f"{counted(len(ids), 'training clip')} left out, with {why}: {some(ids)}"
            for why, ids in causes.items()
            if ids
        ]
        if not self.trained_on:
            raise UsageError(f"nothing is left to train on: {'; '.join(notes)}")
        return notes

    def datasets(
        self, model: Recognizer, train: list[Clips], dev: list[Clips], repeats: int = 1
    ) -> tuple[ExampleDataset, ...]:
        usable = [each for each in self.usable(train) if self._fits(model, each)] * repeats
        return model.dataset(usable, is_reused=True), model.dataset(self.usable(dev), is_reused=True)


@dataclass(frozen=True)
class Prediction:
    """What a run makes of one clip."""

    text: str
    by_round: list[str] = field(default_factory=list)  # with no language model, after each number of zooms
    boxes: list[Box] = field(default_factory=list)  # each round's view
    heatmaps: dict[str, np.ndarray] = field(default_factory=dict)  # (T, h, w) over the last box, if asked for
    said: list[tuple[float, str]] = field(default_factory=list)  # the text so far, from each share of the clip on
    found_nobody: bool = False  # whether the model had nothing to read, so that the text is empty


class Task(ABC):
    """Made from the user's options, before RUN is touched: whatever can be refused early is."""

    config: TrainingConfig
    metric: str
    notes: list[str]
    scenes: list[str]  # the hashes of backgrounds that training mixes in
    sees_view = True  # whether it matters how its clips were framed

    @abstractmethod
    def check(self, experiment: Experiment) -> None:
        """Raises UsageError if `fit` could not finish, chooses the training clips, and adds to `notes`."""

    @abstractmethod
    def fit(self, experiment: Experiment, record: RunRecord) -> RunRecord:
        """Train, put the weights in RUN, and return the record with its rounds."""


class Predictor(ABC):
    """A finished run, ready to be given clips. Its defaults are those of a model of pixels."""

    parts: tuple[str, ...] = DEFAULT_PARTS  # what a raw video must be prepared with

    def __init__(self, run: str, record: RunRecord, context: DistributedContext) -> None:
        self.run, self.record, self.context = run, record, context

    def check(self, clips: Clips) -> None:
        """Raises UsageError if `predict` could not finish."""
        check_has_view(clips, self.record.settings, "this run's clips were")

    def notes(self, clips: Clips) -> list[str]:
        """On how they differ from the clips that it was trained on."""
        return framing_notes([clips], self.record.view_version, "this run's were")

    @abstractmethod
    def predict(self, clips: Clips, with_heatmaps: Collection[int] = ()) -> list[Prediction]:
        """For each clip in order. Those at the `with_heatmaps` positions get their `heatmaps`."""
