"""A set that any release wrote must open whole in every later one. Never write these again."""

import hashlib
from pathlib import Path

import pytest
from builders import moving_patch, write_video
from corpora import write_text

import signreel
from signreel.backgrounds.scene_list import SceneList
from signreel.sets.fates import read_lost

SETS = Path(__file__).with_name("released_sets")


def test_format_1():
    assert signreel.verify(SETS / "format-1").clips == 2
    video, frames = signreel.load(SETS / "format-1")
    assert (video.id, video.label, video.signer, video.extra) == ("a@0.08-", "hello", "amy", {"take": "2"})
    assert (video.view_box, video.times.tolist(), len(video.tubes)) == ((38, 51, 296, 309), [0.08, 0.12, 0.16], 2)
    assert (video.frames.mean(), video.prior.mean()) == pytest.approx((140.34, 0.2569), rel=1e-3)
    assert (frames.split, frames.label, frames.face_box, frames.doubts) == ("dev", "007", None, ["no_face"])


def test_format_2_with_swapped_backgrounds():
    assert signreel.verify(SETS / "format-2/variant-1").clips == 1
    (clip,) = signreel.load(SETS / "format-2/variant-1")
    assert (clip.scene.category, clip.prior, clip.mask.shape, clip.mask.mean()) == ("park", None, (2, 16, 24), 127.5)
    assert clip.frames[0, 0, [0, -1]].tolist() == [[200, 200, 200], [0, 120, 77]]
    clips = signreel.load(SETS / "format-2/variant-1")
    (lost,) = read_lost(clips.folder, clips.manifest)
    assert (lost.id, lost.split, lost.label, lost.signer, lost.reason) == (
        "gone",
        "train",
        "lost word",
        None,
        "missing",
    )
    listed = SceneList.parse((SETS / "format-2/list.json").read_text(), "list.json")
    assert listed.variants["variant-1"][0].result_sha256 == hashlib.sha256(clip.frames.tobytes()).hexdigest()


def test_spans_of_an_early_release_are_cropped_again_though_they_are_now_hashed_and_timed_otherwise(tmp_path):
    early, boxes = SETS / "spans-0.3.0", write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "span,0,0,64,64")
    signreel.recrop(early, boxes, tmp_path / "out", source_root=early)
    assert signreel.load(tmp_path / "out")[0].frames.shape == (9, 32, 32, 3)
    write_video(tmp_path / "other/a.mkv", 255 - moving_patch(30, size=(96, 64), start=(2, 20)), rate=30)
    with pytest.raises(signreel.SignreelError, match="its original is no longer"):
        signreel.recrop(early, boxes, tmp_path / "changed", source_root=tmp_path / "other")
