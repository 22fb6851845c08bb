"""Export each clip's landmarks in the layout of Google's Kaggle contest on isolated signs.

That layout has whole numbers for clips and signers, so clips.csv says which of the set's each number stands for. Each
split has a table and a folder of its own, so that a program which reads train.csv sees no other split.

The public functions are those that `signreel.exports` describes. `source` is the set's folder, and `out` the export's.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from signreel.exports import Written, check_has_landmarks
from signreel.exports.clip_files import write_clip_files
from signreel.media.landmark_files.kaggle import AXES, PART_OF_TYPE, POINTS_PER_FRAME
from signreel.sets.fates import as_csv, escaped
from signreel.sets.loading import Clip
from signreel.sets.manifest import Manifest, Shard
from signreel.sets.shards import read_index
from signreel.vision.landmarks.points import PARTS

SUBFOLDER = "kaggle"
HOW_TO_READ = "train.csv lists the files as the contest's does, and clips.csv has the set's own ids"

_SIGN_MAP = "sign_to_prediction_index_map.json"
_NAMES_TABLE = "clips.csv"
_CONTEST_HEADER = ("path", "participant_id", "sequence_id", "sign")
_NAMES_HEADER = ("sequence_id", "id", "split", "participant_id", "signer")
_COLUMNS_READ = ("width", "height", "landmarks")
_PLAIN_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")

_TYPES = pa.array([kind for kind, part in PART_OF_TYPE.items() for _ in range(PARTS[part])])
_INDICES = np.concatenate([np.arange(PARTS[part], dtype=np.int16) for part in PART_OF_TYPE.values()])


def check(columns: Collection[str]) -> None:
    """Raise UsageError if the set keeps no landmarks."""
    check_has_landmarks(columns, "kaggle")


def _as_number(name: str | None) -> str:
    """Return a name that is a number as it is, and for any other a number that depends on that name alone."""
    if not name:
        return "0"
    if _PLAIN_NUMBER.fullmatch(name):
        return name
    return str(int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) % 10**18)


def paths(source: str, manifest: Manifest) -> list[list[str]]:
    """Return a list for each shard, with the path of each of its clips' files."""
    return [
        [
            f"{shard.split}_landmark_files/{_as_number(entry.signer)}/{_as_number(entry.id)}.parquet"
            for entry in read_index(source, shard).entries
        ]
        for shard in manifest.shards
    ]


def _parquet_file(clip: Clip) -> bytes:
    """Return a clip's file, which has a row for each point of each frame, with x, y and z as MediaPipe gives them."""
    in_pixels = np.concatenate([clip["landmarks"][part] for part in PART_OF_TYPE.values()], axis=1)
    fractions = in_pixels.reshape(-1, 3) / (clip.width, clip.height, clip.width)
    frames = pa.array(np.arange(len(in_pixels), dtype=np.int16).repeat(POINTS_PER_FRAME))
    point_numbers = np.tile(np.arange(POINTS_PER_FRAME), len(in_pixels))
    types = _TYPES.take(point_numbers)
    indices = pa.array(_INDICES[point_numbers])
    row_ids = pc.binary_join_element_wise(frames.cast(pa.string()), types, indices.cast(pa.string()), "-")
    columns = {"frame": frames, "row_id": row_ids, "type": types, "landmark_index": indices}
    table = pa.table(columns | dict(zip(AXES, fractions.T, strict=True)))

    file = pa.BufferOutputStream()
    pq.write_table(table, file, use_dictionary=["frame", "type", "landmark_index"], write_statistics=False)
    return file.getvalue().to_pybytes()


def write(source: str, manifest: Manifest, shard: Shard, out: str, names: list[str]) -> Written:
    """Write a file for each of a shard's clips. The result's `rows` have what the tables say of them."""
    return write_clip_files(source, shard, out, names, _COLUMNS_READ, _parquet_file)


def _table_of(split: str) -> str:
    name = f"{split}.csv"
    return f"{split}_split.csv" if name == _NAMES_TABLE else name


def description_paths(source: str, manifest: Manifest) -> list[str]:
    """Return the names of each split's table, of the list of signs and of the table of ids."""
    splits = dict.fromkeys(shard.split for shard in manifest.shards)
    return [*map(_table_of, splits), _SIGN_MAP, _NAMES_TABLE]


def describe(source: str, manifest: Manifest, written: list[Written]) -> dict[str, bytes]:
    """Return each split's table, the number of each sign, and the table of ids."""
    rows_by_table = defaultdict(list)
    names = []
    signs = set()
    for receipt in written:
        for path, clip_id, split, label, signer in receipt.rows:
            rows_by_table[_table_of(split)].append([path, _as_number(signer), _as_number(clip_id), label])
            names.append([_as_number(clip_id), clip_id, split, _as_number(signer), signer])
            signs.add(escaped(label))  # as the tables spell it
    files = {table: as_csv([_CONTEST_HEADER, *rows]) for table, rows in rows_by_table.items()}
    files[_SIGN_MAP] = json.dumps({sign: number for number, sign in enumerate(sorted(signs))}).encode()
    files[_NAMES_TABLE] = as_csv([_NAMES_HEADER, *names])
    return files
