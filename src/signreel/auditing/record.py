"""Keep an audit's findings with each of its sets, and say what they mean for one set's splits.

The record knows a clip only by its position among the clips of all the audited sets. So it holds no id or name that
would outlast that clip's removal from another set.

Every command that writes a report imports this module, so it must import nothing large.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from signreel.sets.audit_files import record_location
from signreel.sets.leaks import one_of_each_split, splits_of
from signreel.sets.manifest import Manifest
from signreel.sets.shards import Entry
from signreel.storage.records import read_cached, write_record
from signreel.wording import counted, folded

NOT_AUDITED = "altered copies and wrong labels were not looked for; signreel audit does that"


class Group(NamedTuple):
    """The positions of some clips that are duplicates."""

    clips: list[int]
    is_certain: bool  # False unless their frames alone show that of them all


@dataclass(frozen=True)
class SuspectLabel:
    """How suspect one clip's label is."""

    position: int  # among the clips
    suggested: str  # the other label that the clip looks most like
    score: float  # from 0 to 1


@dataclass(frozen=True)
class RecordedSet:
    """One of the sets of an audit, as it was then."""

    name: str
    fingerprint: str
    clips: int


@dataclass(frozen=True)
class AuditRecord:
    """What an audit found."""

    sets: list[RecordedSet]
    duplicates: list[Group]
    unexamined: list[int]  # the clips that had neither frames nor landmarks to read
    suspects: list[SuspectLabel]  # those that are worth a look, the most suspect first
    judged: list[int]  # how many labels of each set could be judged
    faces: list[int | None] | None  # each clip's group of faces, if the faces were grouped
    own: int = 0  # which of the sets this copy of the record is kept in

    @property
    def own_positions(self) -> range:
        """The positions of the clips of the set that keeps this copy."""
        start = sum(audited.clips for audited in self.sets[: self.own])
        return range(start, start + self.sets[self.own].clips)

    def save(self, folder: str, own: int) -> None:
        """Keep the record in the folder of the set with the number `own`."""
        write_record(record_location(folder), replace(self, own=own), indent=None)


def read_audit(folder: str, manifest: Manifest) -> AuditRecord | None:
    """Return the findings of the set's last audit, or None if it has had none since it last changed."""
    record = read_cached(record_location(folder), AuditRecord)
    if record and record.sets[record.own].fingerprint == manifest.fingerprint:
        return record
    return None


@dataclass(frozen=True)
class Verdict:
    """What `verify` and the report say of a set's last audit."""

    leaks: list[str]
    lines: list[str]

    @classmethod
    def of(cls, folder: str, manifest: Manifest, entries: Sequence[Entry]) -> "Verdict":
        """Return the verdict on the set in `folder`, whose clips are `entries`."""
        record = read_audit(folder, manifest)
        if record is None or len(entries) != len(record.own_positions):
            return cls([], [NOT_AUDITED])
        clips = dict(zip(record.own_positions, entries, strict=True))
        leaks = [*_shared_footage(record, clips), *_shared_people(record, clips)]
        return cls(leaks, [_duplicates_line(record), _labels_line(record)])


def _shared_footage(record: AuditRecord, clips: dict[int, Entry]) -> Iterable[str]:
    for group in record.duplicates:
        own = [clips[position] for position in group.clips if position in clips]
        if len(splits_of(own)) > 1:
            yield f"{one_of_each_split(own)} {'show' if group.is_certain else 'possibly show'} the same footage"


def _shared_people(record: AuditRecord, clips: dict[int, Entry]) -> Iterable[str]:
    """Yield a line for each face that is in several splits, unless the signers' names say as much."""
    by_group = defaultdict(list)
    for position, clip in clips.items():
        if record.faces and record.faces[position] is not None:
            by_group[record.faces[position]].append(clip)
    for own in by_group.values():
        names = {folded(clip.signer or "") for clip in own}
        is_known = len(names) == 1 and "" not in names
        if len(splits_of(own)) > 1 and not is_known:
            yield f"{one_of_each_split(own)} seem to show one person"


def _duplicates_line(record: AuditRecord) -> str:
    own = record.own_positions
    unexamined = sum(position in own for position in record.unexamined)
    if unexamined == len(own):
        return "altered copies were not looked for, since the set has neither frames nor landmarks"
    groups = [group for group in record.duplicates if any(position in own for position in group.clips)]
    line = f"{counted(len(groups), 'group')} of duplicates" if groups else "no duplicates were found"
    if possible := sum(not group.is_certain for group in groups):
        line += f", {possible:,} only possible"
    if shared := sum(any(position not in own for position in group.clips) for group in groups):
        line += f", {shared:,} with clips of another set"
    if unexamined:
        line += f"; {counted(unexamined, 'clip')} could not be read"
    return line


def _labels_line(record: AuditRecord) -> str:
    judged = record.judged[record.own]
    if not judged:
        return "its labels could not be judged"
    own = record.own_positions
    suspects = sum(suspect.position in own for suspect in record.suspects)
    return f"{counted(suspects, 'suspect label')} among the {judged:,} that could be judged"
