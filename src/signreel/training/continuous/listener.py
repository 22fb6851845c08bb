"""A trained continuous run at work."""

from collections.abc import Collection

import torch

from signreel.sets.loading import Clips
from signreel.sets.run_record import RunRecord, round_weights
from signreel.training.continuous.grad_cam import grad_cams
from signreel.training.continuous.model import ContinuousModel
from signreel.training.continuous.recipes import ContinuousConfig
from signreel.training.examples import ExampleDataset, examples_in
from signreel.training.inference import run_inference
from signreel.training.machine import DistributedContext
from signreel.training.recognizer import ModelOutput, Vocabulary
from signreel.training.task import Prediction, Predictor
from signreel.training.tensors import load_weights
from signreel.vision.boxes import Box, grown


class ContinuousPredictor(Predictor):
    def __init__(self, run: str, record: RunRecord, context: DistributedContext) -> None:
        super().__init__(run, record, context)
        self._model = ContinuousModel(ContinuousConfig.of_run(run, record), Vocabulary(record.tokens, is_letters=False))
        load_weights(self._model, round_weights(run, 0))

    def predict(self, clips: Clips, with_heatmaps: Collection[int] = ()) -> list[Prediction]:
        model, config = self._model.to(self.context.device), self._model.config

        def to_prediction(output: ModelOutput, view_box: Box) -> Prediction:
            return Prediction(model.decode(output), boxes=[grown(view_box, config.crop / config.side)])

        predictions = run_inference(
            model, ExampleDataset(examples_in([clips]), model.input_spec), self.context, to_prediction
        )
        for position in with_heatmaps:
            frames = torch.from_numpy(model.input_spec.arrays(clips[position])["frames"])
            predictions[position].heatmaps.update(grad_cams(model, frames.to(self.context.device)))
        return predictions
