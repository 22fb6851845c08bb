"""Looks for the signing hand in a clip that has been surveyed."""

import numpy as np

from signreel.clips.survey import Survey, detect_in
from signreel.errors import ClipRejected, Reason
from signreel.media.frames import Footage
from signreel.vision.detect import Detector
from signreel.vision.framing import frame_signer
from signreel.vision.hands import signing_hand

_STRIDE = 3


def find_hand(footage: Footage, found: Survey, palms: Detector) -> np.ndarray:
    """Its (N, 4) boxes. The detector sees only the signer, since a hand is a few of its pixels in a whole frame."""
    region = frame_signer(found.tubes, found.motion)
    detections = {index: detect_in(region, frame, palms) for index, frame in enumerate(footage) if index % _STRIDE == 0}
    if (tube := signing_hand(detections, found.motion, found.face_box)) is None:
        raise ClipRejected(Reason.NO_HAND, "no hand was found; give --hand-boxes, or use another view")
    return tube.boxes
