"""Splice clips of single letters or signs into words or sentences, so that a model learns to read those.

A spliced clip is a few pieces, of any signers, with a move from each to the next. It is made on the CPU, as a loader
would read it, and is then augmented with the real clips. Its random numbers come from the step's seed.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch.nn import functional

from signreel.training.batching import collate, copy_to
from signreel.training.context import PaddedBatch
from signreel.training.draws import chance, log_uniform, uniform, whole_number
from signreel.training.landmarks.features import FINGERS, bones_of, hands_from
from signreel.training.landmarks.pieces import Piece
from signreel.training.landmarks.points import FPS, SIGNING_HAND
from signreel.training.vocabulary import BLANK

UNALIGNED = BLANK  # in an alignment, this marks a frame that need not show any token

_HOLD_SECONDS = (0.12, 1.2)  # a word's pace is between a fluent signer's and a learner's
_PACE_CHANGE = 1.4  # a letter may be this many times shorter or longer than the pace of its word
_MOVE_SECONDS = (0.08, 0.5)
_MOVING_LETTER_SECONDS = (0.5, 1.5)
_MOST_SIGN_SPEED = 1.8  # in a sentence, a sign is up to this many times as fast as it is alone
_DOUBLING_CHANCE = 0.08
_RESTING_CHANCE = 0.4  # that a word starts from rest, and likewise that it ends there
_MOST_REST_SECONDS = 0.4
_RISE_SECONDS = (0.25, 0.6)  # from rest to the first letter, or from the last back to rest
_DETOUR_CHANCE = 0.3  # that the fingers stray towards some other shape between two letters
_MOST_DETOUR = 0.5  # how far they stray, as a share of the way to that shape
_FINGER_TIMING = 1.6  # a finger's share of a move is raised to a power between this and its inverse

# These are in palm lengths.
_PLACE_NOISE = 0.12  # the standard deviation of a letter's place from that of the one before it
_DOUBLING_PALMS = (0.4, 1.2)  # how far the hand slides or bounces to double a letter
_REST_PALMS = (3, 6)  # how far below the letters a hand rests


def _frame_count(seconds: float) -> int:
    return max(round(seconds * FPS), 1)


def _resampled(points: torch.Tensor, count: int) -> torch.Tensor:
    """Return `count` of the frames of `points`, evenly spread."""
    return points[torch.linspace(0, len(points) - 1, count).round().long()]


def _offset(x: float, y: float) -> torch.Tensor:
    return torch.tensor([x, y, 0.0])


def _move_shares(seconds: float) -> torch.Tensor:
    """Return the (N, 1, 1) share of a move that is done in each of its frames. It starts and ends gently."""
    angles = torch.linspace(0, math.pi, _frame_count(seconds) + 2)[1:-1]
    return ((1 - angles.cos()) / 2)[:, None, None]


def _move(start: torch.Tensor, end: torch.Tensor, shares: torch.Tensor) -> torch.Tensor:
    """Return the frames between two of (P, 3), in which each finger of the signing hand bends in its own time."""
    frames = torch.lerp(start, end, shares)
    finger_shares = shares[..., None] ** (_FINGER_TIMING ** (2 * torch.rand(FINGERS, 1, 1) - 1))
    bones = bones_of(torch.stack([start[SIGNING_HAND], end[SIGNING_HAND]]))
    lengths = bones.norm(dim=-1, keepdim=True)
    # A bone keeps its length. If it shrank, as on a straight line, a model could know a move by that alone.
    directions = functional.normalize(torch.lerp(*bones, finger_shares), dim=-1)
    frames[:, SIGNING_HAND] = frames[:, :1] + hands_from(directions * torch.lerp(*lengths, finger_shares))
    return frames


class SplicedClip:
    """A clip that is being put together, which remembers where it shows each token."""

    def __init__(self) -> None:
        self._parts: list[torch.Tensor] = []
        self._numbers: list[int] = []
        self._alignment: list[int] = []

    @property
    def last_frame(self) -> torch.Tensor:
        return self._parts[-1][-1]

    def add(self, frames: torch.Tensor) -> None:
        """Append (T, P, 3) `frames` that show no token, such as a move or a rest."""
        self._parts.append(frames)
        self._alignment += [UNALIGNED] * len(frames)

    def show(self, piece: Piece, frames: torch.Tensor) -> None:
        """Append the (T, P, 3) `frames` that show the token of `piece`."""
        margin = 0 if piece.is_held else len(frames) // 4  # a movement's start and end may look like another token
        self._parts.append(frames)
        self._numbers.append(piece.number)
        self._alignment += [UNALIGNED] * margin + [piece.number] * (len(frames) - 2 * margin) + [UNALIGNED] * margin

    def item(self) -> dict[str, Any]:
        """Return the clip as an item for `collate`."""
        return {"numbers": self._numbers, "points": torch.cat(self._parts), "alignment": torch.tensor(self._alignment)}


class Splicer(ABC):
    """A splicer makes clips of `pieces` for each training batch: `share` of one for each real clip."""

    def __init__(self, pieces: Sequence[Piece], share: float) -> None:
        self._pieces = pieces
        self._share = share

    @abstractmethod
    def splice(self) -> SplicedClip:
        """Return a clip of some pieces that are drawn at random."""

    def _any_piece(self) -> Piece:
        return self._pieces[whole_number(0, len(self._pieces))]

    def added_to(self, batch: PaddedBatch) -> PaddedBatch:
        """Return the `points`, `lengths` and `numbers` of `batch` followed by those of new clips, and an `alignment`.

        The alignment is (B, T), and has the class that each frame shows, where that is known.
        """
        real_points = batch["points"]
        count = math.ceil(self._share * len(real_points))
        added = collate([self.splice().item() for _ in range(count)])
        added_points = copy_to(real_points.device, added["points"])
        frames = max(real_points.shape[1], added_points.shape[1])
        points = real_points.new_zeros(len(real_points) + count, frames, *real_points.shape[2:])
        points[:-count, : real_points.shape[1]] = real_points
        points[-count:, : added_points.shape[1]] = added_points
        alignment = torch.full(points.shape[:2], UNALIGNED)
        alignment[-count:, : added_points.shape[1]] = added["alignment"]
        return {
            "points": points,
            "lengths": torch.cat([batch["lengths"], added["lengths"]]),
            "numbers": [*batch["numbers"], *added["numbers"]],
            "alignment": copy_to(points.device, alignment),
        }


class WordSplicer(Splicer):
    """This splicer spells words of two to five letters, at any pace, with some letters doubled."""

    def _letters(self) -> list[Piece]:
        letters = [self._any_piece()]
        for _ in range(whole_number(1, 5)):
            letters.append(letters[-1] if chance(_DOUBLING_CHANCE) else self._any_piece())
        return letters

    def _shown(self, letter: Piece, pace_seconds: float) -> torch.Tensor:
        """Return the frames of a held `letter` for about `pace_seconds`, or the whole movement of another."""
        if not letter.is_held:
            return _resampled(letter.points, _frame_count(log_uniform(*_MOVING_LETTER_SECONDS)))
        count = _frame_count(pace_seconds * log_uniform(1 / _PACE_CHANGE, _PACE_CHANGE))
        start = whole_number(0, max(len(letter.points) - count, 0) + 1)
        return _resampled(letter.points[start : start + count], count)

    def _rest(self) -> torch.Tensor:
        """Return the frames of a hand at rest. People rest in all manner of ways, so it has any shape and direction."""
        frame = self._any_piece().points[0].clone()
        angle = uniform(0, 2 * math.pi)
        cos, sin = math.cos(angle), math.sin(angle)
        frame[:, :2] @= torch.tensor([[cos, sin], [-sin, cos]])
        frame += _offset(uniform(-2, 2), uniform(*_REST_PALMS))
        return frame.expand(_frame_count(uniform(0, _MOST_REST_SECONDS)), -1, -1)

    def _detour(self, frame: torch.Tensor, share: float) -> torch.Tensor:
        """Return the (P, 3) change that takes the signing hand of `frame` a `share` of the way to some other shape."""
        other = self._any_piece().points[0, SIGNING_HAND]
        change = torch.zeros_like(frame)
        change[SIGNING_HAND] = share * ((other - other[:1]) - (frame[SIGNING_HAND] - frame[:1]))
        return change

    def _way_between(self, frame: torch.Tensor, *, is_doubled: bool) -> tuple[torch.Tensor, torch.Tensor]:
        """Return how far the next letter is from the one in `frame`, and how far the hand strays half way there.

        People double a letter by sliding it sideways, by bouncing it, or by loosening the fingers for a moment.
        """
        none = _offset(0, 0)
        if not is_doubled:
            step = functional.pad(_PLACE_NOISE * torch.randn(2), (0, 1))
            return step, self._detour(frame, uniform(0, _MOST_DETOUR)) if chance(_DETOUR_CHANCE) else none
        distance = uniform(*_DOUBLING_PALMS)
        manner = whole_number(0, 3)
        if manner == 0:
            return _offset(-distance, 0), none  # a right hand slides outwards, which is to the picture's left
        if manner == 1:
            angle = uniform(0, 2 * math.pi)
            return none, distance / 2 * _offset(math.cos(angle), math.sin(angle))
        return none, self._detour(frame, _MOST_DETOUR)

    def splice(self) -> SplicedClip:
        letters = self._letters()
        pace_seconds = log_uniform(*_HOLD_SECONDS)
        longest_move = min(2 * pace_seconds, _MOVE_SECONDS[1])
        clip = SplicedClip()
        shown = self._shown(letters[0], pace_seconds)
        if chance(_RESTING_CHANCE):
            clip.add(self._rest())
            clip.add(_move(clip.last_frame, shown[0], _move_shares(uniform(*_RISE_SECONDS))))
        clip.show(letters[0], shown)

        place = _offset(0, 0)
        for previous, letter in pairwise(letters):
            is_doubled = letter.number == previous.number
            step, stray = self._way_between(clip.last_frame, is_doubled=is_doubled)
            place = place + step
            shown = self._shown(letter, pace_seconds) + place
            shortest_move = 2 * _MOVE_SECONDS[0] if is_doubled else _MOVE_SECONDS[0]
            shares = _move_shares(uniform(shortest_move, longest_move))
            clip.add(_move(clip.last_frame, shown[0], shares) + (math.pi * shares).sin() * stray)
            clip.show(letter, shown)

        if chance(_RESTING_CHANCE):
            rest = self._rest()
            clip.add(_move(clip.last_frame, rest[0], _move_shares(uniform(*_RISE_SECONDS))))
            clip.add(rest)
        return clip


class SentenceSplicer(Splicer):
    """This splicer signs sentences of two to four glosses."""

    def splice(self) -> SplicedClip:
        clip = SplicedClip()
        for position in range(whole_number(2, 5)):
            sign = self._any_piece()
            shown = _resampled(sign.points, math.ceil(len(sign.points) / uniform(1, _MOST_SIGN_SPEED)))
            if position:
                clip.add(_move(clip.last_frame, shown[0], _move_shares(uniform(*_MOVE_SECONDS))))
            clip.show(sign, shown)
        return clip
