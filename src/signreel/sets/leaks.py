"""What would make a set's test figures say more, or less, than they should."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

from signreel.sets.excerpts import ROUNDING_SECONDS
from signreel.sets.folder import split_order
from signreel.sets.shards import Entry
from signreel.wording import counted, folded, some

_MOST_LEAKS_NAMED = 2  # of each kind


def twins(clips: Iterable[tuple[Hashable, Entry]]) -> Iterator[str]:
    """Of clips in different splits that have the same key."""
    by_key: defaultdict[Hashable, dict[str, str]] = defaultdict(dict)
    for key, clip in clips:
        by_key[key].setdefault(clip.split, clip.id)
    for ids in by_key.values():
        if len(ids) > 1:
            yield " and ".join(f"{clip_id!r} in {split}" for split, clip_id in ids.items()) + " are identical clips"


def _overlaps(entries: Sequence[Entry]) -> Iterator[str]:
    """Each span is set against the one of each other split that reaches furthest into it."""
    furthest: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
    for clip in sorted((each for each in entries if each.excerpt.recording), key=lambda each: each.excerpt.start):
        earlier = furthest[clip.excerpt.recording]
        for other in earlier.values():
            shared = clip.excerpt.shared_seconds(other.excerpt)
            if other.split != clip.split and shared > ROUNDING_SECONDS and clip.excerpt != other.excerpt:
                yield f"{other.id!r} in {other.split} and {clip.id!r} in {clip.split} overlap in one recording"
        earlier[clip.split] = max(clip, earlier.get(clip.split, clip), key=lambda each: each.excerpt.stop)


def _shared_signers(entries: Sequence[Entry]) -> Iterator[str]:
    people: defaultdict[str, tuple[dict[str, None], dict[str, None]]] = defaultdict(lambda: ({}, {}))
    for signer, split in dict.fromkeys((clip.signer, clip.split) for clip in entries if clip.signer):
        spellings, splits = people[folded(signer)]
        spellings[signer] = splits[split] = None
    for spellings, splits in people.values():
        if len(spellings) > 1:
            names = " and ".join(map(repr, spellings))
            yield f"the signers {names}, in {' and '.join(splits)}, differ only in case or spacing"
        elif len(splits) > 1:
            yield f"the signer {next(iter(spellings))!r} is in {' and '.join(splits)}"


def _leaks_by_kind(entries: Sequence[Entry]) -> list[list[str]]:
    same_footage = ((clip.excerpt, clip) for clip in entries if clip.excerpt.recording)
    return [list(twins(same_footage)), list(_overlaps(entries)), list(_shared_signers(entries))]


def leaks_in(entries: Sequence[Entry]) -> list[str]:
    return [leak for leaks in _leaks_by_kind(entries) for leak in leaks]


def leak_notes(entries: Sequence[Entry]) -> list[str]:
    """Name the first leaks of each kind, for the summary of the command that made the set."""
    if len({clip.split for clip in entries}) < 2:
        return []
    in_order = sorted(entries, key=lambda clip: split_order(clip.split))  # as in the set, and so as in `verify`
    notes = []
    for leaks in filter(None, _leaks_by_kind(in_order)):
        notes += [f"a leak between splits: {leak}" for leak in leaks[:_MOST_LEAKS_NAMED]]
        if more := leaks[_MOST_LEAKS_NAMED:]:
            notes[-1] += f", and {len(more):,} more like it; see signreel verify"
    return notes


def unlearnable_labels(entries: Sequence[Entry]) -> list[str]:
    """Notes on held-out labels that train lacks, if the labels are classes. Sentences and spelled words are not."""
    labels: defaultdict[str, list[str]] = defaultdict(list)
    for clip in entries:
        labels[clip.split] += [clip.label] * bool(clip.label)
    train = labels.pop("train", [])
    known, held_out = set(train), [label for its in labels.values() for label in its]
    recur = 2 * len(known) <= len(train) or 2 * sum(label in known for label in held_out) >= len(held_out)
    if not train or not recur or 2 * sum(" " in label for label in train) > len(train):
        return []
    lacking = {split: [label for label in dict.fromkeys(its) if label not in known] for split, its in labels.items()}
    return [
        f"train lacks {counted(len(its), 'label')} of {split}: {some(its)}" for split, its in lacking.items() if its
    ]
