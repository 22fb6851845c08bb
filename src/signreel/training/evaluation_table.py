"""Format what `signreel evaluate` prints: a table with a row for each set of clips, and then notes and warnings."""

from typing import Any

from signreel.reports.run_page import seen_note
from signreel.scoring.metrics import Metric
from signreel.sets.run_record import RunRecord
from signreel.wording import counted

SetFigures = dict[str, Any]  # what `evaluate` returns for one set

# With fewer clips than this, a bootstrap interval is too narrow. Six clips without an error, for example, give 0 to 0.
_FEW_CLIPS = 30


def _row(name: str, figures: SetFigures, metric: Metric, clips_scored: str) -> list[str]:
    low, high = figures["interval"]
    shares = [f"{100 * figures[kind] / figures['N']:.1f}" for kind in ("S", "D", "I")]
    return [name, f"{figures[metric.key]:.1f}", f"{low:.1f} to {high:.1f}", *shares, clips_scored]


def _table_lines(figures_by_set: dict[str, SetFigures], metric: Metric) -> list[str]:
    """Return the lines of the table, with a row for each set and then for the mean of each group of variants.

    Variants are sets that have the same clips in front of different backgrounds.
    """
    rows = [["set", metric.title, "95% interval", "sub", "del", "ins", "clips scored"]]
    means = {}
    for name, figures in figures_by_set.items():
        rows.append(_row(name, figures, metric, f"{figures['scored']:,} of {figures['planned']:,}"))
        if "variants" in figures:
            means[figures["variants"]["name"]] = figures["variants"]
    rows += [_row(f"mean of {name}", figures, metric, "") for name, figures in means.items()]

    name_width, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = []
    for name, *cells in rows:
        aligned = [cell.rjust(width) for cell, width in zip(cells, widths, strict=True)]
        lines.append("  ".join([name.ljust(name_width), *aligned]).rstrip())
    return lines


def _seen_warning(figures: SetFigures) -> str | None:
    """Return the warning that some of a set's clips show training footage, if any do."""
    return seen_note(figures["seen_in_training"], figures["scored"]) if figures["seen_in_training"] else None


def _remarks(figures: SetFigures, metric: Metric, record: RunRecord) -> list[str]:
    """Return the remarks to print about one set under the table, without the notes that are printed elsewhere."""
    remarks = []
    if "accuracy" in figures and metric.key != "accuracy":
        remarks.append(f"accuracy {figures['accuracy']:.1f}%, since each clip is one sign")
    if "top5_accuracy" in figures:
        remarks.append(f"top-5 accuracy {figures['top5_accuracy']:.1f}%")
    if figures.get("zooms"):
        by_round = ", ".join(f"{figure:.1f}" for figure in figures["by_round"])
        remarks.append(f"{counted(figures['zooms'], 'zoom')}; round by round, with no language model: {by_round}")
    if "hand_iou" in figures:
        overlap = f"IoU {figures['hand_iou']:.3f}, miss rate {figures['hand_miss_rate']:.3f}"
        remarks.append(f"the last box against the hand in {counted(figures['hand_frames'], 'frame')}: {overlap}")
    printed_elsewhere = [_seen_warning(figures), *record.notes]
    return remarks + [note for note in figures["notes"] if note not in printed_elsewhere]


def _run_notes(figures_by_set: dict[str, SetFigures], record: RunRecord) -> list[str]:
    """Return the notes that concern every set."""
    notes = list(record.notes)
    if record.footage is None:
        notes.append("this run is too old to have recorded its footage, so training clips may be among these")
    if any(figures["scored"] < _FEW_CLIPS for figures in figures_by_set.values()):
        notes.append(f"with under {_FEW_CLIPS} clips, a score is less certain than its interval says")
    return notes


def evaluation_table(
    figures_by_set: dict[str, SetFigures], metric: Metric, record: RunRecord, report: str | None
) -> str:
    """Return the text that `evaluate` prints. `report` is the report's location, or None if it was not written."""
    lines = []
    for name, figures in figures_by_set.items():
        if warning := _seen_warning(figures):
            lines.append(f"warning: on {name}, {warning}")
    lines += _table_lines(figures_by_set, metric)
    for name, figures in figures_by_set.items():
        lines += [f"{name}: {remark}" for remark in _remarks(figures, metric, record)]
    lines += [f"note: {note}" for note in _run_notes(figures_by_set, record)]
    lines.append(f"report: {report}" if report else "note: RUN cannot be written, so its report is as it was")
    for name, figures in figures_by_set.items():
        if "warning" in figures:
            lines.append(f"warning: on {name}, {figures['warning']}")
    if record.failure:
        lines.append(f"warning: {record.failure}")
    return "\n".join(lines)
