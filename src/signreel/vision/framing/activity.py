"""Find where a clip clearly moves, as opposed to the noise in its optical flow.

Each function looks only at the frames numbered in `frames`, and only within `region`, a box in original pixels.
A cell is a pixel of a motion map. A length "in faces" is a multiple of `face_side`, the long side of the signer's face.
"""

import numpy as np

from signreel.vision.boxes import Box, as_box, grown
from signreel.vision.motion import Motion

# These speeds are in faces a second.
ARM_SPEED = 1.0
_STILL_SPEED = 0.3
_STILL_SHARE_OF_FASTEST = 0.1  # replaces both speeds when the maps are relative to each frame's fastest speed

# To count as clear, a speed must also reach these shares of two peaks: the greatest speed in its own frame, and the
# greatest speed in a busy frame. A busy frame is one whose peak is at the quantile below among all the frames' peaks.
_LEAST_SHARE_OF_FRAMES_PEAK = 0.15
_LEAST_SHARE_OF_BUSY_PEAK = 0.05
_BUSY_QUANTILE = 0.8
_MOST_CLEARNESS = 2

_LEAST_ACTIVITY = 0.01  # in face areas times seconds; less motion than this is noise
_TAIL_SHARE = 0.03  # the box around the motion leaves out this share of it on each side
_BOX_GROWTH = 1.1
_LEAST_MOVING_FACES = 0.25  # a row or a column moves only if its moving cells add up to this length


def _clearness(motion: Motion, frames: np.ndarray, region: Box, face_side: float, least_speed: float) -> np.ndarray:
    """Return how clearly each cell of the region moves in each frame, as (T, h, w) from 0 to 2.

    The value is capped, so that the fingers of a hand that spells in one place weigh as much as a swing of the arm.
    """
    cells = motion.cells(region)
    speeds = np.stack([motion.at(frame)[cells] for frame in frames])
    threshold = least_speed * face_side / motion.frame_rate if motion.in_pixels else _STILL_SHARE_OF_FASTEST
    peaks = speeds.max(axis=(1, 2), initial=0)
    # While the signer rests, the fastest thing in the frame may be a flickering lamp, so busy frames set a floor.
    threshold = max(threshold, _LEAST_SHARE_OF_BUSY_PEAK * np.quantile(peaks, _BUSY_QUANTILE))
    thresholds = np.maximum(_LEAST_SHARE_OF_FRAMES_PEAK * peaks, threshold)
    speeds /= thresholds[:, None, None]
    speeds -= 1
    return speeds.clip(0, _MOST_CLEARNESS, out=speeds)


def _central_range(profile: np.ndarray, cell_side: float) -> np.ndarray:
    """Return the start and end, in original pixels, of all but the tails of the activity along one axis."""
    tail_totals = np.array([_TAIL_SHARE, 1 - _TAIL_SHARE]) * profile.sum()
    first, last = np.searchsorted(np.cumsum(profile), tail_totals)
    return np.array([first, last + 1]) * cell_side


def moving_box(motion: Motion, frames: np.ndarray, region: Box, face_side: float) -> Box | None:
    """Return the box of nearly all the clear motion, or None if there is hardly any."""
    activity = np.zeros(motion.shape, np.float32)  # for about how many frames each cell moves clearly
    activity[motion.cells(region)] = _clearness(motion, frames, region, face_side, _STILL_SPEED).sum(axis=0)
    if activity.sum() * motion.cell_area / motion.frame_rate <= _LEAST_ACTIVITY * face_side**2:
        return None
    cell_width, cell_height = motion.cell_size
    x0, x1 = _central_range(activity.sum(axis=0), cell_width)
    y0, y1 = _central_range(activity.sum(axis=1), cell_height)
    return grown(as_box([x0, y0, x1, y1]), _BOX_GROWTH)


def fast_edges(motion: Motion, frames: np.ndarray, region: Box, face_side: float) -> np.ndarray:
    """Return the left, top and right edges of what moves as fast as an arm in each frame, as (T, 3).

    The edges are NaN in a frame where nothing moves that fast.
    """
    is_fast = _clearness(motion, frames, region, face_side, ARM_SPEED) > 0
    rows, columns = motion.cells(region)
    xs, ys = motion.cell_centres
    cell_width, cell_height = motion.cell_size
    least_length = _LEAST_MOVING_FACES * face_side
    moving_xs = np.where(is_fast.sum(axis=1) * cell_height > least_length, xs[columns], np.nan)
    moving_ys = np.where(is_fast.sum(axis=2) * cell_width > least_length, ys[rows], np.nan)
    # Unlike `np.nanmin`, these give NaN with no warning for a frame in which nothing moves.
    lefts = np.fmin.reduce(moving_xs, axis=1, initial=np.nan)
    tops = np.fmin.reduce(moving_ys, axis=1, initial=np.nan)
    rights = np.fmax.reduce(moving_xs, axis=1, initial=np.nan)
    return np.column_stack([lefts, tops, rights])
