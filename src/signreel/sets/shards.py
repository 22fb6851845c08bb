"""Writes and reads Parquet shards. One clip is one row group, so that any clip can be read alone."""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from signreel import storage
from signreel.errors import SignreelError, UsageError
from signreel.sets.columns import Row, schema_of
from signreel.sets.manifest import Shard, read_manifest

# Copied into each footer, where one read gets them for the whole shard. As columns they take a read for each clip.
INDEXED = ("id", "split", "label", "signer", "extra", "num_frames", "doubts")
_INDEX_KEY = b"signreel.index"


class DamagedShard(SignreelError):
    """The shard itself is at fault, and not the way to it."""


class _Hashing(io.RawIOBase):
    """Hashes what is written, which spares reading a shard back from an object store."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.digest, self.size = file, hashlib.sha256(), 0

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        self.digest.update(content)
        self.size += len(content)
        return self._file.write(content)


class ShardWriter:
    """Writes rows of one split as they come. `shard` is set once it is closed; with no rows, no file is made."""

    def __init__(self, folder: str, file: str) -> None:
        self._folder, self._file, self._open_files = folder, file, ExitStack()
        self._index: list[dict[str, Any]] = []
        self.shard: Shard | None = None

    def __enter__(self) -> "ShardWriter":
        return self

    def add(self, row: Row) -> None:
        if not self._index:
            target = self._open_files.enter_context(storage.replacing(storage.join(self._folder, self._file)))
            self._sink, self._schema = _Hashing(target), schema_of(row)
            # Nearly all of a shard is JPEG, which no codec shrinks; its statistics would copy frames into the footer.
            options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
            writer = pq.ParquetWriter(self._sink, self._schema, write_page_checksum=True, **options)
            self._writer = self._open_files.enter_context(writer)
        self._writer.write_table(pa.Table.from_pylist([row], self._schema))
        self._index.append({name: value for name, value in row.items() if name in INDEXED})

    def __exit__(self, *failure: Any) -> None:
        if failure[0] or not self._index:
            self._open_files.__exit__(*failure)
            return
        with self._open_files:
            self._writer.add_key_value_metadata({_INDEX_KEY: json.dumps(self._index)})
        split, frames = self._index[0]["split"], sum(row["num_frames"] for row in self._index)
        self.shard = Shard(self._file, split, len(self._index), frames, self._sink.size, self._sink.digest.hexdigest())


def write_shard(folder: str, file: str, rows: Iterable[Row]) -> Shard | None:
    with ShardWriter(folder, file) as writer:
        for row in rows:
            writer.add(row)
    return writer.shard


@lru_cache(maxsize=128)
def _footer(location: str, sha256: str) -> pq.FileMetaData:
    with storage.open_file(location, read_ahead=False) as file:
        return pq.read_metadata(file)


def _check_still_listed(folder: str, shard: Shard) -> None:
    """A rerun deletes or replaces the shards that a reader of the earlier manifest still asks for."""
    try:
        if shard in read_manifest(folder).shards:
            return
    except UsageError:  # it is no longer a set
        pass
    except (SignreelError, OSError):  # nothing can be told, so the shard's own fault stands
        return
    raise SignreelError(f"the set {folder} has changed since it was opened; load it again, or repeat the command")


@contextmanager
def _opened(folder: str, shard: Shard) -> Iterator[pq.ParquetFile]:
    # No handle outlives a read, so a loaded set is safe to share between threads and forked workers.
    location = storage.join(folder, shard.file)
    try:
        with storage.open_file(location, read_ahead=False) as file:
            if file.seek(0, io.SEEK_END) != shard.bytes:  # another shard of this name would give other clips
                _check_still_listed(folder, shard)
            footer = _footer(location, shard.sha256)
            yield pq.ParquetFile(
                file, metadata=footer, pre_buffer=not storage.is_local(location), page_checksum_verification=True
            )
    except FileNotFoundError as error:
        _check_still_listed(folder, shard)
        raise DamagedShard(f"{location} is missing, though the set's manifest names it") from error
    except (pa.ArrowException, OSError) as error:
        _check_still_listed(folder, shard)
        # Arrow reports bad content as a bare OSError too, but ours and the system's name a file.
        is_unreachable = isinstance(error, OSError) and (error.errno or location in str(error))
        raise (SignreelError if is_unreachable else DamagedShard)(f"{location} cannot be read: {error}") from error


def read_schema(folder: str, shard: Shard) -> pa.Schema:
    with _opened(folder, shard) as parquet:
        return parquet.schema_arrow


def read_row(folder: str, shard: Shard, index: int) -> Row:
    with _opened(folder, shard) as parquet:
        return parquet.read_row_group(index, use_threads=False).to_pylist()[0]


def read_columns(folder: str, shard: Shard, columns: list[str]) -> list[dict[str, Any]]:
    with _opened(folder, shard) as parquet:
        if set(columns) <= set(INDEXED):
            index = json.loads(parquet.metadata.metadata[_INDEX_KEY])
            return [{name: row[name] for name in columns} for row in index]
        return parquet.read(columns, use_threads=False).to_pylist()


def read_rows(folder: str, shard: Shard) -> Iterator[Row]:
    return (read_row(folder, shard, index) for index in range(shard.clips))
