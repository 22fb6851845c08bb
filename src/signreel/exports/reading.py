"""Read a clip in its exported form, for the formats that take every column of a set.

Each column's kind gives that form, which has no nulls and nothing ragged. The clip's prior is added to it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from signreel.media.pictures import Pictures
from signreel.sets.columns import Column
from signreel.sets.loading import Clip
from signreel.sets.manifest import Shard
from signreel.sets.shards import LazyRow, read_cells

Keys = tuple[str, ...]  # lead to a value in nested dicts: a column's name, and then the names of fields


class PictureFiles(NamedTuple):
    """These are the files of one series of pictures: an image for each frame, or one MP4."""

    keys: Keys
    files: Sequence[bytes | pa.Buffer]
    is_video: bool


def _take_pictures(values: dict[str, Any], keys: Keys = ()) -> list[PictureFiles]:
    """Remove the pictures from nested dicts, and return them."""
    taken = []
    for name, value in list(values.items()):
        if isinstance(value, Pictures):
            taken.append(PictureFiles((*keys, name), value.files, value.is_video))
            del values[name]
        elif isinstance(value, dict):
            taken += _take_pictures(value, (*keys, name))
    return taken


@dataclass(frozen=True)
class ExportedClip:
    """This is one clip of a shard, which is read in two parts so that a long clip is never in memory whole."""

    source: str  # the set's folder
    shard: Shard
    position: int
    columns: Sequence[Column]

    def picture_columns(self) -> Iterator[PictureFiles]:
        """Yield each column that is nothing but pictures. They are most of a clip, and stay in Arrow's memory."""
        for column in self.columns:
            if column.kind.is_pictures:
                yield self._read_picture_column(column.name)

    def _read_picture_column(self, name: str) -> PictureFiles:
        # Arrow holds a column twice while it reads it, and would keep that room.
        pa.default_memory_pool().release_unused()
        cell = read_cells(self.source, self.shard, self.position, [name])[name].chunk(0)
        is_video = not pa.types.is_list(cell.type)
        files = cell if is_video else cell.flatten()
        pa.default_memory_pool().release_unused()
        return PictureFiles((name,), [file.as_buffer() for file in files.field("bytes")], is_video)

    def other_columns(self) -> tuple[dict[str, Any], list[PictureFiles]]:
        """Return the values of the other columns with the prior, and apart from those the pictures inside them."""
        others = [column for column in self.columns if not column.kind.is_pictures]
        row = LazyRow(self.source, self.shard, self.position, [column.name for column in self.columns])
        row.fetch(column.name for column in others)
        values = {column.name: column.kind.export(row[column.name]) for column in others}
        if "motion" in values:
            values["prior"] = Clip(row).read_prior(dtype=np.float16)
        pictures = _take_pictures(values)
        return values, pictures
