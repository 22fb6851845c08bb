"""`signreel.load`: a set as a lazy sequence of clips. It needs neither torch nor Beam."""

import operator
import os
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, SupportsIndex, overload

import cv2
import numpy as np

from signreel import storage
from signreel.errors import UsageError
from signreel.media.images import image_size
from signreel.sets.columns import COLUMNS, Column, Crop, Row, Scene, Source, decode_motion, picture_files
from signreel.sets.folder import split_name
from signreel.sets.manifest import Manifest, read_manifest
from signreel.sets.shards import columns_of, read_columns, read_row
from signreel.vision.boxes import Box, scaled, within
from signreel.vision.landmarks.points import Landmarks
from signreel.vision.tubes import Tube
from signreel.vision.views import View, crop_maps

_PRIOR_SHRINK = 4
_PRIOR_SIDE = 160

_threads_before_fork: list[int] = []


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
    landmarks: Landmarks | None
    crops: dict[str, Crop] | None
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
        return self.prior_as(np.float32) if self.has_motion else None

    def prior_as(self, dtype: type) -> np.ndarray:
        size = self._row.get("view_size") or image_size(self.encoded_frames[0])  # formats 1 and 2 lack it
        view = View(self.view_box, self.content_box, within(scaled(size, 1 / _PRIOR_SHRINK), _PRIOR_SIDE))
        return crop_maps(map(self.motion_at, range(self.num_frames)), (self.width, self.height), view, dtype)


def _stop_opencv_threads() -> None:
    """A forked loader worker inherits OpenCV's pool without its threads, and can wait for them for ever."""
    _threads_before_fork.append(cv2.getNumThreads())
    cv2.setNumThreads(1)


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(
        before=_stop_opencv_threads, after_in_parent=lambda: cv2.setNumThreads(_threads_before_fork.pop())
    )


class Clips(Sequence[Clip]):
    """Clips by position or by id. Only the clip asked for is read."""

    def __init__(self, folder: str, manifest: Manifest, split: str | None = None) -> None:
        self.folder, self.manifest, self.split = folder, manifest, split
        self.shards = [shard for shard in manifest.shards if split in (None, shard.split)]
        self._starts = [0, *accumulate(shard.clips for shard in self.shards)]
        self._columns = COLUMNS | {column.name: column for column in manifest.columns}
        self.own_columns = {name: column for name, column in self._columns.items() if name not in COLUMNS}

    def __repr__(self) -> str:
        return f"Clips({self.folder!r}, split={self.split!r}, len={len(self)})"

    def __len__(self) -> int:
        return self._starts[-1]

    @cached_property
    def column_names(self) -> list[str]:
        return [column.name for column in columns_of(self.folder, self.manifest)]

    def columns(self, *names: str) -> Iterator[dict[str, Any]]:
        """The named columns of every row in order, without reading the frames."""
        if unknown := [name for name in names if name not in self._columns]:
            raise KeyError(f"{self!r} has no column {unknown[0]!r}; it has {', '.join(self.column_names)}")
        for shard in self.shards:
            yield from read_columns(self.folder, shard, list(names))

    @cached_property
    def ids(self) -> list[str]:
        return [row["id"] for row in self.columns("id")]

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {clip_id: position for position, clip_id in enumerate(self.ids)}

    def __contains__(self, item: object) -> bool:
        return (item.id if isinstance(item, Clip) else item) in self._positions

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> Clip: ...
    @overload
    def __getitem__(self, key: slice) -> list[Clip]: ...
    def __getitem__(self, key: SupportsIndex | str | slice) -> Clip | list[Clip]:
        if isinstance(key, slice):
            return [self[position] for position in range(len(self))[key]]
        if isinstance(key, str):
            if key not in self._positions:
                raise KeyError(f"{self!r} has no clip with the id {key!r}")
            key = self._positions[key]
        if not -len(self) <= operator.index(key) < len(self):
            raise IndexError(f"{self!r} has no clip at position {key}")
        position = operator.index(key) % len(self)
        shard = bisect_right(self._starts, position) - 1
        return Clip(read_row(self.folder, self.shards[shard], position - self._starts[shard]), self._columns)


def load(path: storage.PathLike, split: str | None = None) -> Clips:
    """Open the set at `path`: one split, or all of them."""
    folder = storage.locate(path)
    manifest = read_manifest(folder)
    splits = dict.fromkeys(shard.split for shard in manifest.shards)
    if split is not None and split_name(split) not in splits:
        raise UsageError(f"{folder} has no clips in a split named {split!r}; it has {', '.join(splits)}")
    return Clips(folder, manifest, split and split_name(split))
