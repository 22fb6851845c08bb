"""This package has the iterative visual attention of Shi et al. (ICCV 2019), which reads fingerspelling."""
