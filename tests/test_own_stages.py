import errno
import os
import threading

import numpy as np
import pytest
from builders import moving_patch, rejects_of, run_main, run_python, shards_of, write_video
from corpora import write_text
from own_stages import Energy, EveryKind, Faulty, Peak, Shouted

import signreel
from signreel.errors import SignreelError, UsageError

SCRIPT = """
import signreel

GAIN = {gain}


class Brightness(signreel.Stage):
    writes = [signreel.Column("brightness")]

    def setup(self):
        self.offset = {offset}

    def process(self, clip):
        return {{"brightness": GAIN * clip.frames.max() + self.offset}}


summary = signreel.prepare("source", "out", view="whole", keep="frames", stages=[Brightness()])
clip = signreel.load("out")[0]
print(summary.kept_clips, clip["brightness"] - GAIN * float(clip.frames.max()))
"""


@pytest.fixture
def source(tmp_path):
    for count, name in enumerate("ab", start=3):
        write_video(tmp_path / f"source/{name}.mp4", moving_patch(count))
    return tmp_path / "source"


def stage(process=lambda self, clip: {"x": 1}, **attributes):
    return type("Mine", (signreel.Stage,), {"writes": [signreel.Column("x")], "process": process, **attributes})()


def test_scalars_and_arrays_come_back_as_declared(source, tmp_path):
    signreel.prepare(source, tmp_path / "out", stages=[EveryKind(), Energy(), Peak()])
    for clip in signreel.load(tmp_path / "out"):
        assert (clip["brightness"], clip["is_long"]) == (np.float32(clip.frames.mean()), clip.id == "b")
        np.testing.assert_array_equal(clip["colours"], clip.frames.mean(axis=(1, 2)).astype(np.float16), strict=True)
        np.testing.assert_array_equal(clip["corner"], clip.frames[:, :2, :2], strict=True)
        np.testing.assert_array_equal(clip["energy"], clip.motion.mean(axis=(1, 2)), strict=True)
        assert (clip["nothing"].shape, clip["tags"], clip.peak) == ((0, 4), [clip.id, "ü"], clip.energy.argmax())
    with pytest.raises(KeyError, match="no column 'enrgy'; it has id"):
        clip["enrgy"]
    assert signreel.verify(tmp_path / "out").clips == 2
    assert "clips/energy" in (tmp_path / "out/croissant.json").read_text()
    signreel.remove(tmp_path / "out", ids=write_text(tmp_path / "ids.txt", "a"))
    np.testing.assert_array_equal(signreel.load(tmp_path / "out")[0]["corner"], clip["corner"])


def test_a_stage_in_a_script_resumes_until_its_code_or_constants_change(source, tmp_path):
    def run(gain, offset, lines_above=""):
        return run_python(lines_above + SCRIPT.format(gain=gain, offset=offset), cwd=tmp_path).split()

    assert run(1.0, 0) == ["0", "0.0"]
    assert run(1.0, 0, "\n\n# moved down\n") == ["2", "0.0"]
    assert run(1.0, 5) == run(2.0, 5) == ["0", "5.0"]


def test_a_stage_added_later_starts_from_stored_columns(source, tmp_path):
    signreel.prepare(source, out := tmp_path / "out")
    signreel.prepare(source, tmp_path / "at-once", stages=[Energy(2), Peak()])
    for video in source.iterdir():
        was = video.stat()
        video.write_bytes(bytes(was.st_size))  # opening it would now reject it
        os.utime(video, ns=(was.st_atime_ns, was.st_mtime_ns))
    signreel.prepare(source, out, stages=[Energy(), Peak()])
    signreel.prepare(source, out, stages=[Energy(2), Peak()])
    names = "frames", "motion", "energy", "peak", "doubts"
    assert list(signreel.load(out).columns(*names)) == list(signreel.load(tmp_path / "at-once").columns(*names))


def test_a_stage_may_read_what_is_not_kept(source, tmp_path):
    signreel.prepare(source, tmp_path / "out", keep="peak", stages=[Energy(), Peak()])
    clips = signreel.load(tmp_path / "out")
    assert (list(clips.own_columns), clips[0].frames, clips[0].motion, clips[0].peak in range(3)) == (
        ["peak"],
        None,
        None,
        True,
    )


def test_a_relabel_redoes_a_stage_that_reads_the_label(source, tmp_path):
    table = write_text(source / "t.csv", "path,label", "a.mp4,one", "b.mp4,two")
    signreel.prepare(table, tmp_path / "out", stages=[Shouted()])
    write_text(table, "path,label", "a.mp4,uno", "b.mp4,two")
    assert signreel.prepare(table, tmp_path / "out", stages=[Shouted()]).kept_clips == 1
    assert [clip["shouted"] for clip in signreel.load(tmp_path / "out")] == ["UNO", "TWO"]


def test_without_its_stage_a_column_is_kept_by_name_or_pruned(source, tmp_path):
    signreel.prepare(source, out := tmp_path / "out", stages=[Energy(), Peak()])
    peaks = list(signreel.load(out).columns("energy", "peak"))
    assert "pass --keep frames,motion,energy,peak, or --prune" in run_main("prepare", source, out).stderr
    assert run_main("prepare", source, out, "--labels", "none", "--keep", "frames,motion,energy,peak").returncode == 0
    assert (list(signreel.load(out).columns("energy", "peak")), signreel.load(out)[0].label) == (peaks, "")
    before = shards_of(out)
    write_video(source / "c.mp4", moving_patch(2))
    with pytest.raises(UsageError, match="'c' needs energy computed; in Python, pass the stage Energy"):
        signreel.prepare(source, out, labels="none", keep="frames,motion,energy,peak")
    assert shards_of(out) == before
    signreel.prepare(source, out, prune=True)
    assert not signreel.load(out).own_columns


def test_recrop_keeps_only_columns_that_the_old_view_did_not_decide(source, tmp_path):
    signreel.prepare(source, tmp_path / "out", stages=[EveryKind(), Energy()])
    boxes = write_text(tmp_path / "boxes.csv", "id,x0,y0,x1,y1", "a,0,0,50,50")
    assert "brightness" in str(signreel.recrop(tmp_path / "out", boxes, tmp_path / "zoomed"))
    assert list(signreel.load(tmp_path / "zoomed").own_columns) == ["energy"]
    signreel.recrop(tmp_path / "out", boxes, tmp_path / "zoomed", stages=[EveryKind(), Energy(0)])
    (clip,) = signreel.load(tmp_path / "zoomed")
    assert (clip["brightness"], clip["energy"].max()) == (np.float32(clip.frames.mean()), 0)


def test_a_fault_on_one_clip_rejects_that_clip(tmp_path):
    for name in ("fine", "segfault", "filtered", "large", "shaped", "empty", "unknown"):
        write_video(tmp_path / f"source/{name}.mp4", moving_patch(2))
    signreel.prepare(tmp_path / "source", tmp_path / "out", stages=[Faulty()], max_rejects=1)
    assert signreel.load(tmp_path / "out").ids == ["fine"]
    details = {name: f"{row['reason']}: {row['detail']}" for name, row in rejects_of(tmp_path / "out").items()}
    assert details.pop("unknown").startswith("crashed: Faulty raised KeyError('unknown') in own_stages.py, line")
    assert details == {
        "segfault": "crashed: it ended a worker twice (SIGSEGV)",
        "filtered": "filtered: not wanted",
        "large": "crashed: its count has values that uint8 cannot hold",
        "shaped": "crashed: its count has the shape (2,), and was declared with ()",
        "empty": "crashed: its count is None, and was declared as uint8",
    }


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), ConnectionResetError()])
def test_a_failure_of_the_machine_in_a_stage_stops_the_run_and_rejects_nothing(source, tmp_path, failure):
    def process(self, clip):
        raise RuntimeError("the library's own words") from failure

    with pytest.raises(SignreelError, match=r"Mine raised RuntimeError.*no clip is to blame"):
        signreel.prepare(source, tmp_path / "out", view="whole", keep="frames", stages=[stage(process)], workers=1)
    assert not (tmp_path / "out/rejects.csv").exists()


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([Energy], r"write Energy\(\)"),
        ([Energy(), Energy()], "both write the column 'energy'"),
        ([Peak(), Energy()], "Peak reads 'energy', which no stage before it writes"),
        ([stage(writes=[])], "must be a list of one or more"),
        ([stage(writes=[signreel.Column("label")])], "one of signreel's own"),
        ([stage(writes=[signreel.Column("../x")])], "cannot name a column"),
        ([stage(lock=threading.Lock())], "cannot be sent to the workers"),
        ([stage(lambda self, clip: {"x": 1, "y": 2})], "returned 'y', which is not in its `writes`"),
        ([stage(lambda self, clip: {})], "returned no 'x'"),
        ([stage(lambda self, clip: 1)], "must return a dict"),
        ([stage(lambda self, clip: {"x": len(clip.label)})], "reads 'label', which is not in its `reads`"),
        ([stage(setup=lambda self: open("no/model"))], "Mine raised FileNotFoundError"),  # noqa: SIM115
    ],
)
def test_a_mistake_in_a_stage_is_named_and_makes_no_set(source, tmp_path, stages, message):
    with pytest.raises(SignreelError, match=message):
        signreel.prepare(source / "a.mp4", tmp_path / "out", view="whole", keep="frames", stages=stages)
    assert not (tmp_path / "out/manifest.json").exists()


@pytest.mark.stack
def test_own_columns_reach_pytorch_hugging_face_and_tfds(source, tmp_path):
    import datasets
    import mlcroissant
    import tensorflow_datasets as tfds
    import torch

    from signreel.training import ClipDataset, collate

    signreel.prepare(source, out := tmp_path / "out", keep="motion", stages=[EveryKind(), Energy()], format="tfrecord")
    clip, items = signreel.load(out)[0], ClipDataset(out)
    batch = collate([items[0], items[1]])
    assert (batch["corner"].shape, batch["brightness"].dtype) == ((2, 4, 2, 2, 3), torch.float32)
    assert (batch["lengths"].tolist(), batch["tags"][1], "frames" in batch) == ([3, 4], ["b", "ü"], False)
    row = datasets.load_dataset(str(out), cache_dir=tmp_path / "cache")["train"][0]
    example = next(iter(tfds.as_numpy(tfds.builder_from_directory(str(out)).as_dataset(split="train"))))
    for name in ("brightness", "is_long", "colours", "corner", "energy"):
        for found in (items[0], row, example):
            np.testing.assert_array_equal(found[name], clip[name])
    assert (row["tags"], example["tags"][1].decode(), example["nothing"].shape) == (["a", "ü"], "ü", (0, 4))
    record = next(iter(mlcroissant.Dataset(out / "croissant.json").records("clips")))
    np.testing.assert_allclose(record["clips/energy"], clip["energy"])
    signreel.prepare(source, tmp_path / "dev", keep="motion", splits="0/100/0", split_by="clip")
    with pytest.raises(UsageError, match="frames"):
        signreel.train("continuous", out, tmp_path / "run", preset="tiny", dev=tmp_path / "dev")
