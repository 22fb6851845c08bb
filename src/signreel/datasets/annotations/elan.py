"""ELAN's .eaf files: tiers of annotations, each timed by two slots or by the annotation that it refers to."""

import math
import posixpath
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np

from signreel.datasets.annotations.document import Annotation, Document, check_size, one_line
from signreel.datasets.annotations.eaf import Aligned, Eaf, Media, Reference, Tier, read_eaf
from signreel.datasets.record import composed
from signreel.errors import UsageError
from signreel.media import video

_SOUND = (".wav", ".mp3", ".m4a", ".flac", ".aif", ".aiff", ".ogg")
_DATA = (".pose", ".csv", ".tsv", ".txt", ".json", ".xml", ".npy", ".npz", ".pkl", ".jpg", ".jpeg", ".png")
_NO_SPAN = (math.nan, math.nan)


class _Placed(NamedTuple):
    start: float
    end: float
    text: str


class _Target(NamedTuple):
    """An annotation that others may refer to."""

    span: tuple[float, float]
    rank: int  # its place among the parts of a symbolic subdivision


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


def _in_order(parts: Sequence[Reference]) -> Iterator[Reference]:
    """Yield the parts of a symbolic subdivision, each after the one that it names as its previous."""
    names = {part.id for part in parts}
    after = defaultdict[str | None, list[Reference]](list)
    for part in parts:
        after[part.previous if part.previous in names else None].append(part)
    waiting = after.pop(None, [])[::-1]
    while waiting:
        part = waiting.pop()
        yield part
        waiting += after.pop(part.id, [])[::-1]
    for in_a_circle in after.values():
        yield from in_a_circle


class _Timeline:
    """Places a file's annotations in time. A tier's parent must be placed before it."""

    def __init__(self, times: dict[str, float]) -> None:
        self._times = times
        self._targets = defaultdict[str, dict[str, list[_Target]]](dict)  # by annotation id, and then by tier id
        self._count = 0

    def place(self, tier: Tier) -> list[_Placed]:
        """Return the tier's annotations that have text. Times that are not known are NaN."""
        placed = self._timed(tier.id, tier.aligned) + self._referring(tier)
        return [each for each in placed if each.text]

    def _add(self, tier: str, name: str, span: tuple[float, float], rank: int) -> None:
        self._targets[name].setdefault(tier, []).append(_Target(span, rank))

    def _find(self, name: str, parent_tier: str | None) -> _Target:
        """An id may be repeated, as in files that were merged, so long as it is clear which annotation is meant."""
        by_tier = self._targets.get(name, {})
        found = by_tier.get(parent_tier or "") or [target for its in by_tier.values() for target in its]
        if len({target.span for target in found}) > 1:
            raise ValueError(f"the annotation id {name!r} is repeated, and another annotation refers to it")
        return found[0] if found else _Target(_NO_SPAN, 0)

    def _timed(self, tier: str, aligned: Sequence[Aligned]) -> list[_Placed]:
        _align_slots([(each.first_slot, each.last_slot) for each in aligned], self._times)
        placed = []
        for each in aligned:
            span = self._times.get(each.first_slot, math.nan), self._times.get(each.last_slot, math.nan)
            self._add(tier, each.id, span, rank=0)
            placed.append(_Placed(*span, one_line(each.text)))
        return placed

    def _referring(self, tier: Tier) -> list[_Placed]:
        """The parts of a symbolic subdivision have no times of their own, so together they are one annotation."""
        by_parent = defaultdict[str, list[Reference]](list)
        for reference in tier.references:
            by_parent[reference.parent].append(reference)
        targets = {name: self._find(name, tier.parent) for name in by_parent}
        by_span = defaultdict(list)
        for name in sorted(by_parent, key=lambda name: targets[name].rank):
            for part in _in_order(by_parent[name]):
                self._add(tier.id, part.id, targets[name].span, self._count)
                self._count += 1
                by_span[targets[name].span].append(part.text)
        return [_Placed(*span, one_line(" ".join(texts))) for span, texts in by_span.items()]


def _is_video(path: str, mime_type: str) -> bool:
    """ELAN also links sound, and other programs link landmarks and tables as if they were media."""
    extension = posixpath.splitext(path)[1].lower()
    if mime_type.startswith("audio") or extension in _SOUND + _DATA:
        return False
    return extension in video.EXTENSIONS or not (extension and mime_type.startswith(("application", "image", "text")))


def _videos(linked: Sequence[Media]) -> Iterator[tuple[str, float]]:
    for media in linked:
        url = media.url.partition("?")[0] if media.url.startswith(("http:", "https:")) else media.url
        path = unquote(url).replace("\\", "/")
        if posixpath.basename(path) and _is_video(path, media.mime_type):
            yield path, media.origin


def _tier_names(ids: Collection[str]) -> list[str]:
    """Give each tier a name of its own: its id without stray spaces, unless only those tell it from another."""
    tidy_counts = Counter(map(one_line, ids))
    names: dict[str, None] = {}
    repeats = Counter[str]()
    for tier_id in ids:
        name = stem = one_line(tier_id) if tidy_counts[one_line(tier_id)] == 1 else composed(tier_id)
        while name in names:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        names[name] = None
    return list(names)


def _document(eaf: Eaf) -> Document:
    tiers = dict(zip(_tier_names([tier.id for tier in eaf.tiers]), eaf.tiers, strict=True))
    names_of = defaultdict[str | None, list[str]](list)
    for name, tier in tiers.items():
        names_of[tier.id].append(name)
    parents = {name: names_of[tier.parent] for name, tier in tiers.items()}

    timeline = _Timeline(eaf.times)
    placed: dict[str, list[_Placed]] = {}
    untimed: dict[str, int] = {}
    signers: dict[str, str] = {}
    below: dict[str, list[str]] = {name: [] for name in tiers}
    for name in TopologicalSorter(parents).static_order():
        with_text = timeline.place(tiers[name])
        placed[name] = sorted(each for each in with_text if each.start < each.end)
        untimed[name] = len(with_text) - len(placed[name])
        inherited = {signers[parent] for parent in parents[name]}
        if len(inherited) > 1:
            raise ValueError(f"the tier id {tiers[name].parent!r} is repeated, and the tier {name!r} depends on it")
        signers[name] = one_line(tiers[name].participant) or "".join(inherited)
        ancestors = parents[name] if placed[name] else []
        while ancestors:
            for ancestor in ancestors:
                below[ancestor].append(name)
            ancestors = parents[ancestors[0]]

    annotations = {}
    for name in tiers:
        dependents = {each: texts_within(placed[name], placed[each]) for each in below[name]}
        annotations[name] = [
            Annotation(*each, signers[name] or None, {tier: texts[at] for tier, texts in dependents.items()})
            for at, each in enumerate(placed[name])
        ]
    return Document(annotations, dict(_videos(eaf.media)), untimed)


def texts_within(spans: Sequence[Any], parts: Sequence[Any]) -> list[str]:
    """For each span, the texts of the `parts` whose middles are in it, in time order."""
    ordered = sorted(((part.start + part.end) / 2, part.text) for part in parts)
    middles, texts = [middle for middle, _ in ordered], [text for _, text in ordered]
    return [" ".join(texts[bisect_left(middles, span.start) : bisect_left(middles, span.end)]) for span in spans]


def read_elan(location: str) -> Document:
    check_size(location)
    try:
        return _document(read_eaf(location))
    except (expat.ExpatError, ElementTree.ParseError) as error:
        raise UsageError(f"{location} is cut short or is not XML ({error})") from error
    except CycleError as error:
        raise UsageError(f"{location} has tiers that depend on each other in a circle") from error
    except (ValueError, LookupError, OverflowError, RecursionError) as error:
        cause = f"it lacks, or has an unknown, {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"{location} cannot be read as an ELAN file: {cause}") from error
