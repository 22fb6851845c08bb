"""Train the landmark model, for any task.

A run records its trainings as rounds, between which the fingerspelling model of pixels zooms in. The landmark model has
one round and no zoom.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch
from msgspec import structs

from signreel.sets.run_record import Epoch, Round, RunRecord
from signreel.tasks.task import TokenKind
from signreel.training.landmarks.config import LARGE_CORPUS_CLIPS, LandmarkConfig, configure
from signreel.training.landmarks.model import LandmarkModel
from signreel.training.landmarks.pieces import letter_pieces, sign_pieces
from signreel.training.landmarks.points import lacks_depth
from signreel.training.landmarks.splicing import SentenceSplicer, Splicer, WordSplicer
from signreel.training.language_model import add_language_model
from signreel.training.learner import Experiment, Learner
from signreel.training.loader import ExampleDataset
from signreel.training.splits import check_has_landmarks
from signreel.training.trainer import Trainer, best_weights, finished_epochs
from signreel.training.vocabulary import split_label
from signreel.training.weights import Weights, load_weights
from signreel.wording import counted

_STANDARDIZING_CLIPS = 200  # the features' mean and deviation are measured on at most this many training clips
_SPLICED_CLIPS = 5000  # about this many clips at most are kept in memory to be spliced, with some of every token


@contextmanager
def _torch_threads(count: int) -> Iterator[None]:
    """Let PyTorch use `count` threads inside the `with` block."""
    earlier_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(earlier_count)


def _token_counts(kind: TokenKind, labels: list[str]) -> list[int]:
    """Return how many tokens each of `labels` has, leaving out the empty ones."""
    return [len(split_label(kind, label)) for label in labels if label.strip()]


def _evenly_spread(indices: Sequence[int], most: int) -> Sequence[int]:
    """Return at `most` so many of `indices`, from all through them."""
    return indices[:: -(-len(indices) // most)]


class LandmarkLearner(Learner[LandmarkModel]):
    """A learner that trains the landmark model, and then a language model if the clips are spelled words."""

    config: LandmarkConfig

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        for clips in experiment.sets:
            check_has_landmarks(clips)
        kind = experiment.task.tokens
        train_tokens = _token_counts(kind, experiment.train_labels)
        dev_tokens = _token_counts(kind, experiment.dev_labels)
        self.config = configure(experiment.options, kind, train_tokens, dev_tokens)
        self.config = replace(self.config, reads_depth=not any(map(lacks_depth, experiment.sets)))
        # The small model's steps are so short that, on a busy machine, several threads mostly wait for each other.
        self._thread_count = 1 if len(train_tokens) < LARGE_CORPUS_CLIPS else torch.get_num_threads()

    def make_model(self) -> LandmarkModel:
        return LandmarkModel(self.config, self.experiment.vocabulary)

    def _splicer(self, train: ExampleDataset, distinct: range) -> Splicer | None:
        """Return a splicer of the clips with one token among the `distinct` ones of `train`, if any can be spliced."""
        indices_by_number = defaultdict(list)
        for index in distinct:
            number, *others = self.experiment.vocabulary.numbers(train.examples[index].label)
            if not others:
                indices_by_number[number].append(index)
        clips = []
        for number, indices in indices_by_number.items():
            most = -(-_SPLICED_CLIPS // len(indices_by_number))
            clips += [(number, train[index]["points"]) for index in _evenly_spread(indices, most)]
        pieces = letter_pieces(clips) if self.config.is_letters else sign_pieces(clips)
        if not pieces:
            return None
        splicer_class = WordSplicer if self.config.is_letters else SentenceSplicer
        return splicer_class(pieces, self.config.splices)

    def _train(self, model: LandmarkModel, dev: ExampleDataset, folder: str, name: str) -> list[Epoch]:
        """Start or resume the training in `folder`, and return its epochs."""
        experiment, config = self.experiment, self.config
        experiment.args.log(f"this takes 1 training of {counted(config.schedule.epochs, 'epoch')}")
        train = experiment.training_dataset(model, experiment.train, config.repeats)
        distinct = range(len(train) // config.repeats)
        model.standardize_by([train[index]["points"] for index in _evenly_spread(distinct, _STANDARDIZING_CLIPS)])
        if config.splices:
            model.splicer = self._splicer(train, distinct)
        return Trainer(model, config.schedule, folder, experiment.args, config.bucket_clips).fit(train, dev, name)

    def fit(self, record: RunRecord, backbone_weights: Weights | None) -> RunRecord:
        experiment, config = self.experiment, self.config
        folder = experiment.folder("round")
        with _torch_threads(self._thread_count):
            model = self.starting_model(backbone_weights)
            dev = experiment.dev_dataset(model, experiment.dev)
            epochs = finished_epochs(folder, experiment.args.context)
            if not epochs:
                epochs = self._train(model, dev, folder, record.round_name([]))
            experiment.publish_weights(folder, zooms=0)
            load_weights(model.to(experiment.args.context.device), best_weights(folder))
            language_model = add_language_model(experiment, model, dev, config.language_model, config.beam)
        return structs.replace(record, rounds=[Round([], epochs)], language_model=language_model)
