"""Run jobs on Apache Beam and on a pool of workers, and commit the results. docs/beam.md has the public transforms."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from signreel.transforms.steps import ClipWork, ComputeMotion, Crop, Decode, FindFaceTubes, ReadClips, Step
    from signreel.transforms.write_set import WriteSet

__all__ = ["ClipWork", "ComputeMotion", "Crop", "Decode", "FindFaceTubes", "ReadClips", "Step", "WriteSet"]


def __getattr__(name: str) -> Any:
    """Import a public transform on its first use, so that the rest of the package loads without Beam."""
    if name not in __all__:
        raise AttributeError(f"module 'signreel.transforms' has no attribute {name!r}")
    module = "write_set" if name == "WriteSet" else "steps"
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
