"""Sum up a run's answers for its report: the worst errors, the commonest confusions, and each signer's score.

Every list is cut to a fixed length, so that the report does not grow with the number of clips.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from signreel.scoring.metrics import Pair
from signreel.sets.answers import Answer

T = TypeVar("T")

_MOST_ERRORS = 100
_MOST_CONFUSIONS = 12
_MOST_SIGNERS = 500
_MOST_CLASSES = 3000  # ASL Citizen has 2,731


@dataclass(frozen=True)
class Ranking(Generic[T]):
    """A ranking has the first items of a list that may be far longer."""

    first: list[T]
    total: int


@dataclass(frozen=True)
class GroupScore:
    """This is the score of one signer's clips, or of one class's."""

    name: str
    clips: int
    error_percent: float
    top5_percent: float
    commonest_error: str  # the wrong text that was given most often, if any


@dataclass(frozen=True)
class ErrorAnalysis:
    """This is all that the report says of one set's answers."""

    clips: int
    errors: Ranking[Answer]
    # Each has a pair of tokens, and how often the model made that error.
    substitutions: list[tuple[Pair, int]]
    deletions: list[tuple[Pair, int]]
    insertions: list[tuple[Pair, int]]
    signers: Ranking[GroupScore]
    classes: Ranking[GroupScore]


def worst_first(answer: Answer) -> tuple[bool, int, float]:
    """Return a key that sorts answers by their errors, and equals by how sure the model was.

    A clip that the model could not read comes last, since it shows nothing of the model.
    """
    return not answer.was_read, -answer.errors, -answer.confidence


def top5_percent(answers: Sequence[Answer]) -> float:
    """Return the share of the labelled clips whose label is among their five likeliest classes."""
    labelled = [answer for answer in answers if answer.tokens]
    return 100 * sum(answer.is_in_top5 for answer in labelled) / len(labelled)


def _group_score(name: str, answers: list[Answer]) -> GroupScore:
    wrong_texts = Counter(answer.prediction for answer in answers if answer.errors and answer.prediction)
    return GroupScore(
        name=name,
        clips=len(answers),
        error_percent=100 * sum(answer.errors for answer in answers) / sum(answer.tokens for answer in answers),
        top5_percent=top5_percent(answers),
        commonest_error=max(wrong_texts, key=wrong_texts.__getitem__, default=""),
    )


def _worst_groups(answers: Sequence[Answer], name_of: Callable[[Answer], str | None], most: int) -> Ranking[GroupScore]:
    """Score the answers that share a name together, and return the `most` groups with the highest error rates."""
    groups = defaultdict(list)
    for answer in answers:
        if name := name_of(answer):
            groups[name].append(answer)
    scores = [_group_score(name, group) for name, group in groups.items() if any(answer.tokens for answer in group)]
    scores.sort(key=lambda score: (-score.error_percent, -score.clips, score.name))
    return Ranking(scores[:most], len(scores))


def analyse(answers: Sequence[Answer], *, is_isolated: bool) -> ErrorAnalysis:
    """Sum up `answers`. Only isolated signs are scored by class."""
    wrong = sorted((answer for answer in answers if answer.errors), key=worst_first)
    pairs = Counter(pair for answer in wrong if answer.was_read for pair in answer.pairs)
    substitutions = []
    deletions = []
    insertions = []
    for pair, count in pairs.most_common():
        truth, guess = pair
        if guess is None:
            deletions.append((pair, count))
        elif truth is None:
            insertions.append((pair, count))
        elif truth != guess:
            substitutions.append((pair, count))
    return ErrorAnalysis(
        clips=len(answers),
        errors=Ranking(wrong[:_MOST_ERRORS], len(wrong)),
        substitutions=substitutions[:_MOST_CONFUSIONS],
        deletions=deletions[:_MOST_CONFUSIONS],
        insertions=insertions[:_MOST_CONFUSIONS],
        signers=_worst_groups(answers, lambda answer: answer.signer, _MOST_SIGNERS),
        classes=_worst_groups(answers if is_isolated else [], lambda answer: answer.label, _MOST_CLASSES),
    )
