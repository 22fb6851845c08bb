"""Describe a linear filter along one axis by its taps, which are the weights of the few inputs to each output."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from signreel.vision.lanes import LANES, aligned_zeros

_IMPULSE_SPACING = 32  # impulses this far apart never affect the same output


class Taps(NamedTuple):
    """Output i of the filter is the sum over k of `weights[i, k]` times input `starts[i] + k`."""

    starts: np.ndarray  # (outputs,) int64
    weights: np.ndarray  # (outputs, reach) float32

    @classmethod
    def of(cls, apply: Callable[[np.ndarray], np.ndarray], length: int, reach: int) -> "Taps":
        """Measure the taps of a filter by its response to impulses.

        `apply` filters each row of an (N, length) float32 array. Each of its outputs may depend on at most `reach`
        neighbouring inputs.
        """
        reach = min(reach, length)
        # Row r has an impulse at every input whose number leaves the remainder r.
        remainders = np.arange(length) % _IMPULSE_SPACING
        impulses = remainders == np.arange(_IMPULSE_SPACING)[:, None]
        responses = apply(impulses.astype(np.float32))
        outputs = np.arange(responses.shape[1])
        centres = np.floor((outputs + 0.5) * length / len(outputs) - 0.5).astype(np.int64)
        starts = np.clip(centres - reach // 2 + 1, 0, length - reach)
        inputs = starts[:, None] + np.arange(reach)
        weights = responses[inputs % _IMPULSE_SPACING, outputs[:, None]]
        return cls(starts, np.ascontiguousarray(weights))


class LaneTaps(NamedTuple):
    """Taps that are arranged to compute a whole SIMD vector of LANES outputs at a time.

    Output vector i is the sum over k of the vector `weights[i, k]` times the single input `starts[i] + k`.
    """

    starts: np.ndarray  # (vectors,) int64
    weights: np.ndarray  # (vectors, reach, LANES) float32

    @classmethod
    def of(cls, taps: Taps) -> "LaneTaps":
        """Regroup `taps`, so that each run of LANES outputs reads one shared run of inputs."""
        output_count, output_reach = taps.weights.shape
        vector_of_output, lane_of_output = np.divmod(np.arange(output_count), LANES)
        starts = taps.starts[::LANES]
        vector_reach = (taps.starts - starts[vector_of_output]).max() + output_reach
        # The last vectors start early. Otherwise they would read past the end of the row.
        end_of_inputs = taps.starts[-1] + output_reach
        starts = np.minimum(starts, end_of_inputs - vector_reach)
        tap_numbers = (taps.starts - starts[vector_of_output])[:, None] + np.arange(output_reach)
        weights = aligned_zeros(len(starts), vector_reach, LANES)
        weights[vector_of_output[:, None], tap_numbers, lane_of_output[:, None]] = taps.weights
        return cls(starts, weights)
