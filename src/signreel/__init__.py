"""signreel turns sign-language video into training-ready shards."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from signreel.errors import SignreelError
    from signreel.pipeline.demo import demo
    from signreel.pipeline.export import export
    from signreel.pipeline.prepare import prepare
    from signreel.pipeline.remove import remove
    from signreel.pipeline.scenes import scenes
    from signreel.reports.page import report
    from signreel.shards.loading import load
    from signreel.shards.verify import verify
    from signreel.vision.flow import optical_flow

__all__ = ["SignreelError", "demo", "export", "load", "optical_flow", "prepare", "remove", "report", "scenes", "verify"]

# Imported on first use, so that loading a set or printing --help pays for neither Beam nor Numba.
_HOMES = {
    "SignreelError": "signreel.errors",
    "demo": "signreel.pipeline.demo",
    "export": "signreel.pipeline.export",
    "load": "signreel.shards.loading",
    "optical_flow": "signreel.vision.flow",
    "prepare": "signreel.pipeline.prepare",
    "remove": "signreel.pipeline.remove",
    "report": "signreel.reports.page",
    "scenes": "signreel.pipeline.scenes",
    "verify": "signreel.shards.verify",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'signreel' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
