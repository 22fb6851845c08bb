"""Find the flaws in a set's splits that would make its test scores misleadingly good or bad.

A leak is footage or a signer that two splits share. An unlearnable label occurs in a held-out split but never in train.
Each clip is given as an `Entry`, whose `excerpt` says which time span of which recording the clip shows.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from signreel.sets.excerpts import ROUNDING_SECONDS
from signreel.sets.folder import split_order
from signreel.sets.shards import Entry
from signreel.wording import counted, folded, some

_MAX_LEAKS_NAMED = 2  # a command's summary names at most this many leaks of each sort


def splits_of(clips: Iterable[Entry]) -> list[str]:
    """Return the splits that these clips are in, in the usual order."""
    return sorted({clip.split for clip in clips}, key=split_order)


def one_of_each_split(clips: Iterable[Entry]) -> str:
    """Name the first clip of each split, as in "'a' in train and 'b' in test"."""
    ids: dict[str, str] = {}
    for clip in clips:
        ids.setdefault(clip.split, clip.id)
    return " and ".join(f"{ids[split]!r} in {split}" for split in sorted(ids, key=split_order))


def twins(clips: Iterable[tuple[Hashable, Entry]]) -> Iterator[str]:
    """Yield a message for each group of identical clips that spans several splits.

    Each clip comes with a key. Clips count as identical if their keys are equal.
    """
    clips_by_key = defaultdict(list)
    for key, clip in clips:
        clips_by_key[key].append(clip)
    for identical in clips_by_key.values():
        if len(splits_of(identical)) > 1:
            yield f"{one_of_each_split(identical)} are identical clips"


def _recordings_in_several_splits(entries: Sequence[Entry]) -> set[str]:
    """Return the only recordings that can leak. Looking closely at a million others would take 200 MB."""
    first_splits: dict[str, str] = {}
    shared = set()
    for clip in entries:
        recording = clip.excerpt.recording
        if recording and first_splits.setdefault(recording, clip.split) != clip.split:
            shared.add(recording)
    return shared


def _overlaps(entries: Sequence[Entry]) -> Iterator[str]:
    """Yield a message for each clip that shares part of its footage with a clip of another split.

    The clips are visited in order of start time. For each recording and split, only the visited clip that ends last is
    remembered, since a new clip that overlaps any visited clip of that split also overlaps that one.
    """
    last_by_recording: defaultdict[str, dict[str, Entry]] = defaultdict(dict)
    for clip in sorted(entries, key=lambda entry: entry.excerpt.start):
        last_by_split = last_by_recording[clip.excerpt.recording]
        for other in last_by_split.values():
            if other.split == clip.split or other.excerpt == clip.excerpt:
                continue
            if clip.excerpt.shared_seconds(other.excerpt) > ROUNDING_SECONDS:
                yield f"{other.id!r} in {other.split} and {clip.id!r} in {clip.split} overlap in one recording"
        if clip.excerpt.stop >= last_by_split.get(clip.split, clip).excerpt.stop:
            last_by_split[clip.split] = clip


def _shared_signers(entries: Sequence[Entry]) -> Iterator[str]:
    """Yield a message for each signer who is in several splits, or whose name is spelled in several ways."""
    by_person: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for signer, split in dict.fromkeys((clip.signer, clip.split) for clip in entries if clip.signer):
        by_person[folded(signer)].append((signer, split))
    for appearances in by_person.values():
        spellings = list(dict.fromkeys(signer for signer, _ in appearances))
        splits = list(dict.fromkeys(split for _, split in appearances))
        if len(spellings) > 1:
            names = " and ".join(map(repr, spellings))
            yield f"the signers {names}, in {' and '.join(splits)}, differ only in case or spacing"
        elif len(splits) > 1:
            yield f"the signer {spellings[0]!r} is in {' and '.join(splits)}"


@dataclass(frozen=True)
class Leaks:
    """A set's leaks, each described by one line of text."""

    twins: list[str]  # identical clips in different splits
    overlaps: list[str]  # clips in different splits that share part of their footage
    signers: list[str]  # signers who are in several splits, or whose names are spelled in several ways
    has_several_splits: bool

    @classmethod
    def among(cls, entries: Sequence[Entry]) -> "Leaks":
        """Find the leaks among a set's clips, which need not be sorted by split."""
        rank = {split: split_order(split) for split in {clip.split for clip in entries}}
        in_order = sorted(entries, key=lambda clip: rank[clip.split])
        shared = _recordings_in_several_splits(entries)
        with_footage = [clip for clip in in_order if clip.excerpt.recording in shared]
        return cls(
            twins=list(twins((clip.excerpt, clip) for clip in with_footage)),
            overlaps=list(_overlaps(with_footage)),
            signers=list(_shared_signers(in_order)),
            has_several_splits=len(rank) > 1,
        )

    @property
    def lines(self) -> list[str]:
        """All the leaks, as the report and the `verify` command list them."""
        return [*self.twins, *self.overlaps, *self.signers]

    @property
    def notes(self) -> list[str]:
        """The first few leaks of each sort, for the summary of the command that made the set."""
        if not self.has_several_splits:
            return []
        notes = []
        for lines in (self.twins, self.overlaps, self.signers):
            notes += [f"a leak between splits: {line}" for line in lines[:_MAX_LEAKS_NAMED]]
            if unnamed := lines[_MAX_LEAKS_NAMED:]:
                notes[-1] += f", and {len(unnamed):,} more like it; see signreel verify"
        return notes


def _are_classes(train: list[str], held_out: list[str]) -> bool:
    """Guess whether the labels are class names, as opposed to sentences or fingerspelled words.

    Class names repeat from clip to clip, and most of them are single words.
    """
    known = set(train)
    recur_in_train = len(known) <= len(train) / 2
    recur_in_held_out = sum(label in known for label in held_out) >= len(held_out) / 2
    are_sentences = sum(" " in label for label in train) > len(train) / 2
    return (recur_in_train or recur_in_held_out) and not are_sentences


def unlearnable_labels(entries: Sequence[Entry]) -> list[str]:
    """Return a note for each held-out split that has labels which train lacks, if the labels are classes."""
    labels_by_split: defaultdict[str, list[str]] = defaultdict(list)
    for clip in entries:
        if clip.label:
            labels_by_split[clip.split].append(clip.label)
    train = labels_by_split.pop("train", [])
    held_out = [label for labels in labels_by_split.values() for label in labels]
    if not (train and _are_classes(train, held_out)):
        return []
    known = set(train)
    notes = []
    for split, labels in labels_by_split.items():
        if lacking := [label for label in dict.fromkeys(labels) if label not in known]:
            notes.append(f"train lacks {counted(len(lacking), 'label')} of {split}: {some(lacking)}")
    return notes
