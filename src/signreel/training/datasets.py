"""Give a set's clips to PyTorch, as a map-style dataset or as a stream. Both give the same items.

A set is the folder of Parquet shards that `signreel prepare` writes. An item is a dict of one clip's values. Its
`prior` is the motion in the stored frames, which a model can use as a first guess at where the hands are.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info

from signreel import storage
from signreel.sets.fates import read_lost
from signreel.sets.loading import COLUMNS_BEHIND_PRIOR, Clip, Clips, ClipSequence, item_value, load
from signreel.training.batching import EpochOrder, PerFrameItem, bucketed, collate, frame_slots, spread_over
from signreel.wording import some

Item = dict[str, Any]

_SHARDS_MIXED = 16  # a stream shuffles the clips of this many shards together
_DEFAULT_COLUMNS = ("signer", "frames", "prior", "mask", "crops", "landmarks")  # any that a set lacks are skipped
_NO_CLASS = -100  # the class of a clip with no label, which PyTorch's losses ignore


@dataclass(frozen=True)
class FrameSampling:
    """Which of a clip's frames an item gets. To fill `num_frames` or `window`, a short clip repeats some frames."""

    num_frames: int | None = None  # take this many frames, spread evenly from the first frame to the last
    window: int | None = None  # take this many frames in a row, from a random start
    stride: int = 1  # the step between frames, in the whole clip or in the window

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, int | np.integer) and value >= 1):
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")
        if self.num_frames and (self.window or self.stride > 1):
            raise ValueError("num_frames spreads frames over the whole clip, so it goes with no window or stride")

    @property
    def takes_all(self) -> bool:
        """Whether an item has every frame of its clip."""
        return self == FrameSampling()

    def lengths(self, whole: np.ndarray) -> np.ndarray:
        """Return how many frames are taken of clips whose lengths are `whole`."""
        if fixed := self.num_frames or self.window:
            return np.full_like(whole, fixed)
        return (whole + self.stride - 1) // self.stride

    def indices(self, length: int, chance: float) -> np.ndarray:
        """Return the indices of the frames to take. `chance` is a random number in [0, 1) that places the window."""
        if self.num_frames == 1:
            return np.array([length // 2], np.int64)
        if self.num_frames:
            return np.linspace(0, length - 1, self.num_frames).round().astype(np.int64)
        if not self.window:
            return np.arange(0, length, self.stride)
        offsets = np.arange(self.window) * self.stride
        possible_starts = max(length - offsets[-1], 1)
        start = int(chance * possible_starts)
        return np.minimum(start + offsets, length - 1)


def _item_columns(clips: ClipSequence, asked: str | Sequence[str] | None) -> list[str]:
    """Return an item's keys other than `id` and `label`. Raises ValueError if the set lacks a column in `asked`."""
    offered = list(clips.column_names)
    if "motion" in offered:
        offered.append("prior")
    offered.append("class_index")
    if asked is None:
        return [name for name in (*_DEFAULT_COLUMNS, *clips.own_columns) if name in offered]
    names = [asked] if isinstance(asked, str) else list(asked)
    if unknown := [name for name in names if name not in offered]:
        raise ValueError(f"{clips!r} has no column {unknown[0]!r}; it has {', '.join(offered)}")
    return names


def _decode_frames(clips: list[Clip], choices: list[np.ndarray]) -> list[torch.Tensor]:
    """Decode the chosen frames of each clip, if possible straight into the tensor that `collate` will give."""
    pictures = [clip.pictures("frames") for clip in clips]
    shapes = [(len(chosen), *frames.shape) for frames, chosen in zip(pictures, choices, strict=True)]
    slots = frame_slots(shapes)
    for frames, chosen, slot in zip(pictures, choices, slots, strict=True):
        frames.read(chosen, slot.numpy())
    return slots


def _as_tensors(value: Any) -> Any:
    """Turn an array into a tensor, also inside dicts. Any other value stays as it is."""
    if type(value) is dict:
        return {name: _as_tensors(inner) for name, inner in value.items()}
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


class ClipDataset(Dataset[Item]):
    """This PyTorch dataset gives a set's clips in any order.

    Items have `id`, `label` and the `columns`, as tensors or text. docs/loading.md lists them.
    By default those are `signer`, the user's own, and whichever of `frames`, `prior`, `mask`, `landmarks` and `crops`
    the set has. `num_frames`, `window` and `stride` choose the same frames of every column that is per frame.
    `class_index` is the label's place in `classes`.
    """

    def __init__(
        self,
        path: storage.Paths,
        split: str | None = None,
        *,
        columns: str | Sequence[str] | None = None,
        num_frames: int | None = None,
        window: int | None = None,
        stride: int = 1,
        classes: Sequence[str] | None = None,
        transform: Callable[[Item], Item] | None = None,
    ) -> None:
        self.clips: ClipSequence = load(path, split)
        self._sampling = FrameSampling(num_frames, window, stride)
        self._transform = transform
        self._columns = _item_columns(self.clips, columns)
        if classes is not None:
            self.classes = list(classes)
            self._columns.append("class_index")
        self._fetched = list(self._columns)
        if "prior" in self._columns:
            self._fetched += COLUMNS_BEHIND_PRIOR
        own = self.clips.own_columns
        self._own_per_frame = [name for name in self._columns if name in own and own[name].per_frame]
        # The classes are found now. Otherwise each of a loader's workers would read every shard's labels.
        self._class_indices = self._checked_class_indices() if "class_index" in self._columns else {}

    @cached_property
    def classes(self) -> list[str]:
        """The sorted labels of every split, including those of rejected clips, so that all splits number them alike."""
        labels: set[str | None] = set()
        for clips in self.clips.sets:
            all_splits = Clips(clips.folder, clips.manifest)
            labels.update(row["label"] for row in all_splits.columns("label"))
            labels.update(clip.label for clip in read_lost(clips.folder, clips.manifest))
        return sorted(label for label in labels if label)

    def _checked_class_indices(self) -> dict[str, int]:
        """Return the index of each label. Raises ValueError if a clip has a label that is not among the classes."""
        indices = {"": _NO_CLASS} | {label: index for index, label in enumerate(self.classes)}
        if lacking := {row["label"] for row in self.clips.columns("label")} - indices.keys():
            raise ValueError(f"classes lacks {some(sorted(lacking))}, which {self.clips!r} has")
        return indices

    @cached_property
    def lengths(self) -> np.ndarray:
        """The number of frames in each item."""
        whole = np.array([row["num_frames"] for row in self.clips.columns("num_frames")])
        return self._sampling.lengths(whole)

    def __len__(self) -> int:
        return len(self.clips)

    def _value(self, clip: Clip, name: str, chosen: np.ndarray) -> Any:
        """Return one of an item's values, for the `chosen` frames of its clip."""
        if name == "class_index":
            return np.array(self._class_indices[clip.label], np.int64)
        if name == "prior":
            return clip.read_prior(chosen)
        return item_value(clip, name, chosen)

    def _item(self, clip: Clip, chosen: np.ndarray, frames: torch.Tensor | None) -> Item:
        """Return the item for the `chosen` frames of a clip. If it has `frames`, those are already decoded."""
        item: Item = {"id": clip.id, "label": clip.label}
        if frames is not None:
            item["frames"] = frames
        for name in self._columns:
            if name not in item:
                item[name] = _as_tensors(self._value(clip, name, chosen))
        if not self._sampling.takes_all:
            item["frame_indices"] = torch.from_numpy(chosen)
        if self._transform:
            item = self._transform(item)
        if self._own_per_frame and type(item) is dict:  # a transform may give anything
            return PerFrameItem(item, self._own_per_frame)
        return item

    def items(self, positions: Sequence[Any], chances: Sequence[float]) -> list[Item]:
        """Return the items at `positions`. `chances` has a random number in [0, 1) for each, to place its window."""
        clips = [self.clips.read(self.clips.position_of(position), self._fetched) for position in positions]
        choices = [self._sampling.indices(clip.num_frames, chance) for clip, chance in zip(clips, chances, strict=True)]
        frames = _decode_frames(clips, choices) if "frames" in self._columns else [None] * len(clips)
        return list(map(self._item, clips, choices, frames))

    def __getitems__(self, indices: Sequence[int]) -> list[Item]:
        """Return a whole batch's items. A loader calls this, so their frames can be decoded into one tensor."""
        if type(self).__getitem__ is not ClipDataset.__getitem__:  # a subclass's override must not be bypassed
            return [self[index] for index in indices]
        return self.items(indices, self._chances(len(indices)))

    def __getitem__(self, index: int) -> Item:
        return self.items([index], self._chances(1))[0]

    def _chances(self, count: int) -> list[float]:
        """Return random numbers to place `count` windows. A loader reseeds the generator per worker and epoch."""
        return torch.rand(count).tolist() if self._sampling.window else [0] * count


class ClipStream(EpochOrder, IterableDataset[Item]):
    """A stream suits an object store, since each rank works through its own shards, a few at a time.

    It gives clips, or with `max_frames` collated batches. Under `DataLoader(stream, batch_size=None)` their order
    is the same for any number of workers, and so are their windows. Other keywords are ClipDataset's.
    """

    def __init__(
        self,
        path: storage.Paths,
        split: str | None = None,
        *,
        max_frames: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        **item_options: Any,
    ) -> None:
        super().__init__(shuffle=shuffle, seed=seed, rank=rank, world_size=world_size)
        self._dataset = ClipDataset(path, split, **item_options)
        self._max_frames = max_frames
        # The lengths are read now. Otherwise each of a loader's workers would read them.
        self._lengths = self._dataset.lengths if max_frames else np.empty(0)

    @property
    def classes(self) -> list[str]:
        """The labels, in the order in which `class_index` numbers them."""
        return self._dataset.classes

    def _positions_by_rank(self, rng: np.random.Generator | None) -> list[np.ndarray]:
        """Share out the clips so that each rank reads consecutive shards, and shuffle them if there is an `rng`."""
        sizes = [shard.clips for shard in self._dataset.clips.shards]
        by_shard = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        if rng:
            by_shard = [rng.permutation(by_shard[number]) for number in rng.permutation(len(by_shard))]
        by_rank = np.array_split(np.concatenate(by_shard), self.world_size)
        if rng:
            mixed_clips = _SHARDS_MIXED * max(sizes)
            for positions in by_rank:
                for start in range(0, len(positions), mixed_clips):
                    rng.shuffle(positions[start : start + mixed_clips])
        return by_rank

    def _steps(self) -> list[list[int]]:
        """Return the positions of the clips in each of this rank's remaining items or batches."""
        rng = self._generator()
        by_rank = self._positions_by_rank(rng)
        if not self._max_frames:
            return by_rank[self.rank][self._start :, None].tolist()
        batches_by_rank = [bucketed(positions, self._lengths, self._max_frames, rng) for positions in by_rank]
        most_batches = max(map(len, batches_by_rank))
        return spread_over(batches_by_rank[self.rank], most_batches)[self._start :]

    def __len__(self) -> int:
        return len(self._steps())

    def __iter__(self) -> Iterator[Item]:
        steps = self._steps()
        if worker := get_worker_info():
            steps = steps[worker.id :: worker.num_workers]
        # The extra 1 in the seed makes this generator independent of the one that shuffles.
        chances = np.random.default_rng([self.seed, self._epoch, 1]).random(len(self._dataset))
        for positions in steps:
            items = self._dataset.items(positions, chances[positions].tolist())
            yield collate(items) if self._max_frames else items[0]
