"""Find the scenes that `scenes` and training put behind a signer, and choose one for each clip.

A scene is a picture that serves as a new background, and a collection is a source of scenes: a folder of images
(`scene`), LSUN (`lsun`) or SUN397 (`sun397`). A clip's scene is drawn at random (`drawing`), or is named by a list
(`choosing`). `scene_list` records what was chosen, so that someone else can make the same sets again.
"""
