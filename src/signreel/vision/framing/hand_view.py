"""Place the `hand` view, which stores only a square of the picture around the signing hand.

The palm detector's boxes are linked into tubes, each of which follows one hand through the clip. The most active tube
is the signing hand's, and the square is put around its path.
"""

from dataclasses import replace

import numpy as np

from signreel.vision.boxes import (
    Box,
    areas,
    around,
    as_box,
    centre,
    grown,
    long_side,
    on_pixels,
    overlaps,
    shared_areas,
)
from signreel.vision.framing.arms import hands_of
from signreel.vision.landmarks.poses import Poses
from signreel.vision.motion import Motion
from signreel.vision.tubes import Detections, Tube, link

_LINK_GROWTH = 2.5  # boxes are grown by this for linking, since a hand may move its own width between detections
_LINK_OVERLAP = 0.1
_STILL_ACTIVITY = 1e-3  # is added for each detection, so that among still hands the one seen most often wins
# A hand's activity is weighted by a Gaussian of its distance below the face, with this sigma in face sides. A hand that
# is far below the face is resting, or is moving to or from rest.
_SIGNING_HEIGHT_SIGMA = 1.5
# The box of a hand's path runs from the first quantile of its top left corners to the second of its bottom right ones.
_PATH_QUANTILES = 0.15, 0.85


def with_missed_hands(detections: Detections, poses: Poses) -> Detections:
    """Return the palm detector's boxes, and add the raised hands that it missed but the body network found.

    The detector often misses a fist. Only every second frame of `detections` is checked.
    """
    face_side = poses.face_side
    completed = dict(detections)
    every_second_frame = list(detections)[::2]
    for frame in np.intersect1d(every_second_frame, poses.at_hand).tolist():
        body = poses.at(frame)
        if body is None:
            continue
        for hand in hands_of(body, face_side):
            if hand.is_raised and not overlaps(np.array(hand.box), detections[frame]).any():
                completed[frame] = np.vstack([completed[frame], around(centre(hand.box), face_side, face_side)])
    return completed


def signing_hand(detections: Detections, motion: Motion, face: Box | None) -> Tube | None:
    """Return the tube of the hand that moves most, or None if no hand was detected.

    Motion near the `face` counts most.
    """

    def activity(frame: int, hand: Box) -> float:
        speeds = motion.at(frame)[motion.cells(hand)]
        mean_speed = speeds.mean() if speeds.size else 0
        faces_below = max(centre(hand)[1] - centre(face)[1], 0) / long_side(face) if face else 0
        height_weight = np.exp(-((faces_below / _SIGNING_HEIGHT_SIGMA) ** 2) / 2)
        # With the square root, fingerspelling that lasts all through a clip outweighs one swing of the other arm.
        return float(np.sqrt(mean_speed) + _STILL_ACTIVITY) * height_weight

    def total_activity(tube: Tube) -> float:
        return sum(activity(frame, as_box(hand)) for frame, hand in zip(tube.frames, tube.boxes, strict=True))

    grown_detections = {frame: _all_grown(boxes, _LINK_GROWTH) for frame, boxes in detections.items()}
    grown_tubes = link(grown_detections, _LINK_OVERLAP)
    tubes = [replace(tube, boxes=_all_grown(tube.boxes, 1 / _LINK_GROWTH)) for tube in grown_tubes]
    return max(tubes, key=total_activity, default=None)


def _all_grown(boxes: np.ndarray, factor: float) -> np.ndarray:
    """Return (N, 4) boxes, each grown about its own middle."""
    return np.reshape([grown(as_box(box), factor) for box in boxes], (-1, 4))


def frame_hand(boxes: np.ndarray, scale: float) -> Box:
    """Return a square whose side is `scale` times the median side of a hand's (N, 4) boxes.

    It is widened if need be to hold most of the hand's path.
    """
    low_quantile, high_quantile = _PATH_QUANTILES
    top_left = np.quantile(boxes[:, :2], low_quantile, axis=0)
    bottom_right = np.quantile(boxes[:, 2:], high_quantile, axis=0)
    x, y = (top_left + bottom_right) / 2
    path_side = (bottom_right - top_left).max()
    hand_side = float(np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1)))
    side = max(scale * hand_side, path_side)
    return on_pixels(around((x, y), side, side))


def against_hands(box: Box, hands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each of the (N, 4) true boxes of a hand, its IoU with `box` and the share of it outside `box`."""
    ious = overlaps(np.array(box), hands)[0]
    missed_shares = 1 - shared_areas(np.array(box), hands) / areas(hands)
    return ious, missed_shares
