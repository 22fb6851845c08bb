"""A clip's landmarks are points on the body, hands and face. They are stored as float32 arrays, indexed by frame."""

from types import MappingProxyType
from typing import Any

from signreel.sets.kinds.arrays import NumberKind
from signreel.sets.kinds.base import Kind, StructKind
from signreel.vision.landmarks.points import PARTS, Landmarks


def _floats_per_frame(*shape: int) -> Kind:
    return NumberKind("float32", (None, *shape))


class _ConfidenceKind(StructKind):
    """The confidences are one number for each part in each frame."""

    fields = dict.fromkeys(PARTS, _floats_per_frame())


class LandmarksKind(StructKind):
    """This kind has an array for each field of Landmarks, and is decoded to a Landmarks object."""

    fields = MappingProxyType(
        {
            **{part: _floats_per_frame(points, 3) for part, points in PARTS.items()},
            "world": _floats_per_frame(PARTS["body"], 3),
            "visibility": _floats_per_frame(PARTS["body"]),
            "confidence": _ConfidenceKind(),
        }
    )

    def decode(self, stored: Any) -> Any:
        return Landmarks(**super().decode(stored))
