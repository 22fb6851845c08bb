"""A user's stage may read the original's frames, and may write a value for each frame."""

import os
import tracemalloc

import numpy as np
import pytest
from builders import TINY, moving_patch, rejects_of, write_frames, write_video
from corpora import scene_folder, write_text
from own_stages import Corner, Energy

import signreel
from signreel.datasets.record import ClipRecord, Corpus
from signreel.errors import UsageError
from signreel.media import frames
from signreel.media.video import VideoReader
from signreel.options import KeepOptions
from signreel.settings import Settings
from signreel.stages.preparing import preparing_graph
from signreel.stages.requests import ClipRequest
from signreel.stages.worker import Worker
from signreel.transforms.pool import ChildProcess
from signreel.weights import read_model


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "source/a.mp4", moving_patch(10))


def corners_of(video):
    return np.stack([frame.rgb()[40:44, 30:34] for frame in VideoReader(str(video)).read()])


def stage(process, reads=("original",), writes=None):
    writes = writes or [signreel.Column("x", "float32", (None,), per_frame=True)]
    return type("Mine", (signreel.Stage,), {"reads": reads, "writes": writes, "process": process})()


def test_it_has_the_frames_at_full_size_whatever_the_view(video, tmp_path):
    signreel.prepare(video, tmp_path / "out", stages=[Corner()], **TINY)
    (clip,) = signreel.load(tmp_path / "out")
    assert clip.frames.shape == (10, 24, 32, 3)
    np.testing.assert_array_equal(clip["corner"], corners_of(video))


def test_it_has_the_frames_at_the_clips_times(video, tmp_path):
    table = write_text(video.with_name("t.csv"), "path,start", "a.mp4,0.08")
    signreel.prepare(table, tmp_path / "out", stages=[Corner()], fps=12.5, **TINY)
    (clip,) = signreel.load(tmp_path / "out")
    np.testing.assert_allclose(clip.times, [0.08, 0.16, 0.24, 0.32])
    np.testing.assert_array_equal(clip["corner"], corners_of(video)[2::2])


def test_adding_it_to_a_set_decodes_once_and_keeps_the_other_columns(video, tmp_path, monkeypatch):
    signreel.prepare(video, tmp_path / "out", workers=1)
    names = ("frames", "motion", "tubes", "view_box", "doubts")
    before = list(signreel.load(tmp_path / "out").columns(*names))
    passes = []
    read = VideoReader.read
    monkeypatch.setattr(frames, "CACHE_BYTES", 0)  # as for a clip that is too large to hold
    monkeypatch.setattr(VideoReader, "read", lambda reader: passes.append(1) or read(reader))
    monkeypatch.setattr(ChildProcess, "run", lambda child, request: child._make_worker()(request))

    summary = signreel.prepare(video, tmp_path / "out", stages=[Corner()], workers=1)

    assert len(passes) == 1
    assert set(summary.stage_seconds) == {"decoding", "Corner"}
    assert list(signreel.load(tmp_path / "out").columns(*names)) == before
    assert signreel.prepare(video, tmp_path / "out", stages=[Corner()]).kept_clips == 1


def test_a_long_clip_is_not_held_whole(tmp_path, monkeypatch):
    pictures = moving_patch(60, (640, 480))
    write_frames(tmp_path / "clip", pictures, "{}.jpg")
    monkeypatch.setattr(frames, "CACHE_BYTES", 2**20)
    options = KeepOptions(keep="corner", stages=[Corner()])
    worker = Worker(preparing_graph(Corpus(str(tmp_path), []), Settings(), options), read_model)
    tracemalloc.start()
    (row,) = worker([ClipRequest(ClipRecord("clip", "train", "", "clip"))])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(row["corner"]) == 60
    assert peak < pictures.nbytes / 4


def test_a_stage_that_draws_on_the_frames_changes_no_other(tmp_path):
    def paint(self, clip):
        for frame in clip.original:
            frame[:] = 0
        return {"x": clip.times}

    write_frames(tmp_path / "source/a", moving_patch(3))
    signreel.prepare(tmp_path / "source", tmp_path / "out", stages=[stage(paint), Corner()], **TINY)
    np.testing.assert_array_equal(signreel.load(tmp_path / "out")[0]["corner"], moving_patch(3)[:, 40:44, 30:34])


def test_recrop_gives_it_and_passes_its_column_on(video, tmp_path):
    signreel.prepare(video, tmp_path / "set", **TINY)
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "a,0,0,50,50")
    signreel.recrop(tmp_path / "set", boxes, tmp_path / "once", stages=[Corner()])
    signreel.recrop(tmp_path / "once", boxes, tmp_path / "twice")
    signreel.curate(tmp_path / "twice", tmp_path / "copy")
    copy = signreel.load(tmp_path / "copy")
    np.testing.assert_array_equal(copy[0]["corner"], corners_of(video))
    assert copy.own_columns["corner"].per_frame


def test_curate_and_scenes_refuse_it(video, tmp_path):
    signreel.prepare(video, tmp_path / "set", **TINY)
    with pytest.raises(UsageError, match="Corner reads 'original', but curate opens no video"):
        signreel.curate(tmp_path / "set", tmp_path / "curated", stages=[Corner()])
    with pytest.raises(UsageError, match="Corner reads 'original', which would show the old background"):
        signreel.scenes(video, tmp_path / "swapped", backgrounds=scene_folder(tmp_path / "scenes"), stages=[Corner()])
    assert not (tmp_path / "curated").exists()
    assert not (tmp_path / "swapped").exists()


def test_a_set_whose_originals_are_gone_is_refused_and_stays(video, tmp_path):
    write_video(video.with_name("b.mp4"), moving_patch(2))
    table = write_text(video.with_name("t.csv"), "path", "a.mp4", "b.mp4")
    signreel.prepare(table, tmp_path / "set", **TINY)
    video.unlink()
    with pytest.raises(UsageError, match="holds 1 clip that this run would lack"):
        signreel.prepare(table, tmp_path / "set", stages=[Corner()], **TINY)
    assert signreel.verify(tmp_path / "set").clips == 2


def test_the_original_of_a_swapped_set_is_its_swapped_frames(video, tmp_path):
    write_frames(tmp_path / "masks/a", np.pad(np.full((10, 10, 10), 255, np.uint8), ((0, 0), (110, 0), (150, 0))))
    scenes = scene_folder(tmp_path / "scenes")
    signreel.scenes(video.parent, tmp_path / "swapped", backgrounds=scenes, masks=tmp_path / "masks", workers=1)
    signreel.prepare(tmp_path / "swapped/variant-1", tmp_path / "out", stages=[Corner()], **TINY)
    swapped = signreel.load(tmp_path / "swapped/variant-1")[0].frames
    np.testing.assert_array_equal(signreel.load(tmp_path / "out")[0]["corner"], swapped[:, 40:44, 30:34])


def test_it_must_be_declared(video, tmp_path):
    undeclared = stage(lambda self, clip: {"x": [frame.mean() for frame in clip.original]}, reads=["frames"])
    with pytest.raises(UsageError, match="reads 'original', which is not in its `reads`"):
        signreel.prepare(video, tmp_path / "out", stages=[undeclared], **TINY)


def test_a_column_of_ones_own_may_still_be_called_original(video, tmp_path):
    writing = stage(lambda self, clip: {"original": 7}, reads=[], writes=[signreel.Column("original", "int32")])
    reading = stage(lambda self, clip: {"x": clip.times * 0 + clip.original + clip["original"]})
    signreel.prepare(video, tmp_path / "out", stages=[writing, reading], **TINY)
    (clip,) = signreel.load(tmp_path / "out")
    assert (clip.original, clip["x"].tolist()) == (7, [14] * 10)


def test_a_stage_cannot_hide_a_fault_of_the_footage(video, tmp_path):
    def careless(self, clip):
        try:
            return {"x": [frame.mean() for frame in clip.original]}
        except Exception:
            return {"x": []}

    video.with_name("b.mp4").write_bytes(b"no video")
    signreel.prepare(video.parent, tmp_path / "out", stages=[stage(careless)], keep="x", max_rejects=1, workers=1)
    assert {name: row["reason"] for name, row in rejects_of(tmp_path / "out").items()} == {"b": "unreadable"}


def test_a_per_frame_column_needs_one_value_for_each_frame(video, tmp_path):
    write_video(video.with_name("b.mp4"), moving_patch(3))
    three = stage(lambda self, clip: {"x": [1, 2, 3]}, reads=[])
    signreel.prepare(video.parent, tmp_path / "out", stages=[three], max_rejects=1, **TINY)
    assert signreel.load(tmp_path / "out").ids == ["b"]
    assert "its x has 3 values for 10 frames" in rejects_of(tmp_path / "out")["a"]["detail"]


def test_footage_that_now_has_other_frames_is_prepared_again_whole(video, tmp_path):
    signreel.prepare(video, tmp_path / "out", **TINY)
    before = video.stat()
    shorter = write_video(video, moving_patch(2)).read_bytes()
    video.write_bytes(shorter.ljust(before.st_size, b"\0"))
    os.utime(video, ns=(before.st_atime_ns, before.st_mtime_ns))
    signreel.prepare(video, tmp_path / "out", stages=[Corner()], **TINY)
    (clip,) = signreel.load(tmp_path / "out")
    assert (clip.num_frames, len(clip.frames), len(clip["corner"])) == (2, 2, 2)


def test_a_column_that_is_read_but_not_kept_is_computed_only_if_it_is_asked_for(video, tmp_path):
    ignoring = stage(lambda self, clip: {"x": clip.times}, reads=["energy"])
    asking = stage(lambda self, clip: {"x": clip["energy"]}, reads=["energy"])
    lazy = signreel.prepare(video, tmp_path / "lazy", keep="x", stages=[Energy(), ignoring], workers=1)
    eager = signreel.prepare(video, tmp_path / "eager", keep="x", stages=[Energy(), asking], workers=1)
    assert set(lazy.stage_seconds) == {"decoding", "Mine"}
    assert set(eager.stage_seconds) == {"decoding", "measuring motion", "Energy", "Mine"}
