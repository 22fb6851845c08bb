"""Softens a mask's outline, and takes the old background's colour out of it.

A pixel near the outline is a mix of the colours on its two sides. Those are carried in from where they are pure. The
pixel's place between them gives its opacity, and its share of the background's is replaced by the signer's.
"""

from typing import NamedTuple

import cv2
import numpy as np

from signreel.vision.boxes import Box, grown, long_side
from signreel.vision.lanes import inlined, kernel

_SHARP_FACES, _LEAST_PIXELS = 0.03, 2  # how far to each side of a still outline colours are mixed
_BLUR_SHARE_OF_STEP, _MOST_FACES = 0.35, 0.16  # and further where it moves, but short of the middle of an arm
# The background shows through loose hair further in. That is where the outline winds, within a window, on the head.
_HAIR_FACES, _RAGGED_WINDINGS, _RAGGED_FACES, _HEAD_FACES = 0.1, (1.25, 1.7), 0.25, 1.9
_FATNESS = 2  # pixels more on the inside, since a mask takes in mixed pixels
_MOST_SWEEPS, _NO_GAP = 8, 1000
_CLEAR_CONTRAST, _MISFIT_WEIGHT = 20.0, 4.0
_FAINT_DISTANCE = 16.0  # in RGB, between the two sides of an outline
_GAIN, _LEAST_SHARE = 1.35, 0.12  # compression rings by this share of an edge's contrast
# A fingertip is paler than the finger whose colour is carried into it, so it looks more like a mix than it is.
_TIP_GAIN = 0.8  # added to the gain there
_TIP_FACES = 0.2  # the radius of the window in which an outline is seen to end in a tip
_TIP_SHARES = (0.38, 0.54)  # of that window, which the mask fills at a tip, and at least where there is none

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_DOWN, _ACROSS = np.array([[0, 0, -1, 1, -1, -1, 1, 1], [-1, 1, 0, 0, -1, 1, -1, 1]])


class Cutout(NamedTuple):
    rgb: np.ndarray  # (H, W, 3) uint8, with the signer's own colour wherever `alpha` is not 0
    alpha: np.ndarray  # (H, W) uint8
    faint_share: float = 0  # of its outline: there the two sides look alike, so its place is a guess


@kernel
def _grow(mask: np.ndarray, slots: np.ndarray, band: np.ndarray, count: np.ndarray) -> None:
    """Adds to the outline's pixels in `band` those near it, the nearest first. `slots` gets each one's row + 1."""
    (height, width), total = mask.shape, count[0]
    for at in range(total):
        slots[band[at, 0], band[at, 1]] = at + 1
    at = 0
    while at < total:
        y, x, depth, radius = band[at, 0], band[at, 1], band[at, 2], band[at, 3]
        at += 1
        # Four neighbours and eight in turn grow an octagon.
        for step in range(0 if depth >= radius + _FATNESS * mask[y, x] else 4 if depth % 2 else 8):
            v, u = y + _DOWN[step], x + _ACROSS[step]
            if 0 <= v < height and 0 <= u < width and not slots[v, u]:
                band[total, 0], band[total, 1], band[total, 2], band[total, 3] = v, u, depth + 1, radius
                band[total, 4] = band[at - 1, 4]
                slots[v, u] = total = total + 1
    count[0] = total


@kernel
def _carry_own(rgb: np.ndarray, mask: np.ndarray, slots: np.ndarray, band: np.ndarray, pure: np.ndarray) -> None:
    """Gives each pixel its own side's pure colour. Of its neighbours' it takes the likest: a finger's, not a shirt's.

    `pure` is (N, 2, 4): for the background and for the signer, a colour and whether it is known.
    """
    (height, width), waiting, count = mask.shape, np.arange(len(band))[::-1].copy(), len(band)
    for sweep in range(_MOST_SWEEPS + 1):
        left = 0
        for at in waiting[:count]:
            y, x, least = band[at, 0], band[at, 1], _NO_GAP
            side, red, green, blue = mask[y, x], rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2]
            best = red, green, blue  # a thin part far from any other is as pure as it gets in its middle
            for v in range(max(y - 1, 0), min(y + 2, height)):
                for u in range(max(x - 1, 0), min(x + 2, width)):
                    other = slots[v, u] - 1
                    if other < 0:
                        r, g, b = rgb[v, u, 0], rgb[v, u, 1], rgb[v, u, 2]
                    elif pure[other, side, 3]:
                        r, g, b = pure[other, side, 0], pure[other, side, 1], pure[other, side, 2]
                    else:
                        continue
                    gap = abs(np.int32(r) - red) + abs(np.int32(g) - green) + abs(np.int32(b) - blue)
                    if gap < least:
                        least, best = gap, (r, g, b)
            if least < _NO_GAP or sweep == _MOST_SWEEPS:
                pure[at, side, 0], pure[at, side, 1], pure[at, side, 2] = best
                pure[at, side, 3] = 1
            else:
                waiting[left], left = at, left + 1
        count = left


@kernel
def _carry_across(mask: np.ndarray, slots: np.ndarray, band: np.ndarray, pure: np.ndarray) -> None:
    """Gives each pixel the other side's pure colour: the mean of its neighbours'."""
    for at in range(len(band)):
        y, x = band[at, 0], band[at, 1]
        side, red, green, blue, seen = 1 - mask[y, x], 0, 0, 0, 0
        for step in range(4 if band[at, 2] % 2 == 0 or band[at, 2] == 1 else 8):
            v, u = y + _DOWN[step], x + _ACROSS[step]
            if 0 <= v < mask.shape[0] and 0 <= u < mask.shape[1] and slots[v, u]:
                other = slots[v, u] - 1
                weight = pure[other, side, 3]
                red, green = red + weight * pure[other, side, 0], green + weight * pure[other, side, 1]
                blue, seen = blue + weight * pure[other, side, 2], seen + weight
        for channel, total in enumerate((red, green, blue)):
            pure[at, side, channel] = total * (1 / seen) + 0.5  # the neighbour that put it in the band came before it
        pure[at, side, 3] = 1


@inlined
def _light_and_hue(red: float, green: float, blue: float) -> tuple[float, float, float, float]:
    light = 0.299 * red + 0.587 * green + 0.114 * blue
    return light, red - light, green - light, blue - light


@kernel
def _unmix(rgb: np.ndarray, alpha: np.ndarray, band: np.ndarray, pure: np.ndarray, faint: np.ndarray) -> None:
    for at in range(len(band)):
        y, x, depth, radius = band[at, 0], band[at, 1], band[at, 2], band[at, 3]
        red, green, blue = float(pure[at, 1, 0]), float(pure[at, 1, 1]), float(pure[at, 1, 2])
        # Both are from the signer's colour: to the pixel's, and to the background's.
        light, r, g, b = _light_and_hue(rgb[y, x, 0] - red, rgb[y, x, 1] - green, rgb[y, x, 2] - blue)
        to_light, to_r, to_g, to_b = _light_and_hue(pure[at, 0, 0] - red, pure[at, 0, 1] - green, pure[at, 0, 2] - blue)
        light_along, light_contrast = light * to_light, to_light * to_light
        hue_along, hue_contrast = r * to_r + g * to_g + b * to_b, to_r * to_r + to_g * to_g + to_b * to_b
        # Video keeps hue at half the resolution, so light places the edge better. With no contrast, the mask does.
        is_inside, contrast = alpha[y, x] > 0, 3 * light_contrast + 0.3 * hue_contrast
        guess = (0.25 if depth == 1 else 0.0) if is_inside else (0.75 if depth == 1 else 1.0)
        along, square = 3 * light_along + 0.3 * hue_along, 3 * light * light + 0.3 * (r * r + g * g + b * b)
        # Nor does a colour that is no mix of the two say anything, such as dark hair between skin and a blue wall.
        weight = _CLEAR_CONTRAST**2 + _MISFIT_WEIGHT * (square - along * along / (contrast + 1))
        behind = (along + weight * guess) / (contrast + weight)
        gain = _GAIN + _TIP_GAIN * band[at, 4] / 100 if is_inside else _GAIN
        share, sure = gain * (1 - behind - _LEAST_SHARE), min((depth - 1) / radius, 1.0)
        alpha[y, x] = int(255 * min(max(share, sure if is_inside else 0.0), 1.0 if is_inside else 1 - sure) + 0.5)
        square_distance = (to_light + to_r) ** 2 + (to_light + to_g) ** 2 + (to_light + to_b) ** 2
        faint[0] += depth == 1 and square_distance < _FAINT_DISTANCE**2
        if is_inside:
            light -= to_light * min(max(light_along / (light_contrast + 1), 0.0), 1.0)
            hue = min(max(hue_along / (hue_contrast + 1), 0.0), 1.0)
            red = red + light + r - hue * to_r
            green = green + light + g - hue * to_g
            blue = blue + light + b - hue * to_b
        for channel, level in enumerate((red, green, blue)):
            rgb[y, x, channel] = int(min(max(level, 0.0), 255.0) + 0.5)


@kernel
def _shares_around(mask: np.ndarray, outline: np.ndarray, radius: float, shares: np.ndarray) -> None:
    """Set `shares` to how much of a window around each (y, x) of `outline` the mask fills, by a grid of 7×7 pixels."""
    height, width = mask.shape
    offsets = np.rint(np.linspace(-radius, radius, 7)).astype(np.int32)
    for at in range(len(outline)):
        filled = 0
        for down in offsets:
            y = min(max(outline[at, 0] + down, 0), height - 1)
            for across in offsets:
                filled += mask[y, min(max(outline[at, 1] + across, 0), width - 1)]
        shares[at] = filled / len(offsets) ** 2


def _tip_percents(mask: np.ndarray, outline: np.ndarray, face: Box) -> np.ndarray:
    """Return how far each pixel of the outline is on a tip, from 0 to 100."""
    shares = np.empty(len(outline))
    _shares_around(mask, outline, _TIP_FACES * long_side(face), shares)
    return np.interp(shares, _TIP_SHARES, (100, 0))


def _radii(is_outline: np.ndarray, ys: np.ndarray, xs: np.ndarray, speeds: np.ndarray, face: Box) -> np.ndarray:
    """How far colours are mixed at each pixel of the outline."""
    side, size, window = long_side(face), is_outline.shape, max(round(_RAGGED_FACES * long_side(face)), 3)
    still = np.full(len(ys), max(_SHARP_FACES * side, _LEAST_PIXELS))
    x0, y0, x1, y1 = np.clip(grown(face, _HEAD_FACES), 0, None).astype(int)
    if (on_head := (xs >= x0) & (xs < x1) & (ys >= y0) & (ys < y1)).any():
        lengths = cv2.boxFilter(is_outline[y0:y1, x0:x1], cv2.CV_16U, (window, window), normalize=False)
        windings = lengths[ys[on_head] - y0, xs[on_head] - x0] / (2 * window)  # 1 for a straight one
        still[on_head] = np.interp(windings, _RAGGED_WINDINGS, [still[0], max(_HAIR_FACES * side, still[0])])
    steps = speeds[ys * speeds.shape[0] // size[0], xs * speeds.shape[1] // size[1]]
    return np.rint(np.maximum(np.minimum(still + _BLUR_SHARE_OF_STEP * steps, _MOST_FACES * side), still))


def cut_out(rgb: np.ndarray, mask: np.ndarray, speeds: np.ndarray, face: Box) -> Cutout:
    """From an (H, W) uint8 `mask` of 0 and 1, and the frame's speeds in pixels, at any resolution."""
    points = cv2.findNonZero(is_outline := cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, _CROSS))
    clean, alpha = rgb.copy(), mask * np.uint8(255)
    if points is None:
        return Cutout(clean, alpha)
    outline = points.reshape(-1, 2)[:, ::-1]
    # Each row is a pixel's y, x, depth from the outline, the depth to which colours are mixed, and percent of a tip.
    band, count = np.empty((mask.size, 5), np.int32), np.array([len(outline)])
    radii = _radii(is_outline, outline[:, 0], outline[:, 1], speeds, face)
    band[: count[0]] = np.column_stack([outline, np.ones(count), radii, _tip_percents(mask, outline, face)])
    _grow(mask, slots := np.zeros(mask.shape, np.int32), band, count)
    band, pure, faint = band[: count[0]], np.zeros((count[0], 2, 4), np.uint8), np.zeros(1)
    _carry_own(rgb, mask, slots, band, pure)
    _carry_across(mask, slots, band, pure)
    _unmix(clean, alpha, band, pure, faint)
    return Cutout(clean, alpha, faint[0] / len(outline))
