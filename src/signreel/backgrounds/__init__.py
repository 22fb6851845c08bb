"""Find the backgrounds that training and the `scenes` command put behind a signer, and choose one for each clip.

A scene is a picture that serves as a new background, and a collection is a source of scenes: a folder of images
(in the module `scene`), or one of the image datasets LSUN (`lsun`) and SUN397 (`sun397`). A clip's scene is picked at
random (`drawing`), or is looked up in a list (`choosing`). `scene_list` records what was chosen, so that someone else
can make the same sets again.
"""
