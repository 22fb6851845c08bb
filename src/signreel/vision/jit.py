"""How signreel's Numba loops are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit

inlined = njit(forceinline=True, error_model="numpy")
_compiled = partial(njit, nogil=True, error_model="numpy")


def kernel(function: Callable[..., None]) -> Any:
    try:
        return _compiled(function, cache=True)
    except RuntimeError:  # no folder can be written, as in a read-only container: each process compiles for itself
        return _compiled(function)
