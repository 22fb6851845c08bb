"""Hands a batch from a loader's worker to the main process, without holding up the worker.

PyTorch makes shared memory with the interpreter locked, and then faults in every page. For frames that takes a third as
long as decoding them. Writing them to a memory file takes less, and leaves the worker free meanwhile.
"""

import mmap
import os
from dataclasses import dataclass
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

import torch

_LEAST_BYTES = 2**20


class Batch(dict[str, Any]):
    """A plain dict by the time that it reaches another process."""


@dataclass(frozen=True)
class _Large:
    tensor: torch.Tensor

    def __reduce__(self) -> tuple[Any, ...]:
        with open(os.memfd_create("signreel"), "wb") as file:
            file.write(self.tensor.numpy().data)
            file.flush()
            return _mapped, (DupFd(file.fileno()), self.tensor.dtype, self.tensor.shape)


def _mapped(handle: Any, dtype: torch.dtype, shape: torch.Size) -> torch.Tensor:
    with open(handle.detach(), "r+b") as file:
        return torch.frombuffer(mmap.mmap(file.fileno(), 0), dtype=dtype).view(shape)


def _for_sending(value: Any) -> Any:
    if type(value) in (dict, Batch):
        return {name: _for_sending(each) for name, each in value.items()}
    is_array = type(value) is torch.Tensor and value.dtype in (torch.uint8, torch.float32) and not value.requires_grad
    return (
        _Large(value) if is_array and value.is_cpu and value.is_contiguous() and value.nbytes >= _LEAST_BYTES else value
    )


def _reduce(batch: Batch) -> tuple[Any, ...]:
    """Only Linux has memory files, and whoever chose another strategy is short of file descriptors."""
    is_usable = hasattr(os, "memfd_create") and torch.multiprocessing.get_sharing_strategy() == "file_descriptor"
    return dict, (_for_sending(batch) if is_usable else dict(batch),)


ForkingPickler.register(Batch, _reduce)
