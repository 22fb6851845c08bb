"""The XML of an .eaf file, as records that say just what it says.

pympi, the usual library, keeps annotations and tiers by their ids, and so loses those that share one.
"""

import math
import re
from typing import NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

from signreel import storage
from signreel.datasets.sheets import decoded

_SECONDS = {"milliseconds": 0.001, "PAL-frames": 1 / 25, "NTSC-frames": 1001 / 30000}

# expat itself reads no encoding of several bytes but UTF-8 and UTF-16.
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["'](?!utf-?(?:8|16|32))([\w.:-]+)""", re.IGNORECASE)


class Aligned(NamedTuple):
    id: str
    first_slot: str
    last_slot: str
    text: str


class Reference(NamedTuple):
    id: str
    parent: str  # the id of the annotation that it refers to
    previous: str | None  # in a symbolic subdivision, the id of the part before it
    text: str


class Tier(NamedTuple):
    id: str
    parent: str | None
    participant: str
    aligned: list[Aligned]
    references: list[Reference]


class Media(NamedTuple):
    url: str
    mime_type: str
    origin: float  # the time there of the annotations' 0, in seconds


class Eaf(NamedTuple):
    media: list[Media]
    times: dict[str, float]  # of the aligned slots, in seconds
    tiers: list[Tier]


def _refuse_entity(*_: object) -> None:
    raise ValueError("it declares XML entities, which are never expanded")


def _root(location: str) -> ElementTree.Element:
    content = storage.read_bytes(location)
    declared = _DECLARED_ENCODING.match(content)
    text = decoded(content, location, declared[1].decode() if declared else None).lstrip()
    checker = expat.ParserCreate()
    checker.EntityDeclHandler = _refuse_entity
    checker.Parse(text, True)
    root = ElementTree.fromstring(text)
    if root.tag != "ANNOTATION_DOCUMENT":
        raise ValueError(f"it holds {root.tag[:40]}, not ANNOTATION_DOCUMENT")
    return root


def _number(text: str, what: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{what} is {text[:40]!r}, which is no number")
    return number


def _times(root: ElementTree.Element, unit: float) -> dict[str, float]:
    times: dict[str, float] = {}
    for slot in root.iterfind("TIME_ORDER/TIME_SLOT"):
        name = slot.attrib["TIME_SLOT_ID"]
        if value := slot.get("TIME_VALUE"):
            seconds = _number(value, f"the time of the slot {name!r}") * unit
            if times.setdefault(name, seconds) != seconds:
                raise ValueError(f"the slot id {name!r} is repeated, with different times")
    return times


def _tier(element: ElementTree.Element) -> Tier:
    tier = Tier(element.attrib["TIER_ID"], element.get("PARENT_REF"), element.get("PARTICIPANT", ""), [], [])
    for annotation in element.iterfind("ANNOTATION/*"):
        name = annotation.get("ANNOTATION_ID", "")
        value = annotation.find("ANNOTATION_VALUE")
        text = "" if value is None else "".join(value.itertext())
        if annotation.tag == "ALIGNABLE_ANNOTATION":
            slots = annotation.attrib["TIME_SLOT_REF1"], annotation.attrib["TIME_SLOT_REF2"]
            tier.aligned.append(Aligned(name, *slots, text))
        elif annotation.tag == "REF_ANNOTATION":
            parent = annotation.attrib["ANNOTATION_REF"]
            tier.references.append(Reference(name, parent, annotation.get("PREVIOUS_ANNOTATION"), text))
    return tier


def read_eaf(location: str) -> Eaf:
    """Raises the XML parser's errors, KeyError for an attribute that is lacking, and ValueError for a wrong one."""
    root = _root(location)
    header = root.find("HEADER")
    unit = _SECONDS["milliseconds" if header is None else header.get("TIME_UNITS", "milliseconds")]
    media = []
    for descriptor in root.iterfind("HEADER/MEDIA_DESCRIPTOR"):
        url = descriptor.get("RELATIVE_MEDIA_URL") or descriptor.get("MEDIA_URL", "")
        origin = _number(descriptor.get("TIME_ORIGIN") or "0", "a TIME_ORIGIN") * unit
        media.append(Media(url, descriptor.get("MIME_TYPE", ""), origin))
    return Eaf(media, _times(root, unit), [_tier(element) for element in root.iterfind("TIER")])
