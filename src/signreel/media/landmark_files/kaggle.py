"""Read the Parquet files of Google's two Kaggle contests, whose points are fractions of the frame or NaN.

A file of isolated signs has one clip, with a row for each point of each frame. A file of fingerspelling has about a
thousand sequences one after another, with a row for each frame. It is read as one recording, of which each sequence is
a span.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from signreel import storage
from signreel.errors import ClipRejected, Reason
from signreel.media.frames import check_length
from signreel.media.landmark_files.base import PLACES, LandmarkFile, no_points, unreadable
from signreel.vision.landmarks.points import PARTS

# These are the contests' names for the parts, in their order, with signreel's.
PART_OF_TYPE = {"face": "face", "left_hand": "left_hand", "pose": "body", "right_hand": "right_hand"}
POINTS_PER_FRAME = sum(PARTS.values())
AXES = ("x", "y", "z")

_MOST_SEQUENCE_FRAMES = 500_000  # in one file of fingerspelling; this many take 3.3 GB in a temporary file
_COLUMNS_AT_ONCE = 64
_SEQUENCE_ID = "sequence_id"
_SIGN_COLUMNS = ["frame", "type", "landmark_index", *AXES]
# This maps each column of a file of fingerspelling to its point's place and its axis.
_WIDE_COLUMNS = {
    f"{axis}_{kind}_{number}": (PLACES[part].start + number, axis_number)
    for axis_number, axis in enumerate(AXES)
    for kind, part in PART_OF_TYPE.items()
    for number in range(PARTS[part])
}


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, UnicodeError, OSError) as error:
        # Arrow raises OSError for damage too. A failure of the storage has an errno, or names its URL.
        if isinstance(error, OSError) and (error.errno or "://" in str(error)):
            raise
        cause = str(error).partition("\n")[0]
        raise unreadable(f"it is cut short, damaged or not a Parquet file of landmarks ({cause:.100})") from error


def _as_array(column: pa.ChunkedArray, dtype: pa.DataType) -> np.ndarray:
    """Return a column as an array. A null float becomes NaN, and a null whole number is damage."""
    if column.null_count and pa.types.is_integer(dtype):
        raise unreadable("some of its rows do not say which point, frame or sequence they are")
    return column.cast(dtype).to_numpy()


def open_kaggle_file(file: IO[bytes], location: str, stamp: str) -> LandmarkFile:
    """Return the open file at `location` as whichever contest's it is."""
    sequences = _sequences_in(location, stamp)
    if sequences is not None:
        return _SequencesFile(location, stamp, sequences)
    with _reporting_damage():
        return _SignFile(pq.ParquetFile(file, read_dictionary=["type"]))


class _KaggleFile(LandmarkFile):
    usual_size = (1024, 1024)  # a square leaves the points as the contests' models see them


class _SignFile(_KaggleFile):
    description = "a file of Kaggle's isolated signs"

    def __init__(self, parquet: pq.ParquetFile) -> None:
        check_length(_row_count(parquet) // POINTS_PER_FRAME)
        self._parquet = parquet
        number_of_row = _as_array(parquet.read(["frame"], use_threads=False)["frame"], pa.int32())
        self._numbers, self._frames = np.unique(number_of_row, return_inverse=True)
        self.frame_count = len(self._numbers)
        check_length(self.frame_count)

    @property
    def frame_numbers(self) -> np.ndarray:
        return self._numbers.astype(np.int64) - self._numbers[:1]

    def read(self, frames: range) -> np.ndarray:
        with _reporting_damage():
            table = self._parquet.read(["type", "landmark_index", *AXES], use_threads=False)
            kinds = pc.index_in(table["type"], pa.array(list(PART_OF_TYPE)))
            if kinds.null_count:
                raise unreadable(f"its skeleton is not MediaPipe Holistic's, which has {', '.join(PART_OF_TYPE)}")
            numbers = _as_array(table["landmark_index"], pa.int32())
            values = [_as_array(table[axis], pa.float32()) for axis in AXES]
        starts = np.array([PLACES[part].start for part in PART_OF_TYPE.values()])[kinds.to_numpy()]
        counts = np.array([PARTS[part] for part in PART_OF_TYPE.values()])[kinds.to_numpy()]
        is_known = (numbers >= 0) & (numbers < counts)  # the irises are left out

        points = no_points(self.frame_count)
        points[self._frames[is_known], (starts + numbers)[is_known], :3] = np.column_stack(values)[is_known]
        return points[frames.start : frames.stop]


class _SequencesFile(_KaggleFile):
    description = "a file of Kaggle's fingerspelling"

    def __init__(self, location: str, stamp: str, sequences: np.ndarray) -> None:
        self._location = location
        self._stamp = stamp
        self._sequences = sequences
        self.frame_count = len(sequences)

    def read(self, frames: range) -> np.ndarray:
        if len(np.unique(self._sequences[frames.start : frames.stop])) > 1:
            raise unreadable("it holds several sequences; give the contest's table or folder as SOURCE")
        names, values = _unpacked_columns(self._location, self._stamp)
        places, axes = zip(*map(_WIDE_COLUMNS.__getitem__, names), strict=True)
        points = no_points(len(frames))
        points[:, places, axes] = values[:, frames.start : frames.stop].T
        return points


def _row_count(parquet: pq.ParquetFile) -> int:
    return sum(parquet.metadata.row_group(number).num_rows for number in range(parquet.num_row_groups))


@lru_cache(maxsize=4)
def _sequences_in(location: str, stamp: str) -> np.ndarray | None:
    """Return the sequence id of each frame in a file of fingerspelling, or None for a file of one isolated sign.

    `stamp` is only part of the cache's key.
    """
    with storage.open_file(location, read_ahead=False) as file, _reporting_damage():
        parquet = pq.ParquetFile(file)
        names = set(parquet.schema_arrow.names)
        if names.issuperset(_SIGN_COLUMNS):
            return None
        if _SEQUENCE_ID not in names or names.isdisjoint(_WIDE_COLUMNS):
            raise unreadable("it has the columns of neither of Kaggle's contests")
        if _row_count(parquet) > _MOST_SEQUENCE_FRAMES:
            raise ClipRejected(Reason.TOO_LARGE, f"its sequences have more than {_MOST_SEQUENCE_FRAMES:,} frames")
        return _as_array(parquet.read([_SEQUENCE_ID], use_threads=False)[_SEQUENCE_ID], pa.int64())


def sequence_frames(location: str) -> dict[str, range]:
    """Return the frames of each sequence in a file of fingerspelling, by its id. Raise ClipRejected or OSError."""
    entry = storage.find(location)
    sequences = _sequences_in(location, entry.stamp if entry else storage.MISSING)
    if sequences is None:
        raise unreadable("it is a file of Kaggle's isolated signs")
    ids, firsts, counts = np.unique(sequences, return_index=True, return_counts=True)
    rows = zip(ids.tolist(), firsts.tolist(), counts.tolist(), strict=True)
    return {str(sequence): range(first, first + count) for sequence, first, count in rows}


@lru_cache(maxsize=2)
def _unpacked_columns(location: str, stamp: str) -> tuple[list[str], np.ndarray]:
    """Return the names of a file's columns of points, and their (columns, frames) values.

    Parquet cannot give a few rows without decoding all the others, which take a gigabyte. So a worker decodes each
    file once, a few columns at a time, into a temporary file that has no name.
    """
    with storage.open_file(location, read_ahead=False) as file, tempfile.TemporaryFile() as unpacked:
        with _reporting_damage():
            parquet = pq.ParquetFile(file, pre_buffer=True)
            names = [name for name in dict.fromkeys(parquet.schema_arrow.names) if name in _WIDE_COLUMNS]
            for first in range(0, len(names), _COLUMNS_AT_ONCE):
                some_names = names[first : first + _COLUMNS_AT_ONCE]
                table = parquet.read(some_names, use_threads=False)
                for name in some_names:
                    unpacked.write(_as_array(table[name], pa.float32()).data)
        unpacked.flush()
        return names, np.memmap(unpacked, np.float32, "r").reshape(len(names), -1)
