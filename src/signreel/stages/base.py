"""A stage reads named values of one clip, and writes others. Built-in and user stages share one base class.

Most named values are columns, which a set can store. A `Value` is one that is never stored, such as the footage.

A column's key is a digest of all that decides its content, and a rerun keeps a stored column only if its key is
unchanged. A doubt is a warning that is stored with a clip that may be wrong. The launcher is the process that starts a
run, and the workers run the stages.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar, overload

import numpy as np

from signreel import weights
from signreel.datasets.record import ClipRecord
from signreel.errors import UsageError
from signreel.machine import Stopwatch
from signreel.media.frames import Footage
from signreel.media.playback import Playback
from signreel.sets.columns import COLUMNS, Column, Doubt
from signreel.sets.loading import Clip
from signreel.settings import Settings

T = TypeVar("T")

# A stage returns such a mapping. Its keys are column names, Value objects, and "doubts" for a list of doubts.
Results = Mapping[Any, Any]
ReadModel = Callable[[weights.Model], bytes]

ORIGINAL = "original"  # what a user's stage puts in its `reads` to get the footage


@dataclass(frozen=True)
class Value(Generic[T]):
    """Identifies data that passes from stage to stage and is never stored. A stage reads it as `clip[value]`."""

    name: str
    # A set's manifest lists only columns. There, a stage that reads this value is said to read this column.
    column: str = ""


@dataclass(frozen=True)
class Reading:
    """Says how a worker wants one clip's footage to be read."""

    stopwatch: Stopwatch
    playback: Playback | None = None  # a decoder that the clip shares with other spans of its recording
    is_read_again: bool = False  # whether several stages will each make a pass over the frames


# The worker provides these four, and any stage may read them without listing them.
RECORD: Value[ClipRecord] = Value("record")
READING: Value[Reading] = Value("reading")
# The inputs are what was decided for this clip beforehand. A stage's name maps to that stage's input, such as a box,
# which is part of the row's key. A Value maps to a ready result, which its stage must use and not compute.
INPUTS: Value[Mapping[Any, Any]] = Value("inputs")
INPUTS_OF_EACH_SET: Value[Sequence[Mapping[Any, Any]]] = Value("inputs of each set")

FOOTAGE: Value[Footage] = Value("footage", column="source")


class ForEachSet(list[Any]):
    """Holds a column's value for each of the sets in INPUTS_OF_EACH_SET, in the same order."""


class StageClip(Clip):
    """Gives a stage access to one clip. Reading a name runs the stage that writes it, if that has not run yet.

    A stage can read only what it has declared, since only that goes into its columns' keys. Otherwise a rerun could
    keep stale columns.
    """

    def __init__(
        self,
        row: Mapping[Any, Any],
        columns: Mapping[str, Column],
        read_original: Callable[[], Iterator[np.ndarray]],
    ) -> None:
        super().__init__(row, columns)
        self._read_original = read_original

    @overload
    def __getitem__(self, name: Value[T]) -> T: ...
    @overload
    def __getitem__(self, name: str) -> Any: ...
    def __getitem__(self, name: Any) -> Any:
        if isinstance(name, Value):
            return self._stored(name)
        if name == ORIGINAL and name not in self._columns:
            return self.original
        return super().__getitem__(name)

    @property
    def original(self) -> Any:
        """The upright (H, W, 3) uint8 RGB frames at `times`, at their full size, which come one at a time."""
        if ORIGINAL in self._columns:  # a user may have a column of that name
            return self[ORIGINAL]
        if FOOTAGE not in self._row:
            raise _undeclared(ORIGINAL)
        return self._read_original()

    def _stored(self, name: Any) -> Any:
        if name not in self._row:
            raise _undeclared(name)
        return self._row[name]


def _undeclared(name: object) -> UsageError:
    return UsageError(f"a stage reads {name!r}, which is not in its `reads`")


class Stage:
    """Subclass this to add columns of your own to a set; see docs/stages.md."""

    version = 1  # raise it when the results change through anything but the stage's own code and attributes
    reads: Sequence[Any] = ("frames",)
    writes: Sequence[Any] = ()

    def setup(self) -> None:
        """Load what the stage needs, such as a model. Each worker calls this once, before its first clip."""

    def process(self, clip: StageClip) -> Results | Iterator[Results]:
        """Return a value for each column in `writes`. Raise ClipRejected to leave the clip out."""
        raise NotImplementedError


class BuiltInStage(Stage):
    """A stage that comes with signreel is a dataclass of its options, and is listed in the registry.

    Its key is made from its version, its repr and its models. Unlike the key of a user's stage, it does not cover the
    code, so the version must be raised whenever the results change.

    `process` may yield its results in steps, and the worker takes only as many steps as it needs. The launcher imports
    every stage too, so whatever loads Numba is imported inside a method.
    """

    name: ClassVar[str]
    reads: Sequence[Any] = ()
    activity: ClassVar[str]  # what the summary calls its share of the time
    doubts: ClassVar[Sequence[Doubt]] = ()
    settings_used: ClassVar[Sequence[str]] = ()  # the fields of Settings that change its columns

    # For `--keep`, this maps a column of the stage to the other columns without which it is of no use.
    kept_with: ClassVar[Mapping[str, Sequence[str]]] = {}
    # Set this if decoding is much of the stage's time. If two such stages run, the decoded frames are held in memory.
    holds_frames: ClassVar[bool] = False
    # If this is set, the stage runs last unless another reads from it first, so that they can share one pass over the
    # footage.
    runs_last: ClassVar[bool] = False
    # If this is set, the stage runs once for all the sets that lack a clip, even if they give it different inputs.
    serves_all_sets: ClassVar[bool] = False

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Return the stage with the options that a set's settings give it."""
        return cls()

    @property
    def models(self) -> list[weights.Model]:
        """The pretrained models that `setup` reads."""
        return []

    @property
    def checked_columns(self) -> list[Column]:
        """The columns whose values are checked and converted as a user's are. The others are stored as returned."""
        return [column for column in self.writes if isinstance(column, Column) and column.is_own]

    def check(self) -> None:
        """Raise UsageError if the stage lacks a library or cannot work with its options. This is called first."""

    def setup(self, read_model: ReadModel = weights.read_model) -> None:
        """Load the stage's models. Each worker calls this once, before its first clip."""


def columns_named(*names: str) -> list[Column]:
    """Return signreel's own columns of these names."""
    return [COLUMNS[name] for name in names]


def raised(doubts: Mapping[Doubt, object]) -> list[str]:
    """Return the names of the doubts whose values are true."""
    return [doubt.value for doubt, holds in doubts.items() if holds]


def in_order(doubts: Iterable[str]) -> list[str]:
    """Return each of the doubts once, in the order in which a row lists them."""
    present = set(doubts)
    return [doubt.value for doubt in Doubt if doubt in present]
