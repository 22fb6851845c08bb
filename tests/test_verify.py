import json
import shutil
from dataclasses import replace

import pytest
from builders import moving_patch, write_shard, write_video
from corpora import write_text

import signreel
from signreel.cli.main import main
from signreel.sets.manifest import read_manifest, write_manifest
from signreel.sets.shards import read_rows


@pytest.fixture
def out(demo, tmp_path):
    return shutil.copytree(demo / "set", tmp_path / "set")


def verdict(out, capsys):
    return main(["verify", str(out)]), capsys.readouterr().out


def test_a_sound_set(out, capsys):
    status, said = verdict(out, capsys)
    assert (status, said.partition(" lacks license, ")[0]) == (0, "intact: 12 clips\nnote: croissant.json")


def test_each_damaged_shard_is_named(out, capsys):
    gone = next(out.glob("data/dev-*"))
    flipped = next(out.glob("data/test-*"))
    gone.unlink()
    flipped.write_bytes(flipped.read_bytes().replace(b"JFIF", b"JFIX", 1))
    status, printed = verdict(out, capsys)
    assert status == 1
    assert f"{gone.name} is missing" in printed
    assert f"{flipped.name} does not have the hash" in printed


def test_a_frame_that_does_not_decode_is_named(out, capsys):
    manifest = read_manifest(str(out))
    rows = list(read_rows(str(out), manifest.shards[0]))
    rows[1]["frames"][3]["bytes"] = b"not a picture"
    shard = write_shard(str(out), manifest.shards[0].file, rows, signreel.load(out))
    write_manifest(str(out), replace(manifest, shards=[shard, *manifest.shards[1:]]))
    assert verdict(out, capsys) == (
        1,
        f"damaged: {shard.file}: the clip {rows[1]['id']!r} has an image that does not decode\n",
    )


def test_counts_are_checked(out, capsys):
    manifest = json.loads((out / "manifest.json").read_text())
    del manifest["shards"][-1]
    (out / "manifest.json").write_text(json.dumps(manifest))
    status, printed = verdict(out, capsys)
    assert (status, "counts 12 written clips, but there are 10" in printed) == (1, True)


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("{")])
def test_a_lost_manifest_is_damage(out, capsys, damage):
    damage(out / "manifest.json")
    assert main(["verify", str(out)]) == 1
    assert "manifest.json" in capsys.readouterr().err


def test_leaks_between_splits_are_reported(tmp_path):
    shutil.copy(write_video(tmp_path / "a.mp4", moving_patch(3)), tmp_path / "copy.mp4")
    write_video(tmp_path / "b.mp4", moving_patch(4))
    table = write_text(tmp_path / "t.csv", "path,split,signer", "a.mp4,train,amy", "b.mp4,dev,amy", "copy.mp4,test,bo")
    signreel.prepare(table, tmp_path / "out")
    assert signreel.verify(tmp_path / "out").leaks == [
        "'a' in train and 'copy' in test are identical clips",
        "the signer 'amy' is in train and dev",
    ]
