"""Draw the backgrounds of the demo: four classes of scene, and a studio's plain wall.

Points are measured from the top left corner, and the unit of length is the frame's height.
"""

from collections.abc import Callable

import cv2
import numpy as np

from signreel.synthetic.figure import Canvas
from signreel.synthetic.people import Rgb8, random_colour, shaded
from signreel.vision.boxes import Size

_RIGHT_EDGE = 2  # scenes reach this far, which is past the edge of any frame
_OUTDOOR_KINDS = ("street", "park")
_SKY = (150, 195, 235)
_TREE_TRUNK = (96, 72, 52)
_STUDIO_WALL = (168, 174, 186)
_BLUR_PIXELS = 1.0  # the standard deviation of the blur
_GRAIN_LEVELS = 1.5  # the standard deviation of the noise, on the scale from 0 to 255


def _draw_room(canvas: Canvas, rng: np.random.Generator) -> None:
    """Draw a floor, and a row of framed pictures on the wall."""
    floor_y = rng.uniform(0.8, 0.92)
    floor_colour = random_colour(rng, saturation=(0.2, 0.45), value=(0.3, 0.55))
    canvas.rectangle(0, floor_y, _RIGHT_EDGE, 1, floor_colour)
    border = 0.015
    for left in np.arange(rng.uniform(-0.1, 0.1), _RIGHT_EDGE, 0.45):
        top = rng.uniform(0.06, 0.25)
        right = left + rng.uniform(0.16, 0.3)
        bottom = top + rng.uniform(0.18, 0.36)
        border_colour = random_colour(rng, saturation=(0, 0.3), value=(0.25, 0.95))
        picture_colour = random_colour(rng, saturation=(0.15, 0.4), value=(0.7, 0.9))
        canvas.rectangle(left, top, right, bottom, border_colour)
        canvas.rectangle(left + border, top + border, right - border, bottom - border, picture_colour)


def _draw_library(canvas: Canvas, rng: np.random.Generator) -> None:
    """Draw shelves of books, with some gaps."""
    wood = random_colour(rng, saturation=(0.2, 0.4), value=(0.3, 0.45))
    for shelf_y in np.arange(rng.uniform(0.15, 0.25), 1.2, 0.24):
        canvas.rectangle(0, shelf_y, _RIGHT_EDGE, shelf_y + 0.02, wood)
        for left in np.arange(0, _RIGHT_EDGE, 0.04):
            has_book = rng.random() < 0.7
            if has_book:
                top = shelf_y - rng.uniform(0.1, 0.17)
                book_colour = random_colour(rng, saturation=(0.1, 0.4), value=(0.55, 0.8))
                canvas.rectangle(left, top, left + 0.03, shelf_y, book_colour)


def _draw_street(canvas: Canvas, rng: np.random.Generator) -> None:
    """Draw a row of houses with dark and light windows, and the road in front of them."""
    for house_left in np.arange(rng.uniform(-0.2, 0), _RIGHT_EDGE, 0.34):
        roof_y = rng.uniform(0.05, 0.45)
        wall_colour = random_colour(rng, saturation=(0.05, 0.3), value=(0.5, 0.8))
        canvas.rectangle(house_left, roof_y, house_left + 0.31, 1, wall_colour)
        for top in np.arange(roof_y + 0.05, 0.8, 0.13):
            for left in house_left + np.array([0.035, 0.13, 0.225]):
                window_colour = shaded(wall_colour, rng.choice([0.7, 1.2]))
                canvas.rectangle(left, top, left + 0.05, top + 0.07, window_colour)
    road_colour = random_colour(rng, saturation=(0, 0.1), value=(0.3, 0.45))
    canvas.rectangle(0, 0.88, _RIGHT_EDGE, 1, road_colour)


def _draw_park(canvas: Canvas, rng: np.random.Generator) -> None:
    """Draw low hills and six trees."""
    green = (int(rng.integers(70, 130)), int(rng.integers(130, 175)), int(rng.integers(60, 100)))
    for hill_x in np.arange(0, _RIGHT_EDGE, 0.6):
        hill_y = rng.uniform(0.9, 1.1)
        canvas.ellipse((hill_x, hill_y), (0.7, 0.4), shaded(green, rng.uniform(0.95, 1.25)))
    for tree_x in rng.uniform(0, _RIGHT_EDGE, 6):
        crown_y = rng.uniform(0.25, 0.5)
        canvas.rounded([(tree_x, crown_y), (tree_x, crown_y + 0.35)], 0.015, _TREE_TRUNK)
        for offset in rng.uniform(-0.07, 0.07, (4, 2)):
            leaves = np.add(offset, (tree_x, crown_y))
            canvas.ellipse(leaves, (0.08, 0.07), shaded(green, rng.uniform(0.6, 0.9)))


SCENES: dict[str, Callable[[Canvas, np.random.Generator], None]] = {
    "room": _draw_room,
    "library": _draw_library,
    "street": _draw_street,
    "park": _draw_park,
}


def _gradient(top: Rgb8, bottom: Rgb8, size: Size) -> np.ndarray:
    """Return (H, W, 3) uint8 RGB that fades from one colour at the top to another at the bottom."""
    return cv2.resize(np.array([[top], [bottom]], np.uint8), size)


def draw_scene(kind: str, size: Size, rng: np.random.Generator) -> np.ndarray:
    """Draw a scene of one of the classes in SCENES, as (H, W, 3) uint8 RGB."""
    width, height = size
    top_colour = _SKY if kind in _OUTDOOR_KINDS else random_colour(rng, saturation=(0.05, 0.25), value=(0.75, 0.95))
    bottom_colour = shaded(top_colour, rng.uniform(0.8, 1.15))
    canvas = Canvas(size, unit=height)
    SCENES[kind](canvas, rng)
    sharp = canvas.over(_gradient(top_colour, bottom_colour, size))

    # A camera would have the scene out of focus, and with a little grain.
    blurred = cv2.GaussianBlur(sharp, (0, 0), _BLUR_PIXELS)
    grain = rng.normal(0, _GRAIN_LEVELS, (height, width, 1))
    return (blurred + grain).clip(0, 255).astype(np.uint8)


def draw_wall(size: Size, rng: np.random.Generator) -> np.ndarray:
    """Draw a studio's plain wall, which is much the same in every clip, as (H, W, 3) uint8 RGB."""
    top_colour = shaded(_STUDIO_WALL, rng.uniform(0.96, 1.04))
    return _gradient(top_colour, shaded(top_colour, 0.86), size)
