"""Rank the clips of a set of isolated signs by how likely their labels are to be wrong.

A clip's rival is the nearest label but its own. Its margin is the logarithm of how many times further it is from its
own label than from its rival, so a large margin is suspect. A clip is lone if no other footage has its label.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import compress

import numpy as np
from scipy.stats import median_abs_deviation

from signreel.auditing.label_distances import Fit, LabelDistances
from signreel.auditing.record import SuspectLabel
from signreel.wording import counted, folded, some

SUSPECT_SCORE = 0.5  # a clip that scores more than this is worth a person's look

_LEAST_SUSPECT_MARGIN = 0.1  # below this, a clip is about as near to its own label as to its rival
_SUSPECT_DEVIATIONS = 2.5  # a suspect margin is also this many standard deviations above the set's median
_ALWAYS_SUSPECT_MARGIN = 0.5  # unless it is this large, since many wrong labels make the deviation large too
_SCORE_SCALE = 0.25  # a margin this far above the least that is suspect scores 0.75

_LEAST_WORDS_OF_A_SENTENCE = 3  # the name of one sign often has two, as "thank you" does
_MOST_LONE_SHARE = 0.75  # with more lone clips than this, the labels are not classes
_RARE_LONE_SHARE = 0.2  # with fewer than this, a lone label is odd enough to be a mistake
_ALIKE_SPELLING = 0.75  # the share of two labels' letters that match, as when one of four is mistyped
_TYPO_MARGIN = 0.5  # added for a lone label that is spelled like its rival

# The ranking means something if a label drawn at random is seldom nearer to a clip than its own. Many wrong labels
# spoil that, so it is also enough that the suspects are a minority, and most other clips are nearest to their label.
_MOST_CONFUSION = 0.1
_LEAST_AGREEMENT = 0.75


@dataclass(frozen=True)
class LabelledClip:
    """What is needed of a clip to judge its label."""

    label: str
    signer: str | None
    features: bytes | None  # from `sign_features`
    footage: int  # clips that are duplicates of each other share this number


@dataclass(frozen=True)
class LabelJudgement:
    """Every clip that could be judged, the most suspect first, and lines that say what could not be judged and why."""

    ranked: list[SuspectLabel]
    notes: list[str]


def judge_labels(clips: Sequence[LabelledClip]) -> LabelJudgement:
    """Rank the clips by how much more they look like another label's clips than like those of their own."""
    labelled = [position for position, clip in enumerate(clips) if clip.label]
    if obstacle := _obstacle([clips[position] for position in labelled]):
        return LabelJudgement([], [f"cannot judge: {obstacle}"])
    positions = [position for position in labelled if clips[position].features is not None]
    if not positions:
        return LabelJudgement([], ["cannot judge: no hand was found in any clip"])
    notes = []
    if unlabelled := len(clips) - len(labelled):
        notes.append(f"not judged: {counted(unlabelled, 'clip')} with no label")
    if handless := len(labelled) - len(positions):
        notes.append(f"not judged: {counted(handless, 'clip')} in which no hand was found")
    usable = [clips[position] for position in positions]
    if obstacle := _obstacle(usable):
        return LabelJudgement([], [*notes, f"cannot judge the rest: {obstacle}"])
    judgement = _judge(usable, positions)
    return LabelJudgement(judgement.ranked, notes + judgement.notes)


def _obstacle(clips: Sequence[LabelledClip]) -> str | None:
    """Return the reason why the labels of these clips cannot be judged, whatever the clips show, if there is one."""
    takes = Counter(label for label, _ in {(clip.label, clip.footage) for clip in clips})
    if not takes:
        return "no clip has a label"
    sentences = sum(len(clip.label.split()) >= _LEAST_WORDS_OF_A_SENTENCE for clip in clips)
    if sentences > len(clips) / 2:
        return "the labels are sentences, and not isolated signs"
    if len(takes) == 1:
        return "there is only one label"
    if sum(takes[clip.label] == 1 for clip in clips) > _MOST_LONE_SHARE * len(clips):
        return "most labels have only one clip, as in a dictionary or with spelled words"
    return None


def _judge(clips: Sequence[LabelledClip], positions: Sequence[int]) -> LabelJudgement:
    """Judge clips that all have a label and features, and that are at `positions` among those which were given."""
    names = list(dict.fromkeys(clip.label for clip in clips))
    distances = LabelDistances(
        features=[clip.features for clip in clips if clip.features is not None],
        labels=_numbered(clip.label for clip in clips),
        # A clip whose signer is not known is taken to be by somebody who is in no other footage.
        signers=_numbered(folded(clip.signer or "") or clip.footage for clip in clips),
        footage=_numbered(clip.footage for clip in clips),
    )
    fit = distances.fit(is_distrusted=np.zeros(len(clips), bool))
    # Wrong labels make their neighbours look wrong too, so the clips are judged again without the suspects.
    fit = distances.fit(is_distrusted=_scores(_margins(fit, clips, names), fit) > SUSPECT_SCORE)
    margins = _margins(fit, clips, names)
    scores = _scores(margins, fit)
    if not _clips_agree(fit, scores):
        agreement = fit.agrees[~fit.is_lone].mean()
        reason = f"the clips of a label differ too much (only {agreement:.0%} look most like their own label's)"
        return LabelJudgement([], [f"cannot judge: {reason}"])

    is_judged = ~np.isnan(scores)
    ranked = [
        SuspectLabel(positions[index], names[fit.rival_labels[index]], float(scores[index]))
        for index in np.argsort(-scores, kind="stable").tolist()
        if is_judged[index]
    ]
    notes = []
    if unjudged := list(compress(clips, ~is_judged)):
        notes.append(f"not judged: {_with_labels(unjudged)} had no other clip to go by")
    if lone := list(compress(clips, is_judged & fit.is_lone)):
        notes.append(f"{_with_labels(lone)} had only the clips of other labels to go by")
    if same_signer := int((is_judged & ~fit.is_lone & ~distances.has_other_signers).sum()):
        notes.append(f"{counted(same_signer, 'clip')} had only the same signer's clips to go by")
    if unnamed := sum(not clip.signer for clip in compress(clips, is_judged)):
        notes.append(f"{counted(unnamed, 'clip')} had no signer, so a mistake that one person repeats may be missed")
    return LabelJudgement(ranked, notes)


def _with_labels(clips: Sequence[LabelledClip]) -> str:
    """Count clips and name a few of their labels, as in "2 clips ('cat', 'dog')"."""
    return f"{counted(len(clips), 'clip')} ({some(dict.fromkeys(clip.label for clip in clips))})"


def _clips_agree(fit: Fit, scores: np.ndarray) -> bool:
    """Tell whether the clips of a label are alike enough for the ranking to mean something."""
    is_compared = ~fit.is_lone
    if fit.confusion[is_compared].mean() <= _MOST_CONFUSION:
        return True
    is_trusted = is_compared & (scores <= SUSPECT_SCORE)
    return is_trusted.sum() > is_compared.sum() / 2 and fit.agrees[is_trusted].mean() >= _LEAST_AGREEMENT


def _margins(fit: Fit, clips: Sequence[LabelledClip], names: Sequence[str]) -> np.ndarray:
    """Return each clip's margin, which is NaN where there is nothing to go by.

    A lone label may be a slip of the keys. Where such labels are rare, a lone clip is suspect if it is about as near to
    its rival as other clips are to their own labels, and more so if the two labels are spelled alike. Its distance to
    its own label is therefore taken to be halfway between the usual distances to a clip's own label and to its rival.
    """
    can_tell = np.isfinite(fit.rival)
    own = fit.own
    if fit.is_lone.mean() < _RARE_LONE_SHARE and can_tell.any():
        halfway = np.sqrt(np.median(own[~fit.is_lone]) * np.median(fit.rival[can_tell]))
        own = np.where(fit.is_lone, halfway, own)
    can_tell &= np.isfinite(own)
    margins = np.full(len(clips), np.nan)
    margins[can_tell] = np.log(own[can_tell] / fit.rival[can_tell])
    for index in np.flatnonzero(can_tell & fit.is_lone).tolist():
        spellings = SequenceMatcher(None, folded(clips[index].label), folded(names[fit.rival_labels[index]]))
        if spellings.ratio() >= _ALIKE_SPELLING:
            margins[index] += _TYPO_MARGIN
    return margins


def _scores(margins: np.ndarray, fit: Fit) -> np.ndarray:
    """Put margins on a scale from 0 to 1, on which those that stand out from the set's are above SUSPECT_SCORE."""
    usual = np.nan_to_num(margins[~fit.is_lone])
    outlying = np.median(usual) + _SUSPECT_DEVIATIONS * median_abs_deviation(usual, scale="normal")
    excess = margins - np.clip(outlying, _LEAST_SUSPECT_MARGIN, _ALWAYS_SUSPECT_MARGIN)
    return SUSPECT_SCORE * (1 + excess / (np.abs(excess) + _SCORE_SCALE))


def _numbered(keys: Iterable[Hashable]) -> np.ndarray:
    """Return a number for each key, counting the distinct keys in the order in which they first occur."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int32)
