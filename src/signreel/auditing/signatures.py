"""A signature sums up how a clip moves, in a few bytes for each tenth of a second. Copies have similar signatures.

It holds changes and not pictures, so that two clips are not alike just because one studio made them both. Nor does it
depend on the clip's mean, which trimming would shift.
"""

import math

import cv2
import msgspec
import numpy as np

from signreel.media.pictures import Pictures
from signreel.vision.boxes import Box, Size, long_side, size_of
from signreel.vision.landmarks.points import HANDS, Landmarks, normalize_landmarks

STEP_SECONDS = 0.1
GRID = 10  # a step has this many rows and columns of cells, which cover the signing space

_SAMPLED_RATE = 12  # frames are skipped as long as this many a second remain
_SMOOTHING_SECONDS = 0.07  # this evens out the differences between frame rates
_TICKS_PER_STEP = 4  # the frames are smoothed on a clock that is this much finer
_BLUR_CELLS = 0.5  # this evens out the differences between two detections of one face
_LEAST_PIXELS_PER_CELL = 3
_LONGEST_PAUSE_SECONDS = 2  # a longer gap between two frames counts as this long, so that no clock can bloat a clip
_NOISE_LEVELS = 0.5  # a change of a cell by fewer grey levels is mostly noise
_STORED_UNITS = 12  # per square root of a grey level

# A signature of landmarks draws each hand's points as spots on the same grid.
_SPACE_SHOULDERS = 2.5  # the side of the signing space
_SPOT_LEVELS = 8  # with 21 of these, a hand is about as bright as it is in a picture


class Signature(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Holds the changes of a coarse grid of grey levels, at even steps from the clip's first frame."""

    content: bytes
    seconds: float  # from the clip's first frame to its last
    shown: tuple[int, int, int, int] = (0, 0, GRID, GRID)  # the box of the cells that show the picture, and no padding

    @property
    def steps(self) -> np.ndarray:
        """The changes, as (steps, GRID, GRID) int8."""
        return np.frombuffer(self.content, np.int8).reshape(-1, GRID, GRID)


def elapsed(times: np.ndarray) -> np.ndarray:
    """Return the times of a clip's frames on its signature's clock, which starts at 0 and leaves out long gaps."""
    gaps = np.diff(times, prepend=times[0])
    return gaps.clip(0, _LONGEST_PAUSE_SECONDS).cumsum()


def signature_of_frames(pictures: Pictures, times: np.ndarray, space: Box, content: Box) -> Signature:
    """Return the signature of a clip's frames within the signing `space`. Outside `content`, they are padding."""
    seconds = elapsed(times)
    sampled = _sampled(seconds)
    scale = _LEAST_PIXELS_PER_CELL * GRID / long_side(space)
    grids = []
    weights = None
    for grey in pictures.stream_grey(sampled, scale):
        weights = weights or _cell_weights(space, pictures.size, size_of(grey))
        across, down = weights
        grids.append(down @ grey @ across.T)
    signature = _signature(np.array(grids), seconds[sampled])
    cells = GRID * np.subtract(content, np.tile(space[:2], 2)) / long_side(space)
    left, top, right, bottom = np.rint(cells).clip(0, GRID).astype(int).tolist()
    return msgspec.structs.replace(signature, shown=(left, top, right, bottom))


def signature_of_landmarks(landmarks: Landmarks, times: np.ndarray) -> Signature:
    """Return the signature of a picture that shows nothing but the points of a clip's hands."""
    seconds = elapsed(times)
    sampled = _sampled(seconds)
    normalised = normalize_landmarks(landmarks)
    points = np.concatenate([normalised[hand][sampled, :, :2] for hand in HANDS], axis=1)
    cells = (points / _SPACE_SHOULDERS + 0.5) * GRID
    distances = cells[..., None] - (np.arange(GRID) + 0.5)
    spots = np.nan_to_num(_bell(distances / _BLUR_CELLS))  # (T, points, 2, GRID), across and then down
    grids = _SPOT_LEVELS * spots[:, :, 1].transpose(0, 2, 1) @ spots[:, :, 0]
    return _signature(grids, seconds[sampled])


def _sampled(seconds: np.ndarray) -> list[int]:
    """Return the indices of the frames that are worth decoding, among them the first and the last."""
    last = len(seconds) - 1
    rate = last / seconds[-1] if seconds[-1] else 0
    stride = max(math.floor(rate / _SAMPLED_RATE), 1)
    return [*range(0, last, stride), last]


def _bell(deviations: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * deviations**2)


def _cell_weights(space: Box, stored_size: Size, decoded_size: Size) -> list[np.ndarray]:
    """Return how much each column of decoded pixels adds to each column of cells, and then the same for the rows."""
    weights = []
    for axis in (0, 1):
        pixel_side = stored_size[axis] / decoded_size[axis]
        cell_side = (space[axis + 2] - space[axis]) / GRID
        pixel_middles = (np.arange(decoded_size[axis]) + 0.5) * pixel_side
        cell_middles = space[axis] + (np.arange(GRID) + 0.5) * cell_side
        blur = _BLUR_CELLS * cell_side
        bells = _bell((pixel_middles - cell_middles[:, None]) / blur)
        weights.append((bells * pixel_side / (blur * math.sqrt(math.tau))).astype(np.float32))
    return weights


def at_positions(series: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Interpolate a series along its first axis, at fractional `positions`. Its ends are held."""
    positions = positions.clip(0, len(series) - 1)
    before = positions.astype(int)
    after = np.minimum(before + 1, len(series) - 1)
    shares = (positions - before).astype(np.float32).reshape(-1, *[1] * (series.ndim - 1))
    return (1 - shares) * series[before] + shares * series[after]


def _signature(grids: np.ndarray, seconds: np.ndarray) -> Signature:
    """Return the signature of (T, GRID, GRID) grey levels, which were seen at these `seconds`."""
    tick = STEP_SECONDS / _TICKS_PER_STEP
    ticks = np.arange(0, seconds[-1] + tick / 2, tick)
    even = at_positions(grids.reshape(len(grids), -1), np.interp(ticks, seconds, np.arange(len(seconds))))
    # A movement that is under way at an end is taken to go on, or it would seem to peak just inside every copy.
    margin = 2 * _TICKS_PER_STEP
    extended = np.pad(even, [(margin, margin), (0, 0)], "reflect", reflect_type="odd")
    smooth = cv2.GaussianBlur(extended, (1, 2 * margin + 1), 0, sigmaY=_SMOOTHING_SECONDS / tick)
    changes = np.diff(smooth[margin:-margin:_TICKS_PER_STEP], axis=0)
    # The square root keeps one sweep of an arm from drowning the rest.
    evened = changes / np.sqrt(np.abs(changes) + _NOISE_LEVELS)
    stored = np.rint(_STORED_UNITS * evened).clip(-127, 127).astype(np.int8)
    return Signature(stored.tobytes(), float(seconds[-1]))
