"""What `train`, `evaluate` and `transcribe` need of a task."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from signreel.sets.loading import Clips
from signreel.sets.run_record import RunRecord
from signreel.training.course import Course
from signreel.training.machine import Machine
from signreel.training.recipe import BaseRecipe
from signreel.vision.boxes import Box


@dataclass(frozen=True)
class Heard:
    """What a run makes of one clip."""

    text: str
    by_round: list[str] = field(default_factory=list)  # with no language model, after each number of zooms
    boxes: list[Box] = field(default_factory=list)  # each round's view
    heat: dict[str, np.ndarray] = field(default_factory=dict)  # (T, h, w) maps of the last box, if they were asked for


class Trainer(ABC):
    """Made from the user's options, before RUN is touched: whatever can be refused early is."""

    recipe: BaseRecipe
    metric: str
    notes: list[str]
    scenes: list[str]  # the hashes of backgrounds that training mixes in

    @abstractmethod
    def check(self, course: Course) -> None:
        """Raises UsageError if it could not be taught, and adds to `notes`."""

    @abstractmethod
    def teach(self, course: Course, record: RunRecord) -> RunRecord:
        """Train, put the weights in RUN, and return the record with its rounds."""


class Listener(ABC):
    """A finished run, ready to be given clips."""

    def __init__(self, run: str, record: RunRecord, machine: Machine) -> None:
        self.run, self.record, self.machine = run, record, machine

    def check(self, clips: Clips) -> None:  # noqa: B027  # most need nothing but the set
        """Raises UsageError if `hear` could not finish."""

    @abstractmethod
    def hear(self, clips: Clips, pictured: Collection[int] = ()) -> list[Heard]:
        """For each clip in order. Those at the `pictured` positions get their `heat`."""
