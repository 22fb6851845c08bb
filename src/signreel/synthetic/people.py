"""Make up the people of the demo: how each looks and signs, and what they wear. Lengths are in face widths."""

import colorsys
from dataclasses import dataclass

import numpy as np

Rgb8 = tuple[int, int, int]  # red, green and blue, each from 0 to 255

_LIGHTEST_SKIN = np.array([250, 214, 188])
_DARKEST_SKIN = np.array([128, 84, 58])
_HAIR_COLOURS = ((28, 22, 20), (62, 40, 26), (112, 72, 40), (150, 66, 32), (205, 170, 98), (168, 168, 172))

# Each share is the probability that a person or an outfit has the trait.
_LONG_HAIR_SHARE = 0.45
_RIGHT_HANDED_SHARE = 0.85
_STRIPED_SHARE = 0.35
_LONG_SLEEVED_SHARE = 0.6


def as_rgb(values: np.ndarray) -> Rgb8:
    """Round and clip three numbers to a colour."""
    red, green, blue = np.clip(values, 0, 255).round().astype(int).tolist()
    return red, green, blue


def shaded(colour: Rgb8, factor: float) -> Rgb8:
    """Return a colour made darker by a `factor` below 1, or lighter by one above 1."""
    return as_rgb(np.multiply(colour, factor))


def random_colour(rng: np.random.Generator, saturation: tuple[float, float], value: tuple[float, float]) -> Rgb8:
    """Return a colour of any hue, whose saturation and value lie in the given ranges between 0 and 1."""
    hue = rng.random()
    shares = colorsys.hsv_to_rgb(hue, rng.uniform(*saturation), rng.uniform(*value))
    return as_rgb(255 * np.array(shares))


@dataclass(frozen=True)
class Character:
    """What stays the same about a drawn person in all their clips."""

    skin: Rgb8
    hair: Rgb8
    hair_length: float  # how far the hair hangs down behind the head, or 0 if it is short
    shoulder: float  # the distance from the middle of the body to the outside of a shoulder
    hand_scale: float  # the size of the hands, where 1 is average
    signing_side: int  # -1 for the picture's left, where a right-handed signer's hand is, and 1 for its right
    frames_per_letter: int  # how long the person takes to fingerspell one letter

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Character":
        """Make up a person."""
        return cls(
            skin=as_rgb(_LIGHTEST_SKIN + rng.random() * (_DARKEST_SKIN - _LIGHTEST_SKIN)),
            hair=_HAIR_COLOURS[rng.integers(len(_HAIR_COLOURS))],
            hair_length=rng.uniform(0.3, 0.9) if rng.random() < _LONG_HAIR_SHARE else 0,
            shoulder=rng.uniform(0.9, 1.1),
            hand_scale=rng.uniform(0.92, 1.08),
            signing_side=-1 if rng.random() < _RIGHT_HANDED_SHARE else 1,
            frames_per_letter=int(rng.integers(6, 9)),
        )


@dataclass(frozen=True)
class Outfit:
    """What a drawn person wears in one clip."""

    shirt: Rgb8
    stripes: Rgb8 | None  # the colour of the shirt's stripes, or None if it is plain
    trousers: Rgb8
    long_sleeves: bool

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Outfit":
        """Make up an outfit."""
        shirt = random_colour(rng, saturation=(0.35, 0.85), value=(0.25, 0.75))
        return cls(
            shirt=shirt,
            stripes=shaded(shirt, 1.35) if rng.random() < _STRIPED_SHARE else None,
            trousers=random_colour(rng, saturation=(0.1, 0.5), value=(0.12, 0.35)),
            long_sleeves=rng.random() < _LONG_SLEEVED_SHARE,
        )
