"""From a clip's attention maps to the box to zoom in on (Shi et al., 2019). Points are shares of the view."""

from itertools import pairwise

import cv2
import numpy as np

from signreel.vision.boxes import Box, around, extent, overlaps

_CANDIDATES = 2
_PAPER_SMOOTHNESS, _RELEASED_SMOOTHNESS = 0.1, 0.01
_RELEASED_WINDOW, _RELEASED_LEAST_OVERLAP = 0.8, 0.1
_NO_LINK = -1e6  # not infinite, so that a clip with no unbroken tube still gets the least broken one


def best_tube(scores: np.ndarray, links: np.ndarray) -> np.ndarray:
    """The (T,) choices that maximise the sum of `scores[t, i] + scores[t + 1, j] + links[t, i, j]`.

    `scores` is (T, K) and `links` (T - 1, K, K). This is the paper's equation 4.
    """
    if len(scores) == 1:
        return scores.argmax(axis=1)
    totals, came_from = np.zeros(scores.shape[1]), []
    for before, after, link in zip(scores, scores[1:], links, strict=False):
        through = (totals + before)[:, None] + after + link
        totals = through.max(axis=0)
        came_from.append(through.argmax(axis=0))
    choices = [int(totals.argmax())]
    for best_before in reversed(came_from):
        choices.append(int(best_before[choices[-1]]))
    return np.array(choices[::-1])


def _peaks(attention: np.ndarray) -> np.ndarray:
    """The flat indices of the highest local maxima. Where there are too few, the highest is repeated."""
    heights = np.where(attention >= cv2.dilate(attention, np.ones((3, 3), np.uint8)), attention, 0).ravel()
    highest = np.resize(np.argsort(-heights, kind="stable")[:_CANDIDATES], _CANDIDATES)
    return np.where(heights[highest] > 0, highest, highest[0])


def _window_mean(attention: np.ndarray, box: np.ndarray) -> float:
    x0, y0, x1, y1 = np.rint(box * np.tile(attention.shape[::-1], 2)).astype(int).clip(0)
    window = attention[y0:y1, x0:x1]
    return float(window.mean()) if window.size else 0.0


def zoom_centre(attention: np.ndarray, ratio: float, *, released: bool = False) -> tuple[float, float]:
    """The mean centre of the best tube through (T, h, w) float32 `attention`, for boxes of `ratio` times the view."""
    attention = attention[attention.max(axis=(1, 2)) > 0]  # a frame with a zero prior points nowhere
    if not len(attention):
        return 0.5, 0.5
    flat = attention.reshape(len(attention), -1)
    cells = np.argsort(-flat, kind="stable")[:, :_CANDIDATES] if released else np.stack(list(map(_peaks, attention)))
    rows, columns = np.unravel_index(cells, attention.shape[1:])
    centres = (np.stack([columns, rows], axis=-1) + 0.5) / attention.shape[:0:-1]
    half = (_RELEASED_WINDOW if released else ratio) / 2
    boxes = np.concatenate([centres - half, centres + half], axis=-1)
    ious = np.array([overlaps(*pair) for pair in pairwise(boxes)])
    if released:
        scores = np.array(
            [[_window_mean(each, box) for box in its] for each, its in zip(attention, boxes, strict=True)]
        )
        links = np.where(ious > _RELEASED_LEAST_OVERLAP, _RELEASED_SMOOTHNESS * ious, _NO_LINK)
    else:
        scores, links = np.take_along_axis(flat, cells, axis=1), _PAPER_SMOOTHNESS * ious
    x, y = centres[np.arange(len(centres)), best_tube(scores, links)].mean(axis=0)
    return float(x), float(y)


def zoomed(view_box: Box, centre: tuple[float, float], ratio: float) -> Box:
    """In original pixels, as `view_box` is, so that rounds compose. It is not moved inside the view or the frame."""
    width, height = extent(view_box)
    return around((view_box[0] + centre[0] * width, view_box[1] + centre[1] * height), ratio * width, ratio * height)
