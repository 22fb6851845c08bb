"""The motion stage measures how fast each part of the whole frame moves."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar, Self

from signreel import weights
from signreel.media.frames import Footage
from signreel.sets.columns import column_in
from signreel.sets.kinds.motion import encode_motion
from signreel.settings import PriorKind, Settings
from signreel.stages.base import FOOTAGE, INPUTS, BuiltInStage, ReadModel, Results, StageClip, Value
from signreel.stages.decode import frame_times
from signreel.vision.motion import Motion

# The column is stored lossily. Built-in stages read this value instead, so that a rerun gives what a fresh run would.
EXACT_MOTION: Value[Motion] = Value("exact motion", column="motion")


@dataclass(eq=False)
class MeasureMotion(BuiltInStage):
    """Computes optical flow between neighbouring frames, at no more than `flow_side` pixels on the long side."""

    prior: PriorKind
    flow_side: int
    writes_video: bool = False  # whether the column holds one MP4, and not a JPEG for each frame

    name = "motion"
    version = 3
    activity = "measuring motion"
    reads = (FOOTAGE,)
    settings_used = ("image_format",)
    kept_with: ClassVar = {"motion": ("tubes", "view_box")}  # a loaded clip crops its motion to the view box
    holds_frames = True
    runs_last = True

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return cls(settings.rules.prior, settings.rules.flow_side, writes_video=settings.image_format == "h264")

    def __post_init__(self) -> None:
        self.writes = [EXACT_MOTION, column_in("motion", as_video=self.writes_video)]

    def setup(self, read_model: ReadModel = weights.read_model) -> None:
        from signreel.vision.flow.stream import load_kernels

        load_kernels()

    def process(self, clip: StageClip) -> Iterator[Results]:
        motion = clip[INPUTS].get(EXACT_MOTION) or self._measure(clip[FOOTAGE])
        yield {EXACT_MOTION: motion}
        yield {"motion": encode_motion(motion.maps, frame_times(clip), as_video=self.writes_video)}

    def _measure(self, footage: Footage) -> Motion:
        from signreel.vision.flow.prior import MotionStream

        frames = iter(footage)
        first = next(frames)
        stream = MotionStream(first.size, self.prior, self.flow_side)
        for frame in chain([first], frames):
            stream.push(frame.grey(stream.flow_size))
        return stream.finish(footage.times)
