"""A configuration holds every setting that affects a training, other than its clips and its seed.

It starts as a preset, which the user's options then change. Each kind of model adds fields of its own.
"""

import math
import os
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import torch

from signreel import storage
from signreel.options import TrainOptions
from signreel.sets.run_record import RUN_RECORD, RunRecord
from signreel.storage.records import as_json, parse_record
from signreel.training.weights import NO_WEIGHTS, default_source

_OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
_SLOW_FACTOR = 0.1  # multiplies the learning rate once the epochs at the full rate are over
_COLD_FACTOR = 0.1  # multiplies the learning rate at the start of the warm-up


@dataclass(frozen=True)
class Schedule:
    """A schedule says how long one training lasts, how large its batches are, and how its learning rate changes."""

    optimizer: str  # sgd, adam or adamw
    rate: float  # the highest learning rate
    epochs: int
    batch_frames: int  # the most frames in a batch; a longer clip gets a batch to itself
    batch_clips: int | None = None  # the most clips in a batch
    fast_share: float | None = None  # the rate drops to a tenth after this share of the epochs; None follows a cosine
    warm_up_share: float = 0  # under the cosine schedule, the rate first rises over this share of the epochs
    weight_decay: float = 0
    clip_norm: float | None = None  # a gradient with a larger norm is scaled down to this
    unsettled_share: float = 0  # this first share of the epochs cannot supply the final weights, whatever their score

    def make_optimizer(self, parameters: Iterable[torch.nn.Parameter]) -> torch.optim.Optimizer:
        return _OPTIMIZERS[self.optimizer](parameters, lr=self.rate, weight_decay=self.weight_decay, foreach=True)

    def rate_at(self, epochs_done: float) -> float:
        """Return the learning rate after `epochs_done`, which need not be a whole number."""
        if self.fast_share is not None:
            fast_epochs = max(round(self.fast_share * self.epochs), 1)
            return self.rate if epochs_done < fast_epochs else self.rate * _SLOW_FACTOR
        share_done = epochs_done / self.epochs
        warm_up = min(_COLD_FACTOR + share_done / self.warm_up_share, 1) if self.warm_up_share else 1
        return self.rate * warm_up * (1 + math.cos(math.pi * share_done)) / 2


def flattened(config: dict[str, Any]) -> dict[str, Any]:
    """Return `config` as one flat dict, in which the fields of the nested schedule come first."""
    others = dict(config)
    return {**others.pop("schedule"), **others}


@dataclass(frozen=True)
class TrainingConfig:
    """Every model's configuration has these fields. run.json stores a configuration under its fields' names."""

    preset: str
    backbone: str
    weights: str  # where the backbone's initial weights come from; a preset leaves this empty
    schedule: Schedule

    @classmethod
    def of_run(cls, run: str, record: RunRecord) -> Self:
        """Return the configuration that a finished run recorded."""
        return parse_record(as_json(record.config), cls, storage.join(run, RUN_RECORD))

    @property
    def least_passes(self) -> int:
        """The fewest times that the whole run goes through its training clips."""
        return self.schedule.epochs

    def with_options(self, options: TrainOptions) -> Self:
        """Return this configuration as changed by the options that every task has."""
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

    def departure_notes(self, preset: Self, ignored: Collection[str] = ()) -> list[str]:
        """Return a note that lists how this configuration differs from the published `preset`, if it differs.

        The fields in `ignored` are not compared. The tiny preset follows no publication, so it never gets a note.
        """
        if self.preset == "tiny":
            return []
        used = flattened(asdict(self))
        changes = []
        for name, value in flattened(asdict(preset)).items():
            if value != used[name] and name != "weights" and name not in ignored:
                changes.append(name.removeprefix("has_").replace("_", " "))
        if self.weights == NO_WEIGHTS:
            changes.append("no pretraining")
        if not changes:
            return []
        return [f"this is the {self.preset} preset with changes: {', '.join(changes)}"]
