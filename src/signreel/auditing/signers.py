"""Group clips by their signers' faces, and compare the groups with the signers that the sets name.

The grouping is average linkage: the two groups whose faces are nearest on average are joined, again and again, until
none are near enough. The average is the root mean square of the distances. It follows from each group's mean and
spread, so no table of the distances between all clips is needed. Outliers then join a group from a little further off.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from usearch.index import Index

from signreel.wording import counted, folded

# One signer on two days can be 0.41 apart, and two signers in one room only 0.48. dlib's usual 0.6 is far too loose.
_SAME_PERSON_DISTANCE = 0.43

# An outlier is a lone clip, or a group with at most this share of the clips of the group that it joins. It is more
# often a poor picture than a new person. Making it a signer could put one person in two splits, and joining it cannot.
_MOST_SHARE_OF_OUTLIER = 0.1
_OUTLIER_DISTANCE = 0.48

_NEIGHBOURS = 10  # in each round, a group is compared with this many of the groups that are nearest to it
_SEARCH_WIDTH = 32  # the index weighs this many candidates; a neighbour that it misses may be found in the next round

# A signer looks like a second person only if that group has this many of their clips, and this share of them.
_LEAST_CLIPS_OF_SECOND_PERSON = 2
_LEAST_SHARE_OF_SECOND_PERSON = 0.1


class _Groups:
    """These are groups of embeddings while they are being joined. A group is known by one member, its leader."""

    def __init__(self, embeddings: np.ndarray) -> None:
        # These three have a row for each embedding, but only a leader's row is kept up to date.
        self.means = embeddings.astype(np.float32)
        self.variances = [0.0] * len(embeddings)  # the members' mean squared distance from their mean
        self.sizes = [1] * len(embeddings)
        self._parents = list(range(len(embeddings)))

    def leaders(self) -> list[int]:
        """Return the leader of every group, in ascending order."""
        return [member for member, parent in enumerate(self._parents) if member == parent]

    def leader_of(self, member: int) -> int:
        """Return the leader of the group that an embedding is in."""
        while self._parents[member] != member:
            member = self._parents[member]
        return member

    def distance(self, first: int, second: int) -> float:
        """Return the root mean square of the distances from the members of one group to those of another."""
        gap = self.means[first] - self.means[second]
        return (float(gap @ gap) + self.variances[first] + self.variances[second]) ** 0.5

    def has_outlier(self, first: int, second: int) -> bool:
        """Return whether the smaller of two groups is small enough to be an outlier of the larger."""
        smaller, larger = sorted([self.sizes[first], self.sizes[second]])
        return smaller <= max(1, _MOST_SHARE_OF_OUTLIER * larger)

    def join(self, first: int, second: int) -> None:
        """Make two groups one. The leader of the larger leads it, which keeps the chains of parents short."""
        larger, smaller = (first, second) if self.sizes[first] >= self.sizes[second] else (second, first)
        self.sizes[larger] += self.sizes[smaller]
        share = self.sizes[smaller] / self.sizes[larger]
        gap = self.means[smaller] - self.means[larger]
        variance_within = (1 - share) * self.variances[larger] + share * self.variances[smaller]
        variance_between = share * (1 - share) * float(gap @ gap)
        self.variances[larger] = variance_within + variance_between
        self.means[larger] += share * gap
        self._parents[smaller] = larger


def group_faces(embeddings: Sequence[np.ndarray | None]) -> list[int | None]:
    """Return the group of each clip, or None if it has no embedding. Groups are numbered from 0 as they first occur."""
    positions = [position for position, embedding in enumerate(embeddings) if embedding is not None]
    groups = _Groups(np.array([embeddings[position] for position in positions]))
    for reach in (_SAME_PERSON_DISTANCE, _OUTLIER_DISTANCE):  # an outlier is known only once the groups are whole
        while _join_neighbours(groups, reach):
            pass

    numbers_by_leader: dict[int, int] = {}
    numbers: list[int | None] = [None] * len(embeddings)
    for member, position in enumerate(positions):
        numbers[position] = numbers_by_leader.setdefault(groups.leader_of(member), len(numbers_by_leader))
    return numbers


def _join_neighbours(groups: _Groups, reach: float) -> bool:
    """Join the neighbouring groups that may be joined, up to the distance `reach`, and return whether there were any.

    The nearest are joined first. A grown group has new neighbours, so this must be repeated until it joins none.
    """
    queue = [(groups.distance(first, second), first, second) for first, second in _neighbours(groups)]
    heapq.heapify(queue)
    has_joined = False
    while queue and queue[0][0] <= reach:
        queued_distance, first_member, second_member = heapq.heappop(queue)
        first = groups.leader_of(first_member)
        second = groups.leader_of(second_member)
        if first == second:
            continue
        distance = groups.distance(first, second)
        if distance > queued_distance:  # one of the two has grown since they were queued
            heapq.heappush(queue, (distance, first, second))
        elif distance <= _SAME_PERSON_DISTANCE or groups.has_outlier(first, second):
            groups.join(first, second)
            has_joined = True
    return has_joined


def _neighbours(groups: _Groups) -> set[tuple[int, int]]:
    """Return the pairs of leaders in which one group's mean is among the nearest to the other's."""
    leaders = groups.leaders()
    if len(leaders) < 2:
        return set()
    index = Index(
        ndim=groups.means.shape[1],
        metric="l2sq",
        dtype="f32",
        expansion_add=_SEARCH_WIDTH,
        expansion_search=_SEARCH_WIDTH,
    )
    index.add(np.array(leaders), groups.means[leaders], threads=1)  # more threads would build another index each time
    pairs = set()
    for leader in leaders:
        for neighbour in index.search(groups.means[leader], _NEIGHBOURS, threads=1).keys.tolist():
            if neighbour != leader:
                pairs.add((min(leader, neighbour), max(leader, neighbour)))
    return pairs


@dataclass(frozen=True)
class SignerJudgement:
    """A judgement says how the groups of faces agree with the signers' names. Clips are known by their positions."""

    group_names: dict[int, str]  # a different name for every group: its known signer's, or a made-up one
    proposed: dict[int, str]  # the signer of each clip that has a face but names no signer
    alike: list[list[str]]  # named signers who look like one person
    divided: dict[str, list[int]]  # each named signer who looks like several people, with their groups, largest first
    strays: list[int]  # the named clips that lie outside their signer's main group
    notes: list[str]  # what could not be judged, as lines for the summary


def judge_signers(
    signers: Sequence[str | None],
    groups: Sequence[int | None],
    *,
    is_reserved: Callable[[str], bool] = lambda name: False,
) -> SignerJudgement:
    """Compare each clip's named signer, if it has one, with its group from `group_faces`.

    No name is made up for which `is_reserved` is true, such as that of a signer who has withdrawn from the set.
    """
    names = _with_one_spelling(signers)
    groups_by_name: dict[str, Counter[int]] = defaultdict(Counter)
    names_by_group: dict[int, Counter[str]] = {group: Counter() for group in groups if group is not None}
    for name, group in zip(names, groups, strict=True):
        if name is not None and group is not None:
            groups_by_name[name][group] += 1
            names_by_group[group][name] += 1
    main_groups = {name: _main_group(counts, names_by_group) for name, counts in groups_by_name.items()}

    taken = {folded(name) for name in names if name is not None}

    def is_free(name: str) -> bool:
        return folded(name) not in taken and not is_reserved(name)

    shown = _signers_shown(names_by_group, main_groups, is_free)
    proposed = {}
    strays = []
    for position, (name, group) in enumerate(zip(names, groups, strict=True)):
        if group is None:
            continue
        if name is None:
            proposed[position] = shown[group]
        elif group != main_groups[name]:
            strays.append(position)
    return SignerJudgement(
        group_names=_distinct_names(shown, main_groups, is_free),
        proposed=proposed,
        alike=_alike(main_groups),
        divided=_divided(groups_by_name),
        strays=strays,
        notes=_notes(names, groups),
    )


def _with_one_spelling(signers: Sequence[str | None]) -> list[str | None]:
    """Return each clip's signer as that name was first spelled, or None if the name is missing or blank."""
    spellings: dict[str, str | None] = {"": None}
    return [spellings.setdefault(folded(signer or ""), signer) for signer in signers]


def _main_group(counts: Counter[int], names_by_group: Mapping[int, Counter[str]]) -> int:
    """Return the group with most of a signer's clips, or of several such the one with the fewest of other signers'."""
    return max(counts, key=lambda group: (counts[group], -names_by_group[group].total()))


def _signers_shown(
    names_by_group: Mapping[int, Counter[str]], main_groups: Mapping[str, int], is_free: Callable[[str], bool]
) -> dict[int, str]:
    """Return the signer whom each group shows. It is a made-up name if none of the group's clips names one.

    A signer whose main group it is comes before one who has only strays in it, however many those are.
    """
    made_up_names = filter(is_free, (f"signer-{number:02d}" for number in itertools.count(1)))
    shown = {}
    for group, counts in names_by_group.items():
        commonest_first = [name for name, _ in counts.most_common()]
        at_home = [name for name in commonest_first if main_groups[name] == group]
        candidates = at_home or commonest_first
        shown[group] = candidates[0] if candidates else next(made_up_names)
    return shown


def _distinct_names(
    shown: Mapping[int, str], main_groups: Mapping[str, int], is_free: Callable[[str], bool]
) -> dict[int, str]:
    """Return a name for each group. A signer's groups other than the main one are numbered, as in "amy (2)"."""
    numbers: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(2))
    group_names = {}
    for group, name in shown.items():
        if main_groups.get(name, group) == group:
            group_names[group] = name
        else:
            group_names[group] = next(filter(is_free, (f"{name} ({number})" for number in numbers[name])))
    return group_names


def _alike(main_groups: Mapping[str, int]) -> list[list[str]]:
    """Return each list of signers who share a main group."""
    names_by_main_group = defaultdict(list)
    for name, group in main_groups.items():
        names_by_main_group[group].append(name)
    return [names for names in names_by_main_group.values() if len(names) > 1]


def _divided(groups_by_name: Mapping[str, Counter[int]]) -> dict[str, list[int]]:
    """Return the groups of each signer who has more than a few clips in each of several."""
    divided = {}
    for name, counts in groups_by_name.items():
        least_clips = max(_LEAST_CLIPS_OF_SECOND_PERSON, _LEAST_SHARE_OF_SECOND_PERSON * counts.total())
        people = [group for group, count in counts.most_common() if count >= least_clips]
        if len(people) > 1:
            divided[name] = people
    return divided


def _notes(names: Sequence[str | None], groups: Sequence[int | None]) -> list[str]:
    """Return a note on the clips that are in no group, if there are any."""
    names_without_face = [name for name, group in zip(names, groups, strict=True) if group is None]
    if not names_without_face:
        return []
    note = f"no clear face was found in {counted(len(names_without_face), 'clip')}"
    unnamed = names_without_face.count(None)
    if unnamed:
        note += f", which leaves {unnamed:,} with no signer; name or drop those before using --splits"
    return [note]
