"""Read and write a table of corrections, in which `audit` proposes and a person decides what `curate` is to change."""

import os
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from signreel import storage
from signreel.datasets.record import as_name, id_matcher
from signreel.datasets.sheets import Sheet
from signreel.datasets.times import TimeReader
from signreel.datasets.workbooks import is_workbook
from signreel.errors import UsageError
from signreel.sets.excerpts import ROUNDING_SECONDS
from signreel.sets.fates import NEEDS_APOSTROPHE, escaped, plain_csv

CORRECTED_COLUMNS = ("label", "signer", "split")
TRIM_COLUMNS = ("trim_start", "trim_end")
DECISION_COLUMNS = (*CORRECTED_COLUMNS, "drop", *TRIM_COLUMNS)
REMARK_COLUMNS = ("finding", "suggested", "note")  # these are for people, and never reach a set
KNOWN_COLUMNS = ("id", *DECISION_COLUMNS, *REMARK_COLUMNS)
# This remark stays in a clip's `finding` until a person decides in `review`.
PROPOSED_DROP = "audit proposes to drop it"

_REMARK_SEPARATOR = "; "  # a clip's `finding` is a list of remarks
_TEXT_COLUMNS = ("id", *CORRECTED_COLUMNS, "suggested", "note")  # here 007 is a text, and not a number
_YES = ("yes", "y", "true", "1", "1.0", "x", "drop")
_NO = ("no", "n", "false", "0", "0.0", "keep")

_Value = TypeVar("_Value")

_LEADING_ZEROS = re.compile(r"0[0-9]{1,10}")
_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
)
# A spreadsheet takes these for numbers, dates or truth values, and saves them in another form.
_RESPELLED = re.compile(
    rf"""0[0-9]+(\.[0-9]+)?                                # 007 becomes 7
    | [0-9]{{12,}}                                         # a long number is rounded
    | [0-9]+\.[0-9]*0 | \.[0-9]+                           # 1.10 becomes 1.1, and .5 becomes 0.5
    | [0-9]+(,[0-9]+)+ | [0-9.]+%                          # 1,000 becomes 1000, and 5% becomes 5.00%
    | [0-9.]+e[-+]?[0-9]+                                  # 12e3 becomes 1.20E+04
    | [0-9]{{1,4}}[-/:][0-9]{{1,2}}([-/:][0-9]{{1,4}})?    # 3-12 becomes a day in March
    | ({_MONTH})[- ]?[0-9]{{1,4}}                          # so does the gloss MARCH2
    | [0-9]{{1,2}}[- ]?({_MONTH}|[ap]m)                    # and 2-MARCH, while 2PM becomes a time
    | true | false                                         # true becomes TRUE
    """,
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Correction:
    """A correction is all that a table changes in one clip."""

    where: str  # for messages, the table and the clip's first line that gives a time, or else its first line
    names: dict[str, str]  # the new label, signer or split, by column
    is_dropped: bool | None
    trim_start: float | None  # in seconds, on the clock of `clip.times`
    trim_end: float | None

    def kept_frames(self, times: Sequence[float]) -> range:
        """Return the frames that the trim leaves. One at its start time stays, and one at its end time does not."""
        # A person copies a frame's time with a few decimals, so it may be a little off.
        first = 0 if self.trim_start is None else bisect_left(times, self.trim_start - ROUNDING_SECONDS)
        stop = len(times) if self.trim_end is None else bisect_left(times, self.trim_end - ROUNDING_SECONDS)
        return range(first, stop)


@dataclass(slots=True)
class _Row:
    line: int  # 0 if the row is not from the file
    cells: list[str]  # as a person reads them, without protective apostrophes
    written: str | None = None  # the row's line as it was last saved, kept since a large table is saved many times


@dataclass
class CorrectionsTable:
    """A table of corrections, which keeps whatever else a person has entered in it. Get one from `open`."""

    location: str
    _set_ids: Collection[str]
    _delimiter: str = ","
    _decimal_mark: str = "."
    _title: str = ""  # the lines above the header
    _headings: list[str] = field(default_factory=lambda: list(KNOWN_COLUMNS))
    _columns: list[str] = field(default_factory=lambda: list(KNOWN_COLUMNS))  # the name of each heading
    _rows: list[_Row] = field(default_factory=list)
    _rows_by_id: dict[str, list[_Row]] = field(default_factory=dict)
    _parsed: dict[str, Correction] = field(default_factory=dict)  # by id, until one of the clip's cells changes

    def __post_init__(self) -> None:
        self._ids_by_number = _ids_by_number(self._set_ids)

    @classmethod
    def open(
        cls, path: storage.PathLike, ids: Collection[str], is_removed: Callable[[str], bool]
    ) -> "CorrectionsTable":
        """Read the table at `path`, or start an empty one if there is no such file or it is empty.

        Raise UsageError for a cell that `curate` could not apply, and for a row whose id is not among `ids`, unless
        `is_removed` says that its clip was removed.
        """
        table = cls(storage.locate(path, follow_last_link=False), frozenset(ids))
        entry = storage.find(table.location)
        if entry and entry.is_folder:
            raise UsageError(f"--table {table.location} is a folder; name a file, such as corrections.csv")
        if entry and entry.size:
            table._read(is_removed)
            table.corrections()
        elif table.location.lower().endswith(".tsv"):
            table._delimiter = "\t"
        return table

    @classmethod
    def open_unchecked(cls, location: str, ids: Collection[str]) -> "CorrectionsTable":
        """Read the table at `location`, whatever ids and values it has, for a caller that will not apply it."""
        table = cls(location, frozenset(ids))
        table._read(is_removed=lambda _: False, allows_any_id=True)
        return table

    def _read(self, is_removed: Callable[[str], bool], *, allows_any_id: bool = False) -> None:
        sheet = Sheet(self.location, ["id"])
        self._delimiter = sheet.delimiter
        self._title = sheet.title
        self._columns = [_known_name(column) for column in sheet.columns]
        if repeated := [column for column in TRIM_COLUMNS if self._columns.count(column) > 1]:
            raise UsageError(f"{self.location}: two columns are named {repeated[0]!r}")
        self._headings = [_without_apostrophe(heading) for heading in sheet.headings]
        id_index = self._columns.index("id")
        match_id = id_matcher(self._set_ids)

        def meant_id(written: str) -> str | None:
            # A spreadsheet may have kept the protective apostrophe or dropped it, and it drops leading zeros.
            for spelling in (_without_apostrophe(written), written):
                clip_id = match_id(spelling)
                if clip_id in self._set_ids or is_removed(clip_id):
                    return clip_id
            return self._ids_by_number.get(written)

        for line, written_cells in sheet.listed_rows():
            clip_id = meant_id(written_cells[id_index])
            cells = [_without_apostrophe(cell) for cell in written_cells[: len(self._columns)]]
            if clip_id is not None:
                cells[id_index] = clip_id
            elif not allows_any_id:
                raise sheet.fault(line, f"no clip has the id {cells[id_index]!r}")
            self._add_row(cells[id_index], _Row(line, cells))
        self._decimal_mark = self._mark_in_times()

    def _mark_in_times(self) -> str:
        """Return the decimal mark of the table's times, or else the one that goes with its delimiter."""
        indexes = [self._columns.index(column) for column in TRIM_COLUMNS if column in self._columns]
        times = "".join(row.cells[index] for index in indexes for row in self._rows)
        if "." in times:
            return "."
        return "," if "," in times or self._delimiter == ";" else "."

    def _add_row(self, clip_id: str, row: _Row) -> None:
        self._rows.append(row)
        self._rows_by_id.setdefault(clip_id, []).append(row)

    @property
    def ids(self) -> list[str]:
        """The ids of the clips that have a row, in the table's order and as the set spells them."""
        return list(self._rows_by_id)

    @property
    def columns(self) -> list[str]:
        """The names of the table's columns, in lower case."""
        return [column for column in self._columns if column]

    def _filled_cells(self, clip_id: str, column: str) -> list[tuple[int, str]]:
        """Return the line and the text of each of the clip's cells in `column` that is not empty."""
        if column not in self._columns:
            return []
        index = self._columns.index(column)
        return [(row.line, row.cells[index]) for row in self._rows_by_id.get(clip_id, []) if row.cells[index]]

    def cell(self, clip_id: str, column: str) -> str:
        """Return the clip's text in `column`, or "" if it has none. Of several rows, the first with a text counts."""
        if column in self._columns:
            index = self._columns.index(column)
            for row in self._rows_by_id.get(clip_id, ()):
                if row.cells[index]:
                    return row.cells[index]
        return ""

    def remarks(self, clip_id: str) -> list[str]:
        """Return the remarks in the clip's `finding`."""
        return list(filter(None, self.cell(clip_id, "finding").split(_REMARK_SEPARATOR)))

    def time_text(self, seconds: float) -> str:
        """Return a time as this table should hold it. Three decimals could be taken for thousands, so it has four."""
        return f"{seconds:.4f}".replace(".", self._decimal_mark)

    def set(self, clip_id: str, column: str, text: str) -> None:
        """Put `text` in the clip's cell in `column`, and add the row or the column if that is needed to hold it."""
        old_text = self.cell(clip_id, column)
        if text == old_text:
            return
        self._parsed.pop(clip_id, None)
        if column not in self._columns:
            self._columns.append(column)
            self._headings.append(column)
            for row in self._rows:
                row.cells.append("")
                row.written = None
        if clip_id not in self._rows_by_id:
            cells = [clip_id if name == "id" else "" for name in self._columns]
            self._add_row(clip_id, _Row(0, cells))

        # A clip's rows must agree on a decision, so all that gave one are changed. Each row's remarks are its own.
        index = self._columns.index(column)
        rows = self._rows_by_id[clip_id]
        filled_rows = [row for row in rows if row.cells[index]]
        changed_rows = filled_rows if column in DECISION_COLUMNS else filled_rows[:1]
        for row in changed_rows or rows[:1]:
            row.cells[index] = text
            row.written = None

    def delete(self, ids: Iterable[str]) -> None:
        """Take out every row of these clips."""
        deleted = {id(row) for clip_id in ids for row in self._rows_by_id.pop(clip_id, [])}
        self._rows = [row for row in self._rows if id(row) not in deleted]

    def is_dropped(self, clip_id: str) -> bool | None:
        """Return True if the clip is to be dropped, False if a person has kept it, and None if the cell is empty."""
        return self._agreed(clip_id, "drop", lambda text, _: _yes_or_no(text))

    def corrections(self) -> dict[str, Correction]:
        """Return what the table changes in each clip that has a row. Raise UsageError for a cell that is wrong."""
        times = TimeReader(self._delimiter)
        corrections = {clip_id: self._correction(clip_id, times) for clip_id in self._rows_by_id}
        if ambiguity := times.ambiguity():
            raise self.fault(ambiguity.line, ambiguity.cause)
        for correction in corrections.values():
            start, end = correction.trim_start, correction.trim_end
            if start is not None and end is not None and start > end:
                raise UsageError(f"{correction.where}: trim_start, {start:g} s, is after trim_end, {end:g} s")
        self._parsed = dict(corrections)
        return corrections

    def correction(self, clip_id: str) -> Correction | None:
        """Return what the table changes in one clip, or None if it has no row."""
        if clip_id not in self._rows_by_id:
            return None
        if clip_id not in self._parsed:
            self._parsed[clip_id] = self._correction(clip_id, TimeReader(self._delimiter))
        return self._parsed[clip_id]

    def _correction(self, clip_id: str, times: TimeReader) -> Correction:
        names = {}
        for column in CORRECTED_COLUMNS:
            if name := self._agreed(clip_id, column, lambda text, _: as_name(text)):
                names[column] = name
        lines_with_times = [line for column in TRIM_COLUMNS for line, _ in self._filled_cells(clip_id, column)]
        line = min(lines_with_times, default=self._rows_by_id[clip_id][0].line)
        return Correction(
            where=f"{self.location}, line {line}",
            names=names,
            is_dropped=self.is_dropped(clip_id),
            trim_start=self._agreed(clip_id, "trim_start", times.seconds_in),
            trim_end=self._agreed(clip_id, "trim_end", times.seconds_in),
        )

    def _agreed(self, clip_id: str, column: str, parse: Callable[[str, int], _Value]) -> _Value | None:
        """Return the value that the clip's rows give in `column`, if any. Raise UsageError unless they agree on it."""
        agreed = None
        for line, text in self._filled_cells(clip_id, column):
            try:
                value = parse(text, line)
            except ValueError as error:
                raise self.fault(line, f"in {column}, {error}") from error
            if agreed is not None and value != agreed:
                raise self.fault(line, f"an earlier line gives {clip_id!r} other values")
            agreed = value
        return agreed

    def fault(self, line: int, cause: str) -> UsageError:
        """Return the error for a mistake in one line of the table."""
        return UsageError(f"{self.location}, line {line}: {cause}")

    def check_can_save(self) -> None:
        """Raise UsageError if `save` is bound to fail. A caller can thus refuse before it does any long work."""
        if is_workbook(self.location):
            raise UsageError(f"--table {self.location} is a workbook, which signreel cannot write; use a .csv file")
        if not storage.is_local(self.location):
            return
        path = storage.locate(self.location)
        folder = os.path.dirname(path)
        while not os.path.lexists(folder):
            folder = os.path.dirname(folder)
        can_add_files = os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)
        is_protected = os.path.exists(path) and not (os.path.isfile(path) and os.access(path, os.W_OK))
        if is_protected or not can_add_files:
            raise UsageError(f"--table {self.location} cannot be written; name a file in a folder of your own")

    def save(self) -> bytes:
        """Write the table back, whole or not at all, in a form that a spreadsheet opens rightly. Return its bytes."""
        self.check_can_save()
        header = plain_csv([map(escaped, self._headings)], self._delimiter)
        text = self._title + header + self.lines()
        # Excel reads UTF-8 only after a byte-order mark. Scripts trip over the mark, so plain ASCII goes without it.
        content = text.encode("ascii" if text.isascii() else "utf-8-sig")
        storage.write_bytes(storage.locate(self.location), content)  # a link stays a link
        return content

    def lines(self) -> str:
        """Return the rows as they are saved. The first call takes long, and later ones redo only the changed rows."""
        return "".join([row.written or self._written(row) for row in self._rows])

    def _written(self, row: _Row) -> str:
        has_only_id = sum(map(bool, row.cells)) == 1
        if has_only_id and not row.line:
            return ""  # the row was added for a decision that has been taken back
        cells = [text and self._protected(text, column) for text, column in zip(row.cells, self._columns, strict=True)]
        row.written = plain_csv([cells], self._delimiter)
        return row.written

    def _protected(self, text: str, column: str) -> str:
        """Return a cell as it is written, with an apostrophe before it if a spreadsheet would run it or change it."""
        if column == "id" and self._ids_by_number.get(_without_zeros(text)) == text:
            return text  # this id is still known once its zeros are lost
        if column in _TEXT_COLUMNS and _RESPELLED.fullmatch(text):
            return f"'{text}"
        return escaped(text)


def as_finding(remarks: Iterable[str]) -> str:
    """Return the text of a `finding` that has these remarks."""
    return _REMARK_SEPARATOR.join(remarks)


def _known_name(column: str) -> str:
    """Return `trim_start` for a column that a person has headed `Trim start`, and any other name as it is."""
    joined = re.sub(r"[ -]", "_", column)
    return joined if joined in KNOWN_COLUMNS else column


def _without_apostrophe(cell: str) -> str:
    """Return a cell without the apostrophe that protected it. Any other apostrophe, as in 'tis, is text."""
    rest = cell[1:]
    if cell.startswith("'") and (rest.startswith(NEEDS_APOSTROPHE) or _RESPELLED.fullmatch(rest)):
        return rest
    return cell


def _without_zeros(digits: str) -> str:
    return digits.lstrip("0") or "0"


def _ids_by_number(ids: Collection[str]) -> dict[str, str]:
    """Return the ids such as 00123 by what a spreadsheet makes of them, leaving out any that it would confuse."""
    namesakes: dict[str, list[str]] = {}
    for clip_id in filter(_LEADING_ZEROS.fullmatch, ids):
        namesakes.setdefault(_without_zeros(clip_id), []).append(clip_id)
    return {number: found[0] for number, found in namesakes.items() if len(found) == 1 and number not in ids}


def _yes_or_no(text: str) -> bool:
    word = as_name(text).lower()
    if word not in _YES + _NO:
        raise ValueError(f"{text[:80]!r} is neither yes nor no")
    return word in _YES
