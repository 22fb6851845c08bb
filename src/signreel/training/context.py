"""Where training runs: the device, its precision, and this process's rank among torchrun's."""

import importlib.util
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from signreel.errors import SignreelError, UsageError
from signreel.options import DeviceOptions

T = TypeVar("T")

_INPUTS = ["frames", "prior", "points"]
_PATIENCE = timedelta(days=7)  # the others wait while the first process re-crops a whole corpus


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    autocast_dtype: torch.dtype | None  # for mixed precision
    rank: int = 0
    world_size: int = 1
    cpu_group: Any = None  # a process group on the CPU, for long waits and for objects

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.device.type, self.autocast_dtype, enabled=self.autocast_dtype is not None)

    @contextmanager
    def reporting_oom(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError as error:
            way_out = "lower --batch-frames, or shorten the longest clips with spans or --fps"
            raise SignreelError(f"{self.device} ran out of memory; {way_out}") from error

    def to_device(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Lengths and sizes stay on the CPU, where reading them does not stall a GPU."""
        return {**batch, **{name: batch[name].to(self.device, non_blocking=True) for name in _INPUTS if name in batch}}

    def all_gather(self, value: T) -> list[T]:
        if self.world_size == 1:
            return [value]
        values: list[Any] = [None] * self.world_size
        distributed.all_gather_object(values, value, self.cpu_group)
        return values

    def on_main(self, action: Callable[[], T]) -> T:
        """Only the first process acts. All get its result, or its error."""
        result: Any = None
        try:
            result = action() if self.is_main else None
        except SignreelError as error:
            self.all_gather((UsageError if isinstance(error, UsageError) else SignreelError)(str(error)))
            raise
        if isinstance(result := self.all_gather(result)[0], SignreelError):
            raise result
        return result

    def all_reduce(self, tensors: Iterable[torch.Tensor]) -> None:
        """Replace each tensor by its sum over the processes, in one exchange."""
        if self.world_size > 1:
            tensors = list(tensors)
            distributed.all_reduce(flat := torch.cat([tensor.reshape(-1) for tensor in tensors]))
            for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(total.view(tensor.shape))

    def broadcast(self, tensors: Iterable[torch.Tensor]) -> None:
        for tensor in tensors if self.world_size > 1 else ():
            distributed.broadcast(tensor, 0)


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if kind not in ("cpu", "cuda") or not (number.isdecimal() or not number):
        raise UsageError(f"--device must be auto, cpu, cuda or cuda:N, not {name!r}")
    if kind == "cpu":
        return torch.device("cpu")
    if (index := int(number or os.environ.get("LOCAL_RANK", "0"))) >= torch.cuda.device_count():
        raise UsageError(f"--device: there is no cuda:{index}; PyTorch sees {torch.cuda.device_count()} GPUs")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def local_context(options: DeviceOptions) -> DistributedContext:
    if not all(map(importlib.util.find_spec, ("safetensors", "huggingface_hub"))):
        raise UsageError("this needs signreel's [train] extra (pip install torch safetensors huggingface-hub)")
    chosen = _device(options.device)
    if options.precision == "float32" or (options.precision, chosen.type) == ("auto", "cpu"):
        return DistributedContext(chosen, None)
    has_bfloat16 = chosen.type == "cpu" or torch.cuda.is_bf16_supported(including_emulation=False)
    return DistributedContext(chosen, torch.bfloat16 if has_bfloat16 else torch.float16)


@contextmanager
def distributed_context(options: DeviceOptions) -> Iterator[DistributedContext]:
    """Joins torchrun's other processes, if there are any."""
    alone = local_context(options)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield alone
        return
    if is_ours := not distributed.is_initialized():
        distributed.init_process_group("nccl" if alone.device.type == "cuda" else "gloo")
    try:
        cpu_group = distributed.new_group(backend="gloo", timeout=_PATIENCE)
        yield DistributedContext(
            alone.device, alone.autocast_dtype, distributed.get_rank(), distributed.get_world_size(), cpu_group
        )
    finally:
        if is_ours:
            distributed.destroy_process_group()
