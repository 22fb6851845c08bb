"""This stage takes a clip's landmarks from its file, where SOURCE has landmark files in place of videos."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from signreel.errors import ClipRejected, Reason
from signreel.media.landmark_files.reader import LandmarkFrame, landmarks_of
from signreel.sets.columns import Doubt
from signreel.stages.base import FOOTAGE, BuiltInStage, Results, StageClip, columns_named
from signreel.stages.landmarks import FindLandmarks, landmark_columns, none_carried


@dataclass(eq=False)
class ImportLandmarks(BuiltInStage):
    """Writes the same columns as FindLandmarks, and says where the points came from. They are not rounded."""

    parts: str

    name = "import"
    version = 1
    activity = "converting landmarks"
    reads = (FOOTAGE,)
    writes = (*FindLandmarks.writes, *columns_named("landmarks_origin"))
    doubts: ClassVar[Sequence[Doubt]] = FindLandmarks.doubts

    def process(self, clip: StageClip) -> Results:
        footage = clip[FOOTAGE]
        frames = []
        for frame in footage:
            if not isinstance(frame, LandmarkFrame):
                raise ClipRejected(Reason.UNREADABLE, "it is no landmark file; prepare videos apart from those")
            frames.append(frame)
        columns = landmark_columns(landmarks_of(frames), self.parts, footage.size, footage.times)
        return {**columns, "hands_carried": none_carried(len(frames)), "landmarks_origin": frames[0].origin}
