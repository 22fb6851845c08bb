"""A run's report.html shows its training curves, and what the model read in each set that was evaluated.

A run is the folder that `train` writes, and a round is one training in it. A run that searches for the best zoom
(a closer crop of the clips) trains several rounds, and keeps only some of them.
"""

import base64
import posixpath
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from signreel import storage
from signreel.media.images import encode_image
from signreel.reports import TEMPLATES
from signreel.reports.error_analysis import ErrorAnalysis, analyse
from signreel.scoring.metrics import METRICS, Pair
from signreel.sets import legacy_runs
from signreel.sets.answers import Answer, drop_answers, keep_only_answers, store_answers, stored_answers, stored_names
from signreel.sets.folder import REPORT, WORK_FOLDER
from signreel.sets.ownership import Locked, locked
from signreel.sets.removals import Removals
from signreel.sets.run_record import Round, RunRecord, without_ids
from signreel.storage.records import read_record, write_record
from signreel.wording import counted

# This holds each SetResult under the name of its stored answers. Run format 1 fixes the file's name.
_SET_RESULTS = f"{WORK_FOLDER}/exhibits.json"

_MOST_DETAILED_SETS = 12  # the report gives only the scores of the sets that were evaluated before these
_MOST_SHOWN_PAIRS = 60
_MOST_NAME_WORDS = 5
_JPEG_QUALITY = 85
_RETRY_SECONDS = 0.1
_COLOURS = ("#1a8cd8", "#e8710a", "#12a150", "#c2399b", "#8a63d2", "#b89b00", "#d93025")


@dataclass(frozen=True)
class ShownClip:
    """The report shows a clip as its label aligned with the model's answer, and perhaps a picture."""

    id: str
    pairs: list[Pair]
    jpeg: str | None  # the picture, in Base64
    rows: list[str]  # what each row of the picture shows
    signer: str | None = None  # needed by `signreel remove`; empty if there is no signer, None if not recorded

    @classmethod
    def of(
        cls, clip_id: str, signer: str | None, pairs: list[Pair], picture: np.ndarray | None, rows: list[str]
    ) -> "ShownClip":
        """Make the record of a clip from its (H, W, 3) RGB picture, if it has one."""
        jpeg = None
        if picture is not None:
            jpeg = base64.b64encode(encode_image(picture, quality=_JPEG_QUALITY)).decode()
        return cls(clip_id, pairs, jpeg, rows, signer or "")


@dataclass(frozen=True)
class SetResult:
    """What the report shows of one evaluated split of a set, apart from what it works out from the stored answers."""

    name: str
    summary: str
    notes: list[str]
    samples: list[ShownClip]
    seen_in_training: int | None = None  # how many clips show training footage; None if the run did not record that
    scored: int = 0
    split: str = ""  # this and the metric's name are empty in the results of releases up to 0.4.0
    metric: str = ""


@dataclass(frozen=True)
class Evaluation:
    """An evaluation is all that a run keeps of one scored split of a set."""

    stored_name: str  # as `answers_name` gives it
    result: SetResult
    answers: list[Answer]


@dataclass(frozen=True)
class _Section:
    """A section of the page shows one result."""

    result: SetResult
    is_detailed: bool
    analysis: ErrorAnalysis | None  # None if the section is not detailed, or the run has no answers for it


@dataclass(frozen=True)
class _Curve:
    """A curve has one figure for each epoch of a round."""

    colour: str | None  # None if the round was not kept
    values: list[float]
    marked: int  # the position of the epoch whose weights were kept


@dataclass(frozen=True)
class _Plot:
    """A plot draws its curves between the values `bottom` and `top`, over this many `epochs`."""

    title: str
    curves: list[_Curve]
    bottom: float
    top: float
    epochs: int

    @classmethod
    def of(cls, title: str, curves: list[_Curve], least_top: float = 1e-9) -> "_Plot":
        """Make a plot that holds every curve, and draws those of the kept rounds over the others."""
        values = [value for curve in curves for value in curve.values]
        kept_last = sorted(curves, key=lambda curve: curve.colour is not None)
        epochs = max(len(curve.values) for curve in curves)
        return cls(title, kept_last, bottom=min(0, *values), top=max(least_top, *values), epochs=epochs)

    def points(self, curve: _Curve) -> list[tuple[float, float]]:
        """Return the curve's points as shares of the plot's width and height, from its top left corner."""
        width = max(self.epochs - 1, 1)
        height = self.top - self.bottom
        return [(epoch / width, (self.top - value) / height) for epoch, value in enumerate(curve.values)]


def seen_note(seen: int, scored: int) -> str:
    """Return the warning that `seen` of the `scored` clips show footage that the run was trained on."""
    return f"the run was trained on the footage of {seen:,} of the {counted(scored, 'clip')} scored, which flatters it"


@contextmanager
def _report_lock(run: str) -> Iterator[None]:
    """Wait until no other process is changing the run's report, and keep the others waiting meanwhile."""
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(locked(storage.join(run, WORK_FOLDER, "report")))
                break
            except Locked:
                time.sleep(_RETRY_SECONDS)
        yield


def _read_set_results(run: str) -> dict[str, SetResult]:
    return read_record(storage.join(run, _SET_RESULTS), dict[str, SetResult], "delete it, and evaluate again") or {}


def _colour_of(trained: Round, record: RunRecord) -> str | None:
    """Return the colour for a round's number of zooms, or None if the round was not kept."""
    if trained not in record.kept_rounds:
        return None
    return _COLOURS[len(trained.ratios) % len(_COLOURS)]


def _shown_pairs(pairs: Sequence[Pair]) -> list[Pair]:
    """Return an alignment, or the stretch around its first error if it is long. Dots stand for what is left out."""
    if len(pairs) <= _MOST_SHOWN_PAIRS:
        return list(pairs)
    first_error = next((position for position, (truth, guess) in enumerate(pairs) if truth != guess), 0)
    start = max(first_error - _MOST_SHOWN_PAIRS // 4, 0)
    stop = start + _MOST_SHOWN_PAIRS
    shown = list(pairs[start:stop])
    if start:
        shown.insert(0, ("…", "…"))
    if stop < len(pairs):
        shown.append(("…", "…"))
    return shown


def _sections(run: str, record: RunRecord, results: dict[str, SetResult]) -> list[_Section]:
    """Return a section for each result, with the details of the latest ones."""
    latest = list(results)[-_MOST_DETAILED_SETS:]
    sections = []
    for name, result in results.items():
        answers = stored_answers(run, name) if name in latest and name in stored_names(run) else []
        analysis = analyse(answers, is_isolated=record.is_isolated) if answers else None
        sections.append(_Section(result, name in latest, analysis))
    return sections


def _write_page(run: str, record: RunRecord, results: dict[str, SetResult]) -> None:
    metric = METRICS[record.metric]
    rounds = [(_colour_of(trained, record), trained) for trained in record.rounds]
    losses = []
    dev_figures = []
    for colour, trained in rounds:
        losses.append(_Curve(colour, [epoch.loss for epoch in trained.epochs], trained.kept_epoch))
        figures = [metric.figure(epoch.dev_errors) for epoch in trained.epochs]
        dev_figures.append(_Curve(colour, figures, trained.kept_epoch))
    page = TEMPLATES.get_template("run.html.jinja").render(
        name=posixpath.basename(run),
        record=record,
        metric=metric,
        rounds=rounds,
        plots=[_Plot.of("Training loss for a clip", losses), _Plot.of(f"Dev {metric.title}, %", dev_figures, 100)],
        sections=_sections(run, record, results),
        has_removals=bool(Removals.read(run)),
        metrics=METRICS,
        shown_pairs=_shown_pairs,
        seen_note=seen_note,
    )
    storage.write_bytes(storage.join(run, REPORT), page.encode(errors="replace"))


def _store(run: str, record: RunRecord, results: dict[str, SetResult]) -> None:
    """Replace the run's stored results, delete the answers of any others, and write its report."""
    write_record(storage.join(run, _SET_RESULTS), results, indent=None)
    keep_only_answers(run, results)
    _write_page(run, record, results)


def delete_set_results(run: str) -> None:
    """Delete all the results and the answers that `evaluate` has stored in `run`."""
    keep_only_answers(run, ())
    storage.remove(storage.join(run, _SET_RESULTS))


def write_run_report(run: str, record: RunRecord) -> str:
    """Write the run's report from its record and its stored results, and return the report's location."""
    with _report_lock(run):
        _write_page(run, record, _read_set_results(run))
    return storage.join(run, REPORT)


def _mentions_removed_signer(removals: Removals, text: str) -> bool:
    """Say whether a folder's name or an id contains a removed signer's name, as `amy_and_bo` contains `amy`."""
    if not removals.signers:
        return False
    words = list(re.finditer(r"[^\W_]+", text))
    for index, first in enumerate(words):
        for last in words[index : index + _MOST_NAME_WORDS]:
            if removals.covers_signer(text[first.start() : last.end()]):
                return True
    return False


def identifies_removed(removals: Removals, clip_id: str, signer: str | None) -> bool:
    """Say whether a clip may have been removed, or is named after someone who was. A `signer` of None is unknown."""
    return removals.may_cover(clip_id, signer) or _mentions_removed_signer(removals, clip_id)


def _is_removed_answer(removals: Removals, answer: Answer) -> bool:
    return identifies_removed(removals, answer.id, answer.signer or "")


def _without_removed(results: dict[str, SetResult], removals: Removals) -> dict[str, SetResult]:
    """Return `results` without the sets and clips that may identify a removed person, and without the ids in notes."""
    if not removals:
        return results
    kept = {}
    for name, result in results.items():
        if not _mentions_removed_signer(removals, result.name):
            samples = [clip for clip in result.samples if not identifies_removed(removals, clip.id, clip.signer)]
            kept[name] = replace(result, samples=samples, notes=[without_ids(note) for note in result.notes])
    return kept


def _shown_ids(results: dict[str, SetResult]) -> set[str]:
    return {clip.id for result in results.values() for clip in result.samples}


def purge_run_report(run: str, record: RunRecord, removals: Removals) -> int:
    """Take `removals` out of the run's report and its stored answers, and return how many clips that took out."""
    with _report_lock(run):
        before = _read_set_results(run)
        after = _without_removed(before, removals)
        purged_ids = _shown_ids(before) - _shown_ids(after)
        for name in stored_names(run):
            purged_ids |= drop_answers(run, name, partial(_is_removed_answer, removals))
        _store(run, record, after)
    return len(purged_ids)


def _with_latest(results: dict[str, SetResult], evaluation: Evaluation) -> dict[str, SetResult]:
    """Return `results` with that of `evaluation` at the end, and without any earlier one for its set and split."""
    new = evaluation.result
    others = {}
    for name, result in results.items():
        if name != evaluation.stored_name and not legacy_runs.is_old_result_of(
            name, result.summary, new.name, new.split
        ):
            others[name] = result
    return others | {evaluation.stored_name: new}


def add_evaluations(run: str, record: RunRecord, evaluations: list[Evaluation]) -> bool:
    """Store `evaluations`, and show them in the report. Return False if that fails, as in a read-only run."""
    try:
        with _report_lock(run):
            results = _read_set_results(run)
            removals = Removals.read(run)
            for evaluation in evaluations:
                answers = [answer for answer in evaluation.answers if not _is_removed_answer(removals, answer)]
                store_answers(run, evaluation.stored_name, answers)
                results = _with_latest(results, evaluation)
            for name in list(results)[:-_MOST_DETAILED_SETS]:
                results[name] = replace(results[name], samples=[])  # their pictures would never be shown again
            _store(run, record, _without_removed(results, removals))
    except OSError:
        return False
    return True
