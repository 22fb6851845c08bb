"""This package has a small recogniser that reads landmarks, and learns from corpora too small for pixels."""
