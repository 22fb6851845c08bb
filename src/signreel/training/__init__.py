"""This package reads sets as PyTorch datasets and trains recognisers on them. No other package imports torch."""

import importlib.util

from signreel.errors import MissingExtra

if importlib.util.find_spec("torch") is None:
    raise MissingExtra("signreel.training needs PyTorch: install signreel's [train] extra, or pip install torch")

from signreel.training.batching import FrameBudgetSampler, collate
from signreel.training.datasets import ClipDataset, ClipStream

__all__ = ["ClipDataset", "ClipStream", "FrameBudgetSampler", "collate"]
