"""Count a recogniser's errors, by aligning the text that it wrote with the true text at the least cost.

The true text is the reference, and the recogniser's is the hypothesis. A metric says how both are cut into tokens,
which are letters, words or whole labels, and what each kind of error costs.

Some metrics reproduce published scorers. sclite is NIST's scorer for speech recognition. PHOENIX-2014 is a corpus whose
labels are glosses, which are the written names of signs, and whose official scorer uses sclite.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from signreel.datasets.record import composed
from signreel.errors import UsageError

MOST_TOKENS = 5000  # the limit for one clip's text, since an alignment's memory grows with the square of its length
NO_WORDS = "[EMPTY]"  # PHOENIX's tools write this word for a clip in which nothing was recognised

# A pair is a token of the reference and the token of the hypothesis that is aligned with it. None stands for no token.
Pair = tuple[str | None, str | None]

_PHOENIX_PREFIXES = ("loc-", "cl-", "qu-", "poss-", "lh-")
_PHOENIX_UNSCORED = ("__EMOTION__", "__PU__", "__LEFTHAND__", "__EPENTHESIS__")


class Costs(NamedTuple):
    """What each kind of error adds to the cost of an alignment. The costs only choose the alignment.

    In the score itself, every error counts as 1.
    """

    substitution: int
    deletion: int
    insertion: int


_EQUAL_COSTS = Costs(1, 1, 1)
_SCLITE_COSTS = Costs(4, 3, 3)
_RELEASED_COSTS = Costs(10, 7, 7)  # as in the program that Shi et al. released with their fingerspelling papers


def align(reference: Sequence[str], hypothesis: Sequence[str], costs: Costs) -> list[Pair]:
    """Pair the tokens of `hypothesis` with those of `reference` at the least cost, and return the pairs in order.

    Ties are broken as in sclite. The alignment is traced back from the end, and each step prefers a match or a
    substitution, then an insertion, and then a deletion.
    """
    longest = max(len(reference), len(hypothesis))
    if longest > MOST_TOKENS:
        raise UsageError(f"a clip's text may have {MOST_TOKENS:,} tokens, not {longest:,}")
    totals = _least_costs(reference, hypothesis, costs)

    pairs: list[Pair] = []
    row = len(reference)
    column = len(hypothesis)
    while row or column:
        truth = reference[row - 1] if row else None
        guess = hypothesis[column - 1] if column else None
        pairing_cost = 0 if truth == guess else costs.substitution
        if row and column and totals[row, column] == totals[row - 1, column - 1] + pairing_cost:
            pairs.append((truth, guess))
            row -= 1
            column -= 1
        elif column and totals[row, column] == totals[row, column - 1] + costs.insertion:
            pairs.append((None, guess))
            column -= 1
        else:
            pairs.append((truth, None))
            row -= 1
    return pairs[::-1]


def _least_costs(reference: Sequence[str], hypothesis: Sequence[str], costs: Costs) -> np.ndarray:
    """Return the table whose cell [i, j] is the least cost of aligning `reference[:i]` with `hypothesis[:j]`."""
    guesses = np.array(hypothesis, object)
    insertion_costs = np.arange(len(hypothesis) + 1) * costs.insertion
    totals = np.empty((len(reference) + 1, len(hypothesis) + 1), np.int32)
    totals[0] = insertion_costs
    for row, truth in enumerate(reference, start=1):
        above = totals[row - 1]
        by_pairing = above[:-1] + np.where(guesses == truth, 0, costs.substitution)
        best = above + costs.deletion
        best[1:] = np.minimum(best[1:], by_pairing)
        # A cell may also be reached by insertions from any cell to its left. A running minimum tries them all at once.
        totals[row] = np.minimum.accumulate(best - insertion_costs) + insertion_costs
    return totals


@dataclass(frozen=True)
class Errors:
    """The counts of errors in one clip or in many, under the letters that papers use for them."""

    S: int = 0  # substitutions
    D: int = 0  # deletions
    I: int = 0  # insertions  # noqa: E741
    N: int = 0  # tokens in the reference

    @classmethod
    def of(cls, pairs: Iterable[Pair]) -> "Errors":
        """Count the errors in an alignment."""
        substitutions = deletions = insertions = matches = 0
        for truth, guess in pairs:
            if truth is None:
                insertions += 1
            elif guess is None:
                deletions += 1
            elif truth != guess:
                substitutions += 1
            else:
                matches += 1
        return cls(S=substitutions, D=deletions, I=insertions, N=matches + substitutions + deletions)

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(self.S + other.S, self.D + other.D, self.I + other.I, self.N + other.N)

    @property
    def count(self) -> int:
        """The number of errors of all three kinds."""
        return self.S + self.D + self.I

    @property
    def percent(self) -> float:
        """The errors for each hundred tokens of the reference. Insertions can take this above 100."""
        if not self.N:
            raise UsageError("the references are all empty, so there is nothing to score")
        return 100 * self.count / self.N


def bootstrap_interval(clips: Sequence[Errors], draws: int = 1000) -> tuple[float, float]:
    """Return the 95% confidence interval of the error rate in percent, from `draws` resamplings of the clips."""
    errors = np.array([clip.count for clip in clips])
    tokens = np.array([clip.N for clip in clips])
    rng = np.random.default_rng(0)
    percents = []
    for _ in range(draws):
        drawn = rng.integers(len(clips), size=len(clips))
        percents.append(100 * errors[drawn].sum() / max(tokens[drawn].sum(), 1))
    low, high = np.quantile(percents, [0.025, 0.975])
    return float(low), float(high)


def words(text: str) -> list[str]:
    """Cut a text into words. Accented letters are normalised to their composed Unicode form."""
    return composed(text).split()


def letters(text: str) -> list[str]:
    """Cut a text into letters. The space between two words counts as one letter."""
    return list(" ".join(words(text)))


def whole_text(text: str) -> list[str]:
    """Return a text as one token, with single spaces between its words. An empty text has no token."""
    joined = " ".join(words(text))
    return [joined] if joined else []


def _phoenix_reference(text: str) -> list[str]:
    """Cut a reference into glosses as PHOENIX-2014's official scorer does: it only converts them to upper case."""
    return [gloss.upper() for gloss in words(text)]


def _phoenix_hypothesis(text: str) -> list[str]:
    """Cut a hypothesis into glosses, and clean them up as PHOENIX-2014's official scorer does."""
    cleaned = (_cleaned_gloss(gloss) for gloss in words(text))
    glosses = [gloss.upper() for gloss in cleaned if gloss]
    return glosses or [NO_WORDS]


def _cleaned_gloss(gloss: str) -> str:
    """Return a gloss as PHOENIX-2014's references spell it, or "" if it is a mark that is not scored."""
    for prefix in _PHOENIX_PREFIXES:
        gloss = gloss.replace(prefix, "")
    gloss = gloss.replace("S0NNE", "SONNE").replace("HABEN2", "HABEN")
    if any(mark in gloss for mark in _PHOENIX_UNSCORED):
        return ""
    if gloss.endswith("ZEIGEN"):
        gloss += "-BILDSCHIRM"
    gloss = re.sub(r"([A-Z][A-Z])RAUM", r"\1", gloss)  # NORDRAUM counts as NORD
    return gloss.replace("-PLUSPLUS", "")


@dataclass(frozen=True)
class Metric:
    """One way to score a recogniser."""

    key: str  # the figure's name in JSON
    title: str  # the figure's name in text for people
    reference: Callable[[str], list[str]]  # cuts a reference into tokens
    hypothesis: Callable[[str], list[str]]  # cuts a hypothesis into tokens
    costs: Costs = _EQUAL_COSTS
    is_accuracy: bool = False  # whether the reported figure is 100 minus the error rate, and not the error rate itself
    skips_unlabelled: bool = False  # whether the hypothesis for an empty reference is ignored, and not an insertion

    def pairs(self, reference: str, hypothesis: str | None) -> list[Pair]:
        """Align one clip's texts. If the clip has no hypothesis at all, every token counts as deleted."""
        truths = self.reference(reference)
        if self.skips_unlabelled and not truths:
            return []
        guesses = [] if hypothesis is None else self.hypothesis(hypothesis)
        return align(truths, guesses, self.costs)

    def errors(self, reference: str, hypothesis: str | None) -> Errors:
        """Count the errors in one clip."""
        return Errors.of(self.pairs(reference, hypothesis))

    def total(self, references: Iterable[str], hypotheses: Iterable[str]) -> Errors:
        """Count the errors in several clips, whose texts come in the same order."""
        return sum(map(self.errors, references, hypotheses), Errors())

    def figure(self, error_percent: float) -> float:
        """Return the figure that this metric reports for an error rate. Both are in percent."""
        return 100 - error_percent if self.is_accuracy else error_percent


METRICS = {
    "letters": Metric("letter_accuracy", "letter accuracy", letters, letters, is_accuracy=True),
    "letters-released": Metric(
        "letter_accuracy", "letter accuracy", letters, letters, _RELEASED_COSTS, is_accuracy=True
    ),
    "wer": Metric("wer", "WER", words, words),
    "phoenix": Metric("wer", "WER", _phoenix_reference, _phoenix_hypothesis, _SCLITE_COSTS),
    # A classifier cannot answer with nothing, so a clip without a label must not count against it.
    "accuracy": Metric("accuracy", "accuracy", whole_text, whole_text, is_accuracy=True, skips_unlabelled=True),
}
