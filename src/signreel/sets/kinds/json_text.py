"""A value with no fixed type is stored and exported as JSON text."""

import json
from typing import Any

import pyarrow as pa

from signreel.sets.kinds.base import Feature, Features, Kind
from signreel.settings import Settings


class JsonKind(Kind):
    """This kind is decoded to whatever its JSON text holds."""

    arrow = pa.string()
    is_small = True
    croissant_type = "Text"

    def features(self, settings: Settings) -> Features:
        return Feature("string")

    def decode(self, stored: Any) -> Any:
        return json.loads(stored)

    def export(self, stored: Any) -> Any:
        return stored
