"""Wrong labels are found among made-up signs, whoever signs them and however they were filmed."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from signreel.auditing.labels import SUSPECT_SCORE, LabelledClip, judge_labels
from signreel.auditing.sign_features import sign_features, steps_of
from signreel.vision.landmarks.points import HANDS, PARTS, SHOULDERS, WRISTS, Landmarks

NAMES = ["hello", "thank you", "please", "sorry", "yes", "no", "help", "book", "milk", "night"]
SIGNERS = ["amy", "ben", "cy", "di"]
SHOULDER_PIXELS = 200
AT_REST = [-0.5, 1.8]


def wrist_path(start, end, *, frames=20, rest=0):
    """Return the (T, 2) places of a right wrist, in shoulder widths from between the shoulders."""
    resting = np.tile(AT_REST, (rest, 1))
    return np.concatenate([resting, np.linspace(start, end, frames), resting])


def handshape(number):
    return np.random.default_rng(number).normal(0, 0.1, (21, 3)) - np.linspace(0, 0.4, 21)[:, None] * [0, 1, 0]


def landmarks_of(shape, path, other_path=None):
    """Return a body whose right hand follows `path`. Its left hand rests, or mirrors `other_path`."""
    parts = {part: np.full((len(path), points, 3), np.nan, np.float32) for part, points in PARTS.items()}
    parts["body"][:] = 0
    parts["body"][:, SHOULDERS, 0] = [0.5, -0.5]
    other_path = np.tile(AT_REST, (len(path), 1)) if other_path is None else other_path
    for hand, wrist, places, flip in zip(HANDS, WRISTS, (other_path, path), ([-1, 1, 1], [1, 1, 1]), strict=True):
        wrists = np.column_stack([places, np.zeros(len(places))])
        parts[hand][:] = (shape + wrists[:, None]) * flip
        parts["body"][:, wrist] = wrists * flip
    pixels = {part: points * SHOULDER_PIXELS + np.float32([320, 200, 0]) for part, points in parts.items()}
    return Landmarks(**pixels, world=parts["body"], visibility=np.ones((len(path), 33), np.float32), confidence={})


def features_of(landmarks, rate=25):
    return sign_features(landmarks, np.arange(len(landmarks.body)) / rate)


def without(landmarks, *parts, frames=slice(None)):
    changed = {part: landmarks[part].copy() for part in parts}
    for points in changed.values():
        points[frames] = np.nan
    return replace(landmarks, **changed)


def mirrored(landmarks):
    body = landmarks.body.copy()
    body[:, [*SHOULDERS, *WRISTS]] = body[:, [*SHOULDERS[::-1], *WRISTS[::-1]]]
    flip = np.float32([-1, 1, 1])
    left, right = landmarks.right_hand * flip, landmarks.left_hand * flip
    return replace(landmarks, body=body * flip, left_hand=left, right_hand=right)


def distance(first, second):
    steps = steps_of([first, second])
    return np.linalg.norm(steps[0] - steps[1], axis=1).mean()


@cache
def take_of(sign, signer, take=0):
    """Return the features of a sign in a signer's own manner. Every second signer is left-handed."""
    manner = np.random.default_rng([1, signer])
    chance = np.random.default_rng([2, sign, signer, take])
    ends = np.random.default_rng([3, sign]).uniform([-0.7, -0.1], [0, 0.4], (2, 2)) + manner.normal(0, 0.08, 2)
    shape = handshape(sign) + manner.normal(0, 0.012, (21, 3)) + chance.normal(0, 0.008, (21, 3))
    landmarks = landmarks_of(shape, wrist_path(*ends, frames=chance.integers(8, 30), rest=chance.integers(10)))
    return features_of(mirrored(landmarks) if signer % 2 else landmarks)


def corpus(signers=SIGNERS, takes=1):
    clips = []
    for number, signer in enumerate(signers):
        for sign, name in enumerate(NAMES):
            for take in range(takes):
                clips.append(LabelledClip(name, signer, take_of(sign, number, take), len(clips)))
    return clips


def relabelled(clips, labels):
    return [replace(clip, label=labels.get(position, clip.label)) for position, clip in enumerate(clips)]


def suspects(clips):
    """Return the label that is suggested for each suspect, by its position."""
    return {entry.position: entry.suggested for entry in judge_labels(clips).ranked if entry.score > SUSPECT_SCORE}


UP = wrist_path([-0.4, 0.5], [-0.4, 0.1])
RISING = landmarks_of(handshape(0), UP)


@pytest.mark.parametrize(
    ("filmed", "rate"),
    [
        pytest.param(mirrored(RISING), 25, id="mirrored"),
        pytest.param(replace(RISING, **{part: RISING[part] * 0.3 + 50 for part in PARTS}), 25, id="small"),
        pytest.param(landmarks_of(handshape(0), UP[::2]), 12.5, id="half the rate"),
        pytest.param(RISING, 10, id="slow"),
        pytest.param(landmarks_of(handshape(0), wrist_path(UP[0], UP[-1], rest=60)), 25, id="long rest"),
        pytest.param(without(RISING, "right_hand", frames=slice(1, -1, 2)), 25, id="often missed"),
        pytest.param(without(RISING, "left_hand"), 25, id="resting hand unseen"),
    ],
)
def test_how_a_sign_was_filmed_matters_far_less_than_which_way_it_moves(filmed, rate):
    falling = features_of(landmarks_of(handshape(0), UP[::-1]))
    assert distance(features_of(filmed, rate), features_of(RISING)) < distance(falling, features_of(RISING)) / 4


def test_a_second_hand_that_takes_part_makes_another_sign():
    two_handed = features_of(landmarks_of(handshape(0), UP, UP))
    assert distance(two_handed, features_of(RISING)) > 1


def test_features_have_one_small_size_and_need_a_hand_but_no_body():
    one_frame = landmarks_of(handshape(0), UP[:1])
    only_rest = landmarks_of(handshape(0), wrist_path(AT_REST, AT_REST))
    no_width = replace(RISING, body=np.zeros_like(RISING.body))
    sizes = {len(features_of(clip)) for clip in (RISING, one_frame, only_rest, no_width, without(RISING, "body"))}
    assert len(sizes) == 1
    assert sizes.pop() <= 2048
    assert features_of(without(RISING, *HANDS)) is None


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_point_that_lacks_one_coordinate_counts_as_missed():
    missed = without(landmarks_of(handshape(0), UP, UP), "left_hand")
    missed.body[5, WRISTS[0], 0] = np.nan
    half_missing = features_of(missed)
    missed.body[5, WRISTS[0]] = np.nan
    assert half_missing == features_of(missed)


def test_a_clean_set_is_ranked_whole_and_has_no_suspects():
    judgement = judge_labels(corpus())
    scores = [entry.score for entry in judgement.ranked]
    assert sorted(entry.position for entry in judgement.ranked) == list(range(40))
    assert scores == sorted(scores, reverse=True)
    assert 0 <= scores[-1] <= scores[0] < SUSPECT_SCORE
    assert judgement.notes == []


def test_wrong_labels_are_suspect_and_the_true_ones_are_suggested():
    assert suspects(relabelled(corpus(), {1: "milk", 28: "no"})) == {1: "thank you", 28: "milk"}


def test_a_wrong_label_is_found_among_held_hands_with_no_body():
    clips = []
    for number in range(40):
        shape = handshape(number % 10) + np.random.default_rng(number).normal(0, 0.01, (21, 3))
        close_up = without(landmarks_of(shape, UP[[0, 0, 0]]), "body", "left_hand")
        clips.append(LabelledClip(NAMES[number % 10], SIGNERS[number // 10], features_of(close_up), number))
    assert suspects(relabelled(clips, {0: "no"})) == {0: "hello"}


def test_a_signer_who_always_swaps_two_labels_cannot_vouch_for_themselves_or_accuse_others():
    clips = relabelled(corpus(SIGNERS[:3], takes=3), dict.fromkeys([0, 1, 2], NAMES[1]))
    clips = relabelled(clips, dict.fromkeys([3, 4, 5], NAMES[0]))
    for position, spelling in enumerate(["amy", "Amy", " AMY"] * 2):
        clips[position] = replace(clips[position], signer=spelling)
    assert suspects(clips) == {position: NAMES[position // 3] for position in range(6)}


def test_a_signer_whose_labels_are_all_one_row_out_is_found():
    clips = relabelled(corpus(SIGNERS[:3]), {position: NAMES[position - 1] for position in range(10)})
    assert suspects(clips) == dict(enumerate(NAMES))


def test_a_copy_does_not_vouch_for_its_original():
    clips = relabelled(corpus(), {0: "no"})
    copies = [replace(clips[0], signer=signer) for signer in ("eve", None, "flo")]
    assert suspects(clips + copies) == dict.fromkeys([0, 40, 41, 42], "hello")


def test_a_typo_is_suspect_but_a_rare_sign_is_not():
    clips = [*relabelled(corpus(), {1: "thnak you"}), LabelledClip("zebra", "amy", take_of(99, 0), 40)]
    assert suspects(clips) == {1: "thank you"}
    assert judge_labels(clips).notes == ["2 clips ('thnak you', 'zebra') had only the clips of other labels to go by"]


def test_where_many_labels_have_one_clip_those_are_not_judged_and_the_others_are():
    rare = [LabelledClip(f"rare{sign}", "amy", take_of(sign, 0), sign) for sign in range(40, 60)]
    clips = relabelled(corpus(), {0: "no"}) + rare
    judgement = judge_labels(clips)
    assert suspects(clips) == {0: "hello"}
    assert len(judgement.ranked) == 40
    assert judgement.notes[0].startswith("not judged: 20 clips ('rare40', ")


def test_a_typo_is_found_in_a_set_of_one_sign():
    clips = relabelled([clip for clip in corpus(takes=2) if clip.label == "hello"], {0: "helo"})
    assert suspects(clips) == {0: "hello"}


@pytest.mark.parametrize(
    ("signer", "note"), [("amy", "40 clips had only the same signer's clips"), (None, "40 clips had no signer")]
)
def test_with_no_other_signers_a_clip_is_judged_by_the_rest(signer, note):
    clips = relabelled(corpus([signer], takes=4), {0: "no"})
    assert suspects(clips) == {0: "hello"}
    assert judge_labels(clips).notes[0].startswith(note)


def test_clips_with_no_label_or_no_hand_are_left_out_and_counted():
    clips = [LabelledClip("", None, take_of(0, 0), 100), LabelledClip("no", None, None, 101), *corpus()]
    clips = relabelled(clips, {2: "no"})
    assert suspects(clips) == {2: "hello"}
    assert judge_labels(clips).notes == [
        "not judged: 1 clip with no label",
        "not judged: 1 clip in which no hand was found",
    ]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda clip: {"label": ""}, "no clip has a label"),
        (lambda clip: {"label": f"she said {clip.label}"}, "the labels are sentences"),
        (lambda clip: {"label": "no"}, "only one label"),
        (lambda clip: {"label": f"word{clip.footage}"}, "most labels have only one clip"),
        (lambda clip: {"footage": NAMES.index(clip.label)}, "most labels have only one clip"),
        (lambda clip: {"features": None}, "no hand was found"),
        (lambda clip: {"features": clip.features if clip.signer == "amy" else None}, "only one clip"),
        (lambda clip: {"features": take_of(clip.footage, 0)}, "the clips of a label differ too much"),
        (lambda clip: {"label": NAMES[clip.footage // 4]}, "the clips of a label differ too much"),
        (lambda clip: {"features": take_of(0, 0)}, "the clips of a label differ too much"),
    ],
)
def test_a_set_that_cannot_be_judged_gets_a_reason_and_no_ranking(change, reason):
    judgement = judge_labels([replace(clip, **change(clip)) for clip in corpus()])
    assert judgement.ranked == []
    assert reason in judgement.notes[-1]


def test_a_set_with_too_many_labels_to_compare_them_all_is_judged_alike_each_time():
    clips = [
        LabelledClip(f"sign{sign}", SIGNERS[signer], take_of(sign, signer), 4 * sign + signer)
        for sign in range(400)
        for signer in range(4)
    ]
    planted = {position: f"sign{399 - position // 4}" for position in range(0, 800, 40)}
    changed = relabelled(clips, planted)
    assert suspects(changed) == {position: clips[position].label for position in planted}
    assert judge_labels(changed) == judge_labels(changed)
