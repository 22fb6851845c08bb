"""`signreel train continuous`: one training."""

from dataclasses import replace
from typing import Any

from msgspec import structs

from signreel import storage
from signreel.datasets.phoenix import PHOENIX
from signreel.options import ContinuousOptions
from signreel.sets.manifest import Manifest
from signreel.sets.run_record import Round, RunRecord
from signreel.training.continuous.model import ContinuousModel
from signreel.training.continuous.recipes import PRESETS, ContinuousConfig
from signreel.training.continuous.varying import BackgroundMixer
from signreel.training.course import Experiment
from signreel.training.loop import WEIGHTS, Trainer
from signreel.training.task import Task
from signreel.wording import counted


class ContinuousTask(Task):
    config: ContinuousConfig

    def __init__(self, options: ContinuousOptions, manifest: Manifest) -> None:
        preset = PRESETS[options.preset]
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
        self.metric = "phoenix" if manifest.first_corpus == PHOENIX.name else "wer"
        self._mixer = BackgroundMixer(options.backgrounds, self.config) if options.backgrounds else None
        self.scenes = self._mixer.hashes if self._mixer else []

    def check(self, experiment: Experiment) -> None:
        self.notes += experiment.unusable_clip_notes(ContinuousModel(self.config, experiment.vocabulary))

    def fit(self, experiment: Experiment, record: RunRecord) -> RunRecord:
        config, folder = self.config, experiment.folder("round")
        name = record.name_of([])
        if not (epochs := experiment.history(folder)):
            mixing = f", mixing in {counted(len(self.scenes), 'scene')}" if self.scenes else ""
            experiment.args.log(f"this takes 1 training of {counted(config.schedule.epochs, 'epoch')}{mixing}")
            model = experiment.new_model(lambda: ContinuousModel(config, experiment.vocabulary))
            model.prepare_for_training(self._mixer)
            epochs = Trainer(model, config.schedule, folder, experiment.args).fit(
                *experiment.datasets(model, experiment.train, experiment.dev), name
            )
        experiment.publish_weights(storage.join(folder, WEIGHTS), zooms=0)
        return structs.replace(record, rounds=[Round([], epochs)])
