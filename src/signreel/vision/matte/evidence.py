"""The loops of the person matte that visit every pixel of every frame.

Belief that a pixel is the signer's is kept in a byte: EVEN, plus STEPS for each natural unit of log odds.
"""

import numpy as np

from signreel.vision.lanes import inlined, kernel
from signreel.vision.matte.colours import CELLS, Colour
from signreel.vision.matte.silhouette import LIMB, SURE, TRUNK

EVEN, STEPS = 128, 16

_MOST_FROM_COLOUR = 6.0
_SURE = 4.0  # no more than this is kept, so that blurring does not let a sure pixel outvote a finger
_SURE_OF_SKIN = 7.0  # and more of skin, so that a fingertip outvotes the wall around it
PLAIN_SKIN = EVEN + (_SURE + 0.25) * STEPS
PLAIN_WALL = EVEN - (_SURE - 0.5) * STEPS
_OFF_THE_PLATE = -3.5  # the log chance that a background pixel is not as the plate has it
_PLAINLY_PLATE = -8.0  # a log density that the signer's colours seldom beat
_IN_SHADOW = 5.0  # below the plate's peak, for a pixel that has its hue and is darker
_DARKEST_SHADOW = 0.4
_BLURRED_FINGER = -10.5  # the log density at the peak of a mix of skin and background
_WORTH_MIXING = 3.0
_LEAST_FINGER = 0.25  # the share of skin in such a mix
_SKIN_SIGMAS = (18.0, 6.0, 6.0)  # a hand is lit otherwise than the face

_STILL_LEVELS, _CHANGED_LEVELS = 3, 7
_VETO = 0.7  # a silhouette's say against a pixel: it misses fingers, but colour finds those
_OTHER_PICTURE_LEVELS = 16


@inlined
def _as_plate(pixels: np.ndarray, plate: np.ndarray, densities: np.ndarray) -> None:
    """For a flat row of pixels and its (6, W) plate, the background's log density. More light or less keeps a hue."""
    half, grey, shadow, darkest = np.float32(0.5), np.float32(128), np.float32(_IN_SHADOW), np.float32(_DARKEST_SHADOW)
    for x in range(len(densities)):
        luma, behind = np.float32(pixels[3 * x]), plate[0, x]
        light = (luma - behind) * plate[3, x]
        light *= light * half
        is_shaded = (light > shadow) & (darkest * behind < luma) & (darkest * luma < behind)
        light, shade = (shadow, luma / behind) if is_shaded else (light, np.float32(1))
        red = np.float32(pixels[3 * x + 1]) - grey - shade * (plate[1, x] - grey)
        blue = np.float32(pixels[3 * x + 2]) - grey - shade * (plate[2, x] - grey)
        densities[x] = plate[5, x] - light - (red * red + blue * blue) * plate[4, x] * plate[4, x] * half


@inlined
def _as_blurred_finger(pixel: Colour, plate: Colour, skin: Colour) -> float:
    """The log density of a colour as a mix of the background and `skin`."""
    along = length = square = 0.0
    for channel in range(3):
        scale = 1 / _SKIN_SIGMAS[channel]
        own, step = (pixel[channel] - plate[channel]) * scale, (skin[channel] - plate[channel]) * scale
        along, length, square = along + own * step, length + step * step, square + own * own
    share = min(max(along / (length + 1e-3), _LEAST_FINGER), 1.2)
    return _BLURRED_FINGER - (square - 2 * share * along + share * share * length) / 2


@kernel
def weigh(
    pixels: np.ndarray,
    beliefs: np.ndarray,
    parts: np.ndarray,
    looks: np.ndarray,
    skin_colour: Colour,
    plate: np.ndarray,
) -> None:
    """Add to the (H, W) `beliefs` what each colour says. 0 and 255 are beyond doubt, and `plate` may be empty."""
    height, width = beliefs.shape
    columns = (np.arange(width) * CELLS // width).astype(np.uint32)
    as_plate = np.full(width, -np.inf, np.float32)
    for y in range(height):
        row, line, cells = beliefs[y], pixels[y].ravel(), looks[y * CELLS // height * CELLS :]
        if plate.size:
            _as_plate(line, plate[y], as_plate)
        for x in range(width):
            belief = row[x]
            if belief == 0 or belief == 255 or (belief < EVEN - STEPS and as_plate[x] > _PLAINLY_PLATE):
                row[x] = EVEN + (_SURE if belief == 255 else -_SURE) * STEPS
                continue
            luma, red, blue = line[3 * x], line[3 * x + 1], line[3 * x + 2]
            cell, colour = columns[x], np.uint32(parts[0, luma] + parts[1, red] + parts[2, blue])
            signer, skin, background = cells[cell, colour, 0], cells[cell, colour, 1], cells[cell, colour, 2]
            if as_plate[x] > -np.inf:
                background = max(as_plate[x], background + _OFF_THE_PLATE, cells[cell, colour, 3])  # shadows move
                if background < _BLURRED_FINGER + _WORTH_MIXING:
                    pixel = np.float32(luma), np.float32(red), np.float32(blue)
                    behind = plate[y, 0, x], plate[y, 1, x], plate[y, 2, x]
                    skin = max(skin, _as_blurred_finger(pixel, behind, skin_colour))
            change = min(max(max(signer, skin) - background, -_MOST_FROM_COLOUR), _MOST_FROM_COLOUR)
            most = _SURE_OF_SKIN if skin - background > _SURE else _SURE
            row[x] = int(min(max(belief + STEPS * change, EVEN - _SURE * STEPS), EVEN + most * STEPS))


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


@inlined
def _likeness(change: int) -> np.float32:
    return min(
        max(np.float32(2) - np.float32(change) * np.float32(2 / _OTHER_PICTURE_LEVELS), np.float32(0)), np.float32(1)
    )


@kernel
def agree(
    chances: np.ndarray, before: np.ndarray, after: np.ndarray, since: np.ndarray, until: np.ndarray, say: np.float32
) -> None:
    """Corrects a frame's flat `chances` by the silhouettes `before` and `after` it.

    Each counts where its picture is as this one: `since` and `until` are the grey levels by which they differ.
    `say` is how far they can raise a chance.
    """
    for at in range(len(chances)):
        first, second = _likeness(since[at]), _likeness(until[at])
        weight, least = first + second, np.float32(min(before[at], after[at]))
        theirs = (first * np.float32(before[at]) + second * np.float32(after[at])) / max(weight, np.float32(1e-3))
        own = min(np.float32(chances[at]), np.float32(SURE))
        mixed = own + min(weight, np.float32(1)) * (theirs - own) * (say if theirs > own else np.float32(_VETO))
        # Where the picture has changed, what both have is still likely.
        mixed = min(max(mixed, np.float32(0.8) * least), np.float32(SURE))
        chances[at] = 255 if (least == TRUNK) | (theirs > LIMB - 0.5) else np.int32(mixed)
