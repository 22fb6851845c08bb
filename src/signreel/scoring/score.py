"""`signreel score`: hypotheses against references, from STM, CTM, a corpus's table, or lines of `id<TAB>text`."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from json import dumps
from typing import Any

from signreel import storage
from signreel.arguments import command
from signreel.datasets.delimited import unquoted
from signreel.datasets.record import as_name, composed
from signreel.datasets.sheets import NoHeader, Sheet, read_text
from signreel.datasets.workbooks import is_workbook
from signreel.errors import UsageError
from signreel.options import ScoreOptions
from signreel.scoring.metrics import METRICS
from signreel.wording import counted, some, visible

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
# Each gives the id, the start and the text.
_TIMED = {
    "stm": re.compile(rf"(\S+)\s+\S+\s+\S+\s+({_NUMBER})\s+{_NUMBER}(?:\s+<\S*>)?(\s.*|)"),
    "ctm": re.compile(rf"(\S+)\s+\S+\s+({_NUMBER})\s+{_NUMBER}\s+(\S+)(?:\s+\S+)?"),
}
_TABLES = (("id", "annotation"), ("name", "orth"), ("filename", "label_proc"), ("id", "label"), ("id", "text"))

Lines = list[tuple[int, str]]


def _timed(location: str, lines: Lines, kind: str) -> dict[str, str]:
    parts = defaultdict(list)
    for number, line in lines:
        if not (match := _TIMED[kind].fullmatch(line.strip())):
            raise UsageError(f"{location}, line {number}: this is not a line of {kind.upper()}")
        parts[match[1]].append((float(match[2]), number, match[3]))
    return {composed(clip_id): " ".join(text for _, _, text in sorted(its)) for clip_id, its in parts.items()}


def _tabbed(location: str, number: int, line: str) -> tuple[int, str, str]:
    """An editor may have dropped the tab after an id with no text, and a spreadsheet may have quoted the cells."""
    cells = [cell.strip() for cell in line.rstrip().split("\t")]
    if len(cells) > 2:
        raise UsageError(
            f"{location}, line {number}: it has more than id<TAB>text; a table needs `id` and `text` above it"
        )
    cells = list(map(unquoted, cells))
    return number, cells[0], "".join(cells[1:])


def _in_table(location: str, *, is_quoted: bool = True) -> Iterator[tuple[int, str, str]] | None:
    """Return each row's line, id and text, or None if the file has no header that is known."""
    for id_column, text_column in _TABLES:
        with suppress(NoHeader):
            sheet = Sheet(location, [id_column, text_column], is_quoted=is_quoted)
            return ((number, row[id_column], row[text_column]) for number, row in sheet)
    return None


def _once_each(location: str, entries: Iterable[tuple[int, str, str]]) -> dict[str, str]:
    texts: dict[str, str] = {}
    for number, clip_id, text in entries:
        if (clip_id := as_name(clip_id)) in texts:
            raise UsageError(f"{location}, line {number}: the id {clip_id!r} comes a second time")
        texts[clip_id] = visible(text)
    return texts


def read_transcripts(path: storage.PathLike) -> dict[str, str]:
    if (entry := storage.find(location := storage.locate(path))) is None or entry.is_folder:
        raise UsageError(f"{location} {'is a folder' if entry else 'does not exist'}")
    if is_workbook(location):
        if (rows := _in_table(location)) is None:
            raise UsageError(f"{location} has no sheet with the columns id and text, or id and label")
        return _once_each(location, rows)
    numbered = enumerate(io.StringIO(visible(read_text(location)), newline=None), start=1)
    if not (lines := [(n, line.rstrip("\n")) for n, line in numbered if line.strip() and not line.startswith(";;")]):
        raise UsageError(f"{location} is empty")
    for kind in _TIMED:
        if location.lower().endswith(f".{kind}"):
            return _timed(location, lines, kind)
    for kind, pattern in _TIMED.items():
        if all("\t" not in line and pattern.fullmatch(line.strip()) for _, line in lines):
            return _timed(location, lines, kind)
    rows = _in_table(location, is_quoted="|" not in lines[0][1])
    return _once_each(location, rows or (_tabbed(location, *numbered) for numbered in lines))


class Figures(dict[str, Any]):
    """A dict that prints as the command does."""

    def __init__(self, figures: dict[str, Any], text: str, *, json: bool) -> None:
        super().__init__(figures)
        self._text = dumps(figures, indent=1) if json else text

    def __str__(self) -> str:
        return self._text


@command(ScoreOptions)
def score(options: ScoreOptions) -> Figures:
    """Scores a recogniser's output against the true labels. The arguments are the command's options.

    The result is a dict of `S`, `D`, `I`, `N` and `clips`, with `letter_accuracy` or `wer` in percent.
    """
    chosen = METRICS[options.metric]
    truths, guesses = read_transcripts(options.reference), read_transcripts(options.hypothesis)
    faults = {
        "lacks": [i for i in truths if i not in guesses],
        "has the unknown": [i for i in guesses if i not in truths],
    }
    if causes := [f"{what} {counted(len(ids), 'id')}: {some(ids, 5)}" for what, ids in faults.items() if ids]:
        hint = "a clip with no words needs its id alone on a line, or the word [EMPTY] in a CTM file"
        if truths.keys().isdisjoint(guesses):
            hint = "they share no id, so they may be of different splits"
        if any(" " in each for each in faults["has the unknown"]):
            hint = "a tab must follow each id"
        raise UsageError(f"HYPOTHESIS {'; it '.join(causes)}" + f" ({hint})" * bool(faults["lacks"]))
    errors = chosen.total(truths.values(), ("" if guesses[i].strip() == "[EMPTY]" else guesses[i] for i in truths))
    figure = chosen.figure(errors.percent)
    counts = f"S {errors.S:,}, D {errors.D:,}, I {errors.I:,} of N {errors.N:,}, in {counted(len(truths), 'clip')}"
    figures = {chosen.key: figure, **asdict(errors), "clips": len(truths)}
    return Figures(figures, f"{chosen.title} {figure:.2f}%: {counts}", json=options.json)
