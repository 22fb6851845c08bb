"""A clip's motion is stored as a speed map for each frame, which shows how fast each part of the picture moves.

A map is an 8-bit grey picture, together with a scale that converts its grey levels back to speeds.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from signreel.media.pictures import Coding, Pictures
from signreel.sets.kinds.base import Cut, Feature, Features, Kind
from signreel.sets.kinds.pictures import count_decoded, trimmed_files
from signreel.settings import Settings
from signreel.vision.motion import SpeedMap

MOTION_IMAGES = Coding("jpeg", 85)
MOTION_VIDEO = Coding("h264", 70)

_SCALES = Feature("float32", is_sequence=True)


def encode_motion(maps: Sequence[SpeedMap], times: Sequence[float], *, as_video: bool) -> dict[str, Any]:
    """Return the stored form of a clip's speed maps. `times` has each frame's time in seconds."""
    writer = (MOTION_VIDEO if as_video else MOTION_IMAGES).writer()
    for speed_map in maps:
        writer.add(speed_map.levels)
    return {"maps": writer.finish(times), "scales": [speed_map.scale for speed_map in maps]}


def decode_motion(stored: dict[str, Any], indices: Sequence[int] | None = None) -> Iterator[SpeedMap]:
    """Yield the speed maps of the frames at `indices`, which must be in ascending order, or of all the frames."""
    scales = stored["scales"] if indices is None else [stored["scales"][index] for index in indices]
    return map(SpeedMap, _grey_maps(stored).stream(indices), scales)


def _grey_maps(stored: dict[str, Any]) -> Pictures:
    return Pictures(stored["maps"], is_grey=True)


class MotionKind(Kind):
    """This kind has a JPEG file for each map, and is decoded to (T, h, w) float32 speeds over the whole frame."""

    arrow = pa.struct({"maps": pa.list_(pa.binary()), "scales": pa.list_(pa.float32())})
    video_dtype = "speed_video"

    def features(self, settings: Settings) -> Features:
        return {"scales": _SCALES, "maps": Feature("image", (None, None, 1), is_sequence=True)}

    def decode(self, stored: Any) -> Any:
        return np.stack([speed_map.speeds() for speed_map in decode_motion(stored)])

    def trim(self, stored: Any, cut: Cut) -> Any:
        return {"maps": trimmed_files(_grey_maps(stored), cut, MOTION_VIDEO), "scales": stored["scales"][cut.frames]}

    def frame_counts(self, stored: Any) -> Iterator[int]:
        yield count_decoded(_grey_maps(stored))
        yield len(stored["scales"])

    def pictures(self, stored: Any) -> list[Pictures]:
        return [_grey_maps(stored)]

    def export(self, stored: Any) -> Any:
        return {"maps": _grey_maps(stored), "scales": np.array(stored["scales"], np.float32)}


class VideoMotionKind(MotionKind):
    """This kind has all of a clip's maps in one MP4."""

    arrow = pa.struct({"maps": pa.binary(), "scales": pa.list_(pa.float32())})

    def features(self, settings: Settings) -> Features:
        return {"scales": _SCALES, "maps": Feature("video")}
