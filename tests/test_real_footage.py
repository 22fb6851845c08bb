import csv

import framing
import numpy as np
import pytest
from builders import prepare_one, rejects_of
from variations import VARIATIONS

import signreel
from signreel.media.video import VideoReader
from signreel.pipeline.summary import TooManyRejects
from signreel.vision.boxes import overlaps
from signreel.vision.landmarks.networks import BodyNetwork
from signreel.vision.landmarks.poses import Poses
from signreel.vision.signer import bodies_first
from signreel.vision.tubes import Tube
from signreel.weights import read_model


def test_signers_are_found_and_their_fingers_kept(data, tmp_path):
    figures = framing.measure_folder(data / "signers", tmp_path, framing.labels(data))
    assert (figures.right_faces, figures.clips) == (20, 20)
    assert figures.points_kept >= 0.999
    assert figures.median_side_faces <= 4.3


def test_a_held_hand_stays_in_view_though_the_camera_shakes(data, tmp_path):
    figures = framing.measure_variation(
        "held_hand_with_shake", data, tmp_path, only=["no", "walk", "want"], fps=10, workers=1
    )
    assert (figures.right_faces, figures.points_kept) == (3, 1)
    assert figures.median_side_faces < 5


def test_the_hand_view_finds_a_held_hand_and_doubts_a_two_handed_sign(data, tmp_path):
    figures = framing.measure_variation("held_hand_with_shake", data, tmp_path, only=["milk"], fps=10, view="hand")
    assert figures.points_kept == 1
    assert prepare_one(data / "signers/milk.mkv", view="hand").doubts == []
    assert prepare_one(data / "signers/walk.mkv", view="hand").doubts == ["hand_outside"]


def test_the_body_view_puts_all_shoulders_in_one_place(data, tmp_path):
    signreel.prepare(data / "signers", tmp_path, view="body", keep="frames,landmarks", limit=5, fps=6, workers=1)
    for clip in signreel.load(tmp_path):
        box = np.array(clip.view_box)
        shoulders = (np.median(clip.landmarks.body[:, [12, 11], :2], axis=0) - box[:2]) / (box[2] - box[0])
        np.testing.assert_allclose(shoulders, [[0.3, 0.5], [0.7, 0.5]], atol=0.04)


def test_the_body_view_needs_a_body(data, tmp_path):
    with pytest.raises(TooManyRejects):
        signreel.prepare(data / "no-face/bottle-detection.mp4", tmp_path, view="body", fps=2)
    assert [row["reason"] for row in rejects_of(tmp_path).values()] == ["no_body"]


def test_a_face_with_no_body_under_it_loses(data):
    frames = dict(enumerate(VideoReader(str(data / "signers/yes.mkv")).read()))
    face = framing.labels(data)["yes"][0]
    fist = np.array([190.0, 140, 250, 200])
    tubes = [Tube(np.array([20, 30]), np.tile(box, (2, 1)), score) for box, score in ((fist, 2), (face, 1))]
    ranked = bodies_first([Poses(BodyNetwork(read_model), frames, tube) for tube in tubes])
    assert [(tube.mean_box, tube.score) for tube in ranked] == [(tuple(face), 1), (tuple(fist), 0)]


@pytest.mark.stack
@pytest.mark.parametrize("variation", VARIATIONS)
def test_harder_footage(data, tmp_path, variation):
    figures = framing.measure_variation(variation, data, tmp_path, only=["eat", "student"], workers=1)
    assert figures.right_faces == 2
    assert figures.points_kept >= 0.98


def test_bottles_have_no_face(data):
    assert prepare_one(data / "no-face/bottle-detection.mp4", size=32).face_origin == "none"


def test_two_people_who_both_move_are_rivals(data):
    clip = prepare_one(next((data / "several-people").iterdir()))
    assert (len(clip.tubes), "rival_tubes" in clip.doubts) == (2, True)


def test_awkward_files(data, tmp_path):
    signreel.prepare(data / "awkward", tmp_path)
    clips = signreel.load(tmp_path)
    rejects = rejects_of(tmp_path)
    with (data / "awkward/expected.tsv").open(newline="") as table:
        expected = {row["file"].rpartition(".")[0]: row for row in csv.DictReader(table, delimiter="\t")}
    assert {clip.id: (clip.num_frames, clip.width, clip.height) for clip in clips} == {
        name: (int(row["frames"]), int(row["width"]), int(row["height"]))
        for name, row in expected.items()
        if row["frames"] != "reject"
    }
    assert {name: row["detail"] for name, row in rejects.items()} == {
        "broken": "moov atom not found",
        "empty": "Invalid data found when processing input",
        "test-no-video": "no video stream",
    }
    assert [clip.id for clip in clips if clip.truncated] == ["chrome57"]
    assert clips["sideways movie"].face_origin == "detected"
    book_face = framing.labels(data)["book"][0]
    assert overlaps(np.array(clips["book-anamorphic"].face_box), book_face)[0, 0] > 0.8
