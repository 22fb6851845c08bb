"""What one call of `train` learns from, and how it teaches a model. Both tasks go through this."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from signreel import storage
from signreel.errors import UsageError
from signreel.sets.folder import WORK_FOLDER
from signreel.sets.loading import Clips
from signreel.sets.run_record import Epoch, round_weights
from signreel.training.examples import Example, Examples, complete_examples
from signreel.training.loop import Lesson, finished
from signreel.training.pretrained import Weights
from signreel.training.recognizer import Recognizer, Vocabulary
from signreel.wording import counted, some

Model = TypeVar("Model", bound=Recognizer)


def work_folder(run: str) -> str:
    return storage.join(run, WORK_FOLDER, "training")


@dataclass
class Course:
    run: str
    train: list[Clips]
    dev: list[Clips]
    vocabulary: Vocabulary
    lesson: Lesson
    starting_weights: Weights | None = field(default=None, repr=False)

    def folder(self, name: str) -> str:
        return storage.join(work_folder(self.run), name)

    def finished(self, folder: str) -> list[Epoch] | None:
        return self.lesson.machine.once(lambda: finished(folder))

    def fresh(self, make: Callable[[], Model]) -> Model:
        self.lesson.seed_torch()
        model = make()
        if self.starting_weights:
            model.backbone.load_state_dict(self.starting_weights)
        return model

    def keep(self, weights: str, zooms: int) -> None:
        """Copy a finished training's `weights` into RUN."""
        if self.lesson.machine.is_first:
            storage.write_bytes(round_weights(self.run, zooms), storage.read_bytes(weights))

    def _fits(self, model: Recognizer, example: Example) -> bool:
        return 0 < self.vocabulary.steps_needed(example.label) <= model.steps(example.frames)

    def left_out(self, model: Recognizer) -> list[str]:
        """Notes on the training clips that CTC cannot learn from."""
        listed = complete_examples(self.train)
        unfit = [each for each in listed if not self._fits(model, each)]
        causes = {
            "no label": [each.id for each in unfit if not each.label.strip()],
            "too few frames for their labels": [each.id for each in unfit if each.label.strip()],
        }
        notes = [
            f"{counted(len(ids), 'training clip')} left out, with {why}: {some(ids)}"
            for why, ids in causes.items()
            if ids
        ]
        if len(unfit) == len(listed):
            raise UsageError(f"nothing is left to train on: {'; '.join(notes)}")
        return notes

    def examples(self, model: Recognizer, train: list[Clips], dev: list[Clips]) -> tuple[Examples, Examples]:
        usable = [each for each in complete_examples(train) if self._fits(model, each)]
        held_out = complete_examples(dev)
        return Examples(usable, model.intake, is_reused=True), Examples(held_out, model.intake, is_reused=True)
