"""A context says where a model runs: on which device, in which precision, and as which of torchrun's processes."""

import importlib.util
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from signreel.errors import SignreelError, UsageError
from signreel.options import DeviceOptions

T = TypeVar("T")

PaddedBatch = dict[str, Any]  # what `collate` makes of several clips

_MODEL_INPUTS = ("frames", "prior", "points")
_LONGEST_WAIT = timedelta(days=7)  # the other processes wait while the first crops a whole corpus again


@dataclass(frozen=True)
class DistributedContext:
    """One process's device and rank. In a single process, the methods that exchange data between ranks do nothing."""

    device: torch.device
    autocast_dtype: torch.dtype | None  # the 16-bit type for mixed precision; None for float32 alone
    rank: int = 0
    world_size: int = 1
    cpu_group: Any = None  # a process group on the CPU, for long waits and for Python objects

    @property
    def is_main(self) -> bool:
        """The first process is the only one that writes files and prints."""
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        """Return a context manager in which a model computes in the chosen precision."""
        return torch.autocast(self.device.type, self.autocast_dtype, enabled=self.autocast_dtype is not None)

    @contextmanager
    def explaining_out_of_memory(self) -> Iterator[None]:
        """Turn an out-of-memory error on the device into a one-line error that says what to do."""
        try:
            yield
        except torch.OutOfMemoryError as error:
            way_out = "lower --batch-frames, or shorten the longest clips with spans or --fps"
            raise SignreelError(f"{self.device} ran out of memory; {way_out}") from error

    def to_device(self, batch: PaddedBatch) -> PaddedBatch:
        """Return `batch` with a model's inputs on the device.

        Lengths and sizes stay on the CPU, where reading them does not stall a GPU.
        """
        inputs = {name: batch[name].to(self.device, non_blocking=True) for name in _MODEL_INPUTS if name in batch}
        return {**batch, **inputs}

    def all_gather(self, value: T) -> list[T]:
        """Return every process's `value`, in the order of their ranks."""
        if self.world_size == 1:
            return [value]
        values: list[Any] = [None for _ in range(self.world_size)]
        distributed.all_gather_object(values, value, self.cpu_group)
        return values

    def on_main(self, action: Callable[[], T]) -> T:
        """Call `action` in the first process alone, and give every process its result or its error."""
        try:
            own_result = action() if self.is_main else None
        except SignreelError as error:
            # A subclass may take other arguments, and would then not survive pickling.
            plain_class = UsageError if isinstance(error, UsageError) else SignreelError
            self.all_gather(plain_class(str(error)))
            raise
        result: Any = self.all_gather(own_result)[0]
        if isinstance(result, SignreelError):
            raise result
        return result

    def all_reduce(self, tensors: list[torch.Tensor]) -> None:
        """Replace each of `tensors` by its sum over the processes, in one exchange."""
        if self.world_size == 1:
            return
        joined = torch.cat([tensor.reshape(-1) for tensor in tensors])
        distributed.all_reduce(joined)
        totals = joined.split([tensor.numel() for tensor in tensors])
        for tensor, total in zip(tensors, totals, strict=True):
            tensor.copy_(total.view(tensor.shape))

    def broadcast(self, tensors: Iterable[torch.Tensor]) -> None:
        """Replace each of `tensors` by the first process's."""
        if self.world_size == 1:
            return
        for tensor in tensors:
            distributed.broadcast(tensor, src=0)


def _choose_device(name: str) -> torch.device:
    """Return the device that --device names. Under torchrun, plain `cuda` is the GPU of this process's local rank."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if kind not in ("cpu", "cuda") or (number and not number.isdecimal()):
        raise UsageError(f"--device must be auto, cpu, cuda or cuda:N, not {name!r}")
    if kind == "cpu":
        return torch.device("cpu")
    index = int(number or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise UsageError(f"--device: there is no cuda:{index}; PyTorch sees {torch.cuda.device_count()} GPUs")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def _choose_autocast_dtype(precision: str, device: torch.device) -> torch.dtype | None:
    """Return the type that --precision mixes with float32 on `device`, or None for float32 alone."""
    if device.type == "cpu":
        return torch.bfloat16 if precision == "mixed" else None
    if precision == "float32":
        return None
    return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16


def local_context(options: DeviceOptions) -> DistributedContext:
    """Return the context of a process that works alone."""
    if not importlib.util.find_spec("safetensors"):
        raise UsageError("this needs signreel's [train] extra (pip install torch safetensors huggingface-hub)")
    device = _choose_device(options.device)
    return DistributedContext(device, _choose_autocast_dtype(options.precision, device))


@contextmanager
def distributed_context(options: DeviceOptions) -> Iterator[DistributedContext]:
    """Join torchrun's other processes, if there are any, and yield this process's context."""
    alone = local_context(options)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield alone
        return
    had_group = distributed.is_initialized()  # a caller's own group is used, and left as it is
    if not had_group:
        distributed.init_process_group("nccl" if alone.device.type == "cuda" else "gloo")
    try:
        cpu_group = distributed.new_group(backend="gloo", timeout=_LONGEST_WAIT)
        yield replace(alone, rank=distributed.get_rank(), world_size=distributed.get_world_size(), cpu_group=cpu_group)
    finally:
        if not had_group:
            distributed.destroy_process_group()
