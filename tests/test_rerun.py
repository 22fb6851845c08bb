import shutil
from functools import partial

import pytest
from builders import moving_patch, shards_of, touch, write_video

import signreel
from signreel.errors import SignreelError, UsageError

prepare = partial(signreel.prepare, workers=1)  # a second worker would only load the models again


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    root = tmp_path_factory.mktemp("first")
    for name in "abcd":
        write_video(root / f"source/{name}.mp4", moving_patch(3))
    prepare(root / "source", root / "out", shard_clips=2)
    return root


@pytest.fixture
def source(first_run, tmp_path):
    return shutil.copytree(first_run / "source", tmp_path / "source")


@pytest.fixture
def out(first_run, tmp_path):
    return shutil.copytree(first_run / "out", tmp_path / "out")


def test_only_new_and_changed_clips_cost_work(source, out):
    before = shards_of(out)
    write_video(source / "aa.mp4", moving_patch(4))
    write_video(source / "d.mp4", moving_patch(5))
    summary = prepare(source, out)
    assert (summary.kept_clips, summary.new_frames) == (3, 9)
    assert len(before.items() & shards_of(out).items()) == 1
    assert len(shards_of(out)) == 2
    assert {clip.id: clip.num_frames for clip in signreel.load(out)} == {"a": 3, "aa": 4, "b": 3, "c": 3, "d": 5}


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: path.write_bytes(b"PAR1"),
        lambda path: path.write_bytes(path.read_bytes()[::-1]),
    ],
)
def test_a_lost_shard_is_made_again(source, out, damage):
    damage(next((out / "data").iterdir()))
    assert prepare(source, out, shard_clips=2).kept_clips == 2
    assert [clip.id for clip in signreel.load(out)] == list("abcd")


@pytest.mark.parametrize("loss", [lambda path: path.unlink(), lambda path: path.write_bytes(b"spoilt")])
def test_written_clips_are_dropped_only_on_request(source, out, loss):
    loss(source / "d.mp4")
    with pytest.raises(UsageError, match=r"holds 1 clip .*\('d'\); pass --prune"):
        prepare(source, out)
    assert signreel.load(out)["d"].num_frames == 3
    prepare(source, out, prune=True)
    assert signreel.load(out).ids == list("abc")


def test_other_settings_replace_a_set_only_on_request(source, out):
    touch(out, "notes.txt", "data/mine.parquet")
    with pytest.raises(UsageError, match="made with size 224, not 64"):
        prepare(source, out, size=64)
    prepare(source, out, size=64, overwrite=True)
    assert signreel.load(out)[0].frames.shape == (3, 64, 64, 3)
    assert len(shards_of(out)) == 2
    assert (out / "notes.txt").exists()
    assert (out / "data/mine.parquet").exists()


def test_an_overwrite_neither_drops_clips_unasked_nor_replaces_a_set_with_a_failure(source, out):
    prepare(source, out)
    for name in "bcd":
        (source / f"{name}.mp4").write_bytes(b"spoilt")
    with pytest.raises(SignreelError, match=r"3 of 4 train clips were rejected.*left as it was"):
        prepare(source, out, size=64, overwrite=True)
    (source / "d.mp4").unlink()
    with pytest.raises(UsageError, match="pass --prune"):
        prepare(source, out, size=64, overwrite=True)
    assert signreel.verify(out).clips == 4


def test_other_files_with_the_same_ids_do_not_replace_a_set(source, out):
    source = source.rename(source.with_name("other"))
    for name in "abcd":
        write_video(source / f"{name}.mp4", moving_patch(2))
    with pytest.raises(UsageError, match="was made from other files"):
        prepare(source, out)
    assert prepare(source, out, overwrite=True).counts.frames == 8


def test_unfinished_work_is_not_thrown_away_for_other_settings(source, out):
    (out / "manifest.json").unlink()
    with pytest.raises(UsageError, match="made with size 224, not 64"):
        prepare(source, out, size=64)
    assert prepare(source, out).kept_clips == 4


def test_an_edited_card_is_kept(source, out):
    assert prepare(source, out).findings.notes == []
    edited = (out / "README.md").read_text().replace("tags:", "license: cc-by-4.0\ntags:")
    (out / "README.md").write_text(edited)
    (note,) = prepare(source, out).findings.notes
    assert (out / note.split()[-1]).read_text() == edited
