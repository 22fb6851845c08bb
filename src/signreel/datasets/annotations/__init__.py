"""Read long recordings that come with ELAN files or subtitles, where each annotation or cue is a clip.

`elan.py` and `subtitles.py` read one file into a `Document`, and `clips.py` makes the clips of all the files.
`elan_writing.py` writes the ELAN files of `segment`.
"""
