"""Predict text with a trained landmark model, for any task."""

from dataclasses import replace

from signreel.sets.loading import Clips
from signreel.sets.run_record import RunRecord, round_weights
from signreel.settings import listed_names
from signreel.training.context import DistributedContext
from signreel.training.decoding import token_places
from signreel.training.landmarks.config import LandmarkConfig
from signreel.training.landmarks.model import LandmarkModel
from signreel.training.landmarks.points import lacks_depth
from signreel.training.language_model import load_decoder
from signreel.training.predictor import Prediction, Predictor
from signreel.training.recognizer import ModelOutput, run_inference
from signreel.training.recropping import RecropRunner
from signreel.training.splits import check_has_landmarks, examples_in
from signreel.training.weights import load_weights


class LandmarkPredictor(Predictor):
    """A predictor that gives timed captions instead of heat maps, and no text for a clip in which no hand was found."""

    keep = ("landmarks",)

    def __init__(self, run: str, record: RunRecord, context: DistributedContext, recrop: RecropRunner) -> None:
        super().__init__(run, record, context, recrop)
        self._config = LandmarkConfig.of_run(run, record)
        self._model = LandmarkModel(self._config, self.vocabulary)
        load_weights(self._model, round_weights(run, 0))
        self._model.to(context.device)
        self._decode = load_decoder(run, record, self._model, self._config.beam)

    def check(self, clips: Clips) -> None:
        check_has_landmarks(clips)

    def notes(self, clips: Clips) -> list[str]:
        notes = []
        if self._config.reads_depth and lacks_depth(clips):
            notes.append(f"{clips.folder} has landmarks with no z, which the model learnt from; that may cost accuracy")
        trained_parts = self.record.settings.landmark_parts
        if not clips.manifest.settings.keeps_parts(*listed_names(trained_parts.replace("face", "contours"))):
            notes.append(f"{clips.folder} lacks some of the landmark parts {trained_parts}, which may cost accuracy")
        return notes

    def _by_round(self, text_without_language_model: str) -> list[str]:
        """Return a prediction's `by_round`: the one round's text if the model reads letters, and otherwise nothing."""
        return [text_without_language_model] if self._config.is_letters else []

    def _prediction(self, output: ModelOutput) -> Prediction:
        token_numbers = self._decode(output)
        captions = []  # each is a moment, as a share of the clip's length, and the text read up to that moment
        for count, moment in enumerate(token_places(output.log_probs, token_numbers), start=1):
            captions.append((moment, self.vocabulary.text(token_numbers[:count])))
        by_round = self._by_round(self._model.decode(output))
        return replace(self.prediction_of(output, token_numbers), by_round=by_round, captions=captions)

    def predict(self, clips: Clips) -> list[Prediction]:
        examples = examples_in([clips])
        dataset = self._model.dataset(examples)
        predictions = run_inference(self._model, dataset, self.context, lambda output, _: self._prediction(output))
        for position, example in enumerate(examples):
            if example.lacks_hands:
                predictions[position] = Prediction("", by_round=self._by_round(""), found_nobody=True)
        return predictions
