"""A vocabulary turns labels into the class numbers that CTC takes, and numbers back into text."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from signreel.scoring.metrics import METRICS, Metric, words
from signreel.tasks.task import TokenKind, TrainingTask

BLANK = 0  # CTC's class for a step at which no token is emitted


def split_label(kind: TokenKind, label: str) -> list[str]:
    """Return the tokens of `label`, after normalising its accents and collapsing its runs of spaces."""
    return kind.split(" ".join(words(label)))


def steps_for(tokens: Sequence[object]) -> int:
    """Return the fewest steps in which CTC can emit `tokens`: one for each, and a blank between repeats."""
    return len(tokens) + sum(first == second for first, second in pairwise(tokens))


def task_metric(task: TrainingTask, name: str) -> Metric:
    """Return the metric `name` as it scores `task`. A task's first metric counts errors in the task's own tokens."""
    if name != task.metrics[0]:
        return METRICS[name]
    split = partial(split_label, task.tokens)
    return replace(METRICS[name], reference=split, hypothesis=split)


class Vocabulary:
    """A vocabulary numbers its tokens from 1, since 0 is the blank."""

    def __init__(self, tokens: Sequence[str], kind: TokenKind) -> None:
        self.tokens = list(tokens)
        self.kind = kind
        self._numbers = {token: number for number, token in enumerate(tokens, start=BLANK + 1)}

    @classmethod
    def of(cls, labels: Iterable[str], kind: TokenKind) -> "Vocabulary":
        """Make the vocabulary of all the tokens in `labels`."""
        tokens = {token for label in labels for token in split_label(kind, label)}
        return cls(sorted(tokens), kind)

    @property
    def classes(self) -> int:
        """A model has one class for each token, and one for the blank."""
        return len(self.tokens) + 1

    def numbers(self, label: str) -> list[int]:
        """Return the class of each token of `label`."""
        return [self._numbers[token] for token in split_label(self.kind, label)]

    def text(self, numbers: Sequence[int]) -> str:
        """Return the text that the classes `numbers` spell, with single spaces."""
        joined = self.kind.separator.join(self.tokens[number - 1] for number in numbers)
        return " ".join(joined.split())

    def steps_needed(self, label: str) -> int:
        """Return the fewest steps in which CTC can emit `label`."""
        return steps_for(split_label(self.kind, label))
