"""`signreel.load` opens a set as a sequence of clips, which are read only as they are used.

A set is a folder of Parquet files, called shards, with one row for each clip. Besides its columns, a clip has a
"prior": its motion, cropped to line up with its frames, which a model can use as a first guess at where the hands are.

Nothing here needs PyTorch or Beam.
"""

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
import pyarrow as pa

from signreel import storage
from signreel.errors import UsageError
from signreel.media.pictures import Indices, Pictures
from signreel.sets import legacy
from signreel.sets.columns import COLUMNS, Column
from signreel.sets.folder import split_name
from signreel.sets.kinds.crops import PartCrops
from signreel.sets.kinds.motion import decode_motion
from signreel.sets.kinds.records import Record
from signreel.sets.kinds.scene import Scene
from signreel.sets.kinds.source import Source
from signreel.sets.manifest import Manifest, Shard, read_manifest
from signreel.sets.shards import LazyRow, read_columns, read_table
from signreel.vision.boxes import Box, scaled, within
from signreel.vision.landmarks.points import Landmarks
from signreel.vision.tubes import Tube
from signreel.vision.views import View, crop_maps

COLUMNS_BEHIND_PRIOR = ("motion", "width", "height", "view_box", "content_box", "view_size")  # it is made from these

_PRIOR_SCALE = 1 / 4  # the prior's width and height, as a fraction of the frames'
_MAX_PRIOR_SIDE_PIXELS = 160
_ALWAYS_READ = ("id", "split", "label", "signer", "num_frames")


class Clip:
    """A clip has each column as an attribute, and as `clip["name"]`.

    A column is read on first use, and is None if the set does not keep it. If a column of your own has the name of
    one of a clip's methods, `clip["name"]` still gives the column.
    """

    id: str
    split: str
    label: str
    signer: str | None
    extra: dict[str, Any]
    annotations: list[Record] | None
    source: Source
    num_frames: int
    times: np.ndarray
    face_box: Box | None
    tubes: list[Tube] | None
    landmarks: Landmarks | None
    crops: dict[str, PartCrops] | None
    scene: Scene | None

    __iter__ = None  # without this, Python would iterate over a clip by calling `__getitem__` with 0, 1 and so on

    def __init__(self, row: Mapping[str, Any], columns: Mapping[str, Column] = COLUMNS) -> None:
        self._row = legacy.upgraded_row(row)
        self._columns = columns
        self._decoded: dict[str, Any] = {}

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={self._row.get(name)!r}" for name in ("id", "label", "split", "num_frames"))
        return f"Clip({shown})"

    def _repr_html_(self) -> str | None:
        """Return the playing video that a notebook shows for the clip."""
        from signreel.sets.notebook import clip_html  # it loads FFmpeg, which is slow

        return clip_html(self)

    def _stored(self, name: str) -> Any:
        return self._row.get(name)

    def _column_value(self, name: str) -> Any:
        if name not in self._decoded:
            self._decoded[name] = self._columns[name].decode(self._stored(name))
        return self._decoded[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._columns:
            raise AttributeError(f"a clip has no column {name!r}")
        return self._column_value(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._columns]

    def __getitem__(self, name: str) -> Any:
        if name in self._columns:
            return self._column_value(name)
        if name == "prior":
            return self.prior
        raise KeyError(f"a clip has no column {name!r}; it has {', '.join(self._row)}")

    def pictures(self, name: str) -> Pictures:
        """Return the pictures of `frames` or `mask`, still encoded. There are none if the set does not keep them."""
        series = self._columns[name].pictures(self._stored(name))
        return series[0] if series else Pictures([])

    @cached_property
    def encoded_frames(self) -> list[bytes]:
        """The bytes of each frame's JPEG or PNG file, or of the one MP4 that holds all the frames."""
        return self.pictures("frames").files

    @cached_property
    def encoded_masks(self) -> list[bytes]:
        """The bytes of each mask's PNG file."""
        return self.pictures("mask").files

    def read_frames(self, indices: Indices) -> np.ndarray | None:
        """Return `clip.frames[indices]`, without decoding the other frames."""
        return None if self._stored("frames") is None else self.pictures("frames").read(indices)

    @property
    def has_motion(self) -> bool:
        """Whether the clip has motion. It has none if the set keeps no motion, or if its background was swapped."""
        return self._stored("motion") is not None

    def motion_at(self, index: int) -> np.ndarray:
        """Return one frame's (h, w) float32 motion, over the whole original frame."""
        if not self.has_motion:
            raise ValueError(f"{self.id!r} has no motion: it was not kept, or its background was swapped")
        frame = range(self.num_frames)[index]
        return next(decode_motion(self._row["motion"], [frame])).speeds()

    @cached_property
    def prior(self) -> np.ndarray | None:
        """The prior is (T, h, w) float32 motion over the same region as `frames`, at a quarter of their size.

        That is a quarter of their width and height, but at most 160 pixels on the longer side.
        """
        return self.read_prior() if self.has_motion else None

    def read_prior(self, indices: Indices = slice(None), dtype: type = np.float32) -> np.ndarray:
        """Return `clip.prior[indices]`, without decoding the other frames."""
        size = within(scaled(self._stored("view_size"), _PRIOR_SCALE), _MAX_PRIOR_SIDE_PIXELS)
        view = View(self.view_box, self.content_box, size)
        chosen = np.arange(self.num_frames)[indices]
        distinct, places = np.unique(chosen, return_inverse=True)
        speed_maps = decode_motion(self._row["motion"], distinct.tolist())
        speeds = (speed_map.speeds() for speed_map in speed_maps)
        priors = crop_maps(speeds, (self.width, self.height), view, dtype)
        return priors if np.array_equal(distinct, chosen) else priors[places]


def item_value(clip: Clip, name: str, indices: np.ndarray) -> Any:
    """Return one of a clip's columns as it goes into a PyTorch dataset's item, which has only the frames at `indices`.

    This is not a method of Clip, because each method's name becomes unavailable as the name of a user's column.
    """
    return clip._columns[name].item(clip._stored(name), indices)


_threads_before_fork: list[int] = []


def _stop_opencv_threads() -> None:
    """Stop OpenCV's thread pool before a fork. A child would inherit the pool without its threads, and hang on it."""
    _threads_before_fork.append(cv2.getNumThreads())
    cv2.setNumThreads(1)


def _restart_opencv_threads() -> None:
    cv2.setNumThreads(_threads_before_fork.pop())


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(before=_stop_opencv_threads, after_in_parent=_restart_opencv_threads)


def _starts(lengths: Iterable[int]) -> list[int]:
    """Return the start position of each group of clips, given the groups' lengths, followed by the total length."""
    return [0, *accumulate(lengths)]


def _locate(starts: list[int], position: int) -> tuple[int, int]:
    """Return the number of the group (a shard or a set) that holds `position`, and the position within that group."""
    number = bisect_right(starts, position) - 1
    return number, position - starts[number]


class ClipSequence(Sequence[Clip], ABC):
    """The clips of one or more sets, indexed by position or by id. A clip's columns are read only when used."""

    sets: "list[Clips]"
    shards: list[Shard]
    own_columns: dict[str, Column]  # the user's own columns, as opposed to the built-in ones

    @abstractmethod
    def read(self, position: int, columns: Iterable[str] = ()) -> Clip:
        """Return the clip at `position`, with `columns` read now, in one pass, and not on first use."""

    def __len__(self) -> int:
        return self._shard_starts[-1]

    @cached_property
    def _shard_starts(self) -> list[int]:
        return _starts(shard.clips for shard in self.shards)

    @cached_property
    def column_names(self) -> list[str]:
        """The names of the columns that every one of the sets keeps."""
        names = [column.name for column in self.sets[0].stored_columns]
        for clips in self.sets[1:]:
            names = [name for name in names if name in clips.column_names]
        return names

    def columns(self, *names: str) -> Iterator[dict[str, Any]]:
        """Yield the named columns of every clip in order, without reading the frames."""
        if unknown := [name for name in names if name not in COLUMNS and name not in self.own_columns]:
            raise KeyError(f"{self!r} has no column {unknown[0]!r}; it has {', '.join(self.column_names)}")
        for clips in self.sets:
            for shard in clips.shards:
                yield from read_columns(clips.folder, shard, names)

    def to_arrow(self) -> pa.Table:
        """Return the small columns as an Arrow table with a row for each clip, for pandas, Polars or DuckDB.

        The small columns are those that `--where` may use, such as `label`, `doubts` and `source`.
        """
        columns = [column for column in self.sets[0].stored_columns if column.name in self.column_names]
        schema = pa.schema((column.name, column.kind.arrow) for column in columns if column.kind.is_small)
        tables = [read_table(clips.folder, shard, schema.names) for clips in self.sets for shard in clips.shards]
        return pa.concat_tables([schema.empty_table(), *tables], promote_options="permissive")

    @cached_property
    def ids(self) -> list[str]:
        """The clips' ids, in order."""
        return [row["id"] for row in self.columns("id")]

    @cached_property
    def _positions(self) -> dict[str, int | None]:
        """The position of each clip by its id. The position is None if several of the sets have that id."""
        positions: dict[str, int | None] = {}
        for position, clip_id in enumerate(self.ids):
            positions[clip_id] = None if clip_id in positions else position
        return positions

    def __contains__(self, item: object) -> bool:
        return (item.id if isinstance(item, Clip) else item) in self._positions

    def position_of(self, key: SupportsIndex | str) -> int:
        """Return the position of the clip with this id or index. A negative index is converted to a position from 0."""
        if not isinstance(key, str):
            index = operator.index(key)
            if not -len(self) <= index < len(self):
                raise IndexError(f"{self!r} has no clip at position {key}")
            return index % len(self)
        if key not in self._positions:
            raise KeyError(f"{self!r} has no clip with the id {key!r}")
        position = self._positions[key]
        if position is None:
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
    """The clips of one set, or of one of its splits."""

    def __init__(self, folder: str, manifest: Manifest, split: str | None = None) -> None:
        self.folder = folder
        self.manifest = manifest
        self.split = split
        self.shards = [shard for shard in manifest.shards if split in (None, shard.split)]
        self.stored_columns = manifest.columns
        self.own_columns = {column.name: column for column in manifest.columns if column.is_own}
        # The set's columns override the built-in ones, since a later release may have reused a user's column name.
        self._columns = COLUMNS | {column.name: column for column in manifest.columns}
        self._read_together = [column.name for column in manifest.columns if column.kind.is_small and not column.is_own]

    def __repr__(self) -> str:
        return f"Clips({self.folder!r}, split={self.split!r}, len={len(self)})"

    @property
    def sets(self) -> "list[Clips]":  # type: ignore[override]
        return [self]

    def read(self, position: int, columns: Iterable[str] = ()) -> Clip:
        number, position_in_shard = _locate(self._shard_starts, position)
        row = LazyRow(self.folder, self.shards[number], position_in_shard, self.column_names, self._read_together)
        row.fetch(dict.fromkeys([*_ALWAYS_READ, *columns]))
        return Clip(row, self._columns)


class JoinedClips(ClipSequence):
    """The clips of several sets, one set after another."""

    def __init__(self, sets: list[Clips]) -> None:
        self.sets = sets
        self.shards = [shard for clips in sets for shard in clips.shards]
        self.own_columns = {name: column for name, column in sets[0].own_columns.items() if name in self.column_names}
        self._set_starts = _starts(map(len, sets))

    def __repr__(self) -> str:
        return f"Clips({[clips.folder for clips in self.sets]}, split={self.sets[0].split!r}, len={len(self)})"

    def read(self, position: int, columns: Iterable[str] = ()) -> Clip:
        number, position_in_set = _locate(self._set_starts, position)
        return self.sets[number].read(position_in_set, columns)


@overload
def load(path: storage.PathLike, split: str | None = None) -> Clips: ...  # type: ignore[overload-overlap]
@overload
def load(path: Sequence[storage.PathLike], split: str | None = None) -> JoinedClips: ...
def load(path: storage.Paths, split: str | None = None) -> ClipSequence:
    """Open the set at `path`, or a list of sets as one. With `split`, it has only the clips of that split."""
    folders = [storage.locate(one_path) for one_path in storage.listed(path)]
    if not folders or len(set(folders)) < len(folders):
        raise UsageError(f"load takes one or more sets, each once, not {folders}")
    wanted = None if split is None else split_name(split)
    sets = [Clips(folder, read_manifest(folder), wanted) for folder in folders]
    splits = dict.fromkeys(shard.split for clips in sets for shard in clips.manifest.shards)
    if wanted is not None and wanted not in splits:
        raise UsageError(f"{' or '.join(folders)} has no clips in a split named {split!r}; it has {', '.join(splits)}")
    return sets[0] if isinstance(path, str | os.PathLike) else JoinedClips(sets)
