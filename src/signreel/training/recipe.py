"""What the recipes of both tasks have."""

from dataclasses import dataclass
from typing import Self

from signreel import storage
from signreel.sets.run_record import RUN_RECORD, RunRecord
from signreel.storage.records import as_json, parse_record
from signreel.training.schedule import Schedule


@dataclass(frozen=True)
class TrainingConfig:
    preset: str
    backbone: str
    weights: str  # where the backbone's come from; empty until the default is filled in
    schedule: Schedule

    @classmethod
    def of_run(cls, run: str, record: RunRecord) -> Self:
        return parse_record(as_json(record.config), cls, storage.join(run, RUN_RECORD))
