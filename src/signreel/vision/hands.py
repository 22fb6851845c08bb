"""Which hand signs, the `hand` view's box, and how well any box holds a hand."""

from dataclasses import replace

import numpy as np

from signreel.vision.boxes import Box, around, as_box, centre, grown, long_side, on_pixels, overlaps
from signreel.vision.motion import Motion
from signreel.vision.tubes import Detections, Tube, link

_LINK_GROWTH = 2.5  # a hand may move its own width between two searched frames
_SIGNING_HEIGHT_FACES = 1.5  # below the face: lower down, a moving hand is more likely on its way or at rest


def _grown(boxes: np.ndarray, factor: float) -> np.ndarray:
    return np.reshape([grown(as_box(box), factor) for box in boxes], (-1, 4))


def signing_hand(detections: Detections, motion: Motion, face: Box | None) -> Tube | None:
    """The tube with the most motion in its boxes, of which that near the face counts most."""

    def activity(frame: int, box: np.ndarray) -> float:
        speeds = motion.at(frame)[motion.cells(as_box(box))]
        below = max(centre(as_box(box))[1] - centre(face)[1], 0) / long_side(face) if face else 0
        # The root lets fingers that spell all through a clip outweigh one swing of the other arm.
        return float(np.sqrt(speeds.mean() if speeds.size else 0) + 1e-3) * np.exp(
            -((below / _SIGNING_HEIGHT_FACES) ** 2) / 2
        )

    linked = link({frame: _grown(boxes, _LINK_GROWTH) for frame, boxes in detections.items()}, 0.1)
    tubes = (replace(tube, boxes=_grown(tube.boxes, 1 / _LINK_GROWTH)) for tube in linked)
    return max(tubes, key=lambda tube: sum(map(activity, tube.frames, tube.boxes)), default=None)


def frame_hand(boxes: np.ndarray, scale: float) -> Box:
    """A square of `scale` times the hand's (N, 4) boxes, widened if need be to hold most of its path."""
    (x0, y0), (x1, y1) = np.quantile(boxes[:, :2], 0.15, axis=0), np.quantile(boxes[:, 2:], 0.85, axis=0)
    side = max(scale * float(np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1))), x1 - x0, y1 - y0)
    return on_pixels(around(((x0 + x1) / 2, (y0 + y1) / 2), side, side))


def against_hands(box: Box, hands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of (N, 4) true hand boxes, its IoU with `box`, and the share of it that `box` misses."""
    shared = (np.minimum(hands[:, 2:], box[2:]) - np.maximum(hands[:, :2], box[:2])).clip(0).prod(axis=1)
    return overlaps(np.array(box), hands)[0], 1 - shared / (hands[:, 2:] - hands[:, :2]).prod(axis=1)
