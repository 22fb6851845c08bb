"""Drawn backgrounds, in a few classes."""

from collections.abc import Callable

import cv2
import numpy as np

from signreel.synthetic.figure import Canvas
from signreel.synthetic.people import random_colour, shaded
from signreel.vision.boxes import Size

# Shapes are placed in frame heights.
_WIDE = 2


def _room(canvas: Canvas, rng: np.random.Generator) -> None:
    canvas.rectangle(0, rng.uniform(0.8, 0.92), _WIDE, 1, random_colour(rng, (0.2, 0.45), (0.3, 0.55)))
    for x in np.arange(rng.uniform(-0.1, 0.1), _WIDE, 0.45):
        y, width, height = rng.uniform(0.06, 0.25), rng.uniform(0.16, 0.3), rng.uniform(0.18, 0.36)
        canvas.rectangle(x, y, x + width, y + height, random_colour(rng, (0, 0.3), (0.25, 0.95)))
        canvas.rectangle(
            x + 0.015,
            y + 0.015,
            x + width - 0.015,
            y + height - 0.015,
            random_colour(rng, (0.15, 0.4), (0.7, 0.9)),
        )


def _library(canvas: Canvas, rng: np.random.Generator) -> None:
    wood = random_colour(rng, (0.2, 0.4), (0.3, 0.45))
    for y in np.arange(rng.uniform(0.15, 0.25), 1.2, 0.24):
        canvas.rectangle(0, y, _WIDE, y + 0.02, wood)
        for x in np.arange(0, _WIDE, 0.04):
            if rng.random() < 0.7:
                canvas.rectangle(
                    x, y - rng.uniform(0.1, 0.17), x + 0.03, y, random_colour(rng, (0.1, 0.4), (0.55, 0.8))
                )


def _street(canvas: Canvas, rng: np.random.Generator) -> None:
    for x in np.arange(rng.uniform(-0.2, 0), _WIDE, 0.34):
        top, wall = rng.uniform(0.05, 0.45), random_colour(rng, (0.05, 0.3), (0.5, 0.8))
        canvas.rectangle(x, top, x + 0.31, 1, wall)
        for y in np.arange(top + 0.05, 0.8, 0.13):
            for left in x + np.array([0.035, 0.13, 0.225]):
                canvas.rectangle(left, y, left + 0.05, y + 0.07, shaded(wall, rng.choice([0.7, 1.2])))
    canvas.rectangle(0, 0.88, _WIDE, 1, random_colour(rng, (0, 0.1), (0.3, 0.45)))


def _park(canvas: Canvas, rng: np.random.Generator) -> None:
    green = (int(rng.integers(70, 130)), int(rng.integers(130, 175)), int(rng.integers(60, 100)))
    for x in np.arange(0, _WIDE, 0.6):
        canvas.ellipse((x, rng.uniform(0.9, 1.1)), (0.7, 0.4), shaded(green, rng.uniform(0.95, 1.25)))
    for x in rng.uniform(0, _WIDE, 6):
        top = rng.uniform(0.25, 0.5)
        canvas.rounded([(x, top), (x, top + 0.35)], 0.015, (96, 72, 52))
        for offset in rng.uniform(-0.07, 0.07, (4, 2)):
            canvas.ellipse(np.add(offset, (x, top)), (0.08, 0.07), shaded(green, rng.uniform(0.6, 0.9)))


SCENES: dict[str, Callable[[Canvas, np.random.Generator], None]] = {
    "room": _room,
    "library": _library,
    "street": _street,
    "park": _park,
}


def draw_scene(kind: str, size: Size, rng: np.random.Generator) -> np.ndarray:
    """(H, W, 3) uint8 RGB."""
    top = (150, 195, 235) if kind in ("street", "park") else random_colour(rng, (0.05, 0.25), (0.75, 0.95))
    backdrop = cv2.resize(np.array([[top], [shaded(top, rng.uniform(0.8, 1.15))]], np.uint8), size)
    canvas = Canvas(size, unit=size[1])
    SCENES[kind](canvas, rng)
    # Out of focus, and with a little grain, as a camera would have it.
    soft = cv2.GaussianBlur(canvas.over(backdrop), (0, 0), 1.0)
    return (soft + rng.normal(0, 1.5, (size[1], size[0], 1))).clip(0, 255).astype(np.uint8)


def draw_wall(size: Size, rng: np.random.Generator) -> np.ndarray:
    """A plain studio wall, much the same in every clip."""
    grey = shaded((168, 174, 186), rng.uniform(0.96, 1.04))
    return cv2.resize(np.array([[grey], [shaded(grey, 0.86)]], np.uint8), size)
