"""Parse the XML of an ELAN file (.eaf) into records that mirror its elements. `elan.py` works out what they mean.

The usual library, pympi, is not used. It stores annotations and tiers by id, and so loses any whose id is repeated.
"""

import math
import re
from typing import NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

from signreel import storage
from signreel.datasets.sheets import decoded

_SECONDS_PER_UNIT = {"milliseconds": 0.001, "PAL-frames": 1 / 25, "NTSC-frames": 1001 / 30000}

# The text is decoded before it is parsed, since the only multi-byte encodings that expat reads are UTF-8 and UTF-16.
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["'](?!utf-?(?:8|16|32))([\w.:-]+)""", re.IGNORECASE)


class AlignedAnnotation(NamedTuple):
    """This annotation runs from one time slot to another. A slot is a point of the file's timeline that has an id."""

    id: str
    start_slot: str
    end_slot: str
    text: str


class ReferenceAnnotation(NamedTuple):
    """This annotation has no times of its own, and refers to an annotation on its tier's parent.

    Several that refer to the same one are the parts of a symbolic subdivision, as the morphemes of a word are.
    """

    id: str
    parent: str  # the id of the annotation that it refers to
    previous: str | None  # in a symbolic subdivision, the id of the part before it
    text: str


class Tier(NamedTuple):
    """A tier is one layer of annotations, which may depend on another tier."""

    id: str
    parent: str | None  # the id of the tier that it depends on
    participant: str  # who signs, or empty
    linguistic_type: str
    aligned: list[AlignedAnnotation]
    references: list[ReferenceAnnotation]


class LinkedMedia(NamedTuple):
    """Linked media is a video, a sound or another file that the annotations belong to."""

    url: str
    mime_type: str
    origin: float  # the time in the media at which the annotations' clock starts, in seconds


class Eaf(NamedTuple):
    """An `Eaf` holds the parts of an ELAN file that signreel uses."""

    media: list[LinkedMedia]
    slot_times: dict[str, float]  # by id, the seconds of each slot that has a time; the others are called unaligned
    tiers: list[Tier]


def read_eaf(location: str) -> Eaf:
    """Parse an ELAN file.

    Raise the XML parser's errors, KeyError for an attribute that is missing, and ValueError for one that is wrong.
    """
    root = _parse_xml(location)
    header = root.find("HEADER")
    unit = "milliseconds" if header is None else header.get("TIME_UNITS", "milliseconds")
    seconds_per_unit = _SECONDS_PER_UNIT[unit]
    return Eaf(
        media=[_linked_media(element, seconds_per_unit) for element in root.iterfind("HEADER/MEDIA_DESCRIPTOR")],
        slot_times=_slot_times(root, seconds_per_unit),
        tiers=[_tier(element) for element in root.iterfind("TIER")],
    )


def _parse_xml(location: str) -> ElementTree.Element:
    """Return the root element of an ELAN file. Entities are refused, since a few of them can expand to gigabytes."""
    content = storage.read_bytes(location)
    declaration = _DECLARED_ENCODING.match(content)
    encoding = declaration[1].decode() if declaration else None
    text = decoded(content, location, encoding).lstrip()
    entity_check = expat.ParserCreate()
    entity_check.EntityDeclHandler = _refuse_entity
    entity_check.Parse(text, True)
    root = ElementTree.fromstring(text)
    if root.tag != "ANNOTATION_DOCUMENT":
        raise ValueError(f"it holds {root.tag[:40]}, not ANNOTATION_DOCUMENT")
    return root


def _refuse_entity(*_: object) -> None:
    raise ValueError("it declares XML entities, which are never expanded")


def _linked_media(element: ElementTree.Element, seconds_per_unit: float) -> LinkedMedia:
    url = element.get("RELATIVE_MEDIA_URL") or element.get("MEDIA_URL", "")
    origin = _finite_number(element.get("TIME_ORIGIN") or "0", "a TIME_ORIGIN")
    return LinkedMedia(url, element.get("MIME_TYPE", ""), origin * seconds_per_unit)


def _slot_times(root: ElementTree.Element, seconds_per_unit: float) -> dict[str, float]:
    """Return the seconds of each slot that has a time, by its id. Raise ValueError if one id has two times."""
    slot_times: dict[str, float] = {}
    for slot in root.iterfind("TIME_ORDER/TIME_SLOT"):
        slot_id = slot.attrib["TIME_SLOT_ID"]
        if value := slot.get("TIME_VALUE"):
            seconds = _finite_number(value, f"the time of the slot {slot_id!r}") * seconds_per_unit
            earlier_seconds = slot_times.setdefault(slot_id, seconds)
            if earlier_seconds != seconds:
                raise ValueError(f"the slot id {slot_id!r} is repeated, with different times")
    return slot_times


def _finite_number(text: str, subject: str) -> float:
    """Return the number in `text`, or raise a ValueError that calls the text `subject`."""
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{subject} is {text[:40]!r}, which is no number")
    return number


def _tier(element: ElementTree.Element) -> Tier:
    """Return the tier in a TIER element, with its annotations in the order of the file."""
    tier_id = element.attrib["TIER_ID"]
    aligned = []
    references = []
    for annotation in element.iterfind("ANNOTATION/*"):
        annotation_id = annotation.get("ANNOTATION_ID", "")
        value = annotation.find("ANNOTATION_VALUE")
        text = "" if value is None else "".join(value.itertext())
        if annotation.tag == "ALIGNABLE_ANNOTATION":
            start_slot = annotation.attrib["TIME_SLOT_REF1"]
            end_slot = annotation.attrib["TIME_SLOT_REF2"]
            aligned.append(AlignedAnnotation(annotation_id, start_slot, end_slot, text))
        elif annotation.tag == "REF_ANNOTATION":
            parent = annotation.attrib["ANNOTATION_REF"]
            previous = annotation.get("PREVIOUS_ANNOTATION")
            references.append(ReferenceAnnotation(annotation_id, parent, previous, text))
    participant = element.get("PARTICIPANT", "")
    linguistic_type = element.get("LINGUISTIC_TYPE_REF", "")
    return Tier(tier_id, element.get("PARENT_REF"), participant, linguistic_type, aligned, references)
