"""Put clips into padded batches, whose size is limited by their total number of frames.

The batches come in a seeded order that can be resumed within an epoch. In a distributed training they are divided
among the ranks. An item is the dict that a dataset gives for one clip.
"""

import math
from collections.abc import Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import torch
from torch import distributed
from torch.utils.data import Sampler, get_worker_info

from signreel.sets.columns import COLUMNS
from signreel.training.transfer import WorkerBatch

BUCKET_CLIPS = 512  # this many clips are sorted by length together; more would mean less padding but less shuffling
_PER_FRAME_KEYS = ("prior", *(name for name, column in COLUMNS.items() if column.per_frame))
_MODEL_POINTS = "points"  # the key under which the landmarks model's items have their frames


class PerFrameItem(dict[str, Any]):
    """An item that lists which of the user's columns are per frame, so that `collate` can find its length from them."""

    def __init__(self, values: Any = (), per_frame: Sequence[str] = ()) -> None:
        super().__init__(values)
        self.per_frame = per_frame


def frame_slots(shapes: Sequence[tuple[int, ...]]) -> list[torch.Tensor]:
    """Return an empty uint8 tensor of each (T, H, W, 3) shape.

    If the frames are all of one size, these are slots of one padded batch, which `collate` then need not copy. Each
    slot's attribute `place` is then a pair of that batch and the slot's index in it.
    """
    frame_shapes = {shape[1:] for shape in shapes}
    if len(shapes) < 2 or len(frame_shapes) > 1:
        return [torch.from_numpy(np.empty(shape, np.uint8)) for shape in shapes]
    batch = torch.from_numpy(np.empty((len(shapes), *max(shapes)), np.uint8))
    slots = []
    for number, (length, *_) in enumerate(shapes):
        batch[number, length:] = 0
        slot = batch[number, :length]
        slot.place = batch, number
        slots.append(slot)
    return slots


def _shared_batch(tensors: list[torch.Tensor]) -> torch.Tensor | None:
    """Return the batch from `frame_slots` whose slots are exactly `tensors`, in order, or None if there is none.

    There is none if, for example, a transform has replaced one of the tensors.
    """
    if not all(hasattr(tensor, "place") for tensor in tensors):
        return None
    batch, _ = tensors[0].place
    if len(batch) != len(tensors):
        return None
    for number, tensor in enumerate(tensors):
        holder, number_in_holder = tensor.place
        if holder is not batch or number_in_holder != number or tensor.stride() != batch.stride()[1:]:
            return None
    return batch


def _padded(tensors: list[torch.Tensor]) -> torch.Tensor:
    """Stack tensors, with zeros at the end of each axis of the smaller ones.

    The batch is in private memory. A loader's worker moves it to shared memory on another thread, while it decodes
    the next batch.
    """
    if (shared := _shared_batch(tensors)) is not None:
        return shared
    if tensors[0].ndim == 0:
        return torch.stack(tensors)
    shapes = [tensor.shape for tensor in tensors]
    largest = [max(dimensions) for dimensions in zip(*shapes, strict=True)]
    batch = torch.empty([len(tensors), *largest], dtype=tensors[0].dtype)
    for slot, tensor in zip(batch, tensors, strict=True):
        is_only_shorter = slot.shape[1:] == tensor.shape[1:]
        first_padded = len(tensor) if is_only_shorter else 0
        slot[first_padded:] = 0
        corner = tuple(slice(dimension) for dimension in tensor.shape)
        slot[corner] = tensor
    return batch


def _stacked(values: list[Any]) -> Any:
    """Return the items' values of one key as a padded tensor, as a dict of such tensors, or else as they are."""
    if all(map(torch.is_tensor, values)):
        return _padded(values)
    first = values[0]
    if not all(isinstance(value, Mapping) and value.keys() == first.keys() for value in values):
        return values
    stacked = {name: _stacked([value[name] for value in values]) for name in first}
    has_only_tensors = stacked and not any(isinstance(inner, list) for inner in stacked.values())
    return stacked if has_only_tensors else values


def _frame_count(value: Any) -> int | None:
    """Return the length of a per-frame value, which for a dict is that of its first field. A scalar has none."""
    if isinstance(value, Mapping):
        return _frame_count(next(iter(value.values()), None))
    is_scalar = not isinstance(value, Sized) or getattr(value, "ndim", 1) == 0
    return None if is_scalar else len(value)


def _item_length(item: Mapping[str, Any]) -> int | None:
    """Return an item's number of frames, by the first of its values that is known to be per frame."""
    own = item.per_frame if isinstance(item, PerFrameItem) else ()
    # _MODEL_POINTS is tried last, since a user may have a column of that name that is not per frame.
    for name in (*_PER_FRAME_KEYS, *own, _MODEL_POINTS):
        if (count := _frame_count(item.get(name))) is not None:
            return count
    return None


def collate(items: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Make a batch of clips of different lengths and sizes. Pass it to a DataLoader as `collate_fn`.

    Tensors are padded with zeros at the end of each axis and stacked, in dicts too; other values become lists.
    `lengths` (B,) has each clip's frames, and `sizes` (B, 2) its height and width, before padding. Items without
    `frames` give no `sizes`.
    """
    batch: dict[str, Any] = {"id": [], "label": [], "signer": [], "prior": torch.empty(0, 0, 0, 0)}
    if items:
        batch |= {name: _stacked([item[name] for item in items]) for name in items[0]}
    else:
        batch["frames"] = torch.empty(0, 0, 0, 0, 3, dtype=torch.uint8)
    if "frames" in batch:
        shapes = torch.tensor([item["frames"].shape[:3] for item in items], dtype=torch.int64).reshape(-1, 3)
        batch["lengths"] = shapes[:, 0].clone()
        batch["sizes"] = shapes[:, 1:].clone()
    elif _item_length(items[0]) is not None:
        batch["lengths"] = torch.tensor([_item_length(item) for item in items])
    return WorkerBatch(batch) if get_worker_info() else batch


def copy_to(device: torch.device, tensor: torch.Tensor) -> torch.Tensor:
    """Return a CPU `tensor` on `device`. The copy is from pinned memory, so it does not wait for a GPU's other work."""
    if device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


def _filled_batches(
    shortest_first: list[int], lengths: np.ndarray, max_frames: int, max_clips: int | None
) -> list[list[int]]:
    """Cut a list of clips into batches, starting a new batch whenever the next clip would not fit."""
    batches = [shortest_first[:1]]
    for position in shortest_first[1:]:
        clips = len(batches[-1])
        padded_frames = (clips + 1) * lengths[position]
        if clips == max_clips or padded_frames > max_frames:
            batches.append([])
        batches[-1].append(position)
    return batches


def bucketed(
    order: np.ndarray,
    lengths: np.ndarray,
    max_frames: int,
    rng: np.random.Generator | None,
    max_clips: int | None = None,
    bucket_clips: int = BUCKET_CLIPS,
) -> list[list[int]]:
    """Return the positions in `order` as batches of clips of similar length, each within `max_frames` once padded.

    A clip longer than `max_frames` gets a batch to itself. With an `rng`, the batches of each bucket are shuffled.
    """
    batches: list[list[int]] = []
    for start in range(0, len(order), bucket_clips):
        bucket = sorted(order[start : start + bucket_clips].tolist(), key=lengths.__getitem__)
        from_bucket = _filled_batches(bucket, lengths, max_frames, max_clips)
        if rng:
            rng.shuffle(from_bucket)
        batches += from_bucket
    return batches


def spread_over(batches: list[list[int]], count: int) -> list[list[int]]:
    """Return the same clips in `count` batches, by halving the largest batches or, failing that, adding empty ones.

    Every rank needs the same number of batches. Otherwise the others would wait for a rank that has already finished.
    """
    batches = list(batches)
    while len(batches) < count:
        largest = max(batches, key=len, default=[])
        if len(largest) > 1:
            number = batches.index(largest)
            batches[number : number + 1] = [largest[::2], largest[1::2]]
        else:
            batches.append([])
    return batches


def _rank_and_world_size() -> tuple[int, int]:
    """Return this process's rank and the number of ranks, which are 0 and 1 outside a distributed training."""
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


class EpochOrder:
    """Every rank computes the same order of clips from the seed and the epoch, and takes its own part of it."""

    def __init__(self, *, shuffle: bool, seed: int, rank: int | None, world_size: int | None) -> None:
        # These are read now, since a loader's workers have no process group.
        group_rank, group_size = _rank_and_world_size()
        self.rank = group_rank if rank is None else rank
        self.world_size = group_size if world_size is None else world_size
        if not 0 <= self.rank < self.world_size:
            raise ValueError(f"rank must be from 0 to {self.world_size - 1}, not {self.rank}")
        self.shuffle = shuffle
        self.seed = seed
        # The epoch and the start are in shared memory, so that persistent workers see them change.
        self._position = torch.zeros(2, dtype=torch.int64).share_memory_()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Share the position again after pickling or copying. In a spawned worker it is still shared."""
        self.__dict__.update(state)
        if not self._position.is_shared():
            self._position.share_memory_()

    def set_epoch(self, epoch: int, start: int = 0) -> None:
        """Call this before each epoch. To resume an epoch, `start` is how many items this rank's loader had given."""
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
        """Return the generator that shuffles this epoch, or None if the clips keep their order."""
        return np.random.default_rng([self.seed, self._epoch]) if self.shuffle else None


class FrameBudgetSampler(EpochOrder, Sampler[list[int]]):
    """This `batch_sampler` gives every clip once per epoch, and every rank the same number of batches."""

    def __init__(
        self,
        lengths: Sequence[int] | np.ndarray,
        max_frames: int,
        *,
        max_clips: int | None = None,
        bucket_clips: int = BUCKET_CLIPS,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        super().__init__(shuffle=shuffle, seed=seed, rank=rank, world_size=world_size)
        if max_frames < 1:
            raise ValueError(f"max_frames must be at least 1, not {max_frames}")
        self._lengths = np.asarray(lengths)
        self._max_frames = max_frames
        self._max_clips = max_clips
        self._bucket_clips = bucket_clips

    def _batches(self) -> list[list[int]]:
        """Return this rank's remaining batches of the epoch."""
        rng = self._generator()
        clips = len(self._lengths)
        order = rng.permutation(clips) if rng else np.arange(clips)
        batches = bucketed(order, self._lengths, self._max_frames, rng, self._max_clips, self._bucket_clips)
        batches_per_rank = math.ceil(len(batches) / self.world_size)
        batches = spread_over(batches, batches_per_rank * self.world_size)
        return batches[self.rank :: self.world_size][self._start :]

    def __iter__(self) -> Iterator[list[int]]:
        return iter(self._batches())

    def __len__(self) -> int:
        return len(self._batches())
