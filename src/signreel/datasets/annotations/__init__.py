"""Long recordings with ELAN files or subtitles: each annotation or cue is a clip."""
