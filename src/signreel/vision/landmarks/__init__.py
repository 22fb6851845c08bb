"""Find the points of a signer's body, hands and face, with the networks of MediaPipe Holistic.

`networks.py` measures one part in one frame, and `tracking.py` follows all the parts through a clip. `poses.py`
measures the body alone in a few frames, and `points.py` says what each point is.
"""
