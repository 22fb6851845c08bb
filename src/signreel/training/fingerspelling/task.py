"""Training a fingerspelling run, and predicting with it."""

from collections.abc import Collection

from msgspec import structs

from signreel import storage
from signreel.errors import UsageError
from signreel.options import FingerspellingOptions
from signreel.sets.loading import Clips, load
from signreel.sets.run_record import LanguageModelFit, RunRecord, round_weights
from signreel.settings import Settings
from signreel.training.context import DistributedContext
from signreel.training.fingerspelling.config import SEARCHED_RATIOS, FingerspellingConfig, configure, preset_config
from signreel.training.fingerspelling.language_model import LANGUAGE_MODEL, LetterLM, train_letter_lm
from signreel.training.fingerspelling.model import FingerspellingModel
from signreel.training.fingerspelling.search import SavedRounds, ZoomPath, follow, most_trainings, search
from signreel.training.fingerspelling.zooming import RecropRunner, zoom_box
from signreel.training.recognizer import ModelOutput, Vocabulary, beam_search, run_inference
from signreel.training.splits import check_has_column, complete_examples, examples_in
from signreel.training.task import Experiment, Prediction, Predictor, Task
from signreel.training.weights import load_weights, save_tensors
from signreel.vision.boxes import Box
from signreel.wording import counted


def _check_has_prior(clips: Clips, way_out: str = "") -> None:
    if clips.manifest.settings.swap:
        raise UsageError(f"{clips.folder} has no motion prior; run prepare on it first{way_out}")
    check_has_column(clips, "motion", "the prior is made from", way_out)


class FingerspellingTask(Task):
    """Trains the rounds, and then the language model."""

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
            if self.config.has_prior:
                _check_has_prior(clips, ", or pass --no-prior")
            if self.config.ratios != ():
                self._recrop.check(clips, {each.id for each in complete_examples([clips])}, experiment.folder("crops"))
        self.notes += experiment.unusable_clip_notes(FingerspellingModel(self.config, experiment.vocabulary))

    def _add_language_model(self, experiment: Experiment, rounds: SavedRounds, path: ZoomPath) -> LanguageModelFit:
        model, dev = rounds.model(path), complete_examples(rounds.sets(path)[len(experiment.train) :])
        context, vocabulary = experiment.args.context, experiment.vocabulary
        log_probs = run_inference(model, model.dataset(dev), context, lambda output, _: output.log_probs)

        def fit() -> LanguageModelFit:
            experiment.args.seed_torch()
            labels = (each.label for each in complete_examples(experiment.train))
            words = [vocabulary.numbers(label) for label in labels if label.strip()]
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
            least, most = 1 + len(SEARCHED_RATIOS), most_trainings(len(SEARCHED_RATIOS), config.most_zooms)
            experiment.args.log(f"the search for ratios takes from {least} to {most} trainings {each}")
            path = search(rounds, SEARCHED_RATIOS, config.most_zooms)
        else:
            experiment.args.log(f"this takes {counted(len(config.ratios) + 1, 'training')} {each}")
            path = follow(rounds, config.ratios)
        language_model = self._add_language_model(experiment, rounds, path) if config.language_model else None
        for zooms in range(len(path) + 1):
            experiment.publish_weights(rounds.weights(path[:zooms]), zooms)
        trained = list(rounds.trained.values())
        return structs.replace(record, rounds=trained, ratios=list(path), language_model=language_model)


class FingerspellingPredictor(Predictor):
    """Each round's model finds the next round's crops."""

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
        if self._config.has_prior:
            _check_has_prior(clips)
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
                examples = model.dataset(examples_in([clips]))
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
