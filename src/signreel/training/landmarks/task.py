"""Training a landmarks run, for either task, and predicting with it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import torch
from msgspec import structs

from signreel import storage
from signreel.options import LANDMARKS_PRESET, TrainOptions
from signreel.sets.loading import Clips
from signreel.sets.run_record import Round, RunRecord, round_weights
from signreel.training.context import DistributedContext
from signreel.training.fingerspelling.language_model import add_language_model, load_decoder
from signreel.training.landmarks.config import LARGE_CORPUS_CLIPS, LandmarkConfig, configure
from signreel.training.landmarks.model import LandmarkModel
from signreel.training.recognizer import ModelOutput, Vocabulary, run_inference, token_places
from signreel.training.splits import check_has_column, examples_in, usable_examples
from signreel.training.task import Experiment, Prediction, Predictor, Task
from signreel.training.trainer import WEIGHTS, Trainer
from signreel.training.weights import load_weights
from signreel.vision.boxes import Box
from signreel.wording import counted

_STANDARDIZING_CLIPS = 200


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _check_has_landmarks(clips: Clips) -> None:
    """They are in the original's pixels, whatever else a set was prepared with."""
    check_has_column(clips, "landmarks", f"the {LANDMARKS_PRESET} preset needs")


class LandmarkTask(Task):
    config: LandmarkConfig
    sees_view = False

    def __init__(
        self, options: TrainOptions, train: list[Clips], dev: list[Clips], vocabulary: Vocabulary, metric: str
    ) -> None:
        for clips in (*train, *dev):
            _check_has_landmarks(clips)
        labels = [each.label for each in usable_examples(train, needs_hands=True) if each.label.strip()]
        is_isolated = all(vocabulary.steps_needed(label) == 1 for label in labels)
        self.config = configure(options, len(labels), is_letters=vocabulary.is_letters, is_isolated=is_isolated)
        self.metric, self.notes, self.scenes = metric, [], []
        # The small model's steps are so short that, on a busy machine, several threads mostly wait for each other.
        self._thread_count = 1 if len(labels) < LARGE_CORPUS_CLIPS else torch.get_num_threads()

    def check(self, experiment: Experiment) -> None:
        self.notes += experiment.choose_training_clips(LandmarkModel(self.config, experiment.vocabulary))

    def fit(self, experiment: Experiment, record: RunRecord) -> RunRecord:
        with _threads(self._thread_count):
            return self._fit(experiment, record)

    def _fit(self, experiment: Experiment, record: RunRecord) -> RunRecord:
        config, folder = self.config, experiment.folder("round")
        model = experiment.new_model(lambda: LandmarkModel(config, experiment.vocabulary))
        train, dev = experiment.datasets(model, experiment.train, experiment.dev, repeats=config.repeats)
        if not (epochs := experiment.history(folder)):
            experiment.args.log(f"this takes 1 training of {counted(config.schedule.epochs, 'epoch')}")
            distinct = len(train) // config.repeats
            sample = range(0, distinct, -(-distinct // _STANDARDIZING_CLIPS))
            model.standardize_by([train[at]["points"] for at in sample])
            epochs = Trainer(model, config.schedule, folder, experiment.args).fit(train, dev, record.name_of([]))
        experiment.publish_weights(weights := storage.join(folder, WEIGHTS), zooms=0)
        load_weights(model.to(experiment.args.context.device), weights)
        language_model = add_language_model(experiment, model, dev, config.language_model, config.beam)
        return structs.replace(record, rounds=[Round([], epochs)], language_model=language_model)


class LandmarkPredictor(Predictor):
    parts = ("landmarks",)

    def __init__(self, run: str, record: RunRecord, context: DistributedContext) -> None:
        super().__init__(run, record, context)
        config = LandmarkConfig.of_run(run, record)
        self._model = LandmarkModel(config, Vocabulary(record.tokens, is_letters=config.is_letters))
        load_weights(self._model, round_weights(run, 0))
        self._decode = load_decoder(run, record, self._model, config.beam)

    def check(self, clips: Clips) -> None:
        _check_has_landmarks(clips)

    def notes(self, clips: Clips) -> list[str]:
        return []

    def predict(self, clips: Clips, with_heatmaps: Collection[int] = ()) -> list[Prediction]:
        model = self._model.to(self.context.device)

        def to_prediction(output: ModelOutput, _: Box) -> Prediction:
            numbers = self._decode(output)
            places = token_places(output.log_probs, numbers)
            said = [(place, model.vocabulary.text(numbers[: at + 1])) for at, place in enumerate(places)]
            return Prediction(model.vocabulary.text(numbers), [model.decode(output)], said=said)

        examples = examples_in([clips])
        predictions = run_inference(model, model.dataset(examples), self.context, to_prediction)
        nothing = Prediction("", [""], found_nobody=True)
        return [nothing if example.lacks_hands else its for example, its in zip(examples, predictions, strict=True)]
