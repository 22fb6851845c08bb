"""List the clips of a folder, a table, annotation files or a published corpus, and open their originals.

`corpus.read_corpus` is the way in. Every reader gives the records of `record.py`, and none decodes a frame.
"""
