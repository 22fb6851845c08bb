"""The clean plate: the background with no signer in it, wherever some frame shows that."""

import cv2
import numpy as np

from signreel.vision.lanes import kernel

_LEAST_SAMPLES = 2
_LEAST_LUMA_SIGMA, _LEAST_CHROMA_SIGMA = 3.5, 2.5  # compression moves a still pixel by this much


@kernel
def _typical(samples: np.ndarray, is_clear: np.ndarray, plate: np.ndarray) -> None:
    """For each pixel: the clear sample of median luma, the others' scatter about it, and their number."""
    count, height, width = is_clear.shape
    order = np.empty(count, np.int32)
    for y in range(height):
        for x in range(width):
            seen = 0
            for sample in range(count):
                if is_clear[sample, y, x]:
                    at, entry = seen, samples[sample, y, x, 0] * 256 + sample
                    while at and order[at - 1] > entry:
                        order[at] = order[at - 1]
                        at -= 1
                    order[at] = entry
                    seen += 1
            if seen >= _LEAST_SAMPLES:
                median = order[seen // 2] & 255
                for channel in range(3):
                    plate[channel, y, x] = samples[median, y, x, channel]
                plate[3, y, x] = (order[seen - 1 - seen // 4] >> 8) - (order[seen // 4] >> 8)
                plate[4, y, x] = seen


def clean_plate(samples: np.ndarray, is_clear: np.ndarray) -> np.ndarray:
    """From (K, H, W, 3) YCrCb frames and (K, H, W) flags, the (H, W, 6) float32 model of each background pixel.

    It holds the colour; one over its luma's and its chroma's standard deviation; and the log density at its peak,
    which is minus infinity where the background was never seen. A moving camera widens the deviations wherever
    there is texture, so the plate then counts only on bare walls.
    """
    typical = np.zeros((5, *is_clear.shape[1:]), np.uint8)
    _typical(samples, is_clear, typical)
    scatter = cv2.blur(cv2.dilate(typical[3], np.ones((3, 3), np.uint8)), (3, 3)).astype(np.float32)
    # An edge rings and shifts with compression, though the few samples beside a hand may not show that.
    edges = cv2.morphologyEx(typical[0], cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).astype(np.float32)
    luma = _LEAST_LUMA_SIGMA + 0.7 * scatter + 0.05 * edges
    chroma = _LEAST_CHROMA_SIGMA + 0.2 * scatter
    peak = np.where(typical[4] > 0, -np.log(luma * chroma * chroma * np.float32((2 * np.pi) ** 1.5)), -np.inf)
    return cv2.merge([*typical[:3].astype(np.float32), 1 / luma, 1 / chroma, peak.astype(np.float32)])
