"""Tell whether a person signs, and how much, by looking at that person's hands in a few frames of a clip.

A person is known by a tube, which is the boxes of their face through the clip. A frame in which their body is measured
is called a probe. A length "in faces" is a multiple of the long side of their face's box.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from signreel.vision.boxes import Box, around, as_box, below_face, centre, grown, long_side
from signreel.vision.landmarks.body import NECK, SHOULDERS_IN_FACES, between_shoulders, hand_fits, shoulder_width
from signreel.vision.landmarks.networks import Found, HandNetworks
from signreel.vision.landmarks.points import ARMS, ELBOWS, INDEX_KNUCKLES, VISIBILITY, WRISTS
from signreel.vision.landmarks.poses import Picture, Poses
from signreel.vision.landmarks.regions import Region
from signreel.vision.motion import Motion
from signreel.vision.tubes import Tube

# These are distances below the shoulders, in shoulder widths. A hand that hangs at rest is more than 1.5 below them.
_CHEST = 0.6
_WAIST = 0.95
_HIPS = 1.3
# These lengths are in shoulder widths.
_NEAR_WRIST = 0.5  # the hand network and the body network must agree this closely on where a wrist is
_LEAST_SWING = 0.3  # a wrist must move this far for its arm to be swinging

# These are thresholds on the body network's probability that a wrist is visible.
_LEAST_VISIBILITY = 0.2
_LIKELY_VISIBILITY = 0.7
_SURE_VISIBILITY = 0.98  # above this, skip the hand network, which often misses a hand in front of the face

# These speeds are in faces a second.
_MOVING_SPEED = 0.5
_LOW_MOVING_SPEED = 1.0  # a hand below the waist must be this fast
_FULL_WEIGHT_SPEED = 1.5  # a hand this fast has its full weight
_WEIGHT_OF_A_STILL_HAND = 0.15  # low, since a listener may rest their chin on a hand
_WEIGHT_OF_THE_OTHER_HAND = 0.5

PROBES_PER_SECOND = 4
_TRUSTED_SECONDS = 2  # `signing_hand` takes a confirmed hand to stay on its arm for this long
_LEAST_PROBES = 8
_MOST_PROBES = 24
# The frames by which these shares of a person's total motion have happened are probed first. They cluster around the
# middle, since a sign is made between the arm's swing up and its swing down.
_BUSY_SHARES = 0.5, 0.35, 0.65, 0.2, 0.8
_PALM_REGION_FACES = 7  # the side of the square in which the palm detector looks
_HEAD_FACES = 1.3  # the side of the box in which the head's speed is measured


@dataclass(frozen=True)
class SeenHand:
    """One of a person's hands, as it is seen in one frame."""

    drop: float  # from the shoulders down to its middle, in shoulder widths
    speed: float  # how much faster than the head it moves, in faces a second
    is_held_up: bool  # whether it is higher than its elbow

    @property
    def may_sign(self) -> bool:
        """Whether the hand moves above the hips, or is held up as in fingerspelling."""
        if self.drop < _CHEST:
            return True
        if self.drop < _WAIST:
            return self.is_held_up or self.speed > _MOVING_SPEED
        return self.drop < _HIPS and self.speed > _LOW_MOVING_SPEED

    @property
    def height(self) -> float:
        """How high the hand is, from 0 at the hips to 1 at the chest or higher."""
        return float(np.interp(self.drop, [_CHEST, _HIPS], [1, 0]))

    @property
    def weight(self) -> float:
        """How much the hand looks like signing, from 0 at the hips to 1 when it moves at the chest or higher."""
        if not self.may_sign:
            return 0.0
        liveliness = np.interp(self.speed, [0, _FULL_WEIGHT_SPEED], [_WEIGHT_OF_A_STILL_HAND, 1])
        return float(self.height * liveliness)


def _box_around(hand: Found) -> Box:
    points = hand.points[:, :2]
    return as_box([*points.min(axis=0), *points.max(axis=0)])


class Person:
    """A person is the owner of a face tube. Each frame is measured only when an answer needs it, and only once."""

    def __init__(self, networks: HandNetworks, frames: Mapping[int, Picture], motion: Motion, tube: Tube) -> None:
        """Take the `frames` that can be measured, by their numbers. In a long clip those are only some."""
        self.poses = Poses(networks, frames, tube)
        self._networks = networks
        self._frames = frames
        self._motion = motion
        self._tube = tube
        self._hands_by_frame: dict[int, list[SeenHand]] = {}
        self._confirmed_frames: dict[int, list[int]] = {arm: [] for arm in ARMS}  # where each arm's hand was confirmed
        # Only some frames are searched, so a face may be present before its first detection and after its last.
        search_gap = int(np.median(np.diff(tube.frames))) if len(tube.frames) > 1 else len(motion.maps)
        self._present_frames = tube.frames_around(search_gap, len(motion.maps))

    @cached_property
    def signs(self) -> bool:
        """Whether either hand may be signing in any probed frame. The first frame settles it for most signers."""
        return any(hand.may_sign for hand in self._seen_hands())

    @cached_property
    def signs_plainly(self) -> bool:
        """Whether a hand that may sign is seen above the waist, where a fidgeting bystander's seldom is.

        Unless it is in the busiest frame, it must be seen in two. Among many frames, one may give someone the hand of
        a person in front of them.
        """
        plain_frames = set()
        for frame in self._probed_frames():
            if any(hand.may_sign and hand.drop < _WAIST for hand in self._hands_at(frame)):
                plain_frames.add(frame)
            if len(plain_frames) > 1 or self._busy_frames[0] in plain_frames:
                return True
        return False

    @cached_property
    def signing(self) -> float:
        """The mean weight of the person's hands over the whole clip. It is 0 only for someone who does not sign."""
        if not self.signs:
            return 0.0
        weights = [self._weight_at(frame) for frame in self._even_frames]
        if not any(weights):  # the sign was so brief that it fell between those frames
            weights.append(max(self._weight_at(frame) for frame in self._busy_frames))
        return float(np.mean(weights)) * len(self._present_frames) / len(self._motion.maps)

    def signing_hand(self, frame: int) -> SeenHand | None:
        """Return the hand that looks most like signing in a frame, or None if neither may be signing.

        This is for going through all the measurable frames, so the hand network is spared: it looks only at a hand that
        would be returned, and not at one that it has confirmed a moment before or after.
        """
        body = self.poses.at(frame)
        if body is None:
            return None
        hands = {arm: self._unconfirmed_hand(frame, body, arm) for arm in ARMS}
        for arm in sorted(hands, key=lambda arm: -hands[arm].weight):
            if not hands[arm].may_sign:
                continue
            if self._was_confirmed_near(frame, body, arm) or self._is_hand_there(frame, body, arm):
                return hands[arm]
        return None

    def swings_an_arm(self) -> bool:
        """Return whether one of the person's arms moves far and rises above the hips, whatever its hand does."""
        for wrist in WRISTS:
            bodies = [body for _, body in self._bodies() if body[wrist, VISIBILITY] > _LIKELY_VISIBILITY]
            if not bodies:
                continue
            places = np.array([(body[wrist, :2] - between_shoulders(body)) / shoulder_width(body) for body in bodies])
            least_drop = places[:, 1].min()
            if np.ptp(places, axis=0).max() > _LEAST_SWING and least_drop < _HIPS:
                return self.has_a_hand()
        return False

    def has_a_hand(self) -> bool:
        """Return whether the hand network sees a hand on either arm, at any height.

        It sees none on a bottle or a chair that was mistaken for a body.
        """
        return any(self._is_hand_confirmed(frame, body, arm) for frame, body in self._bodies() for arm in ARMS)

    def has_hand_nearby(self) -> bool:
        """Return whether the palm detector sees a hand that may sign, as in a close-up where no arms are found."""
        for frame in self._busy_frames:
            rgb = self._frames[frame].rgb()
            face = self._tube.box_at(frame)
            face_x, face_y = centre(face)
            face_side = long_side(face)
            shoulders = SHOULDERS_IN_FACES * face_side
            signing_space = Region(face_x, face_y + face_side, _PALM_REGION_FACES * face_side)
            for region in self._networks.palms(rgb, signing_space):
                hand = self._networks.hand(rgb, region)
                if hand and hand_fits(hand.region.side, shoulders):
                    drop = (hand.points[:, 1].mean() - face_y) / shoulders - NECK
                    if SeenHand(drop, self._speed(frame, _box_around(hand)), is_held_up=False).may_sign:
                        return True
        return False

    def _probed_frames(self) -> Iterator[int]:
        """Yield the frames to probe: the busy ones, and then evenly spread ones if a body has been found by then."""
        yield from self._busy_frames
        if self.poses.bodies:
            yield from self._even_frames

    def _bodies(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each probed frame that shows the person's body, with that body."""
        for frame in self._probed_frames():
            body = self.poses.at(frame)
            if body is not None:
                yield frame, body

    def _seen_hands(self) -> Iterator[SeenHand]:
        """Yield the person's hands in each probed frame."""
        for frame in self._probed_frames():
            yield from self._hands_at(frame)

    @cached_property
    def _even_frames(self) -> list[int]:
        """A few measurable frames, spread evenly over the time in which the person is present."""
        wanted_count = round(PROBES_PER_SECOND * len(self._present_frames) / self._motion.frame_rate)
        count = min(max(wanted_count, _LEAST_PROBES), _MOST_PROBES, len(self._present_frames))
        return [self.poses.nearest(part[len(part) // 2]) for part in np.array_split(self._present_frames, count)]

    @cached_property
    def _busy_frames(self) -> list[int]:
        """A few measurable frames, chosen where there is most motion in front of the chest.

        They are spaced by accumulated motion and not by time, so even a brief sign is sampled.
        """
        amounts = []
        for frame, face in zip(self._present_frames, self._tube.boxes_at(self._present_frames), strict=True):
            chest = below_face(as_box(face), drop=1, width=4, height=3)
            speeds = self._motion.at(frame)[self._motion.cells(chest)]
            amounts.append(speeds.sum(dtype=float) + 1e-6)  # in a still clip, every frame then has the same share
        running_totals = np.cumsum(amounts)
        positions = np.searchsorted(running_totals, np.multiply(_BUSY_SHARES, running_totals[-1]))
        frames = [self.poses.nearest(frame) for frame in self._present_frames[positions]]
        return list(dict.fromkeys(frames))

    def _weight_at(self, frame: int) -> float:
        """Return the weight of the frame's busier hand, plus a share of the other's."""
        weights = [hand.weight for hand in self._hands_at(frame)]
        if len(weights) < 2:
            return sum(weights)
        return max(weights) + _WEIGHT_OF_THE_OTHER_HAND * min(weights)

    def _hands_at(self, frame: int) -> list[SeenHand]:
        """Return the person's hands in a frame, leaving out any that is below the hips or is not surely there."""
        if frame not in self._hands_by_frame:
            body = self.poses.at(frame)
            hands = [] if body is None else [self._hand_on(frame, body, arm) for arm in ARMS]
            self._hands_by_frame[frame] = [hand for hand in hands if hand]
        return self._hands_by_frame[frame]

    def _hand_on(self, frame: int, body: np.ndarray, arm: int) -> SeenHand | None:
        """Return the hand on one arm, or None if it is below the hips or may not be there."""
        hand = self._unconfirmed_hand(frame, body, arm)
        return hand if hand.drop <= _HIPS and self._is_hand_there(frame, body, arm) else None

    def _unconfirmed_hand(self, frame: int, body: np.ndarray, arm: int) -> SeenHand:
        """Return the hand on one arm as the body network places it, which may be only a guess."""
        x, y = body[INDEX_KNUCKLES[arm], :2]
        drop = (y - between_shoulders(body)[1]) / shoulder_width(body)
        speed = self._speed(frame, around((x, y), self.poses.face_side, self.poses.face_side))
        return SeenHand(float(drop), speed, is_held_up=bool(y < body[ELBOWS[arm], 1]))

    def _is_hand_there(self, frame: int, body: np.ndarray, arm: int) -> bool:
        """Return whether the body network is sure of the hand on one arm, or else the hand network confirms it."""
        return body[WRISTS[arm], VISIBILITY] > _SURE_VISIBILITY or self._is_hand_confirmed(frame, body, arm)

    def _was_confirmed_near(self, frame: int, body: np.ndarray, arm: int) -> bool:
        """Return whether the hand on one arm is likely to be visible, and was confirmed in a frame close in time."""
        reach = _TRUSTED_SECONDS * self._motion.frame_rate
        is_near = any(abs(frame - confirmed) <= reach for confirmed in self._confirmed_frames[arm])
        return is_near and body[WRISTS[arm], VISIBILITY] > _LIKELY_VISIBILITY

    def _is_hand_confirmed(self, frame: int, body: np.ndarray, arm: int) -> bool:
        """Return whether a hand of this body's size is on one arm.

        This check is needed because the body network sometimes places a wrist on another person's hand.
        """
        wrist = body[WRISTS[arm]]
        if wrist[VISIBILITY] < _LEAST_VISIBILITY:
            return False
        rgb = self._frames[frame].rgb()
        shoulders = shoulder_width(body)
        region = self._networks.hand_region(rgb, body, arm)
        hand = self._networks.hand(rgb, region) if region.side > 1 else None
        if not hand or not hand_fits(hand.region.side, shoulders):
            return False
        if math.dist(hand.points[0, :2], wrist[:2]) >= _NEAR_WRIST * shoulders:
            return False
        self._confirmed_frames[arm].append(frame)
        return True

    def _speed(self, frame: int, hand_box: Box) -> float:
        """Return how much faster than the head the hand in `hand_box` moves, in faces a second."""
        speeds = self._motion.at(frame)
        face = self._tube.box_at(frame)
        hand_speeds = speeds[self._motion.cells(hand_box)]
        head_speeds = speeds[self._motion.cells(grown(face, _HEAD_FACES))]
        if not hand_speeds.size or not head_speeds.size:
            return 0.0
        # The head's speed is taken from its slower parts, since the hand may be in front of the rest.
        excess_speed = np.quantile(hand_speeds, 0.75) - np.quantile(head_speeds, 0.25)
        return float(excess_speed * self._motion.frame_rate / long_side(face))


def anyone_signs(people: list[Person]) -> bool:
    """Return whether a hand that may sign is seen on any of these people's arms, or at least near one of them."""
    return any(person.signs for person in people) or any(person.has_hand_nearby() for person in people)
