"""run.json: how a model was trained, and how its clips were prepared. A folder without one is not a finished run."""

import json
import re
from dataclasses import asdict, dataclass, field
from typing import Any

from signreel import storage
from signreel.arguments import check_choice
from signreel.errors import SignreelError, UsageError
from signreel.sets.folder import WORK_FOLDER
from signreel.settings import TASKS, Settings

RUN_RECORD = "run.json"
RUN_CALL = f"{WORK_FOLDER}/call.json"  # what the training was asked for, from its start
RUN_WEIGHTS = re.compile(r"(round-\d+|language-model)\.safetensors")
RUN_KIND = "training run"
_FORMAT, _VERSION = "signreel run", 1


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


def round_name(ratios: list[float]) -> str:
    return "zoom " + ", ".join(f"{ratio:.3g}" for ratio in ratios) if ratios else "no zoom"


@dataclass(frozen=True)
class RunRecord:
    task: str
    recipe: dict[str, Any]
    metric: str
    settings: Settings  # of the sets that it was trained on
    tokens: list[str]
    clips: dict[str, int]  # how many for train and for dev
    fallback_faces: list[tuple[list[int], list[float]]]  # a frame size, and the training clips' mean face box in it
    scenes: list[str]  # the hashes of the backgrounds that it saw
    versions: dict[str, str]
    notes: list[str]
    rounds: list[Round] = field(default_factory=list)  # the losers of a search too
    ratios: list[float] = field(default_factory=list)  # the zooms that it uses
    language_model: dict[str, float] | None = None  # its weight and bonus, and the dev errors with them

    def __post_init__(self) -> None:
        check_choice("a run's task", self.task, TASKS)

    def name_of(self, ratios: list[float]) -> str:
        """Of a round. A continuous run has one, which goes by its method."""
        if self.task == "fingerspelling":
            return round_name(ratios)
        recipe = self.recipe
        return (
            ("VAC" if recipe["is_vac"] else "baseline") + " + BR" * recipe["randomizes"] + " + DAE" * recipe["has_dae"]
        )

    @property
    def kept_rounds(self) -> list[Round]:
        return [each for each in self.rounds if each.ratios == self.ratios[: len(each.ratios)]]


def round_weights(run: str, zooms: int) -> str:
    return storage.join(run, f"round-{zooms}.safetensors")


def write_run_record(run: str, record: RunRecord) -> None:
    fields = {"format": _FORMAT, "format_version": _VERSION, **asdict(record)}
    storage.write_bytes(storage.join(run, RUN_RECORD), (json.dumps(fields, indent=1) + "\n").encode())


def read_run_record(run: str) -> RunRecord:
    if not storage.find(location := storage.join(run, RUN_RECORD)):
        if not storage.find(run):
            raise UsageError(f"{run} does not exist")
        is_ours = storage.find(storage.join(run, RUN_CALL))
        cause = (
            "its training has not finished; run the same train command again" if is_ours else f"it has no {RUN_RECORD}"
        )
        raise UsageError(f"{run} is not a trained run: {cause}")
    try:
        fields = json.loads(storage.read_bytes(location))
        if fields.pop("format") == _FORMAT and (version := fields.pop("format_version")) > _VERSION:
            raise SignreelError(f"{run} is in run format {version}; upgrade signreel to read it")
        rounds = [Round(each["ratios"], [Epoch(**epoch) for epoch in each["epochs"]]) for each in fields["rounds"]]
        return RunRecord(**{**fields, "settings": Settings.from_json(fields["settings"]), "rounds": rounds})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise SignreelError(f"{location} is damaged ({error})") from error
