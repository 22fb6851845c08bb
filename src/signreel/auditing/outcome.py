"""Give an audit's findings as Python gets them, and as the command prints them."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from signreel.auditing.labels import LabelJudgement
from signreel.auditing.proposals import Proposed, concerns_of, labels_of
from signreel.auditing.record import AuditRecord
from signreel.auditing.signers import SignerJudgement
from signreel.sets.leaks import splits_of
from signreel.sets.shards import Entry
from signreel.wording import as_lines, counted, first_few, some

_MOST_LISTED = 5
_SCORE_DIGITS = 4

_Line = tuple[str, str]  # a heading, which may be empty, and a text


class Audit(dict[str, Any]):
    """This is what `audit` found, as under --json. As text it is the command's summary, or JSON if that was asked."""

    def __init__(self, found: dict[str, Any], summary: str | None = None) -> None:
        super().__init__(found)
        self._summary = summary

    def __str__(self) -> str:
        return self._summary or json.dumps(self, indent=1)

    __repr__ = __str__  # for notebooks


@dataclass(frozen=True)
class Outcome:
    """Holds all that an audit has to tell."""

    sets: list[str]  # as the user named them
    clips: Sequence[Entry]
    record: AuditRecord
    labels: LabelJudgement
    notes: list[str]
    signers: SignerJudgement | None = None  # None unless the faces were grouped
    table: str | None = None
    proposed: Proposed | None = None  # None unless there is a table

    def as_dict(self) -> dict[str, Any]:
        """Return the findings with the clips' ids, in plain lists and dicts."""
        groups = self.record.duplicates
        found: dict[str, Any] = {
            "duplicates": [self._ids(group.clips) for group in groups],
            "possible_duplicates": [self._ids(group.clips) for group in groups if not group.is_certain],
            "suspect_labels": [],
            "notes": [*self.notes, *self.labels.notes],
        }
        for suspect in self.labels.ranked:
            clip = self.clips[suspect.position]
            score = round(suspect.score, _SCORE_DIGITS)
            found["suspect_labels"].append(
                {"id": clip.id, "label": clip.label, "suggested": suspect.suggested, "score": score}
            )
        if self.signers:
            names = self.signers.group_names
            found["signers"] = {clip.id: names[group] for clip, group in self._with_faces()}
            found["notes"] += self.signers.notes
        return found

    def __str__(self) -> str:
        lines = [("clips", f"{len(self.clips):,} in {counted(len(self.sets), 'set')}")]
        lines += _under("copies", self._duplicate_lines())
        lines += _under("labels", self._label_lines())
        lines += _under("signers", self._signer_lines())
        lines += [("note", note) for note in self.notes]
        lines += self._next_lines()
        return as_lines(lines)

    def _ids(self, positions: list[int]) -> list[str]:
        return [self.clips[position].id for position in positions]

    def _with_faces(self) -> Iterator[tuple[Entry, int]]:
        """Yield each clip whose face was grouped, with its group."""
        for clip, group in zip(self.clips, self.record.faces or [], strict=False):
            if group is not None:
                yield clip, group

    def _duplicate_lines(self) -> list[str]:
        if len(self.record.unexamined) == len(self.clips):
            return ["not looked for, since no clip has frames or landmarks that can be read"]
        if not self.record.duplicates:
            return ["no duplicates were found"]
        crossing = differing = possible = copies = 0
        examples = []
        for group in self.record.duplicates:
            members = [self.clips[position] for position in group.clips]
            crosses = len(splits_of(members)) > 1
            differs = len(labels_of(members)) > 1
            crossing += crosses
            differing += differs
            possible += not group.is_certain
            copies += len(members)
            remarks = [concerns_of(members), "" if group.is_certain else "possible"]
            text = ": ".join(filter(None, [some(clip.id for clip in members), ", ".join(filter(None, remarks))]))
            examples.append((not crosses, not differs, text))

        heading = f"{counted(len(examples), 'group')} of duplicates, with {copies:,} clips"
        heading += f"; {crossing:,} across splits, {differing:,} with different labels"
        if possible:
            heading += f", {possible:,} only possible, for want of frames"
        return [heading, *first_few([text for _, _, text in sorted(examples)], _MOST_LISTED)]

    def _label_lines(self) -> list[str]:
        if not self.labels.ranked:
            return self.labels.notes
        examples = []
        for suspect in self.record.suspects:
            clip = self.clips[suspect.position]
            examples.append(f"{clip.id!r} is labelled {clip.label!r}, and looks like {suspect.suggested!r}")
        heading = f"{len(examples):,} suspect, of {len(self.labels.ranked):,} that were judged"
        return [heading, *first_few(examples, _MOST_LISTED), *self.labels.notes]

    def _signer_lines(self) -> list[str]:
        if not self.signers:
            unnamed = sum(not clip.signer for clip in self.clips)
            return [f"none is named for {counted(unnamed, 'clip')}; --faces groups clips by signer"] if unnamed else []
        by_group = defaultdict(list)
        for clip, group in self._with_faces():
            by_group[group].append(clip)
        crossing = []
        for group, members in by_group.items():
            if len(splits := splits_of(members)) > 1:
                crossing.append(f"{self.signers.group_names[group]!r} is in {' and '.join(splits)}")
        heading = f"{counted(len(by_group), 'group')} of faces; {len(crossing):,} across splits"
        if self.signers.proposed:
            heading += f"; a signer is proposed for {counted(len(self.signers.proposed), 'clip')}"
        alike = [f"{some(names)} look like one person" for names in self.signers.alike]
        divided = [f"{name!r} looks like {len(groups)} people" for name, groups in self.signers.divided.items()]
        return [
            heading,
            *first_few(alike, _MOST_LISTED),
            *first_few(divided, _MOST_LISTED),
            *first_few(crossing, _MOST_LISTED),
            *self.signers.notes,
        ]

    def _next_lines(self) -> list[_Line]:
        signers = self.signers
        doubts_signers = signers and (signers.proposed or signers.alike or signers.divided)
        if not (self.record.duplicates or self.record.suspects or doubts_signers):
            return [("table", f"{self.table}, to which nothing was added")] if self.table else []
        if not (self.table and self.proposed):
            return [("next", "add --table corrections.csv, which lists all of this for you to decide on")]

        command = ["signreel", "curate", *self.sets, "OUT", "--table", self.table]
        if len(self.sets) > 1:
            command.append("--prefix-ids")
        lines = [("table", self.table)]
        if self.proposed.drops:
            lines.append(("", f"it now proposes to drop {counted(self.proposed.drops, 'spare clip')}"))
        if self.proposed.signers:
            lines.append(("", f"it now proposes a signer for {counted(self.proposed.signers, 'clip')}"))
        lines.append(("next", f"check the table and mend any labels in it; then run: {shlex.join(command)}"))
        if doubts_signers:
            lines.append(("", "add --splits 80/10/10 to that for splits that share no signer"))
        return lines


def _under(heading: str, texts: list[str]) -> list[_Line]:
    return [("" if number else heading, text) for number, text in enumerate(texts)]
