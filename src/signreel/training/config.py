"""What decides a training, besides its clips and its seed: the backbone, the schedule, and a user's changes to them."""

import math
import os
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Self

import torch

from signreel import storage
from signreel.options import TrainOptions
from signreel.sets.run_record import RUN_RECORD, RunRecord
from signreel.storage.records import as_json, parse_record
from signreel.training.weights import NO_WEIGHTS, default_source


@dataclass(frozen=True)
class Schedule:
    optimizer: str  # sgd, adam or adamw
    rate: float
    epochs: int
    batch_frames: int
    batch_clips: int | None = None
    fast_share: float | None = None  # of the epochs, after which the rate is a tenth; None for a cosine
    warm_up_share: float = 0
    weight_decay: float = 0
    clip_norm: float | None = None
    unsettled_share: float = 0  # of the epochs, none of which is kept however good on dev

    def make_optimizer(self, parameters: Iterable[torch.nn.Parameter]) -> torch.optim.Optimizer:
        kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[self.optimizer]
        return kind(parameters, lr=self.rate, weight_decay=self.weight_decay, foreach=True)

    def rate_at(self, epoch: float) -> float:
        if self.fast_share is not None:
            return self.rate * (1 if epoch < max(round(self.fast_share * self.epochs), 1) else 0.1)
        share = epoch / self.epochs
        warmth = min(0.1 + share / self.warm_up_share, 1) if self.warm_up_share else 1
        return self.rate * warmth * (1 + math.cos(math.pi * share)) / 2


@dataclass(frozen=True)
class TrainingConfig:
    """What both tasks' configurations have. run.json stores one under these field names."""

    preset: str
    backbone: str
    weights: str  # where the backbone's come from; empty until the default is filled in
    schedule: Schedule

    @classmethod
    def of_run(cls, run: str, record: RunRecord) -> Self:
        return parse_record(as_json(record.config), cls, storage.join(run, RUN_RECORD))

    def with_options(self, options: TrainOptions) -> Self:
        """With what a user can change in any task's preset."""
        schedule = replace(
            self.schedule,
            epochs=options.epochs or self.schedule.epochs,
            rate=float(options.rate or self.schedule.rate),
        )
        if options.batch_frames:
            schedule = replace(schedule, batch_frames=options.batch_frames, batch_clips=None)
        backbone = options.backbone or self.backbone
        weights = os.fspath(options.weights) if options.weights else default_source(backbone)
        return replace(self, backbone=backbone, weights=weights, schedule=schedule)

    def departures_from(self, preset: Self, free: Collection[str] = ()) -> list[str]:
        """A note, if this goes by a published preset's name and is not that. `free` fields are not compared."""
        own, used = ({**fields.pop("schedule"), **fields} for fields in map(asdict, (preset, self)))
        changed = [
            name.removeprefix("has_") for name in own if own[name] != used[name] and name not in ("weights", *free)
        ]
        changed += ["no pretraining"] * (self.weights == NO_WEIGHTS)
        if self.preset == "tiny" or not changed:
            return []
        return [f"this is the {self.preset} preset with changes: {', '.join(changed).replace('_', ' ')}"]
