"""The rounds of one run, on disk. Whatever is finished is found there, so a search can simply be run again."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from signreel import storage
from signreel.sets.loading import Clips, load
from signreel.sets.run_record import Round, round_name
from signreel.training.course import Experiment
from signreel.training.examples import ExampleDataset, complete_examples
from signreel.training.fingerspelling.flat_start import FlatStart
from signreel.training.fingerspelling.model import FingerspellingModel
from signreel.training.fingerspelling.recipes import FingerspellingConfig
from signreel.training.fingerspelling.search import ZoomPath
from signreel.training.fingerspelling.zooming import RecropRunner, zoom_box
from signreel.training.inference import run_inference
from signreel.training.loop import WEIGHTS, Trainer
from signreel.training.tensors import load_weights
from signreel.vision.boxes import grown


class SavedRounds:
    def __init__(self, experiment: Experiment, config: FingerspellingConfig, recrop: RecropRunner) -> None:
        self._experiment, self._config, self._recrop, self._context = (
            experiment,
            config,
            recrop,
            experiment.args.context,
        )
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
        model = (
            self.model(path[:-1])
            if path and config.continues
            else experiment.new_model(lambda: FingerspellingModel(config, experiment.vocabulary))
        )
        schedule = config.schedule
        if config.last_epochs and self._is_last(path):
            schedule = replace(schedule, epochs=config.last_epochs)
        examples, name = experiment.datasets(model, train, dev), round_name(list(path))
        if config.flat_start:
            start = storage.join(folder, "flat-start")
            if not experiment.history(start):
                experiment.args.seed_torch()
                Trainer(FlatStart(model), config.flat_start, start, experiment.args).fit(
                    examples[0], None, f"{name}, flat start"
                )
            load_weights(model, storage.join(start, WEIGHTS))
        return Round(list(path), Trainer(model, schedule, folder, experiment.args).fit(*examples, name))

    def errors(self, path: ZoomPath) -> float:
        if path not in self.trained:
            self.trained[path] = self._train(path)
        return self.trained[path].dev_errors

    def crop(self, parent: ZoomPath, ratios: Sequence[float]) -> None:
        paths = [(*parent, ratio) for ratio in ratios]
        if not (
            paths := [path for path in paths if not self._context.on_main(partial(storage.find, self._mark(path)))]
        ):
            return
        self._experiment.args.log(f"cropping for {'; '.join(round_name(list(path)) for path in paths)}")
        model = self.model(parent)
        for number, clips in enumerate(self.sets(parent)):
            listed = complete_examples([clips])
            boxes = run_inference(
                model,
                ExampleDataset(listed, model.input_spec),
                self._context,
                lambda output, view_box: [zoom_box(output, view_box, path[-1], self._config) for path in paths],
            )
            outs = {
                self._out(path, number, scale): [grown(its[at], scale) for its in boxes]
                for at, path in enumerate(paths)
                for scale in self._scales(path, number)
            }
            self._context.on_main(
                partial(self._recrop.crop, clips, [each.id for each in listed], outs, self._config.side)
            )
        for path in paths:
            self._context.on_main(partial(storage.write_bytes, self._mark(path), b""))

    def _mark(self, path: ZoomPath) -> str:
        return storage.join(self._folder(path), "cropped")

    def discard(self, path: ZoomPath) -> None:
        self._context.on_main(lambda: storage.remove_tree(storage.join(self._folder(path), "crops")))
