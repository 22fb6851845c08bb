import importlib.util
import json
import pickle
import shutil
from dataclasses import replace

import apache_beam as beam
import pytest
from builders import column_of, moving_patch, rejects_of, rows_of, shards_of, touch, write_corpus, write_video
from corpora import write_text
from own_stages import Energy

import signreel
from signreel.errors import ClipRejected, Reason, UsageError
from signreel.transforms import ComputeMotion, Crop, Decode, FindFaceTubes, ReadClips, Step, WriteSet
from signreel.weights import ALL_MODELS, read_model

SMALL = {"view": "whole", "size": 32, "keep": "frames"}


def without_test_clips(work):
    if work.record.split == "test":
        raise ClipRejected(Reason.FILTERED, "not today")
    return pickle.loads(pickle.dumps(work))  # as a runner may between any two steps


def test_the_steps_give_the_rows_that_prepare_gives(demo, tmp_path):
    source = shutil.copytree(demo / "corpus", tmp_path / "source")
    shutil.rmtree(source / "train")
    touch(source, "broken.mp4")
    with beam.Pipeline("FnApiRunner") as pipeline:
        clips = pipeline | ReadClips(source) | Decode() | ComputeMotion() | Step(without_test_clips)
        clips | FindFaceTubes() | Crop() | WriteSet(tmp_path / "out", shard_clips=1)

    assert rows_of(tmp_path / "out") == rows_of(demo / "set", "dev")
    assert sorted(row["reason"] for row in rejects_of(tmp_path / "out").values()) == [
        "filtered",
        "filtered",
        "unreadable",
    ]
    assert signreel.verify(tmp_path / "out").clips == 2
    assert signreel.prepare(source, tmp_path / "out", dry_run=True, workers=1).kept_clips == 2
    with pytest.raises(UsageError, match="is a set already"):
        WriteSet(tmp_path / "out")


def run_steps(source, out, *steps, write=None, **options):
    with beam.Pipeline("FnApiRunner") as pipeline:
        clips = pipeline | ReadClips(source, **options) | Decode() | ComputeMotion() | FindFaceTubes() | Crop()
        for step in steps:
            clips |= Step(step)
        clips | WriteSet(out, **write or {})
    return signreel.load(out)


def with_length(clip):
    return replace(clip, row={**clip.row, "seconds": clip.times[-1], "cells": clip.motion.shape})


def test_stages_and_steps_add_columns_once_they_are_declared(tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_patch(3))
    with pytest.raises(UsageError, match="has the column 'cells', which nothing declared"):
        run_steps(video, tmp_path / "undeclared", with_length)
    columns = [signreel.Column("seconds", "float64"), signreel.Column("cells", "int32", (2,))]
    (clip,) = run_steps(video, tmp_path / "out", with_length, write={"columns": columns}, stages=[Energy()])
    assert (clip["seconds"], clip["cells"].tolist(), clip["energy"].shape) == (0.08, [120, 160], (3,))


def test_a_parents_lost_and_removed_clips_stay_so(tmp_path):
    for name in "ab":
        write_video(tmp_path / f"{name}.mp4", moving_patch(3))
    table = write_text(tmp_path / "t.csv", "path,label,signer", "a.mp4,x,amy", "b.mp4,y,bo", "gone.mp4,z,amy")
    signreel.prepare(table, tmp_path / "parent", view="native")
    signreel.remove(tmp_path / "parent", signer="bo")
    assert run_steps(tmp_path / "parent", tmp_path / "out").ids == ["a"]
    assert [(clip["id"], clip["label"]) for clip in json.loads((tmp_path / "out/lost.json").read_text())] == [
        ("gone", "z")
    ]
    assert (tmp_path / "out/removed.json").read_text() == (tmp_path / "parent/removed.json").read_text()


@pytest.mark.stack
def test_an_overwrite_keeps_tfrecords_current(tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_patch(3))
    signreel.prepare(video, tmp_path / "out", format="tfrecord")
    run_steps(video, tmp_path / "out", write={"overwrite": True}, size=64)
    assert signreel.verify(tmp_path / "out").stale == []


def test_a_preset_without_dlib_is_refused_before_the_pipeline_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"\[dlib\] extra"):
        ReadClips(write_video(tmp_path / "a.mp4", moving_patch(3)), preset="paper")


def test_prepare_adds_to_a_set_that_the_steps_wrote(tmp_path):
    rows = [{"path": f"{name}.mp4", "signer": name} for name in "abcdef"]
    options = {**SMALL, "splits": "50/25/25"}
    first = run_steps(write_corpus(tmp_path / "source", rows[:4]), tmp_path / "out", lambda clip: clip, **options)
    splits = column_of(first.folder, "split")
    shards = shards_of(tmp_path / "out")

    summary = signreel.prepare(write_corpus(tmp_path / "source", rows), tmp_path / "out", **options)

    assert (summary.kept_clips, summary.counts.written) == (4, 6)
    assert shards.items() <= shards_of(tmp_path / "out").items()
    assert splits.items() <= column_of(tmp_path / "out", "split").items()
    assert signreel.verify(tmp_path / "out").clips == 6


def test_prepare_keeps_or_drops_a_column_that_a_step_added(tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_patch(3))
    columns = [signreel.Column("seconds", "float64"), signreel.Column("cells", "int32", (2,))]
    run_steps(video, tmp_path / "out", with_length, write={"columns": columns}, **SMALL)
    with pytest.raises(UsageError, match="holds seconds and cells, which this run would drop"):
        signreel.prepare(video, tmp_path / "out", **SMALL)
    assert signreel.prepare(video, tmp_path / "out", **{**SMALL, "keep": "frames,seconds,cells"}).kept_clips == 1
    assert signreel.load(tmp_path / "out")[0]["seconds"] == 0.08
    assert signreel.prepare(video, tmp_path / "out", **SMALL, prune=True).kept_clips == 1


def backwards(clip):
    clip.row["frames"].reverse()
    return clip


def test_prepare_does_not_take_a_row_that_a_step_altered_for_its_own(tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_patch(3))
    altered = run_steps(video, tmp_path / "out", backwards, **SMALL)[0].encoded_frames
    assert signreel.prepare(video, tmp_path / "out", **SMALL).kept_clips == 0
    assert signreel.load(tmp_path / "out")[0].encoded_frames == altered[::-1]


def with_a_given_face(clip):
    return replace(clip, faces=replace(clip.faces, face_box=(40, 40, 60, 60)))


def with_motion_backwards(clip):
    clip.motion.maps.reverse()
    return clip


def test_crop_takes_what_the_users_code_gave_and_prepare_does_not(tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_patch(3))
    changes = {"face": with_a_given_face, "motion": with_motion_backwards}
    for name, change in changes.items():
        with beam.Pipeline("FnApiRunner") as pipeline:
            clips = pipeline | ReadClips(video) | Decode() | ComputeMotion() | FindFaceTubes()
            clips | beam.Map(change) | Crop() | WriteSet(tmp_path / name)
    assert signreel.load(tmp_path / "face")[0].face_box == (40, 40, 60, 60)
    assert signreel.prepare(video, tmp_path / "face").kept_clips == 0
    assert signreel.prepare(video, tmp_path / "motion").kept_clips == 0


def trimmed(clip):
    return replace(clip, record=replace(clip.record, start=clip.times[1], end=clip.times[3]))


def test_a_clip_can_be_decoded_again_once_a_step_has_trimmed_it(tmp_path):
    video = write_video(tmp_path / "a.mp4", moving_patch(5))
    with beam.Pipeline("FnApiRunner") as pipeline:
        clips = pipeline | ReadClips(video, view="whole") | Decode() | ComputeMotion() | Step(trimmed)
        clips | "again" >> Decode() | Crop() | WriteSet(tmp_path / "out")
    (clip,) = signreel.load(tmp_path / "out")
    assert (clip.times.tolist(), len(clip.frames), len(clip.motion)) == ([0.04, 0.08], 2, 2)


def test_a_folder_of_models_serves_every_later_step(tmp_path, monkeypatch):
    for model in ALL_MODELS:
        (tmp_path / model.name).write_bytes(read_model(model))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    video = write_video(tmp_path / "a.mp4", moving_patch(2))
    with beam.Pipeline("FnApiRunner") as pipeline:
        clips = pipeline | ReadClips(video) | Decode() | ComputeMotion()
        clips | FindFaceTubes(models=tmp_path) | Crop() | WriteSet(tmp_path / "out")
    assert signreel.load(tmp_path / "out").ids == ["a"]
