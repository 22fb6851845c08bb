"""How signreel's Numba loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

inlined = njit(forceinline=True, error_model="numpy")


def kernel(function: Callable[..., None]) -> Any:
    try:
        return njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # no folder can be written, as in a read-only container: each process compiles for itself
        return njit(function, nogil=True, error_model="numpy")
