"""The `tubes` column has a tube for everyone who could be the signer.

A tube is one face tracked through a clip: the numbers of the frames that it is in, its box in each, and a score.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from signreel.sets.kinds.base import Feature, Features, Kind
from signreel.sets.kinds.box import BoxKind
from signreel.settings import Settings
from signreel.vision.tubes import Tube


class TubesKind(Kind):
    """This kind is decoded to a list of Tubes, with the signer's first."""

    arrow = pa.list_(
        pa.struct({"score": pa.float64(), "frames": pa.list_(pa.int32()), "boxes": pa.list_(BoxKind.arrow)})
    )

    def features(self, settings: Settings) -> Features:
        return {
            "score": Feature("float32", is_sequence=True),
            "lengths": Feature("int32", is_sequence=True),
            "frames": Feature("int32", is_sequence=True),
            "boxes": Feature("float32", (4,), is_sequence=True),
        }

    def decode(self, stored: Any) -> Any:
        return [Tube(np.array(tube["frames"]), np.array(tube["boxes"]), tube["score"]) for tube in stored]

    def export(self, stored: Any) -> Any:
        """Concatenate the tubes' frames and boxes, and give each tube's length so that they can be split again.

        This avoids ragged arrays, which TensorFlow Datasets (TFDS) cannot write unless TensorFlow is installed.
        """
        frames = [frame for tube in stored for frame in tube["frames"]]
        boxes = [box for tube in stored for box in tube["boxes"]]
        return {
            "score": np.array([tube["score"] for tube in stored], np.float32),
            "lengths": np.array([len(tube["frames"]) for tube in stored], np.int32),
            "frames": np.array(frames, np.int32),
            "boxes": np.array(boxes, np.float32).reshape(-1, 4),
        }
