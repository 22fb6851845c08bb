"""Write an audit's findings into a table of corrections, and leave alone all that a person has entered there.

A clip's `finding` is a list of remarks. Those that an audit wrote are known by how they start, so that a later audit
can replace them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from signreel.auditing.audited_sets import AuditedSets
from signreel.auditing.duplicates import Copies
from signreel.auditing.record import AuditRecord
from signreel.auditing.signers import judge_signers
from signreel.datasets.corrections import PROPOSED_DROP, CorrectionsTable, as_finding
from signreel.sets.folder import split_name
from signreel.sets.leaks import splits_of
from signreel.sets.shards import Entry
from signreel.wording import folded, some

_DUPLICATE = ("duplicate of ", "possible duplicate of ")
_LABEL = ("suspect label (",)
_FACE = ("by the face, ",)
_MOST_NAMED_COPIES = 3

_Remarks = Mapping[int, str]  # by the clip's position


@dataclass(frozen=True)
class Proposed:
    """How many cells an audit has filled that `curate` will act on."""

    drops: int
    signers: int


def propose(table: CorrectionsTable, audited: AuditedSets, record: AuditRecord, copies: Copies) -> Proposed:
    """Put the findings into `table`, and propose to drop the spare copies and to name the signers who have no name."""
    clips = audited.clips
    _suggest_labels(table, record, clips)
    _remark(table, clips, _DUPLICATE, _duplicate_remarks(record, clips))

    # A person may have moved a clip to the test, or named its signer, since the set was made.
    corrected = [_as_corrected(clip, table) for clip in clips]
    dropped = {position for position, clip in enumerate(clips) if table.is_dropped(clip.id)}
    drops = _fill(table, clips, "drop", dict.fromkeys(copies.spare(corrected, dropped), "yes"))
    undecided = [position for position in dropped if PROPOSED_DROP in table.remarks(clips[position].id)]
    _remark(table, clips, (PROPOSED_DROP,), dict.fromkeys([*undecided, *drops], PROPOSED_DROP))

    signers = 0
    if record.faces is not None:
        _remark(table, clips, _FACE, _face_remarks(record.faces, clips))
        names = [clip.signer for clip in corrected]
        judgement = judge_signers(names, record.faces, is_reserved=audited.removals.covers_signer)
        signers = len(_fill(table, clips, "signer", judgement.proposed))
    return Proposed(len(drops), signers)


def _as_corrected(clip: Entry, table: CorrectionsTable) -> Entry:
    split = split_name(table.cell(clip.id, "split")) or clip.split
    signer = table.cell(clip.id, "signer") or clip.signer
    return msgspec.structs.replace(clip, split=split, signer=signer)


def _fill(table: CorrectionsTable, clips: Sequence[Entry], column: str, texts: Mapping[int, str]) -> list[int]:
    """Put each text in its clip's cell if that is empty, and return the positions of those clips."""
    empty = [position for position in texts if not table.cell(clips[position].id, column)]
    for position in empty:
        table.set(clips[position].id, column, texts[position])
    return empty


def _remark(table: CorrectionsTable, clips: Sequence[Entry], starts: tuple[str, ...], remarks: _Remarks) -> None:
    """Put these remarks in the place of all the table's remarks that have one of the `starts`."""
    by_id = {clips[position].id: remark.replace(";", ",") for position, remark in remarks.items()}
    for clip_id in dict.fromkeys([*table.ids, *by_id]):
        staying = [remark for remark in table.remarks(clip_id) if not remark.startswith(starts)]
        if clip_id in by_id:
            staying.append(by_id[clip_id])
        table.set(clip_id, "finding", as_finding(staying))


def _suggest_labels(table: CorrectionsTable, record: AuditRecord, clips: Sequence[Entry]) -> None:
    """Replace the earlier suggestions. A remark repeats its suggestion, which tells that from one by a person."""
    for clip_id in table.ids:
        ending = f"like {table.cell(clip_id, 'suggested')!r})".replace(";", ",")
        if any(remark.startswith(_LABEL) and remark.endswith(ending) for remark in table.remarks(clip_id)):
            table.set(clip_id, "suggested", "")
    remarks = {}
    for suspect in record.suspects:
        label = clips[suspect.position].label
        remarks[suspect.position] = f"suspect label ({label!r} looks like {suspect.suggested!r})"
    _remark(table, clips, _LABEL, remarks)
    _fill(table, clips, "suggested", {suspect.position: suspect.suggested for suspect in record.suspects})


def _duplicate_remarks(record: AuditRecord, clips: Sequence[Entry]) -> _Remarks:
    remarks = {}
    for group in record.duplicates:
        members = [clips[position] for position in group.clips]
        start = "duplicate" if group.is_certain else "possible duplicate"
        for position in group.clips:
            others = [clip.id for clip in members[: _MOST_NAMED_COPIES + 1] if clip is not clips[position]]
            remarks[position] = f"{start} of {some(others[:_MOST_NAMED_COPIES])}"
            if len(members) > _MOST_NAMED_COPIES + 1:
                remarks[position] += f" and {len(members) - _MOST_NAMED_COPIES - 1:,} more"
        if concerns := concerns_of(members):
            for position in group.clips:
                remarks[position] += f", {concerns}"
    return remarks


def labels_of(clips: Sequence[Entry]) -> list[str]:
    """Return the different labels that these clips have."""
    return list(dict.fromkeys(clip.label for clip in clips if clip.label))


def concerns_of(copies: Sequence[Entry]) -> str:
    """Say whether some copies cross splits or carry different labels. The text is empty if they do neither."""
    concerns = []
    if len(splits := splits_of(copies)) > 1:
        concerns.append(f"across {' and '.join(splits)}")
    if len(labels := labels_of(copies)) > 1:
        concerns.append(f"with the labels {some(labels)}")
    return ", ".join(concerns)


def _face_remarks(faces: Sequence[int | None], clips: Sequence[Entry]) -> _Remarks:
    judgement = judge_signers([clip.signer for clip in clips], faces)
    remarks = dict.fromkeys(judgement.proposed, "by the face, a signer is proposed")
    alike = {folded(name): names for names in judgement.alike for name in names}
    for position, clip in enumerate(clips):
        if names := alike.get(folded(clip.signer or "")):
            remarks[position] = f"by the face, {some(names)} may be one person"
    divided = set(map(folded, judgement.divided))
    for position in judgement.strays:
        signer = clips[position].signer or ""
        if folded(signer) in divided:
            remarks[position] = f"by the face, this is unlike most clips of {signer!r}"
    return remarks
