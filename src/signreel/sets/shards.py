"""Writes and reads Parquet shards. One clip is one row group, so that any clip can be read alone."""

import hashlib
import io
import math
import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from signreel import storage
from signreel.errors import SignreelError, UsageError
from signreel.sets.columns import COLUMNS, TABLE_COLUMNS, Column, Row
from signreel.sets.excerpts import UNKNOWN_EXCERPT, Excerpt
from signreel.sets.folder import SHARD_NAME
from signreel.sets.manifest import Manifest, Shard, read_manifest
from signreel.storage.records import DamagedRecord, as_json, digest, parse_record
from signreel.vision.boxes import Box

_REQUESTS_AT_ONCE = 16
_INDEX, _KEYS = b"signreel.index", b"signreel.keys"
_ALWAYS_INDEXED = (*TABLE_COLUMNS, "num_frames", "doubts")
_INDEXED = (*_ALWAYS_INDEXED, "width", "height", "face_box", "face_origin", "hands_found", "hands_missed")


class DamagedShard(SignreelError):
    """The shard itself is at fault, and not the way to it."""


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """A row in the footer, where one read gets the whole shard's. As columns these take a read for each clip."""

    id: str
    split: str
    label: str
    signer: str | None
    extra: str
    num_frames: int
    doubts: tuple[str, ...]
    # Formats 1 and 2 lack the rest, which a rerun goes by.
    width: int = 0
    height: int = 0
    face_box: Box | None = None
    face_origin: str | None = None
    hands_found: tuple[int, int] | None = None
    hands_missed: tuple[int, int] | None = None
    path: str = ""
    frame_rate: float | None = None
    media_key: str = ""  # of the original and the span
    input_keys: dict[str, str] | None = None  # by stage: of what it was given for this clip alone
    excerpt: Excerpt = UNKNOWN_EXCERPT


@dataclass(frozen=True)
class ShardIndex:
    shard: Shard
    entries: list[Entry]
    keys: dict[str, str]  # by column: of the stages behind it

    def row_key(self, position: int, columns: Iterable[str]) -> str:
        """Changes when the row's `columns` may have, and not when it is relabelled or moves to another shard."""
        if not (entry := self.entries[position]).media_key:
            return f"{self.shard.sha256}#{position}"
        return digest(entry.media_key, entry.input_keys, [self.keys.get(name) for name in columns])

    def rows(self, columns: Collection[str]) -> list[Row] | None:
        """As `read_columns` gives them, if the footer has them all."""
        if not set(columns) <= set(_INDEXED if self.entries[0].width else _ALWAYS_INDEXED):
            return None
        return [
            {name: list(value) if type(value := getattr(entry, name)) is tuple else value for name in columns}
            for entry in self.entries
        ]


class Hashing(io.RawIOBase):
    """Hashes what is written, which spares reading a shard back from an object store."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.digest, self.size = file, hashlib.sha256(), 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size

    def write(self, content: Any) -> int:
        self.digest.update(content)
        self.size += len(content)
        return self._file.write(content)


def _is_array(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) and pa.types.is_list(kind.value_type)


def _holds_arrays(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and any(_is_array(each.type) or _holds_arrays(each.type) for each in kind)


def _float_arrays(fields: Any, path: str = "") -> Iterator[str]:
    """Their names in Parquet."""
    for each in fields:
        name, kind = path + each.name, each.type
        while _is_array(each.type) and pa.types.is_list(kind):
            name, kind = f"{name}.list.element", kind.value_type
        if pa.types.is_struct(kind):
            yield from _float_arrays(kind, f"{name}.")
        elif kind is not each.type and pa.types.is_floating(kind) and kind.bit_width > 16:
            yield name


def _to_arrow(value: Any, kind: pa.DataType) -> Any:
    if isinstance(value, pa.ChunkedArray):
        return value
    if isinstance(value, dict) and _holds_arrays(kind):
        return pa.StructArray.from_arrays([_to_arrow(value[each.name], each.type) for each in kind], fields=list(kind))
    if not isinstance(value, np.ndarray):
        return pa.array([value], kind)
    cell, shape = pa.array(value.ravel()), (1, *value.shape)
    for axis in range(value.ndim, 0, -1):
        cell = pa.ListArray.from_arrays(np.arange(math.prod(shape[:axis]) + 1, dtype=np.int32) * shape[axis], cell)
    return cell


def _from_arrow(value: Any) -> Any:
    """Nested lists come as one array, since a Python object for each number would cost more than the frames."""
    if not isinstance(value, pa.ChunkedArray):
        return value
    if _holds_arrays(value.type):
        return {field.name: _from_arrow(cell) for field, cell in zip(value.type, value.flatten(), strict=True)}
    if not _is_array(value.type):
        return value[0].as_py()
    values, shape = value.chunk(0), []
    while pa.types.is_list(values.type):
        shape.append(len(values[0]) if len(values) else 0)
        values = values.flatten()
    return values.to_numpy(zero_copy_only=False).reshape(shape)


class ShardWriter:
    """Writes rows of one split as they come. `shard` is set once it is closed; with no rows, no file is made."""

    def __init__(self, folder: str, file: str, schema: pa.Schema, keys: Mapping[str, str] | None = None) -> None:
        self._folder, self._file, self._schema, self._keys = folder, file, schema, keys or {}
        self._open_files, self._entries = ExitStack(), list[Entry]()
        self.shard: Shard | None = None

    def __enter__(self) -> "ShardWriter":
        return self

    def add(self, row: Row, **indexed: Any) -> None:
        """A value may be a cell from `read_cells`, which is copied as it is. `indexed` are more fields of its Entry."""
        if unknown := row.keys() ^ set(self._schema.names):
            what = "has the column {!r}, which nothing declared" if min(unknown) in row else "lacks the column {!r}"
            raise UsageError(f"a clip's row {what.format(min(unknown))}")
        if not self._entries:
            target = self._open_files.enter_context(storage.replacing(storage.join(self._folder, self._file)))
            self._sink = Hashing(target)
            # No codec shrinks JPEG, and its statistics would copy frames into the footer.
            arrays = list(_float_arrays(self._schema))
            options: dict[str, Any] = {
                "use_dictionary": False,
                "write_statistics": False,
                "use_byte_stream_split": arrays or False,
            }
            options["compression"] = dict.fromkeys(arrays, "zstd") or "none"
            writer = pq.ParquetWriter(self._sink, self._schema, write_page_checksum=True, **options)
            self._writer = self._open_files.enter_context(writer)
        cells = [_to_arrow(row[field.name], field.type) for field in self._schema]
        self._writer.write_table(pa.Table.from_arrays(cells, schema=self._schema))
        names = (*_INDEXED, "source")
        small = {name: cells[self._schema.get_field_index(name)][0].as_py() for name in names if name in row}
        self._entries.append(msgspec.convert({**small, **small["source"], **indexed}, Entry))

    def __exit__(self, *failure: Any) -> None:
        if failure[0] or not self._entries:
            self._open_files.__exit__(*failure)
            return
        with self._open_files:
            self._writer.add_key_value_metadata({_INDEX: as_json(self._entries), _KEYS: as_json(self._keys)})
        clips, frames = len(self._entries), sum(entry.num_frames for entry in self._entries)
        self.shard = Shard(
            self._file, self._entries[0].split, clips, frames, self._sink.size, self._sink.digest.hexdigest()
        )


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
        return parquet.schema_arrow.remove_metadata()


def columns_of(folder: str, manifest: Manifest, shard: Shard | None = None) -> list[Column]:
    """Formats 1 and 2 list none, so `shard` or their first is asked. Their swapped sets have a null `motion`."""
    if manifest.columns:
        return manifest.columns
    names = read_schema(folder, shard or manifest.shards[0]).names
    return [COLUMNS[name] for name in names if not (name == "motion" and manifest.settings.swap)]


def read_index(folder: str, shard: Shard) -> ShardIndex:
    with _opened(folder, shard) as parquet:
        stored = parquet.metadata.metadata or {}
    entries = parse_record(stored.get(_INDEX, b""), list[Entry], shard.file)
    return ShardIndex(shard, entries, parse_record(stored.get(_KEYS, b"{}"), dict[str, str], shard.file))


def read_indexes(out: str, shards: Iterable[Shard]) -> list[ShardIndex]:
    """Return the index of each of the shards, leaving out those that cannot be read."""

    def read(shard: Shard) -> ShardIndex | None:
        with suppress(DamagedShard, DamagedRecord):
            return read_index(out, shard)
        return None

    with ThreadPoolExecutor(1 if storage.is_local(out) else _REQUESTS_AT_ONCE) as threads:
        return list(filter(None, threads.map(read, shards)))


def is_shard(folder: str, file: str) -> bool:
    """Say whether signreel wrote the file at that path, by its footer and not only by its name."""
    if not SHARD_NAME.fullmatch(name := posixpath.basename(file)):
        return False
    try:
        with storage.open_file(storage.join(folder, file), read_ahead=False) as opened:
            stored = pq.read_metadata(opened).metadata or {}
        entries = parse_record(stored.get(_INDEX, b""), list[Entry], file)
    except (pa.ArrowException, DamagedRecord, FileNotFoundError, PermissionError):
        return False
    return any(entry.split == name.rpartition("-")[0] for entry in entries)


def _old_excerpt(source: Row) -> Excerpt:
    """All that formats 1 and 2 know of a recording: the hash of a whole one, and the name of one that has spans."""
    is_whole = not source["start"] and source["end"] is None
    return Excerpt(source["sha256"] if is_whole else digest(source["path"]), source["start"] or 0, source["end"])


def read_entries(folder: str, index: ShardIndex) -> list[Entry]:
    """The index's own, with an excerpt for each. Where it lacks them, that takes a read for each clip."""
    if all(entry.excerpt.recording for entry in index.entries):
        return index.entries
    sources = (row["source"] for row in read_columns(folder, index.shard, ["source"]))
    return [
        entry
        if entry.excerpt.recording
        else msgspec.structs.replace(entry, excerpt=_old_excerpt(its), path=its["path"])
        for entry, its in zip(index.entries, sources, strict=True)
    ]


def read_cells(folder: str, shard: Shard, position: int, columns: Collection[str] | None = None) -> Row:
    """One row, left as Arrow holds it."""
    with _opened(folder, shard) as parquet:
        table = parquet.read_row_group(position, None if columns is None else list(columns), use_threads=False)
    return dict(zip(table.column_names, table.columns, strict=True))


def read_row(folder: str, shard: Shard, position: int, columns: Collection[str] | None = None) -> Row:
    return {name: _from_arrow(cell) for name, cell in read_cells(folder, shard, position, columns).items()}


class LazyRow(Mapping[str, Any]):
    """A row whose columns are read when they are first asked for. The small ones come together."""

    def __init__(self, folder: str, shard: Shard, position: int, names: Sequence[str], small: Collection[str]) -> None:
        self._place, self._names, self._small = (folder, shard, position), names, small
        self._read: Row = {}

    def fetch(self, names: Iterable[str]) -> None:
        """In one pass, which on an object store saves requests."""
        if lacking := [name for name in names if name in self._names and name not in self._read]:
            self._read |= read_row(*self._place, lacking)

    def __getitem__(self, name: str) -> Any:
        if name not in self._read:
            self.fetch(self._small if name in self._small else [name])
        return self._read[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def read_rows(folder: str, shard: Shard) -> Iterator[Row]:
    return (read_row(folder, shard, position) for position in range(shard.clips))


def read_columns(folder: str, shard: Shard, columns: list[str]) -> list[Row]:
    """A column that the shard lacks is None."""
    if set(columns) <= set(_INDEXED) and (indexed := read_index(folder, shard).rows(columns)):
        return indexed
    with _opened(folder, shard) as parquet:
        rows = parquet.read(columns, use_threads=False).to_pylist() or [{}] * shard.clips
    return [{name: row.get(name) for name in columns} for row in rows]
