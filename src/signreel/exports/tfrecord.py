"""Writes a set as a TFDS dataset, with one TFRecord file for each shard. It needs TFDS, but no TensorFlow."""

import hashlib
import importlib.util
import math
import struct
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from signreel import storage
from signreel.errors import UsageError
from signreel.exports import is_current
from signreel.sets.columns import Column, Row, picture_files
from signreel.sets.folder import EXPORT, TFRECORD_NAME, has_tfrecords
from signreel.sets.loading import Clip
from signreel.sets.manifest import Export, Manifest, Parent, Shard
from signreel.sets.shards import columns_of, read_rows
from signreel.settings import Settings
from signreel.storage.records import write_record

HOW_TO_READ = "read them with tfds.builder_from_directory({out!r})"

_DATASET_INFO = "dataset_info.json"

is_in = has_tfrecords


def check(columns: Collection[str]) -> None:
    if not all(map(importlib.util.find_spec, ("tensorflow_datasets", "google_crc32c"))):
        raise UsageError("TFRecord needs signreel's [tfds] extra (pip install tensorflow-datasets google-crc32c)")


def _features(columns: list[Column], settings: Settings) -> Any:
    from tensorflow_datasets.core import features

    text, sequence = features.Text, features.Sequence

    def exact(dtype: str, *shape: int | None) -> Any:
        """Without an encoding, TFDS stores every float as float32."""
        return features.Tensor(shape=shape, dtype=np.dtype(dtype).type, encoding=features.Encoding.BYTES)

    greys, number = sequence(features.Image(shape=(None, None, 1))), exact("float64")
    by_codec = {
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
        "speed_maps": {"maps": greys, "scales": sequence(np.float32)},
    }

    def feature(column: Column, side: int | None) -> Any:
        if column.fields:
            return {field.name: feature(field, settings.crop_size) for field in column.fields}
        if column.dtype == "pictures":
            return sequence(features.Image(shape=(side, side, 3)))
        if column.dtype == "string":
            return sequence(text()) if column.shape else text()
        if column.dtype in ("bool", "int32", "int64", "float32") and not column.shape:
            return np.dtype(column.dtype).type
        return by_codec[column.dtype] if column.codec else exact(column.dtype, *column.shape)

    side = settings.size if settings.view in ("signer", "body", "face") else None
    named = {column.name: feature(column, side) for column in columns}
    if "motion" in named:
        named["prior"] = features.Tensor(shape=(None, None, None), dtype=np.float16, encoding=features.Encoding.ZLIB)
    return features.FeaturesDict(named)


def _value(column: Column, stored: Any) -> Any:
    """TFDS has no nulls, so a missing text is empty and a missing number is NaN."""
    if column.fields:
        return {field.name: _value(field, stored[field.name]) for field in column.fields}
    match column.dtype:
        case "string" if stored is None:
            return ""
        case "box":
            return stored or [math.nan] * 4
        case "source":
            return {name: math.nan if value is None else value for name, value in stored.items()}
        case "tubes":
            joined = {name: [each for tube in stored for each in tube[name]] for name in ("frames", "boxes")}
            return {"score": [t["score"] for t in stored], "lengths": [len(t["frames"]) for t in stored], **joined}
        case "pictures" | "masks":
            return picture_files(stored)
    return stored if column.codec else column.decode(stored)


def _example(row: Row, columns: list[Column]) -> Row:
    example, prior = {column.name: _value(column, row[column.name]) for column in columns}, Clip(row).prior
    return example if prior is None else {**example, "prior": prior.astype(np.float16)}


def _framed(record: bytes) -> bytes:
    import google_crc32c

    def masked_crc(content: bytes) -> bytes:
        crc = google_crc32c.value(content)
        return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)

    length = struct.pack("<Q", len(record))
    return b"".join((length, masked_crc(length), record, masked_crc(record)))


def _description_files(features: Any, splits: dict[str, list[Shard]], sizes: dict[str, int]) -> dict[str, bytes]:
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
        return {name: Path(scratch, name).read_bytes() for name in ("features.json", _DATASET_INFO)}


def _record_file(split: str, number: int, count: int) -> str:
    return f"signreel-{split}.tfrecord-{number:05d}-of-{count:05d}"


def write(source: str, manifest: Manifest, out: str, advance: Callable[[int], None]) -> Export:
    if old := is_current(out, manifest):
        advance(old.clips)
        return old
    columns, splits = columns_of(source, manifest), defaultdict(list)
    features = _features(columns, manifest.settings)
    for shard in manifest.shards:
        splits[shard.split].append(shard)
    for name in (EXPORT, _DATASET_INFO):  # without these no reader takes the folder for a dataset, so they go first
        storage.remove(storage.join(out, name))
    storage.remove_all(out, lambda name: bool(TFRECORD_NAME.fullmatch(name)))
    sizes, hashes = dict.fromkeys(splits, 0), {}
    for split, shards in splits.items():
        for number, shard in enumerate(shards):
            name, digest = _record_file(split, number, len(shards)), hashlib.sha256()
            with storage.replacing(storage.join(out, name)) as file:
                for row in read_rows(source, shard):
                    digest.update(record := _framed(features.serialize_example(_example(row, columns))))
                    sizes[split] += file.write(record)
                    advance(1)
            hashes[name] = digest.hexdigest()
    for name, content in _description_files(features, splits, sizes).items():
        storage.write_bytes(storage.join(out, name), content)
        hashes[name] = hashlib.sha256(content).hexdigest()
    export = Export(Parent(source, manifest.fingerprint), manifest.counts.written, sum(sizes.values()), hashes)
    write_record(storage.join(out, EXPORT), export)
    return export
