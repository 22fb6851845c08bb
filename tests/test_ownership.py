"""signreel deletes and overwrites only what it recorded as its own, and replaces no set that is another's."""

import json
import shutil

import pytest
from builders import TINY, column_of, hub_copy, moving_patch, write_corpus, write_frames
from corpora import write_text

import signreel
from signreel.errors import SignreelError, UsageError

ROWS = [{"id": name, "path": f"{name}.mp4", "signer": name, "label": "go"} for name in ("amy", "bo", "cy")]
OWN_FILES = [
    "annotations/manual/train.corpus.csv",
    "features/fullFrame-210x260px/train/amy/1/amy.avi_pid0_fn000000-0.png",
    "webdataset/mine-000000.tar",
    "webdataset/export.json",
    "pose/amy.pose",
    "pose/export.json",
    "signreel-mine.tfrecord-00000-of-00001",
    "dataset_info.json",
    "export.json",
    "data/mine-0123456789abcdef.parquet",
]


def add_files(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


def files_in(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".signreel" not in path.parts)
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def unchanged(folder, names):
    return all(files_in(folder).get(name) == b"mine" for name in names)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root = tmp_path_factory.mktemp("made")
    signreel.prepare(write_corpus(root / "src", ROWS), root / "set", shard_clips=1, **TINY)
    return root


@pytest.fixture
def root(made, tmp_path):
    return shutil.copytree(made, tmp_path / "lab")


def test_a_users_files_are_not_taken_for_an_export(root):
    out = root / "set"
    add_files(out, OWN_FILES)
    names = {name for name in files_in(out) if not name.startswith("data/train")}
    signreel.prepare(root / "src/clips.csv", out, **TINY)
    signreel.remove(out, signer="bo")
    assert unchanged(out, OWN_FILES)
    assert {name for name in files_in(out) if not name.startswith("data/train")} == names | {"removed.json"}
    assert signreel.verify(out).clips == 2


@pytest.mark.parametrize("is_apart", [False, True])
def test_an_export_leaves_a_users_files_among_its_own(root, is_apart):
    target = root / ("tars" if is_apart else "set")
    folder = target if is_apart else target / "webdataset"
    mine = ["mine-000000.tar", "train-00007.tar"]
    signreel.export(root / "set", target, format="webdataset")
    add_files(folder, mine)
    signreel.remove(root / "set", signer="bo")
    signreel.export(root / "set", target, format="webdataset")
    assert sorted(files_in(folder)) == ["export.json", mine[0], "train-00000.tar", "train-00001.tar", mine[1]]
    assert unchanged(folder, mine)


@pytest.mark.parametrize("name", ["webdataset/train-00001.tar", "webdataset/export.json"])
def test_an_export_overwrites_no_file_of_a_users(root, name):
    out = root / "set"
    add_files(out, [name])
    before = files_in(out)
    with pytest.raises(UsageError, match=f"would overwrite '{name.partition('/')[2]}'.*move or delete"):
        signreel.prepare(root / "src/clips.csv", out, format="webdataset", overwrite=True, **TINY)
    assert files_in(out) == before


def test_a_record_that_names_a_file_elsewhere_deletes_nothing(root):
    out = root / "set"
    signreel.export(out, out, format="webdataset")
    record = json.loads((out / "webdataset/export.json").read_text())
    record["sha256"]["../../src/amy.mp4"] = ""
    (out / "webdataset/export.json").write_text(json.dumps(record))
    with pytest.raises(SignreelError, match="is not a file of the export"):
        signreel.remove(out, signer="bo")
    assert (root / "src/amy.mp4").exists()


def test_phoenixs_layout_is_refreshed_only_where_signreel_wrote_it(root):
    write_frames(root / "scenes/any", moving_patch(1))
    for row in ROWS:
        write_frames(root / "masks" / row["id"], moving_patch(3))
    call = {"backgrounds": root / "scenes", "masks": root / "masks", "workers": 1}
    signreel.scenes(root / "src/clips.csv", root / "swapped", layout="frames", **call)
    frames = "features/fullFrame-210x260px/train"
    mine = ["annotations/manual/dev.corpus.csv", f"{frames}/bo/flow.npy", f"{frames}/other/1/images0001.png"]
    copy = hub_copy(root / "swapped/variant-1", root / "copy")
    add_files(copy, mine)
    signreel.remove(copy, signer="bo")
    assert unchanged(copy, mine)
    assert [name for name in files_in(copy) if "/bo/" in name] == [mine[1]]
    assert "bo" not in (copy / "annotations/manual/train.corpus.csv").read_text()
    for name in ("features", "annotations"):
        shutil.rmtree(root / "swapped/variant-1" / name)
    out = root / "swapped/variant-1"
    add_files(out, OWN_FILES[:2])
    signreel.remove(out, signer="bo")
    assert unchanged(out, OWN_FILES[:2])
    assert not (out / frames / "cy").exists()


@pytest.mark.parametrize("options", [{}, {"prune": True}, {"dry_run": True}])
def test_a_merge_whose_out_was_forgotten_replaces_nothing(root, options):
    signreel.prepare(write_corpus(root / "other", ROWS), root / "second", **TINY)
    signreel.curate(root / "second", root / "third")
    for name in ("second", "third"):
        before = files_in(root / name)
        with pytest.raises(UsageError, match=r"the last folder is OUT.*add a new OUT after it"):
            signreel.curate(root / "set", root / name, **options)
        assert files_in(root / name) == before


def test_a_set_is_replaced_by_its_copy_or_its_source_only_on_request(root):
    signreel.curate(root / "set", root / "fixed", table=write_text(root / "fix.csv", "id,label", "amy,stop"))
    with pytest.raises(UsageError, match="the last folder is OUT"):
        signreel.curate(root / "fixed", root / "set")
    with pytest.raises(UsageError, match="was made from 'set'; name another OUT"):
        signreel.prepare(root / "src/clips.csv", root / "fixed", **TINY)
    assert column_of(root / "fixed", "label")["amy"] == "stop"
    signreel.curate(root / "set", root / "fixed", overwrite=True)
    assert column_of(root / "fixed", "label")["amy"] == "go"


def test_another_take_in_the_same_folder_replaces_a_set_only_on_request(root):
    table = write_corpus(root / "src", [row | {"path": f"again/{row['path']}"} for row in ROWS])
    with pytest.raises(UsageError, match="was made from other files"):
        signreel.prepare(table, root / "set", **TINY)
    assert signreel.prepare(table, root / "set", overwrite=True, **TINY).kept_clips == 0
