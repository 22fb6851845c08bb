"""Draw one frame's landmarks on a picture, as a skeleton."""

import cv2
import numpy as np

from signreel.vision.landmarks.points import LIMBS, PARTS, SHOULDERS, Landmarks

PART_COLOURS = {
    "body": (255, 255, 255),
    "left_hand": (255, 145, 0),
    "right_hand": (213, 0, 249),
    "face": (178, 235, 242),
}

_LEAST_VISIBILITY = 0.5
_FRACTION_BITS = 4  # OpenCV draws between pixels in fixed point, with this many bits after the point


def draw_skeleton(
    picture: np.ndarray, landmarks: Landmarks, index: int, zoom: float, corner: tuple[float, float] = (0, 0)
) -> None:
    """Draw the limbs of each part that was found in frame `index` on an (H, W, 3) uint8 RGB picture.

    `zoom` is the picture's pixels for each of the original's, and `corner` is where the original's top left corner is.
    """
    for part in PARTS:
        if not landmarks.found(part)[index]:
            continue
        is_there = ~np.isnan(landmarks[part][index, :, 0])
        limbs = [limb for limb in LIMBS[part] if is_there[limb[0]] and is_there[limb[1]]]
        if part == "body":
            # The body's points that are numbered before the shoulders are on the face. They are skipped, since the
            # part "face" draws it in more detail.
            is_visible = landmarks.visibility[index] > _LEAST_VISIBILITY
            limbs = [limb for limb in limbs if min(limb) >= min(SHOULDERS) and is_visible[list(limb)].all()]
        points = np.nan_to_num(landmarks[part][index, :, :2]) * zoom + corner
        fixed_points = np.rint(points * 2**_FRACTION_BITS).astype(np.int32)
        lines = [fixed_points[list(limb)] for limb in limbs]
        colour = PART_COLOURS[part]
        cv2.polylines(picture, lines, isClosed=False, color=colour, lineType=cv2.LINE_AA, shift=_FRACTION_BITS)
