"""Clips at the size that a model takes, and their DataLoader."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from signreel.errors import SignreelError
from signreel.machine import available_cores
from signreel.sets.loading import Clip
from signreel.training.batching import FrameBudgetSampler, collate
from signreel.training.context import DistributedContext
from signreel.training.splits import Example
from signreel.vision.boxes import scaled
from signreel.vision.views import resize

_CACHE_BYTES = 2 * 2**30
_MOST_WORKERS = 12
_USUAL_SIDE = 224


class Spec(Protocol):
    """How a model wants its clips."""

    @property
    def frame_bytes(self) -> float: ...

    def arrays(self, clip: Clip) -> dict[str, np.ndarray]: ...


@dataclass(frozen=True)
class InputSpec:
    """Of a model of pixels."""

    side: int | None  # the long side of its frames; None leaves them as they are stored
    is_square: bool = False  # whether they are stretched to a square of that side
    is_grey: bool = False
    prior_side: int | None = None  # None if it takes no prior

    @property
    def frame_bytes(self) -> float:
        return (1.5 if self.is_grey else 3.5) * (self.side or _USUAL_SIDE) ** 2

    def arrays(self, clip: Clip) -> dict[str, np.ndarray]:
        frames = clip.frames
        assert frames is not None  # see `check_has_column`
        if self.is_grey:
            frames = cv2.cvtColor(frames.reshape(-1, *frames.shape[2:]), cv2.COLOR_RGB2GRAY).reshape(frames.shape[:3])
        if self.side:
            height, width = frames.shape[1:3]
            size = (self.side, self.side) if self.is_square else scaled((width, height), self.side / max(width, height))
            frames = np.stack([resize(frame, size) for frame in frames])
        frames = frames.reshape(*frames.shape[:3], -1)
        if not self.prior_side or clip.prior is None:
            return {"frames": frames}
        return {"frames": frames, "prior": np.stack([resize(each, (self.prior_side,) * 2) for each in clip.prior])}


def _one_thread(_: int) -> None:
    """For spawned workers. A forked one has one thread already: see `sets.loading`."""
    cv2.setNumThreads(1)


class ExampleDataset(Dataset[dict[str, Any]]):
    """If they are used again and fit in memory, each is decoded only once. Otherwise worker processes decode them."""

    def __init__(self, listed: Sequence[Example], input_spec: Spec, *, is_reused: bool = False) -> None:
        self.listed, self._input_spec = listed, input_spec
        self._is_small = sum(each.frames for each in set(listed)) * input_spec.frame_bytes < _CACHE_BYTES
        self._cache: dict[Example, dict[str, Any]] | None = {} if is_reused and self._is_small else None

    def __len__(self) -> int:
        return len(self.listed)

    def __getitem__(self, index: int) -> dict[str, Any]:
        example = self.listed[index]
        if self._cache is not None and example in self._cache:
            return {**self._cache[example], "index": index}
        clip = example.clips[example.position]
        tensors = {name: torch.from_numpy(array) for name, array in self._input_spec.arrays(clip).items()}
        item = {"index": index, "label": clip.label, "view_box": clip.view_box, **tensors}
        if self._cache is not None:
            self._cache[example] = item
        return item

    def sampler(self, context: DistributedContext, max_frames: int, **options: Any) -> FrameBudgetSampler:
        lengths = [each.frames for each in self.listed]
        return FrameBudgetSampler(lengths, max_frames, rank=context.rank, world_size=context.world_size, **options)

    def loader(self, context: DistributedContext, sampler: FrameBudgetSampler) -> Iterator[dict[str, Any]]:
        # On a CPU the model has the cores, and decoding is the lesser cost.
        is_gpu, neighbours = context.device.type == "cuda", int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        spare = min(available_cores() // neighbours - 1, _MOST_WORKERS) if is_gpu and not self._is_small else 0
        batches = DataLoader(
            self,
            batch_sampler=sampler,
            collate_fn=collate,
            num_workers=max(spare, 0),
            pin_memory=is_gpu,
            worker_init_fn=_one_thread,
        )
        try:
            yield from batches
        except SignreelError as error:  # PyTorch puts a worker's traceback before the message
            raise type(error)(str(error).rpartition(f"{type(error).__name__}: ")[2].strip()) from error
