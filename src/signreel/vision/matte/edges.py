"""Soften a mask's outline into a matte, and take the old background's colour out of it.

A mask is 1 on the signer and 0 elsewhere, and a matte is an opacity from 0 to 255. A length "in faces" is a multiple of
the long side of the signer's face box.

A pixel near the outline is a mix of the signer's colour and the background's. Both pure colours are propagated to it
from pixels further from the outline. Where its own colour lies between the two gives its opacity, and its share of the
background's colour is then replaced by the signer's.

The kernels visit only the pixels near the outline, and share three arrays for that:

- `band` is (N, 5) int32. It has a row for each of those pixels, in order of their depth. The columns are named below.
- `band_rows` is (H, W) int32. It has each pixel's row number in `band` plus 1, or 0 for a pixel outside the band.
- `pure` is (N, 2, 4) uint8. For each row of `band`, it has the pure RGB of the background and of the signer, each
  followed by a flag that says whether it is known yet. The middle axis is indexed by the mask's value on that side.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from signreel.vision.boxes import Box, grown, long_side
from signreel.vision.lanes import inlined, kernel

Rgb = tuple[float, float, float]

# These are the columns of `band`.
_Y = 0
_X = 1
_DEPTH = 2  # the pixel's distance from the outline, which is 1 for the pixels that touch it on either side
_MIXED_DEPTH = 3  # the depth to which colours are mixed there
_TIP_PERCENT = 4  # how much the outline there looks like a fingertip, from 0 to 100
# These index `pure`.
_BACKGROUND = 0
_SIGNER = 1
_IS_KNOWN = 3

# Colours are mixed to this depth on each side of a still outline.
_STILL_DEPTH_FACES = 0.03
_LEAST_DEPTH_PIXELS = 2
# Where the outline moves, motion blur deepens the mix by this share of the distance moved in a frame. The limit keeps
# the mix from reaching the middle of an arm.
_BLUR_SHARE_OF_STEP = 0.35
_MOST_DEPTH_FACES = 0.16
_EXTRA_DEPTH_INSIDE = 2  # in pixels, since a mask tends to include the mixed pixels

# The background shows deeper through loose hair. Hair is recognised by a winding outline on the head. The winding is
# the length of the outline within a small window, divided by the window's width, so a straight outline has 1.
_HAIR_DEPTH_FACES = 0.1
_HEAD_FACES = 1.9
_WINDING_WINDOW_FACES = 0.25
_HAIR_WINDINGS = (1.25, 1.7)  # the depth rises from the still depth to the hair depth between these windings

# A fingertip is paler than the finger whose colour is carried into it, so it looks more like a mix than it is.
_TIP_GAIN = 0.8  # added to _GAIN at a fingertip
_TIP_WINDOW_FACES = 0.2  # the radius of the window in which an outline is seen to end in a tip
_TIP_SHARES = (0.38, 0.54)  # the mask fills the first share of that window at a tip, and the second where there is none
_TIP_GRID = 7  # the window is sampled at this many points across and down

# Compression causes ringing of this share of an edge's contrast. So a pixel is transparent until it has this share of
# the signer's colour, and its opacity then rises with a slope of _GAIN.
_RINGING_SHARE = 0.12
_GAIN = 1.35
# Video stores hue (chroma) at half resolution, so light (luma) locates an edge better and gets more weight.
_LIGHT_WEIGHT = 3
_HUE_WEIGHT = 0.3
_CLEAR_CONTRAST = 20.0  # at this contrast between the two sides, a pixel's colour counts as much as the mask does
_MISFIT_WEIGHT = 4.0  # how much more the mask is trusted when a pixel's colour is not a mix of the two sides
_FAINT_DISTANCE = 16.0  # an outline is faint if its two sides are nearer than this in RGB

_MOST_SWEEPS = 8
_NO_NEIGHBOUR = 1000  # more than any two colours differ by

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
# These are the offsets to a pixel's eight neighbours. The first four neighbours share a side with it.
_STEPS_DOWN = np.array([0, 0, -1, 1, -1, -1, 1, 1])
_STEPS_ACROSS = np.array([-1, 1, 0, 0, -1, 1, -1, 1])


class Cutout(NamedTuple):
    """A cutout is one frame's signer, ready to be laid over another background."""

    rgb: np.ndarray  # (H, W, 3) uint8, with the signer's own colour wherever `alpha` is not 0
    alpha: np.ndarray  # the (H, W) uint8 matte
    faint_share: float = 0  # the share of the outline whose two sides look alike, so that its place is a guess


def cut_out(rgb: np.ndarray, mask: np.ndarray, speeds: np.ndarray, face: Box) -> Cutout:
    """Return the cutout of an RGB frame, given the signer's (H, W) `mask` and their `face`.

    `speeds` is a map of the whole frame at any resolution, and its unit is pixels of `rgb` per frame.
    """
    clean = rgb.copy()
    alpha = mask * np.uint8(255)
    on_outline = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, _CROSS)
    points = cv2.findNonZero(on_outline)
    if points is None:
        return Cutout(clean, alpha)
    xs, ys = points.reshape(-1, 2).T

    band = np.empty((mask.size, 5), np.int32)  # only the pages that are written take memory
    outline = band[: len(points)]
    outline[:, _Y] = ys
    outline[:, _X] = xs
    outline[:, _DEPTH] = 1
    outline[:, _MIXED_DEPTH] = _mixed_depths(on_outline, ys, xs, speeds, face)
    outline[:, _TIP_PERCENT] = _tip_percents(mask, outline, face)
    band_rows = np.zeros(mask.shape, np.int32)
    band_length = _grow_band(mask, band_rows, band, len(outline))
    band = band[:band_length]

    pure = np.zeros((band_length, 2, 4), np.uint8)
    _carry_own_colours(rgb, mask, band_rows, band, pure)
    _carry_colours_across(mask, band_rows, band, pure)
    faint_count = _unmix(clean, alpha, band, pure)
    return Cutout(clean, alpha, faint_count / len(outline))


def _mixed_depths(on_outline: np.ndarray, ys: np.ndarray, xs: np.ndarray, speeds: np.ndarray, face: Box) -> np.ndarray:
    """Return the depth in pixels to which colours are mixed, at each (y, x) of the mask `on_outline`."""
    face_side = long_side(face)
    sharp_depth = max(_STILL_DEPTH_FACES * face_side, _LEAST_DEPTH_PIXELS)
    still_depths = np.full(len(ys), sharp_depth)

    x0, y0, x1, y1 = np.clip(grown(face, _HEAD_FACES), 0, None).astype(int)
    is_on_head = (xs >= x0) & (xs < x1) & (ys >= y0) & (ys < y1)
    if is_on_head.any():
        window = max(round(_WINDING_WINDOW_FACES * face_side), 3)
        counts = cv2.boxFilter(on_outline[y0:y1, x0:x1], cv2.CV_16U, (window, window), normalize=False)
        windings = counts[ys[is_on_head] - y0, xs[is_on_head] - x0] / (2 * window)  # an outline is two pixels wide
        hair_depth = max(_HAIR_DEPTH_FACES * face_side, sharp_depth)
        still_depths[is_on_head] = np.interp(windings, _HAIR_WINDINGS, [sharp_depth, hair_depth])

    height, width = on_outline.shape
    map_height, map_width = speeds.shape
    steps = speeds[ys * map_height // height, xs * map_width // width]
    moving_depths = np.minimum(still_depths + _BLUR_SHARE_OF_STEP * steps, _MOST_DEPTH_FACES * face_side)
    return np.rint(np.maximum(moving_depths, still_depths))


def _tip_percents(mask: np.ndarray, outline: np.ndarray, face: Box) -> np.ndarray:
    """Return how much each pixel of the `outline` (rows of the band) looks like a fingertip, from 0 to 100."""
    shares = _filled_shares(mask, outline, _TIP_WINDOW_FACES * long_side(face))
    return np.interp(shares, _TIP_SHARES, (100, 0))


@kernel
def _filled_shares(mask: np.ndarray, outline: np.ndarray, radius: float) -> np.ndarray:
    """Return, for each pixel of the `outline`, the share of a square window around it that the `mask` fills."""
    height, width = mask.shape
    offsets = np.rint(np.linspace(-radius, radius, _TIP_GRID)).astype(np.int32)
    shares = np.empty(len(outline))
    for row in range(len(outline)):
        filled = 0
        for down in offsets:
            y = min(max(outline[row, _Y] + down, 0), height - 1)
            for across in offsets:
                x = min(max(outline[row, _X] + across, 0), width - 1)
                filled += mask[y, x]
        shares[row] = filled / _TIP_GRID**2
    return shares


@kernel
def _grow_band(mask: np.ndarray, band_rows: np.ndarray, band: np.ndarray, outline_length: int) -> int:
    """Add the pixels near the outline to a `band` that starts with the outline itself, and return its new length.

    This is a breadth-first search with the band as its queue. Each new pixel inherits its mixed depth and its tip
    percentage from the pixel that reached it.
    """
    height, width = mask.shape
    for row in range(outline_length):
        band_rows[band[row, _Y], band[row, _X]] = row + 1
    length = outline_length
    row = 0
    while row < length:
        y, x = band[row, _Y], band[row, _X]
        depth = band[row, _DEPTH]
        mixed_depth = band[row, _MIXED_DEPTH]
        if depth < mixed_depth + _EXTRA_DEPTH_INSIDE * mask[y, x]:
            neighbour_count = 4 if depth % 2 else 8  # alternating the two grows the band as an octagon
            for step in range(neighbour_count):
                new_y = y + _STEPS_DOWN[step]
                new_x = x + _STEPS_ACROSS[step]
                if 0 <= new_y < height and 0 <= new_x < width and not band_rows[new_y, new_x]:
                    band[length, _Y] = new_y
                    band[length, _X] = new_x
                    band[length, _DEPTH] = depth + 1
                    band[length, _MIXED_DEPTH] = mixed_depth
                    band[length, _TIP_PERCENT] = band[row, _TIP_PERCENT]
                    length += 1
                    band_rows[new_y, new_x] = length
        row += 1
    return length


@inlined
def _likest_pure_colour(rgb: np.ndarray, band_rows: np.ndarray, pure: np.ndarray, y: int, x: int, side: int) -> Any:
    """Return whether any neighbour of a pixel has a pure colour for `side`, and the one closest to the pixel's colour.

    A pixel outside the band is pure as it is. With no such neighbour, the colour is the pixel's own.
    """
    height, width = band_rows.shape
    own = rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2]
    likest = own
    least_gap = _NO_NEIGHBOUR
    for near_y in range(max(y - 1, 0), min(y + 2, height)):
        for near_x in range(max(x - 1, 0), min(x + 2, width)):
            row = band_rows[near_y, near_x] - 1
            if row < 0:
                colour = rgb[near_y, near_x, 0], rgb[near_y, near_x, 1], rgb[near_y, near_x, 2]
            elif pure[row, side, _IS_KNOWN]:
                colour = pure[row, side, 0], pure[row, side, 1], pure[row, side, 2]
            else:
                continue
            red, green, blue = colour
            gap = abs(np.int32(red) - own[0]) + abs(np.int32(green) - own[1]) + abs(np.int32(blue) - own[2])
            if gap < least_gap:
                least_gap = gap
                likest = colour
    return least_gap < _NO_NEIGHBOUR, likest


@kernel
def _carry_own_colours(
    rgb: np.ndarray, mask: np.ndarray, band_rows: np.ndarray, band: np.ndarray, pure: np.ndarray
) -> None:
    """Give each pixel of the band the pure colour of its own side, from the deepest pixels to the outline.

    A pixel takes the most similar of its neighbours' pure colours, so that a finger gets skin colour and not a shirt's.
    A pixel with no pure neighbour waits for the next sweep. In the last sweep it keeps its own colour, since a thin,
    isolated part has no purer colour than the one in its middle.
    """
    waiting_rows = np.arange(len(band))[::-1].copy()
    waiting_count = len(band)
    for sweep in range(_MOST_SWEEPS + 1):
        still_waiting = 0
        for row in waiting_rows[:waiting_count]:
            y, x = band[row, _Y], band[row, _X]
            side = mask[y, x]
            has_pure_neighbour, colour = _likest_pure_colour(rgb, band_rows, pure, y, x, side)
            if has_pure_neighbour or sweep == _MOST_SWEEPS:
                pure[row, side, 0], pure[row, side, 1], pure[row, side, 2] = colour
                pure[row, side, _IS_KNOWN] = 1
            else:
                waiting_rows[still_waiting] = row
                still_waiting += 1
        waiting_count = still_waiting


@kernel
def _carry_colours_across(mask: np.ndarray, band_rows: np.ndarray, band: np.ndarray, pure: np.ndarray) -> None:
    """Give each pixel of the band the pure colour of the other side, as the mean of those that its neighbours know.

    At least one neighbour knows it: either the neighbour across the outline, or the one that added the pixel to the
    band.
    """
    height, width = mask.shape
    for row in range(len(band)):
        y, x = band[row, _Y], band[row, _X]
        depth = band[row, _DEPTH]
        other_side = 1 - mask[y, x]
        neighbour_count = 4 if depth == 1 or depth % 2 == 0 else 8  # as many as the band grew by at this depth
        red = green = blue = known_count = 0
        for step in range(neighbour_count):
            near_y = y + _STEPS_DOWN[step]
            near_x = x + _STEPS_ACROSS[step]
            if 0 <= near_y < height and 0 <= near_x < width and band_rows[near_y, near_x]:
                near_row = band_rows[near_y, near_x] - 1
                is_known = pure[near_row, other_side, _IS_KNOWN]  # a product costs less here than a branch
                red += is_known * pure[near_row, other_side, 0]
                green += is_known * pure[near_row, other_side, 1]
                blue += is_known * pure[near_row, other_side, 2]
                known_count += is_known
        for channel, total in enumerate((red, green, blue)):
            pure[row, other_side, channel] = total * (1 / known_count) + 0.5
        pure[row, other_side, _IS_KNOWN] = 1


@inlined
def _step_from(start: Rgb, red: float, green: float, blue: float) -> tuple[float, Rgb]:
    """Return the difference from the colour `start` to another, as a change of light and an RGB remainder, the hue."""
    red_step = red - start[0]
    green_step = green - start[1]
    blue_step = blue - start[2]
    light = 0.299 * red_step + 0.587 * green_step + 0.114 * blue_step
    return light, (red_step - light, green_step - light, blue_step - light)


@inlined
def _dot(first: Rgb, second: Rgb) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


@inlined
def _clip(value: float, lowest: float, highest: float) -> float:
    return min(max(value, lowest), highest)


@inlined
def _background_share(to_pixel: tuple[float, Rgb], to_background: tuple[float, Rgb], guess: float) -> float:
    """Return how far a pixel lies along the way from the signer's colour to the background's, as a share of that way.

    Both steps start at the signer's colour. The result is pulled towards the mask's `guess` when the two sides have
    little contrast, or when the pixel is not a mix of them, as with dark hair between skin and a blue wall.
    """
    pixel_light, pixel_hue = to_pixel
    full_light, full_hue = to_background
    contrast = _LIGHT_WEIGHT * (full_light * full_light) + _HUE_WEIGHT * _dot(full_hue, full_hue)
    along = _LIGHT_WEIGHT * (pixel_light * full_light) + _HUE_WEIGHT * _dot(pixel_hue, full_hue)
    squared_step = _LIGHT_WEIGHT * pixel_light * pixel_light + _HUE_WEIGHT * _dot(pixel_hue, pixel_hue)
    squared_misfit = squared_step - along * along / (contrast + 1)
    guess_weight = _CLEAR_CONTRAST**2 + _MISFIT_WEIGHT * squared_misfit
    return (along + guess_weight * guess) / (contrast + guess_weight)


@inlined
def _without_background(signer: Rgb, to_pixel: tuple[float, Rgb], to_background: tuple[float, Rgb]) -> Rgb:
    """Return a pixel's colour with the background's share removed. Light and hue each get their own share."""
    pixel_light, pixel_hue = to_pixel
    full_light, full_hue = to_background
    light_share = _clip(pixel_light * full_light / (full_light * full_light + 1), 0.0, 1.0)
    hue_share = _clip(_dot(pixel_hue, full_hue) / (_dot(full_hue, full_hue) + 1), 0.0, 1.0)
    own_light = pixel_light - full_light * light_share
    return (
        signer[0] + own_light + pixel_hue[0] - hue_share * full_hue[0],
        signer[1] + own_light + pixel_hue[1] - hue_share * full_hue[1],
        signer[2] + own_light + pixel_hue[2] - hue_share * full_hue[2],
    )


@inlined
def _is_faint(to_background: tuple[float, Rgb]) -> bool:
    """Return whether this step from the signer's colour to the background's is too short to place an edge by."""
    light, hue = to_background
    step = light + hue[0], light + hue[1], light + hue[2]
    return _dot(step, step) < _FAINT_DISTANCE**2


@kernel
def _unmix(rgb: np.ndarray, alpha: np.ndarray, band: np.ndarray, pure: np.ndarray) -> int:
    """Write the opacity of each pixel of the band into `alpha`, and the signer's own colour there into `rgb`.

    On entry, `alpha` holds the mask as 0 and 255. Return how many pixels of the outline are faint.
    """
    faint_count = 0
    for row in range(len(band)):
        y, x = band[row, _Y], band[row, _X]
        depth = band[row, _DEPTH]
        signer = float(pure[row, _SIGNER, 0]), float(pure[row, _SIGNER, 1]), float(pure[row, _SIGNER, 2])
        to_pixel = _step_from(signer, rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2])
        to_background = _step_from(
            signer, pure[row, _BACKGROUND, 0], pure[row, _BACKGROUND, 1], pure[row, _BACKGROUND, 2]
        )
        faint_count += depth == 1 and _is_faint(to_background)

        other_side_guess = 0.25 if depth == 1 else 0.0  # the mask's guess at the pixel's share of the other side
        sureness = min((depth - 1) / band[row, _MIXED_DEPTH], 1.0)  # the least share that its own side may have
        if alpha[y, x] > 0:
            background_share = _background_share(to_pixel, to_background, other_side_guess)
            gain = _GAIN + _TIP_GAIN * band[row, _TIP_PERCENT] / 100
            opacity = _clip(gain * (1 - background_share - _RINGING_SHARE), sureness, 1.0)
            colour = _without_background(signer, to_pixel, to_background)
        else:
            background_share = _background_share(to_pixel, to_background, 1 - other_side_guess)
            opacity = _clip(_GAIN * (1 - background_share - _RINGING_SHARE), 0.0, 1 - sureness)
            colour = signer
        alpha[y, x] = int(255 * opacity + 0.5)
        for channel, level in enumerate(colour):
            rgb[y, x, channel] = int(_clip(level, 0.0, 255.0) + 0.5)
    return faint_count
