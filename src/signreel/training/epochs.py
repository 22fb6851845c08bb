"""What makes an order of clips seeded, resumable, and shared out between ranks."""

from typing import Any

import numpy as np
import torch
from torch import distributed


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

    def _generator(self) -> np.random.Generator | None:
        return np.random.default_rng([self.seed, int(self._position[0])]) if self.shuffle else None
