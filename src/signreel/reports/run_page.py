"""What is said of a run: the table that `evaluate` prints, and a report.html with its curves and results."""

import base64
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from signreel import storage, wording
from signreel.media.images import encode_image
from signreel.reports import TEMPLATES
from signreel.scoring.metrics import METRICS, Metric, Pair
from signreel.sets.folder import REPORT, WORK_FOLDER
from signreel.sets.removals import Removals
from signreel.sets.run_record import RunRecord, without_ids
from signreel.storage.records import read_record, write_record
from signreel.wording import counted

SET_RESULTS = f"{WORK_FOLDER}/exhibits.json"  # run format 1 fixes the name

_MOST_SETS = 12
_MOST_NAME_WORDS = 5
_COLOURS = ("#1a8cd8", "#e8710a", "#12a150", "#c2399b", "#8a63d2", "#b89b00", "#d93025")
_FEW_CLIPS = 30  # drawing from fewer repeats their luck: six right answers give an interval of 0 to 0


@dataclass(frozen=True)
class Sample:
    id: str
    pairs: list[Pair]
    jpeg: str | None
    rows: list[str]  # what each row of the picture shows
    signer: str | None = None  # for `remove`; releases up to 0.3.0 did not record it, and it is empty if there is none

    @classmethod
    def of(
        cls, clip_id: str, signer: str | None, pairs: list[Pair], picture: np.ndarray | None, rows: list[str]
    ) -> "Sample":
        jpeg = None if picture is None else base64.b64encode(encode_image(picture, quality=85)).decode()
        return cls(clip_id, pairs, jpeg, rows, signer or "")


@dataclass(frozen=True)
class SetResult:
    """What the report shows of one evaluated set."""

    name: str
    summary: str
    notes: list[str]
    samples: list[Sample]
    seen_in_training: int | None = None  # None if the run did not record its footage
    scored: int = 0


def seen_note(seen: int, scored: int) -> str:
    return f"the run was trained on the footage of {seen:,} of the {counted(scored, 'clip')} scored, which flatters it"


def _plot(title: str, lines: list[tuple[str | None, list[float]]], top: float | None = None) -> dict[str, Any]:
    """Each line has its colour, or None if it is a loser's. Points are shares of the plot, from its top left."""
    values = [value for _, line in lines for value in line]
    top, epochs = max(top or 0, *values, 1e-9), max(len(line) for _, line in lines)
    bottom = min(0, *values)
    drawn = [
        {"colour": colour, "points": [(n / max(epochs - 1, 1), (top - v) / (top - bottom)) for n, v in enumerate(line)]}
        for colour, line in sorted(lines, key=lambda line: line[0] is not None)
    ]
    return {"title": title, "top": top, "bottom": bottom, "epochs": epochs, "lines": drawn}


def _read_set_results(run: str) -> dict[str, SetResult]:
    return read_record(storage.join(run, SET_RESULTS), dict[str, SetResult], "delete it, and evaluate again") or {}


def write_run_report(run: str, record: RunRecord) -> str:
    metric, kept = METRICS[record.metric], record.kept_rounds
    rounds = [(_COLOURS[len(each.ratios) % len(_COLOURS)] if each in kept else None, each) for each in record.rounds]
    dev = [(colour, [metric.figure(epoch.dev_errors) for epoch in each.epochs]) for colour, each in rounds]
    plots = [
        _plot("Training loss for a clip", [(colour, [epoch.loss for epoch in each.epochs]) for colour, each in rounds]),
        _plot(f"Dev {metric.title}, %", dev, 100),
    ]
    page = TEMPLATES.get_template("run.html.jinja").render(
        name=posixpath.basename(run),
        record=record,
        metric=metric,
        rounds=rounds,
        plots=plots,
        results=_read_set_results(run).values(),
        wording=wording,
        seen_note=seen_note,
    )
    storage.write_bytes(location := storage.join(run, REPORT), page.encode(errors="replace"))
    return location


def _names_removed_signer(removals: Removals, text: str) -> bool:
    """Say whether some words of a folder's name or of an id, such as `amy` in `amy_and_bo`, name a removed signer."""
    words = list(re.finditer(r"[^\W_]+", text))
    for at, first in enumerate(words):
        for last in words[at : at + _MOST_NAME_WORDS]:
            if removals.covers_signer(text[first.start() : last.end()]):
                return True
    return False


def _without(removals: Removals, results: dict[str, SetResult]) -> dict[str, SetResult]:
    def is_gone(sample: Sample) -> bool:
        return removals.may_cover(sample.id, sample.signer) or _names_removed_signer(removals, sample.id)

    def cleaned(result: SetResult) -> SetResult:
        samples = [sample for sample in result.samples if not is_gone(sample)]
        return replace(result, samples=samples, notes=list(map(without_ids, result.notes)))

    if not removals:
        return results
    return {name: cleaned(result) for name, result in results.items() if not _names_removed_signer(removals, name)}


def purge_run_report(run: str, record: RunRecord, removals: Removals) -> int:
    """Returns how many clips it showed that it no longer does."""
    after = _without(removals, before := _read_set_results(run))
    write_record(storage.join(run, SET_RESULTS), after, indent=None)
    write_run_report(run, record)
    shown, left = ({sample.id for its in each.values() for sample in its.samples} for each in (before, after))
    return len(shown - left)


def add_set_results(run: str, record: RunRecord, results: list[SetResult]) -> bool:
    """False if RUN cannot be written, as someone else's may not be."""
    shown = _without(Removals.read(run), {**_read_set_results(run), **{result.name: result for result in results}})
    try:
        write_record(storage.join(run, SET_RESULTS), dict([*shown.items()][-_MOST_SETS:]), indent=None)
        write_run_report(run, record)
    except OSError:
        return False
    return True


def _row(name: str, figures: dict[str, Any], metric: Metric, clips: str) -> list[str]:
    shares = (f"{100 * figures[kind] / figures['N']:.1f}" for kind in "SDI")
    return [name, f"{figures[metric.key]:.1f}", "{:.1f} to {:.1f}".format(*figures["interval"]), *shares, clips]


def _seen_warning(its: dict[str, Any]) -> str | None:
    return seen_note(its["seen_in_training"], its["scored"]) if its["seen_in_training"] else None


def _remarks(its: dict[str, Any]) -> Iterator[str]:
    if "accuracy" in its:
        yield f"accuracy {its['accuracy']:.1f}%, since each clip is one sign"
    if its.get("zooms"):
        ladder = ", ".join(f"{figure:.1f}" for figure in its["by_round"])
        yield f"{counted(its['zooms'], 'zoom')}; round by round, with no language model: {ladder}"
    if "hand_iou" in its:
        against = f"IoU {its['hand_iou']:.3f}, miss rate {its['hand_miss_rate']:.3f}"
        yield f"the last box against the hand in {counted(its['hand_frames'], 'frame')}: {against}"
    yield from (note for note in its["notes"] if note != _seen_warning(its))


def evaluation_table(figures: dict[str, Any], metric: Metric, record: RunRecord, report: str | None) -> str:
    rows = [["set", metric.title, "95% interval", "sub", "del", "ins", "clips scored"]]
    rows += [_row(name, its, metric, f"{its['scored']:,} of {its['planned']:,}") for name, its in figures.items()]
    means = {its["variants"]["name"]: its["variants"] for its in figures.values() if "variants" in its}
    rows += [_row(f"mean of {name}", its, metric, "") for name, its in means.items()]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [f"warning: on {name}, {_seen_warning(its)}" for name, its in figures.items() if _seen_warning(its)]
    lines += ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in rows]
    lines += [f"{name}: {text}" for name, its in figures.items() for text in _remarks(its) if text not in record.notes]
    lines += [f"note: {note}" for note in record.notes]
    if record.footage is None:
        lines.append("note: this run is too old to have recorded its footage, so training clips may be among these")
    if any(its["scored"] < _FEW_CLIPS for its in figures.values()):
        lines.append(f"note: with under {_FEW_CLIPS} clips, a score is less certain than its interval says")
    lines.append(f"report: {report}" if report else "note: RUN cannot be written, so its report is as it was")
    lines += [f"warning: on {name}, {its['warning']}" for name, its in figures.items() if "warning" in its]
    return "\n".join(lines + [f"warning: {record.failure}"] * bool(record.failure))
