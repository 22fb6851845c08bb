"""A hand is carried between measured frames only where that gives what measuring it would."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from builders import prepare_one, write_video
from carrying import distances_from_measured
from landmark_files import holistic, write_pose
from people import frames_of

import signreel
from signreel.errors import UsageError
from signreel.vision.landmarks import body_tracker
from signreel.vision.landmarks.body import wrist_distances
from signreel.vision.landmarks.networks import Networks
from signreel.vision.landmarks.points import HANDS, PARTS
from signreel.vision.landmarks.tracking import track
from signreel.weights import read_model


def found_hands(clip):
    return np.column_stack([clip.landmarks.found(hand) for hand in HANDS])


@pytest.fixture(scope="module")
def sets(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("carried")
    signreel.prepare(data / "signers/learn.mkv", folder / "default", keep="landmarks")
    signreel.prepare(data / "signers/learn.mkv", folder / "all", keep="landmarks", measure_every_frame=True)
    return folder


def test_carried_hands_are_marked_and_lie_where_measuring_puts_them(sets):
    (default,) = signreel.load(sets / "default")
    (measured,) = signreel.load(sets / "all")
    assert default.hands_carried.shape == (default.num_frames, 2)
    assert default.hands_carried.sum() > 0.1 * found_hands(default).sum()
    assert not (default.hands_carried & ~found_hands(default)).any()
    assert not measured.hands_carried.any()

    distances = distances_from_measured(default.landmarks, measured.landmarks)
    assert np.nanmean(distances[found_hands(default)] <= 0.05) >= 0.99
    assert (distances[default.hands_carried] > 0).all()
    assert (distances[found_hands(default) & ~default.hands_carried] == 0).all()
    for part in ("body", "face"):
        np.testing.assert_array_equal(default.landmarks[part], measured.landmarks[part])


def test_a_hand_that_passes_the_face_does_not_stay_on_it(sets):
    landmarks = signreel.load(sets / "default")[0].landmarks
    at_forehead = range(24, 41)
    for frame in at_forehead:
        assert wrist_distances(landmarks.body[frame], landmarks.right_hand[frame, 0])[1] < 0.3


def test_a_shape_that_is_shown_for_one_frame_is_measured(data, tmp_path):
    frames = frames_of(data / "signers/eat.mkv")
    shown = [frames[22]] * 6 + [frames[17]] + [frames[22]] * 6
    clip = prepare_one(write_video(tmp_path / "a.mp4", shown, rate=30, options={"crf": "12"}), keep="landmarks")
    assert clip.hands_carried[:, 1].sum() >= 6
    assert not clip.hands_carried[[0, 6, -1], 1].any()


class CountingNetworks(Networks):
    def __init__(self):
        super().__init__(read_model)
        self.calls = Counter()

    def hand(self, *arguments):
        hand = super().hand(*arguments)
        self.calls["hand" if hand else "no hand"] += 1
        return hand

    def body(self, *arguments):
        self.calls["body"] += 1
        return super().body(*arguments)


def test_a_still_picture_needs_few_calls_of_the_networks(data):
    picture = frames_of(data / "signers/student.mkv")[30].copy()
    networks = CountingNetworks()
    (hand,) = track([(0, picture)], networks, lambda frame: None).landmarks.left_hand
    left, top, _ = hand.min(axis=0).astype(int) - 5
    right, bottom, _ = hand.max(axis=0).astype(int) + 5
    picture[top:bottom, left:right] = 128  # so that this hand is looked for in vain

    networks.calls.clear()
    landmarks, _ = track([(frame / 30, picture) for frame in range(60)], networks, lambda frame: None)
    assert landmarks.found("body").all()
    assert landmarks.found("right_hand").all()
    assert networks.calls["body"] <= 3
    assert networks.calls["hand"] <= 15
    assert 1 <= networks.calls["no hand"] <= 4


@pytest.mark.parametrize("held_frames", [1, 3])
def test_no_hand_is_carried_past_the_pictures_in_memory(data, monkeypatch, held_frames):
    frames = frames_of(data / "signers/eat.mkv")[15:35]
    monkeypatch.setattr(body_tracker, "MOST_HELD_BYTES", held_frames * frames[0].nbytes)  # as for huge frames
    timed = [(number / 30, frame) for number, frame in enumerate(frames)]
    landmarks, _ = track(timed, Networks(read_model), lambda frame: None, measures_all_hands=True)
    assert landmarks.right_hand.shape == (20, PARTS["right_hand"], 3)
    assert landmarks.found("right_hand").mean() > 0.8


def test_the_marks_follow_a_trim_a_choice_of_parts_and_a_merge(sets, tmp_path):
    (whole,) = signreel.load(sets / "default")
    (tmp_path / "table.csv").write_text(f"id,trim_start\n{whole.id},{whole.times[10]}\n")
    signreel.curate(sets / "default", tmp_path / "trimmed", table=tmp_path / "table.csv")
    np.testing.assert_array_equal(signreel.load(tmp_path / "trimmed")[0].hands_carried, whole.hands_carried[10:])

    signreel.curate(sets / "default", tmp_path / "body", table=tmp_path / "table.csv", landmark_parts="body")
    assert signreel.load(tmp_path / "body")[0].hands_carried.tolist() == [[False, False]] * (whole.num_frames - 10)

    write_pose(tmp_path / "poses/a.pose", holistic(4))
    signreel.prepare(tmp_path / "poses", tmp_path / "imported")
    signreel.curate([tmp_path / "imported", sets / "default"], tmp_path / "merged")
    merged = signreel.load(tmp_path / "merged")
    assert merged["a"].hands_carried.tolist() == [[False, False]] * 4
    np.testing.assert_array_equal(merged[whole.id].hands_carried, whole.hands_carried)


def test_landmarks_of_an_earlier_release_merge_as_not_carried(tmp_path):
    earlier = Path(__file__).with_name("released_sets") / "landmarks-0.4.0"
    write_pose(tmp_path / "poses/imported.pose", holistic(4))
    signreel.prepare(tmp_path / "poses", tmp_path / "imported")
    signreel.curate([tmp_path / "imported", earlier], tmp_path / "merged")
    merged = signreel.load(tmp_path / "merged")
    assert len(merged) == 1 + len(signreel.load(earlier))
    for clip in merged:
        assert clip.hands_carried.tolist() == [[False, False]] * clip.num_frames


def test_the_option_needs_landmarks(data, tmp_path):
    with pytest.raises(UsageError, match="--measure-every-frame goes with landmarks or crops"):
        signreel.prepare(data / "signers/eat.mkv", tmp_path, measure_every_frame=True)
