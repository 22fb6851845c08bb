"""Letter accuracy and word error rates."""
