"""Carry out `signreel score`, which scores a file of hypotheses against a file of references.

A hypothesis is the text that a recogniser wrote for a clip, and a reference is the true text. Either file may be:

- a delimited table or a spreadsheet workbook, with a header row;
- lines of `id<TAB>text`;
- in a format of sclite, NIST's scoring tool: STM, with a line for each stretch of text, or CTM, with one for each word.
"""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from json import dumps
from typing import Any, NamedTuple

from signreel import storage
from signreel.arguments import command
from signreel.datasets.delimited import unquoted
from signreel.datasets.record import as_name, composed
from signreel.datasets.sheets import NoHeader, Sheet, read_text
from signreel.datasets.workbooks import is_workbook
from signreel.errors import UsageError
from signreel.options import TRANSLATION_METRIC_NAMES, ScoreOptions
from signreel.scoring.metrics import METRICS, NO_WORDS
from signreel.scoring.translation import score_translations
from signreel.wording import counted, some, visible

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_SCLITE_LINES = {
    # The fields are the id, channel, speaker, start, end, perhaps a <label>, and the text.
    "stm": re.compile(rf"(?P<id>\S+)\s+\S+\s+\S+\s+(?P<start>{_NUMBER})\s+{_NUMBER}(?:\s+<\S*>)?(?P<text>\s.*|)"),
    # The fields are the id, channel, start, length, word, and perhaps a confidence.
    "ctm": re.compile(rf"(?P<id>\S+)\s+\S+\s+(?P<start>{_NUMBER})\s+{_NUMBER}\s+(?P<text>\S+)(?:\s+\S+)?"),
}
_SCLITE_COMMENT = ";;"

_Header = tuple[str, str]

# Each pair is a possible header for a table's id column and text column. Published corpora use the first three.
_TABLE_HEADERS = (("id", "annotation"), ("name", "orth"), ("filename", "label_proc"), ("id", "label"), ("id", "text"))
# These come first where they apply, since their tables may have glosses or true labels under one of the headers above.
_TRANSLATION_HEADERS = (("name", "translation"), ("sentence_name", "sentence"), ("id", "translation"))
_PREDICTION_HEADER = ("id", "prediction")
_MAX_IDS_IN_MESSAGE = 5

_Lines = dict[int, str]  # a file's lines, by line number


class _Transcript(NamedTuple):
    """One clip's text, and the line of the file that gives it."""

    line_number: int
    clip_id: str
    text: str


def read_transcripts(
    path: storage.PathLike, *, is_translation: bool = False, is_hypothesis: bool = False
) -> dict[str, str]:
    """Return each clip's text by its id, from a file in any of the formats that `score` takes.

    `is_translation` and `is_hypothesis` say which text is wanted of a table that has several.
    """
    headers = list(_TABLE_HEADERS)
    if is_translation:
        headers = [*_TRANSLATION_HEADERS, *headers]
    if is_hypothesis:
        headers = [_PREDICTION_HEADER, *headers]

    location = storage.locate(path)
    entry = storage.find(location)
    if entry is None:
        raise UsageError(f"{location} does not exist")
    if entry.is_folder:
        raise UsageError(f"{location} is a folder")

    if is_workbook(location):
        transcripts = _read_table(location, headers)
        if transcripts is None:
            raise UsageError(f"{location} has no sheet with the columns id and text, or id and label")
        return _by_id(location, transcripts)

    lines = _read_lines(location)
    if sclite_format := _sclite_format(location, lines):
        return _read_sclite(location, lines, sclite_format)
    first_line = next(iter(lines.values()))
    # The tables of the PHOENIX corpus separate their cells with "|", and treat quotation marks as ordinary text.
    transcripts = _read_table(location, headers, is_quoted="|" not in first_line)
    if transcripts is None:
        transcripts = _read_tabbed(location, lines, is_translation=is_translation)
    return _by_id(location, transcripts)


def _read_lines(location: str) -> _Lines:
    """Return a text file's lines, without blank ones and comments. Raises UsageError if that leaves none."""
    text = io.StringIO(visible(read_text(location)), newline=None)  # this accepts any system's line endings
    lines = {}
    for number, line in enumerate(text, start=1):
        if line.strip() and not line.startswith(_SCLITE_COMMENT):
            lines[number] = line.rstrip("\n")
    if not lines:
        raise UsageError(f"{location} is empty")
    return lines


def _sclite_format(location: str, lines: _Lines) -> str | None:
    """Return "stm" or "ctm" if the file's extension says so, or else if all its lines have that form."""
    for name in _SCLITE_LINES:
        if location.lower().endswith(f".{name}"):
            return name
    for name, pattern in _SCLITE_LINES.items():
        if all("\t" not in line and pattern.fullmatch(line.strip()) for line in lines.values()):
            return name
    return None


def _read_sclite(location: str, lines: _Lines, sclite_format: str) -> dict[str, str]:
    """Return each clip's text by its id. A clip may have many lines, which are joined in the order of their times."""
    timed_texts_by_id = defaultdict(list)
    for number, line in lines.items():
        match = _SCLITE_LINES[sclite_format].fullmatch(line.strip())
        if match is None:
            raise UsageError(f"{location}, line {number}: this is not a line of {sclite_format.upper()}")
        timed_texts_by_id[match["id"]].append((float(match["start"]), number, match["text"]))
    texts = {}
    for clip_id, timed_texts in timed_texts_by_id.items():
        texts[composed(clip_id)] = " ".join(text for _, _, text in sorted(timed_texts))
    return texts


def _read_table(location: str, headers: Sequence[_Header], *, is_quoted: bool = True) -> Iterator[_Transcript] | None:
    """Return a transcript for each row of a table, or None if the file has none of the `headers`."""
    for id_column, text_column in headers:
        with suppress(NoHeader):
            sheet = Sheet(location, [id_column, text_column], is_quoted=is_quoted)
            return (_Transcript(number, row[id_column], row[text_column]) for number, row in sheet)
    return None


def _read_tabbed(location: str, lines: _Lines, *, is_translation: bool) -> Iterator[_Transcript]:
    """Yield a transcript for each line of `id<TAB>text`."""
    for number, line in lines.items():
        cells = line.rstrip().split("\t")
        if len(cells) > 2:
            raise UsageError(
                f"{location}, line {number}: it has more than id<TAB>text; a table needs `id` and `text` above it"
            )
        if len(cells) == 1:  # the clip has no text
            cells.append("")
        clip_id, text = (cell.strip() for cell in cells)
        # A spreadsheet may have quoted the cells, but a sentence may also be a quotation from end to end.
        is_from_spreadsheet = clip_id.startswith('"') or '""' in text
        if is_from_spreadsheet or not is_translation:
            text = unquoted(text)
        yield _Transcript(number, unquoted(clip_id), text)


def _by_id(location: str, transcripts: Iterable[_Transcript]) -> dict[str, str]:
    """Return each clip's text by its id. Raises UsageError if an id comes twice."""
    texts: dict[str, str] = {}
    for transcript in transcripts:
        clip_id = as_name(transcript.clip_id)
        if clip_id in texts:
            raise UsageError(f"{location}, line {transcript.line_number}: the id {clip_id!r} comes a second time")
        texts[clip_id] = visible(transcript.text)
    return texts


def _check_same_ids(references: dict[str, str], hypotheses: dict[str, str]) -> None:
    """Raise UsageError unless both files have the same clips, since a score over only some clips would mislead."""
    lacking = [clip_id for clip_id in references if clip_id not in hypotheses]
    unknown = [clip_id for clip_id in hypotheses if clip_id not in references]
    faults = []
    if lacking:
        faults.append(f"lacks {counted(len(lacking), 'id')}: {some(lacking, _MAX_IDS_IN_MESSAGE)}")
    if unknown:
        faults.append(f"has the unknown {counted(len(unknown), 'id')}: {some(unknown, _MAX_IDS_IN_MESSAGE)}")
    if not faults:
        return

    message = f"HYPOTHESIS {'; it '.join(faults)}"
    if not lacking:
        raise UsageError(message)
    if any(" " in clip_id for clip_id in unknown):
        hint = "a tab must follow each id"
    elif len(lacking) == len(references):
        hint = "they share no id, so they may be of different splits"
    else:
        hint = f"a clip with no words needs its id alone on a line, or the word {NO_WORDS} in a CTM file"
    raise UsageError(f"{message} ({hint})")


class Figures(dict[str, Any]):
    """A command's results as a dict. It prints as the command's output: `text`, or JSON if `json` is true."""

    def __init__(self, figures: dict[str, Any], text: str, *, json: bool) -> None:
        super().__init__(figures)
        self._text = dumps(figures, indent=1) if json else text

    def __str__(self) -> str:
        return self._text

    __repr__ = __str__  # for notebooks


def _count_errors(metric_name: str, references: list[str], hypotheses: list[str]) -> tuple[dict[str, Any], str]:
    """Return the figures of a metric that counts errors, and the same as text for people."""
    metric = METRICS[metric_name]
    errors = metric.total(references, hypotheses)
    figure = metric.figure(errors.percent)
    clips = len(references)
    counts = f"S {errors.S:,}, D {errors.D:,}, I {errors.I:,} of N {errors.N:,}, in {counted(clips, 'clip')}"
    return {metric.key: figure, **asdict(errors), "clips": clips}, f"{metric.title} {figure:.2f}%: {counts}"


@command(ScoreOptions)
def score(options: ScoreOptions) -> Figures:
    """Score a recogniser's output against the true labels. The arguments are the command's options.

    The result is a dict with `clips`, and with `letter_accuracy`, `wer`, `accuracy`, `bleu` or `chrf` in percent.
    The first three come with the numbers of substitutions (`S`), deletions (`D`), insertions (`I`) and reference
    tokens (`N`), and the last two with sacreBLEU's `signature`.
    """
    is_translation = options.metric in TRANSLATION_METRIC_NAMES
    references = read_transcripts(options.reference, is_translation=is_translation)
    hypotheses = read_transcripts(options.hypothesis, is_translation=is_translation, is_hypothesis=True)
    _check_same_ids(references, hypotheses)

    truths = list(references.values())
    in_same_order = [hypotheses[clip_id] for clip_id in references]
    guesses = ["" if text.strip() == NO_WORDS else text for text in in_same_order]
    if is_translation:
        figures, text = score_translations(options.metric, truths, guesses, options.tokenize)
    else:
        figures, text = _count_errors(options.metric, truths, guesses)
    return Figures(figures, text, json=options.json)
