"""The loops of the person matte that visit every pixel of every frame.

Belief that a pixel is the signer's is kept in a byte: EVEN, plus STEPS for each natural unit of log odds.
"""

import numpy as np

from signreel.vision.lanes import kernel
from signreel.vision.matte.colours import CELLS

EVEN, STEPS = 128, 16

_MOST_FROM_COLOUR = 6.0
_SURE = 4.0  # no more than this is kept, so that blurring does not let a sure pixel outvote a finger
_OFF_THE_PLATE = -3.5  # the log chance that a background pixel is not as the plate has it
_IN_SHADOW = 5.0  # below the plate's peak, for a pixel that has its hue and is darker
_DARKEST_SHADOW = 0.7
_BLURRED_FINGER = -12.0  # the log density of any colour as the signer's: a fast finger is half background

_STILL_LEVELS, _CHANGED_LEVELS = 3, 7
_EDGE_REACH = 3
_CLEAR_CONTRAST = 20.0


@kernel
def weigh(pixels: np.ndarray, beliefs: np.ndarray, parts: np.ndarray, looks: np.ndarray, plate: np.ndarray) -> None:
    """Add to the (H, W) `beliefs` what each pixel's colour says. Zero is beyond doubt, and `plate` may be empty."""
    height, width = beliefs.shape
    columns = np.arange(width) * CELLS // width
    for y in range(height):
        row = y * CELLS // height * CELLS
        for x in range(width):
            if not beliefs[y, x]:
                beliefs[y, x] = EVEN - _SURE * STEPS
                continue
            luma, red, blue = pixels[y, x, 0], pixels[y, x, 1], pixels[y, x, 2]
            cell, colour = row + columns[x], parts[0, luma] + parts[1, red] + parts[2, blue]
            signer, background = looks[cell, colour, 0], looks[cell, colour, 1]
            if plate.size and plate[y, x, 5] > -np.inf:
                light = ((luma - plate[y, x, 0]) * plate[y, x, 3]) ** 2 / 2
                if light > _IN_SHADOW and _DARKEST_SHADOW * plate[y, x, 0] < luma < plate[y, x, 0]:
                    light = _IN_SHADOW
                hue = ((red - plate[y, x, 1]) ** 2 + (blue - plate[y, x, 2]) ** 2) * plate[y, x, 4] ** 2 / 2
                background = max(plate[y, x, 5] - light - hue, background + _OFF_THE_PLATE)
                signer = max(signer, _BLURRED_FINGER)
            belief = beliefs[y, x] + STEPS * min(max(signer - background, -_MOST_FROM_COLOUR), _MOST_FROM_COLOUR)
            beliefs[y, x] = int(min(max(belief, EVEN - _SURE * STEPS), EVEN + _SURE * STEPS))


@kernel
def differ(before: np.ndarray, after: np.ndarray, levels: np.ndarray) -> None:
    """For flat (3N,) YCrCb frames, the (N,) grey levels by which each pixel changed, in light or in hue."""
    for at in range(len(levels)):
        luma = abs(np.int16(after[3 * at]) - np.int16(before[3 * at]))
        red = abs(np.int16(after[3 * at + 1]) - np.int16(before[3 * at + 1]))
        blue = abs(np.int16(after[3 * at + 2]) - np.int16(before[3 * at + 2]))
        levels[at] = min(max(luma, red + blue), 255)


@kernel
def _lean(target: np.ndarray, source: np.ndarray, changes: np.ndarray, memory: np.float32) -> None:
    for at in range(len(target)):
        stillness = np.float32(_CHANGED_LEVELS) - np.float32(changes[at])
        stillness = min(max(stillness / np.float32(_CHANGED_LEVELS - _STILL_LEVELS), np.float32(0)), np.float32(1))
        own = np.float32(target[at])
        target[at] = np.int32(own + memory * stillness * (np.float32(source[at]) - own) + np.float32(0.5))


def steady(values: np.ndarray, changes: np.ndarray, memory: float) -> None:
    """Average (T, H, W) uint8 `values` over time, forwards and back, but never across a change of the picture.

    `changes[t]` is how many grey levels each pixel of frame t differs from the one before.
    """
    values, changes = values.reshape(len(values), -1), changes.reshape(len(values), -1)
    for later in range(1, len(values)):
        _lean(values[later], values[later - 1], changes[later], np.float32(memory))
    for later in range(len(values) - 1, 0, -1):
        _lean(values[later - 1], values[later], changes[later], np.float32(memory))


@kernel
def unmix(pixels: np.ndarray, inner: np.ndarray, outer: np.ndarray, alpha: np.ndarray) -> None:
    """Between the `inner` and `outer` masks, set `alpha` by where a colour lies between those on either side."""
    height, width = alpha.shape
    sums = np.empty((2, 4), np.int32)
    for y in range(height):
        for x in range(width):
            if inner[y, x] == outer[y, x]:
                continue
            sums[:] = 0
            for v in range(max(y - _EDGE_REACH, 0), min(y + _EDGE_REACH + 1, height)):
                for u in range(max(x - _EDGE_REACH, 0), min(x + _EDGE_REACH + 1, width)):
                    if inner[v, u] == outer[v, u]:
                        side = 1 if inner[v, u] else 0
                        sums[side, 3] += 1
                        for channel in range(3):
                            sums[side, channel] += pixels[v, u, channel]
            if not sums[0, 3] or not sums[1, 3]:
                continue
            along = contrast = 0.0
            for channel in range(3):
                behind = sums[0, channel] / sums[0, 3]
                step = sums[1, channel] / sums[1, 3] - behind
                along += (pixels[y, x, channel] - behind) * step
                contrast += step * step
            # With little contrast the colour says nothing, and the given alpha stays.
            share = (along + _CLEAR_CONTRAST**2 * alpha[y, x] / 255) / (contrast + _CLEAR_CONTRAST**2)
            alpha[y, x] = int(255 * min(max(1.2 * share - 0.1, 0.0), 1.0) + 0.5)
