"""The body network's mask of the signer, in a few frames each second.

It is coarse, but it knows what a person is: it has no holes, and takes in neither shadows nor furniture.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from signreel.vision.boxes import Box, Size, as_box, centre, extent, long_side
from signreel.vision.landmarks.networks import BodyNetwork, Found
from signreel.vision.landmarks.points import ELBOWS, HIPS, KNEES, NOSE, SHOULDERS, WRISTS
from signreel.vision.landmarks.poses import BodyFinder

TRUNK, LIMB, SURE = 255, 254, 250  # the levels of a drawn silhouette; up to SURE, they are the mask's chance

STRIDE, _SHORT_STRIDE = 15, 2
_TRUNK_INSET = 0.15  # of the way to its middle: clear of the gap between an arm and the waist
_HEAD_FACES, _HAIR_FACES, _RIM_FACES = 0.33, 0.2, 0.06  # radii, and the depth of a mask's unsure rim
_CROWN_FACES = 0.65  # above the centre of the face
_ANKLES = (27, 28)
# Each has its radius, in faces.
_BONES = [(SHOULDERS, ELBOWS, 0.2), (ELBOWS, WRISTS, 0.1), (HIPS, KNEES, 0.3), (KNEES, _ANKLES, 0.15)]


@dataclass(frozen=True)
class Silhouette:
    body: Found
    face: Box

    def drawn(self, box: Box, size: Size) -> np.ndarray:
        """The part of the frame in `box`, as uint8 of that size. The middles of the trunk and limbs are marked."""
        assert self.body.mask
        chances, region = self.body.mask
        zoom = np.divide(size, extent(box))
        to_picture = (region.to_frame(len(chances)) - np.array([[0, 0, box[0]], [0, 0, box[1]]])) * zoom[:, None]
        levels = cv2.warpAffine(cv2.convertScaleAbs(chances, alpha=SURE), to_picture, size)
        points, face_side = (self.body.points[:, :2] - box[:2]) * zoom, long_side(self.face) * zoom.min()
        core, trunk = np.zeros_like(levels), points[[*SHOULDERS, *HIPS[::-1]]]
        trunk += _TRUNK_INSET * (trunk.mean(axis=0) - trunk) * (1, 0)
        corners = np.rint(points).astype(int).tolist()
        for starts, ends, radius in _BONES:
            for start, end in zip(starts, ends, strict=True):
                if end in KNEES or self.body.points[end, 3] > 0.5:  # knees are seldom seen, and stay put
                    cv2.line(core, corners[start], corners[end], (LIMB,), max(round(2 * radius * face_side), 1))
        cv2.fillConvexPoly(core, np.rint(trunk).astype(np.int32), (TRUNK,))
        cv2.circle(core, corners[NOSE], round(_HEAD_FACES * face_side), (TRUNK,), cv2.FILLED)
        crown = np.rint((np.array(centre(self.face)) - (0, _CROWN_FACES * long_side(self.face)) - box[:2]) * zoom)
        cv2.circle(core, crown.astype(int).tolist(), round(_HAIR_FACES * face_side), (LIMB,), cv2.FILLED)
        rim = np.ones((2 * round(_RIM_FACES * face_side) + 1,) * 2, np.uint8)
        return np.where(cv2.erode(levels, rim) > 0.9 * SURE, np.maximum(levels, core), levels)


class Silhouettes:
    """It is shown each frame in turn, and measures every few."""

    def __init__(self, network: BodyNetwork, faces: np.ndarray | None) -> None:
        """`faces` are the signer's (T, 4), if there is one."""
        self._find, self.faces = BodyFinder(network), faces
        self.found: dict[int, Silhouette] = {}  # until whoever checks the mattes takes them out

    def see(self, index: int, rgb: np.ndarray, *, now: bool = False, often: bool = False) -> Silhouette | None:
        """Return the frame's silhouette, if it is due for one or has been given one, and a body was found."""
        is_due = now or index % (_SHORT_STRIDE if often else STRIDE) == 0
        if self.faces is not None and is_due and index not in self.found:
            face = as_box(self.faces[index])
            if body := self._find(rgb, face):
                self.found[index] = Silhouette(body, face)
        return self.found.get(index)
