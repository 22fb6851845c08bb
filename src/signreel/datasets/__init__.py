"""Readers that list a corpus's clips without decoding them, and what opens a clip's original."""
