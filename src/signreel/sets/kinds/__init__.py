"""The kinds of column are listed here, each under the `dtype` that names it in a set's manifest.

A kind says how a column's value is stored, read, cut to some of its frames and exported. `base.Kind` has the methods
that a kind defines, and docs/architecture.md shows how to add one.
"""

from signreel.sets.kinds.annotations import AnnotationsKind
from signreel.sets.kinds.arrays import NUMBER_TYPES, NumberKind, TextKind
from signreel.sets.kinds.base import Kind
from signreel.sets.kinds.box import BoxKind
from signreel.sets.kinds.crops import CropsKind, VideoCropsKind
from signreel.sets.kinds.json_text import JsonKind
from signreel.sets.kinds.landmarks import LandmarksKind
from signreel.sets.kinds.motion import MotionKind, VideoMotionKind
from signreel.sets.kinds.pictures import ImagesKind, MasksKind, VideoKind
from signreel.sets.kinds.records import RecordKind
from signreel.sets.kinds.scene import SceneKind
from signreel.sets.kinds.source import SourceKind
from signreel.sets.kinds.tubes import TubesKind

RECORD_DTYPE = "record"  # only a key of KINDS; such a column's actual dtype is a dict of its fields' types

KINDS: dict[str, type[Kind]] = {
    **dict.fromkeys(NUMBER_TYPES, NumberKind),
    "string": TextKind,
    RECORD_DTYPE: RecordKind,
    "json": JsonKind,
    "annotations": AnnotationsKind,
    "box": BoxKind,
    "source": SourceKind,
    "scene": SceneKind,
    "tubes": TubesKind,
    "pictures": ImagesKind,
    "video": VideoKind,
    "masks": MasksKind,
    "speed_maps": MotionKind,
    "speed_video": VideoMotionKind,
    "landmarks": LandmarksKind,
    "crops": CropsKind,
    "video_crops": VideoCropsKind,
}
