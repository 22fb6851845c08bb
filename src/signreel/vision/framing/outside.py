"""Tell whether a view, which is the stored region of the picture, leaves out some of the signing.

The evidence is the hands that were seen, and the motion. A length "in faces" is a multiple of the face box's long side.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from signreel.vision.boxes import Box, Size, centre, contains, long_side, union, whole_frame
from signreel.vision.framing.activity import ARM_SPEED
from signreel.vision.framing.arms import Hand
from signreel.vision.landmarks.points import ARMS
from signreel.vision.motion import Motion

# These lengths are in faces, from the centre of the face.
_FOLDED_ARMS_DROP = 2.0  # lower down, a hand that is above the waist may still be at rest
_HANGING_ARMS_TOP = 2.6  # no waist is higher than this
_HANGING_ARMS_BOTTOM = 7
_HANGING_ARMS_HALF_WIDTH = 2.5

_ARM_WIDTH_FACES = 0.5
_ARM_SHARE_OF_FASTEST = 0.25  # replaces `ARM_SPEED` when the maps are relative to each frame's fastest speed
_RESIDUAL_SHAKE_FACTOR = 2  # removing the camera's movement leaves errors of up to this many times its speed
# A gesture has at least this much motion, in face areas times seconds. A short sign has about 0.5, and strong camera
# shake has under 0.1.
_LEAST_GESTURE = 0.15


def leaves_out(box: Box, hands: Sequence[Hand], frame_size: Size, most_share: float = 0) -> bool:
    """Return whether the middle of either arm's hand is outside `box` in more than `most_share` of its frames.

    A hand outside the frame does not count, since no view could hold it.
    """
    for arm in ARMS:
        middles = [centre(hand.box) for hand in hands if hand.arm == arm]
        in_frame = [middle for middle in middles if contains(whole_frame(frame_size), middle)]
        outside_count = sum(not contains(box, middle) for middle in in_frame)
        if outside_count > most_share * len(in_frame):
            return True
    return False


def signing_space(hands: Sequence[Hand], face: Box | None) -> Box | None:
    """Return the box of the face and the raised `hands`, or None if no hand is high enough to be surely signing.

    The hands were looked for wherever motion reached furthest, so what moves beyond this box is not the signer's.
    """
    if not face:
        return None
    folded_arms_y = centre(face)[1] + _FOLDED_ARMS_DROP * long_side(face)
    if not any(centre(hand.box)[1] < folded_arms_y for hand in hands):
        return None
    return union(face, *(hand.box for hand in hands))


def share_outside(box: Box, motion: Motion, face: Box | None, region: Box) -> float:
    """Return the share of the arm-like motion in `region` that `box` leaves out, from 0 to 1.

    The result is 0 if less than one gesture is left out. Arms that hang below the `face` do not count.
    """
    if union(box, region) == tuple(box):
        return 0.0
    face_side = long_side(face) if face else motion.assumed_face_side
    cells = motion.cells(region)
    amounts = np.zeros(motion.shape, np.float32)  # the unit is a face's area for a second
    amounts[cells] = _seconds_of_arm_motion(motion, face, face_side)[cells] * motion.cell_area / face_side**2
    if face:
        amounts[motion.cells(_hanging_arms(face))] = 0
    total = float(amounts.sum())
    outside = total - float(amounts[motion.cells(box)].sum())
    return outside / total if outside > _LEAST_GESTURE else 0.0


def _hanging_arms(face: Box) -> Box:
    """Return the box below the waist of the person with this face, in which their arms hang."""
    x, y = centre(face)
    side = long_side(face)
    half_width = _HANGING_ARMS_HALF_WIDTH * side
    return x - half_width, y + _HANGING_ARMS_TOP * side, x + half_width, y + _HANGING_ARMS_BOTTOM * side


def _seconds_of_arm_motion(motion: Motion, face: Box | None, face_side: float) -> np.ndarray:
    """Return an (h, w) map of the seconds for which each cell shows something as broad and as fast as an arm.

    Removing the camera's movement leaves some shake behind, on near objects and along straight edges. So the speed
    threshold rises with the camera's speed. It also rises with the head's speed, which reveals the shake when the
    camera's movement is unknown.
    """
    cell_width, _ = motion.cell_size
    arm_cells = max(round(_ARM_WIDTH_FACES * face_side / cell_width), 1)
    arm_square = np.ones((arm_cells, arm_cells), np.uint8)
    arm_speed = ARM_SPEED * face_side / motion.frame_rate if motion.in_pixels else _ARM_SHARE_OF_FASTEST
    frame_counts = np.zeros(motion.shape, np.float32)
    for frame in range(len(motion.maps)):
        speeds = motion.at(frame)
        on_head = speeds[motion.cells(face)] if face else np.empty(0)
        head_speed = float(np.median(on_head)) if on_head.size else 0
        is_fast = speeds > arm_speed + head_speed + _RESIDUAL_SHAKE_FACTOR * motion.camera_speed_near(frame)
        frame_counts += cv2.morphologyEx(is_fast.astype(np.uint8), cv2.MORPH_OPEN, arm_square, borderValue=(0,))
    return frame_counts / motion.frame_rate
