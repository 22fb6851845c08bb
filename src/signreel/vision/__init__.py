"""Computer vision on plain arrays: optical flow, detectors, tubes, views, landmarks, mattes and zooms.

A tube is one face or hand followed through a clip, and a view is the region of the picture that is stored. A matte says
how much of each pixel belongs to the signer, and a zoom is a closer view for the fingerspelling model.

Nothing here reads a video or a set of shards. The modules share these conventions:

- An image is (H, W, 3) uint8 RGB, unless its docstring says otherwise. x runs to the right and y runs down.
- A box is (x0, y0, x1, y1), and a size is (width, height). "Original pixels" are the pixels of the source
  video, after it has been turned upright.
- A frame's number counts from 0 at the start of its clip.
- A length "in faces" is a multiple of the long side of the signer's face box, and an area "in faces" a multiple of that
  side's square. Such thresholds hold at any resolution, and at any distance from the camera.
"""
