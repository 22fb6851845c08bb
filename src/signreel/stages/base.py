"""What a stage is, and what passes from one to the next."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

from signreel.datasets.record import ClipRecord
from signreel.errors import ClipRejected
from signreel.machine import Stopwatch
from signreel.media.frames import Footage
from signreel.media.pictures import Coding
from signreel.media.playback import Playback
from signreel.sets.columns import Column, Doubt, Row, column_in
from signreel.sets.manifest import StageRecord
from signreel.storage.records import digest
from signreel.vision.framing import Hand
from signreel.vision.landmarks.points import Landmarks
from signreel.vision.motion import Motion
from signreel.vision.views import View
from signreel.weights import Model

if TYPE_CHECKING:
    from signreel.stages.faces import Faces

Results = dict[str, Any]  # new values for the fields of a ClipWork; those under "row" are added to its row


@dataclass(frozen=True)
class ClipWork:
    """One clip on its way to one set. Each stage fills in its own field."""

    record: ClipRecord
    inputs: Mapping[str, Any] = field(default_factory=dict)  # by stage: what the launcher decided for this clip
    footage: Footage | None = None
    times: list[float] | None = None
    motion: Motion | None = None
    faces: "Faces | None" = None
    view: View | None = None
    raised_hands: Sequence[Hand] = ()  # in the few frames that were looked at to choose the view
    landmarks: Landmarks | None = None
    row: Row = field(default_factory=dict)
    playback: Playback | None = None  # a decoder that it shares with other spans of its recording
    frame_limit: int | None = None  # for an estimate, which sees only the first frames
    is_rough: bool = False  # and if it is only of the size, searches them for nothing
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    origin: Any = None  # for the public transforms, as is the next
    rejection: ClipRejected | None = None

    def updated(self, results: Results) -> "ClipWork":
        row = self.row | results.get("row", {})
        if "doubts" in self.row and "doubts" in results.get("row", {}):
            row["doubts"] = [doubt.value for doubt in Doubt if doubt in (*self.row["doubts"], *row["doubts"])]
        return replace(self, **{**results, "row": row})

    def need(self, name: str) -> Any:
        if (value := getattr(self, name)) is None:
            raise ValueError(f"the step that sets `{name}` must come earlier in the pipeline")
        return value


def raised(doubts: Mapping[Doubt, object]) -> list[str]:
    return [doubt.value for doubt, holds in doubts.items() if holds]


class BaseStage:
    """A subclass is a dataclass of its options. Those that its repr shows are part of its columns' keys.

    The launcher imports a stage too, so whatever loads Numba is imported inside its methods.
    """

    name: str
    activity: str  # as the summary names its share of the time
    version: int  # raise it with any change to what the stage gives
    result: str | None = None  # the field of ClipWork that it sets
    reads: Sequence[str] = ()  # columns, which stand for the stages that write them
    writes: Sequence[str] = ()
    doubts: ClassVar[Sequence[Doubt]] = ()
    opens_video = True
    is_worth_held_frames = False  # whether it makes a pass over the footage, of which decoding is a large part

    @property
    def writes_video(self) -> bool:
        """Whether its pictures are one MP4."""
        return False

    @property
    def columns(self) -> list[Column]:
        return [column_in(name, as_video=self.writes_video) for name in self.writes]

    @property
    def models(self) -> list[Model]:
        return []

    @property
    def record(self) -> StageRecord:
        decisive = digest(self.version, repr(self), [model.sha256 for model in self.models])
        return StageRecord(self.name, self.version, decisive, list(self.reads), list(self.writes))

    def check(self) -> None:
        """In the launcher: raises UsageError if a library is missing."""

    def setup(self, read_model: Callable[[Model], bytes]) -> None:
        """Once in each worker."""

    def begin(self, work: ClipWork) -> None:
        """Before the first pass over the footage, which it may ask to share."""

    def run(self, work: ClipWork) -> Results:
        return {}

    def run_all(self, works: list[ClipWork]) -> list[Results]:
        """For the same clip in several sets, which give it different inputs."""
        return [self.run(work) for work in works]

    def write(self, work: ClipWork) -> Row:
        """Its columns and doubts, once every stage has run. It is called only if they are wanted."""
        return {}

    def restore(self, row: Row) -> Results:
        """What `run` gave, from its stored columns. A stage that stores less than all of it does not override this."""
        raise NotImplementedError

    @property
    def can_run(self) -> bool:
        """Whether it can compute its columns, and does not only stand for those that a set has."""
        return True

    @property
    def can_restore(self) -> bool:
        return type(self).restore is not BaseStage.restore


class PictureStage(BaseStage):
    coding: Coding

    @property
    def writes_video(self) -> bool:
        return self.coding.is_video
