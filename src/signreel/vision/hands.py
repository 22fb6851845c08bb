"""Tells whether a person signs, and how much, by their own hands in a few frames of a clip."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from signreel.vision.boxes import Box, around, as_box, centre, grown, long_side
from signreel.vision.landmarks.networks import Found, HandNetworks, Region
from signreel.vision.landmarks.points import ELBOWS, SHOULDERS, WRISTS
from signreel.vision.landmarks.poses import Picture, Poses
from signreel.vision.landmarks.tracking import NECK, SHOULDERS_IN_FACES, fits_body, shoulder_width
from signreel.vision.motion import Motion
from signreel.vision.tubes import Tube

# Heights are in shoulder widths below the shoulders. A hand that hangs is lower than 1.5.
_CHEST, _WAIST, _HIPS = 0.6, 0.95, 1.3
_NEAR_WRIST, _LEAST_SWING = 0.5, 0.3  # shoulder widths
_KNUCKLE = 4  # the index finger's point in a body comes this long after its wrist's
# Of a wrist. The hand network misses many a hand before the face, so a sure wrist counts without it.
_LEAST_VISIBILITY, _LIKELY_VISIBILITY, _SURE_VISIBILITY = 0.2, 0.7, 0.98
_MOVING_SPEED, _LOW_MOVING_SPEED, _FULL_SPEED = 0.5, 1.0, 1.5  # face widths in a second
_WEIGHT_OF_A_HELD_HAND = 0.15  # against a moving one, since listeners rest their chins on theirs
_WEIGHT_OF_THE_OTHER_HAND = 0.5

_PROBES_PER_SECOND, _LEAST_PROBES, _MOST_PROBES = 4, 8, 24
_BUSY_SHARES = 0.5, 0.35, 0.65, 0.2, 0.8  # of a person's motion; a sign lies between its swings up and down
_PALM_REGION_FACES = 7


@dataclass(frozen=True)
class SeenHand:
    """One of a person's own hands in one frame."""

    drop: float  # of its middle below the shoulders, in shoulder widths
    speed: float  # beyond the head's, in face widths a second
    is_held_up: bool  # whether it is higher than its elbow

    @property
    def may_sign(self) -> bool:
        """Whether it moves above the hips, or is held up as for a letter."""
        if self.drop < _CHEST:
            return True
        if self.drop < _WAIST:
            return self.is_held_up or self.speed > _MOVING_SPEED
        return self.drop < _HIPS and self.speed > _LOW_MOVING_SPEED

    @property
    def weight(self) -> float:
        """How much it looks like signing, from 0 at the hips to 1 when it moves at the chest or higher."""
        height = np.interp(self.drop, [_CHEST, _HIPS], [1, 0])
        liveliness = np.interp(self.speed, [0, _FULL_SPEED], [_WEIGHT_OF_A_HELD_HAND, 1])
        return float(height * liveliness) if self.may_sign else 0.0


def _bounds(hand: Found) -> Box:
    return as_box([*hand.points[:, :2].min(axis=0), *hand.points[:, :2].max(axis=0)])


class Person:
    """The owner of a face tube. Each frame is measured only when an answer needs it, and only once."""

    def __init__(self, networks: HandNetworks, frames: Mapping[int, Picture], motion: Motion, tube: Tube) -> None:
        self.poses = Poses(networks, frames, tube)
        self._networks = networks
        self._frames = frames
        self._motion = motion
        self._tube = tube
        self._hands: dict[int, list[SeenHand]] = {}
        # A face is there for a while before its first detection and after its last.
        margin = int(np.median(np.diff(tube.frames))) if len(tube.frames) > 1 else len(motion.maps)
        self._span = np.arange(max(tube.frames[0] - margin + 1, 0), min(tube.frames[-1] + margin, len(motion.maps)))

    @cached_property
    def signs(self) -> bool:
        """Whether either hand may sign in any frame that is tried. The first frame settles it for most signers."""
        return any(hand.may_sign for frame in self._probes() for hand in self._hands_at(frame))

    @cached_property
    def signs_plainly(self) -> bool:
        """Whether such a hand is also above the waist, where a fidgeting bystander's seldom is."""
        return any(hand.may_sign and hand.drop < _WAIST for frame in self._probes() for hand in self._hands_at(frame))

    @cached_property
    def signing(self) -> float:
        """The mean weight of the hands over the whole clip. It is 0 only for a person who does not sign."""
        if not self.signs:
            return 0.0
        weights = [self._weight_at(frame) for frame in self._even_frames]
        if not any(weights):  # the sign was so brief that it fell between them
            weights.append(max(map(self._weight_at, self._busy_frames)))
        return float(np.mean(weights)) * len(self._span) / len(self._motion.maps)

    def swings_an_arm(self) -> bool:
        """Whether an arm of their own goes far from frame to frame and rises above the hips, whatever its hand does."""
        for wrist in WRISTS:
            seen = [body for _, body in self._bodies() if body[wrist, 3] > _LIKELY_VISIBILITY]
            places = [(body[wrist, :2] - body[SHOULDERS, :2].mean(axis=0)) / shoulder_width(body) for body in seen]
            if places and np.ptp(places, axis=0).max() > _LEAST_SWING and min(y for _, y in places) < _HIPS:
                return self.has_a_hand()
        return False

    def has_a_hand(self) -> bool:
        """Whether the hand network sees a hand on either arm, at any height, as it does on no bottle or chair."""
        return any(self._confirmed(body, wrist, frame) for frame, body in self._bodies() for wrist in WRISTS)

    def has_hand_nearby(self) -> bool:
        """Whether the palm detector sees a hand that may sign, as in a close-up where the arms cannot be placed."""
        for frame in self._busy_frames:
            rgb = self._frames[frame].rgb()
            face = self._face_at(frame)
            x, y = centre(face)
            side = long_side(face)
            width = SHOULDERS_IN_FACES * side
            for region in self._networks.palms(rgb, Region(x, y + side, _PALM_REGION_FACES * side)):
                hand = self._networks.hand(rgb, region)
                if hand and fits_body(hand, width):
                    drop = (hand.points[:, 1].mean() - y) / width - NECK
                    if SeenHand(drop, self._speed(_bounds(hand), frame), is_held_up=False).may_sign:
                        return True
        return False

    def _probes(self) -> Iterator[int]:
        yield from self._busy_frames
        if self.poses.bodies:
            yield from self._even_frames

    def _bodies(self) -> Iterator[tuple[int, np.ndarray]]:
        for frame in self._probes():
            body = self.poses.at(frame)
            if body is not None:
                yield frame, body

    @cached_property
    def _even_frames(self) -> list[int]:
        wanted = round(_PROBES_PER_SECOND * len(self._span) / self._motion.frame_rate)
        parts = np.array_split(self._span, min(max(wanted, _LEAST_PROBES), _MOST_PROBES, len(self._span)))
        return [self.poses.nearest(part[len(part) // 2]) for part in parts]

    @cached_property
    def _busy_frames(self) -> list[int]:
        """Frames that are spread evenly over the motion before the chest, so that a brief sign has its share."""
        amounts = []
        for frame, box in zip(self._span, self._tube.boxes_at(self._span), strict=True):
            x, y = centre(as_box(box))
            side = long_side(as_box(box))
            speeds = self._motion.at(frame)[self._motion.cells(around((x, y + side), 4 * side, 3 * side))]
            amounts.append(speeds.sum(dtype=float) + 1e-6)
        so_far = np.cumsum(amounts)
        frames = self._span[np.searchsorted(so_far, np.multiply(_BUSY_SHARES, so_far[-1]))]
        return list(dict.fromkeys(map(self.poses.nearest, frames)))

    def _face_at(self, frame: int) -> Box:
        return as_box(self._tube.boxes_at(np.array([frame]))[0])

    def _weight_at(self, frame: int) -> float:
        weights = sorted((hand.weight for hand in self._hands_at(frame)), reverse=True)
        return sum(share * weight for share, weight in zip((1, _WEIGHT_OF_THE_OTHER_HAND), weights, strict=False))

    def _hands_at(self, frame: int) -> list[SeenHand]:
        if frame not in self._hands:
            body = self.poses.at(frame)
            hands = [] if body is None else [self._hand_of(body, side, frame) for side in (0, 1)]
            self._hands[frame] = [hand for hand in hands if hand]
        return self._hands[frame]

    def _hand_of(self, body: np.ndarray, side: int, frame: int) -> SeenHand | None:
        """Return the left or the right hand, if it is above the hips and is surely there."""
        wrist = WRISTS[side]
        x, y = body[wrist + _KNUCKLE, :2]
        drop = (y - body[SHOULDERS, 1].mean()) / shoulder_width(body)
        if drop > _HIPS or not (body[wrist, 3] > _SURE_VISIBILITY or self._confirmed(body, wrist, frame)):
            return None
        speed = self._speed(around((x, y), self.poses.face_side, self.poses.face_side), frame)
        return SeenHand(drop, speed, is_held_up=y < body[ELBOWS[side], 1])

    def _confirmed(self, body: np.ndarray, wrist: int, frame: int) -> bool:
        """Whether a hand of this body's size is at `wrist`. The body network puts wrists on other people's too."""
        if body[wrist, 3] < _LEAST_VISIBILITY:
            return False
        rgb = self._frames[frame].rgb()
        width = shoulder_width(body)
        region = self._networks.hand_at(rgb, body, wrist)
        hand = self._networks.hand(rgb, region) if region.side > 1 else None
        if not hand or not fits_body(hand, width):
            return False
        return math.dist(hand.points[0, :2], body[wrist, :2]) < _NEAR_WRIST * width

    def _speed(self, box: Box, frame: int) -> float:
        """Return how much faster than the head the hand in `box` moves, in face widths a second."""
        speeds = self._motion.at(frame)
        face = self._face_at(frame)
        of_hand = speeds[self._motion.cells(box)]
        of_head = speeds[self._motion.cells(grown(face, 1.3))]
        if not of_hand.size or not of_head.size:
            return 0.0
        # The slower parts of the head stand for it, since the hand may be in front of the others.
        beyond = np.quantile(of_hand, 0.75) - np.quantile(of_head, 0.25)
        return float(beyond * self._motion.frame_rate / long_side(face))


def anyone_signs(people: list[Person]) -> bool:
    """Whether a hand that may sign is seen on any of these people's arms, or at least near one of them."""
    return any(person.signs for person in people) or any(person.has_hand_nearby() for person in people)
