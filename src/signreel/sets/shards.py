"""Write and read a set's shards, which are Parquet files with one row for each clip.

Each clip is its own row group, so that any clip can be read alone. The cost is that even a small column, such as the
labels, takes one read per clip. So the file's footer repeats the small columns in an index, which takes a single read.

The footer also has keys. A key is a hash of the inputs that produced some data. A later run compares keys to decide
which rows and columns it can reuse. A stage is a processing step that computes some of the columns.
"""

import hashlib
import io
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from signreel import storage
from signreel.errors import SignreelError, UsageError
from signreel.sets import legacy
from signreel.sets.cells import float_arrays, from_cell, to_cell
from signreel.sets.columns import COLUMNS, Row
from signreel.sets.excerpts import UNKNOWN_EXCERPT, Excerpt
from signreel.sets.folder import SHARD_NAME
from signreel.sets.manifest import Shard, read_manifest
from signreel.storage.records import DamagedRecord, as_json, digest, parse_record
from signreel.vision.boxes import Box

_FOOTER_INDEX = b"signreel.index"
_FOOTER_KEYS = b"signreel.keys"
# A footer is in Thrift's compact form. After the key come a field's header, a length as a varint, and the JSON, which
# has no control characters, and then a zero.
_INDEX_IN_FOOTER, _KEYS_IN_FOOTER = (
    re.compile(re.escape(key) + rb"\x18[\x80-\xff]*[\x00-\x7f]([^\x00]*)") for key in (_FOOTER_INDEX, _FOOTER_KEYS)
)
# The index usually lies within so many of a shard's last bytes.
_END_BYTES = 2**15
_END_BYTES_PER_CLIP = 2**11
_BUFFER_BYTES = 2**20


class DamagedShard(SignreelError):
    """The shard itself is missing or damaged, as opposed to the storage being out of reach."""


@lru_cache(maxsize=8192, typed=True)
def _shared(value: Any) -> Any:
    """Return an equal value that was given lately, or else this one."""
    return value


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """One clip in a shard's index: its small columns, and the keys that tell a later run whether to reuse its row."""

    id: str
    split: str
    label: str
    signer: str | None
    extra: str
    num_frames: int
    doubts: tuple[str, ...]
    width: int = 0
    height: int = 0
    face_box: Box | None = None
    face_origin: str | None = None
    hands_found: tuple[int, int] | None = None
    hands_missed: tuple[int, int] | None = None
    landmarks_origin: str | None = None
    path: str = ""  # the path of the original video, as in the column `source`
    frame_rate: float | None = None  # the original video's frame rate
    media_key: str = ""  # a hash that identifies the original and the time span; empty if no keys were stored
    input_keys: dict[str, str] | None = None  # for each stage, a hash of the inputs that are specific to this clip
    excerpt: Excerpt = UNKNOWN_EXCERPT  # which span of which recording the clip shows

    def __post_init__(self) -> None:
        # Many clips agree in these, and a million copies of each would take up to 60 MB.
        self.split = _shared(self.split)
        self.label = _shared(self.label)
        self.signer = _shared(self.signer)
        self.extra = _shared(self.extra)
        self.width = _shared(self.width)
        self.height = _shared(self.height)
        self.face_origin = _shared(self.face_origin)
        self.frame_rate = _shared(self.frame_rate)

    def as_row(self, columns: Iterable[str]) -> Row:
        """Return some of the indexed columns, just as the clip's row has them."""
        row = {}
        for name in columns:
            value = getattr(self, name)
            row[name] = list(value) if type(value) is tuple else value
        return row


_INDEXED_COLUMNS = frozenset(name for name in Entry.__struct_fields__ if name in COLUMNS)


@dataclass(frozen=True)
class ShardIndex:
    """A shard's index is what its footer says of its clips and of its columns."""

    shard: Shard
    entries: list[Entry]
    keys: dict[str, str]  # for each column, a hash of the stages that produced it

    def row_key(self, position: int, columns: Iterable[str]) -> str:
        """Return a key that changes whenever the row's `columns` may have changed.

        Relabelling the clip or moving it to another shard does not change the key, unless the row has no stored keys.
        """
        entry = self.entries[position]
        if not entry.media_key:
            return f"{self.shard.sha256}#{position}"
        return digest(entry.media_key, entry.input_keys, [self.keys.get(name) for name in columns])


class HashingWriter(io.RawIOBase):
    """Wraps a file and hashes what is written to it, so that the file need not be read back to be hashed."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._hash = hashlib.sha256()
        self.size_bytes = 0

    @property
    def sha256(self) -> str:
        """The hash of all that has been written so far."""
        return self._hash.hexdigest()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.size_bytes

    def write(self, content: Any) -> int:
        self._hash.update(content)
        self.size_bytes += len(content)
        return self._file.write(content)


def _parquet_writer(sink: pa.NativeFile, schema: pa.Schema) -> pq.ParquetWriter:
    """Open a writer that compresses only arrays of floats, since no codec shrinks a JPEG."""
    arrays = list(float_arrays(schema))
    return pq.ParquetWriter(
        sink,
        schema,
        use_dictionary=False,
        write_statistics=False,  # they would copy frames into the footer
        use_byte_stream_split=arrays or False,
        compression=dict.fromkeys(arrays, "zstd") or "none",
        write_page_checksum=True,
    )


class ShardWriter:
    """This context manager writes the rows of one split to a shard as they come.

    After the `with` block, `shard` describes the file. With no rows it stays None, and no file is made.
    """

    def __init__(self, folder: str, file: str, schema: pa.Schema, keys: Mapping[str, str] | None = None) -> None:
        self._folder = folder
        self._file = file
        self._schema = schema
        self._keys = keys or {}
        self._open_files = ExitStack()
        self._entries: list[Entry] = []
        self.shard: Shard | None = None

    def __enter__(self) -> "ShardWriter":
        return self

    def _check_columns(self, row: Row) -> None:
        if mismatched := row.keys() ^ set(self._schema.names):
            name = min(mismatched)
            if name in row:
                raise UsageError(f"a clip's row has the column {name!r}, which nothing declared")
            raise UsageError(f"a clip's row lacks the column {name!r}")

    def _open(self) -> None:
        file = self._open_files.enter_context(storage.replacing(storage.join(self._folder, self._file)))
        self._sink = HashingWriter(file)
        # Arrow writes each page's header by itself, and each call into Python costs more than copying it does.
        buffered = self._open_files.enter_context(pa.output_stream(self._sink, buffer_size=_BUFFER_BYTES))
        self._writer = self._open_files.enter_context(_parquet_writer(buffered, self._schema))

    def add(self, row: Row, **indexed: Any) -> None:
        """Write one clip. The row's values may be in their stored form, or Arrow cells from `read_cells`.

        The keyword arguments set further fields of the clip's Entry in the index.
        """
        self._check_columns(row)
        if not self._entries:
            self._open()
        cells = {field.name: to_cell(row[field.name], field.type) for field in self._schema}
        self._writer.write_table(pa.Table.from_arrays(list(cells.values()), schema=self._schema))
        small = {name: cells[name][0].as_py() for name in _INDEXED_COLUMNS if name in cells}
        source = cells["source"][0].as_py()
        self._entries.append(msgspec.convert(small | source | indexed, Entry))

    def __exit__(self, *failure: Any) -> None:
        if failure[0] or not self._entries:
            self._open_files.__exit__(*failure)
            return
        footer = {_FOOTER_INDEX: as_json(self._entries), _FOOTER_KEYS: as_json(self._keys)}
        with self._open_files:
            self._writer.add_key_value_metadata(footer)
        self.shard = Shard(
            file=self._file,
            split=self._entries[0].split,
            clips=len(self._entries),
            frames=sum(entry.num_frames for entry in self._entries),
            bytes=self._sink.size_bytes,
            sha256=self._sink.sha256,
        )


@lru_cache(maxsize=128)
def _cached_footer(location: str, sha256: str) -> pq.FileMetaData:
    """Read a shard's footer. `sha256` is only part of the cache key, so that a replaced file is read afresh."""
    with storage.open_file(location, read_ahead=False) as file:
        return pq.read_metadata(file)


def _check_still_listed(folder: str, shard: Shard) -> None:
    """Raise SignreelError if the manifest no longer lists the shard, because the set changed after it was opened."""
    try:
        if shard in read_manifest(folder).shards:
            return
    except UsageError:  # the folder is no longer a set
        pass
    except (SignreelError, OSError):  # the manifest is unreadable, so let the caller report the shard's own error
        return
    raise SignreelError(f"the set {folder} has changed since it was opened; load it again, or repeat the command")


@contextmanager
def _opened(folder: str, shard: Shard) -> Iterator[pq.ParquetFile]:
    """Open a shard for one read. No file stays open afterwards, so threads and forks can share a loaded set."""
    location = storage.join(folder, shard.file)
    try:
        with storage.open_file(location, read_ahead=False) as file:
            if file.seek(0, io.SEEK_END) != shard.bytes:  # the file may have been replaced by another of this name
                _check_still_listed(folder, shard)
            footer = _cached_footer(location, shard.sha256)
            is_remote = not storage.is_local(location)
            yield pq.ParquetFile(file, metadata=footer, pre_buffer=is_remote, page_checksum_verification=True)
    except FileNotFoundError as error:
        _check_still_listed(folder, shard)
        raise DamagedShard(f"{location} is missing, though the set's manifest names it") from error
    except (pa.ArrowException, OSError) as error:
        _check_still_listed(folder, shard)
        # Arrow raises OSError for corrupt content too. A failure to reach the file differs in that it has an errno, if
        # it comes from the operating system, or names the location, if it comes from `storage`.
        is_unreachable = isinstance(error, OSError) and (error.errno or location in str(error))
        failure = SignreelError if is_unreachable else DamagedShard
        raise failure(f"{location} cannot be read: {error}") from error


def read_schema(folder: str, shard: Shard) -> pa.Schema:
    """Return the names and Arrow types of a shard's columns."""
    with _opened(folder, shard) as parquet:
        return parquet.schema_arrow.remove_metadata()


def _footer_values(folder: str, shard: Shard) -> Mapping[bytes, bytes]:
    with _opened(folder, shard) as parquet:
        return parquet.metadata.metadata or {}


def _entries_in(footer: Mapping[bytes, bytes], file: str) -> list[Entry]:
    return parse_record(footer.get(_FOOTER_INDEX, b""), list[Entry], file)


def read_index(folder: str, shard: Shard) -> ShardIndex:
    """Read a shard's index from its footer."""
    index = _index_at_end(folder, shard) or _index_in_footer(folder, shard)
    return replace(index, entries=legacy.upgraded_entries(folder, shard, index.entries))


def _index_in_footer(folder: str, shard: Shard) -> ShardIndex:
    """Have Arrow read the whole footer, and return the index in it, or say what is wrong with the shard."""
    footer = _footer_values(folder, shard)
    keys = parse_record(footer.get(_FOOTER_KEYS, b"{}"), dict[str, str], shard.file)
    return ShardIndex(shard, _entries_in(footer, shard.file), keys)


def _index_at_end(folder: str, shard: Shard) -> ShardIndex | None:
    """Return a shard's index if it can be found by its keys in the file's last bytes, which takes one request.

    That is several times as fast as Arrow is, since nearly all of a footer describes the row groups.
    """
    start = max(shard.bytes - _END_BYTES - _END_BYTES_PER_CLIP * shard.clips, 0)
    try:
        end = storage.read_range(storage.join(folder, shard.file), start, shard.bytes + 1)
    except OSError:
        return None
    footer_start = max(len(end) - 8 - int.from_bytes(end[-8:-4], "little"), 0)
    entries = _INDEX_IN_FOOTER.search(end, footer_start)
    keys = _KEYS_IN_FOOTER.search(end, footer_start)
    if not (entries and keys and len(end) == shard.bytes - start and end.endswith(b"PAR1")):
        return None
    try:
        decoded_keys = msgspec.json.decode(keys[1], type=dict[str, str])
        return ShardIndex(shard, msgspec.json.decode(entries[1], type=list[Entry]), decoded_keys)
    except msgspec.DecodeError:
        return None


def read_indexes(folder: str, shards: Iterable[Shard]) -> list[ShardIndex]:
    """Return the index of each of the shards, leaving out those that cannot be read."""

    def index_or_none(shard: Shard) -> ShardIndex | None:
        try:
            return read_index(folder, shard)
        except (DamagedShard, DamagedRecord):
            return None

    return [index for index in storage.in_parallel(folder, index_or_none, shards) if index]


def is_shard(folder: str, file: str) -> bool:
    """Say whether signreel wrote the file at that path, by its footer and not only by its name."""
    name = posixpath.basename(file)
    if not SHARD_NAME.fullmatch(name):
        return False
    try:
        with storage.open_file(storage.join(folder, file), read_ahead=False) as opened:
            entries = _entries_in(pq.read_metadata(opened).metadata or {}, file)
    except (pa.ArrowException, DamagedRecord, FileNotFoundError, PermissionError):
        return False
    split = name.rpartition("-")[0]
    return any(entry.split == split for entry in entries)


def read_cells(folder: str, shard: Shard, position: int, columns: Collection[str] | None = None) -> Row:
    """Read some or all of one clip's columns as Arrow cells, which can be copied without being converted."""
    names = None if columns is None else list(columns)
    with _opened(folder, shard) as parquet:
        table = parquet.read_row_group(position, names, use_threads=False)
    return dict(zip(table.column_names, table.columns, strict=True))


def read_row(folder: str, shard: Shard, position: int, columns: Collection[str] | None = None) -> Row:
    """Read some or all of one clip's columns in their stored form."""
    return {name: from_cell(cell) for name, cell in read_cells(folder, shard, position, columns).items()}


def read_rows(folder: str, shard: Shard) -> Iterator[Row]:
    """Yield each of a shard's clips in turn, with all its columns."""
    return (read_row(folder, shard, position) for position in range(shard.clips))


def read_table(folder: str, shard: Shard, columns: Sequence[str]) -> pa.Table:
    """Read some columns of all of a shard's clips as an Arrow table, leaving out those that the shard lacks."""
    with _opened(folder, shard) as parquet:
        return parquet.read(list(columns), use_threads=False).replace_schema_metadata()


def read_columns(folder: str, shard: Shard, columns: Sequence[str], index: ShardIndex | None = None) -> list[Row]:
    """Read some columns of all of a shard's clips, from its index if the index has all of those columns.

    A column that the shard lacks is given as None. A caller that has read the shard's `index` already can pass it, so
    that it is not parsed again.
    """
    if _INDEXED_COLUMNS.issuperset(columns):
        entries = (index or _index_at_end(folder, shard) or _index_in_footer(folder, shard)).entries
        if legacy.indexes_all(entries, columns):
            return [entry.as_row(columns) for entry in entries]
    table = read_table(folder, shard, columns)
    if not table.num_columns:
        return [dict.fromkeys(columns) for _ in range(shard.clips)]
    return [{name: row.get(name) for name in columns} for row in table.to_pylist()]


class LazyRow(Mapping[str, Any]):
    """A lazy row reads each of a clip's columns when it is first asked for. The `small` columns are read together."""

    def __init__(
        self, folder: str, shard: Shard, position: int, names: Sequence[str], small: Collection[str] = ()
    ) -> None:
        self._folder = folder
        self._shard = shard
        self._position = position
        self._names = names
        self._small = small
        self._fetched: Row = {}

    def fetch(self, names: Iterable[str]) -> None:
        """Read these columns now and in one pass, which saves requests to an object store."""
        if lacking := [name for name in names if name in self._names and name not in self._fetched]:
            self._fetched |= read_row(self._folder, self._shard, self._position, lacking)

    def __getitem__(self, name: str) -> Any:
        if name not in self._fetched:
            self.fetch(self._small if name in self._small else [name])
        return self._fetched[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
