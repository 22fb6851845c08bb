"""A learner trains one kind of model. The `train` command gives it an experiment, and does the work common to all.

The run is the folder that the training writes. A zoom is a closer crop of the clips, on which a model is trained again.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

from signreel import storage
from signreel.options import TrainOptions
from signreel.sets.loading import Clips
from signreel.sets.run_record import RunRecord, round_weights, work_folder
from signreel.tasks.models import ModelKind
from signreel.tasks.task import TrainingTask
from signreel.training.config import TrainingConfig
from signreel.training.loader import ExampleDataset
from signreel.training.recognizer import Recognizer
from signreel.training.recropping import RecropRunner
from signreel.training.splits import Example, usable_examples
from signreel.training.trainer import TrainerArgs, best_weights
from signreel.training.vocabulary import Vocabulary
from signreel.training.weights import Weights

RecognizerT = TypeVar("RecognizerT", bound=Recognizer)


@dataclass(frozen=True)
class Experiment:
    """An experiment is one call of `train`: what it was asked for, what it learns from, and where it works."""

    run: str
    task: TrainingTask
    model_kind: ModelKind
    options: TrainOptions
    train: list[Clips]
    dev: list[Clips]
    args: TrainerArgs
    recrop: RecropRunner

    @property
    def sets(self) -> list[Clips]:
        """The training sets, followed by the dev sets."""
        return [*self.train, *self.dev]

    @cached_property
    def train_labels(self) -> list[str]:
        """The labels of the usable training clips, including clips that are too short to learn from."""
        return [example.label for example in self.usable(self.train)]

    @cached_property
    def dev_labels(self) -> list[str]:
        """The labels of the usable dev clips."""
        return [example.label for example in self.usable(self.dev)]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The vocabulary has every token of the training labels."""
        return Vocabulary.of(self.train_labels, self.task.tokens)

    def usable(self, sets: list[Clips]) -> list[Example]:
        """Return the examples of `sets` that are not truncated, and in which the model has something to read."""
        return usable_examples(sets, needs_hands=not self.model_kind.reads_pixels)

    def learnable(self, model: Recognizer, sets: list[Clips]) -> list[Example]:
        """Return the usable examples of `sets` that `model` can learn from."""
        return [example for example in self.usable(sets) if model.can_learn_from(example)]

    def training_dataset(self, model: Recognizer, sets: list[Clips], repeats: int = 1) -> ExampleDataset:
        """Return the examples of `sets` that `model` can learn from, `repeats` times over."""
        return model.dataset(self.learnable(model, sets) * repeats, is_reused=True)

    def dev_dataset(self, model: Recognizer, sets: list[Clips]) -> ExampleDataset:
        """Return the examples of `sets` on which `model` is scored after each epoch."""
        return model.dataset(self.usable(sets), is_reused=True)

    def folder(self, name: str) -> str:
        """Return a folder for one training's work, which is deleted when the run is finished."""
        return storage.join(work_folder(self.run), name)

    def publish_weights(self, folder: str, zooms: int) -> None:
        """Copy the best weights of the training in `folder` into the run, as its weights for this many `zooms`."""
        if self.args.context.is_main:
            storage.write_bytes(round_weights(self.run, zooms), storage.read_bytes(best_weights(folder)))


class Learner(ABC, Generic[RecognizerT]):
    """A subclass's constructor settles `config`, and raises UsageError if the experiment could not be finished.

    A learner is made before the run's folder is changed, so that a bad call is refused as early as possible.
    """

    config: TrainingConfig

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.notes: list[str] = []  # remarks for the run's summary and report
        self.scenes: list[str] = []  # the hashes of the backgrounds that training mixes in

    @abstractmethod
    def make_model(self) -> RecognizerT:
        """Return the configured model, with random weights."""

    @abstractmethod
    def fit(self, record: RunRecord, backbone_weights: Weights | None) -> RunRecord:
        """Do what is left of the training, put the weights in the run, and return `record` with its rounds."""

    def starting_model(self, backbone_weights: Weights | None) -> RecognizerT:
        """Return the model that a training starts from, initialised from the run's seed and any pretrained weights."""
        self.experiment.args.seed_torch()
        model = self.make_model()
        if backbone_weights:
            model.backbone.load_state_dict(model.backbone.state_dict() | backbone_weights)
        return model
