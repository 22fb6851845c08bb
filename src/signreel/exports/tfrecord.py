"""Export a set for TensorFlow Datasets (TFDS), with one TFRecord file for each shard. TensorFlow is not needed.

The bulk of a clip is its pictures and its prior, which is an array of the motion in each frame. TFDS would copy them
five times as it serialises them. So TFDS serialises only the rest of a clip. The pictures and the prior are encoded as
protocol buffers by hand, in lists of byte pieces that are written one by one and never concatenated.

The public functions are those that `signreel.exports` describes. `source` is the set's folder, and `out` the export's.
"""

import importlib.util
import struct
import tempfile
import threading
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from signreel import storage
from signreel.errors import UsageError
from signreel.exports import Written
from signreel.exports.naming import numbered
from signreel.exports.reading import ExportedClip, PictureFiles
from signreel.sets.kinds.base import Feature, Features
from signreel.sets.manifest import Manifest, Shard
from signreel.sets.shards import HashingWriter

SUBFOLDER = ""
HOW_TO_READ = "read them with tfds.builder_from_directory({out!r})"

_Pieces = list[bytes | pa.Buffer]  # the bytes of a protocol buffer, in order

_DESCRIPTIONS = ("features.json", "dataset_info.json")
_NATIVE_DTYPES = ("bool", "int32", "int64", "float32")  # a tf.train.Feature holds these exactly
_IMPORTING = threading.Lock()  # TFDS's lazy imports are not thread-safe

# These are the numbers of the fields in TensorFlow's example.proto and feature.proto.
_EXAMPLE_FEATURES = 1
_FEATURES_ENTRY = 1
_ENTRY_NAME = 1
_ENTRY_FEATURE = 2
_FEATURE_BYTES = 1
_FEATURE_INTEGERS = 3
_LIST_VALUE = 1

_LENGTH_DELIMITED = 2  # the wire type of bytes and of messages
_VARINT_CONTINUES = 0x80  # this bit is set in every byte of a varint but the last
_CRC_CHUNK_BYTES = 2**20
_CRC_MASK = 0xA282EAD8


def check(columns: Collection[str]) -> None:
    """Raise UsageError if the libraries are missing. Any columns will do."""
    if not all(map(importlib.util.find_spec, ("tensorflow_datasets", "google_crc32c"))):
        raise UsageError("TFRecord needs signreel's [tfds] extra (pip install tensorflow-datasets google-crc32c)")


def _tfds_member(feature: Feature) -> Any:
    """Return the TFDS feature of a single value, or of one member of a sequence."""
    from tensorflow_datasets.core import features as tfds

    if feature.dtype == "string":
        return tfds.Text()
    if feature.dtype == "image":
        return tfds.Image(shape=feature.shape)
    if feature.dtype == "video":
        return tfds.Tensor(shape=(), dtype=np.object_)  # TFDS's own Video would store a PNG of each frame
    dtype = np.dtype(feature.dtype).type
    if feature.dtype in _NATIVE_DTYPES and (feature.is_sequence or not feature.shape):
        return tfds.Tensor(shape=feature.shape, dtype=dtype) if feature.shape else dtype
    # Without an encoding, TFDS stores every float as float32.
    return tfds.Tensor(shape=feature.shape, dtype=dtype, encoding=tfds.Encoding.BYTES)


def _tfds_features(declared: Mapping[str, Features], *, with_pictures: bool) -> dict[str, Any]:
    """Convert signreel's declarations of the columns' features into TFDS features."""
    from tensorflow_datasets.core import features as tfds

    converted: dict[str, Any] = {}
    for name, feature in declared.items():
        if not isinstance(feature, Feature):
            converted[name] = _tfds_features(feature, with_pictures=with_pictures)
        elif with_pictures or not feature.is_pictures:
            member = _tfds_member(feature)
            converted[name] = tfds.Sequence(member) if feature.is_sequence else member
    return converted


def _clip_features(manifest: Manifest, *, with_pictures: bool) -> Any:
    """Return the FeaturesDict of a whole clip, or of a clip without its pictures and its prior."""
    from tensorflow_datasets.core import features as tfds

    declared = {column.name: column.kind.features(manifest.settings) for column in manifest.columns}
    features = _tfds_features(declared, with_pictures=with_pictures)
    if with_pictures and "motion" in features:
        features["prior"] = tfds.Tensor(shape=(None, None, None), dtype=np.float16, encoding=tfds.Encoding.ZLIB)
    return tfds.FeaturesDict(features)


def _varint(value: int) -> bytes:
    """Encode a number as protocol buffers do: seven bits in each byte, the lowest first."""
    encoded = bytearray()
    while value >= _VARINT_CONTINUES:
        value, low_bits = divmod(value, _VARINT_CONTINUES)
        encoded.append(low_bits | _VARINT_CONTINUES)
    encoded.append(value)
    return bytes(encoded)


def _field(number: int, content: _Pieces) -> _Pieces:
    """Return a field of a protocol buffer: its tag, the length of `content`, and the content."""
    tag = _varint(number << 3 | _LENGTH_DELIMITED)
    return [tag + _varint(sum(map(len, content))), *content]


def _content_of(field: bytes) -> bytes:
    """Return the content of an encoded field, by skipping its one-byte tag and the varint that gives its length."""
    last_length_byte = 1
    while field[last_length_byte] & _VARINT_CONTINUES:
        last_length_byte += 1
    return field[last_length_byte + 1 :]


def _named_feature(name: str, list_number: int, values: Iterable[_Pieces]) -> _Pieces:
    """Return one entry of an example's map of features. `list_number` is _FEATURE_BYTES or _FEATURE_INTEGERS."""
    listed = [piece for value in values for piece in _field(_LIST_VALUE, value)]
    feature = _field(list_number, listed)
    entry = _field(_ENTRY_NAME, [name.encode()]) + _field(_ENTRY_FEATURE, feature)
    return _field(_FEATURES_ENTRY, entry)


def _pictures_feature(pictures: PictureFiles) -> _Pieces:
    return _named_feature("/".join(pictures.keys), _FEATURE_BYTES, ([file] for file in pictures.files))


def _prior_features(prior: np.ndarray) -> _Pieces:
    """Return the prior as TFDS stores a zlib-encoded tensor: one feature for its shape, and one for its bytes."""
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)  # as small as the default, in two fifths of the time
    compressed: _Pieces = [compressor.compress(frame) for frame in prior]
    compressed.append(compressor.flush())
    dimensions: _Pieces = [_varint(length) for length in prior.shape]
    shape = _named_feature("prior/shape", _FEATURE_INTEGERS, [dimensions])
    return shape + _named_feature("prior/value", _FEATURE_BYTES, [compressed])


def _other_features(clip: ExportedClip, small_features: Any) -> _Pieces:
    """Return the features of all but the clip's picture columns."""
    values, inner_pictures = clip.other_columns()
    prior = values.pop("prior", None)
    pieces: _Pieces = [_content_of(small_features.serialize_example(values))]
    if prior is not None:
        pieces += _prior_features(prior)
    for pictures in inner_pictures:
        pieces += _pictures_feature(pictures)
    return pieces


def _example(clip: ExportedClip, small_features: Any) -> _Pieces:
    """Return a clip as a tf.train.Example."""
    pieces = _other_features(clip, small_features)
    for pictures in clip.picture_columns():
        pieces += _pictures_feature(pictures)
    return _field(_EXAMPLE_FEATURES, pieces)


def _write_with_checksum(file: HashingWriter, pieces: _Pieces) -> None:
    """Write the pieces, and then their CRC32C checksum, masked as the TFRecord format requires."""
    import google_crc32c

    crc = 0
    for piece in pieces:
        for start in range(0, len(piece), _CRC_CHUNK_BYTES):  # the library needs `bytes`, so copy in small chunks
            crc = google_crc32c.extend(crc, bytes(piece[start : start + _CRC_CHUNK_BYTES]))
        file.write(piece)
    rotated = (crc >> 15) | (crc << 17)
    file.write(struct.pack("<I", (rotated + _CRC_MASK) & 0xFFFFFFFF))


def _write_record(file: HashingWriter, example: _Pieces) -> None:
    _write_with_checksum(file, [struct.pack("<Q", sum(map(len, example)))])
    _write_with_checksum(file, example)


def _record_file(split: str, number: int, count: int) -> str:
    return f"signreel-{split}.tfrecord-{number:05d}-of-{count:05d}"


def paths(source: str, manifest: Manifest) -> list[list[str]]:
    """Return the name of each shard's one TFRecord file."""
    return [[_record_file(split, number, count)] for split, number, count in numbered(manifest)]


def write(source: str, manifest: Manifest, shard: Shard, out: str, names: list[str]) -> Written:
    """Write one shard's TFRecord file."""
    (name,) = names
    with _IMPORTING:
        small_features = _clip_features(manifest, with_pictures=False)
    with storage.replacing(storage.join(out, name)) as file:
        sink = HashingWriter(file)
        for position in range(shard.clips):
            clip = ExportedClip(source, shard, position, manifest.columns)
            _write_record(sink, _example(clip, small_features))
    return Written({name: sink.sha256}, sink.size_bytes)


def description_paths(source: str, manifest: Manifest) -> list[str]:
    """Return the names of the files from which TFDS learns the dataset's features and splits."""
    return list(_DESCRIPTIONS)


def _split_infos(manifest: Manifest, written: list[Written]) -> list[Any]:
    from tensorflow_datasets.core import SplitInfo

    shard_lengths = defaultdict(list)
    size_bytes: Counter[str] = Counter()
    for shard, receipt in zip(manifest.shards, written, strict=True):
        shard_lengths[shard.split].append(shard.clips)
        size_bytes[shard.split] += receipt.size_bytes
    return [SplitInfo(split, lengths, size_bytes[split]) for split, lengths in shard_lengths.items()]


def describe(source: str, manifest: Manifest, written: list[Written]) -> dict[str, bytes]:
    """Return TFDS's metadata files. It writes them in a local folder, since it needs TensorFlow for a remote one."""
    from tensorflow_datasets.core.folder_dataset import write_metadata
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True  # otherwise TFDS would look for a dataset of this name in Google's bucket
    features = _clip_features(manifest, with_pictures=True)
    splits = _split_infos(manifest, written)
    with tempfile.TemporaryDirectory() as scratch:
        for split in splits:  # TFDS infers the dataset's name and format from the names of these empty files
            Path(scratch, _record_file(split.name, 0, split.num_shards)).touch()
        write_metadata(
            data_dir=scratch,
            features=features,
            split_infos=splits,
            version="1.0.0",
            check_data=False,
            description="Sign-language clips, prepared by signreel.",
            supervised_keys=("frames", "label") if "frames" in features else None,
        )
        return {name: Path(scratch, name).read_bytes() for name in _DESCRIPTIONS}
