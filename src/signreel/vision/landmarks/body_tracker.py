"""Follow the signer's body through a clip. It is measured in some frames, and interpolated in those between them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from signreel.vision.boxes import Box, centre, long_side, size_of
from signreel.vision.landmarks.body import HALF_BODY_FACES, is_under, painted_over, shoulder_width
from signreel.vision.landmarks.networks import Found, Networks, body_below
from signreel.vision.landmarks.points import HIPS, VISIBILITY
from signreel.vision.landmarks.regions import Region, Snapshot
from signreel.vision.tubes import Tube

# These lengths are in shoulder widths.
_STILL_DISTANCE = 0.12  # a point that moves less than this between two measurements counts as still
_PAST_EDGE = 0.15  # a wrist this far outside the picture may still have fingers inside it

# These limit how many recent pictures stay in memory, and so how far back a hand can be followed.
_MOST_HELD_FRAMES = 32
MOST_HELD_BYTES = 96 * 2**20

_LEAST_VISIBILITY = 0.1
_CLOSER_SHARE = 2 / 3  # a second try uses this share of the side of an upright body's region
_MOST_PEOPLE_TRIED = 3
_STILL_BODY_SHARE = 0.03  # a body is not measured again until this share of the picture around it has changed


@dataclass
class FrameHistory:
    """The times of all the frames that have been read, and the pictures of the most recent frames."""

    seconds: list[float] = field(default_factory=list)
    pictures: dict[int, np.ndarray] = field(default_factory=dict)  # by frame number

    @property
    def held_count(self) -> int:
        """How many of the most recent pictures stay in memory after a block of frames."""
        newest = self.pictures[len(self.seconds) - 1]
        return max(min(_MOST_HELD_FRAMES, MOST_HELD_BYTES // newest.nbytes), 1)

    def drop_old_pictures(self) -> None:
        """Let go of all the pictures but the most recent."""
        first_held = len(self.seconds) - self.held_count
        for frame in list(self.pictures):
            if frame < first_held:
                del self.pictures[frame]

    def share(self, frame: int, before: int, after: int) -> float:
        """Return where a frame lies in time, from 0 at the frame `before` to 1 at the frame `after`."""
        duration = self.seconds[after] - self.seconds[before]
        return (self.seconds[frame] - self.seconds[before]) / (duration or 1)


def is_near_picture(point: tuple[float, float], rgb: np.ndarray, margin: float) -> bool:
    """Return whether an (x, y) point lies in a picture, or less than `margin` pixels outside it."""
    x, y = point
    width, height = size_of(rgb)
    return -margin < x < width + margin and -margin < y < height + margin


def may_show(body: np.ndarray, point: int, rgb: np.ndarray) -> bool:
    """Return whether the picture may show a point of a body, or what is attached to that point."""
    x, y = body[point, :2]
    margin = _PAST_EDGE * shoulder_width(body)
    return body[point, VISIBILITY] >= _LEAST_VISIBILITY and is_near_picture((x, y), rgb, margin)


def _upper_body(body: np.ndarray) -> Region:
    """Return the square around a body's head, arms and hips."""
    return Region.around(body[: HIPS[1] + 1], angle=0, scale=1.2)


def _is_signers(body: Found | None, face: Box | None) -> bool:
    """Return whether there is a body, and it belongs to the signer's `face` if that is known."""
    return body is not None and (face is None or is_under(body.points, face))


class BodyTracker:
    """A tracker measures the signer's body in the frames given to `measure`, and interpolates it between them.

    `face_at` gives the signer's face in a frame, or None if it is not known. With `needs_face`, a new body is searched
    for only in a frame with such a face. `bystanders` are the other people's faces, each followed through the clip.
    """

    def __init__(
        self,
        networks: Networks,
        history: FrameHistory,
        face_at: Callable[[int], Box | None],
        needs_face: bool,
        bystanders: Sequence[Tube],
    ) -> None:
        self.measured: dict[int, Found | None] = {}  # by frame number; None is a frame in which no body was found
        self.bystanders = bystanders
        self._networks = networks
        self._history = history
        self._face_at = face_at
        self._needs_face = needs_face
        self._last: Found | None = None
        self._snapshot: Snapshot  # of the last body

    def measure(self, frame: int) -> None:
        """Look for the body in a frame: first where it last was, and then afresh."""
        rgb = self._history.pictures[frame]
        face = self._face_at(frame)
        if face:  # from now on a face is required, so that no bystander is tracked after the signer has left
            self._needs_face = True
        if self._last and self._snapshot.matches(rgb) and _is_signers(self._last, face):
            self.measured[frame] = self._last
            return
        body = self._networks.body(rgb, self._last.region) if self._last else None
        if not _is_signers(body, face):
            body = self._search(rgb, face)
        if body is None and face:
            body = self._search_apart_from_neighbours(frame, face)
        self.measured[frame] = body
        if body:
            self._last = body
            self._snapshot = Snapshot.of(_upper_body(body.points), rgb, _STILL_BODY_SHARE)

    def at(self, frame: int) -> Found | None:
        """Return the body in a frame, or None. Interpolating needs a body in the measured frames before and after."""
        if frame in self.measured:
            return self.measured[frame]
        before, after = self.measured_around(frame)
        first, last = self.measured[before], self.measured[after]
        if first is None or last is None:
            return None
        share = self._history.share(frame, before, after)
        points = first.points + share * (last.points - first.points)
        presence = first.presence + share * (last.presence - first.presence)
        return Found(points, presence, first.region)

    def measured_around(self, frame: int) -> tuple[int, int]:
        """Return the nearest frames that were measured at or before this one, and at or after it."""
        before = after = frame
        while before not in self.measured:
            before -= 1
        while after not in self.measured:
            after += 1
        return before, after

    def moves(self, before: int, after: int, points: Iterable[int]) -> bool:
        """Return whether any of these `points` visibly moves between two measured frames.

        They count as moving if a body was found in only one of the two frames.
        """
        first, last = self.measured[before], self.measured[after]
        if first is None or last is None:
            return first is not last
        rgb = self._history.pictures[after]
        still_distance = _STILL_DISTANCE * shoulder_width(first.points)
        for point in points:
            is_shown = may_show(first.points, point, rgb) or may_show(last.points, point, rgb)
            if is_shown and math.dist(first.points[point, :2], last.points[point, :2]) > still_distance:
                return True
        return False

    def neighbours(self, frame: int, signer_x: float) -> list[Box]:
        """Return the faces of the bystanders who stand to one side of the signer, whose x is `signer_x`.

        This leaves out anyone who is behind a signer in a picture-in-picture inset.
        """
        faces = [tube.box_at(frame) for tube in self.bystanders]
        return [face for face in faces if abs(centre(face)[0] - signer_x) > HALF_BODY_FACES * long_side(face)]

    def _search(self, rgb: np.ndarray, face: Box | None) -> Found | None:
        """Return the signer's body from the first of the likely regions in which it is found."""
        for region in self._likely_regions(rgb, face):
            first_look = self._networks.body(rgb, region)
            if first_look is None:
                continue
            body = self._networks.body(rgb, first_look.region)
            if face:
                body = body or first_look  # under a hidden face, the second look may find nobody
                if is_under(body.points, face):
                    return body
            # With no known face, the body must show a face, since the networks mistake bottles and chairs for people.
            elif body and self._networks.face_on(rgb, body.points):
                return body
        return None

    def _likely_regions(self, rgb: np.ndarray, face: Box | None) -> Iterator[Region]:
        """Yield the regions in which to look for the body. The person detector runs only if the earlier ones fail."""
        if face:
            upright = body_below(face)
            yield upright
            # Someone at rest whose face is hidden is often recognised only from closer up.
            yield upright._replace(y=upright.y - long_side(face), side=_CLOSER_SHARE * upright.side)
            yield from self._networks.people(rgb)[:_MOST_PEOPLE_TRIED]
        elif not self._needs_face:
            yield from self._networks.people(rgb)[:1]

    def _search_apart_from_neighbours(self, frame: int, face: Box) -> Found | None:
        """Look under `face` once more, with the people on either side painted over."""
        neighbours = self.neighbours(frame, centre(face)[0])
        if not neighbours:
            return None
        rgb = painted_over(self._history.pictures[frame], neighbours)
        body = self._networks.body(rgb, body_below(face))
        return body if _is_signers(body, face) else None
