"""Write an ELAN file (EAF 3.0) with a tier for each person and their boxes in a child tier. `elan.py` reads it back."""

import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from signreel import storage
from signreel.datasets.annotations.elan_boxes import BOX_TYPE, PERSON_TYPE, overlap_tier

_DOCUMENT_ATTRIBUTES = {
    "AUTHOR": "signreel",
    "DATE": "1970-01-01T00:00:00Z",  # the schema asks for a date, and today's would make a rerun's file differ
    "FORMAT": "3.0",
    "VERSION": "3.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
_ONE_TO_ONE = "Symbolic_Association"  # with this constraint, a child annotation follows its parent when that is moved
_CONSTRAINTS = {
    "Time_Subdivision": "Parts that fill the time of the parent annotation",
    "Symbolic_Subdivision": "Ordered parts of the parent annotation, with no times",
    _ONE_TO_ONE: "One annotation for each parent annotation",
    "Included_In": "Annotations within the time of the parent annotation",
}
# These are the linguistic types, each with its constraint. The first two are for any tiers that a person adds.
_TYPES = {"default-lt": None, "association": _ONE_TO_ONE, PERSON_TYPE: None, BOX_TYPE: _ONE_TO_ONE}

# These are the types that ELAN itself writes. For any other video it has the generic one.
_MIME_TYPES = {
    ".mp4": "video/mp4",
    ".m4v": "video/mp4",
    ".mpg": "video/mpeg",
    ".mpeg": "video/mpeg",
    ".mov": "video/quicktime",
    ".qt": "video/quicktime",
}
_GENERIC_MIME_TYPE = "video/*"

_FORBIDDEN_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class BoxedAnnotation(NamedTuple):
    """A boxed annotation is a span in which one person signs, with a box around that person."""

    start: float  # in seconds, a whole number of milliseconds
    end: float
    text: str  # this may be empty
    box: tuple[int, int, int, int]  # x0, y0, x1 and y1, in upright pixels


def elan_document(video: str, location: str, tiers: Mapping[str, Sequence[BoxedAnnotation]]) -> bytes:
    """Return the content of the ELAN file at `location`, which annotates `video`. Both are absolute paths or URLs.

    Raise ValueError for an annotation that starts before the recording or has no length.
    """
    tiers = _without_overlaps(tiers)
    annotations = [annotation for tier in tiers.values() for annotation in tier]
    root = Element("ANNOTATION_DOCUMENT", _DOCUMENT_ATTRIBUTES)
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    SubElement(header, "MEDIA_DESCRIPTOR", _media_attributes(video, location))
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(2 * len(annotations))

    slots = iter(_add_time_order(root, annotations))
    ids = (f"a{number}" for number in count(1))
    for name, tier in tiers.items():
        spans = SubElement(root, "TIER", TIER_ID=name, LINGUISTIC_TYPE_REF=PERSON_TYPE)
        boxes = SubElement(root, "TIER", TIER_ID=f"{name} box", LINGUISTIC_TYPE_REF=BOX_TYPE, PARENT_REF=name)
        for annotation in tier:
            span_id = next(ids)
            times = {"TIME_SLOT_REF1": next(slots), "TIME_SLOT_REF2": next(slots)}
            _add_annotation(spans, "ALIGNABLE_ANNOTATION", annotation.text, ANNOTATION_ID=span_id, **times)
            corners = " ".join(map(str, annotation.box))
            _add_annotation(boxes, "REF_ANNOTATION", corners, ANNOTATION_ID=next(ids), ANNOTATION_REF=span_id)
    _add_types(root)

    ElementTree.indent(root, "    ")
    text = _FORBIDDEN_IN_XML.sub(" ", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'.encode()


def _without_overlaps(tiers: Mapping[str, Sequence[BoxedAnnotation]]) -> dict[str, list[BoxedAnnotation]]:
    """Return the tiers in time order, with further tiers for any annotations that overlap earlier ones."""
    parted: dict[str, list[BoxedAnnotation]] = {}
    for person, annotations in tiers.items():
        parted[person] = []
        for annotation in sorted(annotations):
            if not 0 <= annotation.start < annotation.end:
                raise ValueError(f"an annotation needs 0 <= start < end, not {annotation.start} and {annotation.end}")
            name = person
            numbers = count(1)
            while parted.setdefault(name, []) and parted[name][-1].end > annotation.start:
                name = overlap_tier(person, next(numbers))
            parted[name].append(annotation)
    return parted


def _media_attributes(video: str, location: str) -> dict[str, str]:
    """Return the attributes that link `video`. ELAN opens a URL's text as a path, so nothing is percent-encoded."""
    extension = posixpath.splitext(video)[1].lower()
    url = f"file:///{video.replace(os.sep, '/').removeprefix('/')}" if storage.is_local(video) else video
    attributes = {"MEDIA_URL": url, "MIME_TYPE": _MIME_TYPES.get(extension, _GENERIC_MIME_TYPE)}
    if relative := _relative_path(video, location):
        attributes["RELATIVE_MEDIA_URL"] = relative if relative.startswith("../") else f"./{relative}"
    return attributes


def _relative_path(video: str, location: str) -> str | None:
    """Return the way from the file at `location` to `video`, or None if they lie in different stores or drives."""
    if storage.is_local(video) and storage.is_local(location):
        with suppress(ValueError):
            return os.path.relpath(video, os.path.dirname(location)).replace(os.sep, "/")
    elif video.split("/")[:3] == location.split("/")[:3]:  # these are the protocol and the bucket
        return posixpath.relpath(f"/{video}", posixpath.dirname(f"/{location}"))
    return None


def _add_time_order(root: Element, annotations: Sequence[BoxedAnnotation]) -> list[str]:
    """Add the time slots in order of time, and return the ids of each annotation's start and end in turn.

    Annotations that meet share no slot, so that a person can move the one without the other.
    """
    times = [round(1000 * seconds) for annotation in annotations for seconds in (annotation.start, annotation.end)]
    slot_ids = [""] * len(times)
    time_order = SubElement(root, "TIME_ORDER")
    for number, index in enumerate(sorted(range(len(times)), key=times.__getitem__), start=1):
        slot_ids[index] = f"ts{number}"
        SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=slot_ids[index], TIME_VALUE=str(times[index]))
    return slot_ids


def _add_annotation(tier: Element, kind: str, text: str, **attributes: str) -> None:
    """Add an annotation to a tier. Its `kind` is the tag of its element."""
    annotation = SubElement(SubElement(tier, "ANNOTATION"), kind, attributes)
    SubElement(annotation, "ANNOTATION_VALUE").text = text


def _add_types(root: Element) -> None:
    """Add the linguistic types, and the constraints that ELAN offers for them."""
    for name, constraint in _TYPES.items():
        attributes = {"LINGUISTIC_TYPE_ID": name, "GRAPHIC_REFERENCES": "false", "TIME_ALIGNABLE": "true"}
        if constraint:
            attributes |= {"CONSTRAINTS": constraint, "TIME_ALIGNABLE": "false"}
        SubElement(root, "LINGUISTIC_TYPE", attributes)
    for stereotype, description in _CONSTRAINTS.items():
        SubElement(root, "CONSTRAINT", STEREOTYPE=stereotype, DESCRIPTION=description)
