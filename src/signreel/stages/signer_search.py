"""Search a clip for the signer, starting from the faces that a detector found in whole frames.

The search looks harder for small, large and hidden faces only where the people found so far do not explain the motion.
A tube is one face, followed through a clip as a series of boxes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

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
from signreel.vision.detect import Detector
from signreel.vision.hands import Person, anyone_signs
from signreel.vision.landmarks.body import head_above, painted_over
from signreel.vision.landmarks.networks import BodyNetwork, HandNetworks, Region
from signreel.vision.motion import Motion
from signreel.vision.search import (
    FINE_TILE_SIDE,
    TILE_SIDE,
    body_filling,
    body_guesses,
    covering_tiles,
    has_moved,
    is_known,
    may_hide_a_signer,
    motion_apart_from,
    motion_below,
    moving_tiles,
    settled_body,
)
from signreel.vision.signer import find_tubes, signer_first
from signreel.vision.tubes import Detections, Tube
from signreel.vision.views import View

_BRIEF_SECONDS = 0.5
_SAME_FACE_OVERLAP = 0.2  # two boxes that overlap this much count as one face
_PROBE_POSITIONS = (0.5, 0.2)  # a closer look is tried in the frames that lie at these fractions of the clip
_THOROUGH_POSITIONS = (0.25, 0.75)  # so that someone who is there for half of the clip is seen
_LEAST_TILED_PIXELS = 256  # in a smaller frame, zooming in would find only faces that are too small to be of use
_LEAST_BODY_PIXELS = 64  # no body is looked for in a frame whose short side is less than this
_FOLLOWING_SIDE_IN_FACES = 10  # a small face is tracked in a square this many times as long as the face
_MOST_SMALL_FACES = 6  # no more small faces than this are followed, since a crowd has hundreds
_MOST_HIDDEN_FACES = 3  # at most this many bodies without a face are followed, since each costs a pass over the clip
_MOST_HALVINGS = 3  # the gap between two searched frames is halved at most this many times

Finder = Callable[[Frame], np.ndarray]  # a finder gives (N, 4) face boxes, in the frame's pixels


def search_for_signer(
    footage: Footage,
    motion: Motion,
    detections: Detections,
    box: Box | None,
    detector: Detector,
    networks: HandNetworks,
) -> tuple[list[Tube], list[Tube], bool]:
    """Return the possible signers' tubes (the signer's first), the tubes outside `box`, and whether anyone signs.

    With a `box`, only a person whose face is in it can be the signer.
    """
    people, others = _Search(footage, motion, detections, box, detector, networks).run(is_thorough=False)
    candidates = signer_first(people, motion)
    return candidates, others, bool(candidates) and anyone_signs(people)


def search_for_people(
    footage: Footage, motion: Motion, detections: Detections, detector: Detector, networks: HandNetworks
) -> list[Person]:
    """Return all the people among whom `search_for_signer` would choose, and any who are smaller or briefer still."""
    people, _ = _Search(footage, motion, detections, None, detector, networks).run(is_thorough=True)
    return people


def is_brief(motion: Motion) -> bool:
    """Say whether a clip is so brief that its frames all show the same people in about the same places."""
    return (len(motion.maps) - 1) / motion.frame_rate < _BRIEF_SECONDS


def detect_whole(frame: Frame, detector: Detector) -> np.ndarray:
    """Return what `detector` finds in a whole frame, in its pixels."""
    size = within(frame.size, detector.input_side)
    return detector.detect(frame.rgb(size)) * np.tile(np.divide(frame.size, size), 2)


def detect_in(region: Box, frame: Frame, detector: Detector) -> np.ndarray:
    """Return what `detector` finds in a square `region`, in the frame's pixels."""
    from signreel.vision.cutting import crop

    side = min(detector.input_side, max(frame.size))
    # Reading straight to the size that the crop needs is much cheaper than shrinking a whole frame.
    size = within(frame.size, round(max(frame.size) * side / long_side(region)))
    factors = np.tile(np.divide(size, frame.size), 2)
    box = on_pixels(as_box(region * factors))
    found = detector.detect(crop(frame.rgb(size), View.of(box, (side, side), size)))
    return (found * np.tile(extent(box), 2) / side + np.tile(box[:2], 2)) / factors


def split_by_box(tubes: list[Tube], box: Box | None) -> tuple[list[Tube], list[Tube]]:
    """Return the tubes inside the `box` that a user gave, if any, and those outside it, whose scores are set to 0."""
    inside: list[Tube] = []
    outside: list[Tube] = []
    for tube in tubes:
        if box is None or contains(box, centre(tube.mean_box)):
            inside.append(tube)
        else:
            outside.append(replace(tube, score=0.0))
    return inside, outside


def _unseen(found: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return the boxes of `found` that do not match any of the `known` faces."""
    return found[overlaps(found, known).max(axis=1, initial=0) < _SAME_FACE_OVERLAP]


class _HeadFollower:
    """Follows one body from frame to frame, and gives the place of its face."""

    def __init__(self, network: BodyNetwork, region: Region, bystanders: list[Box]) -> None:
        self._bystanders = bystanders
        self._network = network
        self._first = region
        self._last = region

    def __call__(self, frame: Frame) -> np.ndarray:
        rgb = painted_over(frame.rgb(), self._bystanders)
        for region in dict.fromkeys([self._last, self._first]):
            body = settled_body(self._network, rgb, region)
            if body:
                self._last = body.region
                return np.array([head_above(body.points)])
        return np.empty((0, 4))


class _Search:
    """Holds what one clip's search has found so far."""

    def __init__(
        self,
        footage: Footage,
        motion: Motion,
        detections: Detections,
        box: Box | None,
        detector: Detector,
        networks: HandNetworks,
    ) -> None:
        self._footage = footage
        self._motion = motion
        self._box = box
        self._detector = detector
        self._networks = networks
        self._detections = dict(detections)  # the faces in the evenly spaced frames
        self._between: Detections = {}  # the faces in other frames, searched to follow a moving face
        self._people: list[Person] = []
        self._others: list[Tube] = []  # the tubes outside `box`
        self._measured: dict[bytes, Person] = {}  # people by their tubes' boxes, so that none is measured twice

    def run(self, *, is_thorough: bool) -> tuple[list[Person], list[Tube]]:
        """Search the clip, and return the people who may be the signer, and the tubes outside the box.

        A thorough search looks for small faces a second time, in finer tiles, in other frames and at briefer motion.
        """
        self._follow_moving_faces(lambda frame: detect_whole(frame, self._detector))
        self._link()
        self._add(self._small_face_finders(is_thorough=False))
        if is_thorough:
            self._add(self._small_face_finders(is_thorough=True))
        if not self._people:
            self._add(self._large_face_finders())
        self._add_hidden_faces()
        return self._people, self._others

    def _link(self) -> None:
        """Link all the faces found so far into tubes, and make a person of each tube that may be the signer's."""
        tubes, self._others = split_by_box(find_tubes(self._detections, self._motion, self._between), self._box)
        self._people = []
        for tube in tubes:
            person = Person(self._networks, self._footage.cached, self._motion, tube)
            self._people.append(self._measured.setdefault(tube.boxes.tobytes(), person))

    def _follow_moving_faces(self, find: Finder) -> None:
        """Search between two frames if a face moved too far between them to be linked, and then the last frame too."""
        frames = self._footage.cached
        for _ in range(_MOST_HALVINGS):
            known = {**self._between, **self._detections}
            wanted = []
            for before, after in pairwise(sorted(known)):
                if has_moved(known[before], known[after]):
                    inner = [index for index in range(before + 1, after) if index in frames]
                    if inner:
                        wanted.append(inner[len(inner) // 2])
            if wanted and max(frames) > max(known):
                wanted.append(max(frames))
            self._between.update((index, find(frames[index])) for index in wanted)

    def _add(self, finders: list[Finder]) -> None:
        """Add the new faces that `finders` see in the frames that have been searched."""
        if not finders:
            return
        for index, frame in enumerate(self._footage):
            searched = self._detections if index in self._detections else self._between
            if index not in searched:
                continue
            for find in finders:
                searched[index] = np.vstack([searched[index], _unseen(find(frame), searched[index])])
        self._link()

    def _signers(self) -> list[Tube]:
        """Return the tubes of the people who plainly sign."""
        return [person.poses.tube for person in self._people if person.signs_plainly]

    def _probe_positions(self) -> Sequence[float]:
        """Return where in the clip to try a closer look.

        One place is enough in a brief clip, or once someone signs, since another signer is then unlikely.
        """
        return _PROBE_POSITIONS[:1] if is_brief(self._motion) or self._signers() else _PROBE_POSITIONS

    def _probes(self, positions: Sequence[float]) -> Iterator[tuple[Frame, np.ndarray]]:
        """Yield the frames at these fractions of the clip, each with the (N, 4) faces of the tubes so far."""
        frames = self._footage.cached
        numbers = list(frames)
        tubes = [*(person.poses.tube for person in self._people), *self._others]
        for index in dict.fromkeys(numbers[int(position * len(numbers))] for position in positions):
            faces = [tube.boxes_at(np.array([index])) for tube in tubes]
            yield frames[index], np.reshape(faces, (-1, 4))

    def _finder_in(self, middle: tuple[float, float], side: float) -> Finder:
        """Return a finder that looks only in the square around `middle`."""
        region = on_pixels(around(middle, side, side))
        return lambda frame: detect_in(region, frame, self._detector)

    def _small_face_finders(self, *, is_thorough: bool) -> list[Finder]:
        """Return a finder for each new face that is found by zooming in on motion that no signer explains."""
        frame_side = max(self._motion.frame_size)
        if self._box:
            side = min(long_side(self._box), frame_side)
            return [] if self._people else [self._finder_in(centre(self._box), side)]
        if frame_side < _LEAST_TILED_PIXELS:
            return []
        shares = motion_apart_from(self._signers(), self._motion, looks_for_insets=True, keeps_brief=is_thorough)
        tiles = moving_tiles(shares, self._motion, FINE_TILE_SIDE if is_thorough else TILE_SIDE)
        if self._signers() and not is_thorough:  # another signer is unlikely, so each place gets just one look
            tiles = covering_tiles(tiles, shares, self._motion)
        positions = _THOROUGH_POSITIONS if is_thorough else self._probe_positions()
        new = np.empty((0, 4))
        for frame, known in self._probes(positions):
            for tile in tiles:
                found = detect_in(tile, frame, self._detector)
                new = np.vstack([new, _unseen(found, np.vstack([known, new]))])
        faces = sorted(map(as_box, new), key=lambda face: -motion_below(face, shares, self._motion))
        return [
            self._finder_in(centre(face), min(_FOLLOWING_SIDE_IN_FACES * long_side(face), TILE_SIDE * frame_side))
            for face in faces[:_MOST_SMALL_FACES]
        ]

    def _large_face_finders(self) -> list[Finder]:
        """Return a finder that zooms out, for a face that fills the frame."""
        size = self._motion.frame_size
        return [self._finder_in(centre(whole_frame(size)), 2 * max(size))]

    def _add_hidden_faces(self) -> None:
        """Add the people whose faces are hidden, but only if they sign: the body network mistakes chairs for people."""
        for find in self._hidden_face_finders():
            detections_before = dict(self._detections)
            between_before = dict(self._between)
            known = list(self._people)
            self._add([find])
            self._follow_moving_faces(find)
            self._link()
            if not any(person.signs and person.has_a_hand() for person in self._people if person not in known):
                self._detections = detections_before
                self._between = between_before
                self._link()

    def _body_guesses(self, signers: list[Tube]) -> list[Region]:
        """Return the regions in which a body that shows no face may be."""
        size = self._motion.frame_size
        if min(size) < _LEAST_BODY_PIXELS:
            return []
        guesses = [] if signers else [body_filling(self._box or whole_frame(size))]
        if self._box:
            return guesses
        shares = motion_apart_from(signers, self._motion)
        if may_hide_a_signer(shares, self._motion):
            # The busiest place may be a bystander's, so if people were found but none signs, try the two busiest.
            places = 2 if self._people and not signers else 1
            guesses += body_guesses(shares, self._motion, places)
        return guesses

    def _hidden_face_finders(self) -> list[Finder]:
        """Return a finder for the head of each body that the body network sees, and that has no tube yet."""
        signers = self._signers()
        guesses = self._body_guesses(signers)
        if not guesses:
            return []
        heads = np.empty((0, 4))
        finders: list[Finder] = []
        bystanders = [person.poses.tube.mean_box for person in self._people if person.poses.bodies]
        # Known people are painted over, so that the network finds someone else. The paint may cover part of a signer
        # who stands close, so if nobody signs yet the frame is tried without it too.
        paintings = [bystanders, []] if bystanders and not signers else [bystanders]
        for painted, (frame, known) in product(paintings, self._probes(self._probe_positions())):
            rgb = painted_over(frame.rgb(), painted)
            for guess in guesses:
                body = settled_body(self._networks, rgb, guess)
                if body and not is_known(head_above(body.points), np.vstack([known, heads])):
                    heads = np.vstack([heads, head_above(body.points)])
                    finders.append(_HeadFollower(self._networks, body.region, painted))
        return finders[:_MOST_HIDDEN_FACES]
