"""Measure how far each clip of a set is from its own label, and from the other labels that it might have.

Each label is represented by some of its clips, its references. A clip's distance to a label is that to the nearest few
of them, by other signers where there are any. The clip's own footage never counts.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signreel.auditing.sign_distances import distances_between, nearest_labels, telling_axes

# These limits make time and memory grow in step with the number of clips.
_MOST_REFERENCES = 24  # for each label
_MOST_PAIRS = 2000  # from which the axes are learned
_MOST_COMPARISONS = 2_000_000  # a clip is compared with more labels, up to all, while the total stays below this
_LEAST_RIVALS = 3
_MOST_RIVALS = 32  # where a clip is not compared with all labels
_CLIPS_AT_ONCE = 2048

# The nearest reference counts most, since a sign may have variants, but not alone, since its label may be wrong.
_WEIGHTS_OF_NEAREST = np.array([4, 2, 1], np.float32)
_LEAST_DISTANCE = 0.02  # added to every distance, since smaller differences are noise in the landmarks
_NOBODY = -1  # pads a row of references


@dataclass(frozen=True)
class Fit:
    """How well each clip fits its label. A distance is infinite if there is no clip to measure it to."""

    own: np.ndarray  # the distance to the clip's own label
    rival: np.ndarray  # the distance to the nearest other label
    rival_labels: np.ndarray  # the number of that label
    confusion: np.ndarray  # the chance that another label, drawn at random, is as near as the clip's own

    @property
    def is_lone(self) -> np.ndarray:
        """Whether each clip's label is one that no other footage has."""
        return np.isinf(self.own)

    @property
    def agrees(self) -> np.ndarray:
        """Whether each clip is nearer to its own label than to any other."""
        return self.own < self.rival


class LabelDistances:
    """The distances from each clip to the references of its candidates, which are its own label and then some others.

    The clips' labels, signers and footage are each numbered from 0 with no gaps. There must be two labels or more, and
    two different pieces of footage with the same label.
    """

    def __init__(self, features: Sequence[bytes], labels: np.ndarray, signers: np.ndarray, footage: np.ndarray) -> None:
        self._features = features
        self._labels = labels
        self._signers = signers
        self._footage = footage
        self._references = self._choose_references()
        axes = self._learn_axes()
        rivals, decoys = self._other_candidates(axes)
        self._candidates = np.column_stack([labels, rivals, decoys])
        self._decoy_count = decoys.shape[1]
        self._distances = self._measure(axes)
        own = self._references[labels]
        is_usable = (own != _NOBODY) & (footage[own] != footage[:, None])
        self.has_other_signers = (is_usable & (signers[own] != signers[:, None])).any(axis=1)
        self._is_lone = ~is_usable.any(axis=1)

    def _choose_references(self) -> np.ndarray:
        """Return the (labels, references) positions of clips. A label's signers take turns to give one."""
        turns: Counter[tuple[int, int]] = Counter()
        offers: defaultdict[int, dict[int, tuple[int, int]]] = defaultdict(dict)  # by label and footage
        shuffled = np.random.default_rng(0).permutation(len(self._labels))
        rows = np.column_stack([shuffled, self._labels[shuffled], self._signers[shuffled], self._footage[shuffled]])
        for position, label, signer, footage in rows.tolist():
            if footage not in offers[label]:
                offers[label][footage] = turns[label, signer], position
                turns[label, signer] += 1
        width = min(_MOST_REFERENCES, max(map(len, offers.values())))
        references = np.full((len(offers), width), _NOBODY, np.int32)
        for label, offered in offers.items():
            chosen = sorted(offered.values(), key=lambda offer: offer[0])[:width]
            references[label, : len(chosen)] = [position for _, position in chosen]
        return references

    def _learn_axes(self) -> np.ndarray:
        """Return the `telling_axes` of a sample of the references, each paired with the next of its label."""
        has_next = self._references[:, 1:] != _NOBODY
        stride = 1 + int(has_next.sum()) // _MOST_PAIRS
        firsts = self._references[:, :-1][has_next][::stride]
        seconds = self._references[:, 1:][has_next][::stride]
        return telling_axes(self._features_at(firsts), self._features_at(seconds))

    def _other_candidates(self, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each clip's likely rivals, and its decoys, which are a fair sample of the labels that are not its own.

        In a small set the decoys are all of those labels, so no rivals need be sought.
        """
        label_count, width = self._references.shape
        own = self._labels[:, None]
        affordable = max(_LEAST_RIVALS, _MOST_COMPARISONS // (len(own) * width))
        if label_count - 1 <= affordable + 1:
            return own[:, :0], (own + np.arange(1, label_count)) % label_count
        decoys = (own + np.random.default_rng(0).integers(1, label_count, own.shape)) % label_count
        near = nearest_labels(self._features, self._labels, 1 + min(affordable, _MOST_RIVALS), axes)
        with_own_last = np.take_along_axis(near, np.argsort(near == own, axis=1, kind="stable"), axis=1)
        rivals = with_own_last[:, :-1]
        return np.where(rivals == own, decoys, rivals), decoys

    def _measure(self, axes: np.ndarray) -> np.ndarray:
        """Return the (clips, candidates, references) distances, which are infinite for padding."""
        distances = np.full((*self._candidates.shape, self._references.shape[1]), np.inf, np.float16)
        by_label = np.argsort(self._candidates, axis=None, kind="stable")
        ends = np.bincount(self._candidates.ravel()).cumsum()
        for references, cells in zip(self._references, np.split(by_label, ends[:-1]), strict=True):
            positions, columns = np.unravel_index(cells, self._candidates.shape)
            theirs = self._features_at(references[references != _NOBODY])
            measured = distances_between(self._features_at(positions), theirs, axes)
            distances[positions, columns, : len(theirs)] = measured + _LEAST_DISTANCE
        return distances

    def _features_at(self, positions: np.ndarray) -> list[bytes]:
        return [self._features[position] for position in positions.tolist()]

    def fit(self, is_distrusted: np.ndarray) -> Fit:
        """Return how well each clip fits its label, going by distrusted clips only where a label has no others."""
        starts = range(0, len(self._labels), _CLIPS_AT_ONCE)
        lots = [self._to_candidates(slice(start, start + _CLIPS_AT_ONCE), is_distrusted) for start in starts]
        distances = np.concatenate(lots)
        nearest = np.arange(len(distances)), 1 + distances[:, 1:].argmin(axis=1)
        confusion = (distances[:, -self._decoy_count :] <= distances[:, :1]).mean(axis=1)
        return Fit(distances[:, 0], distances[nearest], self._candidates[nearest], confusion)

    def _to_candidates(self, clips: slice, is_distrusted: np.ndarray) -> np.ndarray:
        """Return the (clips, candidates) distances from some of the clips to their candidates."""
        distances = self._distances[clips].astype(np.float32)
        references = self._references[self._candidates[clips]]
        is_used = np.isfinite(distances) & (self._footage[references] != self._footage[clips, None, None])
        # A label that only a distrusted clip has is probably a typo, and so is no rival.
        is_used &= ~(is_distrusted[references] & self._is_lone[references])
        # A clip whose label only its own signer has is compared with that signer's clips of the other labels too.
        is_by_another = self._signers[references] != self._signers[clips, None, None]
        is_used = _preferring(is_used, is_by_another | ~self.has_other_signers[clips, None, None])
        is_used = _preferring(is_used, ~is_distrusted[references])
        nearest = np.sort(np.where(is_used, distances, np.inf), axis=2)[..., : len(_WEIGHTS_OF_NEAREST)]
        weights = np.isfinite(nearest) * _WEIGHTS_OF_NEAREST[: nearest.shape[2]]
        totals = (np.nan_to_num(nearest, posinf=0) * weights).sum(axis=2)
        return np.divide(totals, weights.sum(axis=2), out=np.full_like(totals, np.inf), where=is_used.any(axis=2))


def _preferring(flags: np.ndarray, is_preferred: np.ndarray) -> np.ndarray:
    """Narrow each row of flags down to those that are preferred, unless that would leave none."""
    narrowed = flags & is_preferred
    return np.where(narrowed.any(axis=-1, keepdims=True), narrowed, flags)
