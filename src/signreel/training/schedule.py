"""How long, how fast and in what batches a model is trained."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Schedule:
    optimizer: str  # sgd or adam
    rate: float
    epochs: int
    batch_frames: int
    batch_clips: int | None = None
    fast_share: float | None = None  # of the epochs, after which the rate is a tenth; None for a cosine
    warm_up_share: float = 0
    weight_decay: float = 0
    clip_norm: float | None = None
    unsettled_share: float = 0  # of the epochs, none of which is kept however good on dev

    def make_optimizer(self, parameters: Iterable[torch.nn.Parameter]) -> torch.optim.Optimizer:
        kind = torch.optim.SGD if self.optimizer == "sgd" else torch.optim.Adam
        return kind(parameters, lr=self.rate, weight_decay=self.weight_decay, foreach=True)

    def rate_at(self, epoch: float) -> float:
        if self.fast_share is not None:
            return self.rate * (1 if epoch < max(round(self.fast_share * self.epochs), 1) else 0.1)
        share = epoch / self.epochs
        warmth = min(0.1 + share / self.warm_up_share, 1) if self.warm_up_share else 1
        return self.rate * warmth * (1 + math.cos(math.pi * share)) / 2
