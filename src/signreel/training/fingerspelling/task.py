"""Training a fingerspelling run, and predicting with it."""

from collections.abc import Collection
from contextlib import nullcontext

from msgspec import structs

from signreel import storage
from signreel.errors import UsageError
from signreel.options import FingerspellingOptions
from signreel.sets.loading import Clips, load
from signreel.sets.run_record import RunRecord, round_weights
from signreel.training.context import DistributedContext
from signreel.training.fingerspelling.config import (
    SEARCHED_RATIOS,
    FingerspellingConfig,
    configure,
    for_corpus,
    preset_config,
)
from signreel.training.fingerspelling.language_model import add_language_model, load_decoder
from signreel.training.fingerspelling.model import FingerspellingModel
from signreel.training.fingerspelling.search import SavedRounds, follow, most_trainings, search
from signreel.training.fingerspelling.zooming import RecropRunner, attention_box, zoom_boxes
from signreel.training.recognizer import Vocabulary, run_inference
from signreel.training.splits import check_has_column, check_share_view, complete_examples, examples_in
from signreel.training.task import Experiment, Prediction, Predictor, Task
from signreel.training.weights import load_weights
from signreel.vision.boxes import Box
from signreel.wording import counted


def _check_has_prior(clips: Clips, way_out: str = "") -> None:
    if clips.manifest.settings.swap:
        raise UsageError(f"{clips.folder} has no motion prior; run prepare on it first{way_out}")
    check_has_column(clips, "motion", "the prior is made from", way_out)


class FingerspellingTask(Task):
    """Trains the rounds, and then the language model."""

    config: FingerspellingConfig

    def __init__(
        self, options: FingerspellingOptions, train: list[Clips], dev: list[Clips], recrop: RecropRunner
    ) -> None:
        check_share_view([*train, *dev])
        settings, has_crops = train[0].manifest.settings, all("crops" in clips.column_names for clips in (*train, *dev))
        preset = preset_config(options.preset, settings.view)
        config, notes = for_corpus(configure(preset, options), options, sum(map(len, train)), has_crops=has_crops)
        self.config = config
        self.metric, self.scenes = "letters-released" if config.preset == "released" else "letters", []
        self.notes, self._recrop = notes + config.departures_from(preset), recrop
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
                self._recrop.check(clips, {each.id for each in complete_examples([clips])}, experiment.run)
        self.notes += experiment.choose_training_clips(FingerspellingModel(self.config, experiment.vocabulary))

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
        model, dev = rounds.model(path), complete_examples(rounds.sets(path)[len(experiment.train) :])
        language_model = add_language_model(experiment, model, model.dataset(dev), config.language_model, config.beam)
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
        self._decode = load_decoder(run, record, self._models[-1], self._config.beam)
        if self._config.zooms_on_hand:
            self.parts += ("crops",)

    def check(self, clips: Clips) -> None:
        super().check(clips)
        if self._config.has_prior:
            _check_has_prior(clips)
        if self._config.zooms_on_hand:
            check_has_column(clips, "crops", "this run's first zoom goes by")
        if self.record.ratios:
            self._recrop.check(clips, set(clips.ids), self.run)

    def predict(self, clips: Clips, with_heatmaps: Collection[int] = ()) -> list[Prediction]:
        ratios, rounds = self.record.ratios, list[list[tuple[str, Box]]]()
        with self._recrop.scratch(self.run, clips) if ratios else nullcontext("") as scratch:
            for zooms, model in enumerate(self._models):
                dataset = model.dataset(examples := examples_in([clips]))
                outputs = run_inference(model.to(self.context.device), dataset, self.context, lambda *pair: pair)
                rounds.append([(model.decode(output), box) for output, box in outputs])
                if zooms < len(ratios):
                    attended = [attention_box(output, box, ratios[zooms], self._config) for output, box in outputs]
                    boxes = zoom_boxes(clips, examples, attended, zooms, self._config)
                    out = storage.join(scratch, str(zooms))
                    self._recrop.crop(clips, clips.ids, {out: boxes}, self._config.side)
                    clips = load(out, clips.split)
        predictions = []
        for position, (output, _) in enumerate(outputs):
            texts, boxes = map(list, zip(*(each[position] for each in rounds), strict=True))
            heat = {"attention": output.attention} if position in with_heatmaps and output.attention is not None else {}
            predictions.append(Prediction(self._vocabulary.text(self._decode(output)), texts, boxes, heat))
        return predictions
