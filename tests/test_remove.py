import shutil
from functools import partial

import numpy as np
import pytest
from builders import moving_patch, shards_of, touch, write_frames, write_video
from corpora import scene_folder, write_text

import signreel
from signreel.errors import UsageError
from signreel.pipeline.verify import VerificationFailed
from signreel.sets.removals import Removals

ROWS = ["a.mp4,amy,train", "zelda1.mp4,zelda,train", "b.mp4,bo,train", "zelda2.mp4,zelda,dev", "zelda3.mp4,zelda,train"]

prepare = partial(signreel.prepare, workers=1)  # a second worker would only load the models again


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    root = tmp_path_factory.mktemp("prepared")
    for number, name in enumerate(("a", "zelda1", "b", "zelda2")):
        write_video(root / f"source/{name}.mp4", moving_patch(3, start=(10 * number, 30)))
    touch(root, "source/zelda3.mp4")
    write_text(root / "source/clips.csv", "path,signer,split", *ROWS)
    prepare(root / "source/clips.csv", root / "out", view="native", shard_clips=2)
    return root


@pytest.fixture
def root(prepared, tmp_path):
    return shutil.copytree(prepared, tmp_path / "root")


def traces(folder, needle):
    return [path.name for path in folder.rglob("*") if path.is_file() and needle in path.read_bytes()]


def test_nothing_of_the_signer_is_left(root):
    frame = signreel.load(root / "out")["zelda1"].encoded_frames[0]
    removed = signreel.remove(root / "out", signer="zelda")
    assert (removed.clips, removed.remaining) == (2, 2)
    assert traces(root / "out", b"zelda") == traces(root / "out", frame) == []
    counts = signreel.load(root / "out").manifest.counts
    assert (counts.planned, counts.rejected, list(counts.splits)) == (2, 0, ["train"])
    assert signreel.verify(root / "out").clips == 2
    assert signreel.remove(root / "out", signer="zelda").clips == 0


def test_reruns_keep_them_out_at_no_cost(root):
    signreel.remove(root / "out", signer="zelda")
    before = shards_of(root / "out")
    write_text(root / "source/clips.csv", "path,signer,split,start", *ROWS, "a.mp4,zelda,train,0.04")
    assert prepare(root / "source/clips.csv", root / "out", view="native").kept_clips == 2
    assert shards_of(root / "out") == before
    prepare(root / "source", root / "out", overwrite=True)
    assert signreel.load(root / "out").ids == ["a", "b"]


def test_by_id_in_a_set_that_has_no_receipts(root):
    shutil.rmtree(root / "out/.signreel")
    (root / "ids.txt").write_bytes(b"\xef\xbb\xbfa\r\n\r\nzelda2\r\n")
    signreel.remove(root / "out", ids=root / "ids.txt")
    assert signreel.load(root / "out").ids == ["zelda1", "b"]
    assert signreel.verify(root / "out").clips == 2


def test_a_mistyped_name_removes_nothing(root):
    with pytest.raises(UsageError, match="no signer 'Zelds'; it has 'amy', 'bo', 'zelda'"):
        signreel.remove(root / "out", signer=["amy", "Zelds"])
    with pytest.raises(UsageError, match="no clip with the id 'c'"):
        signreel.remove(root / "out", ids=write_text(root / "ids.txt", "a", "c"))
    assert len(signreel.load(root / "out")) == 4


def test_a_derived_set_goes_stale_until_it_is_made_again(root):
    prepare(root / "out", root / "derived")
    assert signreel.verify(root / "derived").stale == []
    signreel.remove(root / "out", signer="zelda")
    with pytest.raises(VerificationFailed, match="stale: it was made from"):
        signreel.verify(root / "derived")
    prepare(root / "out", root / "derived")
    assert signreel.verify(root / "derived").clips == 2
    assert traces(root / "derived", b"zelda") == []


def test_the_out_of_scenes_stands_for_every_variant_and_the_list(root):
    for name in ("a", "zelda1", "b", "zelda2"):
        write_frames(root / "masks" / name, np.full((3, 120, 160), 255, np.uint8))
    call = {"backgrounds": scene_folder(root / "backgrounds"), "masks": root / "masks", "variants": 2, "workers": 1}
    signreel.scenes(root / "source/clips.csv", root / "swapped", **call)
    assert "other variants still have them" in str(signreel.remove(root / "swapped/variant-1", signer="bo"))
    removed = signreel.remove(root / "swapped", signer="zelda")
    assert (removed.clips, removed.remaining, traces(root / "swapped", b"zelda")) == (3, 1, [])
    listed = (root / "swapped/list.json").read_text()
    again = signreel.scenes(root / "source/clips.csv", root / "swapped", **call)
    assert [(made.kept_clips, made.new_frames) for made in again.variants.values()] == [(1, 0), (1, 0)]
    assert (root / "swapped/list.json").read_text() == listed


def test_an_id_is_removed_and_kept_out_however_its_accents_are_written(tmp_path):
    for name in ("a", "caf\u00e9", "zoe\u0308"):
        write_video(tmp_path / f"source/{name}.mp4", moving_patch(3))
    prepare(tmp_path / "source", tmp_path / "out", view="native")
    assert signreel.remove(tmp_path / "out", ids=write_text(tmp_path / "ids.txt", "cafe\u0301")).clips == 1
    earlier = Removals.read(str(tmp_path / "out"))
    (earlier | Removals.of(ids=["zoe\u0308"])).save(str(tmp_path / "out"))  # as 0.3.0 wrote it
    prepare(tmp_path / "source", tmp_path / "out", view="native")
    assert list(signreel.load(tmp_path / "out").ids) == ["a"]
