"""The `source` column says which original recording a clip was read from."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from signreel.sets.kinds.arrays import NumberKind, TextKind
from signreel.sets.kinds.base import StructKind


@dataclass(frozen=True)
class Source:
    """A source is the original of one clip: a video, a span of a video, or a folder of frames."""

    path: str  # relative to the root of the corpus
    start: float | None  # where the span starts in the video, in seconds
    end: float | None
    frame_rate: float | None
    sha256: str  # the hash of the image files, or of the span's video packets


class SourceKind(StructKind):
    """This kind is stored as a struct, and is decoded to a Source."""

    is_small = True
    fields = MappingProxyType(
        {
            "path": TextKind("string"),
            "start": NumberKind("float64"),
            "end": NumberKind("float64"),
            "frame_rate": NumberKind("float64"),
            "sha256": TextKind("string"),
        }
    )

    def decode(self, stored: Any) -> Any:
        return Source(**stored)
