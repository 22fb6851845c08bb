"""`normalize_landmarks` and `select_landmarks` on PyTorch's items and batches."""

import numpy as np
import pytest
import torch
from builders import run_python
from landmark_sets import row_of, write_set
from torch.utils.data import DataLoader

import signreel
from signreel.training import ClipDataset, collate
from signreel.vision.landmarks.points import PARTS, SUBSETS

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A set of clips of several lengths. One lacks a body in some frames, and one in all."""
    rng = np.random.default_rng(0)
    rows = []
    for length, bodiless in ((3, 0), (40, 7), (17, 0), (5, 5)):
        parts = {part: rng.uniform(0, 10 * length, (length, size, 3)) for part, size in PARTS.items()}
        parts["body"][:bodiless] = np.nan
        parts["left_hand"][1] = np.nan
        rows.append(row_of(str(length), "train", "a", "amy", parts))
    return write_set(tmp_path_factory.mktemp("set"), rows)


def ready(landmarks, subset="all"):
    return signreel.select_landmarks(signreel.normalize_landmarks(landmarks), subset)


def whole_batch(folder):
    return next(iter(DataLoader(ClipDataset(folder), batch_size=4, collate_fn=collate)))


@pytest.mark.parametrize("subset", SUBSETS)
def test_each_clip_of_a_batch_is_as_it_is_alone_and_its_padding_stays_zero(folder, subset):
    batch = whole_batch(folder)
    points = ready(batch["landmarks"], subset)
    assert (points.dtype, points.shape[:2]) == (torch.float32, (4, 40))
    for padded, clip, item in zip(points, signreel.load(folder), ClipDataset(folder), strict=True):
        alone = ready(item["landmarks"], subset)
        torch.testing.assert_close(padded[: clip.num_frames], alone, rtol=0, atol=0, equal_nan=True)
        assert (padded[clip.num_frames :] == 0).all()
        array = ready(clip.landmarks, subset)
        assert (type(array), array.dtype) == (np.ndarray, np.float32)
        np.testing.assert_allclose(alone, array, atol=1e-6)


def test_padding_is_not_found_and_the_batch_is_left_as_it_was(folder):
    batch = whole_batch(folder)
    normalised = signreel.normalize_landmarks(batch["landmarks"])
    assert normalised.found("body").sum(1).tolist() == [3, 33, 17, 0]
    first = {name: value[0] if torch.is_tensor(value) else value for name, value in batch["landmarks"].items()}
    torch.testing.assert_close(signreel.normalize_landmarks(first).face, normalised.face[0])
    torch.testing.assert_close(batch["landmarks"], whole_batch(folder)["landmarks"], equal_nan=True)


def test_the_default_collation_of_a_fixed_number_of_frames_works_too(folder):
    batch = next(iter(DataLoader(ClipDataset(folder, columns="landmarks", num_frames=8), batch_size=3)))
    shoulders = ready(batch["landmarks"], "arms")[:, :, 1:3, :2]
    torch.testing.assert_close(shoulders.nanmean((1, 2)), torch.zeros(3, 2))
    torch.testing.assert_close(shoulders.diff(dim=2).norm(dim=3).nanmean((1, 2)), torch.ones(3))


def test_tensors_stay_on_their_device(folder):
    """PyTorch's meta device stands in for a GPU: nothing on it can be copied to NumPy or read."""
    landmarks = whole_batch(folder)["landmarks"]
    moved = {name: value.to("meta") if torch.is_tensor(value) else value for name, value in landmarks.items()}
    assert ready(moved, "reduced").device.type == "meta"


def test_arrays_need_no_pytorch(folder):
    code = f"""
import sys, signreel
signreel.select_landmarks(signreel.normalize_landmarks(signreel.load({str(folder)!r})[0].landmarks))
print("torch" in sys.modules)
"""
    assert run_python(code) == "False\n"
