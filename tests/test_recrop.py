import shutil

import numpy as np
import pytest
from builders import difference, moving_patch, rejects_of, run_main, write_video
from corpora import chicago, write_text

import signreel
from signreel.errors import UsageError
from signreel.media.video import VideoReader
from signreel.reports.pictures import original_frame
from signreel.vision.framing import against_hands

HEADER = "id,x0,y0,x1,y1"


@pytest.fixture
def prepared(tmp_path):
    for name in "ab":
        write_video(tmp_path / f"source/{name}.mp4", moving_patch(12))
    table = write_text(tmp_path / "source/clips.csv", "id,path,start", "a,a.mp4,0.1", "b,b.mp4,")
    signreel.prepare(table, tmp_path / "set", view="whole", size=40, fps=12, image_format="png", workers=1)
    return tmp_path / "set", write_text(tmp_path / "boxes.csv", HEADER, "a,20,30,80,90", "b,-10,30,70,70")


def test_crops_come_from_the_originals_through_any_number_of_rounds(prepared, tmp_path):
    signreel.recrop(*prepared, tmp_path / "once", size=20)
    signreel.recrop(tmp_path / "once", prepared[1], tmp_path / "twice", size=60)
    before, (a, b) = signreel.load(prepared[0])["a"], signreel.load(tmp_path / "twice")
    original = [frame.rgb() for frame in VideoReader(str(tmp_path / "source/a.mp4")).read()]
    np.testing.assert_array_equal(a.frames[1], original[5][30:90, 20:80])
    np.testing.assert_array_equal(a.motion, before.motion)
    assert a.prior.mean() > 2 * before.prior.mean()
    assert (b.view_box, b.frames.shape[1:3], b.frames[:, :, :7].max()) == ((-10, 30, 70, 70), (30, 60), 0)
    assert signreel.verify(tmp_path / "twice").clips == 2


def test_an_original_that_has_changed_is_refused(prepared, tmp_path):
    write_video(tmp_path / "source/b.mp4", moving_patch(12, step=1))
    done = run_main("recrop", *prepared, tmp_path / "out", "--quiet")
    assert (done.returncode, "'b': its original is no longer" in done.stderr) == (1, True)
    assert rejects_of(tmp_path / "out")["b"]["reason"] == "changed"


def test_a_corpus_that_has_moved_is_found_with_source_root(prepared, tmp_path):
    shutil.move(tmp_path / "source", tmp_path / "moved")
    with pytest.raises(UsageError, match=r"2 originals .* --source-root"):
        signreel.recrop(*prepared, tmp_path / "out")
    assert signreel.recrop(*prepared, tmp_path / "out", source_root=tmp_path / "moved").counts.written == 2


def test_boxes_for_each_frame_are_averaged_and_other_clips_left_out(prepared, tmp_path):
    boxes = write_text(tmp_path / "b.csv", "Frame;ID;x0;y0;x1;y1", "0;a;10,5;10;50,5;50", "1;a;29,5;10;69,5;50")
    assert "no box for 1 clip" in str(signreel.recrop(prepared[0], boxes, tmp_path / "out"))
    assert [clip.view_box for clip in signreel.load(tmp_path / "out")] == [(20, 10, 60, 50)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("z,0,0,9,9", "1 id that the set has not: 'z'"),
        ("b,0.1,0.1,0.6,0.6", "line 3: x1 and y1 must be"),
        ("b,0,0,nan,9", "line 3: .* not four numbers"),
        ("a,0,0,9,9", "has a box already"),
        ("b,500,500,600,600", "lies outside the 160×120 frame"),
        ("b,0,0,30000,30000", "over 4 times as long"),
    ],
)
def test_wrong_boxes(prepared, tmp_path, line, message):
    with pytest.raises(UsageError, match=message):
        signreel.recrop(prepared[0], write_text(tmp_path / "b.csv", HEADER, "a,0,0,9,9", line), tmp_path / "out")


def test_the_hand_view_from_chicagos_boxes(tmp_path):
    source = chicago(
        tmp_path / "c", "ChicagoFSWild.csv", "frames", [("v/a", "abc", "train", "s"), ("v/b", "d", "train", "s")]
    )
    write_text(source / "BBox/v/a/0000.txt", "100,0,150,50,2", "30,40,50,60,1")
    write_text(source / "BBox/v/a/0001.txt", "0,0,9,9,1", "90,90,99,99,1")
    shutil.rmtree(source / "BBox/v/b")
    summary = signreel.prepare(source, tmp_path / "out", view="hand", hand_boxes=source / "BBox")
    assert [clip.view_box for clip in signreel.load(tmp_path / "out")] == [(20, 30, 60, 70)]
    assert summary.counts.rejects == {"no_hand": 1}


@pytest.mark.stack
def test_the_hand_view_holds_real_fingertips(data, tmp_path):
    from framing import labels, measure_folder

    assert measure_folder(data / "signers", tmp_path / "out", labels(data), view="hand").points_kept > 0.75


def test_box_noise_is_seeded_by_the_id_and_of_the_stated_size(demo, tmp_path):
    for name in ("a", "b"):
        signreel.prepare(
            demo / "corpus/clips.csv", tmp_path / name, view="face", position_noise=0.5, split="dev", workers=1
        )
    noisy, again, clean = (signreel.load(path, "dev") for path in (tmp_path / "a", tmp_path / "b", demo / "set"))
    for clip, same, plain in zip(noisy, again, clean, strict=True):
        assert clip.view_box == same.view_box
        assert 0 < difference(clip.face_box, plain.face_box) < 1.5 * (plain.face_box[2] - plain.face_box[0])
        assert against_hands(clip.view_box, np.array([clip.face_box]))[1] == 0
    with pytest.raises(UsageError, match="goes with --view face"):
        signreel.prepare(demo / "corpus", tmp_path / "c", size_noise=0.1)


def test_an_original_whose_name_is_not_utf8_is_found(tmp_path):
    write_video(tmp_path / "a.mp4", moving_patch(3))
    (tmp_path / "source").mkdir()
    (tmp_path / "a.mp4").rename(tmp_path / "source/caf\udce9.mp4")
    signreel.prepare(tmp_path / "source", tmp_path / "set", workers=1)
    boxes = write_text(tmp_path / "boxes.csv", HEADER, r"caf\xe9,20,30,80,90")
    assert signreel.recrop(tmp_path / "set", boxes, tmp_path / "out").counts.written == 1
    assert original_frame(signreel.load(tmp_path / "out")[0], str(tmp_path / "source"), 0, (16, 12)).shape == (
        12,
        16,
        3,
    )


def test_the_size_is_estimated_though_the_motion_is_of_the_whole_clip(data, tmp_path):
    signreel.prepare(data / "signers/walk.mkv", tmp_path / "set", workers=1)
    call = tmp_path / "set", write_text(tmp_path / "boxes.csv", HEADER, "walk,200,100,400,300"), tmp_path / "out"
    estimate = signreel.recrop(*call, dry_run=True).estimate
    assert estimate.size_bytes == pytest.approx(signreel.recrop(*call).size_bytes, rel=0.15)


def test_the_stages_are_in_the_order_that_released_sets_keys_have(prepared, tmp_path):
    signreel.recrop(*prepared, tmp_path / "out", image_format="h264")
    stages = signreel.load(tmp_path / "out").manifest.stages
    assert [stage.name for stage in stages] == ["inherit", "view", "frames", "motion"]
