"""Find how much later a recording's signing is than its cues, and fit the cues to the signing's pauses.

The cues' text is not used. A lag fits a cue if signing sets in where the moved cue starts, goes on during it, and stops
where it ends. Each cue gives every lag a likelihood, and a lag is claimed only if all the cues together favour it
clearly, both over chance and over every other lag. All times are in seconds, and spans are (N, 2) starts and ends.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.special import logsumexp, softmax

_SEARCH_SECONDS = 12  # lags are tried this far on either side of the shift
_STEP_SECONDS = 0.1  # between the lags that are tried
_JITTER_STEPS = 5  # one cue's lag may differ from the recording's by this many steps either way
_PEAK_STEPS = 8  # lags that are no further apart than this count as the same answer

_EDGE_ERROR_SECONDS = 0.17  # the standard deviation of a pause's measured start or end
_LOOSE_END_SECONDS = 0.45  # the same for a cue's end that was not timed together with its start
_LOOSE_END_SHARE = 0.3
_RUN_ON_SECONDS = 0.15  # a cue that ends this near to the next one's start may have outlasted its signing
_OPENING_SECONDS = 1  # even such a cue is signed for this long
_SILENCE_SECONDS = 0.7  # each such time without signing makes a cue e times less likely
_UNSIGNED_LIKELIHOOD = 0.1  # of a cue that nobody signs, where one in the midst of signing has 1
_TYPICAL_PAUSE_SECONDS = 0.6  # a longer pause is likelier to lie between sentences, and a shorter one inside a sentence
_PAUSE_WEIGHT_RANGE = (0.5, 2)
# How strongly a pause suggests a cue's edge, for a signer who pauses after most sentences and for one who seldom does.
_EDGE_WEIGHTS = (25, 3)

# These are for cues with ends of their own, and for cues that run on. The former need more, since one pause then counts
# for both of the cues beside it.
_LEAST_LOG_ODDS_OVER_CHANCE = (3.2, 1.8)
_FEW_CUES = 20  # more cues than this can give ample evidence, and so the odds that are asked for grow with their number
_LEAST_LOG_ODDS_OVER_RIVAL = 2
_LEAST_DEVIATIONS_OVER_RIVAL = 3
_UNCUED_END_LOG_ODDS = 1.5  # against a lag that leaves a second of signing before the first cue, or after the last
_FIRST_AND_LAST = 2  # cues that are one sentence off leave a cue over at one end, and signing at the other

_REACH_SECONDS = 0.8  # an end moves to a pause this near, which allows for the jitter and for the pause's own error
_LEAST_KEPT_SHARE = 0.6  # a short cue that would keep less than this of its length only grazes the signing


@dataclass(frozen=True)
class Alignment:
    """An alignment says where in a recording its cues are signed."""

    lag: float | None  # how many seconds later the signing is than the cues, or None if the signing gives no evidence
    spans: np.ndarray  # (N, 2), one for each cue; they may reach past the recording's edges


def align_cues(cues: np.ndarray, signing: np.ndarray, seconds: float, shift: float = 0) -> Alignment:
    """Move the `cues`, which are sorted by start, onto the signing of a recording that lasts `seconds`.

    `signing` has the sorted, disjoint stretches in which anyone signs. The lag is looked for around `shift`, and
    includes it. If the signing gives no evidence of a lag, the cues are only moved by `shift`.
    """
    cues = np.asarray(cues, dtype=float).reshape(-1, 2)
    signing = np.asarray(signing, dtype=float).reshape(-1, 2)
    has_pause = len(signing) > 1
    further_lag = _find_lag(cues + shift, signing, seconds) if has_pause and len(cues) else None
    if further_lag is None:
        return Alignment(None, cues + shift)
    lag = round(shift + further_lag, 2)
    return Alignment(lag, _fitted(cues, lag, signing))


def _find_lag(cues: np.ndarray, signing: np.ndarray, seconds: float) -> float | None:
    """Return the lag that the cues clearly favour, or None if there is none."""
    step_count = round(_SEARCH_SECONDS / _STEP_SECONDS)
    lags = np.arange(-step_count, step_count + 1) * _STEP_SECONDS
    abuts_next = _abuts_next(cues)
    # Nothing says how these cues were timed or how this signer pauses, so the likeliest account of both is taken.
    accounts = (
        _log_odds(cues, signing, seconds, lags, may_run_on, edge_weight)
        for may_run_on in (abuts_next, np.ones_like(abuts_next))
        for edge_weight in _EDGE_WEIGHTS
    )
    log_odds = max(accounts, key=lambda account: logsumexp(account.sum(axis=0)))
    totals = log_odds.sum(axis=0)
    least_log_odds = np.interp(abuts_next.mean(), (0, 1), _LEAST_LOG_ODDS_OVER_CHANCE)
    least_log_odds += np.log(max(len(cues) / _FEW_CUES, 1))
    if logsumexp(totals) - np.log(len(lags)) < least_log_odds:
        return None

    contenders = _contenders(log_odds, _uncued_ends_cost(cues, signing, lags))
    if len(contenders) > 1:
        # Sentences of regular length fit as well when they are one off, except for those that are then left over.
        leftovers = np.array([_leftover_count(cues + lags[peak], signing) for peak in contenders])
        contenders = contenders[leftovers < leftovers.min() + _FIRST_AND_LAST]
    if len(contenders) > 1:
        return None
    is_near = abs(np.arange(len(lags)) - contenders[0]) <= _PEAK_STEPS
    return _centred(float(lags[is_near] @ softmax(totals[is_near])), cues[:, 0], signing[:, 0])


def _centred(lag: float, starts: np.ndarray, onsets: np.ndarray) -> float:
    """Return the mean lag of the cues that `lag` brings near an onset. The jitter leaves a peak's top flat."""
    cue_lags = onsets[_nearest(onsets, starts + lag)] - starts
    near_lags = cue_lags[abs(cue_lags - lag) <= _REACH_SECONDS]
    return float(near_lags.mean()) if len(near_lags) else lag


def _abuts_next(cues: np.ndarray) -> np.ndarray:
    """Say of each cue whether it ends where the next one starts."""
    next_starts = np.append(cues[1:, 0], np.inf)
    return abs(next_starts - cues[:, 1]) < _RUN_ON_SECONDS


def _log_odds(
    cues: np.ndarray, signing: np.ndarray, seconds: float, lags: np.ndarray, may_run_on: np.ndarray, edge_weight: float
) -> np.ndarray:
    """Return how much better each cue fits at each lag than at a random one, as (cues, lags) natural logarithms.

    The end of a cue that `may_run_on` past its signing is no evidence.
    """
    starts = cues[:, :1] + lags
    ends = cues[:, 1:] + lags
    pause_weights = edge_weight * _pause_weights(signing, seconds)

    onsets = _nearest(signing[:, 0], starts)
    start_density = _normal_density(signing[onsets, 0] - starts, _EDGE_ERROR_SECONDS)
    start_fit = 1 + pause_weights[onsets] * start_density

    offsets = _nearest(signing[:, 1], ends)
    end_errors = signing[offsets, 1] - ends
    end_density = (1 - _LOOSE_END_SHARE) * _normal_density(end_errors, _EDGE_ERROR_SECONDS)
    end_density += _LOOSE_END_SHARE * _normal_density(end_errors, _LOOSE_END_SECONDS)
    end_fit = 1 + pause_weights[offsets + 1] * end_density
    end_fit[may_run_on] = 1

    signed_until = np.where(may_run_on[:, None], np.minimum(ends, starts + _OPENING_SECONDS), ends)
    silence = signed_until - starts - _covered_seconds(signing, starts, signed_until)
    likelihoods = start_fit * end_fit * np.exp(-silence / _SILENCE_SECONDS) + _UNSIGNED_LIKELIHOOD
    likelihoods = uniform_filter1d(likelihoods, 2 * _JITTER_STEPS + 1, axis=1)
    return np.log(likelihoods / likelihoods.mean(axis=1, keepdims=True))


def _pause_weights(signing: np.ndarray, seconds: float) -> np.ndarray:
    """Weigh the pause before each stretch of signing, and the one after the last, by their lengths."""
    lengths = np.append(signing[:, 0], seconds) - np.append(0, signing[:, 1])
    weights = np.clip(lengths / _TYPICAL_PAUSE_SECONDS, *_PAUSE_WEIGHT_RANGE)
    # Signing that reaches the recording's edge may have been cut off in the middle of a sentence.
    return np.where(lengths > _EDGE_ERROR_SECONDS, weights, 0)


def _uncued_ends_cost(cues: np.ndarray, signing: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Return the log odds against each lag for the signing that it leaves before the first cue and after the last."""
    before = _covered_seconds(signing, signing[0, 0], cues[0, 0] + lags - _REACH_SECONDS)
    after = _covered_seconds(signing, cues.max() + lags + _REACH_SECONDS, signing[-1, 1])
    return _UNCUED_END_LOG_ODDS * (np.clip(before, 0, 1) + np.clip(after, 0, 1))


def _contenders(log_odds: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return the indexes of the best lag and of each other peak that it does not clearly beat."""
    totals = log_odds.sum(axis=0) - costs
    best = totals.argmax()
    peaks = np.flatnonzero(totals == maximum_filter1d(totals, 2 * _PEAK_STEPS + 1))
    leads = log_odds[:, [best]] - log_odds[:, peaks]
    # Over many cues, chance alone adds up to a large lead. The cues that favour the rival show how large, since by
    # chance as many would favour the best lag by as much.
    deviations = np.sqrt(2 * np.square(np.minimum(leads, 0)).sum(axis=0))
    deviations[totals[peaks] < totals[best] / 2] = 0  # a rival that fits so much worse is no repeat of the best
    clear_leads = np.maximum(_LEAST_LOG_ODDS_OVER_RIVAL, _LEAST_DEVIATIONS_OVER_RIVAL * deviations)
    return peaks[totals[best] - totals[peaks] < clear_leads]


def _leftover_count(cues: np.ndarray, signing: np.ndarray) -> int:
    """Count the cues that start before all the signing or after it, and the stretches that reach beyond the cues."""
    starts = cues[:, 0]
    onsets, offsets = signing.T
    latest_start = max(onsets[-1] + _REACH_SECONDS, offsets[-1] - _REACH_SECONDS)
    is_unsigned = (starts < onsets[0] - _REACH_SECONDS) | (starts > latest_start)
    is_uncued = (onsets < starts[0] - _REACH_SECONDS) | (offsets > cues.max() + _REACH_SECONDS)
    return int(is_unsigned.sum() + is_uncued.sum())


def _fitted(cues: np.ndarray, lag: float, signing: np.ndarray) -> np.ndarray:
    """Return the cues moved by `lag`, with their ends at the pauses nearby."""
    moved = cues + lag
    starts, ends = moved.T
    onsets, offsets = signing.T
    durations = ends - starts

    nearest_onsets = onsets[_nearest(onsets, starts)]
    starts_at_pause = abs(nearest_onsets - starts) <= _REACH_SECONDS
    # A start that lies deep in a pause waits for the signing, unless that takes most of the cue.
    next_stretches = np.searchsorted(offsets, starts)
    signing_from = np.maximum(starts, np.append(onsets, np.inf)[next_stretches])
    fitted_starts = np.where(starts_at_pause, nearest_onsets, signing_from)
    starts_in_time = starts_at_pause | (signing_from - starts < durations / 2)

    # A cue that runs on ends anywhere in the pause after its signing, or just beyond that pause.
    nearest_offsets = offsets[_nearest(offsets, ends)]
    last_pauses = np.searchsorted(offsets, ends)
    pause_starts = np.append(-np.inf, offsets)[last_pauses]
    pause_ends = np.append(onsets, np.inf)[last_pauses]
    is_by_last_pause = (ends - pause_ends <= _REACH_SECONDS) & (pause_starts > fitted_starts)
    next_starts = np.append(fitted_starts, np.inf)[_followers(moved)]
    is_offset_of_next = is_by_last_pause & (nearest_offsets > next_starts)
    is_by_offset = (abs(nearest_offsets - ends) <= _REACH_SECONDS) & ~is_offset_of_next
    fitted_ends = np.select([is_by_offset, is_by_last_pause], [nearest_offsets, pause_starts], ends)
    ends_at_pause = is_by_offset | is_by_last_pause

    lies_between_pauses = starts_at_pause & ends_at_pause
    least_durations = np.where(lies_between_pauses, 0, np.minimum(_REACH_SECONDS, _LEAST_KEPT_SHARE * durations))
    is_signed = starts_in_time & (_covered_seconds(signing, starts, ends) > 0)
    is_signed &= fitted_ends - fitted_starts > least_durations
    spans = np.where(is_signed[:, None], np.column_stack([fitted_starts, fitted_ends]), moved)
    return _in_order(spans, moved)


def _in_order(fitted: np.ndarray, moved: np.ndarray) -> np.ndarray:
    """Return the `fitted` spans with the order of the `moved` ones, and with no overlap that those do not have."""
    spans = fitted.copy()
    starts, ends = spans.T
    followers = _followers(moved)
    earlier = np.flatnonzero(followers < len(moved))
    later = followers[earlier]

    # Where two ends meet and only one of them has found a pause, the other makes room for it.
    is_fitted = fitted != moved
    end_yields = ~is_fitted[earlier, 1]
    np.minimum.at(ends, earlier[end_yields], starts[later[end_yields]])
    start_yields = ~is_fitted[later, 0]
    np.maximum.at(starts, later[start_yields], ends[earlier[start_yields]])

    # Any ends that are still at odds go back to their moved times, which may in turn put them at odds with others.
    while True:
        is_at_odds = np.zeros(spans.shape, dtype=bool)
        is_at_odds[starts >= ends] = True
        overlaps = ends[earlier] > starts[later]
        is_at_odds[earlier[overlaps], 1] = True
        is_at_odds[later[overlaps], 0] = True
        overtaken = np.flatnonzero(starts[:-1] > starts[1:])
        is_at_odds[overtaken, 0] = True
        is_at_odds[overtaken + 1, 0] = True
        is_at_odds &= spans != moved
        if not is_at_odds.any():
            return spans
        spans[is_at_odds] = moved[is_at_odds]


def _followers(cues: np.ndarray) -> np.ndarray:
    """Return for each cue the index of the first that starts after it has ended, or the number of cues if none does."""
    return np.searchsorted(cues[:, 0], cues[:, 1])


def _nearest(edges: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the index of the nearest of the sorted `edges` to each of the `times`."""
    return np.searchsorted((edges[:-1] + edges[1:]) / 2, times)


def _covered_seconds(stretches: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return how much of the time from each start to its end lies in the sorted, disjoint `stretches`."""
    lengths = stretches[:, 1] - stretches[:, 0]
    totals_at_ends = lengths.cumsum()
    totals_at_starts = np.append(0, totals_at_ends[:-1])
    totals = np.column_stack([totals_at_starts, totals_at_ends]).ravel()
    return np.interp(ends, stretches.ravel(), totals) - np.interp(starts, stretches.ravel(), totals)


def _normal_density(errors: np.ndarray, deviation: float) -> np.ndarray:
    """Return the density of a normal distribution around zero. SciPy's checks would take longer than the sum."""
    return np.exp(-0.5 * np.square(errors / deviation)) / (deviation * np.sqrt(2 * np.pi))
