"""Tell whether a trained model has learnt anything, by comparing it with always giving the commonest answer."""

from collections import Counter
from collections.abc import Sequence

from signreel.scoring.metrics import Metric
from signreel.sets.loading import Clips
from signreel.sets.run_record import RunRecord
from signreel.wording import counted

_FEW_CLIPS = 1000  # a model that reads pixels may learn nothing from fewer clips than this
_FEW_SIGNERS = 3
_QUOTED_CHARACTERS = 40


def commonest_answers(labels: Sequence[str], metric: Metric) -> list[str]:
    """Return the commonest label, and the commonest single token, which a failed CTC model tends to give."""
    label_counts = Counter(label for label in labels if label.strip())
    token_counts = Counter(token for label in labels for token in metric.reference(label) if token.strip())
    return [counts.most_common(1)[0][0] for counts in (label_counts, token_counts) if counts]


def describe_failure(errors: float, labels: Sequence[str], answers: Sequence[str], metric: Metric) -> str | None:
    """Return a message if a model does no better on `labels` than always giving one of `answers`, and otherwise None.

    `errors` is the model's error rate on `labels`, in percent.
    """
    if not answers:
        return None
    baselines = [(metric.total(labels, [answer] * len(labels)).percent, answer) for answer in answers]
    baseline_errors, answer = min(baselines)
    if errors < baseline_errors:
        return None
    figures = f"{metric.title} {metric.figure(errors):.1f}%, against {metric.figure(baseline_errors):.1f}%"
    return f"no better than always answering {answer[:_QUOTED_CHARACTERS]!r} ({figures})"


def _tokens_in(sets: list[Clips], metric: Metric) -> list[str]:
    labels = [row["label"] for clips in sets for row in clips.columns("label")]
    return [token for label in labels for token in metric.reference(label)]


def likely_causes(record: RunRecord, train: list[Clips], dev: list[Clips], metric: Metric) -> str:
    """Return the likely reasons why a run learnt nothing from the sets `train`, with semicolons between them."""
    causes = []
    known_tokens = set(_tokens_in(train, metric))
    dev_tokens = _tokens_in(dev, metric)
    if sum(token in known_tokens for token in dev_tokens) < len(dev_tokens) / 2:
        causes.append("most of dev's tokens are in no training label")

    rows = [row for clips in train for row in clips.columns("signer", "doubts")]
    if record.model_kind.reads_pixels and len(rows) < _FEW_CLIPS:
        clip_count = counted(len(rows), "training clip")
        causes.append(f"{clip_count} are too few for a model of pixels, so try --preset landmarks")
    # A doubt is a warning, stored with a clip when it was prepared, that the clip may be wrong.
    doubts = Counter(doubt for row in rows for doubt in row["doubts"])
    for doubt, count in doubts.most_common(1):
        if count > len(rows) / 2:
            causes.append(f"most training clips have the doubt {doubt}, so see the set's report")
    signers = {row["signer"] for row in rows}
    if None not in signers and len(signers) < _FEW_SIGNERS:
        causes.append(f"it saw only {counted(len(signers), 'signer')}")

    epochs = record.kept_rounds[-1].epochs
    if epochs[-1].loss > epochs[0].loss / 2:
        causes.append("its loss hardly fell, so try more --epochs or another --rate")
    causes.append("the labels or their spans may not fit the clips")
    return "; ".join(causes)
