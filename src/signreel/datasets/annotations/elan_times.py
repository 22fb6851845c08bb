"""Work out when each annotation of an ELAN file starts and ends.

Annotations lie on tiers, which are named layers, and are of two kinds. An aligned annotation runs between two slots,
which are points on the file's timeline. A slot with no time of its own is called unaligned, and its time is
interpolated from its neighbours. A reference annotation has the span of the annotation that it refers to. Several that
refer to the same annotation are the parts of a symbolic subdivision, as the morphemes of a word are.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from signreel.datasets.annotations.document import Annotation, one_line
from signreel.datasets.annotations.eaf import AlignedAnnotation, ReferenceAnnotation, Tier


class _Referent(NamedTuple):
    """A referent is an annotation that has been placed in time, and that others may refer to."""

    span: tuple[float, float]  # in seconds, with NaN for a time that is not known
    rank: int  # this orders the parts of a symbolic subdivision, which all have one span


_UNKNOWN_REFERENT = _Referent((math.nan, math.nan), rank=0)


class TierTimer:
    """A timer gives times to the tiers of one file. A parent tier must be placed before the tiers that depend on it."""

    def __init__(self, slot_times: dict[str, float]) -> None:
        self._slot_times = dict(slot_times)
        self._referents = defaultdict[str, dict[str, list[_Referent]]](dict)  # by annotation id, and then by tier id
        self._ranks = count()

    def place(self, tier: Tier) -> list[Annotation]:
        """Return a tier's annotations with their times. An unknown time is NaN."""
        return self._place_aligned(tier) + self._place_references(tier)

    def _place_aligned(self, tier: Tier) -> list[Annotation]:
        """Give each of a tier's aligned annotations the times of its slots."""
        self._slot_times |= _interpolated_times(tier.aligned, self._slot_times)
        annotations = []
        for aligned in tier.aligned:
            start = self._slot_times.get(aligned.start_slot, math.nan)
            end = self._slot_times.get(aligned.end_slot, math.nan)
            self._remember(tier, aligned.id, _Referent((start, end), rank=0))
            annotations.append(Annotation(start, end, one_line(aligned.text)))
        return annotations

    def _place_references(self, tier: Tier) -> list[Annotation]:
        """Give each of a tier's reference annotations the span of its referent.

        The parts of a symbolic subdivision have no times of their own, so together they become one annotation.
        """
        parts_by_parent = defaultdict[str, list[ReferenceAnnotation]](list)
        for reference in tier.references:
            parts_by_parent[reference.parent].append(reference)
        referents = {parent: self._find(parent, tier.parent) for parent in parts_by_parent}
        texts_by_span = defaultdict(list)
        for parent in sorted(referents, key=lambda parent: referents[parent].rank):
            span = referents[parent].span
            for part in _in_order(parts_by_parent[parent]):
                self._remember(tier, part.id, _Referent(span, next(self._ranks)))
                texts_by_span[span].append(part.text)
        return [Annotation(start, end, one_line(" ".join(texts))) for (start, end), texts in texts_by_span.items()]

    def _remember(self, tier: Tier, annotation_id: str, referent: _Referent) -> None:
        """Keep a placed annotation of `tier`, for the annotations that may refer to it."""
        self._referents[annotation_id].setdefault(tier.id, []).append(referent)

    def _find(self, annotation_id: str, parent_tier: str | None) -> _Referent:
        """Return the annotation with this id on `parent_tier`, or else on any tier.

        An id may be repeated, as in files that were merged. Raise ValueError only if that makes the span ambiguous.
        """
        referents_by_tier = self._referents.get(annotation_id, {})
        candidates = referents_by_tier.get(parent_tier or "")
        if not candidates:
            candidates = [referent for referents in referents_by_tier.values() for referent in referents]
        if len({referent.span for referent in candidates}) > 1:
            raise ValueError(f"the annotation id {annotation_id!r} is repeated, and another annotation refers to it")
        return candidates[0] if candidates else _UNKNOWN_REFERENT


def _interpolated_times(annotations: Sequence[AlignedAnnotation], slot_times: dict[str, float]) -> dict[str, float]:
    """Return times for one tier's slots, with the unaligned ones spread evenly between their neighbours as in ELAN.

    An unaligned slot gets no time if it has no aligned slot before it on the tier, or none after it.
    """
    slots = _slots_in_order(annotations, slot_times)
    aligned_positions = [position for position, slot in enumerate(slots) if slot in slot_times]
    if len(aligned_positions) in (0, len(slots)):
        return {}
    aligned_times = [slot_times[slots[position]] for position in aligned_positions]
    times = np.interp(range(len(slots)), aligned_positions, aligned_times, left=math.nan, right=math.nan)
    return {slot: time for slot, time in zip(slots, times.tolist(), strict=True) if not math.isnan(time)}


def _slots_in_order(annotations: Sequence[AlignedAnnotation], slot_times: dict[str, float]) -> list[str]:
    """Return the slots of one tier's annotations as they follow each other.

    Annotations that meet at an unaligned slot form a chain, whose links need not be in order in the file.
    """
    next_slots = {link.start_slot: link.end_slot for link in annotations if link.start_slot not in slot_times}
    slots_inside_chains = next_slots.keys() & {annotation.end_slot for annotation in annotations}
    slots: list[str] = []
    for annotation in annotations:
        if annotation.start_slot in slots_inside_chains:
            continue  # it is reached from the start of its chain
        if not slots or slots[-1] != annotation.start_slot:
            slots.append(annotation.start_slot)
        slots.append(annotation.end_slot)
        while slots[-1] in next_slots:
            slots.append(next_slots.pop(slots[-1]))
    return slots


def _in_order(parts: Sequence[ReferenceAnnotation]) -> Iterator[ReferenceAnnotation]:
    """Yield the parts of a symbolic subdivision, each after the one that it names as its previous."""
    ids = {part.id for part in parts}
    successors = defaultdict[str | None, list[ReferenceAnnotation]](list)
    for part in parts:
        previous = part.previous if part.previous in ids else None
        successors[previous].append(part)
    stack = list(reversed(successors.pop(None, [])))
    while stack:
        part = stack.pop()
        yield part
        stack.extend(reversed(successors.pop(part.id, [])))
    for parts_in_a_cycle in successors.values():
        yield from parts_in_a_cycle
