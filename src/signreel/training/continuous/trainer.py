"""`signreel train continuous`: one training."""

from dataclasses import replace

from signreel import storage
from signreel.arguments import check_choice
from signreel.datasets.phoenix import PHOENIX
from signreel.errors import UsageError
from signreel.sets.manifest import Manifest
from signreel.sets.run_record import Round, RunRecord
from signreel.settings import CONTINUOUS_MODELS, check_whole
from signreel.training.continuous.model import Glosser
from signreel.training.continuous.recipes import PRESETS, Recipe
from signreel.training.continuous.varying import Backgrounds
from signreel.training.course import Course
from signreel.training.loop import WEIGHTS, Training
from signreel.training.overrides import Overrides
from signreel.training.task import Trainer
from signreel.wording import counted


class GlossTrainer(Trainer):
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
        self.recipe: Recipe = overrides.applied_to(replace(preset, **choices))  # type: ignore[arg-type]
        self.notes = overrides.departures(preset, self.recipe, free=tuple(choices))
        if preset.preset != "tiny" and (manifest.settings.view != "native" or manifest.settings.fps):
            self.notes.append(
                f"the {preset.preset} preset was trained on other crops than its own, which --view native makes"
            )
        self.metric = "phoenix" if manifest.first_corpus == PHOENIX.name else "wer"
        self._backgrounds = Backgrounds(backgrounds, self.recipe) if backgrounds else None
        self.scenes = self._backgrounds.hashes if self._backgrounds else []

    def check(self, course: Course) -> None:
        self.notes += course.left_out(Glosser(self.recipe, course.vocabulary))

    def teach(self, course: Course, record: RunRecord) -> RunRecord:
        recipe, folder = self.recipe, course.folder("round")
        name = record.name_of([])
        if not (epochs := course.finished(folder)):
            mixing = f", mixing in {counted(len(self.scenes), 'scene')}" if self.scenes else ""
            course.lesson.say(f"this takes 1 training of {counted(recipe.schedule.epochs, 'epoch')}{mixing}")
            model = course.fresh(lambda: Glosser(recipe, course.vocabulary))
            model.equip(self._backgrounds)
            epochs = Training(model, recipe.schedule, folder, course.lesson).run(
                *course.examples(model, course.train, course.dev), name
            )
        course.keep(storage.join(folder, WEIGHTS), zooms=0)
        return replace(record, rounds=[Round([], epochs)])
