"""Tell when a person signs during one appearance, and where a long passage of signing is best parted.

A stretch is a span in which the hands sign without a pause. A passage is one or more stretches with only short pauses
between them.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise

import numpy as np

from signreel.segmenting.appearances import Appearance
from signreel.segmenting.sightings import MOTIONS_PER_PROBE, PROBE_SECONDS, Sighting

Interval = tuple[float, float]  # a start and an end, in seconds

_LIVELY_SPEED = 0.35  # in faces a second; a raised hand that is slower than this is held still
_LONGEST_HOLD_SECONDS = 1.5  # a raised hand that is still for longer than this rests, as under a chin
_HOLD_AT_AN_END_SECONDS = 0.5  # this much of a longer hold may still be the end of a sign, or its start
_LONGEST_PAUSE_SECONDS = 0.8  # a longer pause ends a passage

# A bystander raises a hand now and then too, as to scratch their nose. So a short passage counts only if its person
# signs for some share of the time in which they appear around it.
_SURE_SECONDS = 3
_AROUND_SECONDS = 10
_LEAST_SHARE_AROUND = 0.15

_STEP_SECONDS = PROBE_SECONDS / MOTIONS_PER_PROBE
_FULL_SPEED = 2.0  # in faces a second; faster motion is no surer a sign of signing
_PARTING_COST = 0.05  # without this, every pause would part a passage
_TOO_SHORT_COST = 100


def joined(intervals: Iterable[Interval], longest_gap: float = 0) -> list[Interval]:
    """Return intervals, which must be in the order of their starts, with those joined that are close or overlap."""
    result: list[Interval] = []
    for start, end in intervals:
        if result and start - result[-1][1] <= longest_gap:
            result[-1] = result[-1][0], max(result[-1][1], end)
        else:
            result.append((start, end))
    return result


def seconds_within(intervals: Sequence[Interval], start: float, end: float) -> float:
    """Return how much of a span the intervals cover. They must be in order, and must not overlap."""
    first = bisect_right(intervals, start, key=lambda interval: interval[1])
    stop = bisect_left(intervals, end, key=lambda interval: interval[0])
    return sum(min(until, end) - max(since, start) for since, until in intervals[first:stop])


def _moves(sighting: Sighting) -> bool:
    """Say whether a hand moves. Only its own speed counts below the chest, where a neighbour's arm may pass by."""
    if sighting.hand and sighting.hand.height < 1:
        return sighting.hand.speed > _LIVELY_SPEED
    return max(sighting.speeds) > _LIVELY_SPEED


def _lively_times(sightings: list[Sighting]) -> set[float]:
    """Return the times of the sightings in which a hand moves or has just moved, as it has once it is raised."""
    times = {sighting.seconds for sighting in sightings if _moves(sighting)}
    return times | {later.seconds for earlier, later in pairwise(sightings) if earlier.seconds in times}


def find_stretches(appearance: Appearance) -> list[Interval]:
    """Return the stretches of an appearance. Each begins and ends halfway between a probe that signs and the next."""
    lively_times = _lively_times(appearance.sightings)
    stretches = []
    for is_raised, run in groupby(appearance.sightings, key=lambda sighting: sighting.hand is not None):
        raised = list(run) if is_raised else []
        lively = [(sighting.seconds, sighting.seconds) for sighting in raised if sighting.seconds in lively_times]
        for first, last in joined(lively, _LONGEST_HOLD_SECONDS + PROBE_SECONDS):
            start = max(first - _HOLD_AT_AN_END_SECONDS, raised[0].seconds) - PROBE_SECONDS / 2
            end = min(last + _HOLD_AT_AN_END_SECONDS, raised[-1].seconds) + PROBE_SECONDS / 2
            stretches.append((max(start, appearance.start), min(end, appearance.end)))
    return [(start, end) for start, end in joined(stretches, PROBE_SECONDS / 2) if start < end]


def find_passages(appearance: Appearance, stretches: list[Interval]) -> list[Interval]:
    """Return the passages that an appearance's `stretches` form, each with a small margin at both ends."""
    passages = []
    for start, end in joined(stretches, _LONGEST_PAUSE_SECONDS):
        since = max(start - _AROUND_SECONDS, appearance.start)
        until = min(end + _AROUND_SECONDS, appearance.end)
        share_around = seconds_within(stretches, since, until) / (until - since)
        if seconds_within(stretches, start, end) >= _SURE_SECONDS or share_around >= _LEAST_SHARE_AROUND:
            margin = PROBE_SECONDS / 2
            passages.append((max(start - margin, appearance.start), min(end + margin, appearance.end)))
    return passages


def _activity(sightings: list[Sighting], times: np.ndarray) -> np.ndarray:
    """Return how much goes on at each of the `times`, from 0 when the hands rest low to 2 when they move up high."""
    probe_times = [sighting.seconds for sighting in sightings]
    heights = [sighting.hand.height if sighting.hand else 0 for sighting in sightings]
    speed_times = []
    speeds = []
    for sighting in sightings:
        speed_times += [
            sighting.seconds + PROBE_SECONDS * at / len(sighting.speeds) for at in range(len(sighting.speeds))
        ]
        speeds += sighting.speeds
    movement = np.minimum(np.interp(times, speed_times, speeds) / _FULL_SPEED, 1)
    return np.interp(times, probe_times, heights) + movement


def part_at_pauses(appearance: Appearance, passage: Interval, shortest: float, longest: float) -> list[Interval]:
    """Part a passage into spans of at most `longest` seconds, at the quietest moments that allow it.

    A span is shorter than `shortest` only where nothing else is possible.
    """
    start, end = passage
    if end - start <= longest:
        return [passage]
    times = np.linspace(start, end, math.ceil((end - start) / min(_STEP_SECONDS, longest)) + 1)
    parting_costs = _activity(appearance.sightings_in(start, end), times) ** 2 + _PARTING_COST
    step = times[1] - times[0]
    most_steps = max(math.floor(longest / step), 1)

    # By dynamic programming, find the cheapest way to part the passage up to each time, and its last parting.
    costs = np.zeros(len(times))
    last_partings = np.zeros(len(times), int)
    for at in range(1, len(times)):
        earliest = max(at - most_steps, 0)
        is_too_short = times[at] - times[earliest:at] < shortest
        choices = costs[earliest:at] + _TOO_SHORT_COST * is_too_short
        last_partings[at] = earliest + choices.argmin()
        costs[at] = choices.min() + parting_costs[at]

    partings = [len(times) - 1]
    while partings[-1]:
        partings.append(int(last_partings[partings[-1]]))
    return list(pairwise(times[partings[::-1]].tolist()))
