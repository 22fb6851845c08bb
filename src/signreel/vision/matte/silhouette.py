"""A silhouette is the body network's mask of the signer, together with their skeleton.

It is coarse, and is measured in only a few frames each second. But it always has a person's shape: it has no holes, and
includes neither shadows nor furniture.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from signreel.vision.boxes import Box, Size, as_box, centre, extent, long_side
from signreel.vision.landmarks.networks import BodyMask, BodyNetwork
from signreel.vision.landmarks.points import ANKLES, ELBOWS, HIPS, KNEES, NOSE, SHOULDERS, VISIBILITY, WRISTS
from signreel.vision.landmarks.poses import BodyFinder
from signreel.vision.matte.masks import radius_in_pixels, square

# These are the levels of a drawn silhouette. Levels from 0 to SURE stand for the mask's probabilities from 0 to 1, and
# higher levels mark the skeleton.
SURE = 250
NEARLY_SURE = 0.9 * SURE
ON_LIMB = 254  # along the middle of an arm or a leg, or on the crown of the head
ON_TRUNK = 255  # in the middle of the trunk or the head

STRIDE = 15  # frames from one silhouette to the next
_SHORT_STRIDE = 2  # replaces STRIDE when silhouettes are asked for `often`

# The trunk's corners are moved sideways by this share of the way to its middle, to keep the trunk clear of the gap
# between an arm and the waist.
_TRUNK_INSET = 0.15
# These lengths, and the radii of the bones, are multiples of the long side of the face.
_HEAD_RADIUS = 0.33
_CROWN_RADIUS = 0.2
_CROWN_HEIGHT = 0.65  # above the centre of the face
_UNSURE_RIM = 0.06  # the skeleton is not drawn this near to the mask's outline
# Each entry describes a left and a right bone: their two start points, their two end points, and their radius.
_BONES = [(SHOULDERS, ELBOWS, 0.2), (ELBOWS, WRISTS, 0.1), (HIPS, KNEES, 0.3), (KNEES, ANKLES, 0.15)]


@dataclass(frozen=True)
class Silhouette:
    """The signer's silhouette in one frame. Its coordinates are pixels of the original video."""

    mask: BodyMask
    body: np.ndarray  # the body network's points
    face: Box

    def drawn(self, box: Box, size: Size) -> np.ndarray:
        """Draw the part of the silhouette in `box` as a uint8 picture of `size`, in the levels from 0 to ON_TRUNK."""
        zoom = np.divide(size, extent(box))
        mask_to_frame = self.mask.region.to_frame(len(self.mask.chances))
        box_offset = np.array([[0, 0, box[0]], [0, 0, box[1]]])
        mask_to_picture = (mask_to_frame - box_offset) * zoom[:, None]
        levels = cv2.warpAffine(cv2.convertScaleAbs(self.mask.chances, alpha=SURE), mask_to_picture, size)

        face_side = long_side(self.face) * zoom.min()
        points = (self.body[:, :2] - box[:2]) * zoom
        face_x, face_y = centre(self.face)
        crown = (np.array([face_x, face_y - _CROWN_HEIGHT * long_side(self.face)]) - box[:2]) * zoom
        skeleton = np.zeros_like(levels)
        self._draw_limbs(skeleton, points, face_side)
        _draw_trunk(skeleton, points)
        cv2.circle(skeleton, _pixel(points[NOSE]), round(_HEAD_RADIUS * face_side), (ON_TRUNK,), cv2.FILLED)
        cv2.circle(skeleton, _pixel(crown), round(_CROWN_RADIUS * face_side), (ON_LIMB,), cv2.FILLED)

        is_well_inside = cv2.erode(levels, square(round(_UNSURE_RIM * face_side))) > NEARLY_SURE
        return np.where(is_well_inside, np.maximum(levels, skeleton), levels)

    def _draw_limbs(self, picture: np.ndarray, points: np.ndarray, face_side: float) -> None:
        """Draw each bone whose far end is visible, given the body's (33, 2) `points` in the picture's pixels."""
        for starts, ends, radius in _BONES:
            thickness = radius_in_pixels(2 * radius, face_side)
            for start, end in zip(starts, ends, strict=True):
                if end in KNEES or self.body[end, VISIBILITY] > 0.5:  # knees are often hidden, but seldom move
                    cv2.line(picture, _pixel(points[start]), _pixel(points[end]), (ON_LIMB,), thickness)


def _pixel(point: np.ndarray) -> list[int]:
    """Round an (x, y) point for OpenCV's drawing functions."""
    return np.rint(point).astype(int).tolist()


def _draw_trunk(picture: np.ndarray, points: np.ndarray) -> None:
    """Fill the trunk between the shoulders and the hips, given the body's (33, 2) `points` in the picture's pixels."""
    corners = points[[*SHOULDERS, *reversed(HIPS)]]
    corners[:, 0] += _TRUNK_INSET * (corners.mean(axis=0) - corners)[:, 0]
    cv2.fillConvexPoly(picture, np.rint(corners).astype(np.int32), (ON_TRUNK,))


class Silhouettes:
    """Measures the signer's silhouette in some of the frames that are passed to `see`, and caches the results."""

    def __init__(self, network: BodyNetwork, faces: np.ndarray | None) -> None:
        """Take a network that gives masks, and the signer's (T, 4) `faces`, which are None if there is no signer."""
        self._finder = BodyFinder(network)
        self.faces = faces
        self.found: dict[int, Silhouette] = {}  # by frame number; the caller removes those that it is done with

    def see(self, frame: int, rgb: np.ndarray, *, now: bool = False, often: bool = False) -> Silhouette | None:
        """Return the silhouette in the frame of this number, or None if none is due or no body is found.

        A silhouette is normally due once in STRIDE frames. With `often` it is due in every second frame, and with `now`
        it is due in this frame regardless.
        """
        stride = _SHORT_STRIDE if often else STRIDE
        is_due = now or frame % stride == 0
        if self.faces is not None and is_due and frame not in self.found:
            face = as_box(self.faces[frame])
            body = self._finder.find(rgb, face)
            if body:
                assert body.mask, "the network was made without its mask"
                self.found[frame] = Silhouette(body.mask, body.points, face)
        return self.found.get(frame)
