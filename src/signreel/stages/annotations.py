"""This stage stores the timed annotations that came with a clip. It opens no video."""

from dataclasses import dataclass

from signreel.stages.base import RECORD, BuiltInStage, Results, StageClip, columns_named


@dataclass(eq=False)
class KeepAnnotations(BuiltInStage):
    """Writes the annotations of the clip's record, which count as this stage's input."""

    name = "annotations"
    version = 1
    activity = "storing annotations"
    writes = tuple(columns_named("annotations"))

    def process(self, clip: StageClip) -> Results:
        record = clip[RECORD]
        # A span may have been shortened since its annotations were found, as it is next to removed footage.
        overlapping = [timed for timed in record.annotations or () if timed.overlaps(record.start, record.end)]
        return {"annotations": [timed._asdict() for timed in overlapping]}
