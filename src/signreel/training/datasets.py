"""A map-style dataset and a streaming one. Both give the same items."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from torch.utils.data import Dataset, IterableDataset, default_convert, get_worker_info

from signreel import storage
from signreel.sets.loading import load
from signreel.training.batching import EpochOrder, bucketed, collate, spread_over

Item = dict[str, Any]

_SHARDS_MIXED = 16


class ClipDataset(Dataset[Item]):
    """Items have `id`, `label`, `signer`, `frames` (T, H, W, 3) uint8 and `prior` (T, h, w) float32.

    A set made by `scenes` gives `mask` (T, H, W) uint8 in place of `prior`. What a set does not keep, its items lack.
    `landmarks` and `crops` are dicts of tensors, with the names that a Clip's have.
    They also have each of the user's own columns: numbers and arrays as tensors, and text as it is.
    """

    def __init__(
        self, path: storage.PathLike, split: str | None = None, *, transform: Callable[[Item], Item] | None = None
    ) -> None:
        self.clips, self._transform = load(path, split), transform

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each clip's number of frames."""
        return np.array([row["num_frames"] for row in self.clips.columns("num_frames")])

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> Item:
        clip = self.clips[index]
        crops = {
            part: {"frames": c.frames, "boxes": c.boxes, "found": c.found} for part, c in (clip.crops or {}).items()
        }
        parts = {"frames": clip.frames, "prior": clip.prior, "mask": clip.mask, "crops": crops or None}
        parts["landmarks"] = vars(clip.landmarks) if clip.landmarks else None
        for name, column in self.clips.own_columns.items():
            parts[name] = clip[name] if column.dtype == "string" else np.asarray(clip[name], column.dtype)
        kept = {name: default_convert(value) for name, value in parts.items() if value is not None}
        item = {"id": clip.id, "label": clip.label, "signer": clip.signer, **kept}
        return self._transform(item) if self._transform else item


class ClipStream(EpochOrder, IterableDataset[Item]):
    """For object stores: each rank works through its own shards, a few at a time.

    It gives clips, or with `max_frames` collated batches. Under `DataLoader(stream, batch_size=None)` their order
    is the same for any number of workers.
    """

    def __init__(
        self,
        path: storage.PathLike,
        split: str | None = None,
        *,
        max_frames: int | None = None,
        transform: Callable[[Item], Item] | None = None,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        super().__init__(shuffle=shuffle, seed=seed, rank=rank, world_size=world_size)
        self._dataset, self._max_frames = ClipDataset(path, split, transform=transform), max_frames
        self._lengths = self._dataset.lengths if max_frames else np.empty(0)

    def _parts(self, rng: np.random.Generator | None) -> list[np.ndarray]:
        """For each rank, the positions of its clips."""
        sizes = [shard.clips for shard in self._dataset.clips.shards]
        shards = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        if rng:
            shards = [rng.permutation(shards[index]) for index in rng.permutation(len(shards))]
        parts = np.array_split(np.concatenate(shards), self.world_size)
        if rng:
            window = _SHARDS_MIXED * max(sizes)
            for part in parts:
                for at in range(0, len(part), window):
                    rng.shuffle(part[at : at + window])
        return parts

    def _steps(self) -> list[list[int]]:
        rng = self._generator()
        parts = self._parts(rng)
        if not self._max_frames:
            return parts[self.rank][self._start :, None].tolist()
        batches = [bucketed(part, self._lengths, self._max_frames, rng) for part in parts]
        return spread_over(batches[self.rank], max(map(len, batches)))[self._start :]

    def __len__(self) -> int:
        return len(self._steps())

    def __iter__(self) -> Iterator[Item]:
        worker = get_worker_info()
        for step in self._steps()[worker.id :: worker.num_workers] if worker else self._steps():
            items = [self._dataset[position] for position in step]
            yield collate(items) if self._max_frames else items[0]
