"""The other forms in which a set can be written."""
