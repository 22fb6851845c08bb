"""Keep the table of corrections and the clips' corrected values in step, and save each decision at once.

Other programs may write the table at any time. So a change is made under a lock, on the table as it is on disk then.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from enum import IntEnum
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from signreel import storage
from signreel.datasets.corrections import (
    CORRECTED_COLUMNS,
    KNOWN_COLUMNS,
    PROPOSED_DROP,
    TRIM_COLUMNS,
    Correction,
    CorrectionsTable,
    as_finding,
)
from signreel.datasets.corrections_file import editing
from signreel.datasets.record import as_name
from signreel.datasets.removed_names import allowed_remarks, is_removed_signer
from signreel.datasets.selection import checked_split_name
from signreel.errors import SignreelError, UsageError
from signreel.review.catalog import Catalog, stamp_of
from signreel.review.errors import NotFound, NotSaved
from signreel.review.names import Names, searchable
from signreel.sets.folder import split_name

_Text = Annotated[str, msgspec.Meta(max_length=10_000)]
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
_NO_CORRECTION = Correction("", {}, None, None, None)


class Status(IntEnum):
    """How far a clip has come. A person has seen those that are kept or dropped."""

    UNSEEN = 0
    PROPOSED = 1  # an audit proposes to drop it
    KEPT = 2
    DROPPED = 3


class Decision(msgspec.Struct, forbid_unknown_fields=True):
    """A decision gives some of a clip's cells new values. An empty text, or None for a time, clears its cell."""

    drop: Literal["yes", "no", ""] | UnsetType = UNSET
    label: _Text | UnsetType = UNSET
    signer: _Text | UnsetType = UNSET
    split: _Text | UnsetType = UNSET
    note: _Text | UnsetType = UNSET
    trim_start: _Seconds | UnsetType | None = UNSET
    trim_end: _Seconds | UnsetType | None = UNSET

    def given(self) -> dict[str, Any]:
        """Return the values that the decision sets, by column."""
        return {column: value for column, value in msgspec.structs.asdict(self).items() if value is not UNSET}


class Edit(NamedTuple):
    """An edit is the change of one cell."""

    id: str
    column: str
    before: str
    after: str


class Decisions:
    """The decisions on a catalog's clips. Each array has an element for every position in the set."""

    def __init__(self, location: str, catalog: Catalog) -> None:
        self.location = location
        self.version = 0  # this rises with each change
        self.problem: str | None = None  # why the table cannot be read, in which case its last good state is shown
        self._catalog = catalog
        self._stamp = ""
        self._content: bytes | None = None
        self._read_if_changed()
        if self.problem:
            self._start_from(CorrectionsTable(location, ()))

    def _start_from(self, table: CorrectionsTable) -> None:
        entries = self._catalog.entries
        self._table = table
        self.names = {column: Names(getattr(entry, column) or "" for entry in entries) for column in CORRECTED_COLUMNS}
        self.statuses = np.full(len(entries), Status.UNSEEN, np.int8)
        self.is_changed = np.zeros(len(entries), bool)
        self.is_shown = ~self._catalog.is_removed
        self._search_texts: list[str | None] = [None] * len(entries)
        self._take_up(table.ids)
        table.lines()  # this would otherwise delay the first decision

    @property
    def is_seen(self) -> np.ndarray:
        """Whether a person has kept or dropped each clip."""
        return self.statuses >= Status.KEPT

    def position_of(self, clip_id: str) -> int:
        """Return a clip's position, or raise NotFound if the set lacks it or it was removed."""
        if not self.has(clip_id):
            raise NotFound(f"the set has no clip with the id {clip_id[:200]!r}")
        return self._catalog.positions[clip_id]

    def has(self, clip_id: str) -> bool:
        """Say whether the set has this clip, and may show it."""
        position = self._catalog.positions.get(clip_id)
        return position is not None and bool(self.is_shown[position])

    def refresh(self) -> None:
        """Read the table again if it seems to have changed. If it cannot be read, `problem` says why."""
        if self.problem or stamp_of(self.location) != self._stamp:
            self._read_if_changed()

    def _read_if_changed(self) -> None:
        """Compare the table's bytes with those last seen, since two quick saves may leave one stamp."""
        try:
            self._stamp = stamp_of(self.location)
            entry = storage.find(self.location)
            content = storage.read_bytes(self.location) if entry and not entry.is_folder else b""
            if content == self._content and not (entry and entry.is_folder):
                return
            self._content = content
            table = CorrectionsTable.open(self.location, self._catalog.known_ids, self._catalog.removals.covers_id)
        except SignreelError as error:
            self.problem = str(error)
            return
        except OSError as error:
            self._content = None  # the same bytes may be readable next time
            self.problem = str(error)
            return
        self.problem = None
        self._start_from(table)

    def check_can_save(self) -> None:
        """Raise UsageError if the table cannot be read, or if saving it is bound to fail."""
        if self.problem:
            raise UsageError(self.problem)
        self._table.check_can_save()

    def _take_up(self, ids: Iterable[str]) -> None:
        """Bring the arrays up to date with what the table says of these clips."""
        self.version += 1
        for clip_id in ids:
            position = self._catalog.positions.get(clip_id)
            if position is None:
                continue
            entry = self._catalog.entries[position]
            correction = self._table.correction(clip_id) or _NO_CORRECTION
            is_changed = correction.trim_start is not None or correction.trim_end is not None
            for column, names in self.names.items():
                own_name = getattr(entry, column) or ""
                name = correction.names.get(column, own_name)
                if column == "split" and name != own_name:
                    name = split_name(name)
                names[position] = name
                is_changed = is_changed or name != own_name
            self.is_changed[position] = is_changed
            self.statuses[position] = self._status(clip_id, correction)
            self._search_texts[position] = None
            if is_removed_signer(correction.names.get("signer"), self._catalog.removals):
                self.is_shown[position] = False

    def _status(self, clip_id: str, correction: Correction) -> Status:
        if correction.is_dropped is None:
            return Status.UNSEEN
        if not correction.is_dropped:
            return Status.KEPT
        return Status.PROPOSED if PROPOSED_DROP in self._table.remarks(clip_id) else Status.DROPPED

    def containing(self, text: str) -> np.ndarray:
        """Say of each clip whether its id, label, signer or note contains `text`, whatever the case and accents."""
        wanted = searchable(text)
        texts = enumerate(self._search_texts)
        return np.array([wanted in (held or self._search_text(position)) for position, held in texts], bool)

    def _search_text(self, position: int) -> str:
        clip_id = self._catalog.entries[position].id
        texts = [clip_id, self.names["label"][position], self.names["signer"][position]]
        text = searchable("\n".join([*texts, self._table.cell(clip_id, "note")]))
        self._search_texts[position] = text
        return text

    def row(self, position: int) -> dict[str, Any]:
        """Return a clip as the page shows it, with the table's decisions applied."""
        entry = self._catalog.entries[position]
        correction = self._table.correction(entry.id) or _NO_CORRECTION
        names = {column: self.names[column][position] for column in CORRECTED_COLUMNS}
        own_names = {column: getattr(entry, column) or "" for column in CORRECTED_COLUMNS}
        return {
            "id": entry.id,
            "label": names["label"],
            "signer": names["signer"] or None,
            "split": names["split"],
            "doubts": entry.doubts,
            "num_frames": entry.num_frames,
            "status": Status(self.statuses[position]).name.lower(),
            "was": {column: name for column, name in own_names.items() if name != names[column]},
            "trim_start": correction.trim_start,
            "trim_end": correction.trim_end,
            "note": self._table.cell(entry.id, "note"),
            "finding": as_finding(allowed_remarks(self._table, entry.id, self._catalog.removals)),
            "suggested": self._table.cell(entry.id, "suggested"),
        }

    def decide(self, ids: Sequence[str], decision: Decision) -> list[Edit]:
        """Make one decision on each of the clips, and save the table. Return the edits, which `undo` takes."""
        values = {column: self._checked(column, value) for column, value in decision.given().items()}
        return self._change(lambda: (cell for clip_id in ids for cell in self._cells_for(clip_id, values)))

    def _checked(self, column: str, value: Any) -> Any:
        """Return a value in the form in which it reads back from the table, or raise UsageError."""
        if not isinstance(value, str):
            return value
        text = as_name(" ".join(value.replace("\t", " ").splitlines()))
        if column == "split" and text:
            return checked_split_name(text)
        if column == "signer" and is_removed_signer(text, self._catalog.removals):
            raise UsageError("that signer was removed from the set; if this clip is theirs, remove it too")
        return text

    def _cells_for(self, clip_id: str, values: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
        """Yield the clip's id, a column and a text for each cell that holds a decision's `values`."""
        entry = self._catalog.entries[self.position_of(clip_id)]
        for column, value in values.items():
            if column in TRIM_COLUMNS:
                yield clip_id, column, "" if value is None else self._table.time_text(value)
            elif column in CORRECTED_COLUMNS and value == getattr(entry, column):
                yield clip_id, column, ""
            else:
                yield clip_id, column, value
        remarks = self._table.remarks(clip_id)
        if "drop" in values and PROPOSED_DROP in remarks:
            yield clip_id, "finding", as_finding(remark for remark in remarks if remark != PROPOSED_DROP)

    def undo(self, edits: Sequence[Edit]) -> tuple[list[Edit], int]:
        """Take edits back, except in clips that have changed since. Return the new edits, and how many clips did."""
        if any(edit.column not in KNOWN_COLUMNS[1:] for edit in edits):
            raise UsageError("that is not a decision that can be undone")
        skipped: set[str] = set()

        def cells() -> list[tuple[str, str, str]]:
            skipped.update(edit.id for edit in edits if not self._can_undo(edit))
            # An audit may have rewritten a finding, which is no reason to let a person's decision stand.
            current = (edit for edit in edits if edit.column != "finding" or self._still_holds(edit))
            return [(edit.id, edit.column, edit.before) for edit in current if edit.id not in skipped]

        return self._change(cells), len(skipped)

    def _can_undo(self, edit: Edit) -> bool:
        if edit.column == "signer" and is_removed_signer(edit.before, self._catalog.removals):
            return False
        return self.has(edit.id) and (edit.column == "finding" or self._still_holds(edit))

    def _still_holds(self, edit: Edit) -> bool:
        """Say whether a cell is as the edit left it. A spreadsheet may have taken the last zeros off a time."""
        text = self._table.cell(edit.id, edit.column)
        if edit.column in TRIM_COLUMNS:
            with suppress(ValueError):
                return float(text.replace(",", ".")) == float(edit.after.replace(",", "."))
        return text == edit.after

    def _change(self, cells: Callable[[], Iterable[tuple[str, str, str]]]) -> list[Edit]:
        """Set the cells that `cells` gives once the table is locked and current, and save it. Do all or nothing."""
        with ExitStack() as held:
            try:
                held.enter_context(editing(self.location))
            except (SignreelError, OSError) as error:
                raise NotSaved(f"nothing was saved: {error}") from error
            self._read_if_changed()
            if self.problem:
                raise NotSaved(f"nothing was saved, since the table cannot be read: {self.problem}")

            edits = []
            try:
                for clip_id, column, text in cells():
                    before = self._table.cell(clip_id, column)
                    if text != before:
                        edits.append(Edit(clip_id, column, before, text))
                        self._table.set(clip_id, column, text)
                self._check(edits)
                if edits:
                    self._save()
            except BaseException:
                for edit in reversed(edits):
                    self._table.set(edit.id, edit.column, edit.before)
                raise
        if edits:
            self._take_up({edit.id for edit in edits})
        return edits

    def _check(self, edits: Sequence[Edit]) -> None:
        """Raise UsageError if the edits have left a row that `curate` could not apply."""
        trimmed_ids = {edit.id for edit in edits if edit.column in TRIM_COLUMNS and edit.after}
        for clip_id in {edit.id for edit in edits}:
            correction = self._table.correction(clip_id)
            if correction and clip_id in trimmed_ids:
                times = self._catalog.clips.read(self.position_of(clip_id), ["times"]).times
                if not correction.kept_frames(times.tolist()):
                    raise UsageError(f"that trim leaves no frame of {clip_id!r}")

    def _save(self) -> None:
        try:
            self._content = self._table.save()
        except (SignreelError, OSError) as error:
            raise NotSaved(f"nothing was saved: {error}") from error
