"""Find the pairs of clips whose signatures are so alike that they may be copies, without trying every pair.

The moments at which a clip's motion peaks are the same in every copy, wherever the copy starts. So each peak gets a
descriptor, and an index finds its nearest neighbours among all the others. Two such neighbours say how their clips
would lie against each other in time, and the whole signatures are then correlated there.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from usearch.index import Index

from signreel.auditing.signatures import GRID, STEP_SECONDS, Signature, at_positions

_PEAK_RADIUS_STEPS = 1  # a peak has more motion than any step this near to it
_DESCRIBED_STEPS = np.array([-1.5, 0, 1.5])  # a descriptor covers these times around its peak
_FREQUENCIES = 6  # and this many of the lowest spatial frequencies, across and down
_NEIGHBOURS = 10  # for each peak
_LEAST_SIMILARITY = 0.5  # the cosine of two descriptors
_SEARCH_WIDTHS = {"expansion_add": 48, "expansion_search": 32}  # wider searches of the index found no more
_SEARCHED_CLIPS_AT_ONCE = 1000
_MOST_TRIED = 20  # how many of its neighbours' signatures a clip's own is correlated with

_LEAST_CORRELATION = 0.6
_LAGS_STEPS = np.arange(-2, 3)  # the offsets that are tried around the one that two peaks suggest
_LEAST_OVERLAP = 0.45  # as a share of the shorter clip; this is a half, less what the cutting of frames may cost
_WHOLE_OVERLAP = 0.9  # as a share of the longer clip
_LEAST_STEPS = 2
_LEAST_STEPS_TO_SPARE = 5
_MOST_SPEED_UP = 1.3  # a copy may play every frame at another rate, as when 30 a second are written out as 25

_COSINES = cv2.dct(np.eye(GRID, dtype=np.float32), flags=cv2.DCT_ROWS).T[:_FREQUENCIES]
# Mirroring a picture negates its odd horizontal frequencies.
_MIRROR_SIGNS = np.resize(np.array([1, -1], np.int8), len(_DESCRIBED_STEPS) * _FREQUENCIES**2)


class Alignment(NamedTuple):
    """Says how one clip lies against another: second t of the first is second `offset + speed * t` of the other."""

    offset: float
    speed: float
    is_mirrored: bool

    def on_first_clock(self, seconds: np.ndarray) -> np.ndarray:
        """Return the times in the first clip that match these times in the other."""
        return (seconds - self.offset) / self.speed

    def overlap(self, first_seconds: float, second_seconds: float) -> tuple[float, float]:
        """Return from when to when, in the first clip, both clips have frames. The arguments are their lengths."""
        start = max(-self.offset / self.speed, 0)
        end = min((second_seconds - self.offset) / self.speed, first_seconds)
        return start, end


class Pair(NamedTuple):
    """Two clips, by their positions, that may show the same footage."""

    first: int
    second: int
    alignment: Alignment
    correlation: float  # of their signatures, where they overlap
    is_whole: bool  # whether neither has much that the other lacks


def shortlist(signatures: Sequence[Signature | None], rates: Sequence[float | None]) -> list[Pair]:
    """Return the pairs of clips whose signatures correlate, the best first. `rates` are the originals' frame rates."""
    pairs = []
    tried = set()
    for first, second, guess in _Peaks(signatures).neighbouring_clips():
        key = (min(first, second), max(first, second), guess.is_mirrored)
        if key in tried:
            continue
        ours, theirs = signatures[first], signatures[second]
        assert ours
        assert theirs
        fits = [_fit(ours, theirs, guess, speed) for speed in _speeds(rates[first], rates[second])]
        correlation, alignment = max(fits)
        if correlation >= _LEAST_CORRELATION:
            tried.add(key)
            start, end = alignment.overlap(ours.seconds, theirs.seconds)
            longer = max(ours.seconds, theirs.seconds / alignment.speed)
            pairs.append(Pair(first, second, alignment, correlation, end - start >= _WHOLE_OVERLAP * longer))
    return sorted(pairs, key=lambda pair: -pair.correlation)


class _Guess(NamedTuple):
    """Two peaks that look alike, one in each of two clips. Their times are in steps."""

    ours: float
    theirs: float
    is_mirrored: bool


class _Peaks:
    """The peaks of all the clips, in the clips' order, with an index of their descriptors."""

    def __init__(self, signatures: Sequence[Signature | None]) -> None:
        described = [_describe_peaks(signature) for signature in signatures]
        counts = [len(times) for times, _ in described]
        self._starts = np.cumsum([0, *counts])
        self._clips = np.repeat(np.arange(len(signatures)), counts)
        self._times = np.concatenate([times for times, _ in described])
        self._descriptors = np.concatenate([descriptors for _, descriptors in described])
        self._index = Index(ndim=len(_MIRROR_SIGNS), metric="cos", dtype="i8", **_SEARCH_WIDTHS)
        # With several threads, the index would differ from run to run.
        self._index.add(np.arange(len(self._times)), self._descriptors, threads=1, copy=False)

    def neighbouring_clips(self) -> Iterator[tuple[int, int, _Guess]]:
        """Yield each clip with the few others whose peaks are most like its own, and the two likest peaks."""
        clip_count = len(self._starts) - 1
        for first_clip in range(0, clip_count, _SEARCHED_CLIPS_AT_ONCE):
            end_clip = min(first_clip + _SEARCHED_CLIPS_AT_ONCE, clip_count)
            peaks = np.arange(self._starts[first_clip], self._starts[end_clip])
            votes: defaultdict[int, defaultdict[tuple[int, bool], list[tuple[float, _Guess]]]]
            votes = defaultdict(lambda: defaultdict(list))
            for ours, theirs, similarity, is_mirrored in self._neighbours(peaks):
                guess = _Guess(self._times[ours], self._times[theirs], is_mirrored)
                votes[int(self._clips[ours])][int(self._clips[theirs]), is_mirrored].append((similarity, guess))
            for clip, by_other in votes.items():
                agreed = [(*_best_agreed(guesses), other) for (other, _), guesses in by_other.items()]
                for _, guess, other in sorted(agreed, reverse=True)[:_MOST_TRIED]:
                    yield clip, other, guess

    def _neighbours(self, peaks: np.ndarray) -> Iterator[tuple[int, int, float, bool]]:
        """Yield each of the `peaks` with each similar peak of another clip, and whether that is its mirror image."""
        if not len(peaks):
            return
        for is_mirrored in (False, True):
            queries = self._descriptors[peaks] * _MIRROR_SIGNS if is_mirrored else self._descriptors[peaks]
            # The answer to a single query has another form, so there is always one more.
            found = self._index.search(np.concatenate([queries, queries[:1]]), _NEIGHBOURS + 1, threads=1)
            is_found = np.arange(found.keys.shape[1]) < found.counts[:-1, None]
            similarities = 1 - np.where(is_found, found.distances[:-1], 1)
            rows, columns = np.nonzero(similarities >= _LEAST_SIMILARITY)
            for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
                ours = int(peaks[row])
                theirs = int(found.keys[row, column])
                if self._clips[ours] != self._clips[theirs]:
                    yield ours, theirs, float(similarities[row, column]), is_mirrored


def _best_agreed(guesses: list[tuple[float, _Guess]]) -> tuple[float, _Guess]:
    """Return the guess whose offset the others support most, after that support. Each comes with its similarity."""
    support: defaultdict[int, float] = defaultdict(float)
    for similarity, guess in guesses:
        lag = round(guess.theirs - guess.ours)
        for near in (lag - 1, lag, lag + 1):
            support[near] += (similarity - _LEAST_SIMILARITY) ** 2
    return max((support[round(guess.theirs - guess.ours)], guess) for _, guess in guesses)


def _describe_peaks(signature: Signature | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the times in steps at which a clip's motion peaks, and an int8 descriptor of each."""
    if signature is None or len(signature.steps) < _LEAST_STEPS:
        return np.empty(0), np.empty((0, len(_MIRROR_SIGNS)), np.int8)
    spectra = _COSINES @ signature.steps.astype(np.float32) @ _COSINES.T
    motion = np.linalg.norm(spectra, axis=(1, 2))
    nearby_most = cv2.dilate(motion[:, None], np.ones((2 * _PEAK_RADIUS_STEPS + 1, 1)))[:, 0]
    peaks = np.flatnonzero((motion == nearby_most) & (motion > 0))
    times = peaks + _vertex(motion, peaks)
    described = at_positions(spectra, (times[:, None] + _DESCRIBED_STEPS).ravel())
    descriptors = described.reshape(len(times), len(_MIRROR_SIGNS))
    largest = np.abs(descriptors).max(axis=1, keepdims=True, initial=1e-6)
    return times, np.rint(127 * descriptors / largest).astype(np.int8)


def _vertex(values: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Return how far from each of the `peaks` the top of a parabola through it and its neighbours lies."""
    before = values[np.maximum(peaks - 1, 0)]
    after = values[np.minimum(peaks + 1, len(values) - 1)]
    return (after - before) / (2 * np.maximum(2 * values[peaks] - before - after, 1e-6))


def _speeds(our_rate: float | None, their_rate: float | None) -> list[float]:
    """Return the speeds to try: the same as ours, and the one at which each frame of ours is one of theirs."""
    if our_rate and their_rate and 1.02 < max(our_rate / their_rate, their_rate / our_rate) < _MOST_SPEED_UP:
        return [1.0, our_rate / their_rate]
    return [1.0]


def _shared_cells(ours: Signature, theirs: Signature, *, is_mirrored: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the steps of both signatures, with only the cells that both clips show."""
    their_steps = theirs.steps
    left, top, right, bottom = theirs.shown
    if is_mirrored:
        their_steps = their_steps[:, :, ::-1]
        left, right = GRID - right, GRID - left
    our_left, our_top, our_right, our_bottom = ours.shown
    rows = slice(max(top, our_top), min(bottom, our_bottom))
    columns = slice(max(left, our_left), min(right, our_right))
    return ours.steps[:, rows, columns], their_steps[:, rows, columns]


def _fit(ours: Signature, theirs: Signature, guess: _Guess, speed: float) -> tuple[float, Alignment]:
    """Return the best correlation of two signatures near a guess, and the alignment that gives it."""
    # A step is the change between two moments, so it stands for the time halfway between them.
    offset = (guess.theirs + 0.5 - speed * (guess.ours + 0.5)) * STEP_SECONDS
    alignment = Alignment(float(offset), speed, guess.is_mirrored)
    start, end = alignment.overlap(ours.seconds, theirs.seconds)
    steps = np.arange(round(start / STEP_SECONDS), min(round(end / STEP_SECONDS), len(ours.steps)))
    if len(steps) < _LEAST_STEPS:
        return 0, alignment
    if len(steps) >= _LEAST_STEPS_TO_SPARE:
        steps = steps[1:-1]  # smoothing has mixed these with what only one of the clips has

    our_steps, their_steps = _shared_cells(ours, theirs, is_mirrored=guess.is_mirrored)
    positions = guess.theirs + speed * (steps - guess.ours) + _LAGS_STEPS[:, None]
    our_changes = our_steps[steps].reshape(len(steps), -1).astype(np.float32)
    their_changes = at_positions(their_steps, positions.ravel()).reshape(len(_LAGS_STEPS), *our_changes.shape)
    is_shared = (positions > -0.5) & (positions < len(their_steps) - 0.5)  # at each lag
    products = np.einsum("ls,lsc,sc->l", is_shared, their_changes, our_changes)
    our_energies = is_shared @ np.square(our_changes).sum(axis=1)
    their_energies = np.einsum("ls,lsc,lsc->l", is_shared, their_changes, their_changes)
    correlations = products / np.maximum(np.sqrt(our_energies * their_energies), 1)
    best = correlations.argmax(keepdims=True)
    lag = (_LAGS_STEPS[best] + _vertex(correlations, best)).item()

    alignment = alignment._replace(offset=alignment.offset + lag * STEP_SECONDS)
    start, end = alignment.overlap(ours.seconds, theirs.seconds)
    if end - start + STEP_SECONDS / 2 < _LEAST_OVERLAP * min(ours.seconds, theirs.seconds / speed):
        return 0, alignment
    return correlations.max().item(), alignment
