"""Train and crop the rounds of a fingerspelling run, and keep them on disk so that an interrupted run can resume.

A round is one training of the model. A zoom crops each clip closer to where a round's model looked, for the next round
to train on. A `path` here is no file path: it is the tuple of zoom ratios that leads to a round, and is empty for the
first round.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from signreel import storage
from signreel.sets.loading import Clips, load
from signreel.sets.run_record import Epoch, Round
from signreel.tasks.models import name_zooms
from signreel.training.fingerspelling.config import FingerspellingConfig
from signreel.training.fingerspelling.model import FingerspellingModel, FlatStart
from signreel.training.fingerspelling.search import ZoomPath
from signreel.training.fingerspelling.zooming import attention_box, on_hands
from signreel.training.learner import Experiment
from signreel.training.loader import ExampleDataset
from signreel.training.recognizer import ModelOutput, run_inference
from signreel.training.splits import complete_examples
from signreel.training.trainer import Trainer, best_weights, finished_epochs
from signreel.training.weights import load_weights
from signreel.vision.boxes import Box, grown


class SavedRounds:
    """One run's implementation of `search.Rounds`. Work that is already finished on disk is not done again.

    A set's `number` is its index in `experiment.sets`. `starting_model` makes the model that a round begins with.
    """

    def __init__(
        self, experiment: Experiment, config: FingerspellingConfig, starting_model: Callable[[], FingerspellingModel]
    ) -> None:
        self._experiment = experiment
        self._config = config
        self._starting_model = starting_model
        self._context = experiment.args.context
        self.trained: dict[ZoomPath, Round] = {}

    def errors(self, path: ZoomPath) -> float:
        if path not in self.trained:
            epochs = finished_epochs(self.folder(path), self._context) or self._train(path)
            self.trained[path] = Round(list(path), epochs)
        return self.trained[path].dev_errors

    def crop(self, parent: ZoomPath, ratios: Sequence[float]) -> None:
        children = [(*parent, ratio) for ratio in ratios]
        uncropped = [path for path in children if not self._is_cropped(path)]
        if not uncropped:
            return
        self._experiment.args.log(f"cropping for {'; '.join(map(name_zooms, uncropped))}")
        model = self.trained_model(parent)
        for number, clips in enumerate(self._sets(parent)):
            self._crop_set(model, clips, number, uncropped)
        for path in uncropped:
            self._context.on_main(partial(storage.write_bytes, self._cropped_mark(path), b""))

    def discard(self, path: ZoomPath) -> None:
        self._context.on_main(lambda: storage.remove_tree(storage.join(self.folder(path), "crops")))

    def folder(self, path: ZoomPath) -> str:
        """Return the folder that holds the crops and the training of `path`."""
        return self._experiment.folder("-".join(["round", *map(repr, path)]))

    def trained_model(self, path: ZoomPath) -> FingerspellingModel:
        """Return the model that was trained on the crops of `path`, on the device."""
        model = FingerspellingModel(self._config, self._experiment.vocabulary)
        load_weights(model, best_weights(self.folder(path)))
        return model.to(self._context.device)

    def dev_sets(self, path: ZoomPath) -> list[Clips]:
        """Return the dev sets as the round of `path` sees them."""
        return self._sets(path)[len(self._experiment.train) :]

    def _sets(self, path: ZoomPath) -> list[Clips]:
        """Return the training sets and then the dev sets, as the round of `path` sees them."""
        if not path:
            return self._experiment.sets
        return [load(self._crops(path, number), clips.split) for number, clips in enumerate(self._experiment.sets)]

    def _training_sets(self, path: ZoomPath) -> list[Clips]:
        """Return the training sets as the round of `path` sees them, and then their crops at any further scales."""
        sets = self._sets(path)[: len(self._experiment.train)]
        for number, clips in enumerate(self._experiment.train):
            for scale in self._further_scales(path, number):
                sets.append(load(self._crops(path, number, scale), clips.split))
        return sets

    def _crops(self, path: ZoomPath, number: int, scale: float = 1) -> str:
        """Return the folder of the set that is cut from set `number` for `path`, with boxes grown by `scale`."""
        return storage.join(self.folder(path), "crops", f"{number}-{scale:g}")

    def _cropped_mark(self, path: ZoomPath) -> str:
        """Return the name of the empty file that marks the crops of `path` as made. It stays when they are deleted."""
        return storage.join(self.folder(path), "cropped")

    def _is_cropped(self, path: ZoomPath) -> bool:
        return self._context.on_main(lambda: bool(storage.find(self._cropped_mark(path))))

    def _is_last(self, path: ZoomPath) -> bool:
        """Say whether `path` is the last zoom of a fixed list of ratios. In a search, no path is known to be last."""
        return bool(path) and path == self._config.ratios

    def _further_scales(self, path: ZoomPath, number: int) -> tuple[float, ...]:
        """Return the scale factors, besides 1, at which each box of set `number` is cropped for `path`."""
        is_training_set = number < len(self._experiment.train)
        return self._config.last_scales if is_training_set and self._is_last(path) else ()

    def _crop_set(self, model: FingerspellingModel, clips: Clips, number: int, paths: list[ZoomPath]) -> None:
        """Crop set `number` from its original videos for each of `paths`.

        The `paths` are all one zoom beyond the same round. That round trained `model`, and saw the set as `clips`.
        """

        def box_by_path(output: ModelOutput, view_box: Box) -> dict[ZoomPath, Box]:
            return {path: attention_box(output, view_box, path[-1], self._config) for path in paths}

        examples = complete_examples([clips])
        boxes_of_each_clip = run_inference(model, model.dataset(examples), self._context, box_by_path)
        boxes_by_folder = {}
        for path in paths:
            boxes = [clip_boxes[path] for clip_boxes in boxes_of_each_clip]
            if self._config.zooms_on_hand and len(path) == 1:
                boxes = on_hands(clips, examples, boxes)
            for scale in (1, *self._further_scales(path, number)):
                boxes_by_folder[self._crops(path, number, scale)] = [grown(box, scale) for box in boxes]
        ids = [example.id for example in examples]
        self._context.on_main(lambda: self._experiment.recrop.crop(clips, ids, boxes_by_folder, self._config.side))

    def _train(self, path: ZoomPath) -> list[Epoch]:
        """Train the round of `path`, or what is left of it, and return its epochs."""
        experiment, config = self._experiment, self._config
        model = self.trained_model(path[:-1]) if path and config.continues else self._starting_model()
        train = experiment.training_dataset(model, self._training_sets(path), config.repeats)
        dev = experiment.dev_dataset(model, self.dev_sets(path))
        self._give_flat_start(model, train, path)
        schedule = config.schedule
        if config.last_epochs and self._is_last(path):
            schedule = replace(schedule, epochs=config.last_epochs)
        return Trainer(model, schedule, self.folder(path), experiment.args).fit(train, dev, name_zooms(path))

    def _give_flat_start(self, model: FingerspellingModel, train: ExampleDataset, path: ZoomPath) -> None:
        """Load the weights of the round's flat start into `model`, if the preset has a flat start.

        A flat start is a pretraining on single frames. It is run here unless it has already finished.
        """
        if not self._config.flat_start:
            return
        folder = storage.join(self.folder(path), "flat-start")
        if not finished_epochs(folder, self._context):
            self._experiment.args.seed_torch()
            trainer = Trainer(FlatStart(model), self._config.flat_start, folder, self._experiment.args)
            trainer.fit(train, None, f"{name_zooms(path)}, flat start")
        load_weights(model, best_weights(folder))
