"""Place the `signer` and `body` views, which are two choices of the square of the picture that is stored.

The `signer` view contains the head, the waist and each raised hand. The `body` view is centred on the shoulders.

A tube is the boxes of one face through a clip, and a length "in faces" is a multiple of that face's long side. A probe
is a run of the body network on one frame.
"""

import numpy as np

from signreel.vision.boxes import Box, Size, around, as_box, centre, grown, long_side, on_pixels, union
from signreel.vision.framing.activity import fast_edges, moving_box
from signreel.vision.framing.arms import hands_of
from signreel.vision.landmarks.body import between_shoulders, shoulder_width, waist
from signreel.vision.landmarks.points import ARMS, SHOULDERS
from signreel.vision.landmarks.poses import Poses
from signreel.vision.motion import Motion
from signreel.vision.tubes import Tube

# A signer reaches this many faces from the centre of their face. Lower down, hands are on their way to or from rest.
_REACH_ACROSS = 4.5
_REACH_ABOVE = 3.5
_REACH_BELOW = 3.3
# These lengths are in faces.
_HEAD_SIDE = 2.1  # a detector's box leaves out the forehead and the hair
_LEAST_VIEW_SIDE = 3.0
_PAST_WAIST = 0.1
_FLOW_HALO = 0.15  # optical flow spreads this far past what moves

_BODY_VIEW_SHOULDERS = 2.5  # the view's side in shoulder widths, which reaches above the head and below the waist

_PERIOD_SECONDS = 2.0
_FIRST_PROBE_SHARES = 0.35, 0.65  # the places in each period at which the body is measured first
_MOST_EXTRA_PROBES = 5  # in each period, besides those first probes
_MOST_PROBES_IN_VAIN = 2  # probing stops once this many probes have left the view as it was
_PROBE_GAP_SECONDS = 0.2  # a probe stands for the frames that are this near to it


def frame_signer(people: list[Poses], motion: Motion, region: Box) -> Box:
    """Return the square of the `signer` view, given the poses of each of the signer's tubes.

    If `people` is empty, the square contains what moves in `region`, or all of that region if nothing moves.
    """
    if not people:
        face_side = motion.assumed_face_side
        period_boxes = [moving_box(motion, period, region, face_side) for period in _periods(motion)]
        boxes = [box for box in period_boxes if box] or [region]
        return _square_around(union(*boxes), face_side, motion.frame_size)
    boxes = []
    for poses in people:
        box = union(_path_of(poses.tube), grown(poses.tube.mean_box, _HEAD_SIDE))
        for period in _periods(motion):
            box = _widened_for_period(box, poses, motion, period)
        boxes.append(box)
    return _square_around(union(*boxes), people[0].face_side, motion.frame_size)


def frame_body(bodies: list[np.ndarray]) -> Box:
    """Return the square of the `body` view, which has the shoulders in its middle and may leave the frame."""
    x, y = np.median([between_shoulders(body) for body in bodies], axis=0)
    side = _BODY_VIEW_SHOULDERS * float(np.median([shoulder_width(body) for body in bodies]))
    return on_pixels(around((x, y), side, side))


def _periods(motion: Motion) -> list[np.ndarray]:
    """Return the numbers of the frames in each period of a few seconds.

    Each period gets a box of its own, so that a long clip's one wide sign is not trimmed away as an outlier.
    """
    frame_count = len(motion.maps)
    period_count = round(frame_count / motion.frame_rate / _PERIOD_SECONDS)
    return np.array_split(np.arange(frame_count), min(max(period_count, 1), frame_count))


def _square_around(box: Box, face_side: float, frame_size: Size) -> Box:
    """Return a square around `box`, moved and shrunk so that as little of it as possible lies outside the frame."""
    box = as_box(np.clip(box, 0, np.tile(frame_size, 2)))
    side = min(max(long_side(box), _LEAST_VIEW_SIDE * face_side), max(frame_size))

    def moved_inside(middle: float, length: int) -> float:
        if side > length:
            return length / 2
        return float(np.clip(middle, side / 2, length - side / 2))

    x, y = map(moved_inside, centre(box), frame_size)
    return on_pixels(around((x, y), side, side))


def _path_of(tube: Tube) -> Box:
    """Return the box that holds all of a tube's boxes."""
    return union(*map(as_box, tube.boxes))


def _reach_of(tube: Tube) -> Box:
    """Return the box in which the owner of a face tube may sign."""
    x0, y0, x1, y1 = _path_of(tube)
    face_side = tube.side
    # The edge of a face's box is half a face from its centre.
    across, above, below = ((reach - 0.5) * face_side for reach in (_REACH_ACROSS, _REACH_ABOVE, _REACH_BELOW))
    return x0 - across, y0 - above, x1 + across, y1 + below


def _with_upper_body(box: Box, bodies: list[np.ndarray], face_side: float) -> Box:
    """Return `box`, widened to hold the shoulders, the waist and the signing hands of these `bodies`."""
    if not bodies:
        return box
    shoulder_xs = np.array(bodies)[:, SHOULDERS, 0]
    bottom = float(np.median([waist(body) for body in bodies])) + _PAST_WAIST * face_side
    parts = [(shoulder_xs.min(), bottom, shoulder_xs.max(), bottom)]
    hands = [hand for body in bodies for hand in hands_of(body, face_side)]
    for hand in hands:
        if hand.is_raised:  # it may be just passing the waist, so it must not lower the view's bottom
            left, top, right, _ = hand.box
            parts.append((left, top, right, bottom))
    for arm in ARMS:
        # If a hand is low even at its highest, it is not just passing. Unless its arm hangs, it signs down there.
        highest = min((hand for hand in hands if hand.arm == arm), key=lambda hand: hand.box[3], default=None)
        if highest and (highest.is_raised or not highest.hangs):
            parts.append(highest.box)
    return union(box, *parts)


def _widened_for_period(box: Box, poses: Poses, motion: Motion, period: np.ndarray) -> Box:
    """Return `box`, widened to hold the upper body and the signing hands in the frames of one `period`.

    Motion may come from a shadow or the camera, so it only chooses the frames in which to look for a hand. The box is
    widened to the motion itself only if a probe finds no body, or has no frame near enough to measure.
    """
    face_side = poses.face_side
    reach = _reach_of(poses.tube)
    gap_frames = _PROBE_GAP_SECONDS * motion.frame_rate
    halo = _FLOW_HALO * face_side
    bodies: list[np.ndarray] = []

    def probe(wanted_frame: int) -> bool:
        """Add the body in the nearest measurable frame. Return whether one was found close enough to `wanted_frame`."""
        frame = poses.nearest(wanted_frame)
        is_in_period = period[0] - gap_frames <= frame <= period[-1] + gap_frames
        body = poses.at(frame) if is_in_period else None
        if body is None:
            return False
        bodies.append(body)
        return abs(frame - wanted_frame) <= (gap_frames + 1) / 2

    first, second = (period[int(share * len(period))] for share in _FIRST_PROBE_SHARES)
    sees_body = probe(first)
    if not sees_body or second - first > gap_frames:
        sees_body |= probe(second)
    edges = fast_edges(motion, period, reach, face_side)
    last_view = None
    probes_in_vain = 0
    for _ in range(_MOST_EXTRA_PROBES):
        view = _square_around(_with_upper_body(box, bodies, face_side), face_side, motion.frame_size)
        if last_view and np.abs(np.subtract(view, last_view)).max() < halo:
            probes_in_vain += 1
        last_view = view
        overshoots = _overshoots(edges, view)
        if not sees_body or overshoots.max() <= halo or probes_in_vain == _MOST_PROBES_IN_VAIN:
            break
        furthest = overshoots.argmax()
        sees_body = probe(period[furthest])
        is_probed = np.abs(np.arange(len(period)) - furthest) < gap_frames
        edges[is_probed] = np.nan

    box = _with_upper_body(box, bodies, face_side)
    moving = None if sees_body else moving_box(motion, period, reach, face_side)
    return union(box, moving) if moving else box


def _overshoots(edges: np.ndarray, view: Box) -> np.ndarray:
    """Return for each frame the most pixels by which its left, top or right edge lies outside `view`.

    `edges` is (T, 3). A frame whose edges are all NaN gives 0.
    """
    outwards = (-1, -1, 1)
    return np.nan_to_num(np.fmax.reduce((edges - view[:3]) * outwards, axis=1))
