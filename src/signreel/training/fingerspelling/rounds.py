"""The rounds of one run, on disk. Whatever is finished is found there, so a search can simply be run again."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from signreel import storage
from signreel.sets.loading import Clips
from signreel.sets.run_record import Round, round_name
from signreel.training.course import Course
from signreel.training.examples import Examples, complete_examples
from signreel.training.fingerspelling.flat_start import FlatStart
from signreel.training.fingerspelling.model import Speller
from signreel.training.fingerspelling.recipes import Recipe
from signreel.training.fingerspelling.search import Path
from signreel.training.fingerspelling.zooming import Cropper, cropped, zoom_box
from signreel.training.inference import read_all
from signreel.training.loop import WEIGHTS, Training
from signreel.training.tensors import load_weights
from signreel.vision.boxes import grown


class SavedRounds:
    def __init__(self, course: Course, recipe: Recipe, cropper: Cropper) -> None:
        self._course, self._recipe, self._cropper, self._machine = course, recipe, cropper, course.lesson.machine
        self.trained: dict[Path, Round] = {}

    def _folder(self, path: Path) -> str:
        return self._course.folder("-".join(["round", *map(repr, path)]))

    def weights(self, path: Path) -> str:
        return storage.join(self._folder(path), WEIGHTS)

    def _out(self, path: Path, number: int, scale: float = 1) -> str:
        return storage.join(self._folder(path), "crops", f"{number}-{scale:g}")

    def _is_last(self, path: Path) -> bool:
        return bool(path) and path == self._recipe.ratios

    def _scales(self, path: Path, number: int) -> tuple[float, ...]:
        is_train = number < len(self._course.train)
        return (1, *self._recipe.last_scales) if is_train and self._is_last(path) else (1,)

    def sets(self, path: Path) -> list[Clips]:
        """The training sets and then the dev sets, as that round sees them."""
        given = [*self._course.train, *self._course.dev]
        return [cropped(self._out(path, number), clips) for number, clips in enumerate(given)] if path else given

    def model(self, path: Path) -> Speller:
        model = Speller(self._recipe, self._course.vocabulary)
        load_weights(model, self.weights(path))
        return model.to(self._machine.device)

    def _train(self, path: Path) -> Round:
        course, recipe, folder = self._course, self._recipe, self._folder(path)
        if epochs := course.finished(folder):
            return Round(list(path), epochs)
        sets = self.sets(path)
        train, dev = sets[: len(course.train)], sets[len(course.train) :]
        train += [
            cropped(self._out(path, n, scale), each)
            for n, each in enumerate(course.train)
            for scale in self._scales(path, n)[1:]
        ]
        model = (
            self.model(path[:-1])
            if path and recipe.continues
            else course.fresh(lambda: Speller(recipe, course.vocabulary))
        )
        schedule = recipe.schedule
        if recipe.last_epochs and self._is_last(path):
            schedule = replace(schedule, epochs=recipe.last_epochs)
        examples, name = course.examples(model, train, dev), round_name(list(path))
        if recipe.flat_start:
            start = storage.join(folder, "flat-start")
            if not course.finished(start):
                course.lesson.seed_torch()
                Training(FlatStart(model), recipe.flat_start, start, course.lesson).run(
                    examples[0], None, f"{name}, flat start"
                )
            load_weights(model, storage.join(start, WEIGHTS))
        return Round(list(path), Training(model, schedule, folder, course.lesson).run(*examples, name))

    def errors(self, path: Path) -> float:
        if path not in self.trained:
            self.trained[path] = self._train(path)
        return self.trained[path].dev_errors

    def crop(self, parent: Path, ratios: Sequence[float]) -> None:
        paths = [(*parent, ratio) for ratio in ratios]
        if not (paths := [path for path in paths if not self._machine.once(partial(storage.find, self._mark(path)))]):
            return
        self._course.lesson.say(f"cropping for {'; '.join(round_name(list(path)) for path in paths)}")
        model = self.model(parent)
        for number, clips in enumerate(self.sets(parent)):
            listed = complete_examples([clips])
            boxes = read_all(
                model,
                Examples(listed, model.intake),
                self._machine,
                lambda reading, view_box: [zoom_box(reading, view_box, path[-1], self._recipe) for path in paths],
            )
            outs = {
                self._out(path, number, scale): [grown(its[at], scale) for its in boxes]
                for at, path in enumerate(paths)
                for scale in self._scales(path, number)
            }
            self._machine.once(
                partial(self._cropper.crop, clips, [each.id for each in listed], outs, self._recipe.side)
            )
        for path in paths:
            self._machine.once(partial(storage.write_bytes, self._mark(path), b""))

    def _mark(self, path: Path) -> str:
        return storage.join(self._folder(path), "cropped")

    def discard(self, path: Path) -> None:
        self._machine.once(lambda: storage.remove_tree(storage.join(self._folder(path), "crops")))
