"""Read a clip in its exported form, for the export formats that write every column of a set.

`column.kind.export` gives that form, which has no nulls and no ragged arrays. If the clip has motion, its "prior" is
added as one more value: the motion, cropped to line up with the clip's frames.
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

Keys = tuple[str, ...]  # the path to a value in nested dicts: a column's name, and then the names of fields


class PictureFiles(NamedTuple):
    """The encoded files of one series of pictures: an image for each frame, or one MP4."""

    keys: Keys
    files: Sequence[bytes | pa.Buffer]
    is_video: bool


def _pop_pictures(values: dict[str, Any], keys: Keys = ()) -> list[PictureFiles]:
    """Remove the pictures from nested dicts, and return them."""
    taken = []
    for name, value in list(values.items()):
        if isinstance(value, Pictures):
            taken.append(PictureFiles((*keys, name), value.files, value.is_video))
            del values[name]
        elif isinstance(value, dict):
            taken += _pop_pictures(value, (*keys, name))
    return taken


@dataclass(frozen=True)
class ExportedClip:
    """One clip to export. Its picture columns are read apart from the rest, so that less is in memory at once."""

    source: str  # the set's folder
    shard: Shard
    position: int
    columns: Sequence[Column]

    def picture_columns(self) -> Iterator[PictureFiles]:
        """Yield each column that holds only pictures. These are most of a clip's bytes, so they stay Arrow buffers."""
        for column in self.columns:
            if column.kind.is_pictures:
                yield self._read_picture_column(column.name)

    def _read_picture_column(self, name: str) -> PictureFiles:
        # Arrow needs twice a column's size to read it, and its pool would keep that memory unless told to release it.
        pa.default_memory_pool().release_unused()
        cell = read_cells(self.source, self.shard, self.position, [name])[name].chunk(0)
        is_video = not pa.types.is_list(cell.type)
        files = cell if is_video else cell.flatten()
        pa.default_memory_pool().release_unused()
        return PictureFiles((name,), [file.as_buffer() for file in files.field("bytes")], is_video)

    def other_columns(self) -> tuple[dict[str, Any], list[PictureFiles]]:
        """Return the values of all the other columns and the prior, and a list of the pictures nested in them.

        Those pictures, such as the crops of the hands, are removed from the values.
        """
        others = [column for column in self.columns if not column.kind.is_pictures]
        row = LazyRow(self.source, self.shard, self.position, [column.name for column in self.columns])
        row.fetch(column.name for column in others)
        values = {column.name: column.kind.export(row[column.name]) for column in others}
        if "motion" in values:
            values["prior"] = Clip(row).read_prior(dtype=np.float16)
        pictures = _pop_pictures(values)
        return values, pictures
