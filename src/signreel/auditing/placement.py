"""Place a clip's frames by the signer's face, so that copies line up however they were resized, cropped or boxed.

The signing space is a square around the signer's chest, measured in faces. All boxes here are in the pixels of the
stored frames, and not in those of the original.
"""

import json

import numpy as np

from signreel.datasets.record import box_in, signer_region
from signreel.sets.loading import Clip
from signreel.vision.boxes import Box, around, as_box, below_face, centre, contains, extent, long_side
from signreel.vision.detect import Detector

_SPACE_FACES = 6  # the side of the signing space
_SPACE_DROP_FACES = 1.5  # how far its middle lies below that of the face
_SEARCHED_SHARES = (0.5, 0.25, 0.75)  # the frames that are searched for a face lie this far through the clip


def in_stored_pixels(boxes: Box | np.ndarray, clip: Clip) -> np.ndarray:
    """Return a box of the original, or (N, 4) boxes, in the pixels of the clip's stored frames."""
    corner = np.tile(clip.view_box[:2], 2)
    zoom = np.tile(np.divide(clip.pictures("frames").size, extent(clip.view_box)), 2)
    return (boxes - corner) * zoom


def stored_face(clip: Clip) -> Box | None:
    """Return the signer's mean face box as the set has it, or None if it has none or only lent the clip one."""
    if clip.face_origin != "detected":
        return None
    return as_box(in_stored_pixels(clip["face_box"], clip))


def detected_faces(clip: Clip, detector: Detector) -> list[Box]:
    """Return the faces in the first of a few frames that shows any, within the signer's box if the source gave one."""
    region = signer_region(box_in(json.dumps(clip.extra)), (clip.width, clip.height))
    stored_region = as_box(in_stored_pixels(region, clip))
    pictures = clip.pictures("frames")
    for share in _SEARCHED_SHARES:
        faces = map(as_box, detector.detect(pictures.read(int(share * len(pictures)))))
        if inside := [face for face in faces if contains(stored_region, centre(face))]:
            return inside
    return []


def content_box(clip: Clip) -> Box:
    """Return the part of the stored frames that shows the picture, and is no padding."""
    return as_box(in_stored_pixels(clip.content_box, clip))


def signing_space(face: Box | None, content: Box) -> Box:
    """Return the signing space below a `face`. With no face, it is the square around all the picture's `content`."""
    if face is None:
        return around(centre(content), long_side(content), long_side(content))
    return below_face(face, drop=_SPACE_DROP_FACES, width=_SPACE_FACES, height=_SPACE_FACES)
