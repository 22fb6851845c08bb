"""A small recogniser of letters or glosses from landmarks, which learns from corpora too small for pixels."""
