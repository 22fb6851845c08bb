"""Train the fingerspelling attention model, and predict text with it.

Training goes in rounds, each of which gives a model. Between two rounds comes a zoom, which crops each clip closer to
where the last model looked. Prediction repeats the same zooms. A view is the region of the original video that a
clip's frames show, and the prior is a map of the motion in that region.
"""

from contextlib import nullcontext
from dataclasses import replace

from msgspec import structs

from signreel import storage
from signreel.errors import UsageError
from signreel.sets.loading import Clips, load
from signreel.sets.run_record import RunRecord, round_weights
from signreel.settings import Settings
from signreel.tasks.fingerspelling import FingerspellingOptions
from signreel.training.context import DistributedContext
from signreel.training.fingerspelling.config import (
    SEARCHED_RATIOS,
    FingerspellingConfig,
    configure,
    for_corpus,
    preset_config,
)
from signreel.training.fingerspelling.model import FingerspellingModel
from signreel.training.fingerspelling.rounds import SavedRounds
from signreel.training.fingerspelling.search import ZoomPath, follow, most_trainings, search
from signreel.training.fingerspelling.zooming import attention_box, on_hands
from signreel.training.language_model import add_language_model, load_decoder
from signreel.training.learner import Experiment, Learner
from signreel.training.predictor import Prediction, Predictor
from signreel.training.recognizer import ModelOutput, run_inference
from signreel.training.recropping import RecropRunner
from signreel.training.splits import check_has_column, check_share_view, complete_examples, examples_in
from signreel.training.weights import Weights, load_weights
from signreel.vision.boxes import Box
from signreel.wording import counted

# For each clip, the output of one round's model and the box of the view that the model saw.
_RoundOutputs = list[tuple[ModelOutput, Box]]

# The views on which the authors trained each published preset.
_PUBLISHED_VIEWS = {"paper": ("face", "face-scale", "whole", "hand"), "released": ("face", "whole")}


def _check_has_prior(clips: Clips, advice: str = "") -> None:
    """Refuse a set from which no motion prior can be made. `advice` is appended to the error message."""
    if clips.manifest.settings.swap:  # the set was made by `scenes`, which swaps backgrounds
        raise UsageError(f"{clips.folder} has no motion prior; run prepare on it first{advice}")
    check_has_column(clips, "motion", "the prior is made from", advice)


def _crop_notes(preset: str, settings: Settings) -> list[str]:
    """Return a note if a published `preset` is trained on crops that were not prepared as its authors' were."""
    if preset not in _PUBLISHED_VIEWS:
        return []
    if settings.preset == preset and not settings.departs_from_preset and settings.view in _PUBLISHED_VIEWS[preset]:
        return []
    return [f"the {preset} preset was trained on other crops than its own; prepare --preset {preset} makes those"]


class FingerspellingLearner(Learner[FingerspellingModel]):
    """A learner that trains each round and then the language model. Its options must be FingerspellingOptions."""

    config: FingerspellingConfig

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(experiment)
        options = experiment.options
        assert isinstance(options, FingerspellingOptions)
        check_share_view(experiment.sets)

        settings = experiment.train[0].manifest.settings
        preset = preset_config(options.preset, settings.view)
        clip_count = sum(map(len, experiment.train))
        has_crops = all("crops" in clips.column_names for clips in experiment.sets)
        self.config, self.notes = for_corpus(configure(preset, options), options, clip_count, has_crops=has_crops)
        self.notes += self.config.departure_notes(preset)
        self.notes += _crop_notes(options.preset, settings)

        for clips in experiment.sets:
            if self.config.has_prior:
                _check_has_prior(clips, ", or pass --no-prior")
            if self.config.ratios != ():
                ids = {example.id for example in complete_examples([clips])}
                experiment.recrop.check(clips, ids, experiment.run)

    def make_model(self) -> FingerspellingModel:
        return FingerspellingModel(self.config, self.experiment.vocabulary)

    def _train_rounds(self, rounds: SavedRounds) -> ZoomPath:
        """Log how many rounds to expect, train them, and return the ratios of the zooms that the run will use."""
        config, log = self.config, self.experiment.args.log
        length = f"of {counted(config.schedule.epochs, 'epoch')} each"
        if config.flat_start:
            length += ", after a flat start"
        if config.ratios is not None:
            log(f"this takes {counted(len(config.ratios) + 1, 'training')} {length}")
            return follow(rounds, config.ratios)
        least = most_trainings(len(SEARCHED_RATIOS), most_zooms=1)
        most = most_trainings(len(SEARCHED_RATIOS), config.most_zooms)
        log(f"the search for ratios takes from {least} to {most} trainings {length}")
        return search(rounds, SEARCHED_RATIOS, config.most_zooms)

    def fit(self, record: RunRecord, backbone_weights: Weights | None) -> RunRecord:
        experiment, config = self.experiment, self.config
        rounds = SavedRounds(experiment, config, lambda: self.starting_model(backbone_weights))
        path = self._train_rounds(rounds)
        last_model = rounds.trained_model(path)
        dev = last_model.dataset(complete_examples(rounds.dev_sets(path)))
        language_model = add_language_model(experiment, last_model, dev, config.language_model, config.beam)
        for zooms in range(len(path) + 1):
            experiment.publish_weights(rounds.folder(path[:zooms]), zooms)
        trained = list(rounds.trained.values())
        return structs.replace(record, rounds=trained, ratios=list(path), language_model=language_model)


class FingerspellingPredictor(Predictor):
    """Each round's model finds the next round's crops, and the last round's model gives the text."""

    can_zoom = True

    def __init__(self, run: str, record: RunRecord, context: DistributedContext, recrop: RecropRunner) -> None:
        super().__init__(run, record, context, recrop)
        self._config = FingerspellingConfig.of_run(run, record)
        self._models = []
        for zooms in range(len(record.ratios) + 1):
            model = FingerspellingModel(self._config, self.vocabulary)
            load_weights(model, round_weights(run, zooms))
            self._models.append(model.to(context.device))
        self._decode = load_decoder(run, record, self._models[-1], self._config.beam)
        if self._config.zooms_on_hand:
            self.keep += ("crops",)

    def check(self, clips: Clips) -> None:
        super().check(clips)
        if self._config.has_prior:
            _check_has_prior(clips)
        if self._config.zooms_on_hand:
            check_has_column(clips, "crops", "this run's first zoom goes by")
        if self.record.ratios:
            self.recrop.check(clips, set(clips.ids), self.run)

    def _zoomed(self, clips: Clips, outputs: _RoundOutputs, zooms: int, out: str) -> Clips:
        """Zoom in on `clips` where their `outputs` point, write the result to the folder `out`, and return it as a set.

        `zooms` is the number of zooms that `clips` have already had.
        """
        ratio = self.record.ratios[zooms]
        boxes = [attention_box(output, view_box, ratio, self._config) for output, view_box in outputs]
        if self._config.zooms_on_hand and zooms == 0:
            boxes = on_hands(clips, examples_in([clips]), boxes)
        self.recrop.crop(clips, clips.ids, {out: boxes}, self._config.side)
        return load(out, clips.split)

    def predict(self, clips: Clips) -> list[Prediction]:
        texts_by_round = []
        boxes_by_round = []
        crops_folder = self.recrop.crops_folder(self.run, clips) if self.record.ratios else nullcontext("")
        with crops_folder as folder:
            for zooms, model in enumerate(self._models):
                dataset = model.dataset(examples_in([clips]))
                outputs = run_inference(model, dataset, self.context, lambda output, view_box: (output, view_box))
                texts_by_round.append([model.decode(output) for output, _ in outputs])
                boxes_by_round.append([view_box for _, view_box in outputs])
                if zooms < len(self.record.ratios):
                    clips = self._zoomed(clips, outputs, zooms, storage.join(folder, str(zooms)))

        predictions = []
        for position, (last_output, _) in enumerate(outputs):
            prediction = replace(
                self.prediction_of(last_output, self._decode(last_output)),
                by_round=[texts[position] for texts in texts_by_round],
                boxes=[boxes[position] for boxes in boxes_by_round],
                attention=last_output.attention,
            )
            predictions.append(prediction)
        return predictions
