"""A training task is a way to read labels, with the options and the models that go with it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from signreel.options import TrainOptions
from signreel.tasks.models import ModelKind


@dataclass(frozen=True, kw_only=True)
class TokenKind:
    """A kind of token, such as a letter or a gloss, is what a model reads one at a time."""

    singular: str
    plural: str
    split: Callable[[str], list[str]]  # cuts a label, whose spaces have been made single, into its tokens
    separator: str  # stands between the tokens of a model's answer
    is_handshape: bool  # whether the hand alone expresses a token, as with letters, so the body does not matter
    is_whole_label: bool = False  # whether every label is one token, so that a model must answer with exactly one


@dataclass(frozen=True, kw_only=True)
class TrainingTask:
    """`train`, `evaluate`, `transcribe` and the report know a task only by this description."""

    options: type[TrainOptions]  # this class's docstring is the task's line in the help
    tokens: TokenKind
    models: Mapping[str, ModelKind]  # the model that each --preset trains
    # The metrics that may score the task. The first is the default, and counts errors in the task's own tokens.
    metrics: tuple[str, ...]
    metric_by_preset: Mapping[str, str] = field(default_factory=dict)  # the default metric of particular presets
    metric_by_corpus: Mapping[str, str] = field(default_factory=dict)  # the default metric of published corpora
    # Returns notes on training labels that may not suit the task. It is also told whether the model is a classifier,
    # which answers with exactly one token.
    label_notes: Callable[[Sequence[str], bool], list[str]] = lambda labels, is_classifier: []

    def default_metric(self, preset: str, corpus: str) -> str:
        """Return the name of the metric that chooses the best epoch when `preset` is trained on `corpus`."""
        return self.metric_by_preset.get(preset) or self.metric_by_corpus.get(corpus) or self.metrics[0]
