"""Follow one person's body, hands and face through a clip.

Frames come in blocks of about a sixth of a second. The body is measured at the end of each block, and within it only
where an arm's path bends. The face is measured in every frame, and a hand in every frame in which its shape changes.
Each is measured in the region where an adjacent frame predicts it.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from signreel.vision.boxes import Box
from signreel.vision.landmarks.body import shoulder_width
from signreel.vision.landmarks.body_tracker import MOST_HELD_BYTES, BodyTracker, FrameHistory
from signreel.vision.landmarks.carrying import CarriedHand
from signreel.vision.landmarks.hand_tracker import HandTracker
from signreel.vision.landmarks.networks import Found, Networks
from signreel.vision.landmarks.points import (
    ARMS,
    ELBOWS,
    LEFT,
    NOSE,
    PARTS,
    RIGHT,
    SHOULDERS,
    VISIBILITY,
    WRISTS,
    Landmarks,
)
from signreel.vision.tubes import Tube

_BLOCK_SECONDS = 0.9 * (1 / 6)  # a little under a sixth, so that rounded timestamps do not add a frame to a block
_MOST_BLOCK_FRAMES = 10

_MOST_BEND = 0.1  # a hand's path is straight if it stays this near to a line, in shoulder widths
_NOSE_OF_FACE = 1  # the number of the nose's point in the face mesh
_BODY_COLUMNS = 7  # x, y and z in pixels, the visibility, and x, y and z in metres

TimedFrame = tuple[float, np.ndarray]  # a frame's time in seconds, and its RGB picture


class Tracked(NamedTuple):
    """These are a clip's landmarks, with the hands that were not measured in their own frames."""

    landmarks: Landmarks
    hands_carried: np.ndarray  # (T, 2) bool, for the left and the right hand


def track(
    frames: Iterable[TimedFrame],
    networks: Networks,
    face_at: Callable[[int], Box | None],
    *,
    needs_face: bool = False,
    others: Sequence[Tube] = (),
    finds_hands: bool = True,
    finds_face: bool = True,
    measures_all_hands: bool = False,
) -> Tracked:
    """Return the landmarks of one person in each of a clip's `frames`, keeping only a few in memory at a time.

    `face_at` takes a frame number, and gives that person's face or None if it is unknown there. Until it gives a face,
    the most clearly visible person is followed, or nobody if `needs_face` is set. `others` are the bystanders' faces.
    The body is always found, since it says where to look for the rest. With `measures_all_hands`, no hand is carried.
    """
    history = FrameHistory()
    bodies = BodyTracker(networks, history, face_at, needs_face, others)
    hands = HandTracker(networks, history, bodies, measures_all=measures_all_hands)
    tracker = _Tracker(networks, history, bodies, hands, finds_hands=finds_hands, finds_face=finds_face)
    for block in _blocks(frames):
        tracker.push(block)
    return tracker.finish()


def _blocks(frames: Iterable[TimedFrame]) -> Iterator[list[TimedFrame]]:
    """Yield the frames in blocks.

    The first block has one frame, so that every later frame lies between two in which the body was measured. Other
    blocks have at least two, even at a low frame rate, unless the frames are huge.
    """
    block: list[TimedFrame] = []
    last_block_end = None  # in seconds
    for seconds, rgb in frames:
        # The frame is copied so that FFmpeg's aligned buffer is freed at once. Kept among small long-lived arrays, such
        # buffers would fragment the heap with holes that glibc cannot reuse.
        block.append((seconds, rgb.copy()))
        is_long = last_block_end is None or (seconds - last_block_end > _BLOCK_SECONDS and len(block) > 1)
        is_full = len(block) == _MOST_BLOCK_FRAMES or len(block) * rgb.nbytes > MOST_HELD_BYTES
        if is_long or is_full:
            yield block
            block = []
            last_block_end = seconds
    if block:
        yield block


class _Tracker:
    """A tracker takes a clip's blocks in order, and measures the body, the hands and the face in each."""

    def __init__(
        self,
        networks: Networks,
        history: FrameHistory,
        bodies: BodyTracker,
        hands: HandTracker,
        *,
        finds_hands: bool,
        finds_face: bool,
    ) -> None:
        self._finds_hands = finds_hands
        self._finds_face = finds_face
        self._networks = networks
        self._history = history
        self._bodies = bodies
        self._hand_tracker = hands
        self._faces: dict[int, Found | None] = {}

    def push(self, block: list[TimedFrame]) -> None:
        """Measure the frames of the next block."""
        frames = range(len(self._history.seconds), len(self._history.seconds) + len(block))
        for frame, (seconds, rgb) in zip(frames, block, strict=True):
            self._history.seconds.append(seconds)
            self._history.pictures[frame] = rgb
        previous = frames[0] - 1
        last = frames[-1]

        self._bodies.measure(last)
        if previous >= 0 and self._bodies.measured[last] and not self._bodies.measured[previous]:
            # The last block ended with no body, but now it is known where to look.
            self._bodies.measure(previous)
            self._track_face(previous)
        for frame in frames:
            if self._finds_hands:
                self._hand_tracker.track_next_frame(ends_block=frame == last)
            else:
                self._hand_tracker.hands.append([None, None])
        measured_frames = [frame for frame in (previous, *frames) if frame in self._bodies.measured]
        for before, after in pairwise(measured_frames):
            self._measure_bodies_between(before, after)
        for frame in frames:
            self._track_face(frame)
        self._history.drop_old_pictures()

    def finish(self) -> Tracked:
        """Return the landmarks of all the frames that were pushed."""
        frames = range(len(self._history.seconds))
        hands_by_frame = self._hand_tracker.finish()
        found = {
            "body": [self._bodies.at(frame) for frame in frames],
            "left_hand": [hands[LEFT] for hands in hands_by_frame],
            "right_hand": [hands[RIGHT] for hands in hands_by_frame],
            "face": [self._faces[frame] for frame in frames],
        }
        bodies = _stacked_points(found["body"], PARTS["body"], _BODY_COLUMNS)
        landmarks = Landmarks(
            body=bodies[..., :VISIBILITY],
            left_hand=_stacked_points(found["left_hand"], PARTS["left_hand"]),
            right_hand=_stacked_points(found["right_hand"], PARTS["right_hand"]),
            face=_stacked_points(found["face"], PARTS["face"]),
            world=bodies[..., VISIBILITY + 1 :],
            visibility=np.nan_to_num(bodies[..., VISIBILITY]),
            confidence={part: _presences(found[part]) for part in PARTS},
        )
        are_carried = [[isinstance(hand, CarriedHand) for hand in hands] for hands in hands_by_frame]
        return Tracked(landmarks, np.array(are_carried, bool).reshape(-1, len(ARMS)))

    def _measure_bodies_between(self, before: int, after: int) -> None:
        """Measure the body between two measured frames, halving the gap until what is left can be interpolated."""
        if after - before > 1 and not self._can_interpolate(before, after):
            middle = (before + after) // 2
            self._bodies.measure(middle)
            self._measure_bodies_between(before, middle)
            self._measure_bodies_between(middle, after)

    def _can_interpolate(self, before: int, after: int) -> bool:
        """Return whether the body can be interpolated between two measured frames.

        If a hand was found in every frame between, its path shows whether its arm moved in a straight line. Nothing
        is known of the other points in between, so they must be in the same place in both frames.
        """
        body = self._bodies.measured[before]
        unwatched_points = [NOSE, *SHOULDERS]
        for arm in ARMS:
            bend = self._greatest_bend(arm, before, after)
            if body is None or bend is None:
                unwatched_points += [ELBOWS[arm], WRISTS[arm]]
            elif bend > _MOST_BEND * shoulder_width(body.points):
                return False
        return not self._bodies.moves(before, after, unwatched_points)

    def _greatest_bend(self, arm: int, before: int, after: int) -> float | None:
        """Return how many pixels a hand strays from a steady straight move between two frames.

        It is None if the hand is lost in any frame on the way.
        """
        frames = range(before, after + 1)
        hands = [self._hand_tracker.hands[frame][arm] for frame in frames]
        if not all(hands):
            return None
        path = np.array([hand.points[0, :2] for hand in hands if hand])
        shares = np.array([self._history.share(frame, before, after) for frame in frames])
        straight_path = path[0] + shares[:, None] * (path[-1] - path[0])
        return np.hypot(*(straight_path - path).T).max()

    def _track_face(self, frame: int) -> None:
        """Measure the face where it last was. If it is lost or is no longer on the body, look on the body instead."""
        if not self._finds_face:
            self._faces[frame] = None
            return
        rgb = self._history.pictures[frame]
        body = self._bodies.at(frame)
        last_face = self._faces.get(frame - 1)
        face = self._networks.face(rgb, last_face.region) if last_face else None
        if body and not (face and _is_on_body(face, body)):
            face = self._networks.face_on(rgb, body.points)
        if face:  # its many points are kept for the whole clip, so they are stored as float32
            face = replace(face, points=face.points.astype(np.float32))
        self._faces[frame] = face


def _is_on_body(face: Found, body: Found) -> bool:
    """Return whether the nose of a face is near that of a body."""
    return math.dist(face.points[_NOSE_OF_FACE, :2], body.points[NOSE, :2]) <= face.region.side / 3


def _stacked_points(parts: Sequence[Found | None], point_count: int, column_count: int = 3) -> np.ndarray:
    """Return one part's (T, point_count, column_count) float32 points, which are NaN in the frames that lack it."""
    points = np.full((len(parts), point_count, column_count), np.nan, np.float32)
    for frame, part in enumerate(parts):
        if part:
            points[frame] = part.points
    return points


def _presences(parts: Sequence[Found | None]) -> np.ndarray:
    """Return one part's (T,) float32 probabilities of being present, which are 0 in the frames that lack it."""
    return np.array([part.presence if part else 0 for part in parts], np.float32)
