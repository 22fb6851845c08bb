"""Mattes: for each frame, (H, W) uint8 from 0 on the background to 255 on the signer."""
