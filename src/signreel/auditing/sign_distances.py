"""Measure how unlike the signs of clips are, from their `sign_features`, and find the labels that a clip is near."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import eigh
from usearch.index import Index

from signreel.auditing.sign_features import STEP_SIZE, STEPS, steps_of, with_hands_exchanged

_AXES = 48  # only this many principal axes of the steps are kept, since more tell signs apart no better
_CLIPS_AT_ONCE = 128  # keeps the arrays of one comparison small

# Noise is added to the measured variances, as a multiple of their mean. It is large where there are few pairs to
# learn from, since the axes would then make the clips of each pair look alike whatever they show.
_LEAST_NOISE = 2
_FEW_PAIRS = 250
_LEAST_VARIANCE = 1e-4  # about that of rounding the features to bytes
_LEAST_WEIGHT = 0.1  # an axis that seems to tell nothing still counts this much

_OUTLINE_STEPS = 2  # an outline has the mean step of each half of a sign


def telling_axes(clips: Sequence[bytes], alike: Sequence[bytes]) -> np.ndarray:
    """Return a (STEP_SIZE, axes) projection of steps that stresses what tells one set's signs apart.

    Each of `clips` has the same label as the clip at its position in `alike`. What differs within such pairs, as the
    hand's place does for letters, counts less than what differs only between labels. This is KISSME (Köstinger et al.,
    CVPR 2012), held close to the plain distance so that a few wrong pairs cannot mislead it.
    """
    first = steps_of(clips).reshape(-1, STEP_SIZE)
    second = steps_of(alike).reshape(-1, STEP_SIZE)
    overall = np.cov(np.concatenate([first, second]), rowvar=False)
    within = np.cov(first - second, rowvar=False) / 2
    noise = (_LEAST_VARIANCE + within.diagonal().mean()) * (_LEAST_NOISE + (_FEW_PAIRS / len(clips)) ** 2)
    principal = eigh(overall)[1][:, -_AXES:]
    ratios, axes = eigh(*(principal.T @ spread @ principal / noise + np.eye(_AXES) for spread in (overall, within)))
    weights = np.sqrt((1 - 1 / ratios).clip(0) + _LEAST_WEIGHT)
    return (principal @ axes * weights).astype(np.float32)


def distances_between(clips: Sequence[bytes], references: Sequence[bytes], axes: np.ndarray) -> np.ndarray:
    """Return the (clips, references) distances, which allow for differences in timing and in which hand leads."""
    reference_steps = steps_of(references)
    either_way = np.concatenate([reference_steps, with_hands_exchanged(reference_steps)]) @ axes
    rows = []
    for steps in _in_lots(clips):
        distances = _warped(_step_distances(steps @ axes, either_way))
        rows.append(np.minimum(*np.split(distances, 2, axis=1)))
    return np.concatenate(rows)


def _in_lots(clips: Sequence[bytes]) -> Iterator[np.ndarray]:
    """Yield the steps of a few of the clips at a time."""
    for start in range(0, len(clips), _CLIPS_AT_ONCE):
        yield steps_of(clips[start : start + _CLIPS_AT_ONCE])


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


def nearest_labels(clips: Sequence[bytes], labels: np.ndarray, count: int, axes: np.ndarray) -> np.ndarray:
    """Return the (clips, count) labels whose mean outline is nearest to each clip's, the nearest first.

    The clips' `labels` are numbered from 0 with no gaps. The search is approximate, and a row is filled up with the
    clip's own label if too few are found.
    """
    outlines = np.concatenate([_outlines(steps @ axes) for steps in _in_lots(clips)])
    sizes = np.bincount(labels)
    totals = np.zeros((len(sizes), outlines.shape[1]))
    np.add.at(totals, labels, outlines)
    index = Index(ndim=outlines.shape[1], metric="l2sq", dtype="f32")
    index.add(np.arange(len(sizes)), totals / sizes[:, None], threads=1)  # more threads would make the result vary
    matches = index.search(outlines, count, threads=1)
    is_found = np.arange(count) < matches.counts[:, None]
    return np.where(is_found, matches.keys.astype(labels.dtype), labels[:, None])


def _outlines(steps: np.ndarray) -> np.ndarray:
    """Return one short vector for each clip's steps."""
    parts = steps.reshape(len(steps), _OUTLINE_STEPS, STEPS // _OUTLINE_STEPS, -1)
    return parts.mean(axis=2).reshape(len(steps), -1)
