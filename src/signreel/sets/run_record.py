"""A run is the folder that `train` writes. Its run.json says how the model was trained and the clips were prepared.

That file is written last, so a run without it is unfinished. This module also names the run's other files.
A zoom is a closer crop of every clip, on which a model is trained again. Its ratio is its size over the last crop's.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec
from msgspec import structs

from signreel import storage
from signreel.errors import UsageError
from signreel.options import METRIC_NAMES
from signreel.sets import legacy_runs
from signreel.sets.excerpts import Excerpt
from signreel.sets.folder import WORK_FOLDER
from signreel.settings import Settings
from signreel.storage.records import read_record, write_record
from signreel.tasks import TASKS, task_named
from signreel.tasks.models import ModelKind
from signreel.tasks.task import TrainingTask

RUN_RECORD = "run.json"
RUN_CALL = f"{WORK_FOLDER}/call.json"  # says what the training was asked for, and is written as it starts
LANGUAGE_MODEL = "language-model.safetensors"
RUN_KIND = "training run"
TEMPORARY_CROPS = "crops-"  # the prefix of the folders in WORK_FOLDER that hold one command's temporary crops

_FORMAT = "signreel run"
_LISTED_IDS = re.compile(r""": ['"].*""")


@dataclass(frozen=True)
class Epoch:
    """An epoch's figures are its training losses and its errors on the dev clips."""

    losses: dict[str, float]  # each loss by name, averaged over the clips
    dev_errors: float  # in percent, with no language model
    is_best: bool = True  # whether it was the best epoch so far, so that its weights were saved

    @property
    def loss(self) -> float:
        """The sum of the losses, which training minimises."""
        return sum(self.losses.values())


@dataclass(frozen=True)
class Round:
    """A round is one training. A run that zooms has a round for each zoom that it tried."""

    ratios: list[float]  # the ratio of each zoom that led to the round's crops
    epochs: list[Epoch]

    @property
    def kept_epoch(self) -> int:
        """The position of the epoch whose weights were kept."""
        return max(position for position, epoch in enumerate(self.epochs) if epoch.is_best)

    @property
    def dev_errors(self) -> float:
        """The error rate on the dev clips, in percent, of the epoch whose weights were kept."""
        return self.epochs[self.kept_epoch].dev_errors

    @property
    def better_early_epoch(self) -> int | None:
        """The position of an epoch that beat the kept one on dev, but came too early in the schedule to be kept."""
        best = min(range(len(self.epochs)), key=lambda position: self.epochs[position].dev_errors)
        return best if self.epochs[best].dev_errors < self.dev_errors else None


@dataclass(frozen=True)
class LanguageModelFit:
    """A language model is used with the weight and the bonus that gave the fewest errors on the dev clips."""

    weight: float
    bonus: float
    dev_errors: float  # in percent


class RunRecord(msgspec.Struct, frozen=True, tag_field="format", tag=_FORMAT):
    """The content of run.json."""

    format: ClassVar[str] = _FORMAT
    format_version: ClassVar[int] = 1

    task: str
    config: dict[str, Any] = msgspec.field(name="recipe")  # a TrainingConfig, which only `training` can import
    metric: str
    settings: Settings  # how the training sets were prepared
    tokens: list[str]
    clips: dict[str, int]  # the number of train clips and of dev clips
    # Each frame size of the training clips, with their mean face box in frames of that size.
    mean_faces: list[tuple[list[int], list[float]]] = msgspec.field(name="fallback_faces")
    scenes: list[str]  # the hashes of the backgrounds that training saw
    versions: dict[str, str]
    notes: list[str]
    rounds: list[Round] = msgspec.field(default_factory=list)  # includes those that a search for ratios rejected
    ratios: list[float] = msgspec.field(default_factory=list)  # the ratio of each zoom that the run uses
    language_model: LanguageModelFit | None = None
    view_version: int = 1  # the version of the method that cropped the first training set's frames
    commonest: list[str] = msgspec.field(default_factory=list)  # constant answers that any model should beat
    failure: str | None = None  # if the run did not beat those answers on dev: by how much, and the likely causes
    footage: list[Excerpt] | None = None  # the spans of video trained on, identified by hashes; None if not recorded

    def __post_init__(self) -> None:
        """Check the conditions that the report relies on and that the field types cannot guarantee."""
        if self.task not in TASKS or self.metric not in METRIC_NAMES:
            raise ValueError(f"unknown task or metric: {self.task!r}, {self.metric!r}")
        try:
            self.round_name([])
        except KeyError:
            raise ValueError("it does not say which method was trained") from None
        for trained in self.rounds:
            if not any(epoch.is_best for epoch in trained.epochs):
                raise ValueError("a round has no best epoch")

    @property
    def training_task(self) -> TrainingTask:
        """The description of the task that the run was trained for."""
        return task_named(self.task)

    @property
    def model_kind(self) -> ModelKind:
        """The kind of model that the run's preset trains."""
        return self.training_task.models[self.config["preset"]]

    @property
    def is_isolated(self) -> bool:
        """Whether the run's model is a classifier, which answers each clip with exactly one token."""
        return self.training_task.tokens.is_whole_label or bool(self.config.get("is_isolated"))

    @property
    def kept_rounds(self) -> list[Round]:
        """The rounds whose weights the run uses, from no zoom to the last zoom."""
        return [trained for trained in self.rounds if trained.ratios == self.ratios[: len(trained.ratios)]]

    @property
    def dev_errors(self) -> float:
        """The finished run's error rate on the dev clips, in percent."""
        last_step = self.language_model or self.kept_rounds[-1]
        return last_step.dev_errors

    def round_name(self, ratios: Sequence[float]) -> str:
        """Return what messages and the report call the round whose crops were zoomed by `ratios`."""
        return self.model_kind.name_round(self.config, ratios)


def without_ids(note: str) -> str:
    """Return a run's note without the clip ids at its end. All must go, since a run cannot tell who signs in them."""
    return _LISTED_IDS.sub("", legacy_runs.without_ids_in_old_note(note))


def work_folder(run: str) -> str:
    """Return the folder for an unfinished training's checkpoints and crops, and later for the crops of `evaluate`."""
    return storage.join(run, WORK_FOLDER, "training")


def round_file(zooms: int) -> str:
    """Return the name of the file of weights for crops that were zoomed `zooms` times."""
    return f"round-{zooms}.safetensors"


def round_weights(run: str, zooms: int) -> str:
    """Return the location of the run's weights for crops that were zoomed `zooms` times."""
    return storage.join(run, round_file(zooms))


def write_run_record(run: str, record: RunRecord) -> None:
    """Write run.json, which marks `run` as finished."""
    header = {"format": record.format, "format_version": record.format_version}
    write_record(storage.join(run, RUN_RECORD), header | msgspec.to_builtins(record))


def read_run_record(run: str) -> RunRecord:
    """Return the record of a finished run from any release, or raise UsageError to say why `run` is not one."""
    if record := read_record(storage.join(run, RUN_RECORD), RunRecord):
        return structs.replace(record, settings=legacy_runs.without_signers(record.settings))
    if not storage.find(run):
        raise UsageError(f"{run} does not exist")
    if storage.find(storage.join(run, RUN_CALL)):
        cause = "its training has not finished; run the same train command again"
    else:
        cause = f"it has no {RUN_RECORD}"
    raise UsageError(f"{run} is not a trained run: {cause}")
