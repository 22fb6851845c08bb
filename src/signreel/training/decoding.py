"""From CTC's (steps, classes) log probabilities to a sequence."""

import math
from collections import defaultdict
from collections.abc import Callable
from itertools import groupby

import numpy as np

BLANK = 0

Prefix = tuple[int, ...]
# For a prefix, what each class adds to its score when it comes next. BLANK's entry is for the end of the sequence.
PrefixScorer = Callable[[Prefix], np.ndarray]

_MOST_CANDIDATES = 32  # of a thousand glosses, no others stand a chance at one step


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
