import io
import json
import zipfile

import numpy as np
import pytest
from builders import TINY, write_corpus

import signreel

pytestmark = pytest.mark.stack

IDS = ["a.b.mp4", "talk:1.5-2", "x/../y", "Zoë", "zoë", "plain", ".hidden"]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Only its last clip has a signer and a span, which Hugging Face meets after it has chosen the types."""
    folder = tmp_path_factory.mktemp("webdataset")
    rows = [{"id": each, "path": f"{n}.mp4", "label": "é", "split": "train"} for n, each in enumerate(IDS)]
    rows[-1] |= {"signer": "amy", "start": 0.04, "end": 0.12, "age": 9}
    table = write_corpus(folder, [*rows, {"id": "held", "path": "held.mp4", "split": "dev"}])
    signreel.prepare(table, folder / "set", **TINY | {"keep": "frames,motion,landmarks,crops"})
    signreel.export(folder / "set", folder / "tars", format="webdataset")
    return signreel.load(folder / "set"), folder / "tars"


def files_in(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return list(map(archive.read, archive.namelist()))


def check(sample, clips):
    clip = clips[sample["json"]["id"]]
    assert files_in(sample["frames.zip"]) == clip.encoded_frames
    assert files_in(sample["crops.face.zip"]) == clip.crops["face"].encoded_frames
    assert (sample["json"]["label"], sample["json"]["signer"]) == (clip.label, clip.signer or "")
    assert (json.loads(sample["json"]["doubts"]), json.loads(sample["json"]["extra"])) == (clip.doubts, clip.extra)
    np.testing.assert_array_equal(sample["npz"]["landmarks.body"], clip.landmarks.body)
    np.testing.assert_array_equal(sample["npz"]["prior"], clip.prior.astype(np.float16))
    return clip.id


def test_webdataset_reads_it(exported):
    import webdataset

    clips, folder = exported
    samples = webdataset.WebDataset(str(folder / "train-00000.tar"), shardshuffle=False).decode()
    assert [check(sample, clips) for sample in samples] == IDS
    assert signreel.verify(folder).clips == 8


def test_hugging_face_reads_it(exported, tmp_path):
    import datasets

    clips, folder = exported
    loaded = datasets.load_dataset("webdataset", data_dir=str(folder), cache_dir=str(tmp_path))
    assert {split: [check(sample, clips) for sample in its] for split, its in loaded.items()} == {
        "train": IDS,
        "validation": ["held"],
    }


def test_a_rerun_writes_only_the_files_that_it_lacks(exported):
    clips, folder = exported
    content = (folder / "dev-00000.tar").read_bytes()
    stamp = (folder / "train-00000.tar").stat().st_mtime_ns
    (folder / "dev-00000.tar").write_bytes(b"damaged")
    signreel.export(clips.folder, folder, format="webdataset")
    assert ((folder / "dev-00000.tar").read_bytes(), (folder / "train-00000.tar").stat().st_mtime_ns) == (
        content,
        stamp,
    )
