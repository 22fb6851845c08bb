"""The metrics: how each cuts text into tokens, and what its alignment costs."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from signreel.datasets.record import composed
from signreel.scoring.alignment import Costs, Errors, Pair, align

_PREFIXES = ("loc-", "cl-", "qu-", "poss-", "lh-")
_UNSCORED = ("__EMOTION__", "__PU__", "__LEFTHAND__", "__EPENTHESIS__")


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
