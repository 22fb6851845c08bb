"""Writes each clip's landmarks as a `.pose` file, laid out as `pose-format` lays out MediaPipe Holistic's."""

import hashlib
import struct
from collections.abc import Callable, Collection

import numpy as np

from signreel import storage
from signreel.errors import UsageError
from signreel.exports import file_name, is_current
from signreel.sets.fates import as_csv
from signreel.sets.folder import EXPORT, POSE_FOLDER
from signreel.sets.loading import Clip
from signreel.sets.manifest import Export, Manifest, Parent
from signreel.sets.shards import read_row
from signreel.storage.records import write_record
from signreel.vision.landmarks.points import BODY_NAMES, HAND_NAMES, LIMBS, PARTS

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


def is_in(folder: str) -> bool:
    return any(storage.find(storage.join(folder, POSE_FOLDER, name)) for name in (EXPORT, _TABLE))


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


def write(source: str, manifest: Manifest, out: str, advance: Callable[[int], None]) -> Export:
    out = storage.join(out, POSE_FOLDER) if out == source else out
    if old := is_current(out, manifest):
        advance(old.clips)
        return old
    table, hashes, taken, size = [_TABLE_COLUMNS], {}, set[str](), 0

    def save(name: str, content: bytes) -> None:
        storage.write_bytes(storage.join(out, name), content)
        hashes[name] = hashlib.sha256(content).hexdigest()

    save(_TABLE, as_csv(table))  # marks the folder as an export's until it is whole
    storage.remove_all(out, lambda name: name == EXPORT or name.endswith(".pose"))
    for shard in manifest.shards:
        for clip in (Clip(read_row(source, shard, position, _READ)) for position in range(shard.clips)):
            name = f"{file_name(clip.id, taken)}.pose"
            save(name, content := _pose_file(clip))
            table.append((name, clip.id, clip.split, clip.label, clip.signer or ""))
            size += len(content)
            advance(1)
    save(_TABLE, as_csv(table))
    write_record(
        storage.join(out, EXPORT), export := Export(Parent(source, manifest.fingerprint), len(table) - 1, size, hashes)
    )
    return export
