"""Choose the signer and the view as Shi et al. (ICCV 2019) do.

Their paper and their released program do both things differently, so each has its own rules here. The signer is chosen
among tubes, each of which is one face followed through a clip. A view is the region of the picture that is stored.
"""

import math
from dataclasses import replace

import numpy as np

from signreel.settings import PRESETS
from signreel.vision.boxes import (
    Box,
    Size,
    around,
    as_box,
    centre,
    extent,
    grown,
    long_side,
    on_pixels,
    scaled,
    whole_frame,
)
from signreel.vision.motion import Motion
from signreel.vision.tubes import Detections, Tube, best_first, link
from signreel.vision.views import View

# The `face-scale` view resizes a face to 36 pixels when the stored frames' side is 224, and in proportion otherwise.
_PUBLISHED_FACE_SIDE = 36
_PUBLISHED_FRAME_SIDE = 224
_RELEASED_LEAST_OVERLAP = 0.5
_RELEASED_MOST_ASPECT = 2


def paper_tubes(detections: Detections, motion: Motion) -> list[Tube]:
    """Return the face tubes by the paper's rules, with the signer's first.

    Boxes are linked by their highest overlap. A tube's score is the mean motion in a box three times the size of the
    face's, over all frames from its first detection to its last.
    """

    def mean_motion(frame: int, face: np.ndarray) -> float:
        region = grown(as_box(face), PRESETS["paper"].face_region)
        speeds = motion.at(frame)[motion.cells(region)]
        return speeds.mean() if speeds.size else 0

    scored_tubes = []
    for tube in link(detections, least_overlap=0):
        means = list(map(mean_motion, tube.span, tube.boxes_at(tube.span)))
        scored_tubes.append(replace(tube, score=float(np.mean(means))))
    return best_first(scored_tubes)


def released_tubes(detections: Detections, motion: Motion) -> list[Tube]:
    """Return the face tubes by the released program's rules, with the signer's first.

    Boxes that are far from square are dropped, and a tube takes the first box that overlaps it enough. Each detection
    adds to the tube's score the mean motion in a box four times the size of the face's. Any part of that box outside
    the frame counts as still.
    """

    def without_odd_shapes(boxes: np.ndarray) -> np.ndarray:
        widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
        return boxes[(widths > heights / _RELEASED_MOST_ASPECT) & (widths < heights * _RELEASED_MOST_ASPECT)]

    def mean_motion(frame: int, face: np.ndarray) -> float:
        region = grown(as_box(face), PRESETS["released"].face_region)
        total = motion.at(frame)[motion.cells(region)].sum() * math.prod(motion.cell_size)
        return float(total / math.prod(extent(region)))

    faces = {frame: without_odd_shapes(boxes) for frame, boxes in detections.items()}
    scored_tubes = []
    for tube in link(faces, _RELEASED_LEAST_OVERLAP, first_match=True):
        scored_tubes.append(replace(tube, score=sum(map(mean_motion, tube.frames, tube.boxes))))
    return best_first(scored_tubes)


def face_view(face: Box, frame_size: Size, side: int, faces: int) -> View:
    """Return the view of the `face` box grown by the factor `faces`, and padded with black to a square.

    The square is stored at `side` pixels.
    """
    region = on_pixels(grown(face, faces))
    square = on_pixels(around(centre(region), long_side(region), long_side(region)))
    return View.of(square, (side, side), frame_size, shown=region)


def face_scale_view(face: Box, frame_size: Size, side: int, multiple: int | None) -> View:
    """Return the view of the whole frame at the scale that gives every face the same size, up to an area of `side`².

    With `multiple`, the picture is padded on the right and below, until its width and height are multiples of it.
    """
    wanted_face_side = _PUBLISHED_FACE_SIDE * side / _PUBLISHED_FRAME_SIDE
    size = scaled(frame_size, wanted_face_side / long_side(face))
    if math.prod(size) > side**2:
        size = _with_area(frame_size, side**2)
    if not multiple:
        return View.of(whole_frame(frame_size), size, frame_size)
    padded_width, padded_height = (math.ceil(length / multiple) * multiple for length in size)
    right = round(frame_size[0] * padded_width / size[0])
    bottom = round(frame_size[1] * padded_height / size[1])
    return View.of(as_box([0, 0, right, bottom]), (padded_width, padded_height), frame_size)


def whole_view(frame_size: Size, side: int, multiple: int | None) -> View:
    """Return the view of the whole frame, with a long side of `side` pixels.

    With `multiple`, the frame is instead brought to an area of `side`², and its width and height are each stretched
    to the next multiple of `multiple`.
    """
    if multiple:
        width, height = ((length // multiple + 1) * multiple for length in _with_area(frame_size, side**2))
    else:
        width, height = scaled(frame_size, side / max(frame_size))
    return View.of(whole_frame(frame_size), (width, height), frame_size)


def _with_area(size: Size, area: int) -> Size:
    """Return the largest size of the same shape whose area is at most `area`."""
    width, height = size
    return max(math.isqrt(area * width // height), 1), max(math.isqrt(area * height // width), 1)
