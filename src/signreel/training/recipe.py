"""What the recipes of both tasks have."""

import os
from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from typing import Self

from signreel import storage
from signreel.options import TrainOptions
from signreel.sets.run_record import RUN_RECORD, RunRecord
from signreel.storage.records import as_json, parse_record
from signreel.training.pretrained import NO_WEIGHTS, default_source
from signreel.training.schedule import Schedule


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
