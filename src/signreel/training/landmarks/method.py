"""Train the landmark model, for any task.

A run records its trainings as rounds, between which the fingerspelling model of pixels zooms in. The landmark model has
one round and no zoom.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from msgspec import structs

from signreel.sets.loading import Clips
from signreel.sets.run_record import Round, RunRecord
from signreel.training.landmarks.config import LARGE_CORPUS_CLIPS, LandmarkConfig, configure
from signreel.training.landmarks.model import LandmarkModel
from signreel.training.language_model import add_language_model
from signreel.training.learner import Experiment, Learner
from signreel.training.splits import check_has_column
from signreel.training.trainer import Trainer, best_weights, finished_epochs
from signreel.training.weights import Weights, load_weights
from signreel.wording import counted

_STANDARDIZING_CLIPS = 200  # the features' mean and deviation are measured on at most this many training clips


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    """Let PyTorch use `count` threads inside the `with` block."""
    earlier_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(earlier_count)


def _check_has_landmarks(clips: Clips) -> None:
    """Refuse a set without landmarks. Its frames may have any crop, as landmarks are in the original video's pixels."""
    check_has_column(clips, "landmarks", "the landmarks preset needs")


class LandmarkLearner(Learner[LandmarkModel]):
    """A learner that trains the landmark model, and then a language model if the clips are spelled words."""

    config: LandmarkConfig

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        for clips in experiment.sets:
            _check_has_landmarks(clips)
        labels = [label for label in experiment.train_labels if label.strip()]
        self.config = configure(
            experiment.options,
            len(labels),
            is_letters=experiment.task.tokens.is_handshape,
            is_isolated=all(experiment.vocabulary.steps_needed(label) == 1 for label in labels),
        )
        # The small model's steps are so short that, on a busy machine, several threads mostly wait for each other.
        self._thread_count = 1 if len(labels) < LARGE_CORPUS_CLIPS else torch.get_num_threads()

    def make_model(self) -> LandmarkModel:
        return LandmarkModel(self.config, self.experiment.vocabulary)

    def fit(self, record: RunRecord, backbone_weights: Weights | None) -> RunRecord:
        experiment, config = self.experiment, self.config
        folder = experiment.folder("round")
        with _torch_threads(self._thread_count):
            model = self.starting_model(backbone_weights)
            dev = experiment.dev_dataset(model, experiment.dev)
            epochs = finished_epochs(folder, experiment.args.context)
            if not epochs:
                experiment.args.log(f"this takes 1 training of {counted(config.schedule.epochs, 'epoch')}")
                train = experiment.training_dataset(model, experiment.train, config.repeats)
                distinct_count = len(train) // config.repeats
                stride = -(-distinct_count // _STANDARDIZING_CLIPS)
                model.standardize_by([train[index]["points"] for index in range(0, distinct_count, stride)])
                epochs = Trainer(model, config.schedule, folder, experiment.args).fit(train, dev, record.round_name([]))
            experiment.publish_weights(folder, zooms=0)
            load_weights(model.to(experiment.args.context.device), best_weights(folder))
            language_model = add_language_model(experiment, model, dev, config.language_model, config.beam)
        return structs.replace(record, rounds=[Round([], epochs)], language_model=language_model)
