"""Compute Farneback's optical flow, and make motion maps of it. Importing any of these modules loads Numba."""
