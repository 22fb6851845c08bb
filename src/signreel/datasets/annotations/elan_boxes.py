"""Read the signers' boxes in an ELAN file that `segment` wrote, and that a person may since have corrected.

Such a file has a tier for each person, with a child tier that holds a box for each annotation. The tiers are known by
their linguistic types, which ELAN keeps when a tier is renamed. ELAN allows no overlap on one tier, so an annotation
that overlaps another stands on a further tier, such as `person1 overlap 1`, which is read as part of `person1`.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from signreel.datasets.annotations.document import Annotation, Document, one_line
from signreel.datasets.annotations.eaf import Tier
from signreel.datasets.record import CORNERS, signer_box

PERSON_TYPE = "signreel-person"
BOX_TYPE = "signreel-box"

_OVERLAP_TIER = re.compile(r"(?P<person>.+) overlap \d+")
_BOX_SEPARATOR = re.compile(r"[\s,;]+")
_LONGEST_QUOTE = 40  # in characters


def overlap_tier(person: str, number: int) -> str:
    """Return the name of a further tier for those annotations of the tier `person` that overlap others."""
    return f"{person} overlap {number}"


def is_from_segment(tiers: Iterable[Tier]) -> bool:
    """Say whether `segment` wrote the file that has these tiers."""
    return any(tier.linguistic_type in (PERSON_TYPE, BOX_TYPE) for tier in tiers)


def apply_boxes(document: Document, tiers: Mapping[str, Tier], roots: Mapping[str, str]) -> None:
    """Turn the `document`'s box tiers into the boxes of its other annotations, and join each person's tiers.

    `roots` maps each tier's name to that of its topmost ancestor, or to itself if it has no parent.
    """
    box_tiers = [name for name, tier in tiers.items() if tier.linguistic_type == BOX_TYPE]
    boxes_by_root: dict[str, list[Annotation]] = {}
    for name in box_tiers:
        boxes_by_root.setdefault(roots[name], document.tiers.pop(name))
        document.textless.pop(name, None)
    for annotations_by_tier in (document.tiers, document.textless):
        for name, annotations in annotations_by_tier.items():
            without_box_texts = [_without_extra(annotation, box_tiers) for annotation in annotations]
            annotations_by_tier[name] = _with_boxes(without_box_texts, boxes_by_root.get(roots[name], []))

    people = [name for name, tier in tiers.items() if tier.linguistic_type == PERSON_TYPE]
    overlaps = {name: match["person"] for name in people if (match := _OVERLAP_TIER.fullmatch(name))}
    for name, person in overlaps.items():
        if person in people and person not in overlaps:
            _join(document, name, person, signer=one_line(tiers[person].participant) or None)
    document.people = [name for name in people if name in document.tiers]


def _without_extra(annotation: Annotation, names: Sequence[str]) -> Annotation:
    """Return the annotation without the texts of the named tiers in its `extra`."""
    return annotation._replace(extra={name: text for name, text in annotation.extra.items() if name not in names})


def _with_boxes(annotations: Sequence[Annotation], boxes: Sequence[Annotation]) -> list[Annotation]:
    """Give each annotation the box that is written during it, or else the nearest valid one, which shows its person."""
    valid_boxes = [box for box in boxes if _corners(box.text)]
    boxed = []
    for annotation in annotations:
        middle = (annotation.start + annotation.end) / 2
        box = _nearest(boxes, middle)
        is_own = box is not None and box.start <= middle <= box.end
        if not is_own:
            box = _nearest(valid_boxes, middle)
        if box is None:
            boxed.append(annotation)
        elif corners := _corners(box.text):
            extra = {**annotation.extra, **corners}
            boxed.append(annotation._replace(extra=extra, box=signer_box(corners), borrows_box=not is_own))
        else:
            fault = f"its box must be the signer's left, top, right and bottom, not {box.text[:_LONGEST_QUOTE]!r}"
            boxed.append(annotation._replace(fault=fault))
    return boxed


def _nearest(annotations: Sequence[Annotation], time: float) -> Annotation | None:
    """Return the one of a tier's sorted `annotations` that lies nearest to `time`, or None if there are none."""
    following = bisect_right(annotations, time, key=lambda annotation: annotation.start)
    neighbours = annotations[max(following - 1, 0) : following + 1]
    return min(neighbours, key=lambda neighbour: max(neighbour.start - time, time - neighbour.end), default=None)


def _corners(text: str) -> dict[str, str] | None:
    """Return a box's text as a table's cells x0, y0, x1 and y1, or None if it is no box."""
    with suppress(ValueError):
        corners = dict(zip(CORNERS, _BOX_SEPARATOR.split(text), strict=True))
        if signer_box(corners):
            return corners
    return None


def _join(document: Document, tier: str, person: str, signer: str | None) -> None:
    """Move the annotations of an overlap `tier` to the tier `person`, whose `signer` they get if they have none."""
    moved = [annotation._replace(signer=annotation.signer or signer) for annotation in document.tiers.pop(tier)]
    document.tiers[person] = sorted(document.tiers[person] + moved, key=lambda annotation: annotation.start)
    document.untimed[person] += document.untimed.pop(tier)
