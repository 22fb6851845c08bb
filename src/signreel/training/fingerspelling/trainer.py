"""`signreel train fingerspelling`: the rounds, and then the language model."""

from collections.abc import Sequence
from dataclasses import replace

from signreel import storage
from signreel.errors import UsageError
from signreel.sets.run_record import RunRecord
from signreel.settings import Settings, check_whole
from signreel.training.course import Course
from signreel.training.decoding import beam_search
from signreel.training.examples import Examples, complete_examples
from signreel.training.fingerspelling.language_model import LANGUAGE_MODEL, train_letter_model
from signreel.training.fingerspelling.model import Speller
from signreel.training.fingerspelling.recipes import SEARCHED_RATIOS, Recipe, preset_recipe
from signreel.training.fingerspelling.rounds import SavedRounds
from signreel.training.fingerspelling.search import Path, follow, most_trainings, search
from signreel.training.fingerspelling.zooming import Cropper
from signreel.training.inference import read_all
from signreel.training.overrides import Overrides
from signreel.training.task import Trainer
from signreel.training.tensors import save_tensors
from signreel.wording import counted

_MOST_ZOOMS = 12


def _ratios(given: str | Sequence[float]) -> tuple[float, ...] | None:
    if given in ("search", "none"):
        return None if given == "search" else ()
    try:
        ratios = tuple(map(float, given.split(",") if isinstance(given, str) else given))
    except (ValueError, TypeError):
        ratios = (0,)
    if len(ratios) > _MOST_ZOOMS or not all(0.1 <= ratio < 1 for ratio in ratios):
        raise UsageError(f"--ratios takes search, none, or up to {_MOST_ZOOMS} numbers from 0.1 to below 1, as 0.7,0.7")
    return ratios


class SpellingTrainer(Trainer):
    def __init__(
        self,
        overrides: Overrides,
        settings: Settings,
        cropper: Cropper,
        *,
        ratios: str | Sequence[float] | None = None,
        max_zooms: int | None = None,
        attention: bool = True,
        prior: bool = True,
        language_model: bool = True,
    ) -> None:
        preset = recipe = preset_recipe(overrides.preset, settings.view)
        if not attention:
            if ratios is not None and _ratios(ratios) != ():
                raise UsageError("a zoom follows the attention, so --ratios cannot go with --no-attention")
            recipe, ratios, prior = replace(recipe, has_attention=False), "none", False
        if ratios is not None and _ratios(ratios) != recipe.ratios:
            recipe = replace(recipe, ratios=_ratios(ratios), last_scales=(), last_epochs=None)
        if max_zooms is not None:
            check_whole("--max-zooms", max_zooms, 1, _MOST_ZOOMS)
            if recipe.ratios is not None:
                raise UsageError("--max-zooms bounds a search, so it goes with --ratios search")
            recipe = replace(recipe, most_zooms=max_zooms)
        recipe = replace(recipe, has_prior=prior, language_model=recipe.language_model if language_model else ())
        if overrides.epochs:  # the flat start keeps its share
            flat, share = recipe.flat_start, overrides.epochs / recipe.schedule.epochs
            recipe = replace(
                recipe, last_epochs=None, flat_start=flat and replace(flat, epochs=round(share * flat.epochs))
            )
        self.recipe: Recipe = overrides.applied_to(recipe)
        self.metric, self.scenes = "letters-released" if recipe.preset == "released" else "letters", []
        self.notes, self._cropper = overrides.departures(preset, self.recipe), cropper
        own_views = ("face", "whole") if recipe.preset == "released" else ("face", "face-scale", "whole", "hand")
        is_own = settings.preset == recipe.preset and not settings.departs_from_preset and settings.view in own_views
        if recipe.preset != "tiny" and not is_own:
            making = f"prepare --preset {recipe.preset} makes those"
            self.notes.append(f"the {recipe.preset} preset was trained on other crops than its own; {making}")

    def check(self, course: Course) -> None:
        for clips in (*course.train, *course.dev):
            if clips.manifest.settings.swap and self.recipe.has_prior:
                raise UsageError(f"{clips.folder} has no motion prior; run prepare on it first, or pass --no-prior")
            if self.recipe.ratios != ():
                self._cropper.check(clips, {each.id for each in complete_examples([clips])}, course.folder("crops"))
        self.notes += course.left_out(Speller(self.recipe, course.vocabulary))

    def _add_language_model(self, course: Course, rounds: SavedRounds, path: Path) -> dict[str, float]:
        model, dev = rounds.model(path), complete_examples(rounds.sets(path)[len(course.train) :])
        machine, vocabulary = course.lesson.machine, course.vocabulary
        log_probs = read_all(model, Examples(dev, model.intake), machine, lambda reading, _: reading.log_probs)

        def fit() -> dict[str, float]:
            course.lesson.seed_torch()
            words = [vocabulary.numbers(each.label) for each in complete_examples(course.train) if each.label.strip()]
            letters = train_letter_model(words, vocabulary.classes)
            save_tensors(storage.join(course.run, LANGUAGE_MODEL), letters.state_dict())

            def errors(weight: float, bonus: float) -> float:
                found = (beam_search(each, self.recipe.beam, letters.guide(weight, bonus)) for each in log_probs)
                return course.lesson.metric.total((each.label for each in dev), map(vocabulary.text, found)).percent

            least, weight, bonus = min((errors(*choice), *choice) for choice in self.recipe.language_model)
            return {"weight": weight, "bonus": bonus, "dev_errors": least}

        return machine.once(fit)

    def teach(self, course: Course, record: RunRecord) -> RunRecord:
        recipe, rounds = self.recipe, SavedRounds(course, self.recipe, self._cropper)
        each = f"of {counted(recipe.schedule.epochs, 'epoch')} each" + ", after a flat start" * bool(recipe.flat_start)
        if recipe.ratios is None:
            most = most_trainings(len(SEARCHED_RATIOS), recipe.most_zooms)
            course.lesson.say(f"the search for ratios takes from {1 + len(SEARCHED_RATIOS)} to {most} trainings {each}")
            path = search(rounds, SEARCHED_RATIOS, recipe.most_zooms)
        else:
            course.lesson.say(f"this takes {counted(len(recipe.ratios) + 1, 'training')} {each}")
            path = follow(rounds, recipe.ratios)
        language_model = self._add_language_model(course, rounds, path) if recipe.language_model else None
        for zooms in range(len(path) + 1):
            course.keep(rounds.weights(path[:zooms]), zooms)
        return replace(record, rounds=list(rounds.trained.values()), ratios=list(path), language_model=language_model)
