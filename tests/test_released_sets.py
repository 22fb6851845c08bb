"""A set that any release wrote must open whole in every later one. Never write these again."""

import hashlib
from pathlib import Path

import pytest

import signreel
from signreel.shards.lost import read_lost
from signreel.shards.scene_list import SceneList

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
    assert read_lost(str(SETS / "format-2/variant-1")) == [("gone", "train", "lost word", None)]
    listed = SceneList.parse((SETS / "format-2/list.json").read_text(), "list.json")
    assert listed.variants["variant-1"][0].result_sha256 == hashlib.sha256(clip.frames.tobytes()).hexdigest()
