"""The PyTorch datasets' columns, choice of frames and classes; and H.264 sets in other libraries."""

import io

import av
import numpy as np
import pytest
from builders import TINY
from column_sets import short_signing
from corpora import write_text
from numbered import number_in, write_numbered

import signreel

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def signs(tmp_path_factory):
    root = tmp_path_factory.mktemp("signs")
    rows = [("yes", "train", 40), ("no", "train", 3), ("", "train", 9), ("yes", "test", 20), ("maybe", "test", 9)]
    for number, (*_, frames) in enumerate(rows):
        write_numbered(root / f"{number}.mp4", range(frames))
    lines = [f"{number}.mp4,{label},{split}" for number, (label, split, _) in enumerate(rows)]
    table = write_text(root / "t.csv", "path,label,split", *lines, "gone.mp4,lost,train")
    signreel.prepare(table, root / "out", **{**TINY, "size": 256}, image_format="h264")
    return root / "out"


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    out = tmp_path_factory.mktemp("everything")
    signreel.prepare(short_signing(tmp_path_factory), out, keep="frames,motion,landmarks,crops", image_format="h264")
    return out


def numbers(frames):
    return [number_in(frame.numpy()) for frame in frames]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_classifier_needs_no_glue(signs, workers):
    from torch.utils.data import DataLoader

    from signreel.training import ClipDataset

    train, test = (
        ClipDataset(signs, name, columns=["frames", "class_index"], num_frames=4) for name in ("train", "test")
    )
    assert train.classes == test.classes == ["lost", "maybe", "no", "yes"]
    (batch,) = DataLoader(train, batch_size=3, num_workers=workers)
    assert batch["class_index"].tolist() == [3, 2, -100]
    assert list(map(numbers, batch["frames"])) == [[0, 13, 26, 39], [0, 1, 1, 2], [0, 3, 5, 8]]
    assert ClipDataset(signs, "test", classes=["yes", "maybe"])[1]["class_index"] == 1
    with pytest.raises(ValueError, match="classes lacks 'maybe'"):
        ClipDataset(signs, "test", classes=["yes"])
    with pytest.raises(ValueError, match="no column 'prior'"):
        ClipDataset(signs, columns=["prior"])


def test_windows_and_strides(signs):
    import torch

    from signreel.training import ClipDataset, ClipStream

    torch.manual_seed(0)
    windows = ClipDataset(signs, "train", window=4, stride=12)
    assert {tuple(numbers(windows[0]["frames"])) for _ in range(40)} == {tuple(range(at, 40, 12)) for at in range(4)}
    assert numbers(windows[2]["frames"]) == [0, 8, 8, 8]
    strided = ClipDataset(signs, "train", stride=4)
    assert strided.lengths.tolist() == [len(item["frames"]) for item in strided] == [10, 1, 3]
    stream = ClipStream(signs, window=2, columns=[], shuffle=False)

    def starts(epoch, workers=0):
        stream.set_epoch(epoch)
        loader = torch.utils.data.DataLoader(stream, batch_size=None, num_workers=workers)
        return [int(item["frame_indices"][0]) for item in loader]

    assert starts(0) == starts(0, workers=2) != starts(1)


@pytest.mark.parametrize("transform", [None, lambda item: {**item, "frames": item["frames"].flip(0)}])
def test_a_batch_from_a_worker_is_that_of_its_items(signs, transform):
    import torch

    from signreel.training import ClipDataset, collate

    dataset = ClipDataset([signs], transform=transform)
    batches = list(
        torch.utils.data.DataLoader(dataset, batch_sampler=[[1, 0, 3], [4, 2]], collate_fn=collate, num_workers=1)
    )
    for batch, positions in zip(batches, ([1, 0, 3], [4, 2]), strict=True):
        expected = collate([dataset[at] for at in positions])
        assert (type(batch), batch["id"]) == (dict, expected["id"])
        assert torch.equal(batch["frames"], expected["frames"])


def test_every_part_has_the_same_frames(everything):
    from signreel.training import ClipDataset

    item = ClipDataset(everything, window=5, stride=3)[1]
    clip = signreel.load(everything)[1]
    chosen = item["frame_indices"].numpy()
    hand = clip.crops["right_hand"]
    for ours, whole in (
        (item["frames"], clip.frames),
        (item["prior"], clip.prior),
        (item["landmarks"]["right_hand"], clip.landmarks.right_hand),
        (item["landmarks"]["confidence"]["body"], clip.landmarks.confidence["body"]),
        (item["crops"]["right_hand"]["frames"], hand.frames),
        (item["crops"]["right_hand"]["boxes"], hand.boxes),
    ):
        np.testing.assert_array_equal(ours, whole[chosen])


@pytest.mark.parametrize("column", ["prior", "motion", "landmarks", "crops", "times"])
def test_a_batch_of_any_one_part_has_its_lengths(everything, column):
    from signreel.training import ClipDataset, collate

    dataset = ClipDataset(everything, columns=column, stride=2, transform=lambda item: {**item, "points": 7})
    assert collate([dataset[0], dataset[1]])["lengths"].tolist() == dataset.lengths[:2].tolist()


def test_hugging_face_and_tfds_give_the_mp4s(everything, tmp_path):
    import datasets
    import tensorflow_datasets as tfds

    (clip,) = signreel.load(everything, "dev")
    rows = datasets.load_dataset(str(everything), cache_dir=str(tmp_path / "cache"))["dev"]
    assert (type(rows.features["frames"]), type(rows.features["crops"]["face"]["frames"])) == (datasets.Video,) * 2
    (row,) = rows.select_columns("frames").cast_column("frames", datasets.Video(decode=False))
    assert [row["frames"]["bytes"]] == clip.encoded_frames
    signreel.export(everything, tmp_path / "records")
    (example,) = tfds.builder_from_directory(str(tmp_path / "records")).as_dataset(split="dev")
    assert [example["frames"].numpy()] == clip.encoded_frames
    assert [example["crops"]["face"]["frames"].numpy()] == clip.crops["face"].encoded_frames
    with av.open(io.BytesIO(example["motion"]["maps"].numpy())) as maps:
        assert len(list(maps.decode())) == len(example["prior"]) == clip.num_frames
