"""What the recipes of both tasks have."""

from dataclasses import dataclass
from typing import Any, Self

from signreel.training.schedule import Schedule


@dataclass(frozen=True)
class BaseRecipe:
    preset: str
    backbone: str
    weights: str  # where the backbone's come from; empty until the default is filled in
    schedule: Schedule

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        schedules = {name: Schedule(**value) for name, value in fields.items() if isinstance(value, dict)}
        return cls(**{**fields, **schedules})
