"""The first pass over a clip: its times, its motion and its face tubes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from signreel.clips.recipes import Recipe
from signreel.media.frames import Footage, Frame
from signreel.vision.boxes import (
    Box,
    around,
    as_box,
    centre,
    contains,
    extent,
    long_side,
    on_pixels,
    overlaps,
    whole_frame,
    within,
)
from signreel.vision.cutting import crop
from signreel.vision.detect import Detector
from signreel.vision.flow.prior import MotionStream
from signreel.vision.framing import busiest_spot
from signreel.vision.motion import Motion
from signreel.vision.tubes import Detections, Tube
from signreel.vision.views import View

_CLOSER = 0.4  # of the frame's long side
_PROBE_FRAMES = 3
_SAME_FACE_OVERLAP = 0.2


@dataclass(frozen=True)
class Survey:
    times: list[float]
    motion: Motion
    tubes: list[Tube]  # the signer's first
    searched: int  # how many frames were searched for faces
    face_box: Box | None  # the signer's, over the whole clip


def survey(footage: Footage, detector: Detector, recipe: Recipe) -> Survey:
    """`measure_motion` and then `find_faces`, in one pass: a long clip would be decoded for each."""
    if footage.reader.studio:
        return find_faces(footage, *measure_motion(footage, recipe), detector, recipe)
    detections: Detections = {}
    times, motion = measure_motion(_searching(footage, detector, recipe, detections), recipe)
    return _link_faces(footage, times, motion, detections, detector, recipe)


def measure_motion(frames: Iterable[Frame], recipe: Recipe) -> tuple[list[float], Motion]:
    times: list[float] = []
    for frame in frames:
        if not times:
            stream = MotionStream(frame.size, recipe.prior, recipe.flow_side)
        stream.push(frame.grey(stream.flow_size))
        times.append(frame.seconds)
    return times, stream.finish(times)


def find_faces(footage: Footage, times: list[float], motion: Motion, detector: Detector, recipe: Recipe) -> Survey:
    if studio := footage.reader.studio:
        tubes = [_retimed(tube, studio.times, times) for tube in studio.tubes]
        return Survey(times, motion, tubes, len(tubes[0].frames) if tubes else 0, studio.face_box)
    detections: Detections = {}
    for _ in _searching(footage, detector, recipe, detections):
        pass
    return _link_faces(footage, times, motion, detections, detector, recipe)


def _retimed(tube: Tube, old_times: np.ndarray, times: list[float]) -> Tube:
    """With the frame numbers of the same clip at another frame rate."""
    nearest = np.interp(old_times[tube.frames], times, range(len(times))).round().astype(int)
    frames, firsts = np.unique(nearest, return_index=True)
    return Tube(frames, tube.boxes[firsts], tube.score)


def _searching(footage: Footage, detector: Detector, recipe: Recipe, detections: Detections) -> Iterator[Frame]:
    """Every frame, while filling `detections` from some of them."""
    for index, frame in enumerate(footage):
        if index % recipe.face_stride == 0:
            detections[index] = _faces(frame, detector)
        yield frame


def _link_faces(
    footage: Footage, times: list[float], motion: Motion, detections: Detections, detector: Detector, recipe: Recipe
) -> Survey:
    if len(detections) < min(recipe.least_searched_frames, len(times)):
        spread = np.linspace(0, len(times) - 1, recipe.least_searched_frames).round()
        detections = {index: _faces(frame, detector) for index, frame in enumerate(footage) if index in spread}
    tubes = recipe.find_tubes(detections, motion)
    if recipe.looks_again:
        for region in _second_looks(tubes, motion):
            # With a face in hand, another is unlikely, and a few frames are enough to tell.
            patience = _PROBE_FRAMES if tubes else len(detections)
            if merged := _with_faces_in(region, detections, footage, detector, patience):
                tubes = recipe.find_tubes(merged, motion)
            if tubes:
                break
    return Survey(times, motion, tubes, len(detections), tubes[0].mean_box if tubes else None)


def _second_looks(tubes: list[Tube], motion: Motion) -> Iterator[Box]:
    """Where to search again, since detectors miss faces that are very small or very large for the frame."""
    side = max(motion.frame_size)
    if spot := busiest_spot(motion):
        # An interpreter in a corner, or a signer far away: the face is a little above the hands.
        closer = around((spot[0], spot[1] - _CLOSER * side / 8), _CLOSER * side, _CLOSER * side)
        if not (tubes and contains(closer, centre(tubes[0].mean_box))):
            yield on_pixels(closer)
    if not tubes:
        yield on_pixels(around(centre(whole_frame(motion.frame_size)), 2 * side, 2 * side))


def _faces(frame: Frame, detector: Detector) -> np.ndarray:
    size = within(frame.size, detector.input_side)
    return detector.detect(frame.rgb(size)) * np.tile(np.divide(frame.size, size), 2)


def detect_in(region: Box, frame: Frame, detector: Detector) -> np.ndarray:
    """What `detector` finds in a square `region`, in the frame's pixels."""
    side = min(detector.input_side, max(frame.size))
    # Decoding straight to the size that the crop needs is much cheaper than shrinking a whole frame.
    size = within(frame.size, round(max(frame.size) * side / long_side(region)))
    factors = np.tile(np.divide(size, frame.size), 2)
    box = on_pixels(as_box(region * factors))
    found = detector.detect(crop(frame.rgb(size), View.of(box, (side, side), size)))
    return (found * np.tile(extent(box), 2) / side + np.tile(box[:2], 2)) / factors


def _with_faces_in(
    region: Box, detections: Detections, footage: Footage, detector: Detector, patience: int
) -> Detections | None:
    """`detections` and the new faces in `region`; None if the first `patience` frames searched show none."""
    merged: Detections = {}
    any_new = False
    for index, frame in enumerate(footage):
        if (known := detections.get(index)) is None:
            continue
        found = detect_in(region, frame, detector)
        new = overlaps(found, known).max(axis=1, initial=0) < _SAME_FACE_OVERLAP
        merged[index] = np.vstack([known, found[new]])
        any_new = any_new or bool(new.any())
        if not any_new and len(merged) >= patience:
            return None
    return merged
