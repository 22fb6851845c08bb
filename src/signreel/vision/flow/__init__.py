"""Farneback flow, and the motion priors that are made of it. Importing its modules loads Numba."""
