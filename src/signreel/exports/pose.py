"""Writes each clip's landmarks as a `.pose` file, laid out as `pose-format` lays out MediaPipe Holistic's."""

import hashlib
import struct
from collections.abc import Collection

import numpy as np

from signreel import storage
from signreel.errors import UsageError
from signreel.exports import Written, file_name
from signreel.sets.fates import as_csv
from signreel.sets.loading import Clip
from signreel.sets.manifest import Manifest, Shard
from signreel.sets.shards import read_index, read_row
from signreel.vision.landmarks.points import BODY_NAMES, HAND_NAMES, LIMBS, PARTS

SUBFOLDER = "pose"
HOW_TO_READ = "clips.csv, beside the .pose files, has each one's id, split and label"

_VERSION = 0.2
_TABLE, _TABLE_COLUMNS = "clips.csv", ("file", "id", "split", "label", "signer")
_READ = [*_TABLE_COLUMNS[1:], "source", "width", "height", "times", "landmarks"]
_FRAME_RATE = 25  # of a single frame that states none
# Each one's part, its points' names and its colour.
_COMPONENTS = {
    "POSE_LANDMARKS": ("body", BODY_NAMES, (255, 0, 0)),
    "FACE_LANDMARKS": ("face", list(map(str, range(PARTS["face"]))), (128, 0, 0)),
    "LEFT_HAND_LANDMARKS": ("left_hand", HAND_NAMES, (0, 160, 0)),
    "RIGHT_HAND_LANDMARKS": ("right_hand", HAND_NAMES, (0, 0, 255)),
    "POSE_WORLD_LANDMARKS": ("body", BODY_NAMES, (255, 0, 0)),
}


def check(columns: Collection[str]) -> None:
    if "landmarks" not in columns:
        raise UsageError(
            "a pose export needs landmarks; add landmarks to --keep, or delete the set's pose folder if it has one"
        )


def paths(source: str, manifest: Manifest) -> list[list[str]]:
    taken, indexes = set[str](), (read_index(source, shard) for shard in manifest.shards)
    return [[f"{file_name(clip.id, taken)}.pose" for clip in index.entries] for index in indexes]


def _text(text: str) -> bytes:
    return struct.pack("<H", len(text)) + text.encode()


def _component(name: str) -> bytes:
    part, points, colour = _COMPONENTS[name]
    counts = struct.pack("<3H", len(points), len(LIMBS[part]), 1)
    return b"".join(
        [
            _text(name),
            _text("XYZC"),
            counts,
            *map(_text, points),
            np.array([*np.ravel(LIMBS[part]), *colour], "<u2").tobytes(),
        ]
    )


_HEADER_END = struct.pack("<H", len(_COMPONENTS)) + b"".join(map(_component, _COMPONENTS))


def _pose_file(clip: Clip) -> bytes:
    """As there, z is a share of the width, and the world's x and y are multiplied by the frame's size."""
    found, times = clip.landmarks, clip.times
    assert found
    parts = [part for part, _, _ in _COMPONENTS.values()][:-1]
    points = [*(found[part] / (1, 1, clip.width) for part in parts), found.world * (clip.width, clip.height, 1)]
    confidences = [found.found(part)[:, None].repeat(PARTS[part], axis=1) for part in parts[1:]]
    rate = (len(times) - 1) / (times[-1] - times[0]) if times[-1] > times[0] else clip.source.frame_rate or _FRAME_RATE
    return b"".join(
        [
            struct.pack("<f3H", _VERSION, clip.width, clip.height, 0),
            _HEADER_END,
            struct.pack("<fIH", rate, len(times), 1),
            np.nan_to_num(np.concatenate(points, axis=1)).astype("<f4").tobytes(),
            np.concatenate([found.visibility, *confidences, found.visibility], axis=1).astype("<f4").tobytes(),
        ]
    )


def write(source: str, manifest: Manifest, shard: Shard, out: str, names: list[str]) -> Written:
    rows, hashes, size = [], {}, 0
    for position, name in enumerate(names):
        clip = Clip(read_row(source, shard, position, _READ))
        storage.write_bytes(storage.join(out, name), content := _pose_file(clip))
        hashes[name], size = hashlib.sha256(content).hexdigest(), size + len(content)
        rows.append([name, clip.id, clip.split, clip.label, clip.signer or ""])
    return Written(hashes, size, rows)


def description_paths(source: str, manifest: Manifest) -> list[str]:
    return [_TABLE]


def describe(source: str, manifest: Manifest, written: list[Written]) -> dict[str, bytes]:
    return {_TABLE: as_csv([_TABLE_COLUMNS, *(row for each in written for row in each.rows)])}
