"""A run's report.html shows its training curves, and what the model read in each set that was evaluated.

A run is the folder that `train` writes, and a round is one training in it. A run that searches for the best zoom
(a closer crop of the clips) trains several rounds, and keeps only some of them.
"""

import base64
import posixpath
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from signreel import storage
from signreel.media.images import encode_image
from signreel.reports import TEMPLATES
from signreel.scoring.metrics import METRICS, Pair
from signreel.sets.folder import REPORT, WORK_FOLDER
from signreel.sets.ownership import Locked, locked
from signreel.sets.removals import Removals
from signreel.sets.run_record import Round, RunRecord, without_ids
from signreel.storage.records import read_record, write_record
from signreel.wording import counted

SET_RESULTS = f"{WORK_FOLDER}/exhibits.json"  # holds each SetResult by its name; run format 1 fixes the file's name

_MOST_SETS = 12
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
    """What the report shows of one evaluated set."""

    name: str
    summary: str
    notes: list[str]
    samples: list[ShownClip]
    seen_in_training: int | None = None  # how many clips show training footage; None if the run did not record that
    scored: int = 0


@dataclass(frozen=True)
class _Curve:
    """A curve has one figure for each epoch of a round."""

    colour: str | None  # None if the round was not kept
    values: list[float]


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
    return read_record(storage.join(run, SET_RESULTS), dict[str, SetResult], "delete it, and evaluate again") or {}


def _colour_of(trained: Round, record: RunRecord) -> str | None:
    """Return the colour for a round's number of zooms, or None if the round was not kept."""
    if trained not in record.kept_rounds:
        return None
    return _COLOURS[len(trained.ratios) % len(_COLOURS)]


def _write_page(run: str, record: RunRecord, results: dict[str, SetResult]) -> None:
    metric = METRICS[record.metric]
    rounds = [(_colour_of(trained, record), trained) for trained in record.rounds]
    losses = []
    dev_figures = []
    for colour, trained in rounds:
        losses.append(_Curve(colour, [epoch.loss for epoch in trained.epochs]))
        dev_figures.append(_Curve(colour, [metric.figure(epoch.dev_errors) for epoch in trained.epochs]))
    page = TEMPLATES.get_template("run.html.jinja").render(
        name=posixpath.basename(run),
        record=record,
        metric=metric,
        rounds=rounds,
        plots=[_Plot.of("Training loss for a clip", losses), _Plot.of(f"Dev {metric.title}, %", dev_figures, 100)],
        results=results.values(),
        seen_note=seen_note,
    )
    storage.write_bytes(storage.join(run, REPORT), page.encode(errors="replace"))


def _store(run: str, record: RunRecord, results: dict[str, SetResult]) -> None:
    """Replace the run's stored results, and write its report from them."""
    write_record(storage.join(run, SET_RESULTS), results, indent=None)
    _write_page(run, record, results)


def write_run_report(run: str, record: RunRecord) -> str:
    """Write the run's report from its record and its stored results, and return the report's location."""
    with _report_lock(run):
        _write_page(run, record, _read_set_results(run))
    return storage.join(run, REPORT)


def _mentions_removed_signer(removals: Removals, text: str) -> bool:
    """Say whether a folder's name or an id contains a removed signer's name, as `amy_and_bo` contains `amy`."""
    words = list(re.finditer(r"[^\W_]+", text))
    for index, first in enumerate(words):
        for last in words[index : index + _MOST_NAME_WORDS]:
            if removals.covers_signer(text[first.start() : last.end()]):
                return True
    return False


def _without_removed(results: dict[str, SetResult], removals: Removals) -> dict[str, SetResult]:
    """Return `results` without the sets and clips that may identify a removed person, and without the ids in notes."""

    def is_removed(clip: ShownClip) -> bool:
        return removals.may_cover(clip.id, clip.signer) or _mentions_removed_signer(removals, clip.id)

    def cleaned(result: SetResult) -> SetResult:
        samples = [clip for clip in result.samples if not is_removed(clip)]
        return replace(result, samples=samples, notes=[without_ids(note) for note in result.notes])

    if not removals:
        return results
    return {name: cleaned(result) for name, result in results.items() if not _mentions_removed_signer(removals, name)}


def _shown_ids(results: dict[str, SetResult]) -> set[str]:
    return {clip.id for result in results.values() for clip in result.samples}


def purge_run_report(run: str, record: RunRecord, removals: Removals) -> int:
    """Take `removals` out of the run's report, and return how many clips it no longer shows."""
    with _report_lock(run):
        before = _read_set_results(run)
        after = _without_removed(before, removals)
        _store(run, record, after)
    return len(_shown_ids(before) - _shown_ids(after))


def add_set_results(run: str, record: RunRecord, new_results: list[SetResult]) -> bool:
    """Add `new_results` to the run's report. Return False if that fails, as in another user's read-only run."""
    try:
        with _report_lock(run):
            results = _read_set_results(run) | {result.name: result for result in new_results}
            results = _without_removed(results, Removals.read(run))
            latest = list(results.items())[-_MOST_SETS:]
            _store(run, record, dict(latest))
    except OSError:
        return False
    return True
