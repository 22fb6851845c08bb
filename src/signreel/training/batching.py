"""Batches of clips, filled by total frames, in an order that is seeded, resumable and shared out between ranks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import distributed
from torch.utils.data import Sampler, get_worker_info

from signreel.training.transfer import Batch

_BUCKET_CLIPS = 512  # sorted by length together: more would pad less, and mix less


def frame_slots(shapes: Sequence[tuple[int, ...]]) -> list[torch.Tensor]:
    """Room for each clip's frames. Where they are of one size, it is in a padded batch that `collate` need not copy."""
    if len(shapes) < 2 or len({shape[1:] for shape in shapes}) > 1:
        return [torch.from_numpy(np.empty(shape, np.uint8)) for shape in shapes]
    batch = torch.from_numpy(np.empty((len(shapes), *max(shapes)), np.uint8))
    for slot, shape in zip(batch, shapes, strict=True):
        slot[shape[0] :] = 0
    slots = [slot[: shape[0]] for slot, shape in zip(batch, shapes, strict=True)]
    for number, slot in enumerate(slots):
        slot.place = batch, number
    return slots


def _is_in(batch: torch.Tensor, number: int, tensor: torch.Tensor) -> bool:
    """A transform may have put another tensor in its stead."""
    its_batch, its_number = getattr(tensor, "place", (tensor, 0))
    return its_batch is batch and its_number == number and tensor.stride() == batch.stride()[1:]


def _padded(tensors: list[torch.Tensor]) -> torch.Tensor:
    """In private memory: a loader's worker moves it to shared memory on another thread, while the next is decoded."""
    batch = getattr(tensors[0], "place", (None,))[0]
    if batch is not None and len(batch) == len(tensors) and all(_is_in(batch, *each) for each in enumerate(tensors)):
        return batch
    if tensors[0].ndim == 0:
        return torch.stack(tensors)
    shape = [len(tensors), *(max(sizes) for sizes in zip(*(tensor.shape for tensor in tensors), strict=True))]
    batch = torch.empty(shape, dtype=tensors[0].dtype)
    for slot, tensor in zip(batch, tensors, strict=True):
        slot[len(tensor) if slot.shape[1:] == tensor.shape[1:] else 0 :] = 0
        slot[tuple(map(slice, tensor.shape))] = tensor
    return batch


def _stacked(values: list[Any]) -> Any:
    if all(isinstance(value, Mapping) for value in values) and all(
        value.keys() == values[0].keys() for value in values
    ):
        stacked = {name: _stacked([value[name] for value in values]) for name in values[0]}
        return stacked if stacked and not any(isinstance(each, list) for each in stacked.values()) else values
    return _padded(values) if all(map(torch.is_tensor, values)) else values


def _length(item: Mapping[str, Any]) -> int | None:
    """By whichever part the set keeps. The landmarks model's `points` come last, as a user's column may be so named."""
    crops, landmarks = item.get("crops"), item.get("landmarks")
    parts = (
        *map(item.get, ("prior", "motion", "mask", "times")),
        landmarks.get("body") if isinstance(landmarks, Mapping) else landmarks,
        crops.get("face", {}).get("found") if isinstance(crops, Mapping) else None,
        item.get("points"),
    )
    return next((len(part) for part in parts if part is not None), None)


def collate(items: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Makes a batch of clips of different lengths and sizes. Pass it to a DataLoader as `collate_fn`.

    Tensors are padded with zeros at the end of each axis and stacked, in dicts too; other values become lists.
    `lengths` (B,) has each clip's frames, and `sizes` (B, 2) its height and width, before padding. Items without
    `frames` give no `sizes`.
    """
    batch: dict[str, Any] = {"id": [], "label": [], "signer": [], "prior": torch.empty(0, 0, 0, 0)}
    for name in items[0] if items else ():
        batch[name] = _stacked([item[name] for item in items])
    if not items:
        batch["frames"] = torch.empty(0, 0, 0, 0, 3, dtype=torch.uint8)
    if "frames" in batch:
        shapes = torch.tensor([item["frames"].shape[:3] for item in items], dtype=torch.int64).reshape(-1, 3)
        batch |= {"lengths": shapes[:, 0].clone(), "sizes": shapes[:, 1:].clone()}
    elif _length(items[0]) is not None:
        batch["lengths"] = torch.tensor(list(map(_length, items)))
    return Batch(batch) if get_worker_info() else batch


def bucketed(
    order: np.ndarray,
    lengths: np.ndarray,
    max_frames: int,
    rng: np.random.Generator | None,
    max_clips: int | None = None,
) -> list[list[int]]:
    """`order` as batches of clips of like length, each within `max_frames` once padded. A longer clip goes alone."""
    batches: list[list[int]] = []
    for at in range(0, len(order), _BUCKET_CLIPS):
        bucket: list[list[int]] = []
        for position in sorted(order[at : at + _BUCKET_CLIPS].tolist(), key=lengths.__getitem__):
            if not bucket or len(bucket[-1]) == max_clips or (len(bucket[-1]) + 1) * lengths[position] > max_frames:
                bucket.append([])
            bucket[-1].append(position)
        if rng:
            rng.shuffle(bucket)
        batches += bucket
    return batches


def spread_over(batches: list[list[int]], count: int) -> list[list[int]]:
    """The same clips in `count` batches. A rank with a batch fewer than the others would leave them waiting."""
    while len(batches) < count:
        at = max(range(len(batches)), key=lambda index: len(batches[index]), default=0)
        if batches and len(batches[at]) > 1:
            batches[at : at + 1] = batches[at][::2], batches[at][1::2]
        else:
            batches.append([])
    return batches


class EpochOrder:
    """Every rank draws the same order from the seed and the epoch, and takes its own part of it."""

    def __init__(self, *, shuffle: bool, seed: int, rank: int | None, world_size: int | None) -> None:
        # Read now, since a loader's workers have no process group.
        is_distributed = distributed.is_available() and distributed.is_initialized()
        self.rank = rank if rank is not None else distributed.get_rank() if is_distributed else 0
        self.world_size = (
            world_size if world_size is not None else distributed.get_world_size() if is_distributed else 1
        )
        if not 0 <= self.rank < self.world_size:
            raise ValueError(f"rank must be from 0 to {self.world_size - 1}, not {self.rank}")
        self.shuffle, self.seed = shuffle, seed
        self._position = torch.zeros(2, dtype=torch.int64).share_memory_()  # so that persistent workers see it

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickled or copied tensor is private again. One that was sent to a spawned worker is still shared."""
        self.__dict__.update(state)
        if not self._position.is_shared():
            self._position.share_memory_()

    def set_epoch(self, epoch: int, start: int = 0) -> None:
        """Call before each epoch. To resume one, `start` is how many items this rank's loader had given."""
        if epoch < 0 or start < 0:
            raise ValueError(f"epoch and start cannot be negative, as {epoch} and {start} are")
        self._position.copy_(torch.tensor([epoch, start]))

    @property
    def _start(self) -> int:
        return int(self._position[1])

    @property
    def _epoch(self) -> int:
        return int(self._position[0])

    def _generator(self) -> np.random.Generator | None:
        return np.random.default_rng([self.seed, self._epoch]) if self.shuffle else None


class FrameBudgetSampler(EpochOrder, Sampler[list[int]]):
    """A `batch_sampler` that gives every clip once per epoch, and every rank the same number of batches."""

    def __init__(
        self,
        lengths: Sequence[int] | np.ndarray,
        max_frames: int,
        *,
        max_clips: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        super().__init__(shuffle=shuffle, seed=seed, rank=rank, world_size=world_size)
        if max_frames < 1:
            raise ValueError(f"max_frames must be at least 1, not {max_frames}")
        self._lengths, self._max_frames, self._max_clips = np.asarray(lengths), max_frames, max_clips

    def _batches(self) -> list[list[int]]:
        rng, clips = self._generator(), len(self._lengths)
        batches = bucketed(
            rng.permutation(clips) if rng else np.arange(clips), self._lengths, self._max_frames, rng, self._max_clips
        )
        batches = spread_over(batches, len(batches) + -len(batches) % self.world_size)
        return batches[self.rank :: self.world_size][self._start :]

    def __iter__(self) -> Iterator[list[int]]:
        return iter(self._batches())

    def __len__(self) -> int:
        return len(self._batches())
