"""The `hand` view's box, and how well any box holds a hand. Unlike hands.py, a launcher can import it without Numba."""

import numpy as np

from signreel.vision.boxes import Box, around, on_pixels, overlaps


def frame_hand(boxes: np.ndarray, scale: float) -> Box:
    """A square of `scale` times the hand's (N, 4) boxes, widened if need be to hold most of its path."""
    (x0, y0), (x1, y1) = np.quantile(boxes[:, :2], 0.15, axis=0), np.quantile(boxes[:, 2:], 0.85, axis=0)
    side = max(scale * float(np.median((boxes[:, 2:] - boxes[:, :2]).max(axis=1))), x1 - x0, y1 - y0)
    return on_pixels(around(((x0 + x1) / 2, (y0 + y1) / 2), side, side))


def against_hands(box: Box, hands: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of (N, 4) true hand boxes, its IoU with `box`, and the share of it that `box` misses."""
    shared = (np.minimum(hands[:, 2:], box[2:]) - np.maximum(hands[:, :2], box[:2])).clip(0).prod(axis=1)
    return overlaps(np.array(box), hands)[0], 1 - shared / (hands[:, 2:] - hands[:, :2]).prod(axis=1)
