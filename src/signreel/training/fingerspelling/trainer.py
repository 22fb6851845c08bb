"""`signreel train fingerspelling`: the rounds, and then the language model."""

from msgspec import structs

from signreel import storage
from signreel.errors import UsageError
from signreel.options import FingerspellingOptions
from signreel.sets.run_record import LanguageModelFit, RunRecord
from signreel.settings import Settings
from signreel.training.course import Experiment
from signreel.training.decoding import beam_search
from signreel.training.examples import ExampleDataset, complete_examples
from signreel.training.fingerspelling.language_model import LANGUAGE_MODEL, train_letter_lm
from signreel.training.fingerspelling.model import FingerspellingModel
from signreel.training.fingerspelling.recipes import SEARCHED_RATIOS, FingerspellingConfig, configure, preset_config
from signreel.training.fingerspelling.rounds import SavedRounds
from signreel.training.fingerspelling.search import ZoomPath, follow, most_trainings, search
from signreel.training.fingerspelling.zooming import RecropRunner
from signreel.training.inference import run_inference
from signreel.training.task import Task
from signreel.training.tensors import save_tensors
from signreel.wording import counted


class FingerspellingTask(Task):
    config: FingerspellingConfig

    def __init__(self, options: FingerspellingOptions, settings: Settings, recrop: RecropRunner) -> None:
        preset = preset_config(options.preset, settings.view)
        self.config = config = configure(preset, options)
        self.metric, self.scenes = "letters-released" if config.preset == "released" else "letters", []
        self.notes, self._recrop = config.departures_from(preset), recrop
        own_views = ("face", "whole") if config.preset == "released" else ("face", "face-scale", "whole", "hand")
        is_own = settings.preset == config.preset and not settings.departs_from_preset and settings.view in own_views
        if config.preset != "tiny" and not is_own:
            making = f"prepare --preset {config.preset} makes those"
            self.notes.append(f"the {config.preset} preset was trained on other crops than its own; {making}")

    def check(self, experiment: Experiment) -> None:
        for clips in (*experiment.train, *experiment.dev):
            if clips.manifest.settings.swap and self.config.has_prior:
                raise UsageError(f"{clips.folder} has no motion prior; run prepare on it first, or pass --no-prior")
            if self.config.ratios != ():
                self._recrop.check(clips, {each.id for each in complete_examples([clips])}, experiment.folder("crops"))
        self.notes += experiment.unusable_clip_notes(FingerspellingModel(self.config, experiment.vocabulary))

    def _add_language_model(self, experiment: Experiment, rounds: SavedRounds, path: ZoomPath) -> LanguageModelFit:
        model, dev = rounds.model(path), complete_examples(rounds.sets(path)[len(experiment.train) :])
        context, vocabulary = experiment.args.context, experiment.vocabulary
        log_probs = run_inference(
            model, ExampleDataset(dev, model.input_spec), context, lambda output, _: output.log_probs
        )

        def fit() -> LanguageModelFit:
            experiment.args.seed_torch()
            words = [
                vocabulary.numbers(each.label) for each in complete_examples(experiment.train) if each.label.strip()
            ]
            letters = train_letter_lm(words, vocabulary.classes)
            save_tensors(storage.join(experiment.run, LANGUAGE_MODEL), letters.state_dict())

            def errors(weight: float, bonus: float) -> float:
                found = (beam_search(each, self.config.beam, letters.scorer(weight, bonus)) for each in log_probs)
                return experiment.args.metric.total((each.label for each in dev), map(vocabulary.text, found)).percent

            least, weight, bonus = min((errors(*choice), *choice) for choice in self.config.language_model)
            return LanguageModelFit(weight, bonus, least)

        return context.on_main(fit)

    def fit(self, experiment: Experiment, record: RunRecord) -> RunRecord:
        config, rounds = self.config, SavedRounds(experiment, self.config, self._recrop)
        each = f"of {counted(config.schedule.epochs, 'epoch')} each" + ", after a flat start" * bool(config.flat_start)
        if config.ratios is None:
            most = most_trainings(len(SEARCHED_RATIOS), config.most_zooms)
            experiment.args.log(
                f"the search for ratios takes from {1 + len(SEARCHED_RATIOS)} to {most} trainings {each}"
            )
            path = search(rounds, SEARCHED_RATIOS, config.most_zooms)
        else:
            experiment.args.log(f"this takes {counted(len(config.ratios) + 1, 'training')} {each}")
            path = follow(rounds, config.ratios)
        language_model = self._add_language_model(experiment, rounds, path) if config.language_model else None
        for zooms in range(len(path) + 1):
            experiment.publish_weights(rounds.weights(path[:zooms]), zooms)
        return structs.replace(
            record, rounds=list(rounds.trained.values()), ratios=list(path), language_model=language_model
        )
