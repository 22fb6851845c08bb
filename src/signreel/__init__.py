"""signreel turns sign-language video into training-ready shards."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from signreel.errors import SignreelError
    from signreel.pipeline.audit import audit
    from signreel.pipeline.curate import curate
    from signreel.pipeline.demo import demo
    from signreel.pipeline.export import export
    from signreel.pipeline.prepare import prepare
    from signreel.pipeline.recrop import recrop
    from signreel.pipeline.remove import remove
    from signreel.pipeline.scenes import scenes
    from signreel.pipeline.segment import segment
    from signreel.pipeline.verify import verify
    from signreel.reports.page import report
    from signreel.scoring.score import score
    from signreel.sets.columns import Column
    from signreel.sets.loading import load
    from signreel.stages.base import Stage
    from signreel.training.evaluate import evaluate
    from signreel.training.train import train
    from signreel.training.transcribe import transcribe
    from signreel.vision.flow.stream import optical_flow
    from signreel.vision.landmarks.points import normalize_landmarks, select_landmarks

__all__ = [
    "Column", "SignreelError", "Stage", "audit", "curate", "demo", "evaluate", "export", "load",
    "normalize_landmarks", "optical_flow", "prepare", "recrop", "remove", "report", "scenes", "score",
    "segment", "select_landmarks", "train", "transcribe", "verify",
]  # fmt: skip

# Each name is imported on first use, so that loading a set or printing --help pays for neither Beam nor Numba.
_HOMES = {
    "Column": "signreel.sets.columns",
    "SignreelError": "signreel.errors",
    "Stage": "signreel.stages.base",
    "audit": "signreel.pipeline.audit",
    "curate": "signreel.pipeline.curate",
    "demo": "signreel.pipeline.demo",
    "evaluate": "signreel.training.evaluate",
    "export": "signreel.pipeline.export",
    "load": "signreel.sets.loading",
    "normalize_landmarks": "signreel.vision.landmarks.points",
    "optical_flow": "signreel.vision.flow.stream",
    "prepare": "signreel.pipeline.prepare",
    "recrop": "signreel.pipeline.recrop",
    "remove": "signreel.pipeline.remove",
    "report": "signreel.reports.page",
    "scenes": "signreel.pipeline.scenes",
    "score": "signreel.scoring.score",
    "segment": "signreel.pipeline.segment",
    "select_landmarks": "signreel.vision.landmarks.points",
    "train": "signreel.training.train",
    "transcribe": "signreel.training.transcribe",
    "verify": "signreel.pipeline.verify",
}


def __getattr__(name: str) -> Any:
    """Import a public name from its own module when it is first used."""
    if name not in _HOMES:
        raise AttributeError(f"module 'signreel' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
