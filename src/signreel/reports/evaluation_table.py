"""What `evaluate` prints."""

from collections.abc import Iterator
from typing import Any

from signreel.scoring.metrics import Metric
from signreel.wording import counted


def _row(name: str, figures: dict[str, Any], metric: Metric, clips: str) -> list[str]:
    shares = (f"{100 * figures[kind] / figures['N']:.1f}" for kind in "SDI")
    return [name, f"{figures[metric.key]:.1f}", "{:.1f} to {:.1f}".format(*figures["interval"]), *shares, clips]


def _remarks(its: dict[str, Any]) -> Iterator[str]:
    if its.get("zooms"):
        ladder = ", ".join(f"{figure:.1f}" for figure in its["by_round"])
        yield f"{counted(its['zooms'], 'zoom')}; round by round, with no language model: {ladder}"
    if "hand_iou" in its:
        against = f"IoU {its['hand_iou']:.3f}, miss rate {its['hand_miss_rate']:.3f}"
        yield f"the last box against the hand in {counted(its['hand_frames'], 'frame')}: {against}"
    yield from its["notes"]


def evaluation_table(figures: dict[str, Any], metric: Metric, run_notes: list[str], report: str | None) -> str:
    rows = [["set", metric.title, "95% interval", "sub", "del", "ins", "clips scored"]]
    rows += [_row(name, its, metric, f"{its['scored']:,} of {its['planned']:,}") for name, its in figures.items()]
    means = {its["variants"]["name"]: its["variants"] for its in figures.values() if "variants" in its}
    rows += [_row(f"mean of {name}", its, metric, "") for name, its in means.items()]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in rows]
    lines += [f"{name}: {text}" for name, its in figures.items() for text in _remarks(its) if text not in run_notes]
    lines += [f"note: {note}" for note in run_notes]
    return "\n".join(
        [*lines, f"report: {report}" if report else "note: RUN cannot be written, so its report is as it was"]
    )
