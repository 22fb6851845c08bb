"""`signreel train continuous`: one training."""

from dataclasses import replace

from msgspec import structs

from signreel import storage
from signreel.arguments import check_choice
from signreel.datasets.phoenix import PHOENIX
from signreel.errors import UsageError
from signreel.sets.manifest import Manifest
from signreel.sets.run_record import Round, RunRecord
from signreel.settings import CONTINUOUS_MODELS, check_whole
from signreel.training.continuous.model import ContinuousModel
from signreel.training.continuous.recipes import PRESETS, ContinuousConfig
from signreel.training.continuous.varying import BackgroundMixer
from signreel.training.course import Experiment
from signreel.training.loop import WEIGHTS, Trainer
from signreel.training.overrides import Overrides
from signreel.training.task import Task
from signreel.wording import counted


class ContinuousTask(Task):
    def __init__(
        self,
        overrides: Overrides,
        manifest: Manifest,
        *,
        model: str = "vac",
        backgrounds: storage.Paths = (),
        per_class: int | None = None,
        dae: bool = False,
    ) -> None:
        check_choice("--model", model, CONTINUOUS_MODELS)
        if not backgrounds and (dae or per_class is not None):
            raise UsageError(f"{'--dae' if dae else '--per-class'} needs --backgrounds")
        preset = PRESETS[overrides.preset]
        check_whole("--per-class", per_class := preset.per_class if per_class is None else per_class, 1)
        choices = {"is_vac": model == "vac", "randomizes": bool(backgrounds), "per_class": per_class, "has_dae": dae}
        self.config: ContinuousConfig = overrides.applied_to(replace(preset, **choices))  # type: ignore[arg-type]
        self.notes = overrides.departures(preset, self.config, free=tuple(choices))
        if preset.preset != "tiny" and (manifest.settings.view != "native" or manifest.settings.fps):
            self.notes.append(
                f"the {preset.preset} preset was trained on other crops than its own, which --view native makes"
            )
        self.metric = "phoenix" if manifest.first_corpus == PHOENIX.name else "wer"
        self._mixer = BackgroundMixer(backgrounds, self.config) if backgrounds else None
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
