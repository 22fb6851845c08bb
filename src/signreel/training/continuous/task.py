"""Training a continuous run, which has one round, and predicting with it."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch
from msgspec import structs

from signreel import storage
from signreel.datasets.corpora.phoenix import PHOENIX
from signreel.options import ContinuousOptions
from signreel.sets.loading import Clips
from signreel.sets.manifest import Manifest
from signreel.sets.run_record import Round, RunRecord, round_weights
from signreel.training.context import DistributedContext
from signreel.training.continuous.augmentation import BackgroundMixer
from signreel.training.continuous.config import PRESETS, ContinuousConfig
from signreel.training.continuous.model import ContinuousModel, grad_cams
from signreel.training.recognizer import ModelOutput, Vocabulary, run_inference
from signreel.training.splits import check_share_view, examples_in
from signreel.training.task import Experiment, Prediction, Predictor, Task
from signreel.training.trainer import WEIGHTS, Trainer
from signreel.training.weights import load_weights
from signreel.vision.boxes import Box, grown
from signreel.wording import counted


def gloss_metric(manifest: Manifest) -> str:
    return "phoenix" if manifest.first_corpus == PHOENIX.name else "wer"


class ContinuousTask(Task):
    config: ContinuousConfig

    def __init__(self, options: ContinuousOptions, train: list[Clips], dev: list[Clips]) -> None:
        check_share_view([*train, *dev])
        preset, manifest = PRESETS[options.preset], train[0].manifest
        method: dict[str, Any] = {
            "is_vac": options.model == "vac",
            "randomizes": bool(options.backgrounds),
            "per_class": options.per_class or preset.per_class,
            "has_dae": bool(options.dae),
        }
        self.config = replace(preset, **method).with_options(options)
        self.notes = self.config.departures_from(preset, free=method)
        if preset.preset != "tiny" and (manifest.settings.view != "native" or manifest.settings.fps):
            self.notes.append(
                f"the {preset.preset} preset was trained on other crops than its own, which --view native makes"
            )
        self.metric = gloss_metric(manifest)
        self._mixer = BackgroundMixer(options.backgrounds, self.config) if options.backgrounds else None
        self.scenes = self._mixer.hashes if self._mixer else []

    def check(self, experiment: Experiment) -> None:
        self.notes += experiment.choose_training_clips(ContinuousModel(self.config, experiment.vocabulary))

    def fit(self, experiment: Experiment, record: RunRecord) -> RunRecord:
        config, folder = self.config, experiment.folder("round")
        if not (epochs := experiment.history(folder)):
            mixing = f", mixing in {counted(len(self.scenes), 'scene')}" if self.scenes else ""
            experiment.args.log(f"this takes 1 training of {counted(config.schedule.epochs, 'epoch')}{mixing}")
            model = experiment.new_model(lambda: ContinuousModel(config, experiment.vocabulary))
            model.prepare_for_training(self._mixer)
            train, dev = experiment.datasets(model, experiment.train, experiment.dev)
            epochs = Trainer(model, config.schedule, folder, experiment.args).fit(train, dev, record.name_of([]))
        experiment.publish_weights(storage.join(folder, WEIGHTS), zooms=0)
        return structs.replace(record, rounds=[Round([], epochs)])


class ContinuousPredictor(Predictor):
    def __init__(self, run: str, record: RunRecord, context: DistributedContext) -> None:
        super().__init__(run, record, context)
        self._model = ContinuousModel(ContinuousConfig.of_run(run, record), Vocabulary(record.tokens, is_letters=False))
        load_weights(self._model, round_weights(run, 0))

    def predict(self, clips: Clips, with_heatmaps: Collection[int] = ()) -> list[Prediction]:
        model, config = self._model.to(self.context.device), self._model.config

        def to_prediction(output: ModelOutput, view_box: Box) -> Prediction:
            return Prediction(model.decode(output), boxes=[grown(view_box, config.crop / config.side)])

        predictions = run_inference(model, model.dataset(examples_in([clips])), self.context, to_prediction)
        for position in with_heatmaps:
            frames = torch.from_numpy(model.input_spec.arrays(clips[position])["frames"])
            predictions[position].heatmaps.update(grad_cams(model, frames.to(self.context.device)))
        return predictions
