"""Load clips in batches, as the arrays that a model takes."""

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
from signreel.training.context import DistributedContext, PaddedBatch
from signreel.training.splits import Example
from signreel.vision.boxes import scaled
from signreel.vision.views import resize

_CACHE_BYTES = 2 * 2**30
_MOST_WORKERS = 12
_USUAL_SIDE = 224  # the usual width and height of stored frames, in pixels
_PRIOR_BYTES_PER_PIXEL = 0.5  # per pixel of the frame; a prior (a map of motion) is float32, but has far fewer pixels


class ArraySpec(Protocol):
    """A model's description of the arrays that it needs from each clip."""

    @property
    def frame_bytes(self) -> float:
        """Roughly how many bytes the arrays take for each frame."""

    def arrays(self, clip: Clip) -> dict[str, np.ndarray]:
        """Return the arrays of `clip`, by their names in a batch."""


@dataclass(frozen=True)
class InputSpec:
    """The input of a model that reads pixels: uint8 `frames` of (T, H, W, 3 or 1), and perhaps a (T, h, h) `prior`."""

    side: int | None  # the frames' long side in pixels; None leaves them as they are stored
    is_square: bool = False  # whether the frames are stretched to a square of that side
    is_grey: bool = False
    prior_side: int | None = None  # None if the model takes no prior

    @property
    def frame_bytes(self) -> float:
        channels = 1 if self.is_grey else 3
        return (channels + _PRIOR_BYTES_PER_PIXEL) * (self.side or _USUAL_SIDE) ** 2

    def arrays(self, clip: Clip) -> dict[str, np.ndarray]:
        frames = clip.frames
        assert frames is not None  # `splits.check_has_view` has refused any set without frames
        count, height, width = frames.shape[:3]
        if self.is_grey:
            one_tall_picture = frames.reshape(count * height, width, 3)
            frames = cv2.cvtColor(one_tall_picture, cv2.COLOR_RGB2GRAY).reshape(count, height, width)
        if self.side:
            size = (self.side, self.side) if self.is_square else scaled((width, height), self.side / max(width, height))
            frames = np.stack([resize(frame, size) for frame in frames])
        arrays = {"frames": frames[..., None] if self.is_grey else frames}
        if self.prior_side and clip.prior is not None:
            arrays["prior"] = np.stack([resize(prior, (self.prior_side, self.prior_side)) for prior in clip.prior])
        return arrays


def _use_one_thread(_worker: int) -> None:
    """Keep OpenCV to one thread in a spawned worker. `sets.loading` has done so already in a forked worker."""
    cv2.setNumThreads(1)


class ExampleDataset(Dataset[dict[str, Any]]):
    """This dataset gives examples as a model's arrays.

    If it `is_reused` and fits in memory, each clip is decoded only once. If it does not fit, worker processes decode
    the clips while a GPU works.
    """

    def __init__(self, examples: Sequence[Example], input_spec: ArraySpec, *, is_reused: bool = False) -> None:
        self.examples = examples
        self._input_spec = input_spec
        distinct_frames = sum(example.frames for example in set(examples))
        self._fits_in_memory = distinct_frames * input_spec.frame_bytes < _CACHE_BYTES
        self._is_cached = is_reused and self._fits_in_memory
        self._cache: dict[Example, dict[str, Any]] = {}

    def __len__(self) -> int:
        return len(self.examples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        example = self.examples[index]
        item = self._cache.get(example) or self._read(example)
        if self._is_cached:
            self._cache[example] = item
        return {"index": index, **item}

    def _read(self, example: Example) -> dict[str, Any]:
        clip = example.clips[example.position]
        tensors = {name: torch.from_numpy(array) for name, array in self._input_spec.arrays(clip).items()}
        return {"label": clip.label, "view_box": clip.view_box, **tensors}

    @property
    def labels(self) -> list[str]:
        """The examples' labels, in order."""
        return [example.label for example in self.examples]

    def sampler(self, context: DistributedContext, max_frames: int, **options: Any) -> FrameBudgetSampler:
        """Return the sampler of this process's batches. `options` are FrameBudgetSampler's."""
        lengths = [example.frames for example in self.examples]
        return FrameBudgetSampler(lengths, max_frames, rank=context.rank, world_size=context.world_size, **options)

    def _worker_count(self, context: DistributedContext) -> int:
        """Return how many processes should decode clips. On a CPU the model needs the cores more than they do."""
        if context.device.type == "cpu" or self._fits_in_memory:
            return 0
        own_cores = available_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        return max(min(own_cores - 1, _MOST_WORKERS), 0)

    def loader(self, context: DistributedContext, sampler: FrameBudgetSampler) -> Iterator[PaddedBatch]:
        """Yield the batches that `sampler` chooses, on the CPU."""
        batches = DataLoader(
            self,
            batch_sampler=sampler,
            collate_fn=collate,
            num_workers=self._worker_count(context),
            pin_memory=context.device.type == "cuda",
            worker_init_fn=_use_one_thread,
        )
        try:
            yield from batches
        except SignreelError as error:  # PyTorch puts a worker's traceback before the message
            message = str(error).rpartition(f"{type(error).__name__}: ")[2]
            raise type(error)(message.strip()) from error
