"""Cues are moved onto their signing, and no lag is claimed without evidence."""

import numpy as np
import pytest

from signreel.segmenting.lag import align_cues

SIGNING = np.array([(7, 9), (10, 14.5), (15, 16.5), (18.5, 22), (23, 25.5), (26.2, 31), (32, 33.5), (35, 38)])


def sentences(rng, count, lengths=(1.5, 5), pauses=(0.4, 1.5)):
    steps = np.column_stack([rng.uniform(*pauses, count), rng.uniform(*lengths, count)])
    return steps.cumsum().reshape(-1, 2)


def jittered(rng, spans):
    return spans + rng.uniform(-0.5, 0.5, (len(spans), 1))


def measured(rng, spans):
    return spans + rng.uniform(-0.15, 0.15, spans.shape)


def running_on(cues):
    return np.column_stack([cues[:, 0], np.append(cues[1:, 0], cues[-1, 1])])


@pytest.mark.parametrize(("lag", "shift"), [(0, 0), (5.7, 0), (-6, 0), (-10, 0), (50, 40)])
@pytest.mark.parametrize("timing", [np.array, running_on])
def test_the_lag_is_found_and_the_ends_are_fitted(lag, shift, timing):
    cues = timing(jittered(np.random.default_rng(0), SIGNING) - lag)
    alignment = align_cues(cues, SIGNING, 45, shift)
    assert alignment.lag == pytest.approx(lag, abs=0.4)
    np.testing.assert_array_equal(alignment.spans, SIGNING)


@pytest.mark.parametrize(
    ("count", "trials", "timing"), [(7, 50, np.array), (20, 20, running_on), (2000, 1, running_on)]
)
def test_nine_cues_in_ten_land_on_their_signing(count, trials, timing):
    rng = np.random.default_rng(count)
    hits = []
    for _ in range(trials):
        truth = sentences(rng, count)
        has_cue = rng.random(count) > 0.1
        cues = timing(jittered(rng, truth) - rng.uniform(-6, 6))[has_cue]
        spans = align_cues(cues, measured(rng, truth), truth.max() + 1).spans
        both = np.stack([spans, truth[has_cue]])
        shared = both[..., 1].min(axis=0) - both[..., 0].max(axis=0)
        hits.extend(shared / np.ptp(both, axis=(0, 2)) > 0.5)
    assert np.mean(hits) >= 0.9


@pytest.mark.parametrize("signing", [[], [(0, 45)], [(7, 38)], [(0, 20), (20.3, 45)], SIGNING + 100])
def test_without_evidence_the_cues_are_only_shifted(signing):
    alignment = align_cues(SIGNING - 3, np.array(signing), 150, shift=1.5)
    assert alignment.lag is None
    np.testing.assert_array_equal(alignment.spans, SIGNING - 3 + 1.5)


def test_no_cues_have_no_lag():
    alignment = align_cues(np.empty((0, 2)), SIGNING, 45)
    assert (alignment.lag, alignment.spans.shape) == (None, (0, 2))


def test_unrelated_signing_seldom_gives_a_lag():
    rng = np.random.default_rng(0)
    lags = [align_cues(sentences(rng, 10), sentences(rng, 10), 60).lag for _ in range(100)]
    assert lags.count(None) >= 95


@pytest.mark.parametrize("count", [10, 300])
@pytest.mark.parametrize("seed", range(5))
def test_regular_signs_are_settled_by_the_first_and_the_last_or_not_at_all(count, seed):
    rng = np.random.default_rng(seed)
    truth = sentences(rng, count, lengths=(2, 2), pauses=(1, 1))
    cues = jittered(rng, truth) - 4
    signing = measured(rng, truth)
    assert align_cues(cues, signing, truth.max() + 1).lag == pytest.approx(4, abs=0.4)
    assert align_cues(cues[1:-1], signing, truth.max() + 1).lag is None


def test_an_end_with_no_pause_nearby_stays():
    signing = np.array([*SIGNING[:4], (23, 31), *SIGNING[6:]])
    alignment = align_cues(SIGNING - 3, signing, 45)
    expected = SIGNING.copy()
    expected[4, 1] += alignment.lag - 3
    expected[5, 0] += alignment.lag - 3
    np.testing.assert_allclose(alignment.spans, expected)


@pytest.mark.parametrize("unsigned", [(18.5, 22), (16.6, 17.5), (16.2, 19), (20, 23.4), (22.4, 23.2)])
def test_a_cue_that_nobody_signs_is_not_dragged_onto_other_signing(unsigned):
    cues = SIGNING.copy()
    cues[3] = unsigned
    alignment = align_cues(cues - 3, np.delete(SIGNING, 3, axis=0), 45)
    np.testing.assert_allclose(alignment.spans[3], cues[3] - 3 + alignment.lag)


def test_fitting_keeps_the_order_and_adds_no_overlap():
    rng = np.random.default_rng(0)
    truth = sentences(rng, 600, lengths=(0.3, 3), pauses=(0.3, 1))
    strays = rng.uniform(0, truth.max(), (200, 1)) + rng.uniform((0, 0.3), (0.2, 3), (200, 2))
    cues = np.concatenate([jittered(rng, truth), strays])
    cues = cues[cues[:, 0].argsort()]
    alignment = align_cues(cues - 2, truth, truth.max())
    assert alignment.lag == pytest.approx(2, abs=0.2)
    starts, ends = alignment.spans.T
    assert (starts < ends).all()
    assert (np.diff(starts) >= 0).all()
    were_apart = cues[:, 1:] <= cues[:, 0]
    assert (ends[:, None] <= starts)[were_apart].all()
