"""The body under a face, in a few frames of a clip: for the stages that cannot afford to track it through all."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from signreel.vision.boxes import Box, as_box, centre, contains, grown, long_side
from signreel.vision.landmarks.networks import BodyNetwork, Found, Region, body_below
from signreel.vision.landmarks.points import NOSE
from signreel.vision.landmarks.tracking import carries, shoulder_width
from signreel.vision.tubes import Tube

_SHOULDERS_FACES = (1.1, 4)  # a child's or a turned body's, and the broadest; a fist's "body" is seldom between


class Picture(Protocol):
    def rgb(self) -> np.ndarray: ...


class BodyFinder:
    """Finds the body under one person's face, in any order of frames."""

    def __init__(self, network: BodyNetwork) -> None:
        self._network = network
        self._region = np.array(body_below((-0.5, -0.5, 0.5, 0.5)))  # in faces, from the centre of the face

    def __call__(self, rgb: np.ndarray, face: Box) -> Found | None:
        side = long_side(face)
        scale, origin = np.array([side, side, side, 1]), np.array([*centre(face), 0, 0])
        body = self._network.body(rgb, Region(*self._region * scale + origin))
        if not body or not (contains(grown(face, 1.5), tuple(body.points[NOSE, :2])) or carries(body.points, face)):
            return None
        if not _SHOULDERS_FACES[0] < shoulder_width(body.points) / side < _SHOULDERS_FACES[1]:
            return None
        self._region = (np.array(body.region) - origin) / scale
        return body


class Poses:
    """Each is (33, 4): x, y and z in the frame's pixels, and the visibility."""

    def __init__(self, network: BodyNetwork, frames: Mapping[int, Picture], tube: Tube) -> None:
        self._find, self._frames, self.tube = BodyFinder(network), frames, tube
        self.face_side = long_side(tube.mean_box)
        self.at_hand = np.array(list(frames))  # the frames that can be measured
        self._measured: dict[int, np.ndarray | None] = {}

    @property
    def bodies(self) -> list[np.ndarray]:
        """All that have been found."""
        return [body for body in self._measured.values() if body is not None]

    def nearest(self, index: float) -> int:
        return int(self.at_hand[np.abs(self.at_hand - index).argmin()])

    def at(self, index: int) -> np.ndarray | None:
        if index not in self._measured:
            body = self._find(self._frames[index].rgb(), as_box(self.tube.boxes_at(np.array([index]))[0]))
            self._measured[index] = body.points[:, :4] if body else None
        return self._measured[index]

    def has_body(self) -> bool:
        seen, shares = self.tube.frames, (0.5, 0.2, 0.8)
        return any(self.at(self.nearest(seen[int(share * len(seen))])) is not None for share in shares)
