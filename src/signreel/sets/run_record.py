"""run.json: how a model was trained, and how its clips were prepared. A folder without one is not a finished run."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec

from signreel import storage
from signreel.errors import UsageError
from signreel.options import LANDMARKS_PRESET, METRIC_NAMES, TASKS
from signreel.sets.excerpts import Excerpt
from signreel.sets.folder import WORK_FOLDER
from signreel.settings import Settings
from signreel.storage.records import read_record, write_record

RUN_RECORD = "run.json"
RUN_CALL = f"{WORK_FOLDER}/call.json"  # what the training was asked for, from its start
LANGUAGE_MODEL = "language-model.safetensors"
RUN_KIND = "training run"
TEMPORARY_CROPS = "crops-"  # starts the name of a folder in WORK_FOLDER that one command crops into

_FORMAT = "signreel run"
_LISTED_IDS = re.compile(r""": ['"].*""")
_TRAINED_IDS = re.compile(r"""(?<=trains on )['"].*""")  # as releases up to 0.4.0 worded one note


@dataclass(frozen=True)
class Epoch:
    losses: dict[str, float]  # for each clip
    dev_errors: float  # percent, with no language model
    is_best: bool = True  # so far, and so saved

    @property
    def loss(self) -> float:
        return sum(self.losses.values())


@dataclass(frozen=True)
class Round:
    """One training."""

    ratios: list[float]  # of the zooms that led to its crops
    epochs: list[Epoch]

    @property
    def dev_errors(self) -> float:
        return [epoch for epoch in self.epochs if epoch.is_best][-1].dev_errors


@dataclass(frozen=True)
class LanguageModelFit:
    """The weight and the bonus that were best on dev, and the errors with them."""

    weight: float
    bonus: float
    dev_errors: float


def round_name(ratios: list[float]) -> str:
    return "zoom " + ", ".join(f"{ratio:.3g}" for ratio in ratios) if ratios else "no zoom"


class RunRecord(msgspec.Struct, frozen=True, tag_field="format", tag=_FORMAT):
    format: ClassVar[str] = _FORMAT
    format_version: ClassVar[int] = 1

    task: str
    config: dict[str, Any] = msgspec.field(name="recipe")  # a task's TrainingConfig, which only `training` can import
    metric: str
    settings: Settings  # of the sets that it was trained on
    tokens: list[str]
    clips: dict[str, int]  # how many for train and for dev
    fallback_faces: list[tuple[list[int], list[float]]]  # a frame size, and the training clips' mean face box in it
    scenes: list[str]  # the hashes of the backgrounds that it saw
    versions: dict[str, str]
    notes: list[str]
    rounds: list[Round] = msgspec.field(default_factory=list)  # the losers of a search too
    ratios: list[float] = msgspec.field(default_factory=list)  # the zooms that it uses
    language_model: LanguageModelFit | None = None
    view_version: int = 1  # of the first set that it was trained on
    commonest: list[str] = msgspec.field(default_factory=list)  # answers that any model should beat
    failure: str | None = None  # if it did not on dev: by how much, and the likely causes
    footage: list[Excerpt] | None = None  # that it learnt from, under hashes; releases up to 0.4.0 did not record it

    @property
    def is_of_landmarks(self) -> bool:
        return self.config.get("preset") == LANDMARKS_PRESET

    @property
    def dev_errors(self) -> float:
        return (self.language_model or self.kept_rounds[-1]).dev_errors

    def __post_init__(self) -> None:
        """Checks what a report reads and the types do not promise."""
        if self.task not in TASKS or self.metric not in METRIC_NAMES:
            raise ValueError(f"unknown task or metric: {self.task!r}, {self.metric!r}")
        is_vac_family = self.task == "continuous" and not self.is_of_landmarks
        if is_vac_family and not {"is_vac", "randomizes", "has_dae"} <= self.config.keys():
            raise ValueError("it does not say which method was trained")
        if not all(any(epoch.is_best for epoch in each.epochs) for each in self.rounds):
            raise ValueError("a round has no best epoch")

    def name_of(self, ratios: list[float]) -> str:
        """Of a round. A continuous run has one, which goes by its method."""
        if self.is_of_landmarks:
            return LANDMARKS_PRESET
        if self.task == "fingerspelling":
            return round_name(ratios)
        base = "VAC" if self.config["is_vac"] else "baseline"
        return base + " + BR" * bool(self.config["randomizes"]) + " + DAE" * bool(self.config["has_dae"])

    @property
    def kept_rounds(self) -> list[Round]:
        return [each for each in self.rounds if each.ratios == self.ratios[: len(each.ratios)]]


def without_ids(note: str) -> str:
    """Return a run's note without the ids that end it. A run cannot tell whose those clips are."""
    return _LISTED_IDS.sub("", _TRAINED_IDS.sub("some dev clips", note))


def work_folder(run: str) -> str:
    """It holds an unfinished training's checkpoints and crops, and then the crops of `evaluate`."""
    return storage.join(run, WORK_FOLDER, "training")


def round_file(zooms: int) -> str:
    return f"round-{zooms}.safetensors"


def round_weights(run: str, zooms: int) -> str:
    return storage.join(run, round_file(zooms))


def write_run_record(run: str, record: RunRecord) -> None:
    header = {"format": record.format, "format_version": record.format_version}
    write_record(storage.join(run, RUN_RECORD), header | msgspec.to_builtins(record))


def read_run_record(run: str) -> RunRecord:
    if record := read_record(storage.join(run, RUN_RECORD), RunRecord):
        return record
    if not storage.find(run):
        raise UsageError(f"{run} does not exist")
    if storage.find(storage.join(run, RUN_CALL)):
        cause = "its training has not finished; run the same train command again"
    else:
        cause = f"it has no {RUN_RECORD}"
    raise UsageError(f"{run} is not a trained run: {cause}")
