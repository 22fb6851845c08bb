from itertools import pairwise, product

import numpy as np
import pytest
from builders import motion_of, moving_patch
from hypothesis import given
from hypothesis import strategies as st

from signreel.vision.framing import against_hands, frame_hand, signing_hand
from signreel.vision.zoom import best_tube, zoom_centre, zoomed


@given(st.integers(2, 6), st.integers(1, 3), st.integers(0, 1000))
def test_the_tube_is_as_good_as_brute_force(frames, candidates, seed):
    rng = np.random.default_rng(seed)
    scores = rng.random((frames, candidates))
    links = 2 * rng.random((frames - 1, candidates, candidates))

    def total(path):
        return sum(scores[t, i] + scores[t + 1, j] + links[t, i, j] for t, (i, j) in enumerate(pairwise(path)))

    assert total(best_tube(scores, links)) == pytest.approx(max(map(total, product(range(candidates), repeat=frames))))


def two_hands(frames=9):
    attention = np.zeros((frames, 10, 20), np.float32)
    attention[:, 2, 3], attention[:, 7, 16] = 0.5, 0.3
    return attention


def test_the_tube_does_not_jump_to_a_hand_that_is_briefly_stronger():
    attention = two_hands()
    attention[4, 7, 16] = 0.55
    assert zoom_centre(attention, 0.3) == pytest.approx((3.5 / 20, 2.5 / 10))


def test_the_released_rule_takes_the_highest_cells_and_the_paper_takes_peaks():
    attention = two_hands(1)
    attention[0, 2, 4] = 0.45
    assert zoom_centre(attention, 0.3) == pytest.approx((3.5 / 20, 0.25))
    assert zoom_centre(attention, 0.3, released=True)[0] in (3.5 / 20, 4.5 / 20)


@pytest.mark.parametrize("released", [False, True])
def test_frames_without_attention_point_nowhere(released):
    attention = two_hands()
    attention[:4] = 0
    assert zoom_centre(attention, 0.3, released=released) == pytest.approx((3.5 / 20, 2.5 / 10))
    assert zoom_centre(0 * attention, 0.3, released=released) == (0.5, 0.5)


def test_zooms_compose_in_original_pixels():
    first = zoomed((100, 0, 500, 200), (0.25, 0.5), 0.5)
    assert (first, zoomed(first, (1, 0), 0.5)) == ((100, 50, 300, 150), (250, 25, 350, 75))


def test_the_signing_hand_is_the_one_that_moves():
    still = np.array([120, 80, 144, 104])
    detections = {t: np.array([still, [30 + 2 * t, 40, 54 + 2 * t, 64]], float) for t in (0, 3, 6, 9)}
    tube = signing_hand(detections, motion_of(moving_patch()), None)
    np.testing.assert_allclose(tube.boxes[:, 0], [30, 36, 42, 48])
    assert frame_hand(tube.boxes, 2) == (27, 28, 75, 76)


def test_iou_and_miss_rate():
    ious, misses = against_hands((0, 0, 20, 20), np.array([[0, 0, 10, 10], [15, 0, 25, 10]], float))
    assert (ious.tolist(), misses.tolist()) == ([0.25, 50 / 450], [0, 0.5])
