"""The `tubes` column has a tube for everyone who could be the signer.

A tube is one face tracked through a clip: the numbers of the frames that it is in, its box in each, and a score.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from signreel.sets.kinds.base import Cut, Feature, Features, Kind
from signreel.sets.kinds.box import BoxKind
from signreel.settings import Settings
from signreel.vision.tubes import Tube


class TubesKind(Kind):
    """This kind is decoded to a list of Tubes, with the signer's first."""

    arrow = pa.list_(
        pa.struct({"score": pa.float64(), "frames": pa.list_(pa.int32()), "boxes": pa.list_(BoxKind.arrow)})
    )
    refers_to_frames = True

    def features(self, settings: Settings) -> Features:
        return {
            "score": Feature("float32", is_sequence=True),
            "lengths": Feature("int32", is_sequence=True),
            "frames": Feature("int32", is_sequence=True),
            "boxes": Feature("float32", (4,), is_sequence=True),
        }

    def decode(self, stored: Any) -> Any:
        return [Tube(np.array(tube["frames"]), np.array(tube["boxes"]), tube["score"]) for tube in stored]

    def trim(self, stored: Any, cut: Cut) -> Any:
        """Keep each tube's boxes in the frames that stay, and number those frames from 0.

        Faces are looked for in only some frames, so a tube may have no box in them. It then gets one from its other
        boxes, if it is the signer's or was seen both before and after. Any other such tube goes.
        """
        first, stop = cut.frames.start, cut.frames.stop
        trimmed = []
        for place, tube in enumerate(self.decode(stored)):
            frames = tube.frames[(first <= tube.frames) & (tube.frames < stop)]
            if not len(frames):
                passes_through = tube.frames[0] < first < tube.frames[-1]
                if place > 0 and not passes_through:
                    continue
                frames = np.array([first])
            boxes = tube.boxes_at(frames)
            trimmed.append({"score": tube.score, "frames": (frames - first).tolist(), "boxes": boxes.tolist()})
        return trimmed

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
