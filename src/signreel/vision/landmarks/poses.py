"""Measure the body under a face in a few frames of a clip, for when tracking it in every frame would cost too much.

A tube is the boxes of one face through a clip. A length "in faces" is a multiple of the long side of the face's box.
"""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from signreel.vision.boxes import Box, centre, contains, grown, long_side
from signreel.vision.landmarks.body import carries, shoulder_width
from signreel.vision.landmarks.networks import BodyNetwork, Found, body_below
from signreel.vision.landmarks.points import NOSE, VISIBILITY
from signreel.vision.landmarks.regions import Region
from signreel.vision.tubes import Tube

# A body's shoulder width must lie between these limits, in faces. When a fist is mistaken for a face, the "body" that
# the network finds under it seldom has such a width.
_NARROWEST_SHOULDERS = 1.1  # as of a child, or of someone who has turned aside
_BROADEST_SHOULDERS = 4
_NOSE_BOX_FACES = 1.5  # the side of the box around a face in which its body's nose may be
_UNIT_FACE = (-0.5, -0.5, 0.5, 0.5)
_TRIED_SHARES = 0.5, 0.2, 0.8  # the places along a tube at which a body is looked for, in this order


class Picture(Protocol):
    """A picture is a frame that is converted to RGB only when that is asked for."""

    def rgb(self) -> np.ndarray: ...


class BodyFinder:
    """A finder looks for the body under one person's face, in frames that may come in any order.

    It remembers where the body last was in relation to the face, and looks there the next time.
    """

    def __init__(self, network: BodyNetwork) -> None:
        self._network = network
        self._relative_region = np.array(body_below(_UNIT_FACE))  # a `Region` in faces, from the centre of the face

    def find(self, rgb: np.ndarray, face: Box) -> Found | None:
        """Return the body under `face` in a frame, or None if the network sees none that fits that face."""
        face_side = long_side(face)
        scale = np.array([face_side, face_side, face_side, 1])
        origin = np.array([*centre(face), 0, 0])
        body = self._network.body(rgb, Region(*self._relative_region * scale + origin))
        if body is None or not _fits_face(body.points, face):
            return None
        self._relative_region = (np.array(body.region) - origin) / scale
        return body


def _fits_face(body: np.ndarray, face: Box) -> bool:
    """Return whether a body has the place and the size to be that of a `face` in the same frame."""
    is_in_place = contains(grown(face, _NOSE_BOX_FACES), tuple(body[NOSE, :2])) or carries(body, face)
    return is_in_place and _NARROWEST_SHOULDERS < shoulder_width(body) / long_side(face) < _BROADEST_SHOULDERS


class Poses:
    """One person's body in the frames of a clip. Each frame is measured when it is first asked for, and then cached.

    A body is (33, 4): x, y and z in original pixels, and the visibility.
    """

    def __init__(self, network: BodyNetwork, frames: Mapping[int, Picture], tube: Tube) -> None:
        """Take the `frames` that can be measured, by their numbers. In a long clip those are only some."""
        self.tube = tube
        self.face_side = tube.side
        self.at_hand = np.array(list(frames))  # the numbers of the frames that can be measured
        self._frames = frames
        self._finder = BodyFinder(network)
        self._measured: dict[int, np.ndarray | None] = {}

    @property
    def bodies(self) -> list[np.ndarray]:
        """The bodies that have been found so far."""
        return [body for body in self._measured.values() if body is not None]

    def nearest(self, frame: float) -> int:
        """Return the number of the measurable frame that is nearest to this one."""
        return int(self.at_hand[np.abs(self.at_hand - frame).argmin()])

    def at(self, frame: int) -> np.ndarray | None:
        """Return the body in one of the measurable frames, or None if none is found there."""
        if frame not in self._measured:
            body = self._finder.find(self._frames[frame].rgb(), self.tube.box_at(frame))
            self._measured[frame] = body.points[:, : VISIBILITY + 1] if body else None
        return self._measured[frame]

    def has_body(self) -> bool:
        """Return whether a body is found under the face in any of a few frames."""
        for share in _TRIED_SHARES:
            frame = self.tube.frames[int(share * len(self.tube.frames))]
            if self.at(self.nearest(frame)) is not None:
                return True
        return False
