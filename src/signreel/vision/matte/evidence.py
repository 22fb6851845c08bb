"""Weigh the evidence that each pixel is the signer's.

These kernels visit every pixel of every frame of the person matte.

- A silhouette is the body network's coarse mask of the signer, with their skeleton drawn on it.
- A chance is the networks' probability that a pixel is the signer's, as a byte from 0 to SURE. Higher values mark the
  skeleton.
- A belief is log odds stored as a byte: EVEN + PER_LOG_ODDS * the natural log odds. A belief of 0 or 255 is certain.
- The plate is a Gaussian model of each pixel of the background, as it looks without the signer. See `plate.py`.
- In the names of constants, "plain" means unmistakable, and "wall" means any background.

Arrays that are said to be flat have one dimension. The many `np.float32` calls keep Numba from widening to float64,
which would halve the pixels that each SIMD instruction handles.
"""

import numpy as np

from signreel.vision.lanes import inlined, kernel
from signreel.vision.matte.colours import AS_BACKGROUND, AS_SHADOW, AS_SIGNER, AS_SKIN, TILES, Colour
from signreel.vision.matte.plate import INVERSE_CHROMA_SIGMA, INVERSE_LUMA_SIGMA, PEAK
from signreel.vision.matte.silhouette import ON_LIMB, ON_TRUNK, SURE

EVEN = 128
PER_LOG_ODDS = 16

# These log odds make up a belief before any colour is looked at.
_ODDS_AT_NO_CHANCE = -2.75
_OWN_ODDS = 3.5  # added for a full chance at the pixel itself
_NEARBY_ODDS = 1.6  # added for a full chance around it
_AGREED_ODDS = 3  # added where both networks are sure; kept low, as both wrongly fill the gap between arm and waist
# On the skeleton this replaces _AGREED_ODDS. No colour may outvote it, since a badge can have the wall's colour.
_CERTAIN_ODDS = 7.5
# Hair and the rim of the body have colours that are rare on the rest of the signer, and would be lost without these.
_HEAD_ODDS = 2
_OUTLINE_ODDS = 1.5
_AGREED_CHANCE = 0.96 * SURE
_NEAR_PERSON_CHANCE = 25  # a pixel gets none of the `far_odds` once the mean chance around it reaches this

# These log odds bound what colour does to a belief.
_MOST_FROM_COLOUR = 6.0
_MOST_ODDS = 4.0  # beliefs are clipped to this, so that blurring does not let sure background outvote a finger
_MOST_ODDS_OF_SKIN = 7.0  # skin has a higher limit, so that a fingertip outvotes the wall around it
PLAIN_SKIN = EVEN + (_MOST_ODDS + 0.25) * PER_LOG_ODDS  # only skin has a belief above this
PLAIN_WALL = EVEN - (_MOST_ODDS - 0.5) * PER_LOG_ODDS  # a belief at or below this is clearly background

# These are log densities, or differences between them.
_OFF_THE_PLATE = -3.5  # the log probability that a background pixel does not match the plate
_PLAINLY_PLATE = -8.0  # above this a pixel clearly matches the plate, since the signer's densities are seldom as high
_MOST_FOR_LIGHT = 5.0  # the greatest penalty for a pixel that differs from the plate only by being shaded or lit
_BLURRED_FINGER = -10.5  # the highest log density for a mix of skin and background
_WORTH_MIXING = 3.0  # such a mix is tried only where the background's log density is below _BLURRED_FINGER plus this

_DARKEST_SHADOW = 0.4  # a shadow leaves at least this share of the plate's light
_LEAST_SKIN_SHARE = 0.25  # a motion-blurred finger has at least this share of skin colour
_MOST_SKIN_SHARE = 1.2
_SKIN_SIGMAS = (18.0, 6.0, 6.0)  # of Y, Cr and Cb; a hand is lit differently from the face

# From one frame to the next, a pixel is still if it differs by at most the first of these, and has fully changed if it
# differs by the second or more.
_STILL_LEVELS = 3
_CHANGED_LEVELS = 7
# The same two thresholds are higher for comparing a frame with a silhouette's frame, which may be several frames away.
_SAME_PICTURE_LEVELS = 8
_OTHER_PICTURE_LEVELS = 16
_VETO = 0.7  # a silhouette lowers a chance by this share of their difference; it misses fingers, but colour finds those
_SHARED_CHANCE = 0.8  # even where the picture has changed, a chance is at least this share of the lower silhouette's


@inlined
def _ramp(level: int, start: float, end: float, height: float) -> np.float32:
    """Map a `level` linearly so that `start` gives 0 and `end` gives `height`, and clip it to that range."""
    share = (np.float32(level) - np.float32(start)) * np.float32(1 / (end - start))
    return min(max(share, np.float32(0)), np.float32(1)) * np.float32(height)


@kernel
def prior_beliefs(
    chances: np.ndarray,
    nearby_chances: np.ndarray,
    far_odds: np.ndarray,
    moving_odds: np.ndarray,
    head_chances: np.ndarray,
    outline: np.ndarray,
    beliefs: np.ndarray,
) -> None:
    """Set `beliefs` to what is known before any colour is looked at. All the arrays are flat.

    `nearby_chances` are the mean of the `chances` around each pixel, and `head_chances` the chances on the head alone.
    `outline` is how steeply the chances change. `moving_odds` are added everywhere, and `far_odds` far from the person.
    """
    for index in range(len(beliefs)):
        own = chances[index]
        nearby = nearby_chances[index]
        least = min(own, nearby)
        odds = np.float32(_ODDS_AT_NO_CHANCE) + _ramp(own, 0, 255, _OWN_ODDS) + _ramp(nearby, 0, 255, _NEARBY_ODDS)
        agreed_odds = _ramp(least, _AGREED_CHANCE, SURE, _AGREED_ODDS)
        skeleton_odds = _ramp(least, SURE, 255, _CERTAIN_ODDS - _AGREED_ODDS)
        odds += agreed_odds + skeleton_odds
        farness = _ramp(nearby, _NEAR_PERSON_CHANCE, 0, 1)
        odds += moving_odds[index] + farness * far_odds[index]
        odds += _ramp(head_chances[index], 0, 255, _HEAD_ODDS) + _ramp(outline[index], 0, 255, _OUTLINE_ODDS)
        belief = EVEN + np.int32(np.rint(odds * np.float32(PER_LOG_ODDS)))
        beliefs[index] = min(max(belief, 0), 255)


@inlined
def _densities_as_plate(pixel_row: np.ndarray, plate_row: np.ndarray, log_densities: np.ndarray) -> None:
    """Set the (W,) `log_densities` to the log likelihood of a flat (3W,) row of pixels under a (6, W) plate row.

    A pixel may be shaded where the plate is lit, or lit where the plate is shaded. Chroma then scales with luma.
    """
    half = np.float32(0.5)
    grey = np.float32(128)
    most_for_light = np.float32(_MOST_FOR_LIGHT)
    darkest = np.float32(_DARKEST_SHADOW)
    for x in range(len(log_densities)):
        luma = np.float32(pixel_row[3 * x])
        plate_luma = plate_row[0, x]
        luma_sigmas = (luma - plate_luma) * plate_row[INVERSE_LUMA_SIGMA, x]
        luma_cost = luma_sigmas * (luma_sigmas * half)
        is_shaded = (luma_cost > most_for_light) & (darkest * plate_luma < luma) & (darkest * luma < plate_luma)
        luma_cost = most_for_light if is_shaded else luma_cost
        light = luma / plate_luma if is_shaded else np.float32(1)
        cr_error = np.float32(pixel_row[3 * x + 1]) - grey - light * (plate_row[1, x] - grey)
        cb_error = np.float32(pixel_row[3 * x + 2]) - grey - light * (plate_row[2, x] - grey)
        inverse_sigma = plate_row[INVERSE_CHROMA_SIGMA, x]
        chroma_cost = (cr_error * cr_error + cb_error * cb_error) * inverse_sigma * inverse_sigma * half
        log_densities[x] = plate_row[PEAK, x] - luma_cost - chroma_cost


@inlined
def _density_as_blurred_finger(pixel: Colour, background: Colour, skin: Colour) -> float:
    """Return the log density of a `pixel`, assuming that it is a mix of `skin` and the `background` behind it."""
    # These are the dot products of two steps from the background's colour: to the pixel's, and to the skin's.
    pixel_dot_skin = 0.0
    skin_dot_skin = 0.0
    pixel_dot_pixel = 0.0
    for channel in range(3):
        inverse_sigma = 1 / _SKIN_SIGMAS[channel]
        to_pixel = (pixel[channel] - background[channel]) * inverse_sigma
        to_skin = (skin[channel] - background[channel]) * inverse_sigma
        pixel_dot_skin += to_pixel * to_skin
        skin_dot_skin += to_skin * to_skin
        pixel_dot_pixel += to_pixel * to_pixel
    share = min(max(pixel_dot_skin / (skin_dot_skin + 1e-3), _LEAST_SKIN_SHARE), _MOST_SKIN_SHARE)
    squared_misfit = pixel_dot_pixel - 2 * share * pixel_dot_skin + share * share * skin_dot_skin
    return _BLURRED_FINGER - squared_misfit / 2


@inlined
def _updated_belief(belief: int, as_signer: float, as_skin: float, as_background: float) -> int:
    """Return a `belief` after a colour with these three log densities has been seen."""
    colour_odds = min(max(max(as_signer, as_skin) - as_background, -_MOST_FROM_COLOUR), _MOST_FROM_COLOUR)
    most_odds = _MOST_ODDS_OF_SKIN if as_skin - as_background > _MOST_ODDS else _MOST_ODDS
    lowest = EVEN - _MOST_ODDS * PER_LOG_ODDS
    highest = EVEN + most_odds * PER_LOG_ODDS
    return int(min(max(belief + PER_LOG_ODDS * colour_odds, lowest), highest))


@kernel
def weigh_colours(
    pixels: np.ndarray,
    beliefs: np.ndarray,
    bin_parts: np.ndarray,
    log_densities: np.ndarray,
    skin_colour: Colour,
    plate: np.ndarray,
) -> None:
    """Add to the (H, W) `beliefs` what the colours of the (H, W, 3) YCrCb `pixels` say.

    `bin_parts` is BIN_PARTS, the next two arguments are a `ColourModel`, and `plate` may be NO_PLATE.
    """
    height, width = beliefs.shape
    # Unsigned indices spare Numba its checks for negative ones.
    tile_of_column = (np.arange(width) * TILES // width).astype(np.uint32)
    as_plate = np.full(width, -np.inf, np.float32)
    for y in range(height):
        belief_row = beliefs[y]
        pixel_row = pixels[y].ravel()
        tiles_of_row = log_densities[y * TILES // height * TILES :]
        if plate.size:
            _densities_as_plate(pixel_row, plate[y], as_plate)
        for x in range(width):
            belief = belief_row[x]
            # Most pixels are settled at once: they are certain, or are probably background and match the plate.
            if belief == 0 or belief == 255 or (belief < EVEN - PER_LOG_ODDS and as_plate[x] > _PLAINLY_PLATE):
                belief_row[x] = EVEN + (_MOST_ODDS if belief == 255 else -_MOST_ODDS) * PER_LOG_ODDS
                continue
            luma = pixel_row[3 * x]
            cr = pixel_row[3 * x + 1]
            cb = pixel_row[3 * x + 2]
            tile = tile_of_column[x]
            colour_bin = np.uint32(bin_parts[0, luma] + bin_parts[1, cr] + bin_parts[2, cb])
            as_signer = tiles_of_row[tile, colour_bin, AS_SIGNER]
            as_skin = tiles_of_row[tile, colour_bin, AS_SKIN]
            as_background = tiles_of_row[tile, colour_bin, AS_BACKGROUND]
            if as_plate[x] > -np.inf:
                as_shadow = tiles_of_row[tile, colour_bin, AS_SHADOW]  # shadows move, so the plate need not have them
                as_background = max(as_plate[x], as_background + _OFF_THE_PLATE, as_shadow)
                if as_background < _BLURRED_FINGER + _WORTH_MIXING:
                    pixel = np.float32(luma), np.float32(cr), np.float32(cb)
                    plate_colour = plate[y, 0, x], plate[y, 1, x], plate[y, 2, x]
                    as_skin = max(as_skin, _density_as_blurred_finger(pixel, plate_colour, skin_colour))
            belief_row[x] = _updated_belief(belief, as_signer, as_skin, as_background)


@kernel
def measure_changes(before: np.ndarray, after: np.ndarray, changes: np.ndarray) -> None:
    """Set the (N,) `changes` to the levels by which each pixel of two flat YCrCb frames differs in light or hue."""
    for index in range(len(changes)):
        luma = abs(np.int16(after[3 * index]) - np.int16(before[3 * index]))
        cr = abs(np.int16(after[3 * index + 1]) - np.int16(before[3 * index + 1]))
        cb = abs(np.int16(after[3 * index + 2]) - np.int16(before[3 * index + 2]))
        changes[index] = min(max(luma, cr + cb), 255)


@kernel
def _lean_towards(values: np.ndarray, neighbours: np.ndarray, changes: np.ndarray, memory: np.float32) -> None:
    """Move a frame's flat `values` the share `memory` of the way to an adjacent frame's, where nothing changed."""
    for index in range(len(values)):
        stillness = _ramp(changes[index], _CHANGED_LEVELS, _STILL_LEVELS, 1)
        own = np.float32(values[index])
        leaned = own + memory * stillness * (np.float32(neighbours[index]) - own)
        values[index] = np.int32(leaned + np.float32(0.5))


def smooth_over_time(values: np.ndarray, changes: np.ndarray, memory: float) -> None:
    """Average (T, H, W) uint8 `values` in place, forwards and then backwards, but never across a change of the picture.

    `changes[t]` is how many levels each pixel of frame t differs from frame t-1. `memory` is the share of a still
    pixel's value that comes from the frame beside it.
    """
    frame_count = len(values)
    values = values.reshape(frame_count, -1)
    changes = changes.reshape(frame_count, -1)
    for later in range(1, frame_count):
        _lean_towards(values[later], values[later - 1], changes[later], np.float32(memory))
    for later in range(frame_count - 1, 0, -1):
        _lean_towards(values[later - 1], values[later], changes[later], np.float32(memory))


@kernel
def correct_chances(
    chances: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    changes_before: np.ndarray,
    changes_after: np.ndarray,
    most_raised: np.float32,
) -> None:
    """Correct a frame's `chances` by the drawn silhouettes `before` and `after` it. All the arrays are flat.

    A silhouette is used only where its frame looks like this frame. `changes_before` and `changes_after` are the grey
    levels by which this frame differs from those two. A chance that is lower than the silhouettes' moves the share
    `most_raised` of the way up to theirs, at most.
    """
    for index in range(len(chances)):
        weight_before = _ramp(changes_before[index], _OTHER_PICTURE_LEVELS, _SAME_PICTURE_LEVELS, 1)
        weight_after = _ramp(changes_after[index], _OTHER_PICTURE_LEVELS, _SAME_PICTURE_LEVELS, 1)
        weight = weight_before + weight_after
        weighted_sum = weight_before * np.float32(before[index]) + weight_after * np.float32(after[index])
        by_silhouettes = weighted_sum / max(weight, np.float32(1e-3))
        by_both = np.float32(min(before[index], after[index]))

        own = min(np.float32(chances[index]), np.float32(SURE))
        pull = most_raised if by_silhouettes > own else np.float32(_VETO)
        corrected = own + min(weight, np.float32(1)) * (by_silhouettes - own) * pull
        corrected = min(max(corrected, np.float32(_SHARED_CHANCE) * by_both), np.float32(SURE))
        is_on_skeleton = (by_both == ON_TRUNK) | (by_silhouettes > ON_LIMB - 0.5)
        chances[index] = 255 if is_on_skeleton else np.int32(corrected)
