"""A user's per-frame columns and records in PyTorch, Hugging Face and TFDS."""

from pathlib import Path

import pytest
from column_sets import FRAMES, annotated_set, glosses_of

import signreel

pytestmark = pytest.mark.stack

OWN_NAMES = Path(__file__).parents[1] / "released_sets/own-names-0.4.0"
SAMPLINGS = [{"num_frames": 4}, {"num_frames": 1}, {"window": 3}, {"window": 3, "stride": 2}, {"stride": 4}]


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    return annotated_set(tmp_path_factory)


@pytest.fixture(scope="module")
def without_frames(annotated, tmp_path_factory):
    out = tmp_path_factory.mktemp("without_frames")
    signreel.curate(annotated, out, keep="places,names,blinks,whole,glosses,best")
    return out


def tfds_examples(folder, out):
    import tensorflow_datasets as tfds

    signreel.export(folder, out)
    dataset = tfds.builder_from_directory(str(out)).as_dataset(split="train")
    return {example["id"].decode(): example for example in dataset.as_numpy_iterator()}


@pytest.mark.parametrize("sampling", SAMPLINGS, ids=str)
@pytest.mark.parametrize("folder", ["annotated", "without_frames"])
def test_per_frame_columns_have_the_frames_of_the_pictures(request, folder, sampling):
    from signreel.training import ClipDataset, ClipStream

    path = request.getfixturevalue(folder)
    for item in (*ClipDataset(path, **sampling), *ClipStream(path, **sampling)):
        clip = signreel.load(path)[item["id"]]
        chosen = item["frame_indices"].tolist()
        assert item["places"][:, 0].tolist() == [blink["frame"] for blink in item["blinks"]] == chosen
        assert item["names"] == [f"frame {frame}" for frame in chosen]
        assert (len(item["whole"]), item["glosses"]) == (clip.num_frames, clip.glosses)
        assert ("frames" in item) == (folder == "annotated")
        if "frames" in item:
            assert item["frames"].tolist() == clip.frames[chosen].tolist()


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("transform", [None, lambda item: {**item, "places": item["places"] + 0}], ids=["", "changed"])
def test_a_batch_of_a_users_columns_is_padded_and_has_its_lengths(without_frames, transform, workers):
    from torch.utils.data import DataLoader

    from signreel.training import ClipDataset, collate

    dataset = ClipDataset(without_frames, stride=2, transform=transform)
    (batch,) = DataLoader(dataset, batch_size=3, collate_fn=collate, num_workers=workers)
    assert batch["lengths"].tolist() == dataset.lengths.tolist()
    assert batch["places"][batch["id"].index("held")].tolist() == [[0, 1], [2, 1], [4, 1], [0, 0], [0, 0]]
    assert batch["glosses"] == [glosses_of(FRAMES[clip_id]) for clip_id in batch["id"]]
    assert [best.text for best in batch["best"]] == batch["id"]
    assert "lengths" not in collate(list(ClipDataset(without_frames, columns="whole")))


def test_pytorchs_own_collate_takes_a_fixed_number_of_frames(annotated):
    from torch.utils.data import DataLoader

    from signreel.training import ClipDataset

    (batch,) = DataLoader(ClipDataset(annotated, columns=["frames", "places"], num_frames=4), batch_size=3)
    assert batch["places"].shape == (3, 4, 2)
    assert batch["places"][..., 0].tolist() == batch["frame_indices"].tolist()


def test_records_reach_hugging_face_and_tfds(annotated, tmp_path):
    import datasets

    rows = datasets.load_dataset(str(annotated), cache_dir=str(tmp_path / "cache"))["train"]
    assert {row["id"]: row["glosses"] for row in rows} == {name: glosses_of(count) for name, count in FRAMES.items()}
    examples = tfds_examples(annotated, tmp_path / "records")
    for clip_id, num_frames in FRAMES.items():
        example = examples[clip_id]
        glosses = glosses_of(num_frames)
        assert [text.decode() for text in example["glosses"]["text"]] == [gloss["text"] for gloss in glosses]
        for field in ("start", "end", "hands"):
            assert example["glosses"][field].tolist() == [gloss[field] for gloss in glosses]
        assert (example["best"]["text"].decode(), example["places"].shape) == (clip_id, (num_frames, 2))


def test_columns_of_0_4_0_with_signreels_names_stay_whole(tmp_path):
    from signreel.training import ClipDataset, collate

    item = ClipDataset(OWN_NAMES, num_frames=2)[0]
    assert (item["original"].tolist(), item["annotations"], item["to_arrow"]) == ([[3, 0.5]], ["a", "ü"], 3)
    assert collate(list(ClipDataset(OWN_NAMES, columns="points")))["points"].tolist() == [1.5, 1.5]
    assert tfds_examples(OWN_NAMES, tmp_path)["a"]["original"].tolist() == [[3, 0.5]]
