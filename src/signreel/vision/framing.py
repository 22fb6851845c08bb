"""The boxes of the `signer` view, which holds a face and the motion near it, and of the `hand` view."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from signreel.vision.boxes import Box, around, as_box, centre, grown, long_side, on_pixels, overlaps, union, whole_frame
from signreel.vision.motion import Motion
from signreel.vision.tubes import Detections, Tube, link

# In face widths from the centre of the face.
_REACH_ACROSS, _REACH_ABOVE = 4.0, 3.0
_REACH_BELOW = 3.8  # just under the waist: lower down, hands are on their way to or from rest
_LEAST_SIDE_FACES = 3.0
_HEAD_FACES = 1.6  # a detector's box leaves out the forehead and hair

_STILL_FACES_PER_SECOND = 0.3
_STRETCH_SECONDS = 2.0
_TAIL = 0.03
_MARGIN = 1.1

_LINK_GROWTH = 2.5  # a hand may move its own width between two searched frames
_SIGNING_HEIGHT_FACES = 1.5  # below the face: lower down, a moving hand is more likely on its way or at rest


def _activity(motion: Motion, region: Box, face_side: float) -> Iterator[np.ndarray]:
    """For each stretch of a few seconds, how long each cell of `region` was clearly moving.

    Speed saturates, so that fingers spelling on a held hand weigh as much as the arm's swing to get there.
    Stretches keep a long clip's one wide sign from being trimmed as an outlier.
    """
    rows, columns = motion.cells(region)
    still = _STILL_FACES_PER_SECOND * face_side / motion.frame_rate if motion.in_pixels else 0.1
    count = len(motion.maps)
    for frames in np.array_split(range(count), min(max(round(count / motion.frame_rate / _STRETCH_SECONDS), 1), count)):
        total = np.zeros(motion.shape, np.float32)
        peaks = np.array([motion.at(frame)[rows, columns].max(initial=0) for frame in frames])
        # While the signer rests, the fastest thing in the frame is a flickering lamp.
        floors = np.maximum(0.15 * peaks, max(still, 0.05 * np.quantile(peaks, 0.8)))
        for frame, floor in zip(frames, floors, strict=True):
            total[rows, columns] += np.clip(motion.at(frame)[rows, columns] / float(floor) - 1, 0, 2)
        # Less than this is a flicker of noise: a tenth of a face's area, for a tenth of a second.
        if total.sum() * np.prod(motion.cell_size) / motion.frame_rate > 0.01 * face_side**2:
            yield total


def _central(activity: np.ndarray, motion: Motion) -> Box:
    def bounds(profile: np.ndarray, step: float) -> np.ndarray:
        first, last = np.searchsorted(np.cumsum(profile), np.array([_TAIL, 1 - _TAIL]) * profile.sum())
        return np.array([first, last + 1]) * step

    (x0, x1), (y0, y1) = (
        bounds(activity.sum(0), motion.cell_size[0]),
        bounds(activity.sum(1), motion.cell_size[1]),
    )
    return as_box([x0, y0, x1, y1])


def _square(box: Box, least_side: float, motion: Motion) -> Box:
    """A square around `box`, moved and cut down so that no more of it is padding than must be."""
    side = min(max(long_side(box) * _MARGIN, least_side), max(motion.frame_size))
    x, y = (
        float(np.clip(middle, side / 2, length - side / 2)) if side <= length else length / 2
        for middle, length in zip(centre(box), motion.frame_size, strict=True)
    )
    return on_pixels(around((x, y), side, side))


def _path(tube: Tube) -> Box:
    return union(*map(as_box, tube.boxes))


def _reach(tube: Tube) -> Box:
    side, (x0, y0, x1, y1) = long_side(tube.mean_box), _path(tube)
    across, above, below = ((reach - 0.5) * side for reach in (_REACH_ACROSS, _REACH_ABOVE, _REACH_BELOW))
    return x0 - across, y0 - above, x1 + across, y1 + below


def signer_tubes(tubes: list[Tube]) -> list[Tube]:
    """The first tube, and any busy tube never seen together with it: the signer after a step or a cut."""
    signer, *others = tubes
    busy = (tube for tube in others if tube.score > signer.score / 4)
    return [signer, *(tube for tube in busy if not np.isin(tube.frames, signer.frames).any())]


def frame_signer(tubes: list[Tube], motion: Motion) -> Box:
    if not tubes:
        return _frame_motion(motion)
    parts = []
    for tube in signer_tubes(tubes):
        activities = _activity(motion, _reach(tube), long_side(tube.mean_box))
        parts += [_path(tube), grown(tube.mean_box, _HEAD_FACES), *(_central(a, motion) for a in activities)]
    return _square(union(*parts), _LEAST_SIDE_FACES * long_side(tubes[0].mean_box), motion)


def _frame_motion(motion: Motion) -> Box:
    """For a clip with no face: a square around whatever moves, or around the whole frame if nothing does."""
    frame, side = whole_frame(motion.frame_size), motion.assumed_face_side
    moving = [_central(activity, motion) for activity in _activity(motion, frame, side)]
    return _square(union(*moving) if moving else frame, _LEAST_SIDE_FACES * side, motion)


def _all_activity(motion: Motion, face_side: float) -> np.ndarray:
    return sum(_activity(motion, whole_frame(motion.frame_size), face_side), np.zeros(motion.shape))


def busiest_spot(motion: Motion) -> tuple[float, float] | None:
    """Where most motion gathers, if anything moves."""
    total = _all_activity(motion, motion.assumed_face_side / 2)
    row, column = np.unravel_index(cv2.GaussianBlur(total, (0, 0), 0.03 * max(total.shape)).argmax(), total.shape)
    xs, ys = motion.cell_centres
    return (float(xs[column]), float(ys[row])) if total.any() else None


def share_outside(box: Box, motion: Motion, face: Box | None) -> float:
    """The share of the clip's clear motion that `box` leaves out, not counting arms that hang below the face."""
    side = long_side(face) if face else motion.assumed_face_side
    total = _all_activity(motion, side)
    if face:
        x, y = centre(face)
        total[motion.cells((x - 2.5 * side, y + (_REACH_BELOW - 0.5) * side, x + 2.5 * side, y + 7 * side))] = 0
    return 1 - float(total[motion.cells(box)].sum() / total.sum()) if total.any() else 0.0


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
