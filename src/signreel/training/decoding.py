"""From labels to CTC's classes, and from its (steps, classes) log probabilities back to text."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby, pairwise

import numpy as np

from signreel.scoring.metrics import letters, words

BLANK = 0

Prefix = tuple[int, ...]
# For a prefix, what each class adds to its score when it comes next. BLANK's entry is for the end of the sequence.
PrefixScorer = Callable[[Prefix], np.ndarray]

_MOST_CANDIDATES = 32  # of a thousand glosses, no others stand a chance at one step


class Vocabulary:
    """Letters or glosses, numbered from 1."""

    def __init__(self, tokens: Sequence[str], *, is_letters: bool) -> None:
        self.tokens, self._split, self._glue = list(tokens), letters if is_letters else words, "" if is_letters else " "
        self._numbers = {token: number for number, token in enumerate(tokens, start=BLANK + 1)}

    @classmethod
    def of(cls, labels: Sequence[str], *, is_letters: bool) -> "Vocabulary":
        split = letters if is_letters else words
        return cls(sorted({token for label in labels for token in split(label)}), is_letters=is_letters)

    @property
    def classes(self) -> int:
        return len(self.tokens) + 1

    def numbers(self, label: str) -> list[int]:
        return [self._numbers[token] for token in self._split(label)]

    def text(self, numbers: Sequence[int]) -> str:
        return " ".join(self._glue.join(self.tokens[number - 1] for number in numbers).split())

    def steps_needed(self, label: str) -> int:
        """CTC needs a step for each token, and a blank between two that are the same."""
        tokens = self._split(label)
        return len(tokens) + sum(first == second for first, second in pairwise(tokens))


def greedy(log_probs: np.ndarray) -> list[int]:
    return [number for number, _ in groupby(log_probs.argmax(axis=1).tolist()) if number != BLANK]


def _add(first: float, second: float) -> float:
    high, low = (first, second) if first > second else (second, first)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


def beam_search(log_probs: np.ndarray, width: int, scorer: PrefixScorer | None = None) -> list[int]:
    """Prefix search: a hypothesis's score sums all its alignments."""
    beam: dict[Prefix, list[float]] = {(): [0.0, -math.inf]}  # ending in a blank, and in its last token
    for step in log_probs:
        chances, candidates = step.tolist(), np.argsort(-step, kind="stable")[:_MOST_CANDIDATES].tolist()
        grown: defaultdict[Prefix, list[float]] = defaultdict(lambda: [-math.inf, -math.inf])
        for prefix, (blank, token) in beam.items():
            total, same, bonuses = _add(blank, token), grown[prefix], scorer(prefix).tolist() if scorer else None
            same[0] = total + chances[BLANK]
            if prefix:
                same[1] = _add(same[1], token + chances[prefix[-1]])
            for number in candidates:
                if number != BLANK:
                    score = (blank if prefix[-1:] == (number,) else total) + chances[number]
                    longer = grown[*prefix, number]
                    longer[1] = _add(longer[1], score + (bonuses[number] if bonuses else 0))
        beam = dict(sorted(grown.items(), key=lambda entry: -_add(*entry[1]))[:width])
    return list(max(beam, key=lambda prefix: _add(*beam[prefix]) + (scorer(prefix)[BLANK] if scorer else 0)))
