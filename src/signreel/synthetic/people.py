"""How a drawn person looks and signs."""

import colorsys
from dataclasses import dataclass

import numpy as np

Colour = tuple[int, int, int]

_LIGHTEST_SKIN, _DARKEST_SKIN = np.array([250, 214, 188]), np.array([128, 84, 58])
_HAIR = ((28, 22, 20), (62, 40, 26), (112, 72, 40), (150, 66, 32), (205, 170, 98), (168, 168, 172))


def as_colour(values: np.ndarray) -> Colour:
    red, green, blue = np.clip(values, 0, 255).round().astype(int).tolist()
    return red, green, blue


def shaded(colour: Colour, factor: float) -> Colour:
    return as_colour(np.multiply(colour, factor))


def random_colour(rng: np.random.Generator, saturation: tuple[float, float], value: tuple[float, float]) -> Colour:
    return as_colour(255 * np.array(colorsys.hsv_to_rgb(rng.random(), rng.uniform(*saturation), rng.uniform(*value))))


@dataclass(frozen=True)
class Person:
    skin: Colour
    hair: Colour
    hair_length: float  # lengths are in face widths
    shoulder: float
    hand_scale: float
    signing_side: int  # -1 for the picture's left, where a right-handed signer's hand is
    frames_per_letter: int

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Person":
        return cls(
            skin=as_colour(_LIGHTEST_SKIN + rng.random() * (_DARKEST_SKIN - _LIGHTEST_SKIN)),
            hair=_HAIR[rng.integers(len(_HAIR))],
            hair_length=rng.uniform(0.3, 0.9) if rng.random() < 0.45 else 0,
            shoulder=rng.uniform(0.9, 1.1),
            hand_scale=rng.uniform(0.92, 1.08),
            signing_side=-1 if rng.random() < 0.85 else 1,
            frames_per_letter=int(rng.integers(6, 9)),
        )


@dataclass(frozen=True)
class Outfit:
    shirt: Colour
    stripes: Colour | None
    trousers: Colour
    long_sleeves: bool

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Outfit":
        shirt = random_colour(rng, (0.35, 0.85), (0.25, 0.75))
        return cls(
            shirt=shirt,
            stripes=shaded(shirt, 1.35) if rng.random() < 0.35 else None,
            trousers=random_colour(rng, (0.1, 0.5), (0.12, 0.35)),
            long_sleeves=rng.random() < 0.6,
        )
