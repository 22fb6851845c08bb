"""A clip as a TFDS example. TFDS has no nulls, so a missing text is empty and a missing number is NaN."""

import math
from typing import Any

import numpy as np
from tensorflow_datasets.core import features

from signreel.sets.clip import Clip
from signreel.sets.columns import Row


def _exact(*shape: int | None) -> Any:
    # Without an encoding, TFDS stores every float as float32.
    return features.Tensor(shape=shape, dtype=np.float64, encoding=features.Encoding.BYTES)


def clip_features(frame_shape: tuple[int | None, int | None], row: Row) -> Any:
    """`row` is any of the set's, and says which columns it has."""
    text, sequence = features.Text, features.Sequence
    # Tubes lie end to end, with their `lengths`: TFDS cannot write a ragged feature without TensorFlow.
    tubes = {
        "score": sequence(np.float32),
        "lengths": sequence(np.int32),
        "frames": sequence(np.int32),
        "boxes": sequence(features.Tensor(shape=(4,), dtype=np.float32)),
    }
    source = {"path": text(), "start": _exact(), "end": _exact(), "frame_rate": _exact(), "sha256": text()}
    greys = features.Image(shape=(None, None, 1))
    optional = {
        "prior": features.Tensor(shape=(None, None, None), dtype=np.float16, encoding=features.Encoding.ZLIB),
        "motion": {"maps": sequence(greys), "scales": sequence(np.float32)},
        "scene": {"name": text(), "category": text(), "sha256": text()},
        "mask": sequence(greys),
        "pixels_sha256": text(),
    }
    present = as_example(row)
    return features.FeaturesDict(
        {
            **{name: text() for name in ("id", "split", "label", "signer", "extra", "face_origin")},
            **dict.fromkeys(("width", "height", "num_frames"), np.int32),
            **{name: _exact(4) for name in ("face_box", "view_box", "content_box")},
            "source": source,
            "times": _exact(None),
            "truncated": np.bool_,
            "tubes": tubes,
            "doubts": sequence(text()),
            "frames": sequence(features.Image(shape=(*frame_shape, 3))),
            **{name: feature for name, feature in optional.items() if name in present},
        }
    )


def as_example(row: Row) -> dict[str, Any]:
    clip = Clip(row)
    example = {
        **row,
        "signer": row["signer"] or "",
        "source": {name: math.nan if value is None else value for name, value in row["source"].items()},
        "face_box": row["face_box"] or [math.nan] * 4,
        "tubes": {
            "score": [tube["score"] for tube in row["tubes"]],
            "lengths": [len(tube["frames"]) for tube in row["tubes"]],
            "frames": [frame for tube in row["tubes"] for frame in tube["frames"]],
            "boxes": [box for tube in row["tubes"] for box in tube["boxes"]],
        },
        "frames": clip.encoded_frames,
        "mask": clip.encoded_masks or None,
        "prior": None if clip.prior is None else clip.prior.astype(np.float16),
    }
    return {name: value for name, value in example.items() if value is not None}
