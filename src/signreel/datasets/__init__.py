"""List the clips of a folder, a table, annotation files or a published corpus, and open their originals.

`corpus.read_corpus` is the entry point. Every reader returns the records of `record.py`, and none decodes a frame.
A clip's original is the footage that it is cut from. SOURCE is the folder or file that the user gives a command.
"""
