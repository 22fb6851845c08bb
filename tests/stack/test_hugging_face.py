import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from builders import moving_patch, write_video

import signreel

pytestmark = pytest.mark.stack


def test_load_dataset_gives_the_splits_with_images(demo, tmp_path):
    import datasets

    loaded = datasets.load_dataset(str(demo / "set"), cache_dir=str(tmp_path))
    assert {split: len(rows) for split, rows in loaded.items()} == {"train": 8, "dev": 2, "test": 2}
    row = loaded["dev"][1]
    clip = signreel.load(demo / "set", "dev")[1]
    assert (row["id"], row["label"], tuple(row["view_box"])) == (clip.id, clip.label, clip.view_box)
    np.testing.assert_array_equal([np.asarray(image) for image in row["frames"]], clip.frames)


def test_a_changed_set_of_the_same_name_is_not_served_from_the_cache(tmp_path):
    import datasets

    for name in ("a", "b"):
        write_video(tmp_path / f"{name}.mp4", moving_patch(2))
        signreel.prepare(tmp_path / f"{name}.mp4", tmp_path / name / "out", format="tfrecord")
        loaded = datasets.load_dataset(str(tmp_path / name / "out"), cache_dir=str(tmp_path / "cache"))
        assert [(row["id"], row["face_box"]) for row in loaded["train"]] == [(name, None)]


def test_croissant_is_valid_and_leads_to_the_clips(demo):
    import mlcroissant

    description = demo / "set/croissant.json"
    subprocess.run([Path(sys.executable).with_name("mlcroissant"), "validate", "--jsonld", description], check=True)
    records = {record["clips/id"].decode(): record for record in mlcroissant.Dataset(description).records("clips")}
    clips = signreel.load(demo / "set")
    assert sorted(records) == sorted(clips.ids)
    np.testing.assert_array_equal(
        [np.asarray(image) for image in records[clips[0].id]["clips/frames"]], clips[0].frames
    )


def test_a_set_with_swapped_backgrounds_loads_with_its_masks(swapped_set, tmp_path):
    import datasets

    (row,) = datasets.load_dataset(str(swapped_set), cache_dir=str(tmp_path))["train"]
    np.testing.assert_array_equal([np.asarray(image) for image in row["mask"]], signreel.load(swapped_set)[0].mask)
