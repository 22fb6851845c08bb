"""Decode a CTC model's (steps, classes) log probabilities into tokens, each given as its class number."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from torch.nn import functional

from signreel.training.vocabulary import BLANK

Prefix = tuple[int, ...]
# A scorer returns what each class adds to a prefix's score when it comes next. BLANK's entry is for ending there.
PrefixScorer = Callable[[Prefix], np.ndarray]

_MOST_CANDIDATES = 32  # at each step, only this many of the likeliest classes are tried; the rest have no real chance


def greedy(log_probs: np.ndarray) -> list[int]:
    """Take the likeliest class at each step, merge the repeats, and drop the blanks."""
    likeliest = log_probs.argmax(axis=1).tolist()
    return [number for number, _ in groupby(likeliest) if number != BLANK]


def _log_add(first: float, second: float) -> float:
    """Return the log of the sum of two probabilities that are given as logs. NumPy's is slower on single numbers."""
    high, low = (first, second) if first > second else (second, first)
    if low == -math.inf:
        return high
    return high + math.log1p(math.exp(low - high))


@dataclass(slots=True)
class _PrefixScore:
    """A prefix's log probability is kept in two parts, by how its alignments end."""

    ending_in_blank: float = -math.inf
    ending_in_token: float = -math.inf

    def total(self) -> float:
        return _log_add(self.ending_in_blank, self.ending_in_token)

    def add_ending_in_token(self, log_prob: float) -> None:
        self.ending_in_token = _log_add(self.ending_in_token, log_prob)


_Beam = dict[Prefix, _PrefixScore]


def _advance(beam: _Beam, step: np.ndarray, scorer: PrefixScorer | None) -> _Beam:
    """Return the prefixes of `beam`, extended by one time step. `step` has each class's log probability."""
    log_probs = step.tolist()
    likeliest = np.argsort(-step, kind="stable")[:_MOST_CANDIDATES].tolist()
    candidates = [number for number in likeliest if number != BLANK]
    advanced: _Beam = defaultdict(_PrefixScore)
    for prefix, score in beam.items():
        total = score.total()
        last = prefix[-1] if prefix else None
        advanced[prefix].ending_in_blank = total + log_probs[BLANK]
        if last is not None:
            advanced[prefix].add_ending_in_token(score.ending_in_token + log_probs[last])
        bonuses = scorer(prefix).tolist() if scorer else None
        for number in candidates:
            start = score.ending_in_blank if number == last else total  # a token can repeat only after a blank
            bonus = bonuses[number] if bonuses else 0
            advanced[*prefix, number].add_ending_in_token(start + log_probs[number] + bonus)
    return advanced


def beam_search(log_probs: np.ndarray, width: int, scorer: PrefixScorer | None = None) -> list[int]:
    """Return the best tokens that a prefix search finds, in which a hypothesis's score sums all its alignments."""
    beam: _Beam = {(): _PrefixScore(ending_in_blank=0.0)}
    for step in log_probs:
        best_first = sorted(_advance(beam, step, scorer).items(), key=lambda entry: -entry[1].total())
        beam = dict(best_first[:width])

    def final_score(prefix: Prefix) -> float:
        return beam[prefix].total() + (scorer(prefix)[BLANK] if scorer else 0)

    return list(max(beam, key=final_score))


def confidence_in(log_probs: np.ndarray, numbers: Sequence[int]) -> float:
    """Return the probability of exactly the tokens `numbers`, over all their alignments, as a geometric mean per token.

    The whole probability would favour short answers, and so those that have missed a token.
    """
    steps = torch.from_numpy(log_probs).double()[:, None]
    targets = torch.tensor([numbers], dtype=torch.long)
    loss = functional.ctc_loss(steps, targets, [len(log_probs)], [len(numbers)], BLANK, reduction="mean")
    return min(math.exp(-float(loss)), 1.0)  # rounding can take a certainty just past 1


def likeliest_classes(log_probs: np.ndarray, count: int) -> list[int]:
    """Return the `count` likeliest classes in order, from a classifier's (1, classes) log probabilities."""
    ranked = np.argsort(-log_probs[0], kind="stable")
    return ranked[ranked != BLANK][:count].tolist()


def token_places(log_probs: np.ndarray, numbers: Sequence[int]) -> list[float]:
    """Return the likeliest time of each token in `numbers`, keeping their order, as a fraction of the clip's length."""
    # Going forwards, find each token's best total at each step, with the earlier tokens at earlier steps.
    totals = []
    best_before = np.zeros(len(log_probs))
    for number in numbers:
        total = best_before + log_probs[:, number]
        totals.append(total)
        best_before = np.append(-np.inf, np.maximum.accumulate(total)[:-1])
    # Going backwards, put each token at its best step before the next token's.
    steps = []
    step = len(log_probs)
    for total in reversed(totals):
        step = int(total[: max(step, 1)].argmax())
        steps.append(step)
    return [step / len(log_probs) for step in reversed(steps)]
