"""Follow everyone in a recording from window to window, and note in each probe what their hands do.

The people are found, and their hands judged, by the code with which `prepare` chooses a clip's signer. A length "in
faces" is a multiple of the long side of the face's box.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from signreel.media.frames import Footage
from signreel.segmenting.sightings import PROBE_SECONDS, SAME_FACE_OVERLAP, Observations, Sighting, Transition
from signreel.segmenting.transitions import find_transitions
from signreel.segmenting.windows import ProbeReader, Window
from signreel.stages.signer_search import detect_whole, search_for_people
from signreel.vision.boxes import Box, as_box, below_face, contains, long_side, overlaps, union
from signreel.vision.detect import Detector
from signreel.vision.framing.arms import Hand, hands_of
from signreel.vision.hands import Person
from signreel.vision.landmarks.networks import HandNetworks
from signreel.vision.landmarks.points import NOSE
from signreel.vision.tubes import Tube

_SEARCH_STRIDE = 2  # faces are looked for in every second probe
# A hand's speed is taken from the fastest part of its box, which may be only the fingers. The head's is taken from the
# slower parts of the face, since a hand may be in front of the rest.
_HAND_QUANTILE = 0.9
_HEAD_QUANTILE = 0.25


@dataclass(frozen=True)
class _Probe:
    """One probe, with the people who have been seen in it so far."""

    window: Window
    number: int  # in its window
    bodies: list[tuple[Sighting, tuple[float, float]]]  # each with its nose, in the recording's pixels
    faces_tried: list[Box]  # a body has been looked for under each of these

    @property
    def zoom(self) -> float:
        """The recording's pixels for each of the probe's."""
        return self.window.frame_size[0] / self.window.motion.frame_size[0]

    @property
    def sightings(self) -> list[Sighting]:
        """One sighting for each person. A body is also found under a hand, or under the place of an earlier face."""
        faces = [sighting.face for sighting, _ in self.bodies]
        return [
            sighting
            for sighting, nose in self.bodies
            if contains(sighting.face, nose) or not any(contains(face, nose) for face in faces)
        ]

    def has_tried(self, face: Box) -> bool:
        return bool((overlaps(np.array(face), np.array(self.faces_tried)) > SAME_FACE_OVERLAP).any())


class Follower:
    """Finds the people in windows, and measures them."""

    def __init__(self, detector: Detector, networks: HandNetworks) -> None:
        self._detector = detector
        self._networks = networks

    def observe(self, windows: Iterable[Window]) -> Observations:
        """Return what is seen in these consecutive windows. There must be at least one, and two are held at a time."""
        sightings: list[Sighting] = []
        transitions: list[Transition] = []
        earlier: list[_Probe] = []
        oldest: Window | None = None
        for window in windows:
            later = self._search(window)
            self._extend(earlier + later)
            if earlier:
                seen = _sightings_in(earlier)
                sightings += seen
                transitions += find_transitions(seen, [oldest, earlier[0].window, window])
                oldest = earlier[0].window
            earlier = later
        seen = _sightings_in(earlier)
        sightings += seen
        transitions += find_transitions(seen, [oldest, earlier[0].window])
        return Observations(earlier[0].window.frame_size, sightings, transitions)

    def _search(self, window: Window) -> list[_Probe]:
        """Return the window's probes, with the people whom a search of this window alone finds."""
        detections = {}
        for number in range(0, len(window.probes), _SEARCH_STRIDE):
            detections[number] = detect_whole(window.probes[number], self._detector)
        footage = Footage(ProbeReader(window))
        probes = [_Probe(window, number, [], []) for number in range(len(window.probes))]
        for person in search_for_people(footage, window.motion, detections, self._detector, self._networks):
            for number in person.poses.tube.span.tolist():
                _measure(person, probes[number])
        return probes

    def _extend(self, probes: list[_Probe]) -> None:
        """Follow each body onwards, and then backwards, into the probes where the search did not find its face.

        The search misses someone who is there for only a small part of a window, or who turns away.
        """
        for in_order in (probes, probes[::-1]):
            for probe, following in pairwise(in_order):
                for sighting in probe.sightings:
                    self._look_under(as_box(np.divide(sighting.face, probe.zoom)), following)

    def _look_under(self, face: Box, probe: _Probe) -> None:
        """Measure whoever has their face at this place in a probe, unless that has been tried already."""
        if probe.has_tried(face):
            return
        window = probe.window
        tube = Tube(np.array([probe.number]), np.array([face]))
        _measure(Person(self._networks, dict(enumerate(window.probes)), window.motion, tube), probe)


def _sightings_in(probes: list[_Probe]) -> list[Sighting]:
    return [sighting for probe in probes for sighting in probe.sightings]


def _measure(person: Person, probe: _Probe) -> None:
    """Add a person to a probe's sightings if their body is found there."""
    face = person.poses.tube.box_at(probe.number)
    probe.faces_tried.append(face)
    body = person.poses.at(probe.number)
    if body is None:
        return
    hands = hands_of(body, long_side(face))
    raised_hands = [hand.box for hand in hands if hand.is_raised]
    reach = union(below_face(face, drop=1.2, width=3.6, height=4.6), *raised_hands)
    sighting = Sighting(
        seconds=probe.window.probes[probe.number].seconds,
        face=as_box(np.multiply(face, probe.zoom)),
        reach=as_box(np.multiply(reach, probe.zoom)),
        hand=person.signing_hand(probe.number),
        speeds=_speeds_of(hands, face, probe),
    )
    nose_x, nose_y = body[NOSE, :2] * probe.zoom
    probe.bodies.append((sighting, (nose_x, nose_y)))


def _speeds_of(hands: list[Hand], face: Box, probe: _Probe) -> list[float]:
    """Return how much faster than the head the faster hand moves, in faces a second, until the next probe."""
    motion = probe.window.motion
    hand_cells = [motion.cells(hand.box) for hand in hands]
    excesses = []
    for speed_map in probe.window.finer_maps[probe.number]:
        speeds = speed_map.speeds()
        hand_speed = max((_quantile(speeds[cells], _HAND_QUANTILE) for cells in hand_cells), default=0)
        head_speed = _quantile(speeds[motion.cells(face)], _HEAD_QUANTILE)
        excesses.append(max(hand_speed - head_speed, 0) / PROBE_SECONDS / long_side(face))
    return excesses


def _quantile(speeds: np.ndarray, share: float) -> float:
    """Return the speed that this share of the speeds are below. For so few, `np.quantile` is ten times as slow."""
    return float(np.sort(speeds, axis=None)[int(share * speeds.size)]) if speeds.size else 0
