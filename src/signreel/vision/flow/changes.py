"""Find where the picture changes between two (H, W) uint8 grey frames. Nothing moves anywhere else."""

import cv2
import numpy as np

from signreel.vision.flow.farneback import WINDOW, Area

_CELL_SIDE = 8  # in pixels
_NOISE_LEVELS = 8  # a pixel has changed if it differs by more grey levels than this
_NOISE_SHARE_OF_CONTRAST = 1 / 16  # in a dim picture, it is enough to differ by this share of the frame's range
_LEAST_CHANGED_PIXELS = 2  # in a cell
_CELLS_PER_VECTOR = 2  # an area is a whole number of the widest SIMD vectors, so that every CPU gives the same flow


def change_in_windows(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return the mean change in the flow's window at each pixel, as uint8 in which 255 is one grey level or more."""
    sums = cv2.boxFilter(cv2.absdiff(before, after), cv2.CV_16U, (WINDOW, WINDOW), normalize=False)
    return cv2.convertScaleAbs(sums, alpha=255 / WINDOW**2)


def _changed_cells(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return a uint8 map with a pixel for each cell, which is 1 if that cell or one of its neighbours has changed."""
    height, width = after.shape
    darkest, brightest, _, _ = cv2.minMaxLoc(after)
    noise = min(_NOISE_LEVELS, _NOISE_SHARE_OF_CONTRAST * (brightest - darkest))
    _, is_changed = cv2.threshold(cv2.absdiff(before, after), noise, 1, cv2.THRESH_BINARY)
    vector_width = _CELLS_PER_VECTOR * _CELL_SIDE
    padded = cv2.copyMakeBorder(is_changed, 0, -height % _CELL_SIDE, 0, -width % vector_width, cv2.BORDER_CONSTANT)
    totals = cv2.integral(padded)[::_CELL_SIDE, ::_CELL_SIDE]
    counts = np.diff(np.diff(totals, axis=0), axis=1)
    return cv2.dilate((counts >= _LEAST_CHANGED_PIXELS).astype(np.uint8), np.ones((3, 3), np.uint8))


def changed_areas(before: np.ndarray, after: np.ndarray) -> list[Area]:
    """Return areas that hold all that changes, with a margin. They lie side by side, from left to right."""
    height, width = after.shape
    cells = _changed_cells(before, after)
    vectors = cells.reshape(len(cells), -1, _CELLS_PER_VECTOR).max(axis=2)
    vector_width = _CELLS_PER_VECTOR * _CELL_SIDE
    starts_and_ends = np.flatnonzero(np.diff(vectors.any(axis=0), prepend=False, append=False))
    areas = []
    for start, end in starts_and_ends.reshape(-1, 2).tolist():
        rows = np.flatnonzero(vectors[:, start:end].any(axis=1)).tolist()
        right = min(end * vector_width, width)
        bottom = min((rows[-1] + 1) * _CELL_SIDE, height)
        areas.append(Area(start * vector_width, rows[0] * _CELL_SIDE, right, bottom))
    return areas
