"""Export each clip's landmarks, which are points on the body, hands and face, as a `.pose` file.

The files have the layout that the `pose-format` library gives to the output of MediaPipe Holistic.

The public functions are those that `signreel.exports` describes. `source` is the set's folder, and `out` the export's.
"""

import struct
from collections.abc import Collection
from itertools import islice

import numpy as np

from signreel.exports import Written, check_has_landmarks
from signreel.exports.clip_files import write_clip_files
from signreel.exports.naming import distinct_file_names
from signreel.media.landmark_files.pose import COMPONENTS
from signreel.sets.fates import as_csv
from signreel.sets.loading import Clip, Clips
from signreel.sets.manifest import Manifest, Shard
from signreel.vision.landmarks.points import LIMBS, Landmarks

SUBFOLDER = "pose"
HOW_TO_READ = "clips.csv, beside the .pose files, has each one's id, split and label"

_POSE_VERSION = 0.2
_TABLE = "clips.csv"
_TABLE_HEADER = ("file", "id", "split", "label", "signer")
_COLUMNS_READ = ("source", "width", "height", "times", "landmarks")
_DEFAULT_FRAME_RATE = 25  # for a clip of a single frame whose original states no rate
_COLOURS = {
    "body": (255, 0, 0),
    "face": (128, 0, 0),
    "left_hand": (0, 160, 0),
    "right_hand": (0, 0, 255),
}


def check(columns: Collection[str]) -> None:
    """Raise UsageError if the set keeps no landmarks."""
    check_has_landmarks(columns, "pose")


def paths(source: str, manifest: Manifest) -> list[list[str]]:
    """Return a list for each shard, with the file name of each of its clips."""
    names = (f"{name}.pose" for name in distinct_file_names(Clips(source, manifest).ids))
    return [list(islice(names, shard.clips)) for shard in manifest.shards]


def _packed_text(text: str) -> bytes:
    return struct.pack("<H", len(text)) + text.encode()


def _packed_component(name: str) -> bytes:
    """Return the header's part for one component, which is a group of points."""
    part, point_names = COMPONENTS[name]
    drawn_as = "body" if part == "world" else part
    limbs = LIMBS[drawn_as]
    colours = [_COLOURS[drawn_as]]
    return b"".join(
        [
            _packed_text(name),
            _packed_text("XYZC"),
            struct.pack("<3H", len(point_names), len(limbs), len(colours)),
            *map(_packed_text, point_names),
            np.array(limbs, "<u2").tobytes(),
            np.array(colours, "<u2").tobytes(),
        ]
    )


_PACKED_COMPONENTS = struct.pack("<H", len(COMPONENTS)) + b"".join(map(_packed_component, COMPONENTS))


def _points(landmarks: Landmarks, width: int, height: int) -> np.ndarray:
    """Return the coordinates of all the components as (frames, points, 3), with zeros for points that were not found.

    As in `pose-format`, the z of a point in the picture is a fraction of the frame's width. The x and y of the world
    landmarks, which are the body's 3D points, are multiplied by the frame's width and height.
    """
    in_picture = [landmarks[part] / (1, 1, width) for part in ("body", "face", "left_hand", "right_hand")]
    in_world = landmarks.world * np.array([width, height, 1])
    return np.nan_to_num(np.concatenate([*in_picture, in_world], axis=1))


def _confidences(landmarks: Landmarks) -> np.ndarray:
    """Return (frames, points) confidences: a body point's visibility, and for other points 1 if found or 0 if not."""
    confidences = []
    for part, _ in COMPONENTS.values():
        is_found = ~np.isnan(landmarks[part][..., 0])
        confidences.append(is_found * landmarks.visibility if part in ("body", "world") else is_found)
    return np.concatenate(confidences, axis=1)


def _frame_rate(clip: Clip) -> float:
    """Return the clip's mean frame rate, since a `.pose` file has no time for each frame."""
    seconds = clip.times[-1] - clip.times[0]
    if seconds > 0:
        return (len(clip.times) - 1) / seconds
    return clip.source.frame_rate or _DEFAULT_FRAME_RATE


def _pose_file(clip: Clip) -> bytes:
    landmarks = clip["landmarks"]
    depth = 0
    people = 1
    return b"".join(
        [
            struct.pack("<f3H", _POSE_VERSION, clip.width, clip.height, depth),
            _PACKED_COMPONENTS,
            struct.pack("<fIH", _frame_rate(clip), len(clip.times), people),
            _points(landmarks, clip.width, clip.height).astype("<f4").tobytes(),
            _confidences(landmarks).astype("<f4").tobytes(),
        ]
    )


def write(source: str, manifest: Manifest, shard: Shard, out: str, names: list[str]) -> Written:
    """Write a `.pose` file for each of a shard's clips. The result's `rows` are their rows of clips.csv."""
    return write_clip_files(source, shard, out, names, _COLUMNS_READ, _pose_file)


def description_paths(source: str, manifest: Manifest) -> list[str]:
    """Return the name of the table of clips."""
    return [_TABLE]


def describe(source: str, manifest: Manifest, written: list[Written]) -> dict[str, bytes]:
    """Return the table that gives each file's id, split, label and signer."""
    rows = [row for receipt in written for row in receipt.rows]
    return {_TABLE: as_csv([_TABLE_HEADER, *rows])}
