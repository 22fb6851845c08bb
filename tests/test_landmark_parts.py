"""`--landmark-parts` leaves parts of the landmarks out, in `prepare` and in `curate`."""

import numpy as np
import pytest
from builders import graph_for, signer_frames, write_video
from landmark_files import holistic, write_pose

import signreel
from signreel.datasets.record import ClipRecord
from signreel.errors import UsageError
from signreel.stages.requests import ClipRequest
from signreel.stages.worker import Worker
from signreel.vision.landmarks.networks import Networks
from signreel.vision.landmarks.points import SUBSETS, as_landmarks
from signreel.weights import read_model

CONTOURS = SUBSETS["contours"]["face"]


def row_of(folder, parts, keep="landmarks"):
    worker = Worker(graph_for(folder, keep, landmark_parts=parts), read_model)
    (row,) = worker([ClipRequest(ClipRecord("a", "train", "", "a.mp4"))])
    return row


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("footage") / "a.mp4", signer_frames()).parent


def test_contours_are_those_of_the_whole_face_and_give_the_same_crops(footage):
    whole = row_of(footage, "body,hands,face", "landmarks,crops")
    some = row_of(footage, "body,hands,contours", "landmarks,crops")
    assert as_landmarks(some["landmarks"]).found("face").all()
    np.testing.assert_array_equal(some["landmarks"]["face"][:, CONTOURS], whole["landmarks"]["face"][:, CONTOURS])
    assert np.isnan(np.delete(some["landmarks"]["face"], CONTOURS, axis=1)).all()
    np.testing.assert_allclose(some["crops"]["face"]["boxes"], whole["crops"]["face"]["boxes"], atol=1)


def test_what_is_left_out_is_not_computed(footage, monkeypatch):
    whole = row_of(footage, "body,hands,face")["landmarks"]
    monkeypatch.delattr(Networks, "face")
    hands = as_landmarks(row_of(footage, "hands")["landmarks"])
    np.testing.assert_array_equal(hands.right_hand, whole["right_hand"])
    assert np.isnan(hands.face).all()
    assert np.isnan(hands.body).all()

    monkeypatch.delattr("signreel.vision.landmarks.hand_tracker.HandTracker.track_next_frame")
    row = row_of(footage, "body")
    assert as_landmarks(row["landmarks"]).found("body").all()
    assert (row["hands_found"], row["hands_missed"], "hand_missing" in row["doubts"]) == ([0, 0], [0, 0], False)


def test_curate_gives_what_prepare_would_have(tmp_path):
    write_pose(tmp_path / "poses/a.pose", holistic(40))
    whole = signreel.prepare(tmp_path / "poses", tmp_path / "whole", workers=1)
    signreel.prepare(tmp_path / "poses", tmp_path / "prepared", landmark_parts="contours, hands", workers=1)
    curated = signreel.curate(tmp_path / "whole", tmp_path / "curated", landmark_parts=["hands", "contours"])
    assert curated.size_bytes < whole.size_bytes / 2
    ours, theirs = (vars(signreel.load(tmp_path / name)[0].landmarks) for name in ("curated", "prepared"))
    np.testing.assert_equal(ours, theirs)
    assert signreel.curate(tmp_path / "whole", tmp_path / "curated", landmark_parts="hands,contours").kept_clips == 1
    signreel.curate([tmp_path / "prepared", tmp_path / "curated"], tmp_path / "merged", prefix_ids=True)

    with pytest.raises(UsageError, match="landmark_parts hands,contours, not body,hands,face"):
        signreel.curate([tmp_path / "prepared", tmp_path / "whole"], tmp_path / "other", prefix_ids=True)
    with pytest.raises(UsageError, match="has only the landmark parts hands,contours"):
        signreel.curate(tmp_path / "curated", tmp_path / "other", landmark_parts="face")
    with pytest.raises(UsageError, match=r"--trim goes by landmarks.*lacks the body's"):
        signreel.curate(tmp_path / "curated", tmp_path / "other", trim=True)

    signreel.curate(tmp_path / "whole", tmp_path / "curated", landmark_parts="body", overwrite=True)
    (clip,) = signreel.load(tmp_path / "curated")
    assert (clip.hands_found.tolist(), clip.landmarks.found("right_hand").any()) == ([0, 0], False)


def test_a_trim_and_a_choice_of_parts_go_together(tmp_path):
    write_pose(tmp_path / "poses/a.pose", holistic(10))
    signreel.prepare(tmp_path / "poses", tmp_path / "whole", workers=1)
    (tmp_path / "table.csv").write_text("id,trim_start\na,0.2\n")
    signreel.curate(tmp_path / "whole", tmp_path / "out", table=tmp_path / "table.csv", landmark_parts="hands")
    landmarks = signreel.load(tmp_path / "out")[0].landmarks
    np.testing.assert_array_equal(landmarks.right_hand, signreel.load(tmp_path / "whole")[0].landmarks.right_hand[5:])
    assert np.isnan(landmarks.face).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"landmark_parts": "hand", "keep": "landmarks"}, "must be one of body, hands, contours, face, not 'hand'"),
        ({"landmark_parts": "hands"}, "goes with landmarks in --keep"),
        ({"landmark_parts": "hands", "keep": "landmarks,crops"}, "crops are cut by the landmarks"),
    ],
)
def test_mistakes_are_refused(footage, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        signreel.prepare(footage, tmp_path / "out", **options)


def test_sets_of_landmarks_merge_whatever_their_rates(footage, tmp_path):
    sets = [tmp_path / "own", tmp_path / "slow"]
    signreel.prepare(footage, sets[0], keep="frames,landmarks", workers=1)
    signreel.prepare(footage, sets[1], keep="frames,landmarks", fps=10, size=64, workers=1)
    with pytest.raises(UsageError, match=r"cannot be merged.*fps None, not 10"):
        signreel.curate(sets, tmp_path / "merged", prefix_ids=True)

    signreel.curate(sets[::-1], tmp_path / "merged", prefix_ids=True, keep="landmarks")
    merged = signreel.load(tmp_path / "merged")
    assert [round(clip.times[1], 3) for clip in merged] == [0.1, 0.04]
    assert merged.manifest.settings.fps is None
    assert str(signreel.verify(tmp_path / "merged")).startswith("intact")
    (tmp_path / "boxes.csv").write_text("id,x0,y0,x1,y1\nslow/a,0,0,9,9\n")
    with pytest.raises(UsageError, match="different values of --fps"):
        signreel.recrop(tmp_path / "merged", tmp_path / "boxes.csv", tmp_path / "recropped")
