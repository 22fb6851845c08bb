"""A map-style dataset and a streaming one. Both give the same items."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, get_worker_info

from signreel import storage
from signreel.sets.fates import read_lost
from signreel.sets.loading import Clip, Clips, ClipSequence, load
from signreel.training.batching import EpochOrder, bucketed, collate, frame_slots, spread_over
from signreel.wording import some

Item = dict[str, Any]

_SHARDS_MIXED = 16
_PARTS = ("frames", "prior", "mask", "crops", "landmarks")
_BEHIND_PRIOR = ("motion", "width", "height", "view_box", "content_box", "view_size")
_NO_CLASS = -100  # of a clip with no label; PyTorch's losses pass it over


@dataclass(frozen=True)
class FrameSampling:
    """Which frames an item has. `num_frames` and `window` give that many of every clip, so a short one repeats some."""

    num_frames: int | None = None  # spread evenly from the first frame to the last
    window: int | None = None  # in a row, from a random start
    stride: int = 1  # every so many frames: of the clip, or of the window

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, int | np.integer) and value >= 1):
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")
        if self.num_frames and (self.window or self.stride > 1):
            raise ValueError("num_frames spreads frames over the whole clip, so it goes with no window or stride")

    def lengths(self, whole: np.ndarray) -> np.ndarray:
        fixed = self.num_frames or self.window
        return np.full_like(whole, fixed) if fixed else -(-whole // self.stride)

    def indices(self, length: int, chance: float) -> np.ndarray:
        """`chance` is from 0 to below 1, and places the window."""
        if self.num_frames:
            spread = np.linspace(0, length - 1, self.num_frames) if self.num_frames > 1 else np.array([length // 2])
            return spread.round().astype(np.int64)
        if not self.window:
            return np.arange(0, length, self.stride)
        steps = np.arange(self.window) * self.stride
        return np.minimum(int(chance * max(length - steps[-1], 1)) + steps, length - 1)


class ClipDataset(Dataset[Item]):
    """A PyTorch dataset of a set's clips, which can be read in any order.

    Items have `id`, `label` and the `columns`, as tensors or text. docs/loading.md lists them.
    By default those are `signer`, the user's own, and whichever of `frames`, `prior`, `mask`, `landmarks` and `crops`
    the set has. `num_frames`, `window` and `stride` choose the same frames of each. `class_index` is the label's place
    in `classes`.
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
        self._sampling, self._transform = FrameSampling(num_frames, window, stride), transform
        stored = self.clips.column_names
        offered = [*stored, *["prior"] * ("motion" in stored), "class_index"]
        usual = ["signer", *(name for name in _PARTS if name in offered), *self.clips.own_columns]
        self._columns = usual if columns is None else [columns] if isinstance(columns, str) else list(columns)
        if unknown := [name for name in self._columns if name not in offered]:
            raise ValueError(f"{self.clips!r} has no column {unknown[0]!r}; it has {', '.join(offered)}")
        if classes is not None:
            self.classes, self._columns = list(classes), [*self._columns, "class_index"]
        self._fetched = [each for name in self._columns for each in (_BEHIND_PRIOR if name == "prior" else [name])]
        if "class_index" in self._columns:  # now, or each of a loader's workers would read every shard's labels
            self._indices = {"": _NO_CLASS} | {label: index for index, label in enumerate(self.classes)}
            if lacking := {row["label"] for row in self.clips.columns("label")} - self._indices.keys():
                raise ValueError(f"classes lacks {some(sorted(lacking))}, which {self.clips!r} has")

    @cached_property
    def classes(self) -> list[str]:
        """The sorted labels of every split, rejected clips' too, so that all splits number them alike."""
        labels = set[str | None]()
        for clips in self.clips.sets:
            labels.update(row["label"] for row in Clips(clips.folder, clips.manifest).columns("label"))
            labels.update(clip.label for clip in read_lost(clips.folder, clips.manifest))
        return sorted(filter(None, labels))

    @cached_property
    def lengths(self) -> np.ndarray:
        """Each item's number of frames."""
        return self._sampling.lengths(np.array([row["num_frames"] for row in self.clips.columns("num_frames")]))

    def __len__(self) -> int:
        return len(self.clips)

    def _value(self, clip: Clip, name: str, chosen: np.ndarray) -> Any:
        match name:
            case "class_index":
                return np.array(self._indices[clip.label], np.int64)
            case "prior":
                return clip.read_prior(chosen)
            case "mask":
                return clip.pictures(name).read(chosen)
            case "times" | "motion":
                return clip[name][chosen]
            case "landmarks":
                return _at(vars(clip[name]), chosen)
            case "crops":
                return {
                    part: {"frames": crop.read_frames(chosen), "boxes": crop.boxes[chosen], "found": crop.found[chosen]}
                    for part, crop in clip[name].items()
                }
        column = self.clips.own_columns.get(name)
        return np.asarray(clip[name], column.dtype) if column and column.dtype != "string" else clip[name]

    def items(self, positions: Sequence[Any], chances: Sequence[float]) -> list[Item]:
        """`chances` are from 0 to below 1, and place the windows."""
        clips = [self.clips.read(self.clips.position_of(position), self._fetched) for position in positions]
        choices = [self._sampling.indices(clip.num_frames, at) for clip, at in zip(clips, chances, strict=True)]
        items: list[Item] = [{"id": clip.id, "label": clip.label} for clip in clips]
        if "frames" in self._columns:
            pictures = [clip.pictures("frames") for clip in clips]
            slots = frame_slots([(len(chosen), *its.shape) for chosen, its in zip(choices, pictures, strict=True)])
            for item, its, chosen, slot in zip(items, pictures, choices, slots, strict=True):
                its.read(chosen, slot.numpy())
                item["frames"] = slot
        for item, clip, chosen in zip(items, clips, choices, strict=True):
            item |= {name: _as_tensors(self._value(clip, name, chosen)) for name in self._columns if name not in item}
            if self._sampling != FrameSampling():
                item["frame_indices"] = torch.from_numpy(chosen)
        return list(map(self._transform, items)) if self._transform else items

    def __getitems__(self, indices: Sequence[int]) -> list[Item]:
        """A loader asks for a whole batch, whose frames are then decoded into the tensor that `collate` gives."""
        if type(self).__getitem__ is not ClipDataset.__getitem__:
            return [self[index] for index in indices]  # a subclass's own must not be passed by
        return self.items(indices, self._chances(len(indices)))

    def __getitem__(self, index: int) -> Item:
        return self.items([index], self._chances(1))[0]

    def _chances(self, count: int) -> list[float]:
        """From PyTorch's generator, which a loader seeds anew for each worker and epoch."""
        return torch.rand(count).tolist() if self._sampling.window else [0] * count


def _at(arrays: Any, chosen: np.ndarray) -> Any:
    return {name: _at(each, chosen) for name, each in arrays.items()} if isinstance(arrays, Mapping) else arrays[chosen]


def _as_tensors(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _as_tensors(each) for name, each in value.items()}
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


class ClipStream(EpochOrder, IterableDataset[Item]):
    """For object stores: each rank works through its own shards, a few at a time.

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
        self._dataset, self._max_frames = ClipDataset(path, split, **item_options), max_frames
        self._lengths = self._dataset.lengths if max_frames else np.empty(0)

    @property
    def classes(self) -> list[str]:
        return self._dataset.classes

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
        chances = np.random.default_rng([self.seed, self._epoch, 1]).random(len(self._dataset))
        for step in self._steps()[worker.id :: worker.num_workers] if worker else self._steps():
            items = self._dataset.items(step, chances[step].tolist())
            yield collate(items) if self._max_frames else items[0]
