"""Measures how fast each place of the whole frame moves. Its column is lossy, so later stages never start from it."""

from collections.abc import Callable
from dataclasses import dataclass

from signreel.sets.columns import Row, encode_motion
from signreel.settings import PriorKind
from signreel.stages.base import BaseStage, ClipWork, Results
from signreel.weights import Model


@dataclass(eq=False)
class MeasureMotion(BaseStage):
    prior: PriorKind
    flow_side: int
    writes_video: bool = False

    name, version, result = "motion", 2, "motion"
    activity, is_worth_held_frames = "measuring motion", True
    reads, writes = ("times",), ("motion",)

    def setup(self, read_model: Callable[[Model], bytes]) -> None:
        from signreel.vision.flow.stream import load_kernels

        load_kernels()

    def run(self, work: ClipWork) -> Results:
        from signreel.vision.flow.prior import MotionStream

        times: list[float] = []
        for frame in work.need("footage"):
            if not times:
                stream = MotionStream(frame.size, self.prior, self.flow_side)
            stream.push(frame.grey(stream.flow_size))
            times.append(frame.seconds)
        return {"times": times, "motion": stream.finish(times)}

    def write(self, work: ClipWork) -> Row:
        return {"motion": encode_motion(work.need("motion").maps, work.need("times"), as_video=self.writes_video)}
