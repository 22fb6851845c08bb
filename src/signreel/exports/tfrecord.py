"""Writes a set as a TFDS dataset, with one TFRecord file for each shard. It needs TFDS, but no TensorFlow."""

import importlib.util
import struct
import tempfile
import threading
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from signreel import storage
from signreel.errors import UsageError
from signreel.exports import Written, is_pictures, numbered, pictures_of, plain_row
from signreel.media.pictures import Pictures
from signreel.sets.columns import Column, Row
from signreel.sets.manifest import Manifest, Shard
from signreel.sets.shards import Hashing, columns_of
from signreel.settings import Settings

SUBFOLDER = ""
HOW_TO_READ = "read them with tfds.builder_from_directory({out!r})"

_DESCRIPTIONS = ("features.json", "dataset_info.json")
_BYTES, _INTEGERS = 1, 3  # the fields of a tf.train.Feature
_CRC_BYTES = 2**20
_IMPORTING = threading.Lock()  # TFDS imports lazily, and not safely from two threads


def check(columns: Collection[str]) -> None:
    if not all(map(importlib.util.find_spec, ("tensorflow_datasets", "google_crc32c"))):
        raise UsageError("TFRecord needs signreel's [tfds] extra (pip install tensorflow-datasets google-crc32c)")


def _features(columns: list[Column], settings: Settings, *, only_small: bool = False) -> Any:
    from tensorflow_datasets.core import features

    text, sequence = features.Text, features.Sequence

    def exact(dtype: str, *shape: int | None) -> Any:
        """Without an encoding, TFDS stores every float as float32."""
        return features.Tensor(shape=shape, dtype=np.dtype(dtype).type, encoding=features.Encoding.BYTES)

    greys, number = sequence(features.Image(shape=(None, None, 1))), exact("float64")
    mp4 = features.Tensor(shape=(), dtype=np.object_)  # TFDS's own Video would store a PNG of each frame
    by_codec = {
        "video": mp4,
        "speed_video": {"scales": sequence(np.float32), **({} if only_small else {"maps": mp4})},
        "json": text(),
        "box": exact("float64", 4),
        "source": {"path": text(), "start": number, "end": number, "frame_rate": number, "sha256": text()},
        "scene": {"name": text(), "category": text(), "sha256": text()},
        # Tubes lie end to end, with their `lengths`: TFDS cannot write a ragged feature without TensorFlow.
        "tubes": {
            "score": sequence(np.float32),
            "lengths": sequence(np.int32),
            "frames": sequence(np.int32),
            "boxes": sequence(features.Tensor(shape=(4,), dtype=np.float32)),
        },
        "masks": greys,
        "speed_maps": {"scales": sequence(np.float32), **({} if only_small else {"maps": greys})},
    }

    def feature(column: Column, side: int | None) -> Any:
        if column.fields:
            return features_of(column.fields, settings.crop_size)
        if column.dtype == "pictures":
            return sequence(features.Image(shape=(side, side, 3)))
        if column.dtype == "string":
            return sequence(text()) if column.shape else text()
        if column.dtype in ("bool", "int32", "int64", "float32") and not column.shape:
            return np.dtype(column.dtype).type
        return by_codec[column.dtype] if column.codec else exact(column.dtype, *column.shape)

    def features_of(its: Sequence[Column], side: int | None) -> dict[str, Any]:
        return {each.name: feature(each, side) for each in its if not (only_small and is_pictures(each))}

    named = features_of(columns, settings.size if settings.view in ("signer", "body", "face") else None)
    if "motion" in named and not only_small:
        named["prior"] = features.Tensor(shape=(None, None, None), dtype=np.float16, encoding=features.Encoding.ZLIB)
    return features.FeaturesDict(named)


def _varint(value: int) -> bytes:
    digits = [value >> shift & 127 for shift in range(0, value.bit_length() or 1, 7)]
    return bytes([*(digit | 128 for digit in digits[:-1]), digits[-1]])


def _field(number: int, pieces: list[Any]) -> list[Any]:
    """Of a protocol buffer."""
    return [bytes([number << 3 | 2]) + _varint(sum(map(len, pieces))), *pieces]


def _feature(name: str, kind: int, values: list[list[Any]]) -> list[Any]:
    listed = [piece for value in values for piece in _field(1, value)]
    return _field(1, [*_field(1, [name.encode()]), *_field(2, _field(kind, listed))])


def _all_but_frames(row: Row, small_features: Any) -> list[Any]:
    pieces, pictures = [], {f"crops/{part}/frames": crop.pop("frames") for part, crop in row.get("crops", {}).items()}
    if (prior := row.pop("prior", None)) is not None:
        packer = zlib.compressobj()
        pieces += _feature("prior/shape", _INTEGERS, [list(map(_varint, prior.shape))])
        pieces += _feature("prior/value", _BYTES, [[*map(packer.compress, prior), packer.flush()]])
        pictures["motion/maps"] = row["motion"].pop("maps")
    for name, encoded in pictures.items():
        pieces += _feature(name, _BYTES, [[file] for file in Pictures(encoded).files])
    small = small_features.serialize_example(row)
    return [small[next(at for at in range(1, 11) if small[at] < 128) + 1 :], *pieces]  # less its tag and length


def _example(place: tuple[str, Shard, int], columns: list[Column], small_features: Any) -> list[Any]:
    """A tf.train.Example, in pieces. TFDS would copy the pictures and the prior five times, so they are added here."""
    pieces = _all_but_frames(plain_row(*place, columns), small_features)
    for column in filter(is_pictures, columns):
        pieces += _feature(column.name, _BYTES, [[file] for file in pictures_of(*place, column.name)])
    return _field(1, pieces)


def _write_record(file: Hashing, pieces: list[Any]) -> None:
    import google_crc32c

    for part in ([struct.pack("<Q", sum(map(len, pieces)))], pieces):
        crc = 0
        for piece in part:
            for at in range(0, len(piece), _CRC_BYTES):  # it takes nothing but bytes
                crc = google_crc32c.extend(crc, bytes(piece[at : at + _CRC_BYTES]))
            file.write(piece)
        file.write(struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF))


def _description_files(features: Any, splits: dict[str, list[Shard]], sizes: Counter[str]) -> dict[str, bytes]:
    """TFDS writes them to a local folder, since it would need TensorFlow to reach any other."""
    from tensorflow_datasets.core import SplitInfo
    from tensorflow_datasets.core.folder_dataset import write_metadata
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True  # or it asks Google's bucket whether it knows a dataset of this name
    infos = [SplitInfo(name, [shard.clips for shard in shards], sizes[name]) for name, shards in splits.items()]
    with tempfile.TemporaryDirectory() as scratch:
        for name, shards in splits.items():  # it takes the dataset's name and format from such a file
            Path(scratch, _record_file(name, 0, len(shards))).touch()
        write_metadata(
            data_dir=scratch,
            features=features,
            split_infos=infos,
            version="1.0.0",
            check_data=False,
            description="Sign-language clips, prepared by signreel.",
            supervised_keys=("frames", "label") if "frames" in features else None,
        )
        return {name: Path(scratch, name).read_bytes() for name in _DESCRIPTIONS}


def _record_file(split: str, number: int, count: int) -> str:
    return f"signreel-{split}.tfrecord-{number:05d}-of-{count:05d}"


def paths(source: str, manifest: Manifest) -> list[list[str]]:
    return [[_record_file(*each)] for each in numbered(manifest)]


def write(source: str, manifest: Manifest, shard: Shard, out: str, names: list[str]) -> Written:
    columns = columns_of(source, manifest, shard)
    with _IMPORTING:
        features = _features(columns, manifest.settings, only_small=True)
    with storage.replacing(storage.join(out, names[0])) as file:
        sink = Hashing(file)
        for position in range(shard.clips):
            _write_record(sink, _example((source, shard, position), columns, features))
    return Written({names[0]: sink.digest.hexdigest()}, sink.size)


def description_paths(source: str, manifest: Manifest) -> list[str]:
    return list(_DESCRIPTIONS)


def describe(source: str, manifest: Manifest, written: list[Written]) -> dict[str, bytes]:
    splits, sizes = defaultdict(list), Counter[str]()
    for shard, each in zip(manifest.shards, written, strict=True):
        splits[shard.split].append(shard)
        sizes[shard.split] += each.size_bytes
    return _description_files(_features(columns_of(source, manifest), manifest.settings), splits, sizes)
