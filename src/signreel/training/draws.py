"""Random numbers for augmentation. They come from PyTorch's CPU generator, which the trainer seeds at every step."""

import torch


def chance(probability: float) -> bool:
    """Return True with the given probability."""
    return bool(torch.rand(()) < probability)


def uniform(low: float, high: float) -> float:
    """Return a random number from `low` to `high`."""
    return low + (high - low) * float(torch.rand(()))


def log_uniform(low: float, high: float) -> float:
    """Return a random number from `low` to `high`, whose logarithm is evenly spread."""
    return low * (high / low) ** uniform(0, 1)


def whole_number(low: int, stop: int) -> int:
    """Return a random whole number that is at least `low` and below `stop`."""
    return int(torch.randint(low, stop, ()))
