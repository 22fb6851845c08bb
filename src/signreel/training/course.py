"""What one call of `train` learns from, and how it trains a model. Both tasks go through this."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from signreel import storage
from signreel.errors import UsageError
from signreel.sets.folder import WORK_FOLDER
from signreel.sets.loading import Clips
from signreel.sets.run_record import Epoch, round_weights
from signreel.training.examples import Example, ExampleDataset, complete_examples
from signreel.training.loop import TrainerArgs, read_history
from signreel.training.pretrained import Weights
from signreel.training.recognizer import Recognizer, Vocabulary
from signreel.wording import counted, some

Model = TypeVar("Model", bound=Recognizer)


def work_folder(run: str) -> str:
    return storage.join(run, WORK_FOLDER, "training")


@dataclass
class Experiment:
    run: str
    train: list[Clips]
    dev: list[Clips]
    vocabulary: Vocabulary
    args: TrainerArgs
    backbone_weights: Weights | None = field(default=None, repr=False)

    def folder(self, name: str) -> str:
        return storage.join(work_folder(self.run), name)

    def history(self, folder: str) -> list[Epoch] | None:
        return self.args.context.on_main(lambda: read_history(folder))

    def new_model(self, make: Callable[[], Model]) -> Model:
        self.args.seed_torch()
        model = make()
        if self.backbone_weights:
            model.backbone.load_state_dict(self.backbone_weights)
        return model

    def publish_weights(self, weights: str, zooms: int) -> None:
        """Copy a finished training's `weights` into RUN."""
        if self.args.context.is_main:
            storage.write_bytes(round_weights(self.run, zooms), storage.read_bytes(weights))

    def _fits(self, model: Recognizer, example: Example) -> bool:
        return 0 < self.vocabulary.steps_needed(example.label) <= model.steps(example.frames)

    def unusable_clip_notes(self, model: Recognizer) -> list[str]:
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

    def datasets(
        self, model: Recognizer, train: list[Clips], dev: list[Clips]
    ) -> tuple[ExampleDataset, ExampleDataset]:
        usable = [each for each in complete_examples(train) if self._fits(model, each)]
        held_out = complete_examples(dev)
        return ExampleDataset(usable, model.input_spec, is_reused=True), ExampleDataset(
            held_out, model.input_spec, is_reused=True
        )
