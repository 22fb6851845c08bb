"""The drawn glosses, and how they are signed. They are invented, and are no real sign language."""

from dataclasses import dataclass

import numpy as np

from signreel.synthetic.people import Person
from signreel.synthetic.poses import Hand, Pose, drift

# Where a wrist is, in face widths from the face: outwards on its own side, and down.
_PLACES = {
    "brow": (0.95, 0.1),
    "chin": (0.2, 1.35),
    "belly": (0.25, 2.6),
    "across": (-0.6, 1.8),
    "high": (1.9, 0.3),
    "wide": (2.0, 1.9),
    "rest": (0.9, 3.6),
}
_SHAPES = {"open": (1, 1, 1, 1, 1), "fist": (0, 0, 0, 0, 0), "point": (0, 1, 0, 0, 0)}
_MOVE_FRAMES, _LINK_FRAMES, _REST_FRAMES = 7, 4, 2


@dataclass(frozen=True)
class Sign:
    start: str
    end: str
    shape: str
    other_hand: str  # "mirror" does the same; else it is held at this place


SIGNS = {
    "SUN": Sign("brow", "high", "open", "rest"),
    "RAIN": Sign("high", "wide", "open", "mirror"),
    "SNOW": Sign("brow", "belly", "open", "mirror"),
    "WIND": Sign("across", "wide", "open", "rest"),
    "CLOUD": Sign("brow", "high", "fist", "mirror"),
    "STORM": Sign("high", "across", "fist", "rest"),
    "COLD": Sign("wide", "chin", "fist", "mirror"),
    "WARM": Sign("belly", "chin", "open", "wide"),
    "NORTH": Sign("wide", "high", "point", "belly"),
    "SOUTH": Sign("chin", "belly", "point", "high"),
    "TODAY": Sign("belly", "wide", "open", "mirror"),
    "NIGHT": Sign("brow", "across", "open", "belly"),
}


def compose(rng: np.random.Generator) -> str:
    return " ".join(rng.choice(list(SIGNS), rng.integers(3, 6), replace=False))


def sign(sentence: str, person: Person, rng: np.random.Generator) -> list[Pose]:
    """Each key is both wrists and the fingers, which move evenly from one key to the next."""
    at_rest = [*_PLACES["rest"], *_PLACES["rest"], *[0.45] * 5]
    pace, times, keys = person.frames_per_letter / 7, [0.0, float(_REST_FRAMES)], [at_rest, at_rest]
    for each in (SIGNS[gloss] for gloss in sentence.split()):
        for place, frames in ((each.start, _LINK_FRAMES), (each.end, _MOVE_FRAMES)):
            other = place if each.other_hand == "mirror" else each.other_hand
            times.append(times[-1] + frames * pace * rng.uniform(0.85, 1.15))
            keys.append([*np.add([*_PLACES[place], *_PLACES[other]], rng.normal(0, 0.08, 4)), *_SHAPES[each.shape]])
    times, keys = [*times, times[-1] + _LINK_FRAMES], [*keys, at_rest]
    count, side = round(times[-1]) + 1, person.signing_side
    track = np.stack([np.interp(np.arange(count), times, values) for values in np.transpose(keys)], axis=1)
    sways, nods, mouths = drift(rng, count, 0.05), drift(rng, count, 0.04), 0.5 + drift(rng, count, 0.5, 1)

    def hand(wrist: np.ndarray, its_side: int, fingers: np.ndarray) -> Hand:
        lowered = float(np.clip(wrist[1] - 2.4, 0, 1))
        return Hand(wrist * (its_side, 1), its_side * (0.35 * (wrist[0] - 1) - 1.6 * lowered), fingers)

    return [
        Pose(sways[t], nods[t], float(mouths[t, 0]), hand(now[:2], side, now[4:]), hand(now[2:4], -side, now[4:]))
        for t, now in enumerate(track)
    ]
