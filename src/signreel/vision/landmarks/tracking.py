"""Follows one person's body, hands and face through a clip.

Frames come in blocks of about a sixth of a second. The body is measured at the end of each, and between only where it
must be. Hands and face are measured in every frame, each in the region that the frame beside it gave. A hand that is
found anew is followed backwards too, so the costly searches are needed only once in a block.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, permutations

import numpy as np

from signreel.vision.boxes import Box, around, as_box, centre, long_side
from signreel.vision.landmarks.networks import Found, Networks, Region, body_below, rough_hand
from signreel.vision.landmarks.points import HANDS, NOSE, PARTS, SHOULDERS, WRISTS, Landmarks
from signreel.vision.tubes import Tube

_BLOCK_SECONDS, _MOST_BLOCK_FRAMES = 1 / 6, 10
_HELD_FRAMES, _HELD_BYTES = 32, 96 * 2**20  # how far back a hand can be followed
_ARM_POINTS = [NOSE, *range(11, 17)]
SHOULDERS_IN_FACES, _HALF_BODY_FACES = 2.0, 1.5
# Lengths are in shoulder widths.
NECK = 0.62  # from between the shoulders up to the middle of the face
_HAND_SIDES = 0.33, 2.2  # of a hand's region: a small hand seen end on, and a large one near the camera
_LARGE_HAND = 0.9
_STRAIGHT = 0.1  # a hand this near to a straight path lets the body be interpolated
_STILL = 0.12  # and so does a point of the body that moves less than this in a block
_PAST_EDGE = 0.15  # a wrist this far outside the picture may still have fingers in it; likewise of a region's side
_WAIST = 0.9  # below the shoulders
_SIGNING_SPACE = 3.0
_FARTHEST_FROM_WRIST = 1.0
_FARTHEST_IN_COMPANY = 0.3  # for a hand that is found anew, since a neighbour's may hang beside the signer's
_LOOKS_WEIGHT, _STAYING_WEIGHT = 0.3, 0.2  # against the distance from the body's wrist, in telling left from right
_SAME_HAND = 0.12  # of its region's side: the mean distance between two measurements' points
_SAME_REGION, _CLOSER = 0.7, 2 / 3
_MOMENTUM = 0.7  # the share of its last step that a hand is expected to take again
_SELDOM_BLOCKS = 4  # how often palms are looked for while the body says that the hand is out of the picture

Timed = tuple[float, np.ndarray]  # a frame's seconds, and its RGB picture
Hands = list[Found | None]  # the left, and the right


def shoulder_width(body: np.ndarray) -> float:
    """In profile the shoulders close up, and the neck's length stands in."""
    nose, left, right = (body[point, :2].tolist() for point in (NOSE, *SHOULDERS))
    return max(
        math.dist(left, right), 1.2 * math.dist([(a + b) / 2 for a, b in zip(left, right, strict=True)], nose), 1
    )


def waist(body: np.ndarray) -> float:
    """Its y. The hips are often out of the picture."""
    return float(body[SHOULDERS, 1].mean()) + _WAIST * shoulder_width(body)


def are_raised(bodies: np.ndarray, visibility: np.ndarray) -> np.ndarray:
    """(T, 2) bool, for (T, 33, 3) bodies: whether the left and the right wrist are seen, and above the waist."""
    waists = np.array(list(map(waist, bodies)))
    return (bodies[:, WRISTS, 1] < waists[:, None]) & (visibility[:, WRISTS] > 0.5)


def _is_raised(body: np.ndarray, side: int) -> bool:
    return bool(are_raised(body[None], body[None, :, 3])[0, side])


def head_above(body: np.ndarray) -> Box:
    """Return the box of a face by the shoulders alone. Where a face is hidden, the nose is often put on the neck."""
    left, right = body[SHOULDERS, :2]
    width = max(math.dist(left, right), 1)
    x, y = (left + right) / 2
    return around((x, y - NECK * width), width / SHOULDERS_IN_FACES, width / SHOULDERS_IN_FACES)


def carries(body: np.ndarray, face: Box) -> bool:
    """Whether the shoulders are where that face's would be, and as wide."""
    head = head_above(body)
    is_in_place = math.dist(centre(head), centre(face)) < 0.6 * long_side(face)
    return is_in_place and 2 / 3 < long_side(head) / long_side(face) < 3 / 2


def is_under(body: np.ndarray, face: Box) -> bool:
    """Whether a body is that face's. The face may have been seen a moment earlier."""
    return math.dist(body[NOSE, :2], centre(face)) < long_side(face) or carries(body, face)


def painted_over(rgb: np.ndarray, faces: Iterable[Box]) -> np.ndarray:
    """Return a copy without the owners of `faces`. The body network leaves a hidden face for a neighbour's."""
    painted = rgb.copy()
    for face in faces:
        x, y = centre(face)
        side = long_side(face)
        left, right, top = np.maximum([x - _HALF_BODY_FACES * side, x + _HALF_BODY_FACES * side, y - side], 0)
        painted[int(top) :, int(left) : int(right)] = 128
    return painted


def fits_body(hand: Found, width: float) -> bool:
    """Whether a hand has the size for shoulders of that `width`. Those in an inset do not fit the people around it."""
    return _HAND_SIDES[0] < hand.region.side / width < _HAND_SIDES[1]


def _wrist_gaps(point: np.ndarray, body: np.ndarray) -> np.ndarray:
    return np.hypot(*(body[WRISTS, :2] - point[:2]).T) / shoulder_width(body)


def _may_belong(hand: Found, body: np.ndarray) -> bool:
    return fits_body(hand, shoulder_width(body)) and _wrist_gaps(hand.points[0], body).min() <= _FARTHEST_FROM_WRIST


def _are_one(first: Found, second: Found) -> bool:
    apart = np.hypot(*(first.points - second.points)[:, :2].T).mean()
    return apart < _SAME_HAND * max(first.region.side, second.region.side)


class _Tracker:
    def __init__(
        self, networks: Networks, face_at: Callable[[int], Box | None], needs_face: bool, others: Sequence[Tube]
    ) -> None:
        self._networks, self._face_at, self._needs_face = networks, face_at, needs_face
        self._palm_reach = _FARTHEST_IN_COMPANY if others else _FARTHEST_FROM_WRIST
        self._others = others
        self.frames: dict[int, np.ndarray] = {}
        self.times: list[float] = []
        self.bodies: dict[int, Found | None] = {}  # those that were measured
        self.hands: list[Hands] = []
        self.faces: dict[int, Found | None] = {}
        self._body_region: Region | None = None
        self._blocks, self._looked = 0, set[tuple[int, int]]()

    def _is_signers(self, body: Found | None, face: Box | None) -> bool:
        return body is not None and (not face or is_under(body.points, face))

    def _measure_body(self, at: int) -> None:
        rgb, face, networks = self.frames[at], self._face_at(at), self._networks
        self._needs_face |= face is not None
        body = networks.body(rgb, self._body_region) if self._body_region else None
        if not self._is_signers(body, face):
            # The first answer tells where to look. Under a hidden face, the second look may then find nobody.
            firsts = filter(None, (networks.body(rgb, region) for region in self._starts(rgb, face)))
            bodies = (networks.body(rgb, first.region) or (first if face else None) for first in firsts)
            # With no face to go by, the body must show one: the networks take bottles and chairs for people.
            real = (each for each in bodies if each and (face or self._face_on(rgb, each)))
            body = next((each for each in real if self._is_signers(each, face)), None)
        if body is None and face:
            body = self._body_apart(at, face)
        self.bodies[at] = body
        self._body_region = body.region if body else self._body_region

    def _neighbours(self, at: int, x: float) -> list[Box]:
        """Return the faces of the bystanders who are to either side of a signer at `x`, and not behind an inset."""
        others = [as_box(tube.boxes_at(np.array([at]))[0]) for tube in self._others]
        return [box for box in others if abs(centre(box)[0] - x) > _HALF_BODY_FACES * long_side(box)]

    def _is_neighbours(self, at: int, hand: Found, body: np.ndarray) -> bool:
        """Whether a hand hangs nearer to a bystander than to the signer. A raised one may reach in front of them."""
        x, y = hand.points[0, :2]
        middle = body[SHOULDERS, 0].mean()
        is_nearer = any(abs(centre(face)[0] - x) < abs(middle - x) for face in self._neighbours(at, middle))
        return is_nearer and y > waist(body)

    def _body_apart(self, at: int, face: Box) -> Found | None:
        """Look under `face` once more, with the people on either side painted over."""
        beside = self._neighbours(at, centre(face)[0])
        if not beside:
            return None
        body = self._networks.body(painted_over(self.frames[at], beside), body_below(face))
        return body if self._is_signers(body, face) else None

    def _starts(self, rgb: np.ndarray, face: Box | None) -> Iterable[Region]:
        if face:
            region = body_below(face)
            yield region
            # Someone at rest whose face is hidden is often recognised only from closer up.
            yield region._replace(y=region.y - long_side(face), side=_CLOSER * region.side)
        if face or not self._needs_face:  # or it might take up a bystander once the signer has gone
            yield from self._networks.people(rgb)[: 3 if face else 1]

    def _measured_around(self, at: int) -> tuple[int, int]:
        before = next(each for each in range(at, -1, -1) if each in self.bodies)
        return before, next(each for each in range(at, len(self.times)) if each in self.bodies)

    def _share(self, at: int, before: int, after: int) -> float:
        return (self.times[at] - self.times[before]) / (self.times[after] - self.times[before] or 1)

    def body(self, at: int) -> Found | None:
        if at in self.bodies:
            return self.bodies[at]
        before, after = self._measured_around(at)
        first, last, share = self.bodies[before], self.bodies[after], self._share(at, before, after)
        if first is None or last is None:
            return None
        presence = first.presence + share * (last.presence - first.presence)
        return Found(first.points + share * (last.points - first.points), presence, first.region)

    def _is_in_picture(self, body: np.ndarray, point: int, rgb: np.ndarray) -> bool:
        margin, (x, y) = _PAST_EDGE * shoulder_width(body), body[point, :2]
        return body[point, 3] >= 0.1 and -margin < x < rgb.shape[1] + margin and -margin < y < rgb.shape[0] + margin

    def _moves(self, before: int, after: int, points: Iterable[int]) -> bool:
        first, last = self.bodies[before], self.bodies[after]
        if first is None or last is None:
            return first is not last
        rgb, limit = self.frames[after], _STILL * shoulder_width(first.points)
        seen = (p for p in points if any(self._is_in_picture(each.points, p, rgb) for each in (first, last)))
        return any(math.dist(first.points[p, :2], last.points[p, :2]) > limit for p in seen)

    def _can_interpolate(self, before: int, after: int) -> bool:
        """A hand that was measured all the way shows whether its arm went straight."""
        body, points = self.bodies[before], set(_ARM_POINTS)
        for side, wrist in enumerate(WRISTS):
            hands = [each[side] for each in self.hands[before : after + 1]]
            if body and all(hands):
                path = np.array([hand.points[0, :2] for hand in hands if hand])
                shares = np.array([self._share(at, before, after) for at in range(before, after + 1)])
                bend = np.hypot(*(path[0] + shares[:, None] * (path[-1] - path[0]) - path).T).max()
                if bend > _STRAIGHT * shoulder_width(body.points):
                    return False
                points -= {wrist, wrist - 2}
        return not self._moves(before, after, points)

    def _fill_body(self, before: int, after: int) -> None:
        if after - before > 1 and not self._can_interpolate(before, after):
            self._measure_body(middle := (before + after) // 2)
            self._fill_body(before, middle)
            self._fill_body(middle, after)

    def _add_hand(self, at: int, hand: Found | None, side: int | None) -> None:
        """Gives each hand of the frame its side. `side` is the one that it was looked for as, if any."""
        body, known = self.body(at), [(each, its) for its, each in enumerate(self.hands[at]) if each]
        if hand is None:
            return
        if body and (not _may_belong(hand, body.points) or self._is_neighbours(at, hand, body.points)):
            return
        twins = [pair for pair in known if _are_one(pair[0], hand)]
        if twins:  # then only its place and its looks tell whose it is
            hand, side = max(hand, twins[0][0], key=lambda each: each.presence), None
        candidates = [*(pair for pair in known if not any(pair is twin for twin in twins)), (hand, side)][:2]

        def costs(found: Found, was: int | None) -> list[float]:
            gaps = _wrist_gaps(found.points[0], body.points).tolist() if body else (0, 0)
            return [
                gaps[new] + _LOOKS_WEIGHT * abs(found.leftness - (new == 0)) + _STAYING_WEIGHT * (was != new)
                for new in (0, 1)
            ]

        table = [costs(*each) for each in candidates]
        sides = min(
            permutations((0, 1), len(table)), key=lambda its: sum(row[s] for row, s in zip(table, its, strict=True))
        )
        self.hands[at] = [None, None]
        for (found, _), its in zip(candidates, sides, strict=True):
            # Two hands at one wrist are not both the signer's: the other arm is too far away to have either.
            if not body or len(sides) == 1 or _wrist_gaps(found.points[0], body.points)[its] <= _FARTHEST_FROM_WRIST:
                self.hands[at][its] = found

    def _follow(self, at: int, side: int, step: int) -> None:
        """From the frame `step` before."""
        if not (last := self.hands[at - step][side]):
            return
        region, earlier = last.region, at - 2 * step
        if 0 <= earlier < len(self.hands) and (before := self.hands[earlier][side]):
            region = region._replace(
                x=region.x + _MOMENTUM * (region.x - before.region.x),
                y=region.y + _MOMENTUM * (region.y - before.region.y),
            )
        self._add_hand(at, self._networks.hand(self.frames[at], region), side)

    def _look_at_wrist(self, at: int, side: int) -> None:
        if (at, side) in self._looked:
            return
        self._looked.add((at, side))
        if at not in self.bodies and self._moves(*self._measured_around(at), [WRISTS[side]]):
            self._measure_body(at)
        if (body := self.body(at)) and self._is_in_picture(body.points, WRISTS[side], self.frames[at]):
            self._try(at, self._networks.hand_at(self.frames[at], body.points, WRISTS[side]), side)
            if not self.hands[at][side] and _is_raised(body.points, side):
                # On small or soft video the usual region often misses a hand that a larger one finds.
                larger = _LARGE_HAND * shoulder_width(body.points)
                self._try(at, rough_hand(body.points, WRISTS[side])._replace(side=larger), side)

    def _try(self, at: int, region: Region, side: int | None) -> None:
        """Unless there is little of the picture in `region`, or it is that of a hand that has been found."""
        height, width = self.frames[at].shape[:2]
        margin = _PAST_EDGE * region.side
        is_inside = region.side > 1 and -margin < region.x < width + margin and -margin < region.y < height + margin
        if is_inside and not any(hand and region.strays_from(hand.region) < _SAME_REGION for hand in self.hands[at]):
            self._add_hand(at, self._networks.hand(self.frames[at], region), side)

    def _search_palms(self, at: int) -> None:
        rgb, body = self.frames[at], self.body(at)
        if body is None:
            return
        missing = [WRISTS[side] for side, hand in enumerate(self.hands[at]) if not hand]
        if not any(self._is_in_picture(body.points, wrist, rgb) for wrist in missing) and self._blocks % _SELDOM_BLOCKS:
            return
        width, (x, y) = shoulder_width(body.points), body.points[SHOULDERS, :2].mean(axis=0)
        for region in self._networks.palms(rgb, Region(x, y + width / 3, _SIGNING_SPACE * width)):
            is_known = any(
                hand and math.dist(hand.region[:2], region[:2]) < hand.region.side / 4 for hand in self.hands[at]
            )
            is_near = _wrist_gaps(np.array(region), body.points).min() - region.side / 4 / width < self._palm_reach
            if is_near and not is_known and not all(self.hands[at]):
                self._add_hand(at, self._networks.hand(rgb, region), None)

    def _is_worth_a_look(self, at: int, side: int) -> bool:
        """A hand that rests unseen is looked for only where the body was measured."""
        if at in self.bodies or self.hands[at - 1][side] or self._moves(*self._measured_around(at), [WRISTS[side]]):
            return True
        body = self.body(at)
        return body is not None and _is_raised(body.points, side)

    def _track_hands(self, at: int, *, ends_block: bool) -> None:
        self.hands.append([None, None])
        for side in (0, 1) if at else ():
            self._follow(at, side, 1)
        for side in (0, 1):
            if not self.hands[at][side] and self._is_worth_a_look(at, side):
                self._look_at_wrist(at, side)
        if ends_block and not all(self.hands[at]):
            self._search_palms(at)
        for side in (0, 1):
            back = at - 1
            while back in self.frames and self.hands[back + 1][side] and not self.hands[back][side]:
                self._follow(back, side, -1)
                if not self.hands[back][side]:
                    self._look_at_wrist(back, side)
                back -= 1

    def _face_on(self, rgb: np.ndarray, body: Found) -> Found | None:
        first = self._networks.face(rgb, self._networks.face_on(body.points))
        return first and self._networks.face(rgb, first.region)

    def _track_face(self, at: int) -> None:
        rgb, body, last = self.frames[at], self.body(at), self.faces.get(at - 1)
        face = self._networks.face(rgb, last.region) if last else None
        if body and (not face or math.dist(face.points[1, :2], body.points[NOSE, :2]) > face.region.side / 3):
            face = self._face_on(rgb, body)
        self.faces[at] = face and replace(face, points=face.points.astype(np.float32))

    def push(self, block: list[Timed]) -> None:
        first = len(self.times)
        self.frames.update((first + offset, rgb) for offset, (_, rgb) in enumerate(block))
        self.times += [seconds for seconds, _ in block]
        self._measure_body(last := len(self.times) - 1)
        if first and self.bodies[last] and not self.bodies[first - 1]:  # now it is known where to look
            self._measure_body(first - 1)
            self._track_face(first - 1)
        for at in range(first, last + 1):
            self._track_hands(at, ends_block=at == last)
        for before, after in pairwise([at for at in range(max(first - 1, 0), last + 1) if at in self.bodies]):
            self._fill_body(before, after)
        for at in range(first, last + 1):
            self._track_face(at)
        held = max(min(_HELD_FRAMES, _HELD_BYTES // block[0][1].nbytes), 1)
        self.frames = {at: rgb for at, rgb in self.frames.items() if at > last - held}
        self._blocks += 1


def _stacked(found: list[Found | None], shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    points = np.array([each.points if each else np.full(shape, np.nan) for each in found], np.float32)
    return points, np.array([each.presence if each else 0 for each in found], np.float32)


def _blocks(frames: Iterable[Timed]) -> Iterator[list[Timed]]:
    """The first has one frame, so that every later frame lies between two where the body was measured."""
    block, start = list[Timed](), -math.inf
    for seconds, rgb in frames:
        # Held among small lasting arrays, FFmpeg's aligned buffers leave holes that glibc cannot use again.
        block.append((seconds, rgb.copy()))
        is_long = seconds - start > 0.9 * _BLOCK_SECONDS and (len(block) > 1 or start == -math.inf)
        if is_long or len(block) == _MOST_BLOCK_FRAMES or len(block) * rgb.nbytes > _HELD_BYTES:
            yield block
            block, start = [], seconds
    yield from [block] if block else ()


def track(
    frames: Iterable[Timed],
    networks: Networks,
    face_at: Callable[[int], Box | None],
    *,
    needs_face: bool = False,
    others: Sequence[Tube] = (),
) -> Landmarks:
    """`face_at` says where the person's face is in a frame that has been read, if that is known.

    Until it does, the plainest person is followed, unless `needs_face`. `others` are the bystanders' faces.
    """
    tracker = _Tracker(networks, face_at, needs_face, others)
    for block in _blocks(frames):
        tracker.push(block)
    body, presence = _stacked([tracker.body(at) for at in range(len(tracker.times))], (PARTS["body"], 7))
    parts = {"body": (body[..., :3], presence), "face": _stacked(list(tracker.faces.values()), (PARTS["face"], 3))}
    parts |= {
        name: _stacked([each[side] for each in tracker.hands], (PARTS[name], 3)) for side, name in enumerate(HANDS)
    }
    return Landmarks(
        **{name: points for name, (points, _) in parts.items()},
        world=body[..., 4:],
        visibility=np.nan_to_num(body[..., 3]),
        confidence={name: parts[name][1] for name in PARTS},
    )
