"""A clip's timed annotations reach PyTorch, Hugging Face and the exports, also where a clip has none."""

import json
import tarfile

import pytest
from builders import TINY, moving_patch, write_video
from elan_files import tier, write_eaf

import signreel

pytestmark = pytest.mark.stack

EXPECTED = [
    [
        {"tier": "text", "text": "Größe", "start": 0, "end": 0.2},
        {"tier": "gloss", "text": "BIG", "start": 0.1, "end": 0.3},
    ],
    [],
]


@pytest.fixture(scope="module")
def merged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("annotated")
    video = write_video(folder / "source/a.mp4", moving_patch(8))
    eaf = write_eaf(
        folder / "source/a.eaf", tier("text", ("a1", 0, 200, "Größe")), tier("gloss", ("a2", 100, 300, "BIG"))
    )
    signreel.prepare(eaf, folder / "with", tier="text", **TINY)
    signreel.prepare(video, folder / "without", **TINY)
    signreel.curate([folder / "with", folder / "without"], folder / "merged")
    return folder / "merged"


def test_pytorch(merged):
    from signreel.training import ClipDataset, collate

    assert collate(list(ClipDataset(merged, columns=["annotations"], num_frames=2)))["annotations"] == EXPECTED


def test_hugging_face(merged, tmp_path):
    import datasets

    rows = datasets.load_dataset(str(merged), cache_dir=str(tmp_path))["train"]
    assert [row["annotations"] for row in rows] == EXPECTED


def test_tfds(merged, tmp_path):
    import tensorflow_datasets as tfds

    signreel.export(merged, tmp_path)
    examples = tfds.builder_from_directory(str(tmp_path)).as_dataset(split="train").as_numpy_iterator()
    plain, annotated = sorted((example["annotations"] for example in examples), key=lambda found: len(found["end"]))
    assert [text.decode() for text in annotated["text"]] == ["Größe", "BIG"]
    assert (annotated["end"].tolist(), plain["end"].tolist()) == ([0.2, 0.3], [])


def test_webdataset(merged, tmp_path):
    signreel.export(merged, tmp_path, format="webdataset")
    with tarfile.open(next(tmp_path.glob("*.tar"))) as tar:
        first = next(json.load(tar.extractfile(member)) for member in tar if member.name.endswith(".json"))
    assert json.loads(first["annotations.text"]) == ["Größe", "BIG"]
