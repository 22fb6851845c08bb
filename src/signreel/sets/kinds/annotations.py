"""A clip's annotations are texts on named tiers, each with its start and end on the clock of the clip's `times`."""

from typing import Any, NamedTuple

from signreel.sets.excerpts import ROUNDING_SECONDS
from signreel.sets.kinds.base import Cut
from signreel.sets.kinds.records import RecordKind


class TimedAnnotation(NamedTuple):
    """This is one of a clip's annotations. It keeps its own times, so it may begin before the clip or end after it."""

    tier: str
    text: str
    start: float  # in seconds
    end: float

    def overlaps(self, start: float | None, end: float | None) -> bool:
        """Say whether it shares more than a rounding error with a span, in which None is the recording's own end."""
        ends_after = start is None or self.end > start + ROUNDING_SECONDS / 2
        starts_before = end is None or self.start < end - ROUNDING_SECONDS / 2
        return ends_after and starts_before


class AnnotationsKind(RecordKind):
    """This kind is a list of records with the fields of TimedAnnotation."""

    is_declarable = False
    refers_to_frames = True

    @property
    def field_types(self) -> dict[str, str]:
        return {"tier": "string", "text": "string", "start": "float64", "end": "float64"}

    def trim(self, stored: Any, cut: Cut) -> Any:
        """Keep the annotations that have begun by the last frame that stays, and have not ended by the first."""
        end = cut.times[-1] + ROUNDING_SECONDS
        return [record for record in stored if TimedAnnotation(**record).overlaps(cut.times[0], end)]
