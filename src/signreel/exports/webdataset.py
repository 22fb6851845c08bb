"""Writes a set as WebDataset tar files, one for each shard.

Hugging Face takes the types from the first few clips, so every clip has the same members, and no value is null.
"""

import io
import json
import tarfile
import tempfile
import zipfile
from collections.abc import Collection, Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa

from signreel import storage
from signreel.exports import Written, file_name, is_pictures, numbered, pictures_of, plain_row
from signreel.media.pictures import Pictures
from signreel.sets.columns import Column, Row
from signreel.sets.manifest import Manifest, Shard
from signreel.sets.shards import Hashing, columns_of, read_index

SUBFOLDER = "webdataset"
HOW_TO_READ = "read the .tar files with webdataset, or with datasets.load_dataset('webdataset', data_dir={out!r})"


def check(columns: Collection[str]) -> None:
    """It needs no extra, and takes any columns."""


def paths(source: str, manifest: Manifest) -> list[list[str]]:
    return [[f"{split}-{number:05d}.tar"] for split, number, _ in numbered(manifest)]


def _leaves(row: Row, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        yield from _leaves(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]


def _spooled() -> IO[bytes]:
    """A tar needs a member's size before its content, and a long clip's should not be in memory twice."""
    return tempfile.SpooledTemporaryFile(2**23)


def _zipped(files: Sequence[Any]) -> IO[bytes]:
    with zipfile.ZipFile(content := _spooled(), "w") as archive:
        for number, file in enumerate(files):
            extension = "png" if bytes(file[:4]) == b"\x89PNG" else "jpg"
            archive.writestr(zipfile.ZipInfo(f"{number:05d}.{extension}"), memoryview(file))
    return content


def _pictures(name: str, files: Sequence[Any], is_video: bool) -> tuple[str, IO[bytes]]:
    return (f"{name}.mp4", io.BytesIO(files[0])) if is_video else (f"{name}.zip", _zipped(files))


def _members(row: Row) -> Iterator[tuple[str, IO[bytes]]]:
    """By extension: a zip or an MP4 for each series of pictures, then all floats and arrays, and then the rest."""
    numbers, texts = {}, {}
    for name, value in _leaves(row):
        if isinstance(value, np.ndarray | float):
            numbers[name] = value
        elif isinstance(value[0] if isinstance(value, list) and value else value, bytes):
            yield _pictures(
                name.removesuffix(".maps").removesuffix(".frames"), Pictures(value).files, isinstance(value, bytes)
            )
        else:  # an empty list would have no type
            texts[name] = json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value
    np.savez_compressed(arrays := _spooled(), allow_pickle=False, **numbers)
    yield "npz", arrays
    yield "json", io.BytesIO(json.dumps(texts, ensure_ascii=False).encode())


def _add_clip(tar: tarfile.TarFile, key: str, place: tuple[str, Shard, int], columns: list[Column]) -> None:
    def add(extension: str, content: IO[bytes]) -> None:
        member = tarfile.TarInfo(f"{key}.{extension}")
        member.size = content.seek(0, io.SEEK_END)
        content.seek(0)
        with content:
            tar.addfile(member, content)

    for column in filter(is_pictures, columns):
        add(*_pictures(column.name, pictures_of(*place, column.name), column.dtype == "video"))
    pa.default_memory_pool().release_unused()
    for member in _members(plain_row(*place, columns)):
        add(*member)


def write(source: str, manifest: Manifest, shard: Shard, out: str, names: list[str]) -> Written:
    columns = columns_of(source, manifest, shard)
    with (
        storage.replacing(storage.join(out, names[0])) as file,
        tarfile.TarFile(fileobj=(sink := Hashing(file)), mode="w", copybufsize=2**20) as tar,
    ):
        for position, entry in enumerate(read_index(source, shard).entries):
            # Readers take all that follows a name's first dot for its extension.
            _add_clip(tar, file_name(entry.id).replace(".", "%2E"), (source, shard, position), columns)
    return Written({names[0]: sink.digest.hexdigest()}, sink.size)


def description_paths(source: str, manifest: Manifest) -> list[str]:
    return []


def describe(source: str, manifest: Manifest, written: list[Written]) -> dict[str, bytes]:
    return {}
