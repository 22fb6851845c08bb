"""How drawn people move. Points are in face widths from where the face rests, with y down."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from signreel.synthetic.people import Person

# The alphabet is invented, and is no real sign language.
# Which fingers are raised, thumb first. An odd number are, so any two letters differ in at least two fingers.
_SHAPES = [shape for shape in product((0, 1), repeat=5) if sum(shape) % 2 and shape != (0, 0, 1, 0, 0)]  # too rude
HANDSHAPES = dict(zip("acdehilmnoprstu", _SHAPES, strict=True))

WORDS = """
    acorn actor aim almond apple arch atom camel camp candle cart cat chair chart chin circle clam cloud coast comet
    coral corn cup dance dream drum duet dune dust earth echo elm hand harp heart hill hotel house human hum ice
    island lamp lemon lime lion lunch map maple medal melon metal mint moon moth mud music north nut ocean opal
    otter panda paper peach pearl piano pilot pine plum poem pond radio rain rice road salt sand sea shell smile
    soup spice star stone storm sun train tulip uncle unit
""".split()

_RAISE_FRAMES = 4
_CHANGE_FRAMES = 2
_RELAXED = np.full(5, 0.45)


@dataclass(frozen=True)
class Hand:
    wrist: np.ndarray
    tilt: float  # radians clockwise from pointing up
    fingers: np.ndarray  # from 0, curled, to 1, raised; thumb first


@dataclass(frozen=True)
class Pose:
    sway: np.ndarray  # of the whole body
    nod: np.ndarray  # of the head alone
    mouth: float  # from 0, shut, to 1
    signing_hand: Hand
    other_hand: Hand


def drift(rng: np.random.Generator, frames: int, reach: float, axes: int = 2) -> np.ndarray:
    """(frames, axes) of slow, smooth wandering."""
    periods, phases = rng.uniform(22, 55, axes), rng.uniform(0, 2 * np.pi, axes)
    return reach * np.sin(2 * np.pi * np.arange(frames)[:, None] / periods + phases)


def _finger_track(word: str, person: Person, rng: np.random.Generator) -> np.ndarray:
    """(T, 5). The fingers pass through a relaxed hand between letters, so a doubled letter shows twice."""
    times, shapes = [0.0, _RAISE_FRAMES - _CHANGE_FRAMES / 2], [_RELAXED, _RELAXED]
    for letter in word:
        start, hold = times[-1] + _CHANGE_FRAMES / 2 + 0.5, person.frames_per_letter - 3 + rng.integers(-1, 2)
        times += [start, start + hold, start + hold + _CHANGE_FRAMES / 2 + 0.5]
        shapes += [np.array(HANDSHAPES[letter])] * 2 + [_RELAXED]
    frames = np.arange(round(times[-1]) + _RAISE_FRAMES)
    return np.stack([np.interp(frames, times, finger) for finger in np.transpose(shapes)], axis=1)


def spell(word: str, person: Person, rng: np.random.Generator) -> list[Pose]:
    fingers, side = _finger_track(word, person, rng), person.signing_side
    count = len(fingers)
    from_end = np.minimum(np.arange(count), np.arange(count)[::-1])
    lowered = np.maximum(1 - from_end / _RAISE_FRAMES, 0)[:, None] ** 2
    station = np.array([side * rng.uniform(1.15, 1.75), rng.uniform(0.55, 1.15)])
    wrists = station + drift(rng, count, 0.09) + lowered * (np.array([side * 1.1, 1.9]) - station)
    tilts = rng.uniform(-0.15, 0.15) + drift(rng, count, 0.1, 1)[:, 0]
    other_wrists = np.array([-side * rng.uniform(0.6, 1.1), rng.uniform(2.4, 2.8)]) + drift(rng, count, 0.25)
    other_tilts = side * 1.1 + drift(rng, count, 0.3, 1)[:, 0]
    other_fingers = 0.55 + drift(rng, count, 0.4, 5)
    sways, nods, mouths = drift(rng, count, 0.04), drift(rng, count, 0.03), 0.5 + drift(rng, count, 0.5, 1)
    return [
        Pose(
            sways[t],
            nods[t],
            float(mouths[t, 0]),
            Hand(wrists[t], float(tilts[t]), fingers[t]),
            Hand(other_wrists[t], float(other_tilts[t]), other_fingers[t]),
        )
        for t in range(count)
    ]


def stand(frames: int, person: Person, rng: np.random.Generator) -> list[Pose]:
    """A bystander: arms down, and barely moving."""
    sides = (person.signing_side, -person.signing_side)
    signing, other = (Hand(np.array([side * (person.shoulder + 0.2), 3.8]), np.pi, _RELAXED) for side in sides)
    drifts = zip(drift(rng, frames, 0.015), drift(rng, frames, 0.015), strict=True)
    return [Pose(sway, nod, 0.0, signing, other) for sway, nod in drifts]
