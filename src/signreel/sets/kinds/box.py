"""A box is stored as the list [x0, y0, x1, y1], in pixels of the original video once that is rotated upright."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from signreel.sets.kinds.base import Feature, Features, Kind
from signreel.settings import Settings
from signreel.vision.boxes import as_box


class BoxKind(Kind):
    """This kind is decoded to a tuple of four floats. A missing box is exported as four NaNs."""

    arrow = pa.list_(pa.float64())
    is_small = True
    croissant_type = "Float"

    def features(self, settings: Settings) -> Features:
        return Feature("float64", (4,))

    def decode(self, stored: Any) -> Any:
        return as_box(stored)

    def export(self, stored: Any) -> Any:
        return np.array(stored or [math.nan] * 4)
