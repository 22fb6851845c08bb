"""The metrics: how each cuts text into tokens, and the cheapest alignment of a hypothesis with its reference."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from signreel.datasets.record import composed
from signreel.errors import UsageError

MOST_TOKENS = 5000

Pair = tuple[str | None, str | None]  # a reference token and a hypothesis token; None where one has nothing

_PREFIXES = ("loc-", "cl-", "qu-", "poss-", "lh-")
_UNSCORED = ("__EMOTION__", "__PU__", "__LEFTHAND__", "__EPENTHESIS__")


class Costs(NamedTuple):
    substitution: int
    deletion: int
    insertion: int


def align(reference: Sequence[str], hypothesis: Sequence[str], costs: Costs) -> list[Pair]:
    """Ties fall as in sclite: traced from the end, the diagonal comes first, then an insertion, then a deletion."""
    if max(len(reference), len(hypothesis)) > MOST_TOKENS:
        raise UsageError(f"a clip's text may have {MOST_TOKENS:,} tokens, not {max(len(reference), len(hypothesis)):,}")
    guesses, inserted = np.array(hypothesis, object), np.arange(len(hypothesis) + 1) * costs.insertion
    totals = np.empty((len(reference) + 1, len(hypothesis) + 1), np.int32)
    totals[0] = inserted
    for row, token in enumerate(reference, start=1):
        best = totals[row - 1] + costs.deletion
        best[1:] = np.minimum(best[1:], totals[row - 1, :-1] + costs.substitution * (guesses != token))
        totals[row] = np.minimum.accumulate(best - inserted) + inserted
    pairs: list[Pair] = []
    row, column = len(reference), len(hypothesis)
    while row or column:
        truth, guess = reference[row - 1] if row else None, hypothesis[column - 1] if column else None
        if (
            row
            and column
            and totals[row, column] == totals[row - 1, column - 1] + costs.substitution * (truth != guess)
        ):
            row, column = row - 1, column - 1
        elif column and totals[row, column] == totals[row, column - 1] + costs.insertion:
            truth, column = None, column - 1
        else:
            guess, row = None, row - 1
        pairs.append((truth, guess))
    return pairs[::-1]


@dataclass(frozen=True)
class Errors:
    S: int = 0
    D: int = 0
    I: int = 0  # noqa: E741  # the field's own name for insertions
    N: int = 0

    @classmethod
    def of(cls, pairs: Iterable[Pair]) -> "Errors":
        kinds = ["I" if truth is None else "D" if guess is None else "S" * (truth != guess) for truth, guess in pairs]
        return cls(kinds.count("S"), kinds.count("D"), kinds.count("I"), len(kinds) - kinds.count("I"))

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(self.S + other.S, self.D + other.D, self.I + other.I, self.N + other.N)

    @property
    def count(self) -> int:
        return self.S + self.D + self.I

    @property
    def percent(self) -> float:
        if not self.N:
            raise UsageError("the references are all empty, so there is nothing to score")
        return 100 * self.count / self.N


def bootstrap_interval(clips: Sequence[Errors], draws: int = 1000) -> tuple[float, float]:
    """The central 95% of the error rate, in percent, over clips drawn with replacement."""
    counts, rng = np.array([(clip.count, clip.N) for clip in clips]), np.random.default_rng(0)
    errors, lengths = np.transpose(
        [counts[rng.integers(len(clips), size=len(clips))].sum(axis=0) for _ in range(draws)]
    )
    low, high = np.quantile(100 * errors / np.maximum(lengths, 1), [0.025, 0.975])
    return float(low), float(high)


def letters(text: str) -> list[str]:
    return list(" ".join(words(text)))


def words(text: str) -> list[str]:
    return composed(text).split()


def _cleaned(gloss: str) -> str:
    for prefix in _PREFIXES:
        gloss = gloss.replace(prefix, "")
    gloss = gloss.replace("S0NNE", "SONNE").replace("HABEN2", "HABEN")
    if any(mark in gloss for mark in _UNSCORED):
        return ""
    gloss += "-BILDSCHIRM" * gloss.endswith("ZEIGEN")
    return re.sub(r"([A-Z][A-Z])RAUM", r"\1", gloss).replace("-PLUSPLUS", "")


def _phoenix_hypothesis(text: str) -> list[str]:
    """PHOENIX-2014's official clean-up, which leaves the references as they are."""
    return [gloss.upper() for gloss in map(_cleaned, words(text)) if gloss] or ["[EMPTY]"]


@dataclass(frozen=True)
class Metric:
    reference: Callable[[str], list[str]]
    hypothesis: Callable[[str], list[str]]
    costs: Costs = Costs(1, 1, 1)  # noqa: RUF009  # a tuple
    is_accuracy: bool = False

    def pairs(self, reference: str, hypothesis: str | None) -> list[Pair]:
        """With no hypothesis at all, every token is deleted."""
        return align(self.reference(reference), [] if hypothesis is None else self.hypothesis(hypothesis), self.costs)

    def errors(self, reference: str, hypothesis: str | None) -> Errors:
        return Errors.of(self.pairs(reference, hypothesis))

    def total(self, references: Iterable[str], hypotheses: Iterable[str]) -> Errors:
        return sum(map(self.errors, references, hypotheses), Errors())

    @property
    def key(self) -> str:
        return "letter_accuracy" if self.is_accuracy else "wer"

    @property
    def title(self) -> str:
        return "letter accuracy" if self.is_accuracy else "WER"

    def figure(self, error_percent: float) -> float:
        return 100 - error_percent if self.is_accuracy else error_percent


METRICS = {
    "letters": Metric(letters, letters, is_accuracy=True),
    "letters-released": Metric(letters, letters, Costs(10, 7, 7), is_accuracy=True),
    "wer": Metric(words, words),
    "phoenix": Metric(lambda text: [word.upper() for word in words(text)], _phoenix_hypothesis, Costs(4, 3, 3)),
}
