"""Choose which of the shortlisted pairs to compare, join the copies into groups, and say which of them are spare."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from signreel.auditing.shortlist import Pair
from signreel.sets.folder import split_order
from signreel.sets.shards import Entry

# Two clips are compared unless this many separate chains of better pairs join them already. So the comparisons are at
# most this many for each clip, even if all the clips are alike.
_MOST_CHAINS = 2


class Match(NamedTuple):
    """Two clips, by their positions, that show the same footage."""

    first: int
    second: int
    is_whole: bool  # whether neither has much that the other lacks
    is_certain: bool  # False if only landmarks say so


class Group(NamedTuple):
    """The positions of some clips that matches join."""

    clips: list[int]
    is_certain: bool  # False unless the certain matches alone join them all


def worth_comparing(pairs: Iterable[Pair]) -> list[Pair]:
    """Return those of the `pairs`, which come best first, that may join clips which the better ones leave apart."""
    forests = [DisjointSet() for _ in range(_MOST_CHAINS)]
    chosen = []
    for pair in pairs:
        for forest in forests:
            forest.add(pair.first)
            forest.add(pair.second)
            if forest.merge(pair.first, pair.second):
                chosen.append(pair)
                break
    return chosen


def _joined(matches: Iterable[Match], clips: Iterable[int] = ()) -> DisjointSet:
    """Return the sets of clips that the matches join. Any of `clips` that they leave out is a set of its own."""
    joined = DisjointSet(clips)
    for match in matches:
        joined.add(match.first)
        joined.add(match.second)
        joined.merge(match.first, match.second)
    return joined


def groups_of(matches: Sequence[Match]) -> list[Group]:
    """Return the groups of duplicates, in the order of their first clips."""
    joined = _joined(matches)
    certainly_joined = _joined((match for match in matches if match.is_certain), joined)
    groups = []
    for clips in sorted(map(sorted, joined.subsets())):
        groups.append(Group(clips, is_certain=certainly_joined.subset_size(clips[0]) == len(clips)))
    return groups


def is_test(split: str) -> bool:
    """Say whether a split is for testing, as `test` and `public_test` are."""
    return "test" in split


def _keeping_order(clip: Entry) -> tuple[object, ...]:
    """Return a key that sorts first the copy which is most worth keeping. A held-out split keeps its clips."""
    is_held_out = clip.split != "train"
    seconds = round(clip.num_frames / (clip.frame_rate or 25), 1)
    pixels = clip.width * clip.height
    return not is_test(clip.split), not is_held_out, split_order(clip.split), not clip.label, -seconds, -pixels


def spare_copies(matches: Sequence[Match], clips: Sequence[Entry], dropped: Collection[int]) -> dict[int, int]:
    """Return each clip that can go, with the copy of it that stays. Those that are `dropped` already count as gone.

    A test clip never goes. Nor does a clip that is joined to the kept one only through a chain of partial overlaps, as
    the windows of a long recording are, since it shows other footage.
    """
    certain = [match for match in matches if match.is_certain]
    in_any = _joined(certain)
    whole_copies = _joined((match for match in certain if match.is_whole), in_any)
    overlapping: defaultdict[int, list[int]] = defaultdict(list)
    for match in certain:
        if not match.is_whole:
            first, second = whole_copies[match.first], whole_copies[match.second]
            overlapping[first].append(second)
            overlapping[second].append(first)

    kept: dict[int, int] = {}  # for each set of whole copies, a clip that stays and has at least half of its footage
    spare = {}
    for position in sorted(in_any, key=lambda position: (_keeping_order(clips[position]), position)):
        footage = whole_copies[position]
        if position in dropped:
            continue
        if footage in kept and not is_test(clips[position].split):
            spare[position] = kept[footage]
            continue
        for covered in (footage, *overlapping.pop(footage, [])):
            kept.setdefault(covered, position)
    return spare
