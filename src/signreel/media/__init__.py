"""Decode and encode video and images.

Start with `frames`, which says what a frame and a reader are. `video` has the reader for video files, and
`frame_folder` has the reader for folders of images. `landmark_files` reads landmarks in place of pictures.
`pictures` writes and reads the pictures that a set stores.

A video's frames pass through four modules on their way to `video`:

1. `sweep` takes the packets out of the file, with `packet_index` for the formats that have no index of their own.
2. `decoder` turns the packets into frames, and uses `clock` to give each frame its time.
3. `playback` seeks to the start of a span (a stretch of the video), and lets neighbouring spans share a decoder.
4. `display` makes each frame look as it would in a player.
"""
