"""Follow the signer's two hands through a clip, and tell the left from the right.

A hand is carried into the next frame while its shape holds, and is otherwise measured in the square region where the
previous frame predicts it. Only when that fails is it looked for at the body's wrist, and then with the palm detector.
A search that failed is not repeated until the picture there changes. A newly found hand is also followed backwards
through the recent frames, so those costly searches are needed in only a few frames.

Frames come in short blocks, and the body has been measured in the last frame of each.
"""

import math
from itertools import permutations
from typing import NamedTuple

import numpy as np

from signreel.vision.boxes import centre
from signreel.vision.landmarks.body import (
    between_shoulders,
    hand_fits,
    is_raised,
    sees_wrist,
    shoulder_width,
    waist,
    wrist_distances,
)
from signreel.vision.landmarks.body_tracker import BodyTracker, FrameHistory, is_near_picture, may_show
from signreel.vision.landmarks.carrying import HandCarrier, HandsByFrame
from signreel.vision.landmarks.networks import Found, Networks, rough_hand
from signreel.vision.landmarks.points import ARMS, LEFT, WRISTS
from signreel.vision.landmarks.regions import Region, Snapshot

# These lengths are in shoulder widths.
_FARTHEST_FROM_WRIST = 1.0
_FARTHEST_WITH_BYSTANDERS = 0.3  # the limit for a new palm if there are bystanders, whose hands may hang close by
_ASTRAY = 0.3  # a hand this far from its wrist may be a shadow or a face, on which the network can stay for good
_LARGE_HAND_REGION = 0.9  # the side of the region for a second try at a wrist
_SIGNING_SPACE = 3.0  # the side of the region in which palms are looked for
# The cost of giving a hand to an arm is its distance from that wrist, plus these penalties.
_APPEARANCE_COST = 0.3  # if it looks like the other arm's hand
_SWITCHING_COST = 0.2  # if it has not belonged to this arm so far

# These lengths are shares of the side of a hand's region.
_SAME_HAND_DISTANCE = 0.12  # two measurements whose points are this near on average are of one hand
_PAST_EDGE = 0.15  # a region whose centre is further outside the picture shows too little

_SAME_REGION_STRAY = 0.7  # two regions count as the same if `Region.strays_from` gives less than this
_MOMENTUM = 0.7  # the share of its last step that a hand is expected to take again
# While the wrists are out of the picture, palms are looked for only once in this many blocks.
_BLOCKS_PER_IDLE_SEARCH = 4
# A search that failed is repeated once this share of its region has changed.
_CHANGE_AT_WRIST = 0.1
_CHANGE_IN_SIGNING_SPACE = 0.05


class _Candidate(NamedTuple):
    """A candidate is a hand in one frame that is about to be assigned to the left or the right arm."""

    hand: Found
    earlier_arm: int | None  # the arm that it was found for, if any


def _are_one_hand(first: Found, second: Found) -> bool:
    """Return whether two measurements in the same frame are of the same hand."""
    mean_distance = np.hypot(*(first.points - second.points)[:, :2].T).mean()
    return mean_distance < _SAME_HAND_DISTANCE * max(first.region.side, second.region.side)


def _are_in_one_place(known: Region, other: Region) -> bool:
    """Return whether the centre of another hand's region is near that of a `known` one."""
    return math.dist(known.centre, other.centre) < known.side / 4


def _cost_of_arm(candidate: _Candidate, arm: int, body: Found | None) -> float:
    """Return how badly a hand suits an arm: by its distance from that wrist, its appearance, and its arm so far."""
    distance = wrist_distances(body.points, candidate.hand.points[0])[arm] if body else 0
    wrong_appearance = abs(candidate.hand.leftness - (1 if arm == LEFT else 0))
    switching_cost = 0 if arm == candidate.earlier_arm else _SWITCHING_COST
    return distance + _APPEARANCE_COST * wrong_appearance + switching_cost


def _assign_to_arms(candidates: list[_Candidate], body: Found | None) -> list[Found | None]:
    """Return the left and the right hand, by giving one or two `candidates` the arms that suit them best."""

    def total_cost(arms: tuple[int, ...]) -> float:
        return sum(_cost_of_arm(candidate, arm, body) for candidate, arm in zip(candidates, arms, strict=True))

    best_arms = min(permutations(ARMS, len(candidates)), key=total_cost)
    hands: list[Found | None] = [None, None]
    for (hand, _), arm in zip(candidates, best_arms, strict=True):
        # If both hands are at one wrist, then one was assigned to an arm that is too far away, and is not the signer's.
        if body and len(candidates) > 1 and wrist_distances(body.points, hand.points[0])[arm] > _FARTHEST_FROM_WRIST:
            continue
        hands[arm] = hand
    return hands


class HandTracker:
    """A tracker finds the hands in each frame in turn.

    It may also add hands to earlier frames whose pictures are still in memory.
    """

    def __init__(self, networks: Networks, history: FrameHistory, bodies: BodyTracker, *, measures_all: bool) -> None:
        self.hands: HandsByFrame = []
        self._carrier = HandCarrier(networks, history, self.hands, measures_all)
        self._networks = networks
        self._pictures = history.pictures
        self._bodies = bodies
        self._palm_reach = _FARTHEST_WITH_BYSTANDERS if bodies.bystanders else _FARTHEST_FROM_WRIST
        self._searched_wrists: set[tuple[int, int]] = set()  # the (frame, arm) pairs that have been searched
        self._failed_at_wrist: dict[int, Snapshot] = {}  # by arm
        self._failed_for_palms: Snapshot | None = None
        self._ended_blocks = 0

    def track_next_frame(self, *, ends_block: bool) -> None:
        """Find the hands in the next frame, whose body must be known.

        The palm detector is run only in the last frame of a block.
        """
        frame = len(self.hands)
        self.hands.append([None, None])
        if frame > 0:
            for arm in ARMS:
                self._follow_forwards(frame, arm)
        recovered_arms = []
        for arm in ARMS:
            if not self.hands[frame][arm] and self._is_worth_a_search(frame, arm):
                self._search_at_wrist(frame, arm)
            elif frame in self._bodies.measured and self._is_astray(frame, arm) and self._recover(frame, arm):
                recovered_arms.append(arm)
        if ends_block:
            self._search_palms(frame)
            self._ended_blocks += 1
        if frame > 0:
            self._carrier.settle(frame)
        for arm in recovered_arms:
            self._forget_while_astray(frame, arm)
        for arm in ARMS:
            self._follow_backwards(frame, arm)

    def finish(self) -> HandsByFrame:
        """Return the hands of all the frames, once the last has been tracked."""
        if self.hands:
            self._carrier.settle(len(self.hands))
        return [[self._carrier.final(frame, hand) for hand in hands] for frame, hands in enumerate(self.hands)]

    def _predicted_region(self, last: Found, frame: int, arm: int, step: int) -> Region:
        """Return where the recent path of the `last` hand leads. `step` is 1 to go forwards, and -1 backwards."""
        region = last.region
        earlier_frame = frame - 2 * step
        earlier = self.hands[earlier_frame][arm] if 0 <= earlier_frame < len(self.hands) else None
        if earlier is None:
            return region
        x = region.x + _MOMENTUM * (region.x - earlier.region.x)
        y = region.y + _MOMENTUM * (region.y - earlier.region.y)
        return region._replace(x=x, y=y)

    def _follow_forwards(self, frame: int, arm: int) -> None:
        """Carry the previous frame's hand into this one, or else measure it where its path leads."""
        last = self.hands[frame - 1][arm]
        if not last:
            return
        region = self._predicted_region(last, frame, arm, step=1)
        if carried := self._carrier.carry(last, frame, region):
            self._add(frame, carried, arm)
        else:
            self._measure(frame, region, arm)

    def _follow_backwards(self, found_frame: int, arm: int) -> None:
        """Follow a newly found hand backwards through the frames in memory that lack it, until it is lost."""
        for frame in range(found_frame - 1, -1, -1):
            later = self.hands[frame + 1][arm]
            if frame not in self._pictures or not later or self.hands[frame][arm]:
                return
            self._measure(frame, self._predicted_region(later, frame, arm, step=-1), arm)
            if not self.hands[frame][arm]:
                self._search_at_wrist(frame, arm)

    def _is_astray(self, frame: int, arm: int) -> bool:
        """Return whether an arm has a hand that lies far from its wrist, although that wrist is visible."""
        hand = self.hands[frame][arm]
        body = self._bodies.at(frame)
        if hand is None or body is None or not sees_wrist(body.points, arm):
            return False
        return wrist_distances(body.points, hand.points[0])[arm] > _ASTRAY

    def _recover(self, frame: int, arm: int) -> bool:
        """Replace a hand that is astray if there is another at its wrist, and return whether there was."""
        hands_before = list(self.hands[frame])
        self.hands[frame][arm] = None
        self._search_at_wrist(frame, arm)
        if self.hands[frame][arm] and not self._is_astray(frame, arm):
            return True
        self.hands[frame] = hands_before
        return False

    def _forget_while_astray(self, recovered_frame: int, arm: int) -> None:
        """Drop what was taken for a hand just before it was recovered, so that it is followed backwards instead."""
        frame = recovered_frame - 1
        while frame in self._pictures and self._is_astray(frame, arm):
            self.hands[frame][arm] = None
            frame -= 1

    def _wrist_moves(self, frame: int, arm: int) -> bool:
        """Return whether a wrist moves between the measured frames on either side of this one."""
        before, after = self._bodies.measured_around(frame)
        return self._bodies.moves(before, after, [WRISTS[arm]])

    def _is_worth_a_search(self, frame: int, arm: int) -> bool:
        """Return whether to look for a missing hand.

        A hand that is at rest and was not just lost is looked for only in the frames where the body was measured.
        """
        if frame in self._bodies.measured:
            return True
        was_just_lost = self.hands[frame - 1][arm] is not None
        if was_just_lost or self._wrist_moves(frame, arm):
            return True
        body = self._bodies.at(frame)
        return body is not None and is_raised(body.points, arm)

    def _search_at_wrist(self, frame: int, arm: int) -> None:
        """Look for a hand at the body's wrist, unless that has been done in this frame."""
        if (frame, arm) in self._searched_wrists:
            return
        self._searched_wrists.add((frame, arm))
        if frame not in self._bodies.measured and self._wrist_moves(frame, arm):
            self._bodies.measure(frame)  # an interpolated wrist would be in the wrong place
        rgb = self._pictures[frame]
        body = self._bodies.at(frame)
        if body is None or not may_show(body.points, WRISTS[arm], rgb):
            return
        last_failure = self._failed_at_wrist.get(arm)
        rough_region = rough_hand(body.points, arm)
        if last_failure and _are_in_one_place(last_failure.region, rough_region) and last_failure.matches(rgb):
            return
        self._measure_if_new(frame, self._networks.hand_region(rgb, body.points, arm), arm)
        if not self.hands[frame][arm] and is_raised(body.points, arm):
            # On small or soft video, the usual region often misses a hand that a larger one finds.
            larger_side = _LARGE_HAND_REGION * shoulder_width(body.points)
            self._measure_if_new(frame, rough_region._replace(side=larger_side), arm)
        if self.hands[frame][arm]:
            self._failed_at_wrist.pop(arm, None)
        elif rough_region.side > 1:
            self._failed_at_wrist[arm] = Snapshot.of(rough_region, rgb, _CHANGE_AT_WRIST)

    def _search_palms(self, frame: int) -> None:
        """Look for the frame's missing hands with the palm detector, in the space in front of the chest."""
        rgb = self._pictures[frame]
        body = self._bodies.at(frame)
        missing_arms = [arm for arm in ARMS if not self.hands[frame][arm]]
        if body is None or not missing_arms:
            return
        shows_a_wrist = any(may_show(body.points, WRISTS[arm], rgb) for arm in missing_arms)
        if not shows_a_wrist and self._ended_blocks % _BLOCKS_PER_IDLE_SEARCH != 0:
            return
        if self._failed_for_palms and self._failed_for_palms.matches(rgb):
            return
        shoulders = shoulder_width(body.points)
        x, y = between_shoulders(body.points)
        signing_space = Region(x, y + shoulders / 3, _SIGNING_SPACE * shoulders)
        for region in self._networks.palms(rgb, signing_space):
            known_regions = [hand.region for hand in self.hands[frame] if hand]
            is_known = any(_are_in_one_place(known, region) for known in known_regions)
            # A hand's wrist is about a quarter of its region's side from the middle.
            gap = wrist_distances(body.points, np.array(region.centre)).min() - region.side / 4 / shoulders
            if gap < self._palm_reach and not is_known and len(known_regions) < len(ARMS):
                self._measure(frame, region, arm=None)
        has_failed = not any(self.hands[frame][arm] for arm in missing_arms)
        self._failed_for_palms = Snapshot.of(signing_space, rgb, _CHANGE_IN_SIGNING_SPACE) if has_failed else None

    def _measure_if_new(self, frame: int, region: Region, arm: int) -> None:
        """Measure a `region`, unless it shows little of the picture, or a hand has already been found there."""
        if region.side <= 1 or not is_near_picture(region.centre, self._pictures[frame], _PAST_EDGE * region.side):
            return
        known_regions = [hand.region for hand in self.hands[frame] if hand]
        if not any(region.strays_from(known) < _SAME_REGION_STRAY for known in known_regions):
            self._measure(frame, region, arm)

    def _measure(self, frame: int, region: Region, arm: int | None) -> None:
        """Add the hand in a `region`, if there is one."""
        if hand := self._networks.hand(self._pictures[frame], region):
            self._add(frame, hand, arm)

    def _add(self, frame: int, hand: Found, arm: int | None) -> None:
        """Add a hand if it is the signer's, and then assign each of the frame's hands to an arm.

        `arm` is the arm whose hand was being looked for, if any.
        """
        body = self._bodies.at(frame)
        if body and not self._may_be_signers(frame, hand, body.points):
            return
        candidates = []
        duplicates = []
        for known_arm, known in enumerate(self.hands[frame]):
            if known and _are_one_hand(known, hand):
                duplicates.append(known)
            elif known:
                candidates.append(_Candidate(known, known_arm))
        if duplicates:  # this hand was found twice, so only its place and its appearance can tell which arm it is on
            surer = max(hand, duplicates[0], key=lambda duplicate: duplicate.presence)
            candidates.append(_Candidate(surer, None))
        else:
            candidates.append(_Candidate(hand, arm))
        self.hands[frame] = _assign_to_arms(candidates[: len(ARMS)], body)

    def _may_be_signers(self, frame: int, hand: Found, body: np.ndarray) -> bool:
        """Return whether a hand has the size and the place for this `body`, and does not hang nearer to a bystander."""
        wrist = hand.points[0]
        if not hand_fits(hand.region.side, shoulder_width(body)):
            return False
        if wrist_distances(body, wrist).min() > _FARTHEST_FROM_WRIST:
            return False
        x, y = wrist[:2]
        if y <= waist(body):  # a raised hand may well reach in front of a bystander
            return True
        signer_x, _ = between_shoulders(body)
        neighbours = self._bodies.neighbours(frame, signer_x)
        return not any(abs(centre(face)[0] - x) < abs(signer_x - x) for face in neighbours)
