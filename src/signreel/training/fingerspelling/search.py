"""The rounds of training and zooming, and the search for their ratios. A path is the ratios of one chain of rounds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from signreel import storage
from signreel.sets.loading import Clips, load
from signreel.sets.run_record import Round, round_name
from signreel.training.fingerspelling.config import FingerspellingConfig
from signreel.training.fingerspelling.model import FingerspellingModel, FlatStart
from signreel.training.fingerspelling.zooming import RecropRunner, attention_box, zoom_boxes
from signreel.training.recognizer import ModelOutput, run_inference
from signreel.training.splits import complete_examples
from signreel.training.task import Experiment
from signreel.training.trainer import WEIGHTS, Trainer
from signreel.training.weights import load_weights
from signreel.vision.boxes import Box, grown

BEAM = 2

ZoomPath = tuple[float, ...]


class Rounds(Protocol):
    def errors(self, path: ZoomPath) -> float:
        """On dev, after training on the path's crops."""

    def crop(self, parent: ZoomPath, ratios: Sequence[float]) -> None:
        """Make the crops of those of its children that need them."""

    def discard(self, path: ZoomPath) -> None:
        """Delete its crops."""


def most_trainings(choices: int, most_zooms: int) -> int:
    return 1 + choices * sum(min(choices**depth, BEAM) for depth in range(most_zooms))


def follow(rounds: Rounds, ratios: Sequence[float]) -> ZoomPath:
    path: ZoomPath = ()
    rounds.errors(path)
    for ratio in ratios:
        rounds.crop(path, [ratio])
        rounds.errors((*path, ratio))
        rounds.discard(path)
        path = (*path, ratio)
    return path


def search(rounds: Rounds, choices: Sequence[float], most_zooms: int) -> ZoomPath:
    """The best path found by a beam search that stops when a further zoom gains nothing. Its crops are kept."""
    best: ZoomPath = ()
    beam = [best]
    rounds.errors(best)
    for _ in range(most_zooms):
        leaders: list[ZoomPath] = []
        for parent in beam:
            rounds.crop(parent, choices)
            for ratio in choices:
                leaders = sorted([*leaders, (*parent, ratio)], key=rounds.errors)
                if len(leaders) > BEAM:
                    rounds.discard(leaders.pop())
            if parent != best:
                rounds.discard(parent)
        if rounds.errors(leaders[0]) >= rounds.errors(best):
            break
        rounds.discard(best)
        best, beam = leaders[0], leaders
    return best


class SavedRounds:
    """The rounds of one run, on disk. Whatever is finished is found there, so a search can simply be run again."""

    def __init__(self, experiment: Experiment, config: FingerspellingConfig, recrop: RecropRunner) -> None:
        self._experiment, self._config, self._recrop = experiment, config, recrop
        self._context = experiment.args.context
        self.trained: dict[ZoomPath, Round] = {}

    def _folder(self, path: ZoomPath) -> str:
        return self._experiment.folder("-".join(["round", *map(repr, path)]))

    def weights(self, path: ZoomPath) -> str:
        return storage.join(self._folder(path), WEIGHTS)

    def _out(self, path: ZoomPath, number: int, scale: float = 1) -> str:
        return storage.join(self._folder(path), "crops", f"{number}-{scale:g}")

    def _is_last(self, path: ZoomPath) -> bool:
        return bool(path) and path == self._config.ratios

    def _scales(self, path: ZoomPath, number: int) -> tuple[float, ...]:
        is_train = number < len(self._experiment.train)
        return (1, *self._config.last_scales) if is_train and self._is_last(path) else (1,)

    def sets(self, path: ZoomPath) -> list[Clips]:
        """The training sets and then the dev sets, as that round sees them."""
        given = [*self._experiment.train, *self._experiment.dev]
        return [load(self._out(path, number), clips.split) for number, clips in enumerate(given)] if path else given

    def model(self, path: ZoomPath) -> FingerspellingModel:
        model = FingerspellingModel(self._config, self._experiment.vocabulary)
        load_weights(model, self.weights(path))
        return model.to(self._context.device)

    def _train(self, path: ZoomPath) -> Round:
        experiment, config, folder = self._experiment, self._config, self._folder(path)
        if epochs := experiment.history(folder):
            return Round(list(path), epochs)
        sets = self.sets(path)
        train, dev = sets[: len(experiment.train)], sets[len(experiment.train) :]
        train += [
            load(self._out(path, n, scale), each.split)
            for n, each in enumerate(experiment.train)
            for scale in self._scales(path, n)[1:]
        ]
        if path and config.continues:
            model = self.model(path[:-1])
        else:
            model = experiment.new_model(lambda: FingerspellingModel(config, experiment.vocabulary))
        schedule = config.schedule
        if config.last_epochs and self._is_last(path):
            schedule = replace(schedule, epochs=config.last_epochs)
        (train_set, dev_set), name = experiment.datasets(model, train, dev, config.repeats), round_name(list(path))
        if config.flat_start:
            start = storage.join(folder, "flat-start")
            if not experiment.history(start):
                experiment.args.seed_torch()
                trainer = Trainer(FlatStart(model), config.flat_start, start, experiment.args)
                trainer.fit(train_set, None, f"{name}, flat start")
            load_weights(model, storage.join(start, WEIGHTS))
        return Round(list(path), Trainer(model, schedule, folder, experiment.args).fit(train_set, dev_set, name))

    def errors(self, path: ZoomPath) -> float:
        if path not in self.trained:
            self.trained[path] = self._train(path)
        return self.trained[path].dev_errors

    def crop(self, parent: ZoomPath, ratios: Sequence[float]) -> None:
        on_main, children = self._context.on_main, [(*parent, ratio) for ratio in ratios]
        if not (paths := [path for path in children if not on_main(partial(storage.find, self._mark(path)))]):
            return
        self._experiment.args.log(f"cropping for {'; '.join(round_name(list(path)) for path in paths)}")
        model = self.model(parent)

        def attention_boxes(output: ModelOutput, view_box: Box) -> list[Box]:
            return [attention_box(output, view_box, path[-1], self._config) for path in paths]

        for number, clips in enumerate(self.sets(parent)):
            listed, outs = complete_examples([clips]), {}
            attended = run_inference(model, model.dataset(listed), self._context, attention_boxes)
            for at, path in enumerate(paths):
                boxes = zoom_boxes(clips, listed, [its[at] for its in attended], len(parent), self._config)
                for scale in self._scales(path, number):
                    outs[self._out(path, number, scale)] = [grown(box, scale) for box in boxes]
            on_main(partial(self._recrop.crop, clips, [each.id for each in listed], outs, self._config.side))
        for path in paths:
            on_main(partial(storage.write_bytes, self._mark(path), b""))

    def _mark(self, path: ZoomPath) -> str:
        return storage.join(self._folder(path), "cropped")

    def discard(self, path: ZoomPath) -> None:
        self._context.on_main(lambda: storage.remove_tree(storage.join(self._folder(path), "crops")))
