"""The scenes that `scenes` and training put behind a signer, and their lists."""
