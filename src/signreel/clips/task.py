"""What a child process is asked to do, and its answers other than a row or a reject."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from signreel.datasets.record import ClipRecord
from signreel.sets.columns import StoredScene
from signreel.vision.boxes import Box, Size


class Given(TypedDict, total=False):
    """What the launcher decides for a clip, beside its record. It is saved as JSON."""

    scene: StoredScene
    masks: list[str]  # their path in the folder of masks, and their stamp
    box: Box  # the view, where the launcher knows it
    row: list[str]  # of the set that is cropped again: its address, and its shard's hash


@dataclass(frozen=True, slots=True)
class ClipTask:
    """One clip for one set."""

    record: ClipRecord
    fallback_face: Box | None = None
    given: Given | None = None


Tasks = Sequence[ClipTask]  # the same clip for several sets, which a child does at once


@dataclass(frozen=True)
class NeedsFallback:
    """No face was found and the view needs one, so the clip waits for the corpus-wide fallback box."""

    frame_size: Size


@dataclass(frozen=True)
class SizeUp:
    """Asks what a clip would cost, judged by its first frames."""

    tasks: Tasks
    is_timed: bool  # with more frames and the real face detector; else only the size means anything


@dataclass(frozen=True)
class Cost:
    frames: int
    bytes_per_frame: float  # in all the sets together
    seconds_per_frame: float
