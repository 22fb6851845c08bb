"""Which hand signs."""

from dataclasses import replace

import numpy as np

from signreel.vision.boxes import Box, as_box, centre, grown, long_side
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
