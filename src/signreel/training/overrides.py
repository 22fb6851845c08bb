"""The options with which a user changes any task's preset."""

import os
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

from signreel import storage
from signreel.arguments import check_choice
from signreel.settings import BACKBONES, TRAINING_PRESETS, check_number, check_whole
from signreel.training.pretrained import NO_WEIGHTS, default_source
from signreel.training.recipe import TrainingConfig

Config = TypeVar("Config", bound=TrainingConfig)


@dataclass(frozen=True)
class Overrides:
    preset: str
    backbone: str | None = None
    weights: storage.PathLike | None = None
    epochs: int | None = None
    batch_frames: int | None = None
    rate: float | None = None

    def __post_init__(self) -> None:
        check_choice("--preset", self.preset, TRAINING_PRESETS)
        if self.backbone is not None:
            check_choice("--backbone", self.backbone, BACKBONES)
        for option, value in (("--epochs", self.epochs), ("--batch-frames", self.batch_frames)):
            if value is not None:
                check_whole(option, value, 1)
        if self.rate is not None:
            check_number("--rate", self.rate, 1e-9, 10)

    def applied_to(self, config: Config) -> Config:
        changes: dict[str, Any] = {"epochs": self.epochs, "batch_frames": self.batch_frames, "rate": self.rate}
        changes = {name: value for name, value in changes.items() if value is not None}
        if self.batch_frames:
            changes["batch_clips"] = None
        schedule = replace(config.schedule, **changes)
        backbone = self.backbone or config.backbone
        weights = os.fspath(self.weights) if self.weights else default_source(backbone)
        return replace(config, backbone=backbone, weights=weights, schedule=schedule)

    def departures(self, preset: TrainingConfig, config: TrainingConfig, free: tuple[str, ...] = ()) -> list[str]:
        """A note, if `config` goes by a published preset's name and is not that. `free` fields are not compared."""
        own, used = ({**fields.pop("schedule"), **fields} for fields in map(asdict, (preset, config)))
        changed = [
            name.removeprefix("has_") for name in own if own[name] != used[name] and name not in ("weights", *free)
        ]
        changed += ["no pretraining"] * (config.weights == NO_WEIGHTS)
        if self.preset == "tiny" or not changed:
            return []
        return [f"this is the {self.preset} preset with changes: {', '.join(changed).replace('_', ' ')}"]
