"""The boxes of the `signer`, `body` and `hand` views. Lengths are in face widths, unless they say otherwise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from signreel.vision.boxes import (
    Box,
    Size,
    around,
    as_box,
    centre,
    contains,
    grown,
    long_side,
    on_pixels,
    overlaps,
    union,
    whole_frame,
)
from signreel.vision.landmarks.points import ELBOWS, SHOULDERS, WRISTS
from signreel.vision.landmarks.poses import Poses
from signreel.vision.landmarks.tracking import shoulder_width, waist
from signreel.vision.motion import Motion
from signreel.vision.tubes import Detections, Tube, link

# From the centre of the face.
_REACH_ACROSS, _REACH_ABOVE = 4.5, 3.5
_WAIST = 3.3  # where no body says better: lower down, hands are on their way to or from rest
_PAST_WAIST = 0.1
_ARMS_HANG = 2.6  # the highest waist
_ARMS_FOLD = 2.0  # lower down, a raised hand may be at rest
_HEAD_FACES = 2.1  # a detector's box leaves out the forehead and hair
_LEAST_SIDE_FACES = 3.0
_BODY_SIDE_SHOULDERS = 2.5  # with the shoulders in the middle, from above the head to below the waist

_STILL_SPEED, _ARM_SPEED = 0.3, 1.0  # in a second
_STRETCH_SECONDS = 2.0
_TAIL, _MOTION_MARGIN = 0.03, 1.1

_ARM_WIDTH = 0.5
_ARM_SHARE_OF_FASTEST = 0.25  # in place of its speed, for motion that has no unit
_SHAKE_LEFT = 2  # times the camera's speed
_LEAST_GESTURE = 0.15  # in a face's area for a second; a short sign makes 0.5, and strong shake under 0.1

_HAND_CENTRE = 1.45  # of the way from the body's wrist to its knuckles
_HAND_RADIUS = 0.9  # holds the fingertips of 99% of the hands that the body network places
_HANGING_SINE = 0.5  # of a forearm's slope
_MOST_PROBES, _MOST_IN_VAIN, _PROBE_GAP_SECONDS = 5, 2, 0.2  # in each stretch
_FLOW_HALO = 0.15  # flow spreads past what moves
_LEAST_MOVING_LENGTH = 0.25  # of a row or a column: less is noise

_LINK_GROWTH = 2.5  # a hand may move its own width between two searched frames
_SIGNING_HEIGHT_FACES = 1.5  # below the face: lower down, a moving hand is more likely on its way or at rest


def _stretches(motion: Motion) -> list[np.ndarray]:
    """The frames of each few seconds. They keep a long clip's one wide sign from being trimmed as an outlier."""
    count = len(motion.maps)
    return np.array_split(range(count), min(max(round(count / motion.frame_rate / _STRETCH_SECONDS), 1), count))


def _clear_motion(motion: Motion, frames: np.ndarray, region: Box, face_side: float, least: float) -> np.ndarray:
    """(T, h, w) for the cells of `region`, from 0 where nothing clearly moves to 2.

    Speed saturates, so that fingers spelling on a held hand weigh as much as the arm's swing to get there.
    """
    cells = motion.cells(region)
    speeds = np.stack([motion.at(frame)[cells] for frame in frames])
    still = least * face_side / motion.frame_rate if motion.in_pixels else 0.1
    peaks = speeds.max(axis=(1, 2), initial=0)
    # While the signer rests, the fastest thing in the frame is a flickering lamp.
    speeds /= np.maximum(0.15 * peaks, max(still, 0.05 * np.quantile(peaks, 0.8)))[:, None, None]
    speeds -= 1
    return speeds.clip(0, 2, out=speeds)


def _activity(motion: Motion, frames: np.ndarray, region: Box, face_side: float) -> np.ndarray:
    """How long each cell of the frame was clearly moving, if it is in `region`."""
    total = np.zeros(motion.shape, np.float32)
    total[motion.cells(region)] = _clear_motion(motion, frames, region, face_side, _STILL_SPEED).sum(axis=0)
    # Less than this is a flicker of noise: a tenth of a face's area, for a tenth of a second.
    return total * (total.sum() * np.prod(motion.cell_size) / motion.frame_rate > 0.01 * face_side**2)


def _moving_boxes(motion: Motion, frames: np.ndarray, region: Box, face_side: float) -> list[Box]:
    """The box of nearly all the clear motion in `region`, if there is any."""
    activity = _activity(motion, frames, region, face_side)
    return [grown(_central(activity, motion), _MOTION_MARGIN)] if activity.any() else []


def _central(activity: np.ndarray, motion: Motion) -> Box:
    def bounds(profile: np.ndarray, step: float) -> np.ndarray:
        first, last = np.searchsorted(np.cumsum(profile), np.array([_TAIL, 1 - _TAIL]) * profile.sum())
        return np.array([first, last + 1]) * step

    (x0, x1), (y0, y1) = (
        bounds(activity.sum(0), motion.cell_size[0]),
        bounds(activity.sum(1), motion.cell_size[1]),
    )
    return as_box([x0, y0, x1, y1])


def _square(box: Box, face_side: float, motion: Motion) -> Box:
    """A square around `box`, moved and cut down so that no more of it is padding than must be."""
    box = as_box(np.clip(box, 0, np.tile(motion.frame_size, 2)))
    side = min(max(long_side(box), _LEAST_SIDE_FACES * face_side), max(motion.frame_size))
    x, y = (
        float(np.clip(middle, side / 2, length - side / 2)) if side <= length else length / 2
        for middle, length in zip(centre(box), motion.frame_size, strict=True)
    )
    return on_pixels(around((x, y), side, side))


def _path(tube: Tube) -> Box:
    return union(*map(as_box, tube.boxes))


def _reach(tube: Tube) -> Box:
    side, (x0, y0, x1, y1) = long_side(tube.mean_box), _path(tube)
    across, above, below = ((reach - 0.5) * side for reach in (_REACH_ACROSS, _REACH_ABOVE, _WAIST))
    return x0 - across, y0 - above, x1 + across, y1 + below


def signer_tubes(tubes: list[Tube]) -> list[Tube]:
    """The first tube, and any busy tube never seen together with it: the signer after a step or a cut."""
    if not tubes:
        return []
    signer, *others = tubes
    busy = (tube for tube in others if tube.score > signer.score / 4)
    return [signer, *(tube for tube in busy if not np.isin(tube.frames, signer.frames).any())]


@dataclass(frozen=True)
class Hand:
    """As the body network places it in one frame."""

    side: int
    box: Box
    is_raised: bool  # above the waist
    hangs: bool  # by its forearm's slope


def _hands_of(body: np.ndarray, face_side: float) -> Iterator[Hand]:
    length = 2 * _HAND_RADIUS * face_side
    for side, (elbow, wrist) in enumerate(zip(ELBOWS, WRISTS, strict=True)):
        if body[wrist, 3] > 0.5:
            knuckles, forearm = (2 * body[wrist + 4] + body[wrist + 2]) / 3, (body[wrist] - body[elbow])[:2]
            x, y = (body[wrist] + _HAND_CENTRE * (knuckles - body[wrist]))[:2]
            hangs = forearm[1] > _HANGING_SINE * np.hypot(*forearm)
            yield Hand(side, around((x, y), length, length), y < waist(body), hangs)


def _extents(motion: Motion, frames: np.ndarray, region: Box, face_side: float) -> np.ndarray:
    """(T, 3): in each frame, the left, top and right of the clear motion in `region`; NaN if there is none."""
    is_moving, (rows, columns) = _clear_motion(motion, frames, region, face_side, _ARM_SPEED) > 0, motion.cells(region)
    xs, ys = (
        np.where(is_moving.sum(axis=axis) * step > _LEAST_MOVING_LENGTH * face_side, centres, np.nan)
        for axis, step, centres in zip(
            (1, 2), motion.cell_size[::-1], (motion.cell_centres[0][columns], motion.cell_centres[1][rows]), strict=True
        )
    )
    lefts, tops, rights = (np.fmin.reduce(each, axis=1, initial=np.nan) for each in (xs, ys, -xs))
    return np.column_stack([lefts, tops, -rights])


def _upper_body(bodies: list[np.ndarray], face_side: float) -> list[Box]:
    """Boxes that together hold the shoulders, the waist and the raised hands."""
    if not bodies:
        return []
    shoulders = np.array(bodies)[:, SHOULDERS, 0]
    low = float(np.median(list(map(waist, bodies)))) + _PAST_WAIST * face_side
    hands = [hand for body in bodies for hand in _hands_of(body, face_side)]
    # A hand that is low even at its highest is not on its way up or down, so the sign is made there.
    highest = (min((h for h in hands if h.side == side), key=lambda h: h.box[3], default=None) for side in (0, 1))
    return [
        (shoulders.min(), low, shoulders.max(), low),
        *((*hand.box[:3], low) for hand in hands if hand.is_raised),
        *(hand.box for hand in highest if hand and (hand.is_raised or not hand.hangs)),
    ]


def _grown_by_stretch(box: Box, poses: Poses, motion: Motion, frames: np.ndarray) -> Box:
    """Motion only says in which frames to look for a hand, since it may be a shadow's or the camera's.

    It is believed where no body can be seen, or no frame is at hand.
    """
    face_side, reach, gap = poses.face_side, _reach(poses.tube), _PROBE_GAP_SECONDS * motion.frame_rate
    bodies: list[np.ndarray] = []

    def sees_body(frame: int) -> bool:
        at = poses.nearest(frame)
        if frames[0] - gap <= at <= frames[-1] + gap and (body := poses.at(at)) is not None:
            bodies.append(body)
            return abs(at - frame) <= (gap + 1) / 2
        return False

    is_settled = max(sees_body(frames[int(share * len(frames))]) for share in (0.35, 0.65))
    extents, squares = _extents(motion, frames, reach, face_side), list[Box]()
    for _ in range(_MOST_PROBES):
        squares.append(_square(union(box, *_upper_body(bodies, face_side)), face_side, motion))
        beyond = np.nan_to_num(np.fmax.reduce((extents - squares[-1][:3]) * (-1, -1, 1), axis=1))
        in_vain = sum(np.abs(np.diff(squares, axis=0)).max(axis=1) < _FLOW_HALO * face_side)
        if not is_settled or beyond.max() <= _FLOW_HALO * face_side or in_vain == _MOST_IN_VAIN:
            break
        is_settled = sees_body(frames[at := beyond.argmax()])
        extents[np.abs(np.arange(len(frames)) - at) < gap] = np.nan
    moving = [] if is_settled else _moving_boxes(motion, frames, reach, face_side)
    return union(box, *_upper_body(bodies, face_side), *moving)


def frame_signer(people: list[Poses], motion: Motion, region: Box) -> Box:
    """From the poses of each of the signer's tubes. With no face, it frames what moves in `region`, or all of it."""
    if not people:
        side = motion.assumed_face_side
        moving = [box for frames in _stretches(motion) for box in _moving_boxes(motion, frames, region, side)]
        return _square(union(*moving or [region]), side, motion)
    boxes = []
    for poses in people:
        box = union(_path(poses.tube), grown(poses.tube.mean_box, _HEAD_FACES))
        for frames in _stretches(motion):
            box = _grown_by_stretch(box, poses, motion, frames)
        boxes.append(box)
    return _square(union(*boxes), people[0].face_side, motion)


def raised_hands(people: list[Poses]) -> list[Hand]:
    """Return the hands that are above the waist, in the frames that have been measured.

    One frame's waist may be placed too low, as when a blurred arm drops. The view goes by the median, so this does too.
    """
    raised = list[Hand]()
    for poses in people:
        if not poses.bodies:
            continue
        usual_waist = np.median([waist(body) for body in poses.bodies])
        for body in poses.bodies:
            hands = _hands_of(body, poses.face_side)
            raised.extend(hand for hand in hands if hand.is_raised and centre(hand.box)[1] < usual_waist)
    return raised


def frame_body(bodies: list[np.ndarray]) -> Box:
    """A square with the shoulders in its middle. It may pass the frame's edge."""
    x, y = np.median([body[SHOULDERS, :2].mean(axis=0) for body in bodies], axis=0)
    side = _BODY_SIDE_SHOULDERS * float(np.median(list(map(shoulder_width, bodies))))
    return on_pixels(around((x, y), side, side))


def leaves_out(box: Box, hands: Sequence[Hand], frame_size: Size, most_share: float = 0) -> bool:
    """Whether either hand is outside `box` in over that share of its sightings. No view holds what the frame lacks."""
    seen = [(hand.side, centre(hand.box)) for hand in hands if contains(whole_frame(frame_size), centre(hand.box))]
    outside = ([not contains(box, middle) for its, middle in seen if its == side] for side in (0, 1))
    return any(sum(flags) > most_share * len(flags) for flags in outside)


def _all_activity(motion: Motion, face_side: float, region: Box) -> np.ndarray:
    return np.sum([_activity(motion, frames, region, face_side) for frames in _stretches(motion)], axis=0)


def signing_space(hands: Sequence[Hand], face: Box | None) -> Box | None:
    """Return the box of the face and the raised `hands`, or None if no hand is high enough to be surely signing.

    The hands were looked for wherever motion reached furthest, so what moves beyond this box is not the signer's.
    """
    if not face:
        return None
    lowest_y = centre(face)[1] + _ARMS_FOLD * long_side(face)
    if not any(centre(hand.box)[1] < lowest_y for hand in hands):
        return None
    return union(face, *(hand.box for hand in hands))


def _arm_motion_seconds(motion: Motion, face: Box | None, face_side: float) -> np.ndarray:
    """Return (h, w): for how long each cell showed something as broad and as fast as an arm.

    Steadying leaves some of a camera's shake behind, on near things and along straight edges. So the least speed
    rises with the camera's, and with the head's, which shows the shake where the camera's movement is unknown.
    """
    arm_cells = max(round(_ARM_WIDTH * face_side / motion.cell_size[0]), 1)
    arm = np.ones((arm_cells, arm_cells), np.uint8)
    arm_speed = _ARM_SPEED * face_side / motion.frame_rate if motion.in_pixels else _ARM_SHARE_OF_FASTEST
    frames = np.zeros(motion.shape, np.float32)
    for frame in range(len(motion.maps)):
        speeds = motion.at(frame)
        head = speeds[motion.cells(face)] if face else np.empty(0)
        head_speed = float(np.median(head)) if head.size else 0
        camera_speed = max(motion.camera_speeds[max(frame - 2, 0) : frame + 3], default=0)
        is_fast = speeds > arm_speed + head_speed + _SHAKE_LEFT * camera_speed
        frames += cv2.morphologyEx(is_fast.astype(np.uint8), cv2.MORPH_OPEN, arm, borderValue=(0,))
    return frames / motion.frame_rate


def share_outside(box: Box, motion: Motion, face: Box | None, region: Box) -> float:
    """Return the share of the arm-like motion in `region` that `box` leaves out, or 0 if that is less than a gesture.

    Arms that hang below the face do not count.
    """
    side = long_side(face) if face else motion.assumed_face_side
    amounts = np.zeros(motion.shape, np.float32)  # in a face's area for a second
    cells = motion.cells(region)
    amounts[cells] = _arm_motion_seconds(motion, face, side)[cells] * np.prod(motion.cell_size) / side**2
    if face:
        x, y = centre(face)
        amounts[motion.cells((x - 2.5 * side, y + _ARMS_HANG * side, x + 2.5 * side, y + 7 * side))] = 0
    total = float(amounts.sum())
    outside = total - float(amounts[motion.cells(box)].sum())
    return outside / total if outside > _LEAST_GESTURE else 0.0


def _grown(boxes: np.ndarray, factor: float) -> np.ndarray:
    return np.reshape([grown(as_box(box), factor) for box in boxes], (-1, 4))


def with_missed_hands(detections: Detections, poses: Poses) -> Detections:
    """With the body's raised hands too, in every second frame: the palm detector misses many a fist."""
    face_side, merged = poses.face_side, dict(detections)
    for frame in np.intersect1d(list(detections)[::2], poses.at_hand).tolist():
        for hand in () if (body := poses.at(frame)) is None else _hands_of(body, face_side):
            if hand.is_raised and not overlaps(np.array(hand.box), detections[frame]).any():
                merged[frame] = np.vstack([merged[frame], around(centre(hand.box), face_side, face_side)])
    return merged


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
