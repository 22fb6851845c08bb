"""Which of a clip's frames an item has."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class FrameSampling:
    """`num_frames` and `window` both give that many frames of every clip, so a short clip repeats some."""

    num_frames: int | None = None  # spread evenly from the first frame to the last
    window: int | None = None  # in a row, from a random start
    stride: int = 1  # every so many frames: of the clip, or of the window

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not (isinstance(value, int | np.integer) and value >= 1):
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}")
        if self.num_frames and (self.window or self.stride > 1):
            raise ValueError("num_frames spreads frames over the whole clip, so it goes with no window or stride")

    def lengths(self, whole: np.ndarray) -> np.ndarray:
        fixed = self.num_frames or self.window
        return np.full_like(whole, fixed) if fixed else -(-whole // self.stride)

    def indices(self, length: int, chance: float) -> np.ndarray:
        """`chance` is from 0 to below 1, and places the window."""
        if self.num_frames:
            spread = np.linspace(0, length - 1, self.num_frames) if self.num_frames > 1 else np.array([length // 2])
            return spread.round().astype(np.int64)
        if not self.window:
            return np.arange(0, length, self.stride)
        steps = np.arange(self.window) * self.stride
        return np.minimum(int(chance * max(length - steps[-1], 1)) + steps, length - 1)
