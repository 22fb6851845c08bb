"""Train VAC, the model that reads sequences of signs, and predict with it.

A run records its trainings as rounds, between which the fingerspelling model zooms in. VAC has one round and no zoom.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from msgspec import structs

from signreel.sets.loading import Clip, Clips
from signreel.sets.run_record import Round, RunRecord, round_weights
from signreel.tasks.continuous import VacOptions
from signreel.training.context import DistributedContext
from signreel.training.continuous.augmentation import BackgroundMixer
from signreel.training.continuous.config import CONTINUOUS_PRESETS, ContinuousConfig
from signreel.training.continuous.model import ContinuousModel, grad_cams
from signreel.training.learner import Experiment, Learner
from signreel.training.predictor import Prediction, Predictor
from signreel.training.recognizer import ModelOutput, run_inference
from signreel.training.recropping import RecropRunner
from signreel.training.splits import check_share_view, examples_in
from signreel.training.trainer import Trainer, finished_epochs
from signreel.training.weights import Weights, load_weights
from signreel.vision.boxes import Box, grown
from signreel.wording import counted


class ContinuousLearner(Learner[ContinuousModel]):
    """A learner for any task whose options inherit from VacOptions."""

    config: ContinuousConfig

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        options = experiment.options
        assert isinstance(options, VacOptions)
        check_share_view(experiment.sets)

        preset = CONTINUOUS_PRESETS[options.preset]
        # The paper itself varies these settings, so changing them is not reported as a departure from the preset.
        compared_in_paper: dict[str, Any] = {
            "is_vac": options.model == "vac",
            "randomizes": bool(options.backgrounds),
            "per_class": options.per_class or preset.per_class,
            "has_dae": bool(options.dae),
        }
        self.config = replace(preset, **compared_in_paper).with_options(options)
        self.notes = self.config.departure_notes(preset, ignored=compared_in_paper)
        settings = experiment.train[0].manifest.settings
        if options.preset != "tiny" and (settings.view != "native" or settings.fps):
            self.notes.append(
                f"the {options.preset} preset was trained on other crops than its own, which --view native makes"
            )

        self._mixer = BackgroundMixer(options.backgrounds, self.config) if options.backgrounds else None
        self.scenes = self._mixer.hashes if self._mixer else []

    def make_model(self) -> ContinuousModel:
        return ContinuousModel(self.config, self.experiment.vocabulary)

    def fit(self, record: RunRecord, backbone_weights: Weights | None) -> RunRecord:
        experiment, schedule = self.experiment, self.config.schedule
        folder = experiment.folder("round")
        epochs = finished_epochs(folder, experiment.args.context)
        if not epochs:
            mixing = f", mixing in {counted(len(self.scenes), 'scene')}" if self.scenes else ""
            experiment.args.log(f"this takes 1 training of {counted(schedule.epochs, 'epoch')}{mixing}")
            model = self.starting_model(backbone_weights)
            model.add_training_parts(self._mixer)
            train = experiment.training_dataset(model, experiment.train)
            dev = experiment.dev_dataset(model, experiment.dev)
            epochs = Trainer(model, schedule, folder, experiment.args).fit(train, dev, record.round_name([]))
        experiment.publish_weights(folder, zooms=0)
        return structs.replace(record, rounds=[Round([], epochs)])


class ContinuousPredictor(Predictor):
    """A predictor for the VAC model, which makes its heat maps with Grad-CAM."""

    def __init__(self, run: str, record: RunRecord, context: DistributedContext, recrop: RecropRunner) -> None:
        super().__init__(run, record, context, recrop)
        self._model = ContinuousModel(ContinuousConfig.of_run(run, record), self.vocabulary)
        load_weights(self._model, round_weights(run, 0))
        self._model.to(context.device)

    def _prediction(self, output: ModelOutput, view_box: Box) -> Prediction:
        config = self._model.config
        centre_box = grown(view_box, config.crop / config.side)
        return replace(self.prediction_of(output, self._model.search(output)), boxes=[centre_box])

    def predict(self, clips: Clips) -> list[Prediction]:
        dataset = self._model.dataset(examples_in([clips]))
        return run_inference(self._model, dataset, self.context, self._prediction)

    def heatmaps(self, clip: Clip, prediction: Prediction) -> dict[str, np.ndarray]:
        frames = torch.from_numpy(self._model.input_spec.arrays(clip)["frames"])
        return grad_cams(self._model, frames.to(self.context.device))
