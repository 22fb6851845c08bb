"""Fingerspelling with iterative visual attention (Shi et al., ICCV 2019)."""
