import hashlib
import json
import os
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
import yaml
from builders import moving_patch, rejects_of, signer_frames, touch, write_frames, write_video

import signreel
from signreel import machine
from signreel.errors import UsageError
from signreel.pipeline.summary import TooManyRejects
from signreel.sets.fates import read_lost

ODD_NAME = "[a]*? b::c {d} ü"


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    source = tmp_path_factory.mktemp("mixed")
    write_video(source / "train/hello/1.mp4", signer_frames())
    write_frames(source / "train/007/take", moving_patch(4))
    write_video(source / f"train/{ODD_NAME}.mp4", moving_patch(5))
    write_video(source / os.fsdecode(b"train/caf\xe9.mp4"), moving_patch(2))
    write_video(source / "dev/bye/1.mkv", moving_patch(6))
    touch(source, "=1+1.mp4", "train/broken.mp4")
    (source / "train/link.mp4").symlink_to(source / "nowhere")
    return source, signreel.prepare(source, source / "out", shard_clips=3, workers=1)


def test_bad_files_are_rejects_and_the_run_goes_on(mixed):
    source, summary = mixed
    counts = summary.counts
    assert (counts.planned, counts.written, counts.rejected, counts.frames) == (8, 5, 3, 29)
    assert counts.rejects == {"unreadable": 2, "missing": 1}
    assert rejects_of(source / "out")["train/link"] == {
        "id": "train/link",
        "source": "train/link.mp4",
        "reason": "missing",
        "detail": "no such file or folder",
    }


def test_text_survives_as_text(mixed):
    source, _ = mixed
    assert [clip.label for clip in signreel.load(source / "out")] == ["007", ODD_NAME, r"caf\xe9", "hello", "bye"]
    assert "'=1+1" in rejects_of(source / "out")
    assert "=1+1" in [reject.id for reject in read_lost(str(source / "out"), signreel.load(source / "out").manifest)]


def test_the_manifest_describes_the_shards(mixed):
    out = mixed[0] / "out"
    manifest = json.loads((out / "manifest.json").read_text())
    assert (manifest["format_version"], manifest["settings"]["view"]) == (3, "signer")
    assert {f"data/{path.name}" for path in (out / "data").iterdir()} == {s["file"] for s in manifest["shards"]}
    for shard in manifest["shards"]:
        assert hashlib.sha256((out / shard["file"]).read_bytes()).hexdigest() == shard["sha256"]
        footer = pq.read_metadata(out / shard["file"])
        assert 1 <= footer.num_rows == footer.num_row_groups == shard["clips"] <= 3


def test_the_card_names_every_shard_under_its_split(mixed):
    out = mixed[0] / "out"
    header = yaml.safe_load((out / "README.md").read_text().split("---\n")[1])
    named = {each["split"]: sorted(each["path"]) for each in header["configs"][0]["data_files"]}
    on_disk = {split: sorted(f"data/{p.name}" for p in out.glob(f"data/{split}-*")) for split in ("train", "dev")}
    assert named == on_disk
    assert {"name": "frames", "list": "image"} in header["dataset_info"]["features"]


def test_an_out_inside_source_is_never_read(mixed):
    source, summary = mixed
    write_video(source / "out/extras/clip.mp4", moving_patch(2))
    assert signreel.prepare(source, source / "out").counts == summary.counts
    assert (source / "out/extras/clip.mp4").exists()


def test_rows_do_not_depend_on_workers_or_shards(demo, tmp_path):
    signreel.prepare(demo / "corpus/clips.csv", tmp_path / "out", split="dev", workers=1, shard_clips=1)

    def rows(out):
        shards = signreel.load(out).manifest.shards
        return [row for s in shards if s.split == "dev" for row in pq.read_table(out / s.file).to_pylist()]

    assert rows(tmp_path / "out") == rows(demo / "set")


@pytest.mark.parametrize("name", ["thesis.tex", "data/train-0123456789abcdef.parquet", "manifest.json", ".git/HEAD"])
@pytest.mark.parametrize("overwrite", [False, True])
def test_an_out_that_holds_anything_else_is_left_alone(tmp_path, name, overwrite):
    touch(tmp_path, "source/a.mp4", f"out/{name}")
    before = sorted((tmp_path / "out").rglob("*"))
    with pytest.raises(UsageError, match="holds other files"):
        signreel.prepare(tmp_path / "source", tmp_path / "out", overwrite=overwrite)
    assert sorted((tmp_path / "out").rglob("*")) == before
    assert (tmp_path / "out" / name).read_bytes() == b"x"


def test_with_no_clip_written_there_is_no_set(tmp_path):
    touch(tmp_path, "source/a.mp4")
    with pytest.raises(TooManyRejects, match=r"no clip was written; a\.mp4"):
        signreel.prepare(tmp_path / "source", tmp_path / "out")
    assert list(rejects_of(tmp_path / "out")) == ["a"]
    with pytest.raises(UsageError, match="is not a set"):
        signreel.load(tmp_path / "out")


def test_one_split_past_max_rejects_fails_but_keeps_the_rest(tmp_path):
    touch(tmp_path, "source/test/a.mp4")
    for name in "abc":
        write_video(tmp_path / f"source/train/{name}.mp4", moving_patch(2))
    with pytest.raises(TooManyRejects, match="1 of 1 test clips were rejected"):
        signreel.prepare(tmp_path / "source", tmp_path / "out")
    assert len(signreel.load(tmp_path / "out")) == 3
    assert signreel.prepare(tmp_path / "source", tmp_path / "out", max_rejects=1).counts.rejected == 1


def test_the_summary_has_the_time_of_each_stage_that_ran(tmp_path):
    write_video(tmp_path / "source/a.mp4", moving_patch(7))
    first = signreel.prepare(tmp_path / "source", tmp_path / "out", view="whole", keep="frames")
    assert set(first.stage_seconds) == {"decoding", "choosing the view", "cutting and encoding frames"}
    assert 0 < sum(first.stage_seconds.values()) < first.seconds
    again = signreel.prepare(tmp_path / "source", tmp_path / "out", view="whole", keep="frames")
    assert "spent on" not in str(again)


def test_time_in_an_inner_activity_is_not_the_outer_ones(monkeypatch):
    monkeypatch.setattr(machine, "time", SimpleNamespace(perf_counter=iter([0, 1, 4, 9]).__next__))
    stopwatch = machine.Stopwatch()
    with stopwatch.timing("motion"), stopwatch.timing("decoding"):
        pass
    assert stopwatch.seconds == {"motion": 6, "decoding": 3}
