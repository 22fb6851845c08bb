"""Write landmark files as other programs do, from points that are known."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pose_format import Pose
from pose_format.numpy import NumPyPoseBody
from pose_format.pose_header import PoseHeader, PoseHeaderComponent, PoseHeaderDimensions

from signreel.vision.landmarks.points import BODY_NAMES, HAND_NAMES

COUNTS = {"body": 33, "face": 468, "left_hand": 21, "right_hand": 21}
COMPONENTS = {
    "body": ("POSE_LANDMARKS", BODY_NAMES),
    "face": ("FACE_LANDMARKS", [str(number) for number in range(468)]),
    "left_hand": ("LEFT_HAND_LANDMARKS", HAND_NAMES),
    "right_hand": ("RIGHT_HAND_LANDMARKS", HAND_NAMES),
}
KAGGLE_TYPES = {"face": "face", "left_hand": "left_hand", "pose": "body", "right_hand": "right_hand"}


def holistic(frames=8, seed=0):
    """Return each part's (T, points, 3) fractions of the frame. The left hand is missing in the first frame."""
    rng = np.random.default_rng(seed)
    parts = {part: rng.uniform(0.1, 0.9, (frames, count, 3)).astype(np.float32) for part, count in COUNTS.items()}
    parts["left_hand"][:1] = np.nan
    return parts


def assert_has_points(clip, parts, size, frames=slice(None)):
    width, height = size
    assert (clip.width, clip.height) == size
    for part, points in parts.items():
        np.testing.assert_allclose(clip.landmarks[part], points[frames] * (width, height, width), rtol=1e-6)


def write_pose(path, parts, size=(640, 360), fps=25, components=COMPONENTS, people=1):
    header = [PoseHeaderComponent(name, list(names), [], [], "XYZC") for name, names in components.values()]
    points = np.concatenate([parts[part] for part in components], axis=1) * (*size, 1)
    points = points[:, None].repeat(people, axis=1)
    body = NumPyPoseBody(fps, np.nan_to_num(points), np.float32(~np.isnan(points[..., 0])))
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        Pose(PoseHeader(0.2, PoseHeaderDimensions(*size), header), body).write(file)
    return path


def save_array(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)
    return path


def asl_citizen_array(parts):
    in_order = [parts[part] for part in ("body", "right_hand", "left_hand", "face")]
    return np.nan_to_num(np.concatenate(in_order, axis=1)[..., :2].astype(np.float64))


def sem_lex_array(parts):
    irises = np.full_like(parts["face"][:, :10], 0.5)
    return np.concatenate([parts["face"], irises, parts["body"], parts["left_hand"], parts["right_hand"]], axis=1)


def write_kaggle_sign(path, parts, first_frame=20):
    rows = [
        {"frame": first_frame + frame, "type": kind, "landmark_index": index, "x": x, "y": y, "z": z}
        for frame in range(len(parts["body"]))
        for kind, part in KAGGLE_TYPES.items()
        for index, (x, y, z) in enumerate(parts[part][frame].tolist())
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def write_kaggle_sequences(path, parts_by_id):
    lengths = [len(parts["body"]) for parts in parts_by_id.values()]
    columns = {"frame": np.concatenate([np.arange(length, dtype=np.int16) for length in lengths])}
    for axis, letter in enumerate("xyz"):
        for kind, part in KAGGLE_TYPES.items():
            values = np.concatenate([parts[part][..., axis] for parts in parts_by_id.values()])
            for index in range(COUNTS[part]):
                columns[f"{letter}_{kind}_{index}"] = pa.array(values[:, index], from_pandas=True)
    columns["sequence_id"] = np.repeat(list(parts_by_id), lengths)
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path
