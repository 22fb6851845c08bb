"""Cut the signer out of a clip, and lay them over another background.

A matte is (H, W) uint8, from 0 on the background to 255 on the signer. A mask is the same with only 0 and 1.
`person.py` and `chroma.py` each find a mask, `edges.py` softens it into a matte, `check.py` looks for its faults, and
`blend.py` applies it. The other modules are the steps of `person.py`, which docs/method.md describes.

Sizes "in faces" are relative to the signer's face box: a length to its long side, and an area to that side squared.
"""
