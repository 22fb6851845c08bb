"""The preprocessing of Shi et al. (ICCV 2019), as its paper and its released program each have it."""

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
from signreel.vision.tubes import Detections, Tube, link
from signreel.vision.views import View

_FACE_PIXELS_PER_224 = 36


def paper_tubes(detections: Detections, motion: Motion) -> list[Tube]:
    """Linked by highest overlap; first the tube with the highest mean flow in 3× its interpolated boxes."""

    def score(tube: Tube) -> float:
        regions = (
            motion.at(frame)[motion.cells(grown(as_box(box), PRESETS["paper"].face_region))]
            for frame, box in zip(tube.span, tube.boxes_at(tube.span), strict=True)
        )
        return float(np.mean([region.mean() if region.size else 0 for region in regions]))

    return _ranked([replace(tube, score=score(tube)) for tube in link(detections, 0)])


def released_tubes(detections: Detections, motion: Motion) -> list[Tube]:
    """Linked to the first box over 0.5 IoU; first the tube with the highest sum of mean priors in 4× its boxes."""

    def plausible(boxes: np.ndarray) -> np.ndarray:
        widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
        return boxes[(widths > heights / 2) & (widths < heights * 2)]

    def mean_prior(frame: int, box: np.ndarray) -> float:
        region = grown(as_box(box), PRESETS["released"].face_region)
        inside = motion.at(frame)[motion.cells(region)].sum() * math.prod(motion.cell_size)
        return float(inside / math.prod(extent(region)))

    tubes = link({frame: plausible(boxes) for frame, boxes in detections.items()}, 0.5, first_match=True)
    return _ranked([replace(tube, score=sum(map(mean_prior, tube.frames, tube.boxes))) for tube in tubes])


def _ranked(tubes: list[Tube]) -> list[Tube]:
    return sorted(tubes, key=lambda tube: -tube.score)


def face_view(face: Box, frame_size: Size, side: int, faces: int) -> View:
    region = on_pixels(grown(face, faces))
    square = on_pixels(around(centre(region), long_side(region), long_side(region)))
    return View.of(square, (side, side), frame_size, shown=region)


def face_scale_view(face: Box, frame_size: Size, side: int, multiple: int | None) -> View:
    factor = _FACE_PIXELS_PER_224 * side / 224 / long_side(face)
    size = scaled(frame_size, factor)
    if math.prod(size) > side**2:
        size = _with_area(frame_size, side**2)
    if not multiple:
        return View.of(whole_frame(frame_size), size, frame_size)
    width, height = (math.ceil(length / multiple) * multiple for length in size)
    box = as_box([0, 0, round(frame_size[0] * width / size[0]), round(frame_size[1] * height / size[1])])
    return View.of(box, (width, height), frame_size)


def whole_view(frame_size: Size, side: int, multiple: int | None) -> View:
    size = scaled(frame_size, side / max(frame_size))
    if multiple:
        width, height = ((length // multiple + 1) * multiple for length in _with_area(frame_size, side**2))
        size = width, height
    return View.of(whole_frame(frame_size), size, frame_size)


def _with_area(size: Size, area: int) -> Size:
    """The largest size of the same shape whose area is at most `area`."""
    return max(math.isqrt(area * size[0] // size[1]), 1), max(math.isqrt(area * size[1] // size[0]), 1)
