"""Choose the chain of zooms that a run uses, by following given ratios or by searching for them.

A path is the ratios of one chain of zooms, and names the round that trains on that chain's crops.
"""

from collections.abc import Sequence
from typing import Protocol

ZoomPath = tuple[float, ...]

_BEAM = 2  # a search zooms further on this many paths of each length


class Rounds(Protocol):
    """A search asks these things of a run's rounds."""

    def errors(self, path: ZoomPath) -> float:
        """Return the errors on dev of a model that is trained on the crops of `path`, training it if need be."""

    def crop(self, parent: ZoomPath, ratios: Sequence[float]) -> None:
        """Make the crops of `parent` followed by each of `ratios`, unless they have been made."""

    def discard(self, path: ZoomPath) -> None:
        """Delete the crops of `path`."""


def most_trainings(choices: int, most_zooms: int) -> int:
    """Return the most trainings that a search can take, with so many `choices` of ratio for each zoom."""
    parents = sum(min(choices**zooms, _BEAM) for zooms in range(most_zooms))
    return 1 + choices * parents


def follow(rounds: Rounds, ratios: Sequence[float]) -> ZoomPath:
    """Train with no zoom and then after each of `ratios`, and return their path. Only its last crops are kept."""
    path: ZoomPath = ()
    rounds.errors(path)
    for ratio in ratios:
        rounds.crop(path, [ratio])
        rounds.errors((*path, ratio))
        rounds.discard(path)
        path = (*path, ratio)
    return path


def search(rounds: Rounds, choices: Sequence[float], most_zooms: int) -> ZoomPath:
    """Return the best path of a beam search, which stops when a further zoom gains nothing. Its crops are kept."""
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
