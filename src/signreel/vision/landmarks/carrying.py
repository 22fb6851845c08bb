"""Carry a measured hand into the next frames by its own pixels, which costs a twentieth of measuring it again.

The hand's points are followed by Lucas and Kanade's method, always from the frame in which they were measured. Its
shape has held if the pixels around them still match, and if they have only moved, turned or grown together.

The next measurement then shows the drift, which is how far each carried point lies from the measured one. A small drift
is spread over the carried frames. After a large one, those frames are measured too.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from signreel.vision.landmarks.body_tracker import FrameHistory
from signreel.vision.landmarks.networks import Found, HandNetworks, region_of_hand
from signreel.vision.landmarks.regions import Region

# These lengths are in the pixels of a cut, in which a hand is about 50 long.
_CUT_SIDE = 80
_WINDOW_SIDE = 13
_PYRAMID_HALVINGS = 2
_MIDDLE = np.s_[20:60, 20:60]

_MOST_MISMATCH = 0.3  # the mean difference of the pixels around the points, as a share of the hand's contrast
# These are mean distances of the points, as shares of the hand's size.
_MOST_BENDING = 0.03  # from the measured shape
_MOST_DRIFT = 0.045
_LEAST_PRESENCE = 0.96  # the points of a hand of which the network is less sure jump from frame to frame
_MOST_SECONDS = 0.25  # from a measurement to the last frame that it is carried into

HandsByFrame = list[list[Found | None]]  # the left and the right hand of each frame


@dataclass(frozen=True, eq=False)
class _Origin:
    """A hand that the network measured, with the pixels by which it is carried into other frames."""

    frame: int
    hand: Found
    grey: np.ndarray  # the cut of its region


@dataclass(frozen=True, kw_only=True)
class CarriedHand(Found):
    """A hand whose shape was measured in another frame."""

    origin: _Origin
    has_held: bool  # whether its pixels show the shape that was measured


def _share_of_hand(shifts: np.ndarray, hand: Found) -> float:
    """Return the mean length in the picture of the points' `shifts`, over the long side of the box around a hand."""
    return np.hypot(shifts[:, 0], shifts[:, 1]).mean() / np.ptp(hand.points[:, :2], axis=0).max()


def _are_small(first: np.ndarray, second: np.ndarray, hand: Found) -> bool:
    """Return whether two drifts of a hand are small enough, and alike enough, to interpolate between."""
    return all(_share_of_hand(drift, hand) < _MOST_DRIFT for drift in (first, second, second - first))


def _as_complex(points: np.ndarray) -> np.ndarray:
    """Return each point as x + iy, so that one multiplication turns and scales it."""
    return points[:, 0] + 1j * points[:, 1]


def _moved_onto(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Move, turn and scale the (N, 3) `points` as one, so that they come nearest to the (N, 2) `targets`."""
    shape = _as_complex(points)
    shape -= shape.mean()
    goal = _as_complex(targets)
    factor = np.vdot(shape, goal) / np.vdot(shape, shape)
    moved = factor * shape + goal.mean()
    return np.column_stack([moved.real, moved.imag, abs(factor) * points[:, 2]])


def _carry(origin: _Origin, rgb: np.ndarray, region: Region) -> CarriedHand | None:
    """Return a measured hand where its pixels have gone in the picture `rgb`, or None if they cannot be followed.

    `region` is about where the hand is expected.
    """
    hand = origin.hand
    starts = hand.region.in_cut(hand.points, _CUT_SIDE).astype(np.float32)
    ends, is_followed, differences = cv2.calcOpticalFlowPyrLK(
        origin.grey,
        region.grey_cut(rgb, _CUT_SIDE),
        starts,
        starts.copy(),
        winSize=(_WINDOW_SIDE, _WINDOW_SIDE),
        maxLevel=_PYRAMID_HALVINGS,
    )
    if not is_followed.all():
        return None
    followed = region.placed(ends.astype(float), _CUT_SIDE)
    points = _moved_onto(hand.points, followed)
    does_match = differences.mean() < _MOST_MISMATCH * origin.grey[_MIDDLE].std()
    has_held = bool(does_match and _share_of_hand(points[:, :2] - followed, hand) < _MOST_BENDING)
    return CarriedHand(points, hand.presence, region_of_hand(points), hand.leftness, origin=origin, has_held=has_held)


class HandCarrier:
    """A carrier offers a tracker its hands in each next frame, and later corrects or measures those that it took.

    With `measures_all`, the hands that stay carried are measured as well. The tracker never sees those measurements,
    so every other hand is the same with and without them.
    """

    def __init__(self, networks: HandNetworks, history: FrameHistory, hands: HandsByFrame, measures_all: bool) -> None:
        self._networks = networks
        self._history = history
        self._hands = hands
        self._measures_all = measures_all
        self._expected: dict[_Origin, CarriedHand] = {}  # in the newest frame, whether or not they held
        self._measured: dict[tuple[_Origin, int], Found | None] = {}  # by frame; filled only with `measures_all`

    def carry(self, last: Found, frame: int, region: Region) -> CarriedHand | None:
        """Return a hand in the newest `frame`, near `region`, given the `last` frame's. None says to measure it."""
        if last.presence < _LEAST_PRESENCE:
            return None
        if isinstance(last, CarriedHand):
            origin = last.origin
        else:
            origin = _Origin(frame - 1, last, last.region.grey_cut(self._history.pictures[frame - 1], _CUT_SIDE))
        hand = _carry(origin, self._history.pictures[frame], region)
        if hand is None:
            return None
        self._expected[origin] = hand
        is_recent = self._history.seconds[frame] - self._history.seconds[origin.frame] < _MOST_SECONDS
        stays_in_memory = frame - origin.frame <= self._history.held_count
        return hand if hand.has_held and is_recent and stays_in_memory else None

    def settle(self, frame: int) -> None:
        """Correct or measure the hands that were carried up to the newest `frame`, and not into it.

        At the clip's end, this is called for the frame after the last.
        """
        for last in list(self._hands[frame - 1]):
            if isinstance(last, CarriedHand) and not self._carried_into(frame, last.origin):
                drifts = {last.origin.frame: np.zeros_like(last.points)}
                if (drift := self._drift_in(frame, last.origin)) is not None:
                    drifts[frame] = drift
                self._settle_between(last.origin.frame, frame, last.origin, drifts)
        self._expected.clear()

    def final(self, frame: int, hand: Found | None) -> Found | None:
        """Return what is to be stored for a hand that the tracker has in a frame."""
        return self._measured.get((hand.origin, frame), hand) if isinstance(hand, CarriedHand) else hand

    def _carried_into(self, frame: int, origin: _Origin) -> CarriedHand | None:
        hands = self._hands[frame] if frame < len(self._hands) else []
        return next((hand for hand in hands if isinstance(hand, CarriedHand) and hand.origin is origin), None)

    def _drift_in(self, frame: int, origin: _Origin) -> np.ndarray | None:
        """Return the (21, 3) steps from the points expected in the newest `frame` to the nearest measured hand's."""
        expected = self._expected.get(origin)
        if expected is None:
            return None
        measured = [hand for hand in self._hands[frame] if hand and not isinstance(hand, CarriedHand)]
        drifts = [hand.points - expected.points for hand in measured]
        return min(drifts, key=lambda drift: _share_of_hand(drift, expected), default=None)

    def _settle_between(self, before: int, after: int, origin: _Origin, drifts: dict[int, np.ndarray]) -> None:
        """Measure the hand between two frames, halving the gap until the `drifts` at its two ends are small."""
        if after - before < 2:
            return
        are_known = before in drifts and after in drifts
        if are_known and _are_small(drifts[before], drifts[after], origin.hand):
            self._correct_between(before, after, origin, drifts)
            return
        middle = (before + after + 1) // 2 if after in drifts else after - 1
        if carried := self._carried_into(middle, origin):
            measured = self._measure(middle, carried)
            self._swap(middle, carried, measured)
            if measured:
                drifts[middle] = measured.points - carried.points
        self._settle_between(before, middle, origin, drifts)
        self._settle_between(middle, after, origin, drifts)

    def _correct_between(self, before: int, after: int, origin: _Origin, drifts: dict[int, np.ndarray]) -> None:
        """Add to each carried hand between two frames its share of the `drifts` in those two."""
        for frame in range(before + 1, after):
            carried = self._carried_into(frame, origin)
            if carried is None:  # the tracker has since found it to be the other hand
                continue
            share = self._history.share(frame, before, after)
            points = carried.points + (1 - share) * drifts[before] + share * drifts[after]
            corrected = replace(carried, points=points, region=region_of_hand(points))
            self._swap(frame, carried, corrected)
            if self._measures_all:
                self._measured[origin, frame] = self._measure(frame, corrected)

    def _measure(self, frame: int, carried: CarriedHand) -> Found | None:
        return self._networks.hand(self._history.pictures[frame], carried.region)

    def _swap(self, frame: int, old: CarriedHand, new: Found | None) -> None:
        self._hands[frame] = [new if hand is old else hand for hand in self._hands[frame]]
