"""Imitate video of people who fingerspell, from the landmarks of their photos of the ten digits.

The alphabet has the ten handshapes, some of them turned or half bent so that they are easy to confuse, and two that
move as J and Z do. Each person has a pace, an angle, a way of resting, a hand and a frame rate. None of it is real
fingerspelling. It shares no code with the splicing that it is used to measure.
"""

from dataclasses import dataclass

import numpy as np
from landmark_sets import SIDE, Person, row_of
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

# Each letter is a digit's shape, bent by some share towards another's, and turned by some degrees in the picture.
LETTERS = {
    **{letter: (str(digit), "0", 0, 0) for digit, letter in enumerate("abcdefghik")},
    "l": ("1", "0", 0, 70),
    "m": ("2", "0", 0, 70),
    "n": ("3", "0", 0, 130),
    "o": ("5", "0", 0.45, 0),
    "p": ("1", "0", 0.45, 0),
    "q": ("2", "0", 0.45, 0),
    "r": ("3", "1", 0.5, 0),
    "s": ("4", "6", 0.5, 0),
    "t": ("3", "0", 0.5, 0),
    "u": ("8", "0", 0.45, 0),
    "j": ("7", "0", 0, 0),
    "z": ("1", "0", 0, 0),
}
# These are the corners of each movement: x and y in palm lengths, and degrees around the forearm.
MOVEMENTS = {
    "j": [(0, 0, 0), (0, 0.6, 10), (0.5, 0.8, 50), (0.8, 0.4, 80)],
    "z": [(0, 0, 0), (-1, 0, 0), (0, 0.9, 0), (-1, 0.9, 0)],
}
PALM_PIXELS = 35


@dataclass(frozen=True)
class Pose:
    """A hand at one moment."""

    shape: np.ndarray  # (21, 3), from the wrist in palm lengths
    degrees: np.ndarray  # around x, y and z
    place: np.ndarray  # the wrist's x and y, in palm lengths

    def moved(self, x: float, y: float, twist_degrees: float = 0) -> "Pose":
        return Pose(self.shape, self.degrees + np.array([0, twist_degrees, 0]), self.place + np.array([x, y]))


def in_palms(hand: np.ndarray) -> np.ndarray:
    """Return a (21, 3) hand from its wrist, in lengths of its palm."""
    return (hand - hand[0]) / np.linalg.norm(hand[9] - hand[0])


class Speller:
    """A person, with habits of their own."""

    def __init__(self, digits: Person, rng: np.random.Generator) -> None:
        self.rng = rng
        shapes = {digit: in_palms(hand) for digit, hand in digits.items()}
        camera_degrees = rng.normal(0, 10, 3)
        self.poses = {}
        for letter, (digit, other, share, turn) in LETTERS.items():
            bend = share + rng.normal(0, 0.07)
            degrees = camera_degrees + rng.normal(0, 8, 3) + np.array([0, 0, turn])
            self.poses[letter] = Pose((1 - bend) * shapes[digit] + bend * shapes[other], degrees, np.zeros(2))
        curl = rng.uniform(0.1, 0.8)
        self.loose_shape = (1 - curl) * shapes["5"] + curl * shapes["0"]
        rest_degrees = np.array([0, rng.uniform(0, 90), rng.uniform(60, 170)])
        self.rest = Pose(self.loose_shape, rest_degrees, np.array([rng.uniform(0, 1.5), rng.uniform(3.5, 5.5)]))
        self.lowest_seen = rng.choice([2.5, 9])  # in palm lengths below the letters; the picture may end above the rest
        self.rests = rng.random() < 0.65  # whether the clips start and end at rest
        self.hold_seconds = np.exp(rng.uniform(np.log(0.1), np.log(0.9)))
        self.slides = rng.random() < 0.5  # whether a doubled letter slides or bounces
        self.is_left_handed = rng.random() < 0.3
        self.rate = rng.choice([15, 24, 30, 60])

    def _letter(self, letter: str, place: np.ndarray, hold_seconds: float) -> list[tuple[float, Pose]]:
        """Return the poses of a letter after the first, each with the seconds that it takes to reach."""
        pose = self.poses[letter].moved(*place)
        if letter not in MOVEMENTS:
            return [(0, pose), (hold_seconds, pose)]
        size = self.rng.uniform(0.7, 1.4)
        stroke_seconds = self.rng.uniform(0.15, 0.35)
        corners = [(stroke_seconds, pose.moved(size * x, size * y, twist)) for x, y, twist in MOVEMENTS[letter]]
        return [(0, pose), (hold_seconds / 3, pose), *corners[1:], (hold_seconds / 3, corners[-1][1])]

    def _poses(self, word: str) -> list[tuple[float, Pose]]:
        """Return the poses that spell `word`, each with the seconds that it takes to reach."""
        rng = self.rng
        poses = [(0.0, self.rest), (rng.uniform(0.1, 0.6), self.rest)] if self.rests else []
        place = np.zeros(2)
        for position, letter in enumerate(word):
            hold_seconds = self.hold_seconds * rng.uniform(0.7, 1.4) if len(word) > 1 else rng.uniform(0.8, 2.5)
            move_seconds = rng.uniform(0.1, 0.2) + self.hold_seconds / 3 if position else rng.uniform(0.35, 0.6)
            is_doubled = position and letter == word[position - 1]
            if is_doubled and self.slides:
                place = place - [rng.uniform(0.5, 1), 0]
            elif is_doubled:
                poses.append((move_seconds / 2, poses[-1][1].moved(0, -0.35)))
            elif position and rng.random() < self.hold_seconds:  # a slow speller loosens the hand between letters
                last = poses[-1][1]
                poses.append((move_seconds / 2, Pose((last.shape + self.loose_shape) / 2, last.degrees, last.place)))
            place = place + rng.normal(0, 0.08, 2)
            (_, first), *others = self._letter(letter, place, hold_seconds)
            poses += [(move_seconds, first), *others]
        if self.rests:
            poses += [(rng.uniform(0.35, 0.6), self.rest), (rng.uniform(0.1, 0.6), self.rest)]
        return poses

    def _drift(self, deviation: float, *shape: int) -> np.ndarray:
        """Return noise that changes over about half a second, along the first axis."""
        frames = self.rate / 4
        white = self.rng.normal(0, deviation * np.sqrt(3.5 * frames), (shape[0] + 2 * self.rate, *shape[1:]))
        return gaussian_filter1d(white, frames, axis=0)[self.rate : -self.rate]

    def spell(self, word: str) -> dict[str, np.ndarray]:
        """Return the (T, 21, 3) landmarks of the hand that spells `word`, by the name of its part."""
        seconds, poses = zip(*self._poses(word), strict=True)
        key_times = np.cumsum(seconds)
        times = np.arange(key_times[0], key_times[-1], 1 / self.rate)
        count = len(times)
        shapes = PchipInterpolator(key_times, [pose.shape for pose in poses])(times) + self._drift(0.03, count, 21, 3)
        degrees = PchipInterpolator(key_times, [pose.degrees for pose in poses])(times) + self._drift(4, count, 3)
        places = PchipInterpolator(key_times, [pose.place for pose in poses])(times) + self._drift(0.04, count, 2)

        hand = shapes @ Rotation.from_euler("yxz", degrees[:, [1, 0, 2]], degrees=True).as_matrix().transpose(0, 2, 1)
        hand[..., :2] += places[:, None]
        hand = PALM_PIXELS * (hand + self.rng.normal(0, 0.012, hand.shape)) + [SIDE / 3, SIDE / 3, 0]
        speeds = np.linalg.norm(np.gradient(places, axis=0), axis=1) * self.rate
        is_blurred = self.rng.random(count) < 0.01 + speeds / 40
        hand[is_blurred | (places[:, 1] > self.lowest_seen)] = np.nan
        return {"left_hand": hand * [-1, 1, 1] + [SIDE, 0, 0]} if self.is_left_handed else {"right_hand": hand}


def random_word(rng: np.random.Generator) -> str:
    """Return a word of three to seven letters, which has a doubled letter one time in three."""
    letters = list(rng.choice(list(LETTERS), rng.integers(3, 7), replace=False))
    if rng.random() < 1 / 3:
        doubled = rng.integers(len(letters))
        letters.insert(doubled, letters[doubled])
    return "".join(letters)


def spelling_rows(split: str, people: list[Person], words_each: int, rng: np.random.Generator) -> list[dict]:
    """Return the rows in which each person shows every letter once, and spells some random words."""
    rows = []
    for number, digits in enumerate(people):
        speller = Speller(digits, rng)
        signer = f"{split}-{number}"
        for take, label in enumerate([*LETTERS, *(random_word(rng) for _ in range(words_each))]):
            rows.append(row_of(f"{signer}-{take}", split, label, signer, speller.spell(label), speller.rate))
    return rows
