"""Choose the chain of zooms that a run uses, by following given ratios or by searching for them.

A zoom crops each clip closer, and its ratio is the new crop's side as a share of the side before. A round is one
training of the model on such crops. A path is the tuple of ratios in one chain of zooms. It identifies the round that
trains on that chain's crops, and the empty path is the first round, which has no zoom.
"""

from collections.abc import Sequence
from typing import Protocol

ZoomPath = tuple[float, ...]

_BEAM = 2  # at each depth, a search keeps this many of the best paths to zoom further


class Rounds(Protocol):
    """The operations on a run's rounds that a search needs."""

    def errors(self, path: ZoomPath) -> float:
        """Return the dev errors of the model for `path`, first training it on that path's crops if need be."""

    def crop(self, parent: ZoomPath, ratios: Sequence[float]) -> None:
        """Make the crops of the path `(*parent, ratio)` for each of `ratios`, unless they have been made."""

    def discard(self, path: ZoomPath) -> None:
        """Delete the crops of `path`."""


def most_trainings(choices: int, most_zooms: int) -> int:
    """Return the most trainings that a search can take, if each zoom has `choices` ratios to choose from."""
    parents = sum(min(choices**zooms, _BEAM) for zooms in range(most_zooms))
    return 1 + choices * parents


def follow(rounds: Rounds, ratios: Sequence[float]) -> ZoomPath:
    """Train with no zoom and then after each of `ratios`, and return the whole path. Only the last crops are kept."""
    path: ZoomPath = ()
    rounds.errors(path)  # asking for a round's errors is what trains it
    for ratio in ratios:
        rounds.crop(path, [ratio])
        rounds.errors((*path, ratio))
        rounds.discard(path)
        path = (*path, ratio)
    return path


def search(rounds: Rounds, choices: Sequence[float], most_zooms: int) -> ZoomPath:
    """Return the best path that a beam search finds, and keep its crops. Stop when a further zoom gains nothing."""
    best: ZoomPath = ()
    beam = [best]
    rounds.errors(best)
    for _ in range(most_zooms):
        leaders: list[ZoomPath] = []
        for parent in beam:
            rounds.crop(parent, choices)
            for ratio in choices:
                leaders.append((*parent, ratio))
                leaders.sort(key=rounds.errors)
                if len(leaders) > _BEAM:
                    rounds.discard(leaders.pop())
            if parent != best:
                rounds.discard(parent)
        if rounds.errors(leaders[0]) >= rounds.errors(best):
            break
        rounds.discard(best)
        best, beam = leaders[0], leaders
    return best
