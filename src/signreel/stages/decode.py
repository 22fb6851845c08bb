"""The first stage opens a clip's original recording, and writes the columns for its size, length and source."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from signreel.datasets.originals import TrimmedReader, open_record
from signreel.datasets.record import ClipRecord, printable
from signreel.media import frames
from signreel.media.frames import Footage, Span
from signreel.sets.columns import Doubt
from signreel.stages.base import (
    FOOTAGE,
    INPUTS,
    READING,
    RECORD,
    BuiltInStage,
    Results,
    StageClip,
    columns_named,
    raised,
)
from signreel.vision.boxes import Size


@dataclass(eq=False)
class Decode(BuiltInStage):
    """Yields first the footage, which is decoded only when a stage iterates over it, and then the columns."""

    root: str = field(repr=False)  # the repr goes into the stage's key, which moving a corpus must not change
    fps: float | None
    has_scene: bool = False  # whether the clips come from a set with swapped backgrounds

    name = "decode"
    version = 1
    activity = frames.DECODING
    doubts: ClassVar[Sequence[Doubt]] = (Doubt.TRUNCATED, Doubt.DAMAGED)
    runs_last = True

    def __post_init__(self) -> None:
        self.fps = self.fps and float(self.fps)
        columns = columns_named("source", "width", "height", "num_frames", "times", "truncated")
        if self.has_scene:
            columns += columns_named("scene")
        self.writes = [FOOTAGE, *columns]

    def process(self, clip: StageClip) -> Iterator[Results]:
        footage = clip[INPUTS].get(FOOTAGE) or open_footage(clip, self.root, clip[RECORD], self.fps)
        yield {FOOTAGE: footage}

        # The frames' times and the hash are known only after a full pass, which another stage has usually made by now.
        if not footage.times:
            footage.read_through()
        yield self._columns(footage, clip[RECORD])

    def _columns(self, footage: Footage, record: ClipRecord) -> Results:
        reader = footage.reader
        span = reader.span.as_stored(reader.footage_end)
        width, height = footage.size
        columns = {
            "source": {
                "path": printable(record.path),
                "start": span.start,
                "end": span.end,
                "frame_rate": reader.frame_rate,
                "sha256": reader.sha256,
            },
            "width": width,
            "height": height,
            "num_frames": len(footage.times),
            "times": footage.times,
            "truncated": reader.truncated,
            "doubts": raised({Doubt.TRUNCATED: reader.truncated, Doubt.DAMAGED: reader.damaged}),
        }
        if self.has_scene:
            columns["scene"] = reader.studio.scene if reader.studio else None
        return columns


def open_footage(
    clip: StageClip,
    root: str,
    record: ClipRecord,
    fps: float | None,
    size: Size | None = None,
    kept: Span | None = None,
) -> Footage:
    """Open the original of `record` with the worker's `Reading`.

    If `size` is given, other frame sizes are rejected. If `kept` is, the footage has only the frames in that span.
    """
    reading = clip[READING]
    reader = open_record(root, record, fps, reading.playback)
    if kept:
        reader = TrimmedReader(reader, kept)
    footage = Footage(reader, reading.stopwatch, size)
    footage.is_read_again = reading.is_read_again
    return footage


def frame_times(clip: StageClip) -> list[float]:
    """Return the time in seconds of each frame: from the footage if it has been read, and else from the column."""
    return clip[FOOTAGE].times or clip.times.tolist()


def is_as_stored(footage: Footage, row: Mapping[str, Any]) -> bool:
    """Say whether footage that has been read to its end is what the stored `row` was made from."""
    return len(footage.times) == row["num_frames"] and footage.reader.sha256 == row["source"]["sha256"]
