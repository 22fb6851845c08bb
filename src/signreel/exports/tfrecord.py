"""Writes a set as a TFDS dataset, with one TFRecord file for each shard. It needs TFDS, but no TensorFlow."""

import hashlib
import importlib.util
import json
import re
import struct
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from signreel import storage
from signreel.errors import SignreelError, UsageError
from signreel.sets.manifest import Manifest, Parent, Shard
from signreel.sets.shards import read_row, read_rows

EXPORT = "export.json"
_DATASET_INFO = "dataset_info.json"
_NAME = "signreel"
_RECORD_FILE = re.compile(rf"{_NAME}-\w+\.tfrecord-\d{{5,}}-of-\d{{5,}}")


@dataclass(frozen=True)
class Export:
    """export.json, which is written last."""

    parent: Parent
    clips: int
    size_bytes: int
    sha256: dict[str, str]  # by file


def check_tfds() -> None:
    if not all(map(importlib.util.find_spec, ("tensorflow_datasets", "google_crc32c"))):
        raise UsageError("TFRecord needs signreel's [tfds] extra (pip install tensorflow-datasets google-crc32c)")


def has_tfrecords(folder: str) -> bool:
    return any(_RECORD_FILE.fullmatch(entry.name) for entry in storage.entries(folder))


def read_export(folder: str) -> Export | None:
    if not storage.find(location := storage.join(folder, EXPORT)):
        return None
    try:
        fields = json.loads(storage.read_bytes(location))
        if any("/" in name for name in fields["sha256"]):
            raise ValueError("it names a file in another folder")
        return Export(**{**fields, "parent": Parent(**fields["parent"])})
    except (ValueError, KeyError, TypeError) as error:
        raise SignreelError(f"{location} is damaged ({error}); delete it and export again") from error


def _remove_tfrecords(folder: str) -> None:
    """Without its description no reader takes the folder for a dataset, so that goes first."""
    for name in (EXPORT, _DATASET_INFO):
        storage.remove(storage.join(folder, name))
    storage.remove_all(folder, lambda name: bool(_RECORD_FILE.fullmatch(name)))


def _framed(record: bytes) -> bytes:
    import google_crc32c

    def masked_crc(content: bytes) -> bytes:
        crc = google_crc32c.value(content)
        return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)

    length = struct.pack("<Q", len(record))
    return b"".join((length, masked_crc(length), record, masked_crc(record)))


def _write_records(
    source: str, shard: Shard, target: str, features: Any, advance: Callable[[], None]
) -> tuple[int, str]:
    from signreel.exports.tfds_features import as_example

    size, digest = 0, hashlib.sha256()
    with storage.replacing(target) as file:
        for row in read_rows(source, shard):
            record = _framed(features.serialize_example(as_example(row)))
            digest.update(record)
            size += file.write(record)
            advance()
    return size, digest.hexdigest()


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
            supervised_keys=("frames", "label"),
        )
        return {name: Path(scratch, name).read_bytes() for name in ("features.json", _DATASET_INFO)}


def _record_file(split: str, number: int, count: int) -> str:
    return f"{_NAME}-{split}.tfrecord-{number:05d}-of-{count:05d}"


def write_tfrecords(source: str, manifest: Manifest, out: str, advance: Callable[[], None]) -> Export:
    """`advance` is called for each clip written."""
    from signreel.exports.tfds_features import clip_features

    side = manifest.settings.size if manifest.settings.view in ("signer", "face") else None
    features, splits = clip_features((side, side), read_row(source, manifest.shards[0], 0)), defaultdict(list)
    for shard in manifest.shards:
        splits[shard.split].append(shard)
    _remove_tfrecords(out)
    sizes, hashes = dict.fromkeys(splits, 0), {}
    for split, shards in splits.items():
        for number, shard in enumerate(shards):
            name = _record_file(split, number, len(shards))
            size, hashes[name] = _write_records(source, shard, storage.join(out, name), features, advance)
            sizes[split] += size
    for name, content in _description_files(features, splits, sizes).items():
        storage.write_bytes(storage.join(out, name), content)
        hashes[name] = hashlib.sha256(content).hexdigest()
    export = Export(Parent(source, manifest.fingerprint), manifest.counts.written, sum(sizes.values()), hashes)
    storage.write_bytes(storage.join(out, EXPORT), json.dumps(asdict(export), indent=1).encode())
    return export
