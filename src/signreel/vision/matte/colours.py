"""Learn from the clip itself which colours the signer has, and which the background has.

Pixels are YCrCb. The picture is divided into TILES by TILES tiles, and each tile has its own histogram of BINS colour
bins. A density is a colour's probability per unit of YCrCb volume, so that bins of different sizes are comparable.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from signreel.vision.lanes import kernel

Colour = tuple[float, float, float]  # Y, Cr and Cb

TILES = 6
_LUMA_BINS = 20
_CHROMA_BINS = 21
BINS = _LUMA_BINS * _CHROMA_BINS**2
# These are the indices along the last axis of `ColourModel.log_densities`.
AS_SIGNER, AS_SKIN, AS_BACKGROUND, AS_SHADOW = range(4)

_GREY = 128  # the level of Cr and Cb at which a pixel has no tint
_EVEN_CHROMA_LEVELS = 12  # chroma bins have about equal widths within this distance of grey, and widen beyond it
_FARTHEST_CHROMA_LEVELS = 100  # all that is further from grey falls in the outermost bins
_TINTED_LEVELS = 8  # a colour is tinted if its chroma is further than this from grey

_SHADES = np.linspace(0.2, 0.9, 10)  # the shares of a surface's light that a shadow may leave
_FADINGS = (1, 0.7, 0.45)  # the shares of its tint that a shadow may keep, since other lamps light it
_PLAIN_SHARE = 0.03  # a bin that holds this share of the background is a plain surface
_SHADOW_SHARE = 0.25  # this share of the background near a signer is assumed to be in shadow
_SHADOW_SUSPICION = 5  # the weight of the shadows' density when deciding whether a tinted colour is really a shadow

# These are the shares of the signer's density that come from the same tile, from the whole picture and from the skin.
_TILE_WEIGHT = 0.5
_OVERALL_WEIGHT = 0.15
_SKIN_WEIGHT = 0.35
_LEAKED_BACKGROUND = 0.05  # this share of what is counted as the signer is really gaps and fringes
_LEAST_LEFT = 0.03  # subtracting the leaked background leaves at least this share of a colour's density
_BORROWED_SHARE = 0.1  # every tile gets this share of the mean tile's counts, on top of its own
_ANY_COLOUR = np.float32(0.02 / 256**3)  # the density of a colour that was never seen


def _bins_of_levels() -> np.ndarray:
    """Return the (3, 256) bin of each level of Y, Cr and Cb.

    Chroma bins are narrow near grey, which is where skin under a poor camera differs from a wall.
    """
    levels = np.arange(256)
    luma_bins = levels * _LUMA_BINS // 256
    companded = np.arcsinh((levels - _GREY) / _EVEN_CHROMA_LEVELS)
    companded /= np.arcsinh(_FARTHEST_CHROMA_LEVELS / _EVEN_CHROMA_LEVELS)
    chroma_bins = np.rint((companded.clip(-1, 1) + 1) / 2 * (_CHROMA_BINS - 1))
    return np.stack([luma_bins, chroma_bins, chroma_bins]).astype(np.int32)


_BINS_OF_LEVELS = _bins_of_levels()
# A colour's bin is `BIN_PARTS[0, y] + BIN_PARTS[1, cr] + BIN_PARTS[2, cb]`.
BIN_PARTS = _BINS_OF_LEVELS * np.array([[_CHROMA_BINS**2], [_CHROMA_BINS], [1]], np.int32)
# For each of the three channels, these list the number of levels in each bin, and the mean level of each bin.
_BIN_WIDTHS = [np.bincount(bins) for bins in _BINS_OF_LEVELS]
_BIN_MIDDLES = [np.bincount(bins, np.arange(256)) / np.bincount(bins) for bins in _BINS_OF_LEVELS]
_BIN_VOLUMES = np.einsum("i,j,k->ijk", *_BIN_WIDTHS).ravel().astype(np.float32)


def _tinted_bins() -> np.ndarray:
    """Return the (BINS,) flags of the bins whose colour is clearly not grey."""
    _, cr_middles, cb_middles = _BIN_MIDDLES
    saturations = np.hypot.outer(cr_middles - _GREY, cb_middles - _GREY)
    return np.tile(saturations.ravel() > _TINTED_LEVELS, _LUMA_BINS)


def _shaded_bins() -> np.ndarray:
    """Return the bin to which each bin's colour moves in a shadow.

    The result is flat, with BINS entries for each pair of a shade and a fading.
    """

    def parts_in_shadow(channel: int, neutral_level: int, shares: np.ndarray) -> np.ndarray:
        levels = neutral_level + np.outer(shares, _BIN_MIDDLES[channel] - neutral_level)
        return BIN_PARTS[channel, np.rint(levels).astype(int)]

    light_shares = np.repeat(_SHADES, len(_FADINGS))
    tint_shares = np.outer(_SHADES, _FADINGS).ravel()
    luma = parts_in_shadow(0, 0, light_shares)
    cr = parts_in_shadow(1, _GREY, tint_shares)
    cb = parts_in_shadow(2, _GREY, tint_shares)
    return (luma[:, :, None, None] + cr[:, None, :, None] + cb[:, None, None, :]).ravel()


def _blur_matrix(length: int, sigma: float) -> np.ndarray:
    """Return the (length, length) matrix that blurs a column of counts with a Gaussian."""
    distances = np.subtract.outer(np.arange(length), np.arange(length))
    weights = np.exp(-0.5 * (distances / sigma) ** 2)
    return np.where(weights > 1e-3, weights / weights.sum(axis=0), 0).astype(np.float32)


_IS_TINTED = _tinted_bins()
_SHADED_BINS = _shaded_bins()
_LUMA_BLUR = _blur_matrix(_LUMA_BINS, 0.6)
_CHROMA_BLUR = _blur_matrix(_CHROMA_BINS, 0.5)
_TILE_BLUR = np.kron(_blur_matrix(TILES, 0.7), _blur_matrix(TILES, 0.7))


def _densities(counts: np.ndarray) -> np.ndarray:
    """Turn each row of (N, BINS) `counts` into densities, blurred along Cb, Cr and Y in turn."""
    blurred = counts.reshape(-1, _CHROMA_BINS) @ _CHROMA_BLUR.T
    blurred = _CHROMA_BLUR @ blurred.reshape(-1, _CHROMA_BINS, _CHROMA_BINS)
    blurred = _LUMA_BLUR @ blurred.reshape(len(counts), _LUMA_BINS, -1)
    blurred = blurred.reshape(counts.shape)
    totals = np.maximum(blurred.sum(axis=1, keepdims=True), 1e-6)
    return blurred / totals / _BIN_VOLUMES


@kernel
def _count_colours(pixels: np.ndarray, weights: np.ndarray, bin_parts: np.ndarray, counts: np.ndarray) -> None:
    """Add the weight of every second pixel of every second row to the (TILES², BINS) `counts`."""
    height, width = weights.shape
    for y in range(0, height, 2):
        for x in range(0, width, 2):
            if weights[y, x]:
                tile = y * TILES // height * TILES + x * TILES // width
                colour_bin = (
                    bin_parts[0, pixels[y, x, 0]] + bin_parts[1, pixels[y, x, 1]] + bin_parts[2, pixels[y, x, 2]]
                )
                counts[tile, colour_bin] += weights[y, x]


class Palette:
    """Colour histograms of one subject, such as the skin or the background, with one histogram for each tile."""

    def __init__(self) -> None:
        self._counts = np.zeros((TILES**2, BINS), np.float32)

    def add(self, pixels: np.ndarray, weights: np.ndarray) -> None:
        """Count the (H, W, 3) uint8 `pixels`, each as many times as its (H, W) uint8 `weights` say."""
        _count_colours(pixels, weights, BIN_PARTS, self._counts)

    def overall(self) -> np.ndarray:
        """Return the (1, BINS) densities of its colours in the whole picture."""
        return _densities(self._counts.sum(axis=0, keepdims=True))

    def by_tile(self) -> np.ndarray:
        """Return the (TILES², BINS) densities in each tile. A tile with few counts resembles the whole picture."""
        return _densities(_TILE_BLUR @ self._counts + _BORROWED_SHARE * self._counts.mean(axis=0))

    def shaded(self) -> np.ndarray:
        """Return the (1, BINS) densities of shadows on plain surfaces. The less that is plain, the lower they are."""
        shares = self._counts.sum(axis=0) / max(self._counts.sum(), 1)
        plain_shares = shares * (shares > _PLAIN_SHARE)
        shadow_count = len(_SHADES) * len(_FADINGS)
        counts = np.bincount(_SHADED_BINS, weights=np.tile(plain_shares, shadow_count), minlength=BINS)
        return _densities(counts.astype(np.float32)[None]) * plain_shares.sum() ** 2

    def mean_colour(self) -> Colour:
        """Return the mean of the colours that were counted."""
        counts = self._counts.sum(axis=0).reshape(_LUMA_BINS, _CHROMA_BINS, _CHROMA_BINS) + 1e-9
        luma = np.average(_BIN_MIDDLES[0], weights=counts.sum(axis=(1, 2)))
        cr = np.average(_BIN_MIDDLES[1], weights=counts.sum(axis=(0, 2)))
        cb = np.average(_BIN_MIDDLES[2], weights=counts.sum(axis=(0, 1)))
        return float(luma), float(cr), float(cb)

    def share_like(self, other: "Palette") -> float:
        """Return the share of this palette's pixels whose colours are at least a third as common in the `other`."""
        densities = self.overall()
        is_shared = other.overall() > densities / 3
        return float((densities * _BIN_VOLUMES)[is_shared].sum())


class ColourModel(NamedTuple):
    """A colour model says how likely each colour is as the signer, their skin, the background and its shadows."""

    log_densities: np.ndarray  # (TILES², BINS, 4) float32
    skin_colour: Colour


@dataclass(frozen=True)
class Palettes:
    """The palettes from which a colour model is made."""

    signer: Palette = field(default_factory=Palette)
    # The core is the middles of the trunk, head and limbs, where no shadow on the wall can be.
    core: Palette = field(default_factory=Palette)
    # Skin is learned from the face. Hands have the same colours, so they are found even where the networks miss them.
    skin: Palette = field(default_factory=Palette)
    background: Palette = field(default_factory=Palette)

    def model(self) -> ColourModel:
        """Return the model of the colours that have been counted."""
        shadows = _SHADOW_SHARE * self.background.shaded()
        background = (1 - _SHADOW_SHARE) * self.background.by_tile() + shadows
        body = _TILE_WEIGHT * self.signer.by_tile() + _OVERALL_WEIGHT * self.signer.overall()
        body = np.maximum(body - _LEAKED_BACKGROUND * background, _LEAST_LEFT * body)
        # The networks mistake a shadow beside dark clothes for more clothing, and only a tint tells the two apart. So a
        # tinted colour is discounted as the signer's if it is common in shadows and rare in the core.
        core = self.core.overall() + _ANY_COLOUR
        body *= core / (core + _SHADOW_SUSPICION * shadows * _IS_TINTED)
        skin = _SKIN_WEIGHT * self.skin.overall()
        densities = np.stack(np.broadcast_arrays(body + skin, skin, background, shadows), axis=-1)
        return ColourModel(np.log(densities + _ANY_COLOUR), self.skin.mean_colour())
