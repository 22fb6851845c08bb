"""The scenes that go behind a signer: folders of images, LSUN and SUN397, and the lists that choose among them."""
