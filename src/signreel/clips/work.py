"""All that a child needs besides its tasks. The child calls it once, so only children load Numba and models."""

import importlib.metadata
import pkgutil
from dataclasses import dataclass, field
from typing import Any

from signreel.sets.manifest import FORMAT_VERSION
from signreel.settings import Settings
from signreel.weights import Model, model_hashes

_WORKERS = {
    "prepare": "signreel.clips.prepare:Preparer",
    "recrop": "signreel.clips.recrop:Recropper",
    "scenes": "signreel.clips.swap:Swapper",
}


@dataclass(frozen=True)
class Work:
    command: str
    root: str  # of the originals
    settings: Settings
    models: dict[Model, bytes] = field(repr=False)
    folders: dict[str, str] = field(default_factory=dict)  # of whatever else the worker reads

    @property
    def recipe(self) -> str:
        """All that decides a row besides its own task."""
        version = importlib.metadata.version("signreel")
        return repr((FORMAT_VERSION, version, self.settings, model_hashes(self.settings)))

    def __call__(self) -> Any:
        return pkgutil.resolve_name(_WORKERS[self.command])(self)
