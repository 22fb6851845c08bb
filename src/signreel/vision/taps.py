"""A linear filter along one axis, as the weights of the few inputs that each output takes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from signreel.vision.lanes import LANES, aligned_zeros

_PROBES = 32  # impulses this far apart never reach the same output


class Taps(NamedTuple):
    """Output i is the sum over k of `weights[i, k]` times input `starts[i] + k`."""

    starts: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, apply: Callable[[np.ndarray], np.ndarray], length: int, reach: int) -> "Taps":
        """`apply` works along the rows of a float32 array, and uses at most `reach` neighbouring inputs."""
        responses = apply((np.arange(length) % _PROBES == np.arange(_PROBES)[:, None]).astype(np.float32))
        outputs, reach = np.arange(responses.shape[1]), min(reach, length)
        centres = np.floor((outputs + 0.5) * length / len(outputs) - 0.5).astype(np.int64)
        starts = np.clip(centres - reach // 2 + 1, 0, length - reach)
        weights = responses[(starts[:, None] + np.arange(reach)) % _PROBES, outputs[:, None]]
        return cls(starts, np.ascontiguousarray(weights))


class LaneTaps(NamedTuple):
    """Taps along a row, for LANES outputs at a time: input `starts[i] + k` adds to vector i with `weights[i, k]`."""

    starts: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, taps: Taps) -> "LaneTaps":
        outputs, reach = taps.weights.shape
        vectors, lanes = np.divmod(np.arange(outputs), LANES)
        widest = (taps.starts - taps.starts[::LANES][vectors]).max() + reach
        starts = np.minimum(taps.starts[::LANES], taps.starts[-1] + reach - widest)  # or the last would read too far
        inputs = (taps.starts - starts[vectors])[:, None] + np.arange(reach)
        weights = aligned_zeros(len(starts), widest, LANES)
        weights[vectors[:, None], inputs, lanes[:, None]] = taps.weights
        return cls(starts, weights)
