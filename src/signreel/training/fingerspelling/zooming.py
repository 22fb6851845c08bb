"""Find the box to which a clip is cropped for the next round of training, from the attention or from the hands.

A view box is the region of the original video that the model saw in the round before. A set's `crops` column has a box
around each hand in each frame.
"""

from collections.abc import Sequence

import numpy as np

from signreel.sets.columns import Row
from signreel.sets.loading import Clips
from signreel.sets.shards import read_row
from signreel.training.fingerspelling.config import FingerspellingConfig
from signreel.training.recognizer import ModelOutput
from signreel.training.splits import Example
from signreel.vision.boxes import Box
from signreel.vision.framing import frame_hand
from signreel.vision.landmarks.points import HANDS
from signreel.vision.zoom import zoom_centre, zoomed

_HAND_MARGIN = 1.2  # the zoom's side as a multiple of a hand crop's side, which already includes a margin
_HIGH_QUANTILE = 0.1  # a hand is fully raised at this quantile of the boxes' top edges (a smaller y is higher)
# Only these fields of the `crops` column are read, so that its pictures are not loaded.
_HAND_FIELDS = [f"crops.{hand}.{field}" for hand in HANDS for field in ("boxes", "found")]


def attention_box(output: ModelOutput, view_box: Box, ratio: float, config: FingerspellingConfig) -> Box:
    """Return the part of `view_box` that the attention was on, with sides `ratio` times as long."""
    assert output.attention is not None
    centre = zoom_centre(output.attention, ratio, released=config.preset == "released")
    return zoomed(view_box, centre, ratio)


def _hand_box(crops: Row) -> Box | None:
    """Return a square around the movement of the hand that is raised for longest, or None if no hand was found."""
    boxes_by_hand = [crops[hand]["boxes"][crops[hand]["found"]] for hand in HANDS if any(crops[hand]["found"])]
    if not boxes_by_hand:
        return None
    tops = np.concatenate(boxes_by_hand)[:, 1]
    # Below halfway between fully raised and lowest, a hand is resting or is being raised or lowered.
    halfway = (np.quantile(tops, _HIGH_QUANTILE) + tops.max()) / 2
    raised_by_hand = [boxes[boxes[:, 1] <= halfway] for boxes in boxes_by_hand]
    return frame_hand(max(raised_by_hand, key=len), _HAND_MARGIN)


def on_hands(clips: Clips, examples: Sequence[Example], attention_boxes: Sequence[Box]) -> list[Box]:
    """Return a box around the raised hand of each example of `clips`, or its attention box if no hand was found."""
    hand_boxes = []
    for shard in clips.shards:
        for index in range(shard.clips):
            hand_boxes.append(_hand_box(read_row(clips.folder, shard, index, _HAND_FIELDS)["crops"]))
    return [hand_boxes[example.position] or box for example, box in zip(examples, attention_boxes, strict=True)]
