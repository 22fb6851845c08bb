"""Read an ELAN file (.eaf) as a `Document`, in which each annotation has its times and its signer.

An ELAN file has tiers, which are named layers of annotations. A tier may depend on a parent tier. Each annotation is
also given the text that the tiers which depend on its own have during its span.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.parsers import expat

from signreel.datasets.annotations.document import Annotation, Document, check_size, one_line, texts_within
from signreel.datasets.annotations.eaf import Eaf, LinkedMedia, Tier, read_eaf
from signreel.datasets.annotations.elan_boxes import apply_boxes, is_from_segment
from signreel.datasets.annotations.elan_times import TierTimer
from signreel.datasets.record import composed
from signreel.errors import UsageError
from signreel.media.video import VIDEO_EXTENSIONS

_SOUND_EXTENSIONS = (".wav", ".mp3", ".m4a", ".flac", ".aif", ".aiff", ".ogg")
_DATA_EXTENSIONS = (".pose", ".csv", ".tsv", ".txt", ".json", ".xml", ".npy", ".npz", ".pkl", ".jpg", ".jpeg", ".png")
_DATA_MIME_TYPES = ("application", "image", "text")


def read_elan(location: str) -> Document:
    """Read an ELAN file. Raise UsageError, with the cause, if it is damaged or if a time or a signer is ambiguous."""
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


def _document(eaf: Eaf) -> Document:
    """Work out each annotation's times, and then give it its signer and the texts of its tier's dependent tiers."""
    tiers = dict(zip(_tier_names([tier.id for tier in eaf.tiers]), eaf.tiers, strict=True))
    parents = _parent_names(tiers)
    timer = TierTimer(eaf.slot_times)
    is_ours = is_from_segment(eaf.tiers)
    timed: dict[str, list[Annotation]] = {}
    textless_tiers = set[str]()
    untimed_counts: dict[str, int] = {}
    signers: dict[str, str] = {}
    dependents: dict[str, list[str]] = {name: [] for name in tiers}
    for name in TopologicalSorter(parents).static_order():  # each tier comes after its parents
        annotations = timer.place(tiers[name])
        awaits_labels = is_ours and not parents[name]
        if not awaits_labels:
            if with_text := [annotation for annotation in annotations if annotation.text]:
                annotations = with_text
            else:
                textless_tiers.add(name)
        timed[name] = sorted(annotation for annotation in annotations if annotation.start < annotation.end)
        untimed_counts[name] = len(annotations) - len(timed[name])
        signers[name] = _signer(name, tiers[name], parent_signers={signers[parent] for parent in parents[name]})
        if timed[name] and name not in textless_tiers:
            for ancestor in _ancestors(name, parents):
                dependents[ancestor].append(name)

    document = Document({}, _video_origins(eaf.media, is_quoted=not is_ours), untimed_counts)
    for name in tiers:
        dependent_tiers = {dependent: timed[dependent] for dependent in dependents[name]}
        annotations = _completed(timed[name], signers[name] or None, dependent_tiers)
        if annotations and name in textless_tiers:
            document.textless[name] = annotations
        document.tiers[name] = [] if name in textless_tiers else annotations
    if is_ours:
        roots = {name: [name, *_ancestors(name, parents)][-1] for name in tiers}
        apply_boxes(document, tiers, roots)
    return document


def _tier_names(ids: Collection[str]) -> list[str]:
    """Return a unique name for each tier, which is normally its id without stray spaces.

    The spaces are kept if two ids differ in nothing else. The second tier with the very same id is named `<id> (2)`,
    and so on.
    """
    tidy_id_counts = Counter(map(one_line, ids))
    names: dict[str, None] = {}
    repeats = Counter[str]()
    for tier_id in ids:
        tidy_id = one_line(tier_id)
        stem = tidy_id if tidy_id_counts[tidy_id] == 1 else composed(tier_id)
        name = stem
        while name in names:
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem] + 1})"
        names[name] = None
    return list(names)


def _parent_names(tiers: Mapping[str, Tier]) -> dict[str, list[str]]:
    """Return the names of each tier's parents. A tier has several if the id that it depends on is repeated."""
    names_by_id = defaultdict[str | None, list[str]](list)
    for name, tier in tiers.items():
        names_by_id[tier.id].append(name)
    return {name: names_by_id[tier.parent] for name, tier in tiers.items()}


def _ancestors(name: str, parents: Mapping[str, list[str]]) -> Iterator[str]:
    """Yield the names of a tier's parents, then those of the first parent's parents, and so on."""
    generation = parents[name]
    while generation:
        yield from generation
        generation = parents[generation[0]]


def _signer(name: str, tier: Tier, parent_signers: set[str]) -> str:
    """Return a tier's participant, or else its parent's signer if any. Raise ValueError if its parents disagree."""
    if len(parent_signers) > 1:
        raise ValueError(f"the tier id {tier.parent!r} is repeated, and the tier {name!r} depends on it")
    return one_line(tier.participant) or next(iter(parent_signers), "")


def _completed(
    annotations: list[Annotation], signer: str | None, dependent_tiers: Mapping[str, list[Annotation]]
) -> list[Annotation]:
    """Return a tier's annotations with their signer, and with an `extra` that has each dependent tier's text.

    An annotation gets only the text that lies within its own span.
    """
    texts_by_tier = {name: texts_within(annotations, parts) for name, parts in dependent_tiers.items()}
    completed = []
    for index, annotation in enumerate(annotations):
        extra = {name: texts[index] for name, texts in texts_by_tier.items()}
        completed.append(Annotation(annotation.start, annotation.end, annotation.text, signer, extra))
    return completed


def _video_origins(linked: Sequence[LinkedMedia], *, is_quoted: bool) -> dict[str, float]:
    """Map each linked video's path to its origin, which is the second in it that the annotations call time 0.

    `is_quoted` says that the URLs may be percent-encoded, as some programs write them.
    """
    origins = {}
    for media in linked:
        url = media.url
        if url.startswith(("http:", "https:")):
            url, _, _ = url.partition("?")
        if is_quoted:
            url = unquote(url)
        path = url.replace("\\", "/")
        if posixpath.basename(path) and _is_video(path, media.mime_type):
            origins[path] = media.origin
    return origins


def _is_video(path: str, mime_type: str) -> bool:
    """Say whether a linked file is a video. ELAN also links sound, and other programs link landmarks and tables."""
    extension = posixpath.splitext(path)[1].lower()
    if mime_type.startswith("audio") or extension in _SOUND_EXTENSIONS or extension in _DATA_EXTENSIONS:
        return False
    if not extension or extension in VIDEO_EXTENSIONS:
        return True
    return not mime_type.startswith(_DATA_MIME_TYPES)
