"""Join a recording's sightings into appearances, each of which is one person in one shot.

A track is the sightings of one face in consecutive probes. The transitions in that person's picture part it into
appearances.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from signreel.segmenting.sightings import PROBE_SECONDS, SAME_FACE_OVERLAP, Observations, Sighting, Transition
from signreel.vision.boxes import Box, overlaps

_LONGEST_LOSS_SECONDS = 1.1  # a track goes on if its person is seen again within this time
_NEAR_SECONDS = 2 * PROBE_SECONDS  # an appearance reaches to a transition that is this close to its outermost sighting


@dataclass(frozen=True)
class Appearance:
    """One person, from `start` until just before `end`, with no cut or dissolve in their picture."""

    start: float
    end: float
    sightings: list[Sighting]

    def sightings_in(self, start: float, end: float) -> list[Sighting]:
        """Return the sightings in a span, together with the one before it and the one after it."""
        first = bisect_left(self.sightings, start, key=_seconds_of)
        last = bisect_right(self.sightings, end, key=_seconds_of)
        return self.sightings[max(first - 1, 0) : last + 1]


def _seconds_of(sighting: Sighting) -> float:
    return sighting.seconds


def is_same_face(first: Box, second: Box) -> bool:
    """Say whether two faces are in about the same place, and of about the same size."""
    return bool(overlaps(np.array(first), np.array(second)).item() > SAME_FACE_OVERLAP)


def find_appearances(observed: Sequence[Observations], seconds: float) -> list[Appearance]:
    """Return the appearances in a recording of this length, by their starts. The `observed` spans may overlap."""
    sightings = sorted((sighting for span in observed for sighting in span.sightings), key=_seconds_of)
    transitions = sorted((change for span in observed for change in span.transitions), key=lambda change: change.start)
    appearances: list[Appearance] = []
    for track in _tracks(sightings):
        appearances += _parted(track, _transitions_of(track, transitions), seconds)
    return sorted(appearances, key=lambda appearance: (appearance.start, appearance.sightings[0].face))


def _distinct(sightings: Iterator[Sighting]) -> list[Sighting]:
    """Return the sightings of one probe, without those that a second span has repeated."""
    distinct: list[Sighting] = []
    for sighting in sightings:
        if not any(is_same_face(sighting.face, other.face) for other in distinct):
            distinct.append(sighting)
    return distinct


def _tracks(sightings: list[Sighting]) -> list[list[Sighting]]:
    """Link sightings, which are in time order, to the track whose last face each overlaps most."""
    tracks: list[list[Sighting]] = []
    live: list[list[Sighting]] = []
    for seconds, in_probe in groupby(sightings, key=_seconds_of):
        live = [track for track in live if seconds - track[-1].seconds < _LONGEST_LOSS_SECONDS]
        for sighting in _distinct(in_probe):
            free = [track for track in live if track[-1].seconds < seconds]
            ious = overlaps(np.array(sighting.face), np.array([track[-1].face for track in free]))[0]
            if ious.max(initial=0) > SAME_FACE_OVERLAP:
                free[ious.argmax()].append(sighting)
            else:
                tracks.append([sighting])
                live.append(tracks[-1])
    return tracks


def _transitions_of(track: list[Sighting], transitions: list[Transition]) -> list[tuple[float, float]]:
    """Return the spans of the transitions in a track's own picture, in order. Those that overlap are joined."""
    reach = _NEAR_SECONDS + _LONGEST_LOSS_SECONDS
    first = bisect_left(transitions, track[0].seconds - reach, key=lambda change: change.start)
    last = bisect_right(transitions, track[-1].seconds + reach, key=lambda change: change.start)
    spans: list[tuple[float, float]] = []
    for change in transitions[first:last]:
        after = bisect_left(track, change.start, key=_seconds_of)
        neighbours = track[max(after - 1, 0) : after + 1]
        if not any(is_same_face(change.face, sighting.face) for sighting in neighbours):
            continue
        if spans and change.start <= spans[-1][1]:
            spans[-1] = spans[-1][0], max(spans[-1][1], change.end)
        else:
            spans.append((change.start, change.end))
    return spans


def _parted(track: list[Sighting], transitions: list[tuple[float, float]], seconds: float) -> Iterator[Appearance]:
    """Yield a track's appearances, in a recording that lasts `seconds`."""
    starts = [0.0, *(max(end, 0) for _, end in transitions)]
    ends = [*(min(start, seconds) for start, _ in transitions), seconds]
    for shot_start, shot_end in zip(starts, ends, strict=True):
        first = bisect_left(track, shot_start, key=_seconds_of)
        stop = bisect_left(track, shot_end, key=_seconds_of)
        sightings = track[first:stop]
        if not sightings:
            continue
        # Someone who vanishes with no transition that was found may be gone at any time after their last sighting.
        start = shot_start if sightings[0].seconds - shot_start < _NEAR_SECONDS else sightings[0].seconds
        end = shot_end if shot_end - sightings[-1].seconds < _NEAR_SECONDS else sightings[-1].seconds
        if start < end:
            yield Appearance(start, end, sightings)
