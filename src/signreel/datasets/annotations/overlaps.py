"""Give each clip the annotations that overlap it, on whichever tiers they lie."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence

from signreel.datasets.annotations.document import Annotation, Document
from signreel.datasets.record import ClipRecord
from signreel.datasets.spans import TIME_DIGITS
from signreel.sets.kinds.annotations import TimedAnnotation


def tiers_beside(document: Document, tier: str) -> dict[str, list[Annotation]]:
    """Return the tiers of an ELAN file that belong to the participant of `tier`, or to nobody.

    The people whom `segment` found have no names, so each one's tier and its children belong to that person alone.
    """
    signer = document.tiers[tier][0].signer
    of_other_people = set[str]()
    for person in document.people:
        family = {person, *(child for first in document.tiers[person][:1] for child in first.extra)}
        if tier not in family:
            of_other_people |= family
    return {
        name: annotations
        for name, annotations in (document.tiers | document.textless).items()
        if annotations and annotations[0].signer in (signer, None) and name not in of_other_people
    }


def annotate(
    clips: Sequence[ClipRecord], tiers: Mapping[str, Iterable[Annotation]], pad: float, origin: float = 0
) -> None:
    """Set the `annotations` of one recording's clips, whose spans are still to be widened by `pad` seconds.

    `origin` is the time in the recording, in seconds, at which the annotations' clock starts.
    """
    timed = [
        TimedAnnotation(tier, annotation.text, _at(annotation.start + origin), _at(annotation.end + origin))
        for tier, annotations in tiers.items()
        for annotation in annotations
    ]
    in_order = sorted(clips, key=lambda clip: clip.start or 0)
    spans = [((clip.start or 0) - pad, math.inf if clip.end is None else clip.end + pad) for clip in in_order]
    for clip, overlapping in zip(in_order, _overlapping(spans, timed), strict=True):
        clip.annotations = overlapping


def _at(seconds: float) -> float:
    return round(seconds, TIME_DIGITS)


def _overlapping(
    spans: Sequence[tuple[float, float]], annotations: Iterable[TimedAnnotation]
) -> Iterator[tuple[TimedAnnotation, ...]]:
    """Yield the annotations in each of the `spans`, which are sorted, in the order of their times and then their tiers.

    Those are the ones that are still going on as the span starts, and those that start within it. So no span has to go
    through all the annotations.
    """
    in_order = sorted(annotations, key=lambda annotation: (annotation.start, annotation.end, annotation.tier))
    starts = [annotation.start for annotation in in_order]
    going_on: list[TimedAnnotation] = []
    begun_count = 0
    for start, end in spans:
        first_within = bisect_left(starts, start)
        begun = [*going_on, *in_order[begun_count:first_within]]
        going_on = [annotation for annotation in begun if annotation.end > start]
        begun_count = first_within
        within = in_order[first_within : bisect_left(starts, end)]
        yield tuple(annotation for annotation in (*going_on, *within) if annotation.overlaps(start, end))
