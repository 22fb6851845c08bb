"""Export a set as WebDataset tar files, one for each shard. Each clip becomes several members (files) of a tar.

Hugging Face infers the types from the first few clips, so every clip must have the same members, and no null values.

The public functions are those that `signreel.exports` describes. `source` is the set's folder, and `out` the export's.
"""

import io
import json
import tarfile
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa

from signreel import storage
from signreel.exports import Written
from signreel.exports.naming import file_name, numbered
from signreel.exports.reading import ExportedClip, PictureFiles
from signreel.sets.manifest import Manifest, Shard
from signreel.sets.shards import HashingWriter, read_columns

SUBFOLDER = "webdataset"
HOW_TO_READ = "read the .tar files with webdataset, or with datasets.load_dataset('webdataset', data_dir={out!r})"

_Member = tuple[str, IO[bytes]]  # the extension and the content of one of a clip's files

_MAX_MEMBER_BYTES_IN_MEMORY = 2**23  # a larger member is buffered on disk
_COPY_BYTES = 2**20
_ZLIB_LEVEL = 1  # the default takes 40% longer, and makes floats only 2% smaller
_PNG_SIGNATURE = b"\x89PNG"


def check(columns: Collection[str]) -> None:
    """Accept any columns. This format needs no optional library."""


def paths(source: str, manifest: Manifest) -> list[list[str]]:
    """Return the name of each shard's one tar file."""
    return [[f"{split}-{number:05d}.tar"] for split, number, _ in numbered(manifest)]


def _spooled_file() -> IO[bytes]:
    """Return a temporary file in which to build a member, since a tar needs a member's size before its content.

    The file moves to disk if it grows large, so that a long clip is not in memory twice.
    """
    return tempfile.SpooledTemporaryFile(_MAX_MEMBER_BYTES_IN_MEMORY)


def _pictures_member(pictures: PictureFiles) -> _Member:
    """Return pictures as an MP4 or a zip of images, named after their column or the nested field that holds them."""
    name = ".".join(pictures.keys[:-1] or pictures.keys)
    if pictures.is_video:
        return f"{name}.mp4", io.BytesIO(pictures.files[0])
    content = _spooled_file()
    with zipfile.ZipFile(content, "w") as archive:
        for number, file in enumerate(pictures.files):
            extension = "png" if bytes(file[: len(_PNG_SIGNATURE)]) == _PNG_SIGNATURE else "jpg"
            archive.writestr(zipfile.ZipInfo(f"{number:05d}.{extension}"), memoryview(file))
    return f"{name}.zip", content


def _npz(arrays: dict[str, np.ndarray | float]) -> IO[bytes]:
    """Return an .npz file, as `np.savez_compressed` would write it.

    That function cannot be used, since it takes the arrays' names as keyword arguments and so refuses the name `file`.
    """
    content = _spooled_file()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=_ZLIB_LEVEL) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
    return content


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value in nested dicts, under a name such as `landmarks.body`."""
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _other_members(clip: ExportedClip) -> Iterator[_Member]:
    """Yield the members for the columns that are not purely pictures.

    First come any pictures nested in those columns, then an .npz of the floats and arrays, and then the rest as JSON.
    """
    values, inner_pictures = clip.other_columns()
    yield from map(_pictures_member, inner_pictures)
    arrays = {}
    rest = {}
    for name, value in _flattened(values):
        if isinstance(value, np.ndarray | float):
            arrays[name] = value
        elif isinstance(value, list):  # store it as a string, since no type can be inferred from an empty list
            rest[name] = json.dumps(value, ensure_ascii=False)
        else:
            rest[name] = value
    yield "npz", _npz(arrays)
    yield "json", io.BytesIO(json.dumps(rest, ensure_ascii=False).encode())


def _members(clip: ExportedClip) -> Iterator[_Member]:
    yield from map(_pictures_member, clip.picture_columns())
    pa.default_memory_pool().release_unused()
    yield from _other_members(clip)


def _add_clip(tar: tarfile.TarFile, clip_id: str, clip: ExportedClip) -> None:
    key = file_name(clip_id).replace(".", "%2E")  # in WebDataset, the extension starts at a name's first dot
    for extension, content in _members(clip):
        with content:
            header = tarfile.TarInfo(f"{key}.{extension}")
            header.size = content.seek(0, io.SEEK_END)
            content.seek(0)
            tar.addfile(header, content)


def write(source: str, manifest: Manifest, shard: Shard, out: str, names: list[str]) -> Written:
    """Write one shard's tar file."""
    (name,) = names
    with storage.replacing(storage.join(out, name)) as file:
        sink = HashingWriter(file)
        with tarfile.TarFile(fileobj=sink, mode="w", copybufsize=_COPY_BYTES) as tar:
            for position, row in enumerate(read_columns(source, shard, ["id"])):
                _add_clip(tar, row["id"], ExportedClip(source, shard, position, manifest.columns))
    return Written({name: sink.sha256}, sink.size_bytes)


def description_paths(source: str, manifest: Manifest) -> list[str]:
    """Return no paths, since the tar files need no description."""
    return []


def describe(source: str, manifest: Manifest, written: list[Written]) -> dict[str, bytes]:
    """Return no files, since the tar files need no description."""
    return {}
