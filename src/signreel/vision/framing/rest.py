"""Find where a clip's signing begins and ends, so that the rest before and after it can be cut off."""

from collections.abc import Sequence

import numpy as np

from signreel.vision.boxes import Size
from signreel.vision.landmarks.body import are_raised
from signreel.vision.landmarks.points import Landmarks


def signing_frames(landmarks: Landmarks, times: Sequence[float], frame_size: Size) -> range:
    """Return the frames from the first with a raised hand to the last, or all if there is none."""
    raised = np.flatnonzero(are_raised(landmarks.body, landmarks.visibility).any(axis=1))
    return range(raised[0], raised[-1] + 1) if len(raised) else range(len(times))
