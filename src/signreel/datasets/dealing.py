"""Deal whole groups of clips into splits, so that each split comes as near to its share of the clips as it can.

This is the arithmetic behind `splits.py`. Here a group is only a key and a size, which is its number of clips.
"""

import math
from collections.abc import Iterable, Mapping
from itertools import combinations, product

import numpy as np

_MOST_GROUPS_TRIED_EVERY_WAY = 10
_EMPTY_SPLIT_PENALTY = 4  # times the square of all the clips, which is more than any miss of the targets can cost


def join_overlapping(
    sizes: Mapping[str, int], overlapping: list[tuple[str, str]], shares: Mapping[str, float]
) -> dict[str, str]:
    """Join the `overlapping` pairs of groups, so that they are dealt together. Return each group's leader.

    A leader is the lowest key among groups that were joined. If too few leaders would be left to fill the splits, the
    groups are joined only into stretches that fit the smallest split, which overlap at their ends alone.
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
    """Return a split for each group in `sizes`, but for the `fixed` groups, whose splits are given.

    The `shares` of the splits sum to 1. Groups are taken in the order of their keys, which are hashes, so that a
    group's size plays no part in who is tested on.
    """
    splits = list(shares)
    targets = np.array(list(shares.values())) * sum(sizes.values())
    fixed_counts = np.zeros(len(splits), int)
    for key, split in fixed.items():
        fixed_counts[splits.index(split)] += sizes.get(key, 0)

    free_keys = sorted(sizes.keys() - fixed.keys())
    free_sizes = np.array([sizes[key] for key in free_keys], int)
    if len(free_keys) <= _MOST_GROUPS_TRIED_EVERY_WAY:
        places = _best_places(free_sizes, fixed_counts, targets)
    else:
        places = _good_places(free_sizes, fixed_counts, targets)
    return {key: splits[place] for key, place in zip(free_keys, places.tolist(), strict=True)}


def _cost(counts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Say how badly (..., splits) counts of clips miss the (splits,) targets. An empty split is worse than any miss."""
    squared_miss = ((counts - targets) ** 2).sum(axis=-1)
    empty_splits = (counts == 0).sum(axis=-1)
    return squared_miss + empty_splits * _EMPTY_SPLIT_PENALTY * targets.sum() ** 2


def _best_places(sizes: np.ndarray, fixed_counts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Try every way to deal groups of these (groups,) sizes, and return each group's split number in the best way."""
    split_count = len(targets)
    ways = np.array(list(product(range(split_count), repeat=len(sizes))), int)  # (ways, groups)
    memberships = np.eye(split_count, dtype=int)[ways]  # (ways, groups, splits)
    counts = fixed_counts + sizes @ memberships  # (ways, splits)
    return ways[_cost(counts, targets).argmin()]


def _good_places(sizes: np.ndarray, fixed_counts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return a split number for each of many groups of these (groups,) sizes.

    The groups are laid end to end, and that line is cut in proportion to what each split lacks. Then groups are
    exchanged between the splits for as long as that helps.
    """
    lacking = np.maximum(targets - fixed_counts, 0)
    cuts = np.cumsum(lacking) / lacking.sum()
    middles = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    places = np.searchsorted(cuts, middles)
    counts = fixed_counts + np.bincount(places, weights=sizes, minlength=len(targets)).astype(int)
    while _exchange_groups(places, sizes, counts, targets):
        pass
    return places


def _exchange_groups(places: np.ndarray, sizes: np.ndarray, counts: np.ndarray, targets: np.ndarray) -> bool:
    """Move one group or swap two, if that brings `counts` nearer to `targets`, and say whether it did.

    Both `places`, which has each group's split number, and `counts`, which has each split's clips, are updated.
    """
    for first, second in combinations(range(len(targets)), 2):
        # A size of 0 stands for no group, so that a move is a swap with nothing.
        first_sizes = np.unique(np.append(sizes[places == first], 0))
        second_sizes = np.unique(np.append(sizes[places == second], 0))
        one_clip_moved = np.zeros(len(targets), int)
        one_clip_moved[first] = -1
        one_clip_moved[second] = 1
        clips_moved = np.subtract.outer(first_sizes, second_sizes)
        costs = _cost(counts + clips_moved[..., None] * one_clip_moved, targets)
        if costs.min() < _cost(counts, targets):
            row, column = np.unravel_index(costs.argmin(), costs.shape)
            leaving_first = np.flatnonzero((places == first) & (sizes == first_sizes[row]))[:1]
            leaving_second = np.flatnonzero((places == second) & (sizes == second_sizes[column]))[:1]
            places[leaving_first] = second
            places[leaving_second] = first
            counts += clips_moved[row, column] * one_clip_moved
            return True
    return False
