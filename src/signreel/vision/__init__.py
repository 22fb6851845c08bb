"""Computer vision on plain arrays: optical flow, detectors, tubes, views, landmarks, mattes and zooms.

Nothing here reads a video or knows of a set. The modules share these conventions:

- An image is (H, W, 3) uint8 RGB, unless its docstring says otherwise. x runs to the right and y runs down.
- A box is (x0, y0, x1, y1), and a size is (width, height). "Original pixels" are those of the upright video.
- A frame's number counts from 0 at the start of its clip.
- A length "in faces" is a multiple of the long side of the signer's face box, and an area "in faces" a multiple of that
  side's square. Such thresholds hold at any resolution, and at any distance from the camera.
"""
