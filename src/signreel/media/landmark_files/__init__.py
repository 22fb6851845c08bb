"""Read the files in which labs keep MediaPipe Holistic's landmarks, in place of the videos that they were found in.

`reader` gives a span of such a file as frames that have points and no picture, so that spans, `--fps` and estimates
work as they do for video. `base` says what a file offers, and `pose`, `kaggle` and `arrays` each read one format.
"""
