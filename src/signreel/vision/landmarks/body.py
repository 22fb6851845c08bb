"""Take the measurements of a body, and tell from its proportions which face and which hands go with it.

A body is an array with a row for each of the 33 points: x, y and z in original pixels, and then the visibility.
A length "in faces" is a multiple of the long side of the face's box.
"""

import math
from collections.abc import Iterable

import numpy as np

from signreel.vision.boxes import Box, around, centre, long_side
from signreel.vision.landmarks.points import INDEX_KNUCKLES, NOSE, PINKY_KNUCKLES, SHOULDERS, VISIBILITY, WRISTS

# These lengths are in faces.
SHOULDERS_IN_FACES = 2.0  # the usual shoulder width
HALF_BODY_FACES = 1.5  # from a body's axis to beyond an arm that hangs
_MOST_HEAD_OFFSET = 0.6  # between a face and the place where a body's shoulders suggest that it is
# These lengths are in shoulder widths.
NECK = 0.62  # from between the shoulders up to the middle of the face
_WAIST = 0.9  # below the shoulders
_SMALLEST_HAND_REGION = 0.33  # the side of the square around a small hand that points at the camera
_LARGEST_HAND_REGION = 2.2  # the side of the square around a large hand near the camera

_LEAST_SHOULDERS_IN_NECKS = 1.2  # the shoulder width is at least this many times the distance from shoulders to nose
_SEEN_VISIBILITY = 0.5
_PAINT_LEVEL = 128  # mid grey


def between_shoulders(body: np.ndarray) -> np.ndarray:
    """Return the x and y of the point midway between the shoulders."""
    return body[SHOULDERS, :2].mean(axis=0)


def shoulder_width(body: np.ndarray) -> float:
    """Return the distance between the shoulders in pixels.

    Seen in profile, the shoulders nearly coincide, so the width is then estimated from the neck's length.
    """
    nose, left, right = (body[point, :2].tolist() for point in (NOSE, *SHOULDERS))
    middle = (left[0] + right[0]) / 2, (left[1] + right[1]) / 2
    return max(math.dist(left, right), _LEAST_SHOULDERS_IN_NECKS * math.dist(middle, nose), 1)


def waist(body: np.ndarray) -> float:
    """Return the y of the waist. It is estimated from the shoulders, since the hips are often out of the picture."""
    return float(body[SHOULDERS, 1].mean()) + _WAIST * shoulder_width(body)


def knuckles(body: np.ndarray, arm: int) -> np.ndarray:
    """Estimate the x and y of the middle finger's knuckle on one arm, from the index and pinky knuckles."""
    return (2 * body[INDEX_KNUCKLES[arm], :2] + body[PINKY_KNUCKLES[arm], :2]) / 3


def sees_wrist(body: np.ndarray, arm: int) -> bool:
    """Return whether the network judges the wrist of one arm to be visible."""
    return bool(body[WRISTS[arm], VISIBILITY] > _SEEN_VISIBILITY)


def is_raised(body: np.ndarray, arm: int) -> bool:
    """Return whether the wrist of one arm is visible, and above the waist."""
    return sees_wrist(body, arm) and bool(body[WRISTS[arm], 1] < waist(body))


def are_raised(bodies: np.ndarray, visibility: np.ndarray) -> np.ndarray:
    """Return `is_raised` for both arms in every frame as (T, 2) bool, given a clip's stored `body` and `visibility`."""
    waists = np.array([waist(body) for body in bodies])
    return (visibility[:, WRISTS] > _SEEN_VISIBILITY) & (bodies[:, WRISTS, 1] < waists[:, None])


def wrist_distances(body: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Return the distances of a point from the left and the right wrist, in shoulder widths."""
    return np.hypot(*(body[WRISTS, :2] - point[:2]).T) / shoulder_width(body)


def hand_fits(region_side: float, shoulders: float) -> bool:
    """Return whether a hand is the right size for a body whose `shoulders` are this many pixels wide.

    `region_side` is the side of the square around the hand, in pixels. This rules out, for example, a hand in a
    picture-in-picture inset as the hand of a person in the main picture.
    """
    return _SMALLEST_HAND_REGION < region_side / shoulders < _LARGEST_HAND_REGION


def head_above(body: np.ndarray) -> Box:
    """Estimate the box of a body's face from its shoulders alone.

    The nose is not used, since the network often puts it on the neck when the face is hidden.
    """
    left, right = body[SHOULDERS, :2]
    shoulders = max(math.dist(left, right), 1)
    x, y = (left + right) / 2
    face_side = shoulders / SHOULDERS_IN_FACES
    return around((x, y - NECK * shoulders), face_side, face_side)


def carries(body: np.ndarray, face: Box) -> bool:
    """Return whether a body's shoulders are where those of this `face` would be, and about as wide."""
    head = head_above(body)
    is_in_place = math.dist(centre(head), centre(face)) < _MOST_HEAD_OFFSET * long_side(face)
    return is_in_place and 2 / 3 < long_side(head) / long_side(face) < 3 / 2


def is_under(body: np.ndarray, face: Box) -> bool:
    """Return whether a body belongs to a `face`, allowing that the face may have been seen a moment earlier."""
    return math.dist(body[NOSE, :2], centre(face)) < long_side(face) or carries(body, face)


def painted_over(rgb: np.ndarray, faces: Iterable[Box]) -> np.ndarray:
    """Return a copy of a frame in which the owners of `faces` are painted grey.

    When the body network is shown two people, it prefers one whose face it can see to one whose face is hidden.
    """
    painted = rgb.copy()
    for face in faces:
        x, y = centre(face)
        side = long_side(face)
        left = int(max(x - HALF_BODY_FACES * side, 0))
        right = int(max(x + HALF_BODY_FACES * side, 0))
        top = int(max(y - side, 0))
        painted[top:, left:right] = _PAINT_LEVEL
    return painted
