"""Stages turn one clip into the values of its columns. Workers import this package, so it never imports Beam."""
