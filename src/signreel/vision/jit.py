"""How signreel's Numba loops are compiled."""

from numba import njit

kernel = njit(cache=True, nogil=True, error_model="numpy")
inlined = njit(forceinline=True, error_model="numpy")
