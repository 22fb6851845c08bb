import copy
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from builders import moving_patch, write_video
from hypothesis import given
from hypothesis import strategies as st

import signreel
from signreel.errors import SignreelError

pytestmark = pytest.mark.stack


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """23 clips of 1 to 9 frames and two shapes, in five shards."""
    root = tmp_path_factory.mktemp("torch")
    for number in range(23):
        write_video(root / f"source/{number}.mp4", moving_patch(1 + number * 5 % 9, (160, 120 - 40 * (number % 2))))
    signreel.prepare(root / "source", root / "out", view="whole", size=32, shard_clips=5)
    return root / "out"


@pytest.mark.parametrize("workers", [0, 1])
def test_a_batch_is_its_clips_padded_with_zeros(folder, workers):
    from torch.utils.data import DataLoader

    from signreel.training import ClipDataset, collate

    batch = next(iter(DataLoader(ClipDataset(folder), batch_size=3, collate_fn=collate, num_workers=workers)))
    assert (batch["id"], batch["lengths"].tolist()) == (["0", "1", "2"], [1, 6, 2])
    assert batch["sizes"].tolist() == [[24, 32], [16, 32], [24, 32]]
    for index, clip in enumerate(signreel.load(folder)[:3]):
        for name in ("frames", "prior"):
            padded = batch[name][index].numpy()
            values = getattr(clip, name)
            np.testing.assert_array_equal(
                padded, np.pad(values, [(0, n) for n in np.subtract(padded.shape, values.shape)])
            )


def test_items_without_frames_are_collated_with_columns_of_any_rank():
    import torch

    from signreel.training import collate

    items = [
        {"prior": torch.ones(n, 2, 2), "score": torch.tensor(n / 4), "peaks": torch.arange(n - 1), "tags": ["a"] * n}
        for n in (1, 3)
    ]
    batch = collate(items)
    assert not {"frames", "sizes"} & batch.keys()
    assert [batch[name].tolist() for name in ("lengths", "score", "peaks")] == [[1, 3], [0.25, 0.75], [[0, 0], [0, 1]]]
    assert batch["tags"] == [["a"], ["a"] * 3]
    assert "lengths" not in collate([{"score": item["score"]} for item in items])


@given(lengths=st.lists(st.integers(1, 60), max_size=80), budget=st.integers(1, 200), ranks=st.integers(1, 5))
def test_ranks_share_every_clip_once_in_equal_steps_within_the_budget(lengths, budget, ranks):
    from signreel.training import FrameBudgetSampler

    shares = [list(FrameBudgetSampler(lengths, budget, rank=rank, world_size=ranks)) for rank in range(ranks)]
    batches = [batch for share in shares for batch in share]
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    assert len(set(map(len, shares))) == 1
    assert all(len(batch) <= 1 or len(batch) * max(lengths[index] for index in batch) <= budget for batch in batches)


def test_buckets_waste_little_on_padding():
    from signreel.training import FrameBudgetSampler

    lengths = np.random.default_rng(0).integers(10, 300, 3000)
    assert sum(len(batch) * lengths[batch].max() for batch in FrameBudgetSampler(lengths, 2000)) < 1.05 * lengths.sum()


def test_the_sampler_is_seeded_and_resumes():
    from signreel.training import FrameBudgetSampler

    def order(seed, epoch, start=0):
        sampler = FrameBudgetSampler(range(1, 40), 60, seed=seed)
        sampler.set_epoch(epoch, start)
        assert len(sampler) == len(list(sampler))
        return list(sampler)

    assert order(1, 2)[5:] == order(1, 2, start=5)
    assert order(1, 3) != order(1, 2) != order(2, 2)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("max_frames", [None, 16])
def test_the_stream_has_one_order_for_any_workers_and_resumes(folder, max_frames):
    from torch.utils.data import DataLoader

    from signreel.training import ClipStream

    def order(workers, start=0, rank=0, **options):
        stream = ClipStream(folder, max_frames=max_frames, rank=rank, world_size=3)
        stream.set_epoch(4, start)
        return [item["id"] for item in DataLoader(stream, batch_size=None, num_workers=workers, **options)]

    assert order(0) == order(3)
    assert order(0)[2:] == order(2, start=2, multiprocessing_context="spawn")
    given_out = np.concatenate([np.ravel(item) for rank in range(3) for item in order(0, rank=rank)])
    assert sorted(given_out) == sorted(signreel.load(folder).ids)


@pytest.mark.parametrize("context", ["fork", "spawn"])
@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))], ids=["copy", "pickle"]
)
def test_persistent_workers_follow_the_epoch_of_a_cloned_stream(folder, clone, context):
    from torch.utils.data import DataLoader

    from signreel.training import ClipStream

    original = ClipStream(folder)
    stream = clone(original)
    loader = DataLoader(stream, None, num_workers=1, persistent_workers=True, multiprocessing_context=context)
    for epoch in range(2):
        stream.set_epoch(epoch)
        assert [item["id"] for item in loader] == [item["id"] for item in stream]
    assert [item["id"] for item in original] != [item["id"] for item in stream]


def test_loaders_say_that_their_set_has_changed(folder, tmp_path):
    import torch

    from signreel.training import ClipDataset, ClipStream
    from signreel.training.context import DistributedContext
    from signreel.training.loader import ExampleDataset, InputSpec
    from signreel.training.splits import examples_in

    out = shutil.copytree(folder, tmp_path / "out")
    gpu = DistributedContext(torch.device("cuda"), None)
    dataset = ClipDataset(out)
    stream = ClipStream(out)
    many = ExampleDataset(examples_in([dataset.clips]), InputSpec(4000))  # so it takes workers
    signreel.prepare(folder.parent / "source", out, view="whole", size=48, overwrite=True)
    for loader in (dataset, stream, many.loader(gpu, many.sampler(gpu, 1))):
        with pytest.raises(SignreelError, match=r"^the set \S+ has changed since it was opened"):
            next(iter(loader))


def test_two_gloo_processes_see_every_clip_once_per_epoch(folder, tmp_path):
    command = [sys.executable, Path(__file__).with_name("two_ranks.py"), folder, tmp_path / "rendezvous"]
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE, text=True, env=env) for rank in "01"]
    first, second = (json.loads(rank.communicate(timeout=300)[0].splitlines()[-1]) for rank in ranks)
    for epoch in ("map 0", "map 1", "stream 0", "stream 1"):
        assert sorted(first[epoch] + second[epoch]) == sorted(signreel.load(folder).ids)
    assert first["map 0"] != first["map 1"]
    assert first["stream 0"] != first["stream 1"]
