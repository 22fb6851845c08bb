"""A set that any release wrote must open whole in every later one. Never write these again."""

import hashlib
import shutil
from pathlib import Path

import pytest
from builders import moving_patch, rejects_of, write_frames, write_video
from corpora import write_text

import signreel
from signreel.backgrounds.scene_list import SceneList, check_can_replay
from signreel.errors import UsageError
from signreel.sets.columns import TABLE_COLUMNS
from signreel.sets.fates import read_lost
from signreel.sets.shards import read_index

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


def test_format_3_with_a_users_columns_and_no_faces():
    assert signreel.verify(SETS / "format-3").clips == 1
    (clip,) = clips = signreel.load(SETS / "format-3")
    assert (clip.frames.shape, clip.view_size.tolist(), clip.motion, clip.tubes) == (
        (2, 24, 32, 3),
        [32, 24],
        None,
        None,
    )
    assert (clip["corner"].tolist(), clip["tags"]) == (clip.frames[:, :2, :2].tolist(), ["a", "ü"])
    assert [(lost.id, lost.label, lost.reason) for lost in read_lost(clips.folder, clips.manifest)] == [
        ("gone", "lost word", "missing")
    ]


@pytest.mark.parametrize("name", ["format-1", "format-2/variant-1", "spans-0.3.0", "format-3"])
def test_any_format_is_read_as_todays_records(name):
    clips = signreel.load(SETS / name)
    manifest = clips.manifest
    written = {column for stage in manifest.stages for column in stage.writes}
    assert written >= set(clips.column_names) - {*TABLE_COLUMNS, "doubts"}
    assert [column.per_frame for column in manifest.columns if column.name in ("times", "frames")] == [True, True]
    assert ("corner" in clips.own_columns, "frames" in clips.own_columns) == (name == "format-3", False)
    assert all(entry.excerpt.recording and entry.path for entry in read_index(clips.folder, clips.shards[0]).entries)
    assert clips[0].view_size.tolist() == [clips[0].frames.shape[2], clips[0].frames.shape[1]]


def test_an_early_set_whose_shards_are_gone_is_said_to_be_damaged(tmp_path):
    out = shutil.copytree(SETS / "format-1", tmp_path / "set", ignore=shutil.ignore_patterns("*.parquet"))
    with pytest.raises(signreel.SignreelError, match=r"damaged: .* is missing"):
        signreel.verify(out)
    with pytest.raises(signreel.SignreelError, match="is missing, though the set's manifest names it"):
        signreel.load(out)[0]


@pytest.mark.parametrize("name", ["format-1", "format-2/variant-1", "format-3"])
def test_a_clip_can_be_removed_from_any_format(tmp_path, name):
    out = shutil.copytree(SETS / name, tmp_path / "set")
    before = signreel.load(out)
    gone = (rejects_of(out) or dict.fromkeys(before.ids)).popitem()[0]
    signreel.remove(out, ids=write_text(tmp_path / "ids.txt", gone))
    after = signreel.load(out)
    assert (signreel.verify(out).clips, after.manifest.counts.planned) == (
        len(after),
        before.manifest.counts.planned - 1,
    )
    assert after[0].frames.tolist() == signreel.load(SETS / name)[0].frames.tolist()


def test_a_rerun_brings_an_earlier_format_up_to_date(tmp_path):
    out = shutil.copytree(SETS / "spans-0.3.0", tmp_path / "set", ignore=shutil.ignore_patterns("*.mkv"))
    table = write_text(tmp_path / "t.csv", "id,path,start,end", f"span,{SETS}/spans-0.3.0/a.mkv,0.1,0.4")
    settings = signreel.load(out).manifest.settings
    assert signreel.prepare(table, out, view=settings.view, size=settings.size, overwrite=True).kept_clips == 0
    assert (signreel.load(out).manifest.format_version, signreel.verify(out).clips) == (3, 1)


def test_spans_of_an_early_release_are_cropped_again_though_they_are_now_hashed_and_timed_otherwise(tmp_path):
    early = SETS / "spans-0.3.0"
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "span,0,0,64,64")
    signreel.recrop(early, boxes, tmp_path / "out", source_root=early)
    assert signreel.load(tmp_path / "out")[0].frames.shape == (9, 32, 32, 3)
    write_video(tmp_path / "other/a.mkv", 255 - moving_patch(30, size=(96, 64), start=(2, 20)), rate=30)
    with pytest.raises(signreel.SignreelError, match="its original is no longer"):
        signreel.recrop(early, boxes, tmp_path / "changed", source_root=tmp_path / "other")


def test_a_list_of_an_earlier_matte_is_refused_by_name(tmp_path):
    listed = (SETS / "format-2/list.json").read_text()
    check_can_replay(SceneList.parse(listed, "list.json"))
    write_text(tmp_path / "list.json", listed.replace('"matte": "masks"', '"matte": "person"'))
    scenes = Path(write_frames(tmp_path / "scenes/any", moving_patch(1))).parent
    with pytest.raises(UsageError, match=r"version 1 of the person matte, and version 3 .* with signreel 0\.\d"):
        signreel.scenes(SETS / "format-1", tmp_path / "out", backgrounds=scenes, list=tmp_path / "list.json")
