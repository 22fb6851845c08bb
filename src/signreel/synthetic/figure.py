"""Draws one person in one pose. Lengths are in face widths."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from signreel.synthetic.people import Colour, Outfit, Person, as_colour, shaded
from signreel.synthetic.poses import Hand, Pose
from signreel.vision.boxes import Box, Size, as_box

_FRACTION_BITS = 4  # OpenCV draws between pixels in fixed point; whole pixels would make slow motion jump
_TURN = np.linspace(0, 2 * np.pi, 28, endpoint=False)
_CIRCLE = np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1)

_ARM_PART = 1.4
_SHOULDER_HEIGHT, _WAIST_HEIGHT = 1.15, 3.5
# For each finger, thumb first: its root across and along the palm, its lean, and its length.
_FINGERS = ((0.15, 0.13, 0.95, 0.3), (0.145, 0.36, 0.22, 0.34), (0.048, 0.38, 0.05, 0.38),
            (-0.048, 0.37, -0.12, 0.35), (-0.145, 0.34, -0.32, 0.28))  # fmt: skip


class Canvas:
    """Smooth shapes on a transparent layer, in a figure's own units."""

    def __init__(self, size: Size, origin: ArrayLike = (0, 0), unit: float = 1) -> None:
        self._layer = np.zeros((size[1], size[0], 4), np.uint8)  # premultiplied RGBA
        self._origin, self._unit = np.asarray(origin, float), unit

    def _pixels(self, points: ArrayLike) -> np.ndarray:
        return self._origin + np.asarray(points) * self._unit

    def box_around(self, points: ArrayLike) -> Box:
        pixels = self._pixels(points)
        return as_box([*pixels.min(axis=0), *pixels.max(axis=0)])

    def hull(self, points: ArrayLike, colour: Colour) -> np.ndarray:
        """Fill the convex shape around `points`, and return them."""
        fixed = np.rint((self._pixels(points) - 0.5) * 2**_FRACTION_BITS).astype(np.int32)
        cv2.fillConvexPoly(self._layer, cv2.convexHull(fixed), (*colour, 255), cv2.LINE_AA, _FRACTION_BITS)
        return np.asarray(points)

    def ellipse(self, centre: ArrayLike, radii: ArrayLike, colour: Colour) -> np.ndarray:
        return self.hull(np.asarray(centre) + _CIRCLE * np.asarray(radii), colour)

    def rounded(self, points: ArrayLike, radius: float, colour: Colour) -> np.ndarray:
        """The shape around `points`, grown by `radius`: two points make a limb."""
        return self.hull((np.asarray(points)[:, None] + _CIRCLE * radius).reshape(-1, 2), colour)

    def rectangle(self, x0: float, y0: float, x1: float, y1: float, colour: Colour) -> None:
        self.hull([(x0, y0), (x1, y0), (x1, y1), (x0, y1)], colour)

    @property
    def alpha(self) -> np.ndarray:
        return cv2.extractChannel(self._layer, 3)

    def over(self, background: np.ndarray) -> np.ndarray:
        showing = cv2.multiply(background, cv2.merge([255 - self.alpha] * 3), scale=1 / 255)
        return cv2.add(showing, cv2.cvtColor(self._layer, cv2.COLOR_RGBA2RGB))


def draw_figure(canvas: Canvas, person: Person, outfit: Outfit, pose: Pose) -> tuple[Box, Box]:
    """Returns the boxes of the face and of the signing hand, in pixels."""
    head = pose.sway + pose.nod
    if person.hair_length:
        canvas.rounded(head + np.array([(0, -0.15), (0, person.hair_length - 0.3)]), 0.56, person.hair)
    _draw_body(canvas, person, outfit, pose.sway)
    _draw_head(canvas, person, head, pose.mouth)
    _draw_arm(canvas, person, outfit, pose.sway, pose.other_hand, -person.signing_side)
    hand = _draw_arm(canvas, person, outfit, pose.sway, pose.signing_hand, person.signing_side)
    # Brow to chin, as face detectors have it.
    return canvas.box_around(head + np.array([(-0.5, -0.38), (0.5, 0.62)])), canvas.box_around(hand)


def _draw_body(canvas: Canvas, person: Person, outfit: Outfit, sway: np.ndarray) -> None:
    chest, waist = person.shoulder - 0.2, person.shoulder - 0.32
    for side in (-1, 1):
        canvas.rounded([(side * waist / 1.45, _WAIST_HEIGHT), (side * 0.6, 9)], 0.4, outfit.trousers)
    torso = [(-chest, _SHOULDER_HEIGHT), (0, 1), (chest, _SHOULDER_HEIGHT), (waist, 3.3), (-waist, 3.3)]
    canvas.rounded(sway + np.array(torso), 0.24, outfit.shirt)
    if outfit.stripes:
        for y in np.arange(1.4, 3.3, 0.36):
            canvas.rounded(sway + np.array([(-waist - 0.15, y), (waist + 0.15, y)]), 0.05, outfit.stripes)
    canvas.rounded(sway + np.array([(0, 0.4), (0, 0.8)]), 0.21, shaded(person.skin, 0.86))


def _draw_head(canvas: Canvas, person: Person, head: np.ndarray, mouth: float) -> None:
    skin = person.skin
    canvas.ellipse(np.add(head, (0, -0.2)), (0.52, 0.54), person.hair)
    for side in (-1, 1):
        canvas.ellipse(np.add(head, (side * 0.46, 0.02)), (0.07, 0.12), shaded(skin, 0.9))
    canvas.ellipse(head, (0.46, 0.6), skin)
    canvas.ellipse(np.add(head, (0, -0.53)), (0.36, 0.15), person.hair)
    for side in (-1, 1):
        eye = np.add(head, (side * 0.19, -0.08))
        canvas.ellipse(eye, (0.125, 0.08), shaded(skin, 0.82))
        canvas.ellipse(eye, (0.085, 0.035), (238, 236, 232))
        canvas.ellipse(eye, (0.036, 0.038), (38, 28, 24))
        canvas.ellipse(np.add(eye, (0, -0.125)), (0.115, 0.018), shaded(person.hair, 0.55))
    canvas.ellipse(np.add(head, (0, 0.16)), (0.08, 0.035), shaded(skin, 0.72))
    lips = np.add(head, (0, 0.34))
    canvas.ellipse(lips, (0.155, 0.035 + 0.025 * mouth), as_colour(np.multiply(skin, (0.78, 0.5, 0.52))))
    canvas.ellipse(lips, (0.11, 0.002 + 0.022 * mouth), (62, 24, 26))


def _elbow(shoulder: np.ndarray, wrist: np.ndarray, side: int) -> np.ndarray:
    """Below and outside the line from shoulder to wrist. A bent arm points at the camera, so it looks shorter."""
    reach = wrist - shoulder
    slack = np.sqrt(max(_ARM_PART**2 - reach @ reach / 4, 0))
    return shoulder + reach / 2 + slack * np.array([side * 0.28, 0.8])


def _draw_arm(canvas: Canvas, person: Person, outfit: Outfit, sway: np.ndarray, hand: Hand, side: int) -> np.ndarray:
    """Returns the hand's outline points."""
    shoulder, wrist = (
        np.add(sway, (side * (person.shoulder - 0.12), _SHOULDER_HEIGHT + 0.05)),
        sway + hand.wrist,
    )
    elbow = _elbow(shoulder, wrist, side)
    canvas.rounded([shoulder, elbow], 0.23, shaded(outfit.shirt, 0.85))
    canvas.rounded([elbow, wrist], 0.125, shaded(person.skin, 0.94))
    if outfit.long_sleeves:
        canvas.rounded([elbow, elbow + 0.8 * (wrist - elbow)], 0.18, shaded(outfit.shirt, 1.12))

    along = np.array([np.sin(hand.tilt), -np.cos(hand.tilt)]) * person.hand_scale
    across = side * np.array([along[1], -along[0]])  # towards the thumb, which is nearer the body
    edge = shaded(person.skin, 0.6)
    palm = [wrist + x * across + y * along for x, y in ((-0.06, 0.08), (0.06, 0.08), (0.1, 0.28), (-0.1, 0.28))]
    outline = [canvas.rounded(palm, 0.11, edge)]
    fingers = []
    for (x, y, lean, length), raised in zip(_FINGERS, hand.fingers, strict=True):
        root = wrist + x * across + y * along
        fingers.append([root, root + (np.sin(lean) * across + np.cos(lean) * along) * length * raised])
        outline.append(canvas.rounded(fingers[-1], 0.045, edge))
    for finger in fingers:
        canvas.rounded(finger, 0.028, person.skin)
    canvas.rounded(palm, 0.093, person.skin)
    return np.concatenate(outline)
