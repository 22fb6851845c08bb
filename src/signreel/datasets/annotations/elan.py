"""ELAN's .eaf files: tiers of annotations, each timed by two slots or by the annotation that it refers to."""

import math
import os
import posixpath
import tempfile
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np

from signreel import storage
from signreel.datasets.annotations.document import Annotation, Document, check_size, one_line
from signreel.errors import UsageError

_SECONDS = {"milliseconds": 0.001, "PAL-frames": 1 / 25, "NTSC-frames": 1001 / 30000}
_SOUND = (".wav", ".mp3", ".m4a", ".flac", ".aif", ".aiff", ".ogg")
_SCHEMA = "{http://www.w3.org/2001/XMLSchema-instance}noNamespaceSchemaLocation"


class _Placed(NamedTuple):
    start: float
    end: float
    text: str


def _refuse_entity(*_: object) -> None:
    raise ValueError("it declares XML entities, which are never expanded")


def _load(location: str) -> Any:
    """pympi reads only a local file, and fails on optional parts that other programs leave out or fill in their way."""
    from pympi import Eaf

    content, checker = storage.read_bytes(location), expat.ParserCreate()
    checker.EntityDeclHandler = _refuse_entity
    checker.Parse(content, True)
    if (root := ElementTree.fromstring(content)).tag != "ANNOTATION_DOCUMENT":
        raise ValueError(f"it holds {root.tag[:40]}, not ANNOTATION_DOCUMENT")
    root[:] = [part for part in root if part.tag in ("HEADER", "TIME_ORDER", "TIER")]
    for header in root.iterfind("HEADER"):
        header[:] = header.findall("MEDIA_DESCRIPTOR")
    root.set(_SCHEMA, "")
    with tempfile.TemporaryDirectory(prefix="signreel") as folder:
        ElementTree.ElementTree(root).write(path := os.path.join(folder, "copy.eaf"))
        return Eaf(path, suppress_version_warning=True)


def _align_slots(spans: list[tuple[str, str]], times: dict[str, float]) -> None:
    """Adds to `times` a tier's unaligned slots, spread evenly between their aligned neighbours as ELAN shows them."""
    following = {start: end for start, end in spans if start not in times}
    inner, slots = following.keys() & {end for _, end in spans}, list[str]()
    for start, end in (span for span in spans if span[0] not in inner):
        slots += [end] if slots[-1:] == [start] else [start, end]
        while slots[-1] in following:  # the parts of a subdivision need not be in order in the file
            slots.append(following.pop(slots[-1]))
    if (known := [at for at, slot in enumerate(slots) if slot in times]) and len(known) < len(slots):
        spread = np.interp(range(len(slots)), known, [times[slots[at]] for at in known], math.nan, math.nan)
        times.update((slot, time) for slot, time in zip(slots, spread.tolist(), strict=True) if not math.isnan(time))


def _in_order(previous: dict[str, str | None]) -> Iterator[str]:
    """The parts of a symbolic subdivision, each of which names the one before it."""
    after = defaultdict(list)
    for name, before in previous.items():
        after[before if before in previous else None].append(name)
    waiting = after[None][::-1]
    while waiting:
        yield (name := waiting.pop())
        waiting += after[name][::-1]


class _Tiers:
    """Places a file's annotations in time. A tier's parent must be added before it."""

    def __init__(self, times: dict[str, float]) -> None:
        self._times = times
        self._spans: dict[str, tuple[float, float]] = {}  # by annotation, as is the next
        self._ranks: dict[str, int] = {}

    def timed(self, aligned: dict[str, Any]) -> list[_Placed]:
        _align_slots([each[:2] for each in aligned.values()], self._times)
        placed = []
        for name, (first, last, text, _) in aligned.items():
            self._spans[name] = self._times.get(first, math.nan), self._times.get(last, math.nan)
            placed.append(_Placed(*self._spans[name], one_line(text)))
        return placed

    def referring(self, references: dict[str, Any]) -> list[_Placed]:
        """The parts of a symbolic subdivision have no times of their own, so together they are one annotation."""
        by_parent = defaultdict[str, dict[str, str | None]](dict)
        for name, (parent, _, previous, _) in references.items():
            by_parent[parent][name] = previous
        by_span = defaultdict(list)
        for parent in sorted(by_parent, key=lambda name: self._ranks.get(name, 0)):
            span = self._spans.get(parent, (math.nan, math.nan))
            for name in _in_order(by_parent[parent]):
                self._spans[name], self._ranks[name] = span, len(self._ranks)
                by_span[span].append(references[name][1])
        return [_Placed(*span, one_line(" ".join(texts))) for span, texts in by_span.items()]


def _videos(descriptors: list[dict[str, str]]) -> Iterator[tuple[str, float]]:
    for media in descriptors:
        url = media.get("RELATIVE_MEDIA_URL") or media.get("MEDIA_URL", "")
        url = url.partition("?")[0] if url.startswith(("http:", "https:")) else url
        path = unquote(url).replace("\\", "/")
        is_sound = media.get("MIME_TYPE", "").startswith("audio") or path.lower().endswith(_SOUND)
        if posixpath.basename(path) and not is_sound:
            yield path, float(media.get("TIME_ORIGIN") or 0)


def _document(eaf: Any) -> Document:
    unit = _SECONDS[eaf.header.get("TIME_UNITS", "milliseconds")]
    placing = _Tiers({slot: value * unit for slot, value in eaf.timeslots.items() if value is not None})
    parents = {name: [p for p in [tier[2].get("PARENT_REF")] if p in eaf.tiers] for name, tier in eaf.tiers.items()}
    placed, signers, untimed = dict[str, list[_Placed]](), dict[str, str](), {}
    below: dict[str, list[str]] = {name: [] for name in eaf.tiers}
    for name in TopologicalSorter(parents).static_order():
        aligned, references, attributes, _ = eaf.tiers[name]
        with_text = [each for each in placing.timed(aligned) + placing.referring(references) if each.text]
        placed[name] = sorted(each for each in with_text if each.start < each.end)
        untimed[one_line(name)] = len(with_text) - len(placed[name])
        signers[name] = one_line(attributes.get("PARTICIPANT", "")) or "".join(signers[p] for p in parents[name])
        ancestor = name
        while parents[ancestor] and placed[name]:
            below[ancestor := parents[ancestor][0]].append(name)
    tiers = {}
    for name in eaf.tiers:
        dependents = {one_line(each): texts_within(placed[name], placed[each]) for each in below[name]}
        tiers[one_line(name)] = [
            Annotation(*each, signers[name] or None, {tier: texts[at] for tier, texts in dependents.items()})
            for at, each in enumerate(placed[name])
        ]
    videos = {path: origin * unit for path, origin in _videos(eaf.media_descriptors)}
    if not all(map(math.isfinite, videos.values())):
        raise ValueError("a TIME_ORIGIN is no number")
    return Document(tiers, videos, untimed)


def texts_within(spans: Sequence[Any], parts: Sequence[Any]) -> list[str]:
    """For each span, the texts of the `parts` whose middles are in it, in time order."""
    ordered = sorted(((part.start + part.end) / 2, part.text) for part in parts)
    middles, texts = [middle for middle, _ in ordered], [text for _, text in ordered]
    return [" ".join(texts[bisect_left(middles, span.start) : bisect_left(middles, span.end)]) for span in spans]


def read_elan(location: str) -> Document:
    check_size(location)
    try:
        return _document(_load(location))
    except (expat.ExpatError, ElementTree.ParseError) as error:
        raise UsageError(f"{location} is cut short or is not XML ({error})") from error
    except CycleError as error:
        raise UsageError(f"{location} has tiers that depend on each other in a circle") from error
    except (ValueError, LookupError, OverflowError, RecursionError) as error:
        cause = f"it lacks, or has an unknown, {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"{location} cannot be read as an ELAN file: {cause}") from error
