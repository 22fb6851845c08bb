"""Recognise fingerspelling with the iterative visual attention of Shi et al. (ICCV 2019)."""
