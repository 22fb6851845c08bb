"""A trained fingerspelling run at work: each round's model finds the next round's crops."""

from collections.abc import Collection

from signreel import storage
from signreel.errors import UsageError
from signreel.sets.loading import Clips, load
from signreel.sets.run_record import RunRecord, round_weights
from signreel.training.decoding import beam_search
from signreel.training.examples import ExampleDataset, examples_in
from signreel.training.fingerspelling.language_model import LANGUAGE_MODEL, LetterLM
from signreel.training.fingerspelling.model import FingerspellingModel
from signreel.training.fingerspelling.recipes import FingerspellingConfig
from signreel.training.fingerspelling.zooming import RecropRunner, zoom_box
from signreel.training.inference import run_inference
from signreel.training.machine import DistributedContext
from signreel.training.recognizer import ModelOutput, Vocabulary
from signreel.training.task import Prediction, Predictor
from signreel.training.tensors import load_weights
from signreel.vision.boxes import Box


class FingerspellingPredictor(Predictor):
    def __init__(self, run: str, record: RunRecord, context: DistributedContext, recrop: RecropRunner) -> None:
        super().__init__(run, record, context)
        self._config, self._recrop = FingerspellingConfig.of_run(run, record), recrop
        self._vocabulary = Vocabulary(record.tokens, is_letters=True)
        self._models = [FingerspellingModel(self._config, self._vocabulary) for _ in range(len(record.ratios) + 1)]
        for zooms, model in enumerate(self._models):
            load_weights(model, round_weights(run, zooms))
        if record.language_model:
            self._letters = LetterLM(self._vocabulary.classes).eval()
            load_weights(self._letters, storage.join(run, LANGUAGE_MODEL))

    def check(self, clips: Clips) -> None:
        if clips.manifest.settings.swap and self._config.has_prior:
            raise UsageError(f"{clips.folder} has no motion prior; run prepare on it first")
        if self.record.ratios:
            with self._recrop.scratch(self.run) as scratch:
                self._recrop.check(clips, set(clips.ids), scratch)

    def _decode(self, output: ModelOutput) -> str:
        if not (chosen := self.record.language_model):
            return self._models[-1].decode(output)
        scorer = self._letters.scorer(chosen.weight, chosen.bonus)
        return self._vocabulary.text(beam_search(output.log_probs, self._config.beam, scorer))

    def predict(self, clips: Clips, with_heatmaps: Collection[int] = ()) -> list[Prediction]:
        rounds: list[list[tuple[str, Box]]] = []
        with self._recrop.scratch(self.run) as scratch:
            for zooms, model in enumerate(self._models):
                examples = ExampleDataset(examples_in([clips]), model.input_spec)
                outputs = run_inference(model.to(self.context.device), examples, self.context, lambda *pair: pair)
                rounds.append([(model.decode(output), box) for output, box in outputs])
                if zooms < len(self.record.ratios):
                    boxes = [zoom_box(output, box, self.record.ratios[zooms], self._config) for output, box in outputs]
                    out = storage.join(scratch, str(zooms))
                    self._recrop.crop(clips, clips.ids, {out: boxes}, self._config.side)
                    clips = load(out, clips.split)
        predictions = []
        for position, (output, _) in enumerate(outputs):
            texts, boxes = map(list, zip(*(each[position] for each in rounds), strict=True))
            heat = {"attention": output.attention} if position in with_heatmaps and output.attention is not None else {}
            predictions.append(Prediction(self._decode(output), texts, boxes, heat))
        return predictions
