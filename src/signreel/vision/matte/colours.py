"""What the signer and the background look like, learned from the clip itself. Pixels are YCrCb."""

from dataclasses import dataclass

import numpy as np

from signreel.vision.lanes import kernel

Colour = tuple[float, float, float]

CELLS = 6  # across and down: colours are counted for each part of the picture
_LUMA_BINS, _CHROMA_BINS = 20, 21
BINS = _LUMA_BINS * _CHROMA_BINS**2


def _bins_of_levels() -> np.ndarray:
    """(3, 256). Chroma bins are narrow near grey, where skin under a poor camera differs from a wall."""
    levels = np.arange(256)
    companded = np.arcsinh((levels - 128) / 12) / np.arcsinh(100 / 12)
    chroma = np.rint((companded.clip(-1, 1) + 1) / 2 * (_CHROMA_BINS - 1))
    return np.stack([levels * _LUMA_BINS // 256, chroma, chroma]).astype(np.int32)


_BINS_OF_LEVELS = _bins_of_levels()
# A colour's bin is the sum of its three levels' entries.
BIN_PARTS = _BINS_OF_LEVELS * np.array([[_CHROMA_BINS**2], [_CHROMA_BINS], [1]], np.int32)
_VOLUMES = np.einsum("i,j,k->ijk", *map(np.bincount, _BINS_OF_LEVELS)).ravel().astype(np.float32)
_MIDDLES = [np.bincount(bins, np.arange(256)) / np.bincount(bins) for bins in _BINS_OF_LEVELS]
_IS_TINTED = np.tile(np.hypot(*np.ix_(_MIDDLES[1] - 128, _MIDDLES[2] - 128)).ravel() > 8, _LUMA_BINS)
_SHADES = np.linspace(0.2, 0.9, 10)
_FADING = (1, 0.7, 0.45)  # other lamps light a shadow, and it loses some of the wall's hue
_PLAIN_SHARE = 0.03  # of the background, in one bin
_SHADOW_SUSPICION = 5
_IN_SHADOW = 0.25  # the share of the background near a signer


def _shaded_bins() -> np.ndarray:
    """(shades × BINS,): the bin into which each one's middle falls, in each shade."""
    lights, hues = np.repeat(_SHADES, len(_FADING)), np.outer(_SHADES, _FADING).ravel()
    luma, red, blue = (
        parts[np.rint(grey + np.outer(shares, levels - grey)).astype(int)]
        for parts, levels, grey, shares in zip(BIN_PARTS, _MIDDLES, (0, 128, 128), (lights, hues, hues), strict=True)
    )
    return (luma[:, :, None, None] + red[:, None, :, None] + blue[:, None, None]).ravel()


_SHADED_BINS = _shaded_bins()
_ANY_COLOUR = np.float32(0.02 / 256**3)
_LEAKED_BACKGROUND = 0.05  # the share of what is counted as the signer that is really gaps and fringes


def _blur_matrix(length: int, sigma: float) -> np.ndarray:
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(length), np.arange(length)) / sigma) ** 2)
    return np.where(weights > 1e-3, weights / weights.sum(axis=0), 0).astype(np.float32)


_OVER_LUMA, _OVER_CHROMA = _blur_matrix(_LUMA_BINS, 0.6), _blur_matrix(_CHROMA_BINS, 0.5)
_OVER_CELLS = np.kron(*[_blur_matrix(CELLS, 0.7)] * 2)


@kernel
def _count(pixels: np.ndarray, weights: np.ndarray, parts: np.ndarray, counts: np.ndarray) -> None:
    height, width = weights.shape
    for y in range(0, height, 2):
        for x in range(0, width, 2):
            if weights[y, x]:
                colour = parts[0, pixels[y, x, 0]] + parts[1, pixels[y, x, 1]] + parts[2, pixels[y, x, 2]]
                counts[y * CELLS // height * CELLS + x * CELLS // width, colour] += weights[y, x]


class Palette:
    """Counts colours, by where in the picture they are seen."""

    def __init__(self) -> None:
        self._counts = np.zeros((CELLS**2, BINS), np.float32)

    def add(self, pixels: np.ndarray, weights: np.ndarray) -> None:
        """(H, W, 3) and (H, W), both uint8."""
        _count(pixels, weights, BIN_PARTS, self._counts)

    @staticmethod
    def _densities(counts: np.ndarray) -> np.ndarray:
        blurred = _OVER_CHROMA @ (counts.reshape(-1, _CHROMA_BINS) @ _OVER_CHROMA.T).reshape(-1, *_OVER_CHROMA.shape)
        blurred = (_OVER_LUMA @ blurred.reshape(len(counts), _LUMA_BINS, -1)).reshape(counts.shape)
        return blurred / np.maximum(blurred.sum(axis=1, keepdims=True), 1e-6) / _VOLUMES

    def overall(self) -> np.ndarray:
        """(1, BINS): the probability density of each colour."""
        return self._densities(self._counts.sum(axis=0, keepdims=True))

    def mean(self) -> Colour:
        counts = self._counts.sum(axis=0).reshape(_LUMA_BINS, _CHROMA_BINS, _CHROMA_BINS) + 1e-9
        luma, red, blue = (np.average(_MIDDLES[a], weights=counts.sum(tuple({0, 1, 2} - {a}))) for a in range(3))
        return float(luma), float(red), float(blue)

    def share_like(self, other: "Palette") -> float:
        """The share of its colours that are at least a third as common in `other`."""
        own = self.overall()
        return float((own * _VOLUMES)[other.overall() > own / 3].sum())

    def shaded(self) -> np.ndarray:
        """(1, BINS): the density of its plain surfaces' colours, in shadows of any depth."""
        shares = self._counts.sum(axis=0) / max(self._counts.sum(), 1)
        shares *= shares > _PLAIN_SHARE
        shaded = np.bincount(_SHADED_BINS, np.tile(shares, len(_SHADES) * len(_FADING)), BINS)
        return self._densities(shaded.astype(np.float32)[None]) * shares.sum() ** 2

    def by_cell(self) -> np.ndarray:
        """(CELLS², BINS). A cell in which little was seen takes after the whole picture."""
        return self._densities(_OVER_CELLS @ self._counts + 0.1 * self._counts.mean(axis=0))


@dataclass(frozen=True)
class Looks:
    signer: Palette
    core: Palette  # the middles of the trunk, head and limbs, where no shadow on the wall can be
    skin: Palette  # from the face: hands have it too, wherever they go and whatever the network makes of them
    background: Palette

    def log_densities(self) -> np.ndarray:
        """(CELLS², BINS, 4) float32: for the signer, their skin alone, the background, and its shadows alone."""
        shadows, core = _IN_SHADOW * self.background.shaded(), self.core.overall() + _ANY_COLOUR
        background = (1 - _IN_SHADOW) * self.background.by_cell() + shadows
        body = 0.5 * self.signer.by_cell() + 0.15 * self.signer.overall()
        body = np.maximum(body - _LEAKED_BACKGROUND * background, 0.03 * body)
        # The networks take a shadow beside dark clothes for more of them. Only a tint can tell them apart.
        body *= core / (core + _SHADOW_SUSPICION * shadows * _IS_TINTED)
        skin = 0.35 * self.skin.overall()
        return np.log(np.stack(np.broadcast_arrays(body + skin, skin, background, shadows), axis=-1) + _ANY_COLOUR)
