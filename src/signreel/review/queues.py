"""Turn an audit's findings and a run's errors into queues, whose items a person settles one by one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from signreel.auditing.record import AuditRecord
from signreel.review.catalog import Catalog
from signreel.review.decisions import Decisions, Status
from signreel.sets.answers import Answer
from signreel.sets.leaks import splits_of
from signreel.wording import counted

_MOST_SHOWN = 12  # of one group's clips
_EXAMPLES = 3
_EXAMPLES_CONSIDERED = 200
_NOT_AUDITED = "This set has not been audited since it last changed. Run signreel audit on it."


@dataclass(frozen=True, slots=True)
class Item:
    """An item is one finding."""

    title: str
    subjects: list[int]  # the positions of the clips to decide on
    suggested: str | None = None  # the label that the one subject may really have
    is_by_signer: bool = False  # whether the subjects are shown in a group for each signer


@dataclass(frozen=True)
class Queue:
    """A queue has the items of one kind, the most pressing first."""

    items: list[Item]
    hint: str  # what to tell the user if there are no items

    @cached_property
    def subjects(self) -> np.ndarray:
        """The subjects of all the items, in order."""
        return np.array([position for item in self.items for position in item.subjects], np.int64)

    @cached_property
    def _item_numbers(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.items)), [len(item.subjects) for item in self.items])

    def first_open(self, decisions: Decisions) -> int | None:
        """Return the number of the first item that has a subject which nobody has seen."""
        open_items = self._item_numbers[~decisions.is_seen[self.subjects]] if self.items else []
        return int(open_items[0]) if len(open_items) else None


def queues_of(catalog: Catalog, is_shown: np.ndarray, answers: Mapping[str, Answer] | None) -> dict[str, Queue]:
    """Return the queues by name, with only the clips that may be shown. There are `answers` if a run was given."""
    record = catalog.audit
    queues = dict.fromkeys(("duplicates", "labels", "signers"), Queue([], _NOT_AUDITED))
    if record and len(record.own_positions) == len(catalog):
        # The record counts positions through all the sets that were audited together.
        own = {audited: position for position, audited in enumerate(record.own_positions) if is_shown[position]}
        queues["duplicates"] = Queue(_duplicates(catalog, record, own), "The audit found no duplicates.")
        queues["labels"] = _suspect_labels(record, own)
        queues["signers"] = _faces(catalog, record, own)
    if answers is not None:
        queues["errors"] = _errors(catalog, is_shown, answers)
    return queues


def _in_words(splits: list[str]) -> str:
    *others, last = splits
    return f"{', '.join(others)} and {last}" if others else last


def _duplicates(catalog: Catalog, record: AuditRecord, own: Mapping[int, int]) -> list[Item]:
    """Return an item for each group of duplicates. Those that cross splits come first."""
    crossing: list[Item] = []
    others: list[Item] = []
    for group in record.duplicates:
        subjects = [own[audited] for audited in group.clips if audited in own]
        elsewhere = sum(audited not in record.own_positions for audited in group.clips)
        if not subjects or len(subjects) + elsewhere < 2:
            continue
        title = "Duplicates" if group.is_certain else "Possible duplicates"
        splits = splits_of(catalog.entries[position] for position in subjects)
        if len(splits) > 1:
            title += f" across {_in_words(splits)}"
        if elsewhere:
            title += f", with {counted(elsewhere, 'clip')} of another set"
        (crossing if len(splits) > 1 else others).append(Item(title, subjects))
    return crossing + others


def _suspect_labels(record: AuditRecord, own: Mapping[int, int]) -> Queue:
    suspects = [suspect for suspect in record.suspects if suspect.position in own]
    items = [Item("Suspect label", [own[suspect.position]], suspect.suggested) for suspect in suspects]
    if record.judged[record.own]:
        return Queue(items, "The audit found no suspect labels.")
    return Queue(items, "The audit could not judge the labels, which takes landmarks and several clips of each label.")


def _faces(catalog: Catalog, record: AuditRecord, own: Mapping[int, int]) -> Queue:
    """Return an item for each group of faces. Those that have several signers' names, or none, come first."""
    if record.faces is None:
        return Queue([], "The faces have not been grouped. Run signreel audit --faces on this set.")
    groups = defaultdict(list)
    for audited, position in own.items():
        if record.faces[audited] is not None:
            groups[record.faces[audited]].append(position)

    def has_one_name(subjects: list[int]) -> bool:
        names = {catalog.entries[position].signer for position in subjects}
        return len(names) == 1 and all(names)

    items = []
    for subjects in sorted(groups.values(), key=lambda subjects: (has_one_name(subjects), -len(subjects))):
        splits = splits_of(catalog.entries[position] for position in subjects)
        title = f"One face in {counted(len(subjects), 'clip')} of {_in_words(splits)}"
        items.append(Item(title, subjects, is_by_signer=True))
    return Queue(items, "The audit found no faces.")


def _errors(catalog: Catalog, is_shown: np.ndarray, answers: Mapping[str, Answer]) -> Queue:
    """Return an item for each wrong answer, the worst and most confident first."""
    if not answers:
        return Queue([], "The run has not been evaluated on this set. Run signreel evaluate, and start review again.")
    wrong = [answer for answer in answers.values() if answer.errors and answer.id in catalog.positions]
    items = []
    for answer in sorted(wrong, key=lambda answer: (-answer.errors, -answer.confidence)):
        position = catalog.positions[answer.id]
        if is_shown[position]:
            title = f"{counted(answer.errors, 'error')}, with a confidence of {answer.confidence:.0%}"
            items.append(Item(title if answer.was_read else "No answer", [position], answer.prediction or None))
    return Queue(items, "The run made no errors on this set.")


def groups_of(item: Item, catalog: Catalog, decisions: Decisions) -> Iterator[dict[str, Any]]:
    """Yield the groups of clips in which an item is shown, with positions for `clips`."""
    if item.is_by_signer:
        by_signer = defaultdict(list)
        for position in item.subjects:
            by_signer[decisions.names["signer"][position]].append(position)
        for signer, subjects in sorted(by_signer.items(), key=lambda pair: -len(pair[1]))[:_MOST_SHOWN]:
            yield _group(signer or "No signer", "subject", subjects, len(subjects))
        return
    yield _group("", "subject", item.subjects, len(item.subjects))
    if item.suggested is not None:
        subject = item.subjects[0]
        for label in dict.fromkeys([catalog.entries[subject].label, item.suggested]):
            yield _examples(label, subject, decisions)


def _group(heading: str, role: str, positions: list[int], total: int) -> dict[str, Any]:
    """Return a group with clips from all over `positions`, since neighbours are alike and would hide a stranger."""
    places = np.linspace(0, len(positions) - 1, min(len(positions), _MOST_SHOWN)).round().astype(int)
    return {"heading": heading, "role": role, "total": total, "clips": [positions[place] for place in places]}


def _examples(label: str, subject: int, decisions: Decisions) -> dict[str, Any]:
    """Return a group of other clips of a label: of different signers if possible, and those that were kept first."""
    is_usable = decisions.is_shown & np.isin(decisions.statuses, [Status.UNSEEN, Status.KEPT])
    is_usable[subject] = False
    candidates = np.flatnonzero(decisions.names["label"].among([label]) & is_usable)
    kept_first = candidates[np.argsort(~decisions.is_seen[candidates], kind="stable")]
    considered = kept_first[:_EXAMPLES_CONSIDERED].tolist()
    first_by_signer: dict[str, int] = {}
    for position in considered:
        first_by_signer.setdefault(decisions.names["signer"][position], position)
    chosen = list(dict.fromkeys([*first_by_signer.values(), *considered]))
    return _group(label, "example", chosen[:_EXAMPLES], len(candidates))
