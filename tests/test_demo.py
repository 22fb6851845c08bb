from collections import defaultdict
from itertools import combinations

import cv2
import numpy as np
import pytest
from builders import difference
from framing import measure_demo

import signreel
from signreel.errors import UsageError
from signreel.synthetic.glosses import SIGNS
from signreel.synthetic.poses import HANDSHAPES, WORDS
from signreel.synthetic.takes import cast, draw_take


def test_the_signer_is_found_and_the_hand_kept(demo):
    figures = measure_demo(demo)
    assert (figures.right_faces, figures.clips) == (12, 12)
    assert figures.points_kept >= 0.99


def test_truth_matches_every_clip(demo):
    bystanders = set()
    for clip in signreel.load(demo / "set"):
        truth = np.load(demo / "truth" / f"{clip.id}.npz")
        assert (truth["label"], truth["alpha"].shape) == (clip.label, (clip.num_frames, clip.height, clip.width))
        for name in ("face_boxes", "hand_boxes"):
            for alpha, (x0, y0, x1, y1) in zip(truth["alpha"], truth[name].round().astype(int), strict=True):
                assert alpha[y0:y1, x0:x1].mean() > 100
        bystanders.add(bool(truth["has_bystander"]))
    assert bystanders == {False, True}


def test_alpha_is_exactly_what_differs_from_the_background():
    drawn = next(each for each in map(draw_take, cast(12, 0)) if not each.has_bystander)
    uncovered = drawn.alpha.max(axis=0) == 0
    assert 0.5 < uncovered.mean() < 0.9
    assert not np.ptp(drawn.frames, axis=0)[uncovered].any()


def test_splits_have_different_people():
    people = defaultdict(set)
    for take in cast(600, 3):
        people[take.split].add(take.signer)
    assert set(people) == {"train", "dev", "test"}
    assert not any(first & second for first, second in combinations(people.values(), 2))


def test_every_word_can_be_spelled_and_no_two_letters_are_close():
    assert set("".join(WORDS)) == set(HANDSHAPES)
    assert min(np.not_equal(a, b).sum() for a, b in combinations(HANDSHAPES.values(), 2)) == 2


def test_the_seed_decides_the_pixels():
    first, again, other = (draw_take(cast(1, seed)[0]).frames[0] for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert difference(first, other) > 10


def test_scenes_and_preview_are_written(demo):
    assert {path.parent.name for path in demo.glob("scenes/*/*.jpg")} == {"library", "park", "room", "street"}
    assert cv2.imread(str(demo / "preview.jpg")).shape == (480, 1440, 3)


def test_a_demo_is_taken_up_again_but_never_replaced(demo):
    assert signreel.demo(demo, clips=12).kept_clips == 12
    with pytest.raises(UsageError, match="holds a demo of --clips 12 --seed 0"):
        signreel.demo(demo, clips=12, seed=1)


def test_the_continuous_demo_signs_sentences_before_a_plain_wall():
    for take in cast(3, 0, "continuous"):
        drawn = draw_take(take)
        assert set(take.label.split()) <= set(SIGNS)
        assert drawn.frames[drawn.alpha == 0].std(axis=0).max() < 12
        assert (np.ptp(drawn.hand_boxes[:, 1]) > 30, drawn.hand_boxes.min() > 0) == (True, True)
