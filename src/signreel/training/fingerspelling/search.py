"""The search for zoom ratios. A path is the ratios of one chain of rounds."""

from collections.abc import Sequence
from typing import Protocol

BEAM = 2

ZoomPath = tuple[float, ...]


class Rounds(Protocol):
    def errors(self, path: ZoomPath) -> float:
        """On dev, after training on the path's crops."""

    def crop(self, parent: ZoomPath, ratios: Sequence[float]) -> None:
        """Make the crops of those of its children that need them."""

    def discard(self, path: ZoomPath) -> None:
        """Delete its crops."""


def most_trainings(choices: int, most_zooms: int) -> int:
    return 1 + choices * sum(min(choices**depth, BEAM) for depth in range(most_zooms))


def follow(rounds: Rounds, ratios: Sequence[float]) -> ZoomPath:
    path: ZoomPath = ()
    rounds.errors(path)
    for ratio in ratios:
        rounds.crop(path, [ratio])
        rounds.errors((*path, ratio))
        rounds.discard(path)
        path = (*path, ratio)
    return path


def search(rounds: Rounds, choices: Sequence[float], most_zooms: int) -> ZoomPath:
    """The best path found by a beam search that stops when a further zoom gains nothing. Its crops are kept."""
    best: ZoomPath = ()
    beam = [best]
    rounds.errors(best)
    for _ in range(most_zooms):
        leaders: list[ZoomPath] = []
        for parent in beam:
            rounds.crop(parent, choices)
            for ratio in choices:
                leaders = sorted([*leaders, (*parent, ratio)], key=rounds.errors)
                if len(leaders) > BEAM:
                    rounds.discard(leaders.pop())
            if parent != best:
                rounds.discard(parent)
        if rounds.errors(leaders[0]) >= rounds.errors(best):
            break
        rounds.discard(best)
        best, beam = leaders[0], leaders
    return best
