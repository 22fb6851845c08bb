"""The points of a signer's body, hands and face, from the models of MediaPipe Holistic."""
