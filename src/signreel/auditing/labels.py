"""Rank the clips of a set of isolated signs by how likely their labels are to be wrong.

Each label is represented by some of its clips, its references. A clip's distance to a label is that to the nearest few
of them, by other signers where there are any. Its rival is the nearest label but its own, and its margin is the
logarithm of how many times further it is from its own label than from its rival. A large margin is suspect.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from signreel.auditing.sign_distances import distances_between, roughly_nearest
from signreel.wording import counted, folded, some

SUSPECT_SCORE = 0.5  # a clip that scores more than this is worth a person's look

_MOST_REFERENCES = 24  # for each label, so that time grows in step with the number of clips
_NEAREST_REFERENCES = 3
_LEAST_RIVALS = 3
_MOST_COMPARISONS = 2_000_000  # a clip is compared with more rivals, up to all labels, while the total stays below this
_NEIGHBOURS = 24  # the labels of this many similar clips are a clip's possible rivals
_CLIPS_AT_ONCE = 4096
_LEAST_DISTANCE = 0.05  # added to every distance, since smaller differences are noise in the landmarks

_LEAST_SUSPECT_MARGIN = 0.1
_SUSPECT_DEVIATIONS = 2.5  # a suspect margin is also this many standard deviations above the set's median
_DEVIATIONS_PER_MAD = 1.4826
_SCORE_SCALE = 0.25  # a margin this far above the least that is suspect scores 0.75
_LEAST_AGREEMENT = 0.5
_NOBODY = -1


@dataclass(frozen=True)
class LabelledClip:
    """What is needed of a clip to judge its label."""

    label: str
    signer: str | None
    features: bytes | None  # from `sign_features`
    footage: int  # clips that are duplicates of each other share this number


@dataclass(frozen=True)
class SuspectLabel:
    """How suspect one clip's label is."""

    position: int  # among the clips that were given
    suggested: str  # the other label that the clip looks most like
    score: float  # from 0 to 1


@dataclass(frozen=True)
class LabelJudgement:
    """Every clip that could be judged, the most suspect first, and lines that say what could not be judged and why."""

    ranked: list[SuspectLabel]
    notes: list[str]


def judge_labels(clips: Sequence[LabelledClip]) -> LabelJudgement:
    """Rank the clips by how much more they look like another label's clips than like those of their own."""
    labelled = [position for position, clip in enumerate(clips) if clip.label]
    if not labelled:
        return LabelJudgement([], ["no clip has a label"])
    positions = [position for position in labelled if clips[position].features is not None]
    notes = []
    if len(labelled) < len(clips):
        notes.append(f"not judged: {counted(len(clips) - len(labelled), 'clip')} with no label")
    if len(positions) < len(labelled):
        notes.append(f"not judged: {counted(len(labelled) - len(positions), 'clip')} in which no hand was found")
    usable = [clips[position] for position in positions]
    if obstacle := _obstacle(usable):
        return LabelJudgement([], [*notes, obstacle])
    if not usable:
        return LabelJudgement([], notes)

    comparison = _Comparison(usable)
    fit = comparison.fit(distrusted=np.zeros(len(usable), bool))
    fit = comparison.fit(distrusted=fit.scores > SUSPECT_SCORE)
    is_alone = np.isinf(fit.own)
    agreement = (fit.margins[~is_alone] < 0).mean()
    if agreement < _LEAST_AGREEMENT:
        note = f"not judged: the clips of a label differ too much, and only {agreement:.0%} look most like their own"
        return LabelJudgement([], [*notes, note])
    scores = fit.scores
    is_judged = np.isfinite(fit.rival) & (~is_alone | (scores > SUSPECT_SCORE))
    if lone := [usable[index].label for index in np.flatnonzero(~is_judged)]:
        notes.append(f"not judged: {counted(len(lone), 'clip')} whose label no other footage has: {some(lone)}")
    if count := int((~is_alone & ~comparison.has_other_signers).sum()):
        notes.append(f"{counted(count, 'clip')} could be compared only with the same signer's clips")
    ranked = [
        SuspectLabel(positions[index], comparison.names[fit.rival_labels[index]], float(scores[index]))
        for index in np.argsort(-scores, kind="stable")
        if is_judged[index]
    ]
    return LabelJudgement(ranked, notes)


def _obstacle(clips: Sequence[LabelledClip]) -> str | None:
    """Return the reason why none of these clips can be judged, if there is one."""
    takes = Counter(label for label, _ in {(clip.label, clip.footage) for clip in clips})
    if len(takes) == 1:
        return "not judged: all clips have the same label"
    if takes and max(takes.values()) == 1:
        return "not judged: no label has two clips, as with sentences or spelled words"
    return None


@dataclass(frozen=True)
class _Fit:
    """Each clip's distance to its own label and to its rival. A distance is infinite if there is nothing to go by."""

    own: np.ndarray
    rival: np.ndarray
    rival_labels: np.ndarray

    @property
    def margins(self) -> np.ndarray:
        """The clips' margins. A label that no other footage has is taken to be as far away as a rival usually is."""
        own = np.where(np.isinf(self.own), np.median(self.rival), self.own)
        return np.log(own / np.where(np.isinf(self.rival), own, self.rival))

    @property
    def scores(self) -> np.ndarray:
        """The margins on a scale from 0 to 1, on which those that stand out from the set's are above SUSPECT_SCORE."""
        margins = self.margins
        usual = margins[np.isfinite(self.own)]
        median = np.median(usual)
        deviation = _DEVIATIONS_PER_MAD * np.median(np.abs(usual - median))
        excess = margins - max(_LEAST_SUSPECT_MARGIN, median + _SUSPECT_DEVIATIONS * deviation)
        return SUSPECT_SCORE * (1 + excess / (np.abs(excess) + _SCORE_SCALE))


class _Comparison:
    """The distances from each clip to the references of its candidates: its own label, and then its possible rivals."""

    def __init__(self, clips: Sequence[LabelledClip]) -> None:
        self.features = [clip.features for clip in clips if clip.features is not None]
        self.names = list(dict.fromkeys(clip.label for clip in clips))
        self.labels = _numbered(clip.label for clip in clips)
        self.footage = _numbered(clip.footage for clip in clips)
        # A clip whose signer is not known is taken to be by somebody who is in no other footage.
        self.signers = _numbered(folded(clip.signer or "") or clip.footage for clip in clips)
        self.references = self._choose_references()
        self.candidates = np.column_stack([self.labels, self._possible_rivals()])
        self.distances = self._measure()
        own = self.references[self.labels]
        is_usable = (own != _NOBODY) & (self.footage[own] != self.footage[:, None])
        self.has_other_signers = (is_usable & (self.signers[own] != self.signers[:, None])).any(axis=1)

    def _choose_references(self) -> np.ndarray:
        """Return the (labels, references) positions of clips, from as many signers as may be, padded with _NOBODY."""
        turns: Counter[tuple[int, int]] = Counter()
        queues: defaultdict[int, dict[int, tuple[int, int]]] = defaultdict(dict)
        for position in np.random.default_rng(0).permutation(len(self.labels)).tolist():
            label, signer, footage = self.labels[position], self.signers[position], self.footage[position]
            if footage not in queues[label]:
                queues[label][footage] = turns[label, signer], position
                turns[label, signer] += 1
        width = min(_MOST_REFERENCES, max(map(len, queues.values())))
        references = np.full((len(self.names), width), _NOBODY, np.int32)
        for label, queue in queues.items():
            chosen = sorted(queue.values(), key=lambda entry: entry[0])[:width]
            references[label, : len(chosen)] = [position for _, position in chosen]
        return references

    def _possible_rivals(self) -> np.ndarray:
        """Return the (clips, rivals) labels that each clip is compared with, padded with _NOBODY."""
        label_count, width = self.references.shape
        count = max(_LEAST_RIVALS, _MOST_COMPARISONS // (len(self.labels) * width))
        if count >= label_count - 1:
            return (self.labels[:, None] + np.arange(1, label_count, dtype=np.int32)) % label_count
        count = min(count, _NEIGHBOURS)
        neighbours = roughly_nearest(self.features, self.references[self.references != _NOBODY], _NEIGHBOURS)
        rivals = np.full((len(self.labels), count), _NOBODY, np.int32)
        for position, near in enumerate(neighbours):
            labels = dict.fromkeys(self.labels[near].tolist())
            labels.pop(self.labels[position], None)
            chosen = list(labels)[:count]
            rivals[position, : len(chosen)] = chosen
        return rivals

    def _measure(self) -> np.ndarray:
        """Return the (clips, candidates, references) distances, infinite for padding."""
        distances = np.full((*self.candidates.shape, self.references.shape[1]), np.inf, np.float16)
        order = np.argsort(self.candidates, axis=None, kind="stable")
        bounds = np.searchsorted(self.candidates.ravel()[order], np.arange(len(self.names) + 1))
        for label, references in enumerate(self.references):
            positions, columns = np.unravel_index(order[bounds[label] : bounds[label + 1]], self.candidates.shape)
            ours = [self.features[position] for position in positions]
            theirs = [self.features[position] for position in references if position != _NOBODY]
            distances[positions, columns, : len(theirs)] = distances_between(ours, theirs) + _LEAST_DISTANCE
        return distances

    def fit(self, distrusted: np.ndarray) -> _Fit:
        """Return how well each clip fits its label, going by `distrusted` clips only where there are no others."""
        starts = range(0, len(self.labels), _CLIPS_AT_ONCE)
        parts = [self._to_candidates(slice(start, start + _CLIPS_AT_ONCE), distrusted) for start in starts]
        distances = np.concatenate(parts)
        nearest = np.arange(len(distances)), 1 + distances[:, 1:].argmin(axis=1)
        return _Fit(distances[:, 0], distances[nearest], self.candidates[nearest])

    def _to_candidates(self, clips: slice, distrusted: np.ndarray) -> np.ndarray:
        """Return the (clips, candidates) distances from some clips to their candidate labels."""
        distances = self.distances[clips].astype(np.float32)
        references = self.references[self.candidates[clips]]
        counts = np.isfinite(distances) & (self.footage[references] != self.footage[clips, None, None])
        is_by_another = self.signers[references] != self.signers[clips, None, None]
        counts = _preferring(counts, is_by_another | ~self.has_other_signers[clips, None, None])
        counts = _preferring(counts, ~distrusted[references])
        nearest = np.sort(np.where(counts, distances, np.inf), axis=2)[..., :_NEAREST_REFERENCES]
        weights = np.isfinite(nearest) * 0.5 ** np.arange(nearest.shape[2])
        totals = (np.nan_to_num(nearest, posinf=0) * weights).sum(axis=2)
        return np.divide(totals, weights.sum(axis=2), out=np.full_like(totals, np.inf), where=counts.any(axis=2))


def _preferring(flags: np.ndarray, is_preferred: np.ndarray) -> np.ndarray:
    """Narrow each row of flags down to those that are preferred, unless that would leave none."""
    narrowed = flags & is_preferred
    return np.where(narrowed.any(axis=-1, keepdims=True), narrowed, flags)


def _numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """Return a number for each key, counting the distinct keys in the order in which they first occur."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int32)
