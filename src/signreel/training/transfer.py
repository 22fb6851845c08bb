"""Hand a batch from a loader's worker to the main process, without holding up the worker.

PyTorch allocates shared memory while holding the GIL, and then takes a page fault on every page. For video frames, this
takes a third as long as decoding them. Writing them to a memory file (Linux's memfd) is faster, and the worker can go
on decoding meanwhile.
"""

import mmap
import os
from dataclasses import dataclass
from multiprocessing.reduction import DupFd, ForkingPickler
from typing import Any

import torch

_LEAST_BYTES = 2**20  # a smaller tensor is sent in the usual way


class WorkerBatch(dict[str, Any]):
    """A batch made by a loader's worker. Its large tensors are sent in memory files, and it arrives as a plain dict."""


@dataclass(frozen=True)
class _LargeTensor:
    """When this is pickled, its tensor is written to a memory file, which the receiver maps."""

    tensor: torch.Tensor

    def __reduce__(self) -> tuple[Any, ...]:
        with open(os.memfd_create("signreel"), "wb") as file:
            file.write(self.tensor.numpy().data)
            file.flush()
            return _map_tensor, (DupFd(file.fileno()), self.tensor.dtype, self.tensor.shape)


def _map_tensor(handle: Any, dtype: torch.dtype, shape: torch.Size) -> torch.Tensor:
    """Return the tensor in the memory file that another process sent as `handle`, without copying it."""
    with open(handle.detach(), "r+b") as file:
        return torch.frombuffer(mmap.mmap(file.fileno(), 0), dtype=dtype).view(shape)


def _suits_memory_file(value: Any) -> bool:
    """Say whether `value` is a large tensor whose bytes NumPy can write as they are."""
    if type(value) is not torch.Tensor or value.dtype not in (torch.uint8, torch.float32):
        return False
    return value.is_cpu and value.is_contiguous() and not value.requires_grad and value.nbytes >= _LEAST_BYTES


def _for_sending(value: Any) -> Any:
    """Return `value` with each large tensor in it wrapped, in dicts of any depth."""
    if type(value) in (dict, WorkerBatch):
        return {name: _for_sending(part) for name, part in value.items()}
    return _LargeTensor(value) if _suits_memory_file(value) else value


def _reduce(batch: WorkerBatch) -> tuple[Any, ...]:
    """Tell pickle how to send `batch`."""
    # Only Linux has memory files. Each uses a file descriptor, so they are also avoided if the user chose another
    # sharing strategy, which is usually done for lack of file descriptors.
    if hasattr(os, "memfd_create") and torch.multiprocessing.get_sharing_strategy() == "file_descriptor":
        return dict, (_for_sending(batch),)
    return dict, (dict(batch),)


ForkingPickler.register(WorkerBatch, _reduce)
