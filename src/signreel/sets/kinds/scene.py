"""The `scene` column says which new background the command `signreel scenes` put behind the signer."""

from dataclasses import dataclass
from typing import Any

from signreel.sets.kinds.arrays import TextKind
from signreel.sets.kinds.base import StructKind


@dataclass(frozen=True)
class Scene:
    """A scene is one background picture."""

    name: str
    category: str
    sha256: str  # the hash of the picture's file


class SceneKind(StructKind):
    """This kind is stored as a struct, and is decoded to a Scene."""

    is_small = True
    fields = dict.fromkeys(("name", "category", "sha256"), TextKind("string"))

    def decode(self, stored: Any) -> Any:
        return Scene(**stored)
