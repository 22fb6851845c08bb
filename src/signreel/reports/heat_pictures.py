"""Pictures of where a model looks: its boxes, and a map laid over the last of them."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from signreel.media.images import decode_image
from signreel.reports.pictures import COLOURS
from signreel.shards.clip import Clip
from signreel.vision.boxes import Box, extent, scaled
from signreel.vision.views import resize

_STRIP_FRAMES, _STRIP_SIDE = 6, 150


def with_heat(picture: np.ndarray, shown: Box, boxes: Sequence[Box], heat: np.ndarray) -> np.ndarray:
    """`picture` covers `shown`, in the same pixels as `boxes`."""
    height, width = picture.shape[:2]
    zoom = np.divide((width, height), extent(shown))
    placed = [(np.reshape(box, (2, 2)) - shown[:2]) * zoom for box in boxes]
    step = (placed[-1][1] - placed[-1][0]) / heat.shape[::-1]
    placing = np.column_stack([np.diag(step), placed[-1][0] + (step - 1) / 2])
    opacity = cv2.warpAffine(heat / (heat.max() or 1), placing, (width, height))[..., None] * 0.6
    picture = (picture * (1 - opacity) + opacity * COLOURS["motion"]).astype(np.uint8, order="C")
    for number, corners in enumerate(placed if len(placed) > 1 else (), start=1):
        first, last = corners.round().astype(int).tolist()
        colour = COLOURS["signer" if number == len(placed) else "view"]
        cv2.rectangle(picture, first, last, colour, max(min(width, height) // 240, 1))
    return picture


def heat_strip(clip: Clip, boxes: Sequence[Box], heat: Mapping[str, np.ndarray]) -> np.ndarray:
    """A few of the clip's stored frames across, and a row for each map. They are grey, or a red scene would hide it."""
    indices = np.linspace(0.15, 0.85, _STRIP_FRAMES) * (clip.num_frames - 1)
    frames = {
        index: decode_image(clip.encoded_frames[index], grey=True) for index in indices.round().astype(int).tolist()
    }
    height, width = next(iter(frames.values())).shape[:2]
    size = scaled((width, height), _STRIP_SIDE / max(width, height))
    rows = [
        [
            with_heat(resize(frame, size)[..., None].repeat(3, axis=2), clip.view_box, boxes, maps[index])
            for index, frame in frames.items()
        ]
        for maps in heat.values()
    ]
    return np.vstack([np.hstack(row) for row in rows])
