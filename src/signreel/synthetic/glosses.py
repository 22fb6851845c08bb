"""Make up sentences of glosses for the demo of continuous signing, and give the poses of someone who signs them.

A gloss is the written name of one sign. The signs are invented, and belong to no real sign language. Each sign moves
the hand from one place to another in one handshape.
"""

from dataclasses import dataclass

import numpy as np

from signreel.synthetic.people import Character
from signreel.synthetic.poses import RELAXED_FINGERS, HandPose, Pose, between_keys, drift, mouthing

# A place is where a wrist is, as (outwards, down) in face widths from the face. Outwards is to the hand's own side.
_PLACES = {
    "brow": (0.95, 0.1),
    "chin": (0.2, 1.35),
    "belly": (0.25, 2.6),
    "across": (-0.6, 1.8),
    "high": (1.9, 0.3),
    "wide": (2.0, 1.9),
    "rest": (0.9, 3.6),
}
# A handshape has a 1 for each raised finger, thumb first.
_SHAPES = {"open": (1, 1, 1, 1, 1), "fist": (0, 0, 0, 0, 0), "point": (0, 1, 0, 0, 0)}
_MIRROR = "mirror"

_REST_FRAMES = 2  # a clip starts with the hands at rest for this long
_LINK_FRAMES = 4  # the hands take this long from the end of one sign to the start of the next
_MOVE_FRAMES = 7  # a sign itself takes this long
_USUAL_FRAMES_PER_LETTER = 7  # someone who spells more slowly than this signs more slowly too
_PLACE_SCATTER = 0.08  # the standard deviation, in face widths, by which a wrist misses its place


@dataclass(frozen=True)
class Sign:
    """How one gloss is signed."""

    start: str  # the place where the signing hand starts
    end: str  # the place where it ends
    shape: str  # the handshape of both hands
    other_hand: str  # the place where the other hand is held, or _MIRROR if it moves as the signing hand does


SIGNS = {
    "SUN": Sign("brow", "high", "open", "rest"),
    "RAIN": Sign("high", "wide", "open", _MIRROR),
    "SNOW": Sign("brow", "belly", "open", _MIRROR),
    "WIND": Sign("across", "wide", "open", "rest"),
    "CLOUD": Sign("brow", "high", "fist", _MIRROR),
    "STORM": Sign("high", "across", "fist", "rest"),
    "COLD": Sign("wide", "chin", "fist", _MIRROR),
    "WARM": Sign("belly", "chin", "open", "wide"),
    "NORTH": Sign("wide", "high", "point", "belly"),
    "SOUTH": Sign("chin", "belly", "point", "high"),
    "TODAY": Sign("belly", "wide", "open", _MIRROR),
    "NIGHT": Sign("brow", "across", "open", "belly"),
}


def random_sentence(rng: np.random.Generator) -> str:
    """Return three to five different glosses, with spaces between them."""
    length = rng.integers(3, 6)
    return " ".join(rng.choice(list(SIGNS), length, replace=False))


def sign(sentence: str, character: Character, rng: np.random.Generator) -> list[Pose]:
    """Return the pose in each frame of someone who signs a sentence of glosses."""
    track = _hand_track(sentence, character, rng)
    signing_places, other_places, fingers = np.hsplit(track, [2, 4])
    signing_hands = _hand_poses(signing_places, fingers, character.signing_side)
    other_hands = _hand_poses(other_places, fingers, -character.signing_side)

    frames = len(track)
    sways = drift(rng, frames, 0.05)
    nods = drift(rng, frames, 0.04)
    mouths = mouthing(rng, frames)
    return list(map(Pose, sways, nods, mouths, signing_hands, other_hands))


def _hand_track(sentence: str, character: Character, rng: np.random.Generator) -> np.ndarray:
    """Return a (T, 9) array. A frame's row has the signing hand's place, the other hand's place, and five fingers."""
    slowness = character.frames_per_letter / _USUAL_FRAMES_PER_LETTER
    at_rest = np.concatenate([_PLACES["rest"], _PLACES["rest"], RELAXED_FINGERS])
    key_times: list[float] = [0, _REST_FRAMES]
    keys = [at_rest, at_rest]  # the animation's keyframes, which are reached at `key_times`
    for gloss in sentence.split():
        gloss_sign = SIGNS[gloss]
        for place, frames_to_reach in ((gloss_sign.start, _LINK_FRAMES), (gloss_sign.end, _MOVE_FRAMES)):
            key_times.append(key_times[-1] + frames_to_reach * slowness * rng.uniform(0.85, 1.15))
            other_place = place if gloss_sign.other_hand == _MIRROR else gloss_sign.other_hand
            wrists = np.concatenate([_PLACES[place], _PLACES[other_place]]) + rng.normal(0, _PLACE_SCATTER, 4)
            keys.append(np.concatenate([wrists, _SHAPES[gloss_sign.shape]]))
    key_times.append(key_times[-1] + _LINK_FRAMES)
    keys.append(at_rest)
    return between_keys(key_times, keys, frames=round(key_times[-1]) + 1)


def _hand_poses(places: np.ndarray, fingers: np.ndarray, side: int) -> list[HandPose]:
    """Return the poses of the hand on one `side` of the picture, from its (T, 2) places and (T, 5) fingers.

    The hand leans outwards as it moves out, and turns in towards the body as it sinks to rest.
    """
    outwards, down = places.T
    share_lowered = np.clip(down - 2.4, 0, 1)
    tilts = side * (0.35 * (outwards - 1) - 1.6 * share_lowered)
    wrists = np.column_stack([side * outwards, down])
    return list(map(HandPose, wrists, tilts.tolist(), fingers))
