"""One clip of a set, as a program uses it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from signreel.media.images import image_size
from signreel.sets.columns import COLUMNS, Column, Row, Scene, Source, decode_motion, picture_files
from signreel.vision.boxes import Box, scaled, within
from signreel.vision.tubes import Tube
from signreel.vision.views import View, crop_maps

_PRIOR_SHRINK = 4
_PRIOR_SIDE = 160


class Clip:
    """Each column is an attribute, and `clip["name"]`. It is decoded on first use, and None if it was not kept."""

    id: str
    split: str
    label: str
    signer: str | None
    extra: dict[str, Any]
    source: Source
    num_frames: int
    times: np.ndarray
    face_box: Box | None
    tubes: list[Tube] | None
    scene: Scene | None

    __iter__ = None  # or Python would take `__getitem__` for a sequence's

    def __init__(self, row: Row, columns: Mapping[str, Column] = COLUMNS) -> None:
        self._row, self._columns = row, columns

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={self._row.get(name)!r}" for name in ("id", "label", "split", "num_frames"))
        return f"Clip({shown})"

    def _stored(self, name: str) -> Any:
        return self._row.get(name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._columns:
            raise AttributeError(f"a clip has no column {name!r}")
        return vars(self).setdefault(name, self._columns[name].decode(self._stored(name)))

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._columns]

    def __getitem__(self, name: str) -> Any:
        if name != "prior" and name not in self._columns:
            raise KeyError(f"a clip has no column {name!r}; it has {', '.join(self._row)}")
        return getattr(self, name)

    @cached_property
    def encoded_frames(self) -> list[bytes]:
        return picture_files(self._stored("frames") or ())

    @cached_property
    def encoded_masks(self) -> list[bytes]:
        return picture_files(self._stored("mask") or ())

    @property
    def has_motion(self) -> bool:
        return self._stored("motion") is not None

    def motion_at(self, index: int) -> np.ndarray:
        """One frame's (h, w) float32 motion, over the whole original frame."""
        if not self.has_motion:
            raise ValueError(f"{self.id!r} has no motion: it was not kept, or its background was swapped")
        return decode_motion(self._row["motion"], index)

    @cached_property
    def prior(self) -> np.ndarray | None:
        """(T, h, w) float32, over the same region as `frames`, at a quarter of their width and height."""
        if not self.has_motion:
            return None
        size = self._row.get("view_size") or image_size(self.encoded_frames[0])  # formats 1 and 2 lack it
        view = View(self.view_box, self.content_box, within(scaled(size, 1 / _PRIOR_SHRINK), _PRIOR_SIDE))
        return crop_maps(map(self.motion_at, range(self.num_frames)), (self.width, self.height), view)
