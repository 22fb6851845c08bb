"""Choose the box to zoom in on from a clip's attention maps, as Shi et al. (ICCV 2019) do.

Each frame has a few candidate boxes, and the best path through them gives the centre of the zoom. Coordinates run from
0 to 1 across the view, which is the region of the video that the model was shown. With `released`, the steps follow the
authors' released program instead of their paper.
"""

from itertools import pairwise

import cv2
import numpy as np

from signreel.vision.boxes import Box, around, extent, overlaps, size_of

_CANDIDATES_PER_FRAME = 2
# These weigh the IoU of consecutive boxes against their attention.
_PAPER_SMOOTHNESS = 0.1
_RELEASED_SMOOTHNESS = 0.01
_RELEASED_BOX_SIDE = 0.8
_RELEASED_LEAST_OVERLAP = 0.1
_NO_LINK = -1e6  # the penalty for too little overlap; it is finite, so the path with the fewest breaks still wins


def best_tube(scores: np.ndarray, links: np.ndarray) -> np.ndarray:
    """Return the (T,) indices of candidates that maximise the sum of the terms for each pair of consecutive frames.

    For candidate i in frame t and j in the next frame, the term is `scores[t, i] + scores[t + 1, j] + links[t, i, j]`.
    `scores` is (T, K) and `links` is (T - 1, K, K). This is the paper's equation 4, solved by the Viterbi algorithm.
    """
    if len(scores) == 1:
        return scores.argmax(axis=1)
    totals = np.zeros(scores.shape[1])  # the score of the best path so far that ends at each candidate
    predecessors = []
    for (scores_before, scores_after), frame_links in zip(pairwise(scores), links, strict=True):
        totals_by_pair = (totals + scores_before)[:, None] + scores_after + frame_links
        totals = totals_by_pair.max(axis=0)
        predecessors.append(totals_by_pair.argmax(axis=0))
    path = [int(totals.argmax())]
    for frame_predecessors in reversed(predecessors):
        path.append(int(frame_predecessors[path[-1]]))
    return np.array(path[::-1])


def _highest_cells(attention: np.ndarray) -> np.ndarray:
    """Return the flat indices of the highest cells of an (h, w) map, from the highest down."""
    return np.argsort(-attention.ravel(), kind="stable")[:_CANDIDATES_PER_FRAME]


def _highest_peaks(attention: np.ndarray) -> np.ndarray:
    """Return the flat indices of the highest local maxima of an (h, w) map.

    If the map has too few maxima, the highest is repeated.
    """
    is_peak = attention >= cv2.dilate(attention, np.ones((3, 3), np.uint8))
    peak_heights = np.where(is_peak, attention, 0)
    cells = np.resize(_highest_cells(peak_heights), _CANDIDATES_PER_FRAME)
    return np.where(peak_heights.ravel()[cells] > 0, cells, cells[0])


def _mean_attention(attention: np.ndarray, boxes: np.ndarray) -> list[float]:
    """Return the mean of an (h, w) map in each of the (K, 4) `boxes`."""
    means = []
    for box in boxes:
        x0, y0, x1, y1 = np.rint(box * np.tile(size_of(attention), 2)).astype(int).clip(0)
        inside = attention[y0:y1, x0:x1]
        means.append(float(inside.mean()) if inside.size else 0.0)
    return means


def zoom_centre(attention: np.ndarray, ratio: float, *, released: bool = False) -> tuple[float, float]:
    """Return the mean centre of the best path through (T, h, w) float32 `attention`, for boxes of side `ratio`."""
    attention = attention[attention.max(axis=(1, 2)) > 0]  # a frame with no attention anywhere has no candidates
    if not len(attention):
        return 0.5, 0.5
    frame_count, height, width = attention.shape
    find_candidates = _highest_cells if released else _highest_peaks
    cells = np.stack([find_candidates(frame_attention) for frame_attention in attention])
    rows, columns = np.unravel_index(cells, (height, width))
    centres = (np.stack([columns, rows], axis=-1) + 0.5) / (width, height)
    half_side = (_RELEASED_BOX_SIDE if released else ratio) / 2
    boxes = np.concatenate([centres - half_side, centres + half_side], axis=-1)
    ious = np.array([overlaps(before, after) for before, after in pairwise(boxes)])
    if released:
        scores = np.array(list(map(_mean_attention, attention, boxes)))
        links = np.where(ious > _RELEASED_LEAST_OVERLAP, _RELEASED_SMOOTHNESS * ious, _NO_LINK)
    else:
        scores = np.take_along_axis(attention.reshape(frame_count, -1), cells, axis=1)
        links = _PAPER_SMOOTHNESS * ious
    x, y = centres[np.arange(frame_count), best_tube(scores, links)].mean(axis=0)
    return float(x), float(y)


def zoomed(view_box: Box, centre: tuple[float, float], ratio: float) -> Box:
    """Return the box around `centre` whose sides are `ratio` times those of `view_box`.

    Both boxes are in original pixels, so that one zoom can follow another. The result may extend past the view or the
    frame.
    """
    width, height = extent(view_box)
    x = view_box[0] + centre[0] * width
    y = view_box[1] + centre[1] * height
    return around((x, y), ratio * width, ratio * height)
