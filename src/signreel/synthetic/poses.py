"""Animate a drawn person: give the pose in each frame of someone who fingerspells a word, or of a bystander.

Points are in face widths. The origin is the centre of the face at rest, x runs to the picture's right, and y runs down.
The alphabet is invented, and belongs to no real sign language.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from signreel.synthetic.people import Character

# A handshape has a 1 for each raised finger, thumb first. Every shape raises an odd number of fingers, so any two
# shapes differ in at least two fingers.
_RUDE_SHAPE = (0, 0, 1, 0, 0)
_SHAPES = [shape for shape in product((0, 1), repeat=5) if sum(shape) % 2 == 1 and shape != _RUDE_SHAPE]
HANDSHAPES = dict(zip("acdehilmnoprstu", _SHAPES, strict=True))
RELAXED_FINGERS = np.full(5, 0.45)

# These words use only the fifteen letters in HANDSHAPES.
WORDS = """
    acorn actor aim almond apple arch atom camel camp candle cart cat chair chart chin circle clam cloud coast comet
    coral corn cup dance dream drum duet dune dust earth echo elm hand harp heart hill hotel house human hum ice
    island lamp lemon lime lion lunch map maple medal melon metal mint moon moth mud music north nut ocean opal
    otter panda paper peach pearl piano pilot pine plum poem pond radio rain rice road salt sand sea shell smile
    soup spice star stone storm sun train tulip uncle unit
""".split()

_RAISE_FRAMES = 4  # the hand takes this long to come up at the start, and to go down at the end
_READY_FRAME = 3  # the fingers start on the first letter just before the hand is all the way up
_CHANGE_FRAMES = 1.5  # the fingers take this long to make a letter, and as long again to relax
_DRIFT_PERIOD_FRAMES = (22, 55)  # the shortest and the longest period of the sine waves in `drift`


@dataclass(frozen=True)
class HandPose:
    """Where one hand is in one frame, and what its fingers do."""

    wrist: np.ndarray  # (x, y)
    tilt: float  # in radians clockwise from pointing up
    fingers: np.ndarray  # five values from 0 for curled to 1 for raised, thumb first


@dataclass(frozen=True)
class Pose:
    """How a person stands in one frame."""

    sway: np.ndarray  # the (x, y) by which the whole body is moved
    nod: np.ndarray  # the (x, y) by which the head is moved as well
    mouth: float  # from 0 for shut to 1 for open
    signing_hand: HandPose
    other_hand: HandPose


def drift(rng: np.random.Generator, frames: int, reach: float, axes: int = 2) -> np.ndarray:
    """Return (frames, axes) values that wander slowly and smoothly between `-reach` and `reach`."""
    periods = rng.uniform(*_DRIFT_PERIOD_FRAMES, axes)
    phases = rng.uniform(0, 2 * np.pi, axes)
    return reach * np.sin(2 * np.pi * np.arange(frames)[:, None] / periods + phases)


def mouthing(rng: np.random.Generator, frames: int) -> list[float]:
    """Return how far open a signer's mouth is in each frame, from 0 to 1."""
    return (0.5 + drift(rng, frames, 0.5, axes=1)[:, 0]).tolist()


def between_keys(key_times: list[float], keys: ArrayLike, frames: int) -> np.ndarray:
    """Interpolate linearly between the (K, N) keyframes `keys`, and return (frames, N) values. Times are in frames."""
    tracks = [np.interp(np.arange(frames), key_times, values) for values in np.transpose(keys)]
    return np.stack(tracks, axis=1)


def _spelling_fingers(word: str, character: Character, rng: np.random.Generator) -> np.ndarray:
    """Return the (T, 5) fingers of a hand that spells `word`.

    The fingers relax between letters, so that a double letter can be seen as two.
    """
    key_times: list[float] = [0, _READY_FRAME]
    keys = [RELAXED_FINGERS, RELAXED_FINGERS]
    for letter in word:
        handshape = np.array(HANDSHAPES[letter])
        held_frames = character.frames_per_letter - 2 * _CHANGE_FRAMES + rng.integers(-1, 2)
        made_at = key_times[-1] + _CHANGE_FRAMES
        released_at = made_at + held_frames
        key_times += [made_at, released_at, released_at + _CHANGE_FRAMES]
        keys += [handshape, handshape, RELAXED_FINGERS]
    return between_keys(key_times, keys, frames=round(key_times[-1]) + _RAISE_FRAMES)


def _spelling_hand(word: str, character: Character, rng: np.random.Generator) -> list[HandPose]:
    """Return the poses of a hand that comes up beside the face, spells `word` there, and goes down again."""
    side = character.signing_side
    fingers = _spelling_fingers(word, character, rng)
    frames = len(fingers)

    frames_from_an_end = np.minimum(np.arange(frames), np.arange(frames)[::-1])
    share_lowered = np.maximum(1 - frames_from_an_end / _RAISE_FRAMES, 0)[:, None] ** 2
    raised_wrist = np.array([side * rng.uniform(1.15, 1.75), rng.uniform(0.55, 1.15)])
    lowered_wrist = np.array([side * 1.1, 1.9])
    wrists = raised_wrist + drift(rng, frames, 0.09) + share_lowered * (lowered_wrist - raised_wrist)

    tilts = rng.uniform(-0.15, 0.15) + drift(rng, frames, 0.1, axes=1)[:, 0]
    return list(map(HandPose, wrists, tilts.tolist(), fingers))


def _idle_hand(frames: int, character: Character, rng: np.random.Generator) -> list[HandPose]:
    """Return the poses of the hand that does not spell. It fidgets in front of the belly, so that it moves too."""
    side = character.signing_side
    usual_wrist = np.array([-side * rng.uniform(0.6, 1.1), rng.uniform(2.4, 2.8)])
    wrists = usual_wrist + drift(rng, frames, 0.25)
    tilts = side * 1.1 + drift(rng, frames, 0.3, axes=1)[:, 0]
    fingers = 0.55 + drift(rng, frames, 0.4, axes=5)
    return list(map(HandPose, wrists, tilts.tolist(), fingers))


def spell(word: str, character: Character, rng: np.random.Generator) -> list[Pose]:
    """Return the pose in each frame of someone who fingerspells `word`."""
    signing_hands = _spelling_hand(word, character, rng)
    frames = len(signing_hands)
    other_hands = _idle_hand(frames, character, rng)
    sways = drift(rng, frames, 0.04)
    nods = drift(rng, frames, 0.03)
    mouths = mouthing(rng, frames)
    return list(map(Pose, sways, nods, mouths, signing_hands, other_hands))


def stand(frames: int, character: Character, rng: np.random.Generator) -> list[Pose]:
    """Return the pose in each frame of a bystander, whose arms hang down and who barely moves."""

    def hanging_hand(side: int) -> HandPose:
        wrist = np.array([side * (character.shoulder + 0.2), 3.8])
        return HandPose(wrist, tilt=np.pi, fingers=RELAXED_FINGERS)

    signing_hand = hanging_hand(character.signing_side)
    other_hand = hanging_hand(-character.signing_side)
    sways = drift(rng, frames, 0.015)
    nods = drift(rng, frames, 0.015)
    return [Pose(sway, nod, 0.0, signing_hand, other_hand) for sway, nod in zip(sways, nods, strict=True)]
