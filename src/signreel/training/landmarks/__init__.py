"""Recognise signing from landmarks, with a small model that can learn from corpora too small for a model of pixels."""
