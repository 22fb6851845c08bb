"""`signreel.load`: a set as a lazy sequence of clips. It needs neither torch nor Beam."""

import operator
import os
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, SupportsIndex, overload

import cv2
import numpy as np

from signreel import storage
from signreel.errors import UsageError
from signreel.media.pictures import Indices, Pictures
from signreel.sets.columns import COLUMNS, PARTS, Column, Crop, Scene, Source, decode_motion, pictures_in
from signreel.sets.folder import split_name
from signreel.sets.manifest import Manifest, Shard, read_manifest
from signreel.sets.shards import LazyRow, columns_of, read_columns
from signreel.vision.boxes import Box, scaled, within
from signreel.vision.landmarks.points import Landmarks
from signreel.vision.tubes import Tube
from signreel.vision.views import View, crop_maps

_PRIOR_SHRINK = 4
_PRIOR_SIDE = 160
_READ_AT_ONCE = ("id", "split", "label", "signer", "num_frames")

_threads_before_fork: list[int] = []


class Clip:
    """Each column is an attribute, and `clip["name"]`. It is read on first use, and None if it was not kept."""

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

    def __init__(self, row: Mapping[str, Any], columns: Mapping[str, Column] = COLUMNS) -> None:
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

    def pictures(self, name: str) -> Pictures:
        """`frames` or `mask`, still encoded. There are none if it was not kept."""
        return pictures_in(self._stored(name) or (), is_grey=name == "mask")

    @cached_property
    def encoded_frames(self) -> list[bytes]:
        return self.pictures("frames").files

    @cached_property
    def encoded_masks(self) -> list[bytes]:
        return self.pictures("mask").files

    def read_frames(self, indices: Indices) -> np.ndarray | None:
        """`clip.frames[indices]`, without decoding the others."""
        return None if self._stored("frames") is None else self.pictures("frames").read(indices)

    @property
    def has_motion(self) -> bool:
        return self._stored("motion") is not None

    def motion_at(self, index: int) -> np.ndarray:
        """One frame's (h, w) float32 motion, over the whole original frame."""
        if not self.has_motion:
            raise ValueError(f"{self.id!r} has no motion: it was not kept, or its background was swapped")
        return next(decode_motion(self._row["motion"], [range(self.num_frames)[index]])).speeds()

    @cached_property
    def prior(self) -> np.ndarray | None:
        """(T, h, w) float32, over the same region as `frames`, at a quarter of their width and height."""
        return self.read_prior() if self.has_motion else None

    def read_prior(self, indices: Indices = slice(None), dtype: type = np.float32) -> np.ndarray:
        """`clip.prior[indices]`, without decoding the others."""
        size = self._row.get("view_size") or self.pictures("frames").size  # formats 1 and 2 lack it
        view = View(self.view_box, self.content_box, within(scaled(size, 1 / _PRIOR_SHRINK), _PRIOR_SIDE))
        distinct, ranks = np.unique(chosen := np.arange(self.num_frames)[indices], return_inverse=True)
        maps = (each.speeds() for each in decode_motion(self._row["motion"], distinct.tolist()))
        priors = crop_maps(maps, (self.width, self.height), view, dtype)
        return priors if np.array_equal(distinct, chosen) else priors[ranks]


def _stop_opencv_threads() -> None:
    """A forked loader worker inherits OpenCV's pool without its threads, and can wait for them for ever."""
    _threads_before_fork.append(cv2.getNumThreads())
    cv2.setNumThreads(1)


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(
        before=_stop_opencv_threads, after_in_parent=lambda: cv2.setNumThreads(_threads_before_fork.pop())
    )


class ClipSequence(Sequence[Clip], ABC):
    """Clips by position or by id. Only what is asked of a clip is read."""

    sets: "list[Clips]"
    shards: list[Shard]
    own_columns: dict[str, Column]

    @abstractmethod
    def read(self, position: int, columns: Iterable[str] = ()) -> Clip:
        """With `columns` fetched at once."""

    def __len__(self) -> int:
        return self._starts[-1]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(shard.clips for shard in self.shards)]

    @cached_property
    def column_names(self) -> list[str]:
        """Those that every set has."""
        first, *others = ([column.name for column in each.stored_columns] for each in self.sets)
        return [name for name in first if all(name in its for its in others)]

    def columns(self, *names: str) -> Iterator[dict[str, Any]]:
        """The named columns of every row in order, without reading the frames."""
        if unknown := [name for name in names if name not in (*COLUMNS, *self.own_columns)]:
            raise KeyError(f"{self!r} has no column {unknown[0]!r}; it has {', '.join(self.column_names)}")
        for clips in self.sets:
            for shard in clips.shards:
                yield from read_columns(clips.folder, shard, list(names))

    @cached_property
    def ids(self) -> list[str]:
        return [row["id"] for row in self.columns("id")]

    @cached_property
    def _positions(self) -> dict[str, int | None]:
        """None for an id that several sets have."""
        positions: dict[str, int | None] = {}
        for position, clip_id in enumerate(self.ids):
            positions[clip_id] = None if clip_id in positions else position
        return positions

    def __contains__(self, item: object) -> bool:
        return (item.id if isinstance(item, Clip) else item) in self._positions

    def position_of(self, key: SupportsIndex | str) -> int:
        if not isinstance(key, str):
            if not -len(self) <= operator.index(key) < len(self):
                raise IndexError(f"{self!r} has no clip at position {key}")
            return operator.index(key) % len(self)
        if key not in self._positions:
            raise KeyError(f"{self!r} has no clip with the id {key!r}")
        if (position := self._positions[key]) is None:
            raise KeyError(f"several sets of {self!r} have the id {key!r}; ask the one that you mean, in its `sets`")
        return position

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> Clip: ...
    @overload
    def __getitem__(self, key: slice) -> list[Clip]: ...
    def __getitem__(self, key: SupportsIndex | str | slice) -> Clip | list[Clip]:
        if isinstance(key, slice):
            return [self.read(position) for position in range(len(self))[key]]
        return self.read(self.position_of(key))


class Clips(ClipSequence):
    """Of one set."""

    def __init__(self, folder: str, manifest: Manifest, split: str | None = None) -> None:
        self.folder, self.manifest, self.split = folder, manifest, split
        self.shards = [shard for shard in manifest.shards if split in (None, shard.split)]
        self._columns = COLUMNS | {column.name: column for column in manifest.columns}
        self.own_columns = {name: column for name, column in self._columns.items() if name not in COLUMNS}

    def __repr__(self) -> str:
        return f"Clips({self.folder!r}, split={self.split!r}, len={len(self)})"

    @property
    def sets(self) -> "list[Clips]":  # type: ignore[override]
        return [self]

    @cached_property
    def stored_columns(self) -> list[Column]:
        return columns_of(self.folder, self.manifest)

    @cached_property
    def _small(self) -> list[str]:
        return [name for name in self.column_names if name in COLUMNS and name not in (*PARTS, "mask")]

    def read(self, position: int, columns: Iterable[str] = ()) -> Clip:
        shard = bisect_right(self._starts, position) - 1
        row = LazyRow(self.folder, self.shards[shard], position - self._starts[shard], self.column_names, self._small)
        row.fetch(dict.fromkeys([*_READ_AT_ONCE, *columns]))
        return Clip(row, self._columns)


class JoinedClips(ClipSequence):
    """Of several sets, one after another."""

    def __init__(self, sets: list[Clips]) -> None:
        self.sets, self.shards = sets, [shard for clips in sets for shard in clips.shards]
        self.own_columns = {name: its for name, its in sets[0].own_columns.items() if name in self.column_names}
        self._set_starts = [0, *accumulate(map(len, sets))]

    def __repr__(self) -> str:
        return f"Clips({[clips.folder for clips in self.sets]}, split={self.sets[0].split!r}, len={len(self)})"

    def read(self, position: int, columns: Iterable[str] = ()) -> Clip:
        at = bisect_right(self._set_starts, position) - 1
        return self.sets[at].read(position - self._set_starts[at], columns)


@overload
def load(path: storage.PathLike, split: str | None = None) -> Clips: ...  # type: ignore[overload-overlap]
@overload
def load(path: Sequence[storage.PathLike], split: str | None = None) -> JoinedClips: ...
def load(path: storage.Paths, split: str | None = None) -> ClipSequence:
    """Open the set at `path`, or a list of sets as one: one split, or all of them."""
    folders = list(map(storage.locate, storage.listed(path)))
    if not folders or len(set(folders)) < len(folders):
        raise UsageError(f"load takes one or more sets, each once, not {folders}")
    sets = [Clips(folder, read_manifest(folder), split and split_name(split)) for folder in folders]
    splits = dict.fromkeys(shard.split for clips in sets for shard in clips.manifest.shards)
    if split is not None and split_name(split) not in splits:
        raise UsageError(f"{' or '.join(folders)} has no clips in a split named {split!r}; it has {', '.join(splits)}")
    return sets[0] if isinstance(path, str | os.PathLike) else JoinedClips(sets)
