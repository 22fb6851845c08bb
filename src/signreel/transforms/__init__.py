"""Runs jobs on Beam and a pool of child processes, and commits them. docs/beam.md has the public transforms."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from signreel.transforms.steps import (
        ClipWork,
        ComputeMotion,
        Crop,
        Decode,
        FindFaceTubes,
        ReadClips,
        Step,
        WriteSet,
    )

__all__ = ["ClipWork", "ComputeMotion", "Crop", "Decode", "FindFaceTubes", "ReadClips", "Step", "WriteSet"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that the pool and the receipts do not pay for Beam."""
    if name not in __all__:
        raise AttributeError(f"module 'signreel.transforms' has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.steps"), name)
