"""Draw one person in one pose, out of smooth convex shapes.

Points and lengths are in face widths. The origin is the centre of the face at rest, x runs to the picture's right, and
y runs down. A `side` is -1 for the picture's left and 1 for its right.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from signreel.synthetic.people import Character, Outfit, Rgb8, as_rgb, shaded
from signreel.synthetic.poses import HandPose, Pose
from signreel.vision.boxes import Box, Size, as_box

_FRACTION_BITS = 4  # the sub-pixel precision of OpenCV's drawing; whole pixels would make slow movements jerky
_CIRCLE_ANGLES = np.linspace(0, 2 * np.pi, 28, endpoint=False)
_CIRCLE = np.stack([np.cos(_CIRCLE_ANGLES), np.sin(_CIRCLE_ANGLES)], axis=1)

_SIDES = (-1, 1)
_FACE_CORNERS = np.array([(-0.5, -0.38), (0.5, 0.62)])  # from the brow to the chin, like a face detector's box
_SHOULDER_Y = 1.15
_SHIRT_HEM_Y = 3.3
_HIP_Y = 3.5
_FOOT_Y = 9  # this is below the edge of any frame
_HALF_ARM_LENGTH = 1.4

_EYE_WHITE = (238, 236, 232)
_PUPIL = (38, 28, 24)
_INSIDE_OF_MOUTH = (62, 24, 26)
_LIP_TINT = (0.78, 0.5, 0.52)  # the lips have these shares of the skin's red, green and blue


class _Finger(NamedTuple):
    """The shape of one raised finger."""

    across: float  # where its root is, from the wrist towards the thumb
    along: float  # where its root is, from the wrist towards the fingertips
    lean: float  # in radians towards the thumb
    length: float


_FINGERS = (
    _Finger(0.15, 0.13, lean=0.95, length=0.3),  # the thumb
    _Finger(0.145, 0.36, lean=0.22, length=0.34),
    _Finger(0.048, 0.38, lean=0.05, length=0.38),
    _Finger(-0.048, 0.37, lean=-0.12, length=0.35),
    _Finger(-0.145, 0.34, lean=-0.32, length=0.28),
)
_PALM_CORNERS = ((-0.06, 0.08), (0.06, 0.08), (0.1, 0.28), (-0.1, 0.28))  # (across, along), as in `_Finger`


class Canvas:
    """A transparent layer of `size` to draw smooth shapes on.

    Shapes are given in the drawing's own units: (0, 0) falls on the pixel `origin`, and 1 is `unit` pixels long.
    """

    def __init__(self, size: Size, origin: ArrayLike = (0, 0), unit: float = 1) -> None:
        width, height = size
        self._layer = np.zeros((height, width, 4), np.uint8)  # premultiplied RGBA
        self._origin = np.asarray(origin, float)
        self._unit = unit

    def _in_pixels(self, points: ArrayLike) -> np.ndarray:
        return self._origin + np.asarray(points) * self._unit

    def box_around(self, points: ArrayLike) -> Box:
        """Return the smallest box, in pixels, that holds the (N, 2) `points`."""
        pixels = self._in_pixels(points)
        return as_box([*pixels.min(axis=0), *pixels.max(axis=0)])

    def hull(self, points: ArrayLike, colour: Rgb8) -> None:
        """Fill the convex shape around the (N, 2) `points`."""
        from_pixel_centres = self._in_pixels(points) - 0.5
        fixed_points = np.rint(from_pixel_centres * 2**_FRACTION_BITS).astype(np.int32)
        cv2.fillConvexPoly(self._layer, cv2.convexHull(fixed_points), (*colour, 255), cv2.LINE_AA, _FRACTION_BITS)

    def rectangle(self, x0: float, y0: float, x1: float, y1: float, colour: Rgb8) -> None:
        """Fill the rectangle between two opposite corners."""
        self.hull([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], colour)

    def ellipse(self, centre: ArrayLike, radii: ArrayLike, colour: Rgb8) -> None:
        """Fill an ellipse, whose `radii` lie along x and along y."""
        self.hull(np.asarray(centre) + _CIRCLE * np.asarray(radii), colour)

    def rounded(self, points: ArrayLike, radius: float, colour: Rgb8) -> np.ndarray:
        """Fill the convex hull of circles of `radius` around `points`, and return the points on those circles.

        Two points give a bar with round ends, such as a limb.
        """
        circles = np.asarray(points)[:, None] + _CIRCLE * radius
        outer_points = circles.reshape(-1, 2)
        self.hull(outer_points, colour)
        return outer_points

    @property
    def alpha(self) -> np.ndarray:
        """How much of each pixel has been drawn on, as (H, W) uint8."""
        return cv2.extractChannel(self._layer, 3)

    def over(self, background: np.ndarray) -> np.ndarray:
        """Return the drawing in front of a background. Both are (H, W, 3) uint8 RGB."""
        transparency = cv2.merge([255 - self.alpha] * 3)
        showing_through = cv2.multiply(background, transparency, scale=1 / 255)
        return cv2.add(showing_through, cv2.cvtColor(self._layer, cv2.COLOR_RGBA2RGB))


def draw_figure(canvas: Canvas, character: Character, outfit: Outfit, pose: Pose) -> tuple[Box, Box]:
    """Draw a person, the rearmost parts first. Return the boxes of the face and of the signing hand, in pixels."""
    head = pose.sway + pose.nod
    if character.hair_length:
        hanging_hair = head + np.array([(0, -0.15), (0, character.hair_length - 0.3)])
        canvas.rounded(hanging_hair, 0.56, character.hair)
    _draw_body(canvas, character, outfit, pose.sway)
    _draw_head(canvas, character, head, pose.mouth)

    side = character.signing_side
    _draw_arm(canvas, character, outfit, pose.sway, pose.other_hand, -side)
    _draw_hand(canvas, character, pose.sway, pose.other_hand, -side)
    _draw_arm(canvas, character, outfit, pose.sway, pose.signing_hand, side)
    hand_outline = _draw_hand(canvas, character, pose.sway, pose.signing_hand, side)
    return canvas.box_around(head + _FACE_CORNERS), canvas.box_around(hand_outline)


def _draw_body(canvas: Canvas, character: Character, outfit: Outfit, sway: np.ndarray) -> None:
    """Draw the legs, the shirt and the neck."""
    chest_x = character.shoulder - 0.2
    waist_x = character.shoulder - 0.32
    for side in _SIDES:
        leg = [(side * waist_x / 1.45, _HIP_Y), (side * 0.6, _FOOT_Y)]
        canvas.rounded(leg, 0.4, outfit.trousers)

    collar = (0, 1)
    torso = [(-chest_x, _SHOULDER_Y), collar, (chest_x, _SHOULDER_Y), (waist_x, _SHIRT_HEM_Y), (-waist_x, _SHIRT_HEM_Y)]
    canvas.rounded(sway + np.array(torso), 0.24, outfit.shirt)
    if outfit.stripes:
        for y in np.arange(1.4, _SHIRT_HEM_Y, 0.36):
            stripe = [(-waist_x - 0.15, y), (waist_x + 0.15, y)]
            canvas.rounded(sway + np.array(stripe), 0.05, outfit.stripes)

    neck = [(0, 0.4), (0, 0.8)]
    canvas.rounded(sway + np.array(neck), 0.21, shaded(character.skin, 0.86))


def _draw_head(canvas: Canvas, character: Character, head: np.ndarray, mouth: float) -> None:
    """Draw a head whose centre is at `head`, with enough of a face for a face detector to find."""
    skin = character.skin
    crown = np.add(head, (0, -0.2))
    canvas.ellipse(crown, (0.52, 0.54), character.hair)
    for side in _SIDES:
        ear = np.add(head, (side * 0.46, 0.02))
        canvas.ellipse(ear, (0.07, 0.12), shaded(skin, 0.9))
    canvas.ellipse(head, (0.46, 0.6), skin)
    fringe = np.add(head, (0, -0.53))
    canvas.ellipse(fringe, (0.36, 0.15), character.hair)

    for side in _SIDES:
        eye = np.add(head, (side * 0.19, -0.08))
        canvas.ellipse(eye, (0.125, 0.08), shaded(skin, 0.82))
        canvas.ellipse(eye, (0.085, 0.035), _EYE_WHITE)
        canvas.ellipse(eye, (0.036, 0.038), _PUPIL)
        eyebrow = np.add(eye, (0, -0.125))
        canvas.ellipse(eyebrow, (0.115, 0.018), shaded(character.hair, 0.55))

    nose = np.add(head, (0, 0.16))
    canvas.ellipse(nose, (0.08, 0.035), shaded(skin, 0.72))
    lips = np.add(head, (0, 0.34))
    canvas.ellipse(lips, (0.155, 0.035 + 0.025 * mouth), as_rgb(np.multiply(skin, _LIP_TINT)))
    canvas.ellipse(lips, (0.11, 0.002 + 0.022 * mouth), _INSIDE_OF_MOUTH)


def _elbow(shoulder: np.ndarray, wrist: np.ndarray, side: int) -> np.ndarray:
    """Return the elbow's position. The closer the wrist is to the shoulder, the more the arm bends down and out."""
    reach = wrist - shoulder
    bend = np.sqrt(max(_HALF_ARM_LENGTH**2 - reach @ reach / 4, 0))
    # This vector is shorter than 1 because an arm also bends along the camera's line of sight, which foreshortens it.
    direction = np.array([side * 0.28, 0.8])
    return shoulder + reach / 2 + bend * direction


def _draw_arm(
    canvas: Canvas, character: Character, outfit: Outfit, sway: np.ndarray, hand: HandPose, side: int
) -> None:
    """Draw one arm from the shoulder to the wrist."""
    shoulder = np.add(sway, (side * (character.shoulder - 0.12), _SHOULDER_Y + 0.05))
    wrist = sway + hand.wrist
    elbow = _elbow(shoulder, wrist, side)
    canvas.rounded([shoulder, elbow], 0.23, shaded(outfit.shirt, 0.85))
    canvas.rounded([elbow, wrist], 0.125, shaded(character.skin, 0.94))
    if outfit.long_sleeves:
        cuff = elbow + 0.8 * (wrist - elbow)
        canvas.rounded([elbow, cuff], 0.18, shaded(outfit.shirt, 1.12))


def _draw_hand(canvas: Canvas, character: Character, sway: np.ndarray, hand: HandPose, side: int) -> np.ndarray:
    """Draw one hand, and return (N, 2) points whose hull is its outline."""
    wrist = sway + hand.wrist
    along = np.array([np.sin(hand.tilt), -np.cos(hand.tilt)]) * character.hand_scale
    across = side * np.array([along[1], -along[0]])  # this points towards the thumb, which is nearer the body

    palm = [wrist + x * across + y * along for x, y in _PALM_CORNERS]
    fingers = []
    for finger, share_raised in zip(_FINGERS, hand.fingers, strict=True):
        root = wrist + finger.across * across + finger.along * along
        direction = np.sin(finger.lean) * across + np.cos(finger.lean) * along
        tip = root + direction * finger.length * share_raised
        fingers.append([root, tip])

    # Each part is drawn dark, and then a little smaller in the skin's colour, which leaves a line between the fingers.
    edge = shaded(character.skin, 0.6)
    outline = [canvas.rounded(palm, 0.11, edge)]
    for ends in fingers:
        outline.append(canvas.rounded(ends, 0.045, edge))
    for ends in fingers:
        canvas.rounded(ends, 0.028, character.skin)
    canvas.rounded(palm, 0.093, character.skin)
    return np.concatenate(outline)
