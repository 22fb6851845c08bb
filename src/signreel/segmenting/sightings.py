"""These records hold what the workers see in a recording, and all that the launcher then goes by.

A probe is a frame in which bodies are measured, of which there are a few in each second. A sighting is one person in
one probe. A transition is a cut or a dissolve. Boxes are in the upright recording's pixels.
"""

import msgspec

from signreel.vision.boxes import Box, Size
from signreel.vision.hands import PROBES_PER_SECOND, SeenHand

PROBE_SECONDS = 1 / PROBES_PER_SECOND
MOTIONS_PER_PROBE = 3  # motion is measured this many times as often as bodies are
SAME_FACE_OVERLAP = 0.2  # two boxes with a greater IoU, in one probe or in the next, show one face


class Sighting(msgspec.Struct, array_like=True, gc=False):
    """One person, as they were seen in one probe."""

    seconds: float
    face: Box
    reach: Box  # around the upper body and the raised hands
    hand: SeenHand | None  # the one that looks most like signing, if either may be signing
    # How much faster than the head the faster hand moves, in faces a second, at even steps until the next probe.
    speeds: list[float]


class Transition(msgspec.Struct, array_like=True, gc=False):
    """A cut or a dissolve in the picture of the person with this face. A cut ends at its start."""

    start: float  # the time of the first frame that is not of the earlier shot
    end: float  # the time of the first frame of the later shot
    face: Box


class Observations(msgspec.Struct, array_like=True, tag=True, gc=False):
    """All that was seen in one span of a recording."""

    frame_size: Size
    sightings: list[Sighting]
    transitions: list[Transition]
