"""Deal out whole groups of clips to splits, so that each split comes as near to its share of the clips as it can.

This is the arithmetic behind `splits.py`. Here a group is only a key and a size, which is its number of clips.
"""

import math
from collections.abc import Iterable, Mapping
from itertools import combinations, product

import numpy as np

_MOST_GROUPS_FOR_EXHAUSTIVE_SEARCH = 10
# An empty split costs this factor times the squared number of clips, which is more than missing the targets can cost.
_EMPTY_SPLIT_COST_FACTOR = 4


def join_overlapping(
    sizes: Mapping[str, int], overlapping: list[tuple[str, str]], shares: Mapping[str, float]
) -> dict[str, str]:
    """Join the `overlapping` pairs of groups, which share footage, so that they are dealt together.

    Return each group's leader, which is the lowest key among the groups that it was joined with. Joining every pair may
    leave fewer leaders than there are splits. In that case, groups are joined only while their union fits in the
    smallest split, and neighbouring unions may still share footage where they meet.
    """
    leaders = _join(sizes, overlapping, most_clips=math.inf, fewest_leaders=1)
    if len(set(leaders.values())) >= len(shares):
        return leaders
    smallest_split = min(shares.values()) * sum(sizes.values())
    return _join(sizes, overlapping, most_clips=smallest_split, fewest_leaders=len(shares))


def _join(
    sizes: Mapping[str, int], pairs: Iterable[tuple[str, str]], *, most_clips: float, fewest_leaders: int
) -> dict[str, str]:
    """Join each pair of groups in turn, by union-find, unless that would break a limit. Return each group's leader."""
    leaders = {key: key for key in sizes}
    joint_sizes = dict(sizes)

    def leader_of(key: str) -> str:
        while leaders[key] != key:
            leaders[key] = leaders[leaders[key]]
            key = leaders[key]
        return key

    for pair in pairs:
        first, second = sorted(map(leader_of, pair))
        if first == second or len(joint_sizes) <= fewest_leaders:
            continue
        if joint_sizes[first] + joint_sizes[second] <= most_clips:
            leaders[second] = first
            joint_sizes[first] += joint_sizes.pop(second)
    return {key: leader_of(key) for key in sizes}


def deal(sizes: Mapping[str, int], shares: Mapping[str, float], fixed: Mapping[str, str]) -> dict[str, str]:
    """Return a split for each group in `sizes`, except the `fixed` groups, whose splits are already decided.

    The `shares` of the splits sum to 1. Groups are taken in the order of their keys, which are hashes, so that neither
    large nor small groups are favoured for the test split.
    """
    splits = list(shares)
    targets = np.array(list(shares.values())) * sum(sizes.values())
    fixed_counts = np.zeros(len(splits), int)
    for key, split in fixed.items():
        fixed_counts[splits.index(split)] += sizes.get(key, 0)

    free_keys = sorted(sizes.keys() - fixed.keys())
    free_sizes = np.array([sizes[key] for key in free_keys], int)
    if len(free_keys) <= _MOST_GROUPS_FOR_EXHAUSTIVE_SEARCH:
        split_numbers = _search_exhaustively(free_sizes, fixed_counts, targets)
    else:
        split_numbers = _search_greedily(free_sizes, fixed_counts, targets)
    return {key: splits[number] for key, number in zip(free_keys, split_numbers.tolist(), strict=True)}


def _cost(counts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return how far the splits' `counts` of clips are from their `targets`. An empty split costs more than any miss.

    `counts` has the shape (..., splits), and `targets` has the shape (splits,).
    """
    squared_miss = ((counts - targets) ** 2).sum(axis=-1)
    empty_splits = (counts == 0).sum(axis=-1)
    return squared_miss + empty_splits * _EMPTY_SPLIT_COST_FACTOR * targets.sum() ** 2


def _search_exhaustively(sizes: np.ndarray, fixed_counts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Try every way to deal groups with these `sizes`, and return each group's split number in the best way."""
    split_count = len(targets)
    ways = np.array(list(product(range(split_count), repeat=len(sizes))), int)  # (ways, groups)
    memberships = np.eye(split_count, dtype=int)[ways]  # (ways, groups, splits)
    counts = fixed_counts + sizes @ memberships  # (ways, splits)
    return ways[_cost(counts, targets).argmin()]


def _search_greedily(sizes: np.ndarray, fixed_counts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return a split number for each group, by a heuristic for when there are too many to try every way.

    The groups are laid end to end, and that line is cut in proportion to the clips each split needs. Then groups are
    exchanged between the splits for as long as that helps.
    """
    lacking = np.maximum(targets - fixed_counts, 0)
    cuts = np.cumsum(lacking) / lacking.sum()
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    split_numbers = np.searchsorted(cuts, middles)
    counts = fixed_counts + np.bincount(split_numbers, weights=sizes, minlength=len(targets)).astype(int)
    while _exchange_groups(split_numbers, sizes, counts, targets):
        pass
    return split_numbers


def _exchange_groups(split_numbers: np.ndarray, sizes: np.ndarray, counts: np.ndarray, targets: np.ndarray) -> bool:
    """Move one group or swap two, if that brings `counts` nearer to `targets`, and say whether it did.

    `split_numbers` has each group's split, and `counts` has each split's number of clips. Both are updated in place.
    """
    for first, second in combinations(range(len(targets)), 2):
        # A size of 0 stands for no group, so that a move is a swap with nothing.
        first_sizes = np.unique(np.append(sizes[split_numbers == first], 0))
        second_sizes = np.unique(np.append(sizes[split_numbers == second], 0))
        one_clip_moved = np.zeros(len(targets), int)
        one_clip_moved[first] = -1
        one_clip_moved[second] = 1
        clips_moved = np.subtract.outer(first_sizes, second_sizes)
        costs = _cost(counts + clips_moved[..., None] * one_clip_moved, targets)
        if costs.min() < _cost(counts, targets):
            row, column = np.unravel_index(costs.argmin(), costs.shape)
            leaving_first = np.flatnonzero((split_numbers == first) & (sizes == first_sizes[row]))[:1]
            leaving_second = np.flatnonzero((split_numbers == second) & (sizes == second_sizes[column]))[:1]
            split_numbers[leaving_first] = second
            split_numbers[leaving_second] = first
            counts += clips_moved[row, column] * one_clip_moved
            return True
    return False
