"""Estimate the clean plate, which is the background as it would look with no signer in front of it.

A plate is (H, 6, W) float32, so that a kernel finds each row's six planes together. It models each background pixel as
a Gaussian in YCrCb. The first three planes are its mean colour, and the constants below name the others.
"""

import cv2
import numpy as np

from signreel.vision.lanes import inlined, kernel
from signreel.vision.matte.masks import square

INVERSE_LUMA_SIGMA = 3  # one over the standard deviation of Y
INVERSE_CHROMA_SIGMA = 4  # one over the standard deviation that Cr and Cb share
PEAK = 5  # the log density at the mean colour, or minus infinity where the background was never seen

NO_PLATE = np.empty((0, 6, 0), np.float32)

_LEAST_SAMPLES = 2
# Compression noise changes even a still pixel by this many levels.
_LEAST_LUMA_SIGMA = 3.5
_LEAST_CHROMA_SIGMA = 2.5
# The standard deviations grow by these shares of the samples' scatter, which is the interquartile range of their lumas.
_LUMA_SIGMA_PER_SCATTER = 0.7
_CHROMA_SIGMA_PER_SCATTER = 0.2
# Compression makes edges ring and shift. A pixel that is often hidden by a hand may have too few samples to show this,
# so the standard deviation also grows with the local contrast.
_LUMA_SIGMA_PER_CONTRAST = 0.05


@inlined
def _insert_in_order(values: np.ndarray, count: int, value: int) -> None:
    """Insert `value` among the first `count` of `values`, which are in ascending order."""
    position = count
    while position and values[position - 1] > value:
        values[position] = values[position - 1]
        position -= 1
    values[position] = value


@kernel
def _summarise_samples(
    samples: np.ndarray, is_clear: np.ndarray, colours: np.ndarray, scatters: np.ndarray, is_seen: np.ndarray
) -> None:
    """Summarise the samples of each pixel that is clear of the signer often enough, and set `is_seen` there.

    The (3, H, W) `colours` get the sample of median luma, and the (H, W) `scatters` the interquartile range of the
    lumas.
    """
    sample_count, height, width = is_clear.shape
    # Each entry has a sample's luma in its high byte and its index in its low byte, so the entries sort by luma.
    entries = np.empty(sample_count, np.int32)
    for y in range(height):
        for x in range(width):
            count = 0
            for sample in range(sample_count):
                if is_clear[sample, y, x]:
                    _insert_in_order(entries, count, samples[sample, y, x, 0] * 256 + sample)
                    count += 1
            if count >= _LEAST_SAMPLES:
                median_sample = entries[count // 2] & 255
                for channel in range(3):
                    colours[channel, y, x] = samples[median_sample, y, x, channel]
                lower_quartile = entries[count // 4] >> 8
                upper_quartile = entries[count - 1 - count // 4] >> 8
                scatters[y, x] = upper_quartile - lower_quartile
                is_seen[y, x] = True


def clean_plate(samples: np.ndarray, is_clear: np.ndarray) -> np.ndarray:
    """Return the plate, given (K, H, W, 3) YCrCb frames and the (K, H, W) masks of where each is clear of the signer.

    A moving camera widens the deviations wherever there is texture, so the plate is then informative only on bare
    walls.
    """
    _, height, width = is_clear.shape
    colours = np.zeros((3, height, width), np.uint8)
    scatters = np.zeros((height, width), np.uint8)
    is_seen = np.zeros((height, width), bool)
    _summarise_samples(samples, is_clear, colours, scatters, is_seen)
    scatter = cv2.blur(cv2.dilate(scatters, square(1)), (3, 3)).astype(np.float32)
    contrast = cv2.morphologyEx(colours[0], cv2.MORPH_GRADIENT, square(1)).astype(np.float32)
    luma_sigma = _LEAST_LUMA_SIGMA + _LUMA_SIGMA_PER_SCATTER * scatter + _LUMA_SIGMA_PER_CONTRAST * contrast
    chroma_sigma = _LEAST_CHROMA_SIGMA + _CHROMA_SIGMA_PER_SCATTER * scatter
    gaussian_volume = luma_sigma * chroma_sigma * chroma_sigma * np.float32((2 * np.pi) ** 1.5)
    peak = np.where(is_seen, -np.log(gaussian_volume), -np.inf)
    return np.stack([*colours, 1 / luma_sigma, 1 / chroma_sigma, peak], axis=1, dtype=np.float32)


def sigmas_from_plate(pixels: np.ndarray, plate: np.ndarray) -> np.ndarray:
    """Return how far each of the (H, W, 3) YCrCb `pixels` is from the `plate`, in the plate's standard deviations.

    The distance is NaN where the background was never seen.
    """
    by_pixel = plate.transpose(0, 2, 1)
    inverse_sigmas = by_pixel[..., [INVERSE_LUMA_SIGMA, INVERSE_CHROMA_SIGMA, INVERSE_CHROMA_SIGMA]]
    distances = np.linalg.norm((pixels - by_pixel[..., :3]) * inverse_sigmas, axis=2)
    return np.where(by_pixel[..., PEAK] > -np.inf, distances, np.nan)
