"""Choose which of the shortlisted pairs to compare, join the copies into groups, and say which of them are spare."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from signreel.auditing.record import Group
from signreel.auditing.shortlist import Pair
from signreel.sets.shards import Entry
from signreel.vision.boxes import long_side

_LEAST_ROUND_PAIRS = 1000
_FIRST_ROUND_PAIRS_PER_CLIP = 0.05
_LEAST_YIELD = 0.005  # the share of a round's pairs that must match for there to be another round
_USUAL_FACE_SHARE = 0.2  # of the short side of a picture


class Match(NamedTuple):
    """Two clips, by their positions, that show the same footage."""

    first: int
    second: int
    is_whole: bool  # whether neither has much that the other lacks
    is_certain: bool  # False if only landmarks say so


def confirmed(pairs: Iterable[Pair], clip_count: int, compare: Callable[[list[Pair]], list[Match]]) -> list[Match]:
    """Have `compare` judge the `pairs`, which come best first, and return enough matches to join each group.

    In a large set nearly every clip has a near miss, and comparing them all would take several times as long as the
    rest of an audit. So they are compared in rounds, each twice as large as the last, until one finds next to nothing.
    """
    matches: list[Match] = []
    whole_copies = DisjointSet(range(clip_count))
    waiting = (pair for pair in pairs if not whole_copies.connected(pair.first, pair.second))
    round_size = max(_LEAST_ROUND_PAIRS, round(_FIRST_ROUND_PAIRS_PER_CLIP * clip_count))
    while round_pairs := list(islice(waiting, round_size)):
        found = compare(round_pairs)
        matches += found
        if len(found) < _LEAST_YIELD * len(round_pairs):
            break
        for match in found:
            if match.is_whole:
                whole_copies.merge(match.first, match.second)
        round_size *= 2
    return matches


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


def _is_test(clip: Entry) -> bool:
    """Say whether a clip is in a split for testing, such as `test` or `public_test`."""
    return "test" in clip.split


def _detail(clip: Entry) -> float:
    """Return how much of the signer a copy shows. The face's size is the better guide, since a border adds pixels."""
    side = long_side(clip.face_box) if clip.face_box else min(clip.width, clip.height) * _USUAL_FACE_SHARE
    return clip.num_frames * side


class Copies:
    """Knows which clips are certainly copies of each other. `seconds` has the length of every clip."""

    def __init__(self, matches: Iterable[Match], seconds: Sequence[float]) -> None:
        certain = [match for match in matches if match.is_certain]
        # A clip's footage is known by the position of one of its whole copies.
        self._footage = _joined((match for match in certain if match.is_whole), _joined(certain))
        self._seconds = seconds
        self._overlapping: defaultdict[int, list[int]] = defaultdict(list)
        for match in certain:
            if not match.is_whole:
                first = self._footage[match.first]
                second = self._footage[match.second]
                self._overlapping[first].append(second)
                self._overlapping[second].append(first)

    def spare(self, clips: Sequence[Entry], dropped: Collection[int]) -> list[int]:
        """Return the clips that can go, since a copy of each stays. Those that are `dropped` already count as gone.

        A test clip never goes. Nor does a clip that only a chain of partial overlaps joins to one that stays, as with
        the windows of a long recording, since it shows other footage.
        """
        candidates = [position for position in self._footage if position not in dropped]
        candidates.sort(key=lambda position: self._keeping_order(position, clips[position]))
        kept = set()  # the footage of the clips that stay
        covered = set()  # that, and all that overlaps it
        spare = []
        for position in candidates:
            footage = self._footage[position]
            if footage in covered and not _is_test(clips[position]):
                spare.append(position)
            elif footage not in kept:
                kept.add(footage)
                covered.update([footage, *self._overlapping[footage]])
        return sorted(spare)

    def _keeping_order(self, position: int, clip: Entry) -> tuple[bool, bool, bool, float, float, int]:
        """Return a key that sorts first the copy which is most worth keeping: a held-out one, or else the fullest."""
        seconds = self._seconds[self._footage[position]]
        return not _is_test(clip), clip.split == "train", not clip.label, -seconds, -_detail(clip), position
