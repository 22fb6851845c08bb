"""Measure how unlike the signs of clips are, from their `sign_features`, and find the clips that are most alike."""

from collections.abc import Sequence

import numpy as np
from usearch.index import Index

from signreel.auditing.sign_features import STEPS, steps_of, with_hands_exchanged

_CLIPS_AT_ONCE = 256  # keeps the arrays of one comparison within the processor's cache
_OUTLINE_STEPS = 2  # an outline has the mean step of each half of a sign
_OUTLINE_SIZE = 48
_MOST_CLIPS_FOR_AXES = 2000
_SEARCH_BREADTH = 32  # how many clips the index keeps in view as it adds or seeks one


def distances_between(clips: Sequence[bytes], references: Sequence[bytes]) -> np.ndarray:
    """Return the (clips, references) distances, which allow for differences in timing and in which hand leads."""
    reference_steps = steps_of(references)
    either_way = np.concatenate([reference_steps, with_hands_exchanged(reference_steps)])
    rows = []
    for start in range(0, len(clips), _CLIPS_AT_ONCE):
        steps = steps_of(clips[start : start + _CLIPS_AT_ONCE])
        distances = _warped(_step_distances(steps, either_way))
        rows.append(np.minimum(*np.split(distances, 2, axis=1)))
    return np.concatenate(rows)


def _step_distances(steps: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the (STEPS, STEPS, clips, others) Euclidean distances between all steps of two lots of clips."""
    ours = np.ascontiguousarray(steps.transpose(1, 0, 2))
    theirs = np.ascontiguousarray(others.transpose(1, 2, 0))
    squares = ours[:, None] @ (-2 * theirs[None])
    squares += np.einsum("scf,scf->sc", ours, ours)[:, None, :, None]
    squares += np.einsum("sfc,sfc->sc", theirs, theirs)[None, :, None, :]
    np.abs(squares, out=squares)  # rounding can leave a square just below zero
    return np.sqrt(squares, out=squares)


def _warped(costs: np.ndarray) -> np.ndarray:
    """Return the mean of (STEPS, STEPS, ...) `costs` along the cheapest path, by symmetric dynamic time warping."""
    above = costs[0].cumsum(axis=0) + costs[0, 0]
    for row in costs[1:]:
        totals = above + row
        totals[1:] = np.minimum(totals[1:], above[:-1] + 2 * row[1:])
        for step in range(1, STEPS):
            np.minimum(totals[step], totals[step - 1] + row[step], out=totals[step])
        above = totals
    return above[-1] / (2 * STEPS)


def roughly_nearest(clips: Sequence[bytes], references: np.ndarray, count: int) -> np.ndarray:
    """Return the (clips, count) positions of clips that look like each clip, the nearest first.

    Only the clips at the positions `references` are candidates. The search is quick and approximate, and a row is
    filled with the clip's own position where it finds too few.
    """
    outlines = _outlines(clips)
    index = Index(
        ndim=outlines.shape[1], metric="l2sq", dtype="f32", expansion_add=_SEARCH_BREADTH, expansion_search=count
    )
    index.add(references, outlines[references], threads=1)  # more threads would make the result vary
    matches = index.search(outlines, count, threads=1)
    is_found = np.arange(count) < matches.counts[:, None]
    return np.where(is_found, matches.keys.astype(np.int32), np.arange(len(clips), dtype=np.int32)[:, None])


def _outlines(clips: Sequence[bytes]) -> np.ndarray:
    """Return a short vector for each clip: its coarse steps, along the principal axes of a sample of the clips."""
    sample = _coarse_steps(clips[:: 1 + len(clips) // _MOST_CLIPS_FOR_AXES])
    axes = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False).Vh[:_OUTLINE_SIZE]
    starts = range(0, len(clips), _CLIPS_AT_ONCE)
    return np.concatenate([_coarse_steps(clips[start : start + _CLIPS_AT_ONCE]) @ axes.T for start in starts])


def _coarse_steps(clips: Sequence[bytes]) -> np.ndarray:
    steps = steps_of(clips).reshape(len(clips), _OUTLINE_STEPS, STEPS // _OUTLINE_STEPS, -1)
    return steps.mean(axis=2).reshape(len(clips), -1)
