"""A run computes only the columns that are kept and missing, and a rerun copies the rest."""

import json
import os
import shutil

import pytest
from builders import moving_patch, rejects_of, run_cli, shards_of, signer_frames, touch, write_video
from corpora import scene_folder, write_text

import signreel
from signreel.errors import UsageError
from signreel.stages.frames import CutFrames
from signreel.stages.motion import MeasureMotion
from signreel.transforms.pool import ChildProcess

HEADER = "path,label,signer,split,note"
ROWS = ["a.mp4,one,amy,train,x", "b.mp4,two,bo,train,x", "c.mp4,three,cy,train,x", "bad.mp4,four,cy,train,x"]
PIXELS = ("id", "frames", "motion", "tubes", "face_box", "view_box", "times", "doubts")


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("first")
    for number, name in enumerate("ab"):
        write_video(root / f"source/{name}.mp4", signer_frames(number)[:4])
    write_video(root / "source/c.mp4", moving_patch(3, (480, 360)))
    touch(root, "source/bad.mp4")
    signreel.prepare(write_text(root / "source/t.csv", HEADER, *ROWS), root / "out", shard_clips=2)
    return root


@pytest.fixture
def table(first_run, tmp_path):
    return shutil.copytree(first_run / "source", tmp_path / "source") / "t.csv"


@pytest.fixture
def out(first_run, tmp_path):
    return shutil.copytree(first_run / "out", tmp_path / "out")


@pytest.fixture
def asked(monkeypatch):
    """For each clip that goes to a child, by id, the columns that it brings."""
    found, run = {}, ChildProcess.run

    def noting(child, tasks):
        found[tasks[0].record.id] = tasks[0].stored_columns
        return run(child, tasks)

    monkeypatch.setattr(ChildProcess, "run", noting)
    return found


def columns(out, *names):
    return sorted(signreel.load(out).columns(*names or PIXELS), key=lambda row: row["id"])


def forbid_video(monkeypatch):
    monkeypatch.setattr(ChildProcess, "start", lambda _: pytest.fail("a child was started"))
    monkeypatch.setattr("av.open", lambda *_, **__: pytest.fail("a video was opened"))


@pytest.mark.parametrize("has_work_folder", [True, False])
def test_new_labels_signers_splits_and_extras_open_no_video(table, out, monkeypatch, has_work_folder):
    before = columns(out)
    if not has_work_folder:
        shutil.rmtree(out / ".signreel")
    write_text(table, HEADER, "a.mp4,uno,amy,train,y", "b.mp4,two,al,test,x", ROWS[2], "bad.mp4,cuatro,cy,train,x")
    forbid_video(monkeypatch)
    summary = signreel.prepare(table, out, progress=True)
    assert (summary.kept_clips, summary.new_frames, summary.counts.rejects) == (3, 0, {"unreadable": 1})
    assert columns(out) == before
    told = [(clip.label, clip.signer, clip.split, clip.extra["note"]) for clip in signreel.load(out)]
    assert told == [("uno", "amy", "train", "y"), ("three", "cy", "train", "x"), ("two", "al", "test", "x")]
    assert json.loads((out / "lost.json").read_text())[0]["label"] == "cuatro"
    assert (signreel.verify(out).clips, (out / "report.html").read_text().count("<img")) == (3, 3)


def test_labels_and_splits_as_options_need_no_overwrite(table, out, monkeypatch):
    forbid_video(monkeypatch)
    signreel.prepare(table, out, labels="stem", splits="0/0/100")
    assert [(clip.label, clip.split) for clip in signreel.load(out)] == [(name, "test") for name in "abc"]


def test_a_set_made_from_a_relabelled_set_is_only_relabelled(table, tmp_path, monkeypatch):
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", *(f"{name},0,0,99,99" for name in "abc"))

    def make_all():
        signreel.prepare(table, tmp_path / "native", view="native")
        signreel.prepare(tmp_path / "native", tmp_path / "derived", size=32)
        signreel.recrop(tmp_path / "native", boxes, tmp_path / "zoomed")

    make_all()
    write_text(table, HEADER, "a.mp4,uno,amy,dev,x", *ROWS[1:])
    with monkeypatch.context() as patch:
        forbid_video(patch)
        make_all()
    assert [signreel.load(tmp_path / name)["a"].label for name in ("derived", "zoomed")] == ["uno", "uno"]
    assert signreel.recrop(tmp_path / "derived", boxes, tmp_path / "again").counts.written == 3


def test_a_new_split_redoes_only_the_clips_whose_fallback_face_it_moves(table, tmp_path, asked):
    signreel.prepare(table, tmp_path / "face", view="face")
    asked.clear()
    write_text(table, HEADER, "a.mp4,uno,amy,train,x", *ROWS[1:])
    signreel.prepare(table, tmp_path / "face", view="face")
    assert asked == {}
    write_text(table, HEADER, "a.mp4,uno,amy,dev,x", *ROWS[1:])
    signreel.prepare(table, tmp_path / "face", view="face")
    clips = signreel.load(tmp_path / "face")
    assert (list(asked), "motion" in asked["c"], clips["c"].face_box) == (["c"], True, clips["b"].face_box)


def test_whole_frames_alone_need_no_flow_and_no_model(table, tmp_path):
    unreachable = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache"), "PIP_NO_INDEX": "1"}
    done = run_cli("prepare", table, tmp_path / "out", "--view", "whole", "--keep", "frames", env=unreachable)
    assert done.returncode == 0
    clips = signreel.load(tmp_path / "out")
    assert ([stage.name for stage in clips.manifest.stages], clips.manifest.models) == (
        ["decode", "view", "frames"],
        {},
    )
    clip = clips["c"]
    assert (clip.frames.shape, clip.doubts) == ((3, 168, 224, 3), [])
    assert (clip.motion, clip.prior, clip.tubes, clip.face_box) == (None,) * 4
    assert signreel.verify(tmp_path / "out").clips == 3


@pytest.mark.parametrize("first", ["frames", "motion"])
@pytest.mark.parametrize("view", ["signer", "whole"])
def test_more_in_keep_computes_only_what_is_missing(table, tmp_path, asked, view, first):
    signreel.prepare(table, tmp_path / "grown", view=view, keep=first, workers=1)
    clip = signreel.load(tmp_path / "grown")[0]
    assert (clip.frames is None, clip.prior is None) == (first == "motion", first == "frames")
    signreel.prepare(table, tmp_path / "grown", view=view, keep=["frames", "motion"], workers=1)
    assert {first, "view_box"} <= asked["a"]
    signreel.prepare(table, tmp_path / "at-once", view=view, workers=1)
    assert columns(tmp_path / "grown") == columns(tmp_path / "at-once")


@pytest.mark.parametrize("overwrite", [False, True])
def test_less_in_keep_needs_prune(table, out, monkeypatch, overwrite):
    before, frames = shards_of(out), columns(out, "id", "frames")
    forbid_video(monkeypatch)
    with pytest.raises(
        UsageError, match="holds motion, which this run would drop; pass --keep frames,motion, or --prune"
    ):
        signreel.prepare(table, out, keep="frames", overwrite=overwrite)
    assert shards_of(out) == before
    monkeypatch.undo()  # the rejected clip is tried again
    assert signreel.prepare(table, out, keep="frames", prune=True).new_frames == 0
    assert (columns(out, "id", "frames"), signreel.load(out)[0].motion) == (frames, None)


@pytest.mark.parametrize(
    ("stage", "kept"), [(CutFrames, {"motion", "tubes", "face_box", "view_box", "times"}), (MeasureMotion, {"times"})]
)
def test_a_new_version_of_a_stage_redoes_its_columns_and_those_made_from_them(
    table, out, monkeypatch, asked, stage, kept
):
    before = columns(out)
    monkeypatch.setattr(stage, "version", stage.version + 1)
    signreel.prepare(table, out)
    assert (asked["a"] & set(PIXELS), columns(out)) == (kept, before)


def test_a_new_release_alone_redoes_only_rejects(table, out, monkeypatch, asked):
    before = shards_of(out)
    monkeypatch.setattr("importlib.metadata.version", lambda name: "9.9.9")
    signreel.prepare(table, out)
    assert (list(asked), list(rejects_of(out)), shards_of(out)) == (["bad"], ["bad"], before)


def test_columns_are_not_mixed_with_those_of_other_footage(table, tmp_path):
    signreel.prepare(table, tmp_path / "out", keep="frames")
    video = table.with_name("c.mp4")
    was = video.stat()
    content = write_video(video, moving_patch(1, (480, 360))).read_bytes()
    video.write_bytes(content.ljust(was.st_size, b"\0"))
    os.utime(video, ns=(was.st_atime_ns, was.st_mtime_ns))
    signreel.prepare(table, tmp_path / "out")
    clip = signreel.load(tmp_path / "out")["c"]
    assert (len(clip.frames), len(clip.motion), clip.num_frames) == (1, 1, 1)


def test_keep_on_recrop_and_scenes(table, out, tmp_path):
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "a,0,0,99,99")
    signreel.recrop(out, boxes, tmp_path / "bare", keep="frames", image_format="png")
    clip = signreel.load(tmp_path / "bare")[0]
    assert (clip.encoded_frames[0][1:4], clip.motion) == (b"PNG", None)
    signreel.recrop(tmp_path / "bare", boxes, tmp_path / "again", keep="frames,motion")
    assert columns(tmp_path / "again", "id", "motion") == columns(out, "id", "motion")[:1]
    with pytest.raises(UsageError, match="--keep takes frames, landmarks, crops, not 'motion'"):
        signreel.scenes(
            table, tmp_path / "swapped", backgrounds=scene_folder(tmp_path / "scenes"), keep="frames,motion"
        )
