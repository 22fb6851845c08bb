"""Whether a run has learnt anything: its errors beside those of always giving the commonest answer."""

from collections import Counter
from collections.abc import Sequence

from signreel.scoring.metrics import Metric
from signreel.sets.loading import Clips
from signreel.sets.run_record import RunRecord
from signreel.wording import counted

_FEW_CLIPS = 1000  # for a model of pixels
_FEW_SIGNERS = 3


def commonest_answers(labels: Sequence[str], metric: Metric) -> list[str]:
    """The commonest label, and the commonest token alone, which is what CTC falls back on."""
    tokens = Counter(token for label in labels for token in metric.reference(label) if token.strip())
    return [counts.most_common(1)[0][0] for counts in (Counter(filter(str.strip, labels)), tokens) if counts]


def shortfall(errors: float, labels: Sequence[str], answers: Sequence[str], metric: Metric) -> str | None:
    """In words, if `errors` on `labels` are no fewer than one of the `answers` would make."""
    totals = [(metric.total(labels, [answer] * len(labels)).percent, answer) for answer in answers]
    if not totals or errors < min(totals)[0]:
        return None
    least, answer = min(totals)
    figures = f"{metric.title} {metric.figure(errors):.1f}%, against {metric.figure(least):.1f}%"
    return f"no better than always answering {answer[:40]!r} ({figures})"


def likely_causes(record: RunRecord, train: list[Clips], dev: list[Clips], metric: Metric) -> str:
    rows = [row for clips in train for row in clips.columns("label", "signer", "doubts")]
    signers, doubts = {row["signer"] for row in rows}, Counter(doubt for row in rows for doubt in row["doubts"])
    known = {token for row in rows for token in metric.reference(row["label"])}
    tokens = [token for clips in dev for row in clips.columns("label") for token in metric.reference(row["label"])]
    losses, doubt = [epoch.loss for epoch in record.kept_rounds[-1].epochs], next(iter(doubts.most_common(1)), ("", 0))
    few = f"{counted(len(rows), 'training clip')} are too few for a model of pixels, so try --preset landmarks"
    causes = {
        "most of dev's tokens are in no training label": 2 * sum(token in known for token in tokens) < len(tokens),
        few: not record.is_of_landmarks and len(rows) < _FEW_CLIPS,
        f"most training clips have the doubt {doubt[0]}, so see the set's report": 2 * doubt[1] > len(rows),
        f"it saw only {counted(len(signers), 'signer')}": None not in signers and len(signers) < _FEW_SIGNERS,
        "its loss hardly fell, so try more --epochs or another --rate": losses[-1] > losses[0] / 2,
        "the labels or their spans may not fit the clips": True,
    }
    return "; ".join(cause for cause, holds in causes.items() if holds)
